/* Sending, for callers that may have to wait; and the library's own messages, which travel beside
 * the client's, between job ranks, with a struct in place of the arguments. */
#ifndef PL_SEND_H
#define PL_SEND_H

#include "am/lanes.h"
#include "am/message.h"
#include "am/progress.h"

/* The head is a struct of at most PL_MAX_HEAD bytes, in whole 4-byte words. With dest set, the
 * message is a Long request of any size, into a segment of the peer's. Otherwise it is a Medium of
 * at most PLI_MAX_MEDIUM bytes. Both head and data are free for reuse on return. */
struct pl_message {
    pl_handler_id handler;
    const void *head;
    size_t head_size;
    const void *data;
    size_t size;
    void *dest;
    bool borrowed; /* data stays as it is until it has arrived, so a backlog need not copy it */
    bool more;     /* another message to this peer follows at once */
    uint8_t topic; /* unless 0, back-pressure judges a request by this and not by its handler */
};

/* What a request does when the conduit has no room. */
enum pl_when_full {
    PL_POLL,   /* polls until there is; not for restricted contexts */
    PL_REFUSE, /* returns false, having sent nothing */
    PL_QUEUE,  /* waits in the peer's backlog: the sender must bound how much it sends this way */
};

/* Messages to one peer keep their order, within a lane, only if they go through one worker: those
 * that one thread sends outside handlers, or those of one worker's handlers. Handlers and
 * hooks may send requests too, with PL_REFUSE or PL_QUEUE. */
bool pl_am_request(pl_rank peer, const struct pl_message *message, enum pl_when_full when_full);

/* Never blocks, and any number may answer one request, from its handler or later. */
void pl_am_reply(pl_rank peer, const struct pl_message *message);

/* The largest payload that reaches this peer in one piece, after a head of that size. Larger
 * Mediums cost the receiver a copy. */
size_t pl_am_piece_size(pl_rank peer, size_t head_size);

/* The payload in which bulk data travels quickest. Where pieces are tiny it spans many of them, and
 * the receiver then needs a buffer for each peer that is sending. */
size_t pl_am_bulk_size(pl_rank peer, size_t head_size);

/* The rest is for core. */

struct pl_outgoing pl_outgoing_of(pl_rank peer, const struct pl_message *message,
                                  unsigned direction);

static inline enum pl_queueing pl_queueing_for(enum pl_when_full when_full)
{
    if (when_full == PL_POLL)
        return PL_NEVER_QUEUE;
    return when_full == PL_QUEUE ? PL_ALWAYS_QUEUE : PL_QUEUE_IF_BEGUN;
}

/* A message or a transfer that has found no room. */
struct pl_sender {
    pl_rank peer;
    unsigned lane;
    bool (*try)(void *what, enum pl_queueing queueing);
    void *what;
    const size_t *left; /* these are members of "what" */
    bool *borrowed;
};

/* Polls until all of it has left. It takes its place in the backlog if there is one, or after a
 * while, since otherwise a flood could take the room first each time. */
void pl_send_as_room_comes(struct pl_sender *sender);

/* Returns false only for PL_REFUSE. */
bool pl_send(struct pl_outgoing *message, enum pl_when_full when_full);

enum { PL_REQUESTS_PER_POLL = 256 };

/* A thread that only sends still serves the others now and then. Large payloads count for more,
 * since their replies may be as large, and would otherwise overflow into a backlog. */
PL_INLINE void pl_poll_occasionally(size_t payload)
{
    enum { BYTES_PER_REQUEST = 512 };
    pl_self.requests_since_poll += 1 + payload / BYTES_PER_REQUEST;
    if (pl_unlikely(pl_self.requests_since_poll >= PL_REQUESTS_PER_POLL))
        pl_poll();
}

#endif
