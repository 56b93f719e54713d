#include "job/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "job/exit.h"
#include "job/gather.h"
#include "job/last_thread.h"
#include "job/signals.h"
#include "job/system.h"
#include "job/threads.h"
#include "util/cancel.h"
#include "util/clock.h"
#include "util/fatal.h"
#include "util/print.h"

#define LOST_PIPE                                                                                \
    "cannot receive shared memory: the program has closed a descriptor of the library's. Close " \
    "only your own."

static struct {
    int shared[2];        /* a pipe of the descriptors that have arrived */
    char *_Atomic result; /* of the current exchange */
    pl_note_room room;
} watcher;

void pl_watch_gather(int how, const void *mine, size_t offset, size_t size, void *result,
                     size_t total)
{
    PL_NO_CANCELLATION;
    pl_retract(PL_GATHERED);
    watcher.result = result;
    struct pl_note piece = {PL_NOTE_PIECE, .status = how, .offset = offset, .total = total,
                            .body = mine};
    for (uint64_t left = size; pl_next_piece(&piece, &left);)
        if (!pl_watch_tell(&piece, -1) && errno != EPIPE && errno != ECONNRESET)
            pl_fatal("cannot write to this host's supervisor: %s", strerror(errno));
    pl_await(PL_GATHERED, PL_NEVER);
}

int pl_watch_take_shared(void)
{
    int descriptor = -1;
    if (TEMP_FAILURE_RETRY(read(watcher.shared[0], &descriptor, sizeof descriptor)) !=
        sizeof descriptor)
        pl_fatal(LOST_PIPE);
    return descriptor;
}

/* From the supervisor. */

static void survive_supervisor(void)
{
    if (!pl_holds(PL_PROMPTED)) {
        if (pl_this_rank.given.is_heir)
            pl_print(STDERR_FILENO, "plenum: rank 0 on %s " PL_VANISHED "\n", pl_host_name());
        pl_quit(1);
    }
    pl_nap(PL_QUIT_TIME); /* the phase that it would have timed */
    pl_leave_job(pl_this_rank.job_status ? pl_this_rank.job_status : 1);
}

/* The answer goes first, since the handler may end the job. */
static void consider_offer(int signal)
{
    bool takes = pl_client_handles(signal);
    pl_tell(takes ? PL_NOTE_TAKEN : PL_NOTE_DECLINED, signal);
    if (takes)
        kill(pl_this_rank.pid, signal);
    else if (signal == SIGUSR1)
        pl_this_rank.given.hooks->report(STDERR_FILENO);
}

static bool take_piece(const struct pl_note *piece, int file)
{
    if (piece->size)
        memcpy(watcher.result + piece->offset, piece->body, piece->size);
    if (piece->size || !(piece->status & PL_AS_FILE))
        return true;
    bool mapped = file >= 0 && mmap(watcher.result, piece->total, PROT_READ, MAP_SHARED | MAP_FIXED,
                                    file, 0) != MAP_FAILED;
    if (file >= 0)
        close(file);
    if (!mapped) /* not pl_fatal, which would wait for this very thread */
        pl_ask_for_end(1, (const char *[]){pl_this_rank.prefix,
                                           "cannot map the job's tables. Raise ulimit -",
                                           file < 0 ? "n." : "v.", NULL});
    return mapped;
}

static void obey(const struct pl_note *note, int descriptor)
{
    switch (note->kind) {
    case PL_NOTE_PIECE:
        if (take_piece(note, descriptor) && note->is_last)
            pl_establish(PL_GATHERED);
        break;
    case PL_NOTE_SHARE:
        /* Not pl_fatal, which would wait for this very thread. */
        if (!pl_write_all(watcher.shared[1], &descriptor, sizeof descriptor))
            pl_ask_for_end(1, (const char *[]){pl_this_rank.prefix, LOST_PIPE, NULL});
        break;
    case PL_NOTE_REPORT:
        pl_this_rank.given.hooks->report(STDERR_FILENO);
        break;
    case PL_NOTE_OFFER:
        consider_offer(note->status);
        break;
    case PL_NOTE_SIGNALLED:
        if (!pl_holds(PL_QUITTING | PL_FINISHING) && pl_raise_sigquit())
            pl_await(PL_QUITTING, PL_QUIT_TIME);
        pl_start_exiting();
        break;
    case PL_NOTE_QUIT:
        pl_quit(note->status);
        break;
    case PL_NOTE_LEAVE:
        pl_leave_job(note->status);
        break;
    default:
        break;
    }
}

static void *watch(void *unused)
{
    struct pl_note note;
    int descriptor;
    pl_await(PL_CONNECTED, PL_NEVER);
    while (!pl_holds(PL_RELEASED))
        if (pl_note_receive(pl_this_rank.socket, &note, watcher.room, &descriptor) > 0)
            obey(&note, descriptor);
        else
            survive_supervisor();
    return unused;
}

/* Starting. */

void pl_watch_process(void)
{
    pl_take_over_exit();
    pl_take_over_signals();
    pl_exit_after_last_thread();
}

/* A forked child that kept the socket would hide its parent's death. */
static void forget_socket(void)
{
    if (pl_this_rank.socket >= 0)
        close(pl_this_rank.socket);
    pl_this_rank.socket = -1;
}

/* Threads and handlers outlive a dlclose of the plug-in that holds them. */
static void pin_library(void)
{
    Dl_info library;
    if (dladdr(&watcher, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    dlerror();
}

pl_rank pl_watch_start(const struct pl_watch *given)
{
    pl_rank job_size = 0;
    pl_this_rank.given = *given;
    snprintf(pl_this_rank.prefix, sizeof pl_this_rank.prefix, "rank %u on %s ", given->rank,
             pl_host_name());
    pl_this_rank.socket = pipe2(watcher.shared, O_CLOEXEC)
                              ? -1
                              : pl_socket_connect(&given->supervisor, given->rank, &job_size);
    /* The supervisor has said why, or the host above it will. */
    if (pl_this_rank.socket < 0 && (errno == ECONNRESET || errno == EPIPE))
        _exit(1);
    if (pl_this_rank.socket < 0 && errno == EPROTO)
        pl_fatal("this plenum-run is older than the program's library. Use the one that was "
                 "installed with that library.");
    if (pl_this_rank.socket < 0)
        pl_fatal("cannot reach the job's supervisor on this host: %s. It needs three descriptors, "
                 "and an abstract Unix socket in the same network namespace and under the same "
                 "user id.",
                 strerror(errno));
    pin_library();
    if (pthread_atfork(NULL, NULL, forget_socket))
        pl_fatal("out of memory for a fork handler. Check ulimit -v.");
    pl_this_rank.pid = getpid();
    pthread_detach(pl_start_thread(watch, NULL));
    pl_establish(PL_CONNECTED);
    return job_size;
}
