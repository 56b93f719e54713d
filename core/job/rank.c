#include "job/rank.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job/fatal.h"
#include "util/cancel.h"
#include "util/clock.h"
#include "util/futex.h"

struct pl_rank_state pl_this_rank = {.socket = -1};

bool pl_establish(unsigned facts)
{
    unsigned before = atomic_fetch_or(&pl_this_rank.facts, facts);
    pl_futex_wake(&pl_this_rank.facts, INT_MAX);
    return (before & facts) != facts;
}

void pl_retract(unsigned facts)
{
    atomic_fetch_and(&pl_this_rank.facts, ~facts);
    pl_futex_wake(&pl_this_rank.facts, INT_MAX);
}

void pl_await_change(unsigned seen, uint64_t limit)
{
    struct timespec time = pl_timespec(PL_MIN(limit, 3600 * PL_SECOND));
    pl_futex_wait(&pl_this_rank.facts, seen, &time);
}

void pl_await(unsigned any_of, uint64_t limit)
{
    uint64_t start = pl_now_ns(), waited;
    for (unsigned seen;
         !((seen = pl_this_rank.facts) & any_of) && (waited = pl_now_ns() - start) < limit;)
        pl_await_change(seen, limit - waited);
}

void pl_wait_for_cause(void)
{
    pl_await(PL_PROMPTED, 2 * PL_SECOND);
}

/* To the supervisor. */

bool pl_watched(void)
{
    return pl_holds(PL_CONNECTED) && pl_this_rank.pid == getpid();
}

bool pl_watch_tell(const struct pl_note *note, int descriptor)
{
    PL_NO_CANCELLATION;
    return pl_watched() && pl_note_send(pl_this_rank.socket, note, descriptor);
}

void pl_tell(enum pl_note_kind kind, int status)
{
    pl_watch_tell(&(struct pl_note){.kind = kind, .status = status}, -1);
}

void pl_ask_for_end(int status, const char *const *parts)
{
    char text[PL_NOTE_MAX_TEXT] = "";
    struct pl_note note = {PL_NOTE_END, *parts ? PL_URGENT : PL_ORDERLY, .status = status,
                           .body = text};
    for (; *parts; parts++)
        strncat(text, *parts, sizeof text - 1 - strlen(text));
    note.size = (uint32_t)strlen(text) + 1;
    if (!pl_holds(PL_PROMPTED))
        pl_watch_tell(&note, -1);
}

void pl_watch_lose_launcher(void)
{
    pl_ask_for_end(1, (const char *[]){"ending the job, since its launcher is gone", NULL});
}

void pl_disconnect(void)
{
    shutdown(pl_this_rank.socket, SHUT_RDWR);
}
