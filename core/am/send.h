/* Sending: the direct path, the cutting of large messages, and the backlog. */
#ifndef PL_SEND_H
#define PL_SEND_H

#include "am/link.h"
#include "am/message.h"
#include "am/progress.h"

/* A message on its way into a conduit. */
struct pl_outgoing {
    struct pl_header header;
    pl_rank peer;
    bool more, borrowed; /* as in struct pl_message */
    const void *args;
    const char *data; /* the part of the payload that has not left */
    size_t size;
    struct pl_tail tail; /* a Long's destination and size; "size" is 0 if it is there already */
};

/* Returns false only for PL_REFUSE. */
bool pl_send(struct pl_outgoing *message, enum pl_when_full when_full);

/* Sends a client's Long by the quickest way to its destination, which it checks. */
bool pl_send_long(struct pl_outgoing *message, enum pl_when_full when_full, const char *call);

/* For a caller that may refuse, but must decide before it sends: accepting only when this is true,
 * and then sending with PL_QUEUE, keeps the backlog to one message a thread. */
bool pl_nothing_waits_before(pl_rank peer, enum pl_lane lane);

/* With the link's lock held. Returns whether anything left. */
bool pl_flush_backlogs(struct pl_link *link);
bool pl_lane_has_backlog(pl_rank peer, enum pl_lane lane);

PL_INLINE bool pl_send_directly_on(struct pl_link *link, enum pl_lock_id lock, pl_rank peer,
                                   struct pl_header header, const void *args, const void *data,
                                   size_t size, bool more)
{
    size_t data_at = pl_medium_data_at(header.nargs);
    size_t total = size ? data_at + size : pl_short_size(header.nargs);
    if ((size && total > link->limits.max_message) || !pl_lock_by_bias(lock))
        return false;
    char *room =
        pl_link_has_backlog(link) ? NULL : link->conduit.reserve(peer, pl_lane_of(header), total);
    if (pl_likely(room)) {
        pl_write_head(room, header, args);
        if (size)
            memcpy(room + data_at, data, size);
        link->conduit.commit(total, more);
        pl_link_used(link);
    }
    pl_unlock_by_bias(lock);
    return room != NULL;
}

/* Sends a Short or a Medium in one step if it can; otherwise pl_send is to be called. A copy for
 * each link makes its addresses constants, which need no saving across the conduit's calls. */
PL_INLINE bool pl_send_directly(pl_rank peer, struct pl_header header, const void *args,
                                const void *data, size_t size, bool more)
{
    if (pl_peers[peer].link == pl_local_link)
        return pl_send_directly_on(pl_local_link, PL_LOCAL_LOCK, peer, header, args, data, size,
                                   more);
    return pl_send_directly_on(pl_network_link, PL_NETWORK_LOCK, peer, header, args, data, size,
                               more);
}

/* A thread that only sends still serves the others now and then. Large payloads count for more,
 * since their replies may be as large, and would otherwise overflow into a backlog. */
PL_INLINE void pl_poll_occasionally(size_t payload)
{
    enum { REQUESTS_PER_POLL = 256, BYTES_PER_REQUEST = 512 };
    pl_self.requests_since_poll += 1 + payload / BYTES_PER_REQUEST;
    if (pl_unlikely(pl_self.requests_since_poll >= REQUESTS_PER_POLL))
        pl_poll();
}

#endif
