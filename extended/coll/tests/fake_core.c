#include "fake_core.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "group/stream.h"
#include "rma/event.h"

enum { QUEUES = 16 };

struct letter {
    struct pl_node node;
    pl_handler_id handler;
    size_t size;
    _Alignas(16) char head[PL_MAX_HEAD];
    char data[];
};

struct fake fake;
struct pl_budget pl_budget;
struct pl_job pl_job;
struct pl_team pl_world;
static struct pl_holder holder;
_Thread_local struct pl_holder *pl_holder = &holder;
_Thread_local struct pl_thread pl_self;
bool pl_started = true;
atomic_bool pl_finished, pl_wake_wanted;
struct pl_worker {
    char unused;
} pl_no_worker;

/* Each keeps its order, and they overtake each other. */
static struct pl_queue queues[QUEUES];
static size_t in_flight;
static bool refused;
static pl_handler *handlers[8];
static struct pl_hook *only_hook;
atomic_uint pl_duties;

void fake_set_budget(int64_t requests, int64_t arrivals)
{
    pl_budget.room[PL_WAITING_REQUESTS] = requests;
    pl_budget.room[PL_WAITING_ARRIVALS] = arrivals;
}

void fake_start(pl_rank ranks)
{
    pl_job.size = ranks;
    fake = (struct fake){.piece_size = 1400, .workers = 1};
    fake_set_budget(FAKE_ACCOUNT, FAKE_ACCOUNT);
    pl_actors_start();
    pl_stream_credits_start();
}

uint64_t fake_below(uint64_t bound)
{
    fake.random = fake.random * 6364136223846793005U + 1442695040888963407U;
    return (fake.random >> 24) % bound;
}

static void enqueue(pl_rank peer, enum pl_lane lane, const struct pl_message *message)
{
    struct letter *letter = pl_malloc(sizeof *letter + message->size);
    *letter = (struct letter){.handler = message->handler, .size = message->size};
    memcpy(letter->head, message->head, message->head_size);
    if (message->size)
        memcpy(letter->data, message->data, message->size);
    uint64_t channel = peer + 3 * fake_below(fake.workers);
    pl_queue_push(&queues[(channel * PL_LANES + lane) % QUEUES], &letter->node);
    in_flight++;
    fake.messages++;
    fake.bytes += message->size;
}

bool pl_am_request(pl_rank peer, const struct pl_message *message, enum pl_when_full when_full)
{
    if (when_full == PL_POLL || message->size > fake.piece_size)
        pl_fatal("a request that core would have to wait for or cut");
    /* Probes come by the real clock, and must not disturb what the seed decides. */
    if (message->head_size != sizeof(struct pl_stream_head))
        return false;
    if (when_full == PL_QUEUE) {
        fake.queued_bytes += message->size;
    } else if (fake_below(16) < fake.refusals_in_16) {
        refused = true;
        return false;
    }
    enqueue(peer, PL_REQUEST_LANE, message);
    return true;
}

bool pl_lane_waits(pl_rank peer, unsigned lane)
{
    (void)lane;
    (void)peer;
    return fake.has_backlog;
}

void pl_am_reply(pl_rank peer, const struct pl_message *message)
{
    enqueue(peer, PL_REPLY_LANE, message);
}

bool fake_progress(void)
{
    refused = false;
    struct pl_queue *queue = &queues[fake_below(QUEUES)];
    bool any = in_flight;
    for (uint64_t count = fake_below(256); count && queue->first; count--) {
        struct letter *letter = PL_ENTRY(pl_queue_pop(queue), struct letter, node);
        in_flight--;
        handlers[letter->handler](
            &(struct pli_token){.source = ((struct pl_stream_head *)letter->head)->from,
                                .head = letter->head,
                                .data = letter->data,
                                .size = letter->size});
        free(letter);
    }
    return (pl_duties && only_hook->run()) || any || refused;
}

size_t pl_am_piece_size(pl_rank peer, size_t head_size)
{
    (void)peer, (void)head_size;
    return fake.piece_size;
}

size_t pl_am_bulk_size(pl_rank peer, size_t head_size)
{
    return pl_am_piece_size(peer, head_size);
}

pl_handler_id pl_am_register(pl_handler *handler, enum pl_exclusion exclusion)
{
    static pl_handler_id id;
    (void)exclusion;
    handlers[id] = handler;
    return id++;
}

void pl_am_is_no_news(void) {}

void pl_add_hook(struct pl_hook *hook)
{
    only_hook = hook;
    hook->bit = 1;
}

bool pl_poll(void)
{
    return fake_progress();
}

void pl_event_wait(struct pli_event *event, const char *call)
{
    (void)event;
    pl_fatal("%s would block the only thread", call);
}

struct pl_team *pl_check_team(gex_TM_t tm, const char *call)
{
    (void)call;
    return pl_team_of(tm);
}

void pl_team_free(struct pl_team *team)
{
    free(team);
}

gex_Rank_t pl_team_find(const struct pl_team *team, pl_rank job_rank, gex_Rank_t skipped)
{
    (void)team, (void)job_rank, (void)skipped;
    pl_fatal("no team is founded here");
}

void pl_wake(pl_rank neighbour)
{
    (void)neighbour;
}

void pl_announce_work(void) {}

void pl_wake_sleepers(void)
{
    pl_fatal("nobody sleeps");
}

struct pl_worker *pl_claim_worker(void)
{
    pl_fatal("the only thread needs no worker");
}

bool pl_lock_unbiased(struct pl_lock *lock, enum pl_lock_level level, bool wait)
{
    (void)lock, (void)level, (void)wait;
    return true;
}

void pl_unlock_unbiased(struct pl_lock *lock)
{
    (void)lock;
}

void pl_fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    abort();
}

void pl_fatal_once(const char *format, ...)
{
    pl_fatal("%s", format);
}

void pl_fail_context(const char *call)
{
    pl_fatal("%s: restricted", call);
}

void pl_fail_rank(gex_TM_t tm, gex_Rank_t rank, const char *call)
{
    (void)tm;
    pl_fatal("%s: no rank %u", call, rank);
}

void *pl_realloc(void *memory, size_t size)
{
    void *moved = realloc(memory, size ? size : 1);
    if (!moved)
        abort();
    return moved;
}

void *pl_malloc(size_t size)
{
    return pl_realloc(NULL, size);
}

void *pl_calloc(size_t count, size_t size)
{
    return memset(pl_malloc(count * size), 0, count * size);
}
