#include "amx/pressure.h"

#include <stdio.h>
#include <stdlib.h>

#include "am/budget.h"
#include "am/send.h"
#include "am/wait.h"
#include "job/job.h"
#include "library.h"

#define PATIENCE (1000 * PL_MS)

struct notice {
    uint32_t endpoint;
    int32_t change; /* 1 for "stop", -1 for "go" */
};

static pl_handler_id notice_id;

uint64_t pl_amx_patience_with(pl_rank peer)
{
    /* The only thread that could poll is the one that sends. */
    return peer == pl_job.rank && !pl_library.threaded ? 0 : PATIENCE;
}

/* The receiver's side. */

struct pl_amx_stop {
    struct pl_amx_item item;  /* listed until its "go" is sent */
    struct pl_worker *worker; /* through which that must follow it */
    pl_rank sender;
    uint32_t endpoint;
};

static bool release_if_room(void);
static struct pl_hook hook = {.run = release_if_room};
static struct pl_amx_list stops_sent;

static void notify(const struct pl_amx_stop *stop, int32_t change)
{
    struct pl_worker *own = pl_self.worker;
    struct notice notice = {stop->endpoint, change};
    pl_self.worker = stop->worker;
    pl_am_reply(stop->sender, &(struct pl_message){notice_id, &notice, .head_size = sizeof notice});
    pl_self.worker = own;
    pl_activate_hook(&hook, stops_sent.first != NULL);
}

struct pl_amx_stop *pl_amx_stop_sender(pl_rank sender, uint32_t endpoint)
{
    struct pl_amx_stop *stop = pl_malloc(sizeof *stop);
    *stop = (struct pl_amx_stop){.worker = pl_self.worker, .sender = sender, .endpoint = endpoint};
    pl_amx_enlist(&stops_sent, &stop->item);
    notify(stop, 1);
    return stop;
}

static void send_go(struct pl_amx_stop *stop)
{
    pl_amx_delist(&stop->item);
    notify(stop, -1);
}

void pl_amx_end_stop(struct pl_amx_stop *stop)
{
    if (pl_amx_is_listed(&stop->item))
        send_go(stop);
    free(stop);
}

/* What filled the account may have been sections, or another bundle. */
static bool release_if_room(void)
{
    if (pl_budget_is_spent(PL_WAITING_ARRIVALS))
        return false;
    PL_AMX_LOCK;
    while (stops_sent.first)
        send_go(PL_AMX_OWNER(stops_sent.first, struct pl_amx_stop, item));
    return false; /* nothing here waits for that */
}

/* The sender's side. */

struct blockage {
    struct blockage *next;
    en_t destination;
    int64_t stops;
    uint64_t serial; /* tells it from a later one, so that every waiting thread gets its turn */
    uint64_t last_notice;
};

enum { BUCKETS = 1024 };
static struct blockage *blockages[BUCKETS];
static atomic_size_t blockage_count;

static struct blockage **find_blockage(en_t destination)
{
    struct blockage **at = &blockages[pl_amx_hash_name(destination) % BUCKETS];
    while (*at && !AMX_enEqual((*at)->destination, destination))
        at = &(*at)->next;
    return at;
}

static void on_notice(struct pli_token *token)
{
    static uint64_t serials;
    const struct notice *notice = token->head;
    en_t destination = {token->source, notice->endpoint};
    PL_AMX_LOCK;
    struct blockage **at = find_blockage(destination), *blockage = *at;
    if (!blockage) {
        blockage = *at = pl_malloc(sizeof *blockage);
        *blockage = (struct blockage){.destination = destination, .serial = ++serials};
        blockage_count++;
    }
    blockage->last_notice = pl_now_ns();
    blockage->stops += notice->change;
    if (!blockage->stops) {
        *at = blockage->next;
        free(blockage);
        blockage_count--;
    }
}

/* A copy, whose serial is 0 if there is none. */
static struct blockage blockage_of(en_t destination)
{
    PL_AMX_LOCK;
    const struct blockage *blockage = *find_blockage(destination);
    return blockage ? *blockage : (struct blockage){0};
}

static void describe_blockage(void *destination, char *text, size_t size)
{
    snprintf(text, size, "rank %u to poll the destination's bundle, for which too much is waiting",
             ((const en_t *)destination)->pli_rank);
}

enum pl_amx_clearance pl_amx_await_clearance(en_t destination, bool catches_returns, bool may_wait,
                                             const char *call)
{
    if (pl_likely(!atomic_load_explicit(&blockage_count, memory_order_relaxed)))
        return PL_AMX_GO;
    struct pl_wait wait = {.call = call, .stalled = describe_blockage, .context = &destination};
    uint64_t patience = pl_amx_patience_with(destination.pli_rank);
    struct blockage blockage = blockage_of(destination);
    for (uint64_t serial = blockage.serial; serial && blockage.serial == serial;
         blockage = blockage_of(destination)) {
        if (catches_returns || (!patience && may_wait)) {
            wait.deadline = blockage.last_notice + patience;
            if (pl_now_ns() >= wait.deadline)
                return PL_AMX_OUT_OF_PATIENCE;
        }
        if (!may_wait) {
            pl_poll(); /* or a caller that only tries again would never hear "go" */
            return PL_AMX_STOPPED;
        }
        pl_wait_step(&wait);
    }
    return PL_AMX_GO;
}

void pl_amx_pressure_start(void)
{
    notice_id = pl_am_register(on_notice, PL_CONCURRENT);
    pl_add_hook(&hook);
}
