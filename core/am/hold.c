#include "am/hold.h"

#include <stdlib.h>

#include "am/message.h"
#include "am/progress.h"
#include "job/fatal.h"

struct held {
    struct held *next;
    struct pl_arrival arrival;
    _Alignas(PL_FRAME_ALIGN) char frame[];
};

/* One peer's requests, in order. Never empty. */
struct pl_hold {
    struct pl_hold *next;
    pl_rank peer;
    struct held *first, *last;
};

static bool release(void);

atomic_uint pl_holding;

/* Under the progress lock. */
static struct pl_hold *holds;
static struct pl_hook releaser = {.run = release};

void pl_hold_start(void)
{
    pl_add_hook(&releaser);
}

void pl_set_congested(pl_rank peer, bool congested)
{
    pl_peers[peer].congested = congested;
    pl_holding += congested ? 1U : -1U;
}

static void set_hold(pl_rank peer, struct pl_hold *hold)
{
    struct pl_link *link = pl_peers[peer].link;
    pl_peers[peer].hold = hold;
    pl_holding += hold ? 1U : -1U;
    releaser.active = holds != NULL;
    if (link->conduit.pause) {
        pl_lock(link->lock);
        link->conduit.pause(peer, hold != NULL);
        pl_unlock(link->lock);
    }
}

bool pl_hold_back(const struct pl_arrival *message)
{
    struct pl_peer *peer = &pl_peers[message->peer];
    struct pl_hold *hold = peer->hold;
    if (pl_lane_of(*(struct pl_header *)message->data) == PL_REPLY_LANE ||
        (hold ? message == &hold->first->arrival : !peer->congested))
        return false;

    struct held *held = pl_malloc(sizeof *held + PL_FRAME_SIZE + message->size);
    held->next = NULL;
    held->arrival = *message;
    held->arrival.data = memcpy(held->frame + PL_FRAME_SIZE, message->data, message->size);
    pl_count_up(&peer->link->received, (size_t)-1); /* it counts when it is handled */
    if (hold) {
        hold->last->next = held;
        hold->last = held;
    } else {
        hold = pl_malloc(sizeof *hold);
        *hold = (struct pl_hold){holds, message->peer, held, held};
        holds = hold;
        set_hold(message->peer, hold);
    }
    return true;
}

static bool release(void)
{
    bool worked = false;
    for (struct pl_hold **at = &holds; *at;) {
        struct pl_hold *hold = *at;
        struct pl_peer *peer = &pl_peers[hold->peer];
        while (hold->first && !peer->congested) {
            struct held *held = hold->first;
            pl_dispatch(&held->arrival, 1);
            pl_count_up(&peer->link->received, 1);
            hold->first = held->next;
            free(held);
            worked = true;
        }
        if (hold->first) {
            at = &hold->next;
        } else {
            *at = hold->next;
            set_hold(hold->peer, NULL);
            free(hold);
        }
    }
    return worked;
}
