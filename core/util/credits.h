/* Credit-based flow control, for a receiver whose peers share a bounded number of buffers. It is a
 * state machine with no lock, clock or allocation; its user carries the grants between the peers.
 *
 * Each flow (a peer and a lane) has a sliding window. Half of the buffers are divided among the
 * flows that were active of late; the rest are for flows that start, and for grants that travel
 * alone. An idle flow keeps its window, and no window is below 1, so the bound on the sum is soft:
 * when the buffers do run out, the network must hold a message back, not lose it. */
#ifndef PL_CREDITS_H
#define PL_CREDITS_H

#include "util/queue.h"

enum {
    PL_CREDIT_LANES = 2,
    PL_CREDIT_PAUSED_LANE = 0, /* the only one that a pause stops */
    PL_CREDIT_MAX_WINDOW = 64,
};

/* How many messages its addressee may have sent in each lane, in all, modulo 2^16. Grants may
 * overtake each other by fewer than 2^15 messages. */
struct pl_credit_grant {
    uint16_t limit[PL_CREDIT_LANES];
};

struct pl_credit_flow {
    uint16_t sent, limit;        /* to the peer */
    uint16_t delivered, granted; /* from it */
    uint16_t window;
    uint32_t epoch; /* of its last delivery */
};

/* Both directions between this receiver and one peer. */
struct pl_credit_account {
    struct pl_credit_flow flows[PL_CREDIT_LANES];
    bool paused, owed;
    struct pl_node node; /* in the pool's queue, while owed */
};

/* One receiver's buffers. */
struct pl_credit_pool {
    unsigned buffers, first_window, max_window;
    struct pl_queue owed; /* accounts that may need a grant of their own */

    /* Active flows are counted in epochs, each long enough to see every flow that keeps sending. */
    struct pl_credit_epoch {
        uint32_t number;
        unsigned messages_left, flows, previous_flows, window;
    } epoch;
};

static inline unsigned pl_credit_share(unsigned buffers, unsigned flows, unsigned max)
{
    return PL_MAX(1, PL_MIN(buffers / 2 / flows, max));
}

static inline struct pl_credit_pool pl_credit_pool(unsigned buffers, unsigned peers)
{
    return (struct pl_credit_pool){.buffers = buffers,
                                   .max_window = PL_CREDIT_MAX_WINDOW,
                                   .first_window =
                                       pl_credit_share(buffers, peers, PL_CREDIT_MAX_WINDOW / 4)};
}

/* "Allowed" is the first_window of the peer's pool; or 0, if a handshake will bring a grant. */
static inline void pl_credit_open(const struct pl_credit_pool *pool,
                                  struct pl_credit_account *account, unsigned allowed)
{
    struct pl_credit_flow flow = {.limit = (uint16_t)allowed,
                                  .granted = (uint16_t)pool->first_window,
                                  .window = (uint16_t)pool->first_window};
    *account = (struct pl_credit_account){.flows = {flow, flow}};
}

static inline bool pl_credit_available(const struct pl_credit_account *account, unsigned lane)
{
    return account->flows[lane].sent != account->flows[lane].limit;
}

static inline void pl_credit_spend(struct pl_credit_account *account, unsigned lane)
{
    account->flows[lane].sent++;
}

/* Whether the peer has at most that much credit left in the lane, and may get more. */
static inline bool pl_credit_at_most(const struct pl_credit_account *account, unsigned lane,
                                     unsigned credits)
{
    const struct pl_credit_flow *flow = &account->flows[lane];
    return (uint16_t)(flow->granted - flow->delivered) <= credits &&
           !(lane == PL_CREDIT_PAUSED_LANE && account->paused);
}

/* Tops up the peer's windows. The result must reach it: on a message, or alone. */
static inline struct pl_credit_grant pl_credit_grant(struct pl_credit_account *account)
{
    struct pl_credit_grant grant;
    for (unsigned lane = 0; lane < PL_CREDIT_LANES; lane++) {
        struct pl_credit_flow *flow = &account->flows[lane];
        if (pl_credit_at_most(account, lane, flow->window))
            flow->granted = (uint16_t)(flow->delivered + flow->window);
        grant.limit[lane] = flow->granted;
    }
    return grant;
}

static inline void pl_credit_accept(struct pl_credit_account *account, struct pl_credit_grant grant)
{
    for (unsigned lane = 0; lane < PL_CREDIT_LANES; lane++)
        if ((int16_t)(grant.limit[lane] - account->flows[lane].limit) > 0)
            account->flows[lane].limit = grant.limit[lane];
}

static inline bool pl_credit_runs_low(const struct pl_credit_account *account, unsigned lane)
{
    return pl_credit_at_most(account, lane, account->flows[lane].window / 2U);
}

static inline void pl_credit_owe_if_low(struct pl_credit_pool *pool,
                                        struct pl_credit_account *account, unsigned lane)
{
    if (account->owed || !pl_credit_runs_low(account, lane))
        return;
    account->owed = true;
    pl_queue_push(&pool->owed, &account->node);
}

/* Counts a message that has been handed on, so that its credit can return. */
static inline void pl_credit_deliver(struct pl_credit_pool *pool, struct pl_credit_account *account,
                                     unsigned lane)
{
    struct pl_credit_flow *flow = &account->flows[lane];
    struct pl_credit_epoch *epoch = &pool->epoch;
    if (epoch->messages_left == 0)
        *epoch = (struct pl_credit_epoch){
            .number = epoch->number + 1,
            .messages_left = 2 * PL_MAX(pool->buffers, epoch->flows),
            .previous_flows = epoch->flows,
            .window = epoch->window,
        };
    epoch->messages_left--;
    if (flow->epoch != epoch->number) {
        flow->epoch = epoch->number;
        epoch->flows++;
        epoch->window = pl_credit_share(pool->buffers, PL_MAX(epoch->flows, epoch->previous_flows),
                                        pool->max_window);
    }
    flow->delivered++;
    flow->window = (uint16_t)PL_MIN(flow->window + 1U, epoch->window);
    pl_credit_owe_if_low(pool, account, lane);
}

static inline void pl_credit_pause(struct pl_credit_pool *pool, struct pl_credit_account *account,
                                   bool paused)
{
    account->paused = paused;
    pl_credit_owe_if_low(pool, account, PL_CREDIT_PAUSED_LANE);
}

/* Calls send for each peer that runs low because no message has carried its grant. That sends
 * pl_credit_grant alone, which needs no credit, or returns false to be asked again next time. */
static inline void pl_credit_settle(struct pl_credit_pool *pool,
                                    bool (*send)(void *context, struct pl_credit_account *account),
                                    void *context)
{
    if (pl_likely(!pool->owed.first))
        return;
    struct pl_queue owed = pl_queue_take(&pool->owed);
    for (struct pl_node *node; (node = pl_queue_pop(&owed));) {
        struct pl_credit_account *account = PL_ENTRY(node, struct pl_credit_account, node);
        account->owed = (pl_credit_runs_low(account, 0) || pl_credit_runs_low(account, 1)) &&
                        !send(context, account);
        if (account->owed)
            pl_queue_push(&pool->owed, node);
    }
}

#endif
