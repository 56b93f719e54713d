/* Sending without waiting: straight into a channel, or by way of the peer's backlog. */
#ifndef PL_BACKLOG_H
#define PL_BACKLOG_H

#include "am/lanes.h"
#include "am/message.h"
#include "am/thread.h"
#include "am/worker.h"

/* The direct path: sends a Short or a Medium in one step if it can, and otherwise does nothing. */
PL_INLINE bool pl_send_directly(pl_rank peer, struct pl_header header, const void *args,
                                const void *data, size_t size, bool more)
{
    struct pl_worker *worker = pl_self.worker;
    size_t data_at = pl_medium_data_at(header.nargs);
    size_t total = size ? data_at + size : pl_short_size(header.nargs);
    if (!pl_lock_by_bias(&worker->channel_lock, PL_CHANNEL_LEVEL))
        return false;
    struct pl_link *link = worker->routes[peer].open;
    char *room = pl_likely(link && (!size || total <= link->max_message))
                     ? link->ops.reserve(link->channel, peer, pl_lane_of(header), total)
                     : NULL;
    if (pl_likely(room)) {
        pl_write_head(room, header, args);
        if (size)
            memcpy(room + data_at, data, size);
        link->ops.commit(link->channel, total, more);
        pl_link_used(link);
    }
    pl_unlock_by_bias(PL_CHANNEL_LEVEL);
    return room != NULL;
}

/* Hands this thread's worker as much of the message as its channel takes, and perhaps queues the
 * rest. Returns whether nothing is left for the caller. */
bool pl_try_send(struct pl_outgoing *message, enum pl_queueing queueing);

struct pl_outgoing_transfer {
    struct pl_transfer rest; /* its cookie is a counter, or null */
    bool is_put;
    bool borrowed; /* although rest.copy is set, the source stays until it has left the backlog */
    unsigned lane; /* PL_TRANSFER_LANE, or PL_REQUEST_LANE to stay in order with requests */
};

/* The same for a put or get of the network's. */
bool pl_try_transfer(struct pl_outgoing_transfer *transfer, enum pl_queueing queueing);

/* These need the channel lock. Flushing returns whether anything left. */
bool pl_flush_backlogs(struct pl_worker *worker);
bool pl_lane_has_backlog(const struct pl_worker *worker, pl_rank peer, unsigned lane);

#endif
