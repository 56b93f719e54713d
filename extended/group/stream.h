/* Streams: ordered, credit-bounded flows of active messages between the actors of one id.
 *
 * Each piece carries its position, so it may go through any worker and overtake others. A piece
 * that its receiver cannot take yet waits in memory, and a sliding window bounds how much can. A
 * stream is made when it is first used. Only an actor's runner touches its streams.
 *
 * The rationed streams to one process share an allowance (allowance.h). Beyond it, a sender asks
 * first, and goes on once the receiver has begun the same epoch, and so is about to take the data.
 */
#ifndef PL_STREAM_H
#define PL_STREAM_H

#include "group/actor.h"
#include "group/allowance.h"

enum {
    PL_STREAM_WINDOW = 1024 * 1024,
    /* A send of up to this size ends even while its receiver is sending too. */
    PL_SAFE_SEND = PL_STREAM_WINDOW / 4,
};

/* Both directions between this member and one other. Positions count bytes, and a fixed cost for
 * each piece; they wrap. */
struct pl_stream {
    struct pl_streams *set;
    uint32_t peer;
    pl_rank job_rank;
    uint32_t sent, credited;
    uint32_t received, consumed, reported;
    bool lends;            /* set by the user: what it writes stays as it is until it is credited */
    bool overdraws;        /* set by the user: what it writes goes whole, whatever the credit */
    bool insists;          /* set by the user: what it writes may queue, whatever the budget */
    bool in_bulk;          /* set by the user: few send to the receiver; see pl_am_bulk_size */
    bool owes_credit;      /* set by "take", so that a lender need not wait for a batch to fill */
    struct pl_queue ready; /* from "consumed" to "received" */
    struct pl_piece *early; /* beyond a gap: a heap, by position */
    size_t kept;            /* the cost of both */

    /* Only when memory is short. */
    uint32_t charged;         /* of what is not credited */
    uint32_t prompted;        /* up to here, credit will come without waiting for a batch */
    uint32_t asked, welcomed; /* epochs */
    bool warned;              /* since the last credit */
    bool awaits_echo;         /* of a piece that has queued beyond the budget */
    bool peer_asks;           /* it is among the set's "askers" */
    uint32_t peer_asked;
    struct pl_node asker_node;
};

struct pl_stream_type {
    pl_handler_id handler; /* finds the actor, and calls pl_stream_accept */
    enum pl_when_full when_full;
    bool rationed;
    size_t stream_size; /* of a struct that begins with a pl_stream, and is otherwise zeroed */
    /* Is offered the stream's next piece. If it declines, pl_stream_read offers that again. */
    bool (*take)(struct pl_stream *stream, uint32_t tag, const char *data, size_t size);
};

/* The state of an actor that has streams begins with this. */
struct pl_streams {
    const struct pl_stream_type *type;
    struct pl_actor *actor;
    struct pl_stream **table; /* open addressing, by peer */
    uint32_t mask, count;
    uint32_t epoch;
    struct pl_queue askers; /* whose peers wait for a later one */
};

struct pl_stream_head {
    uint64_t id;
    uint32_t to, from;
    uint32_t position;
    uint32_t consumed; /* of the other direction */
    uint32_t tag;
    uint32_t notes;
};

void pl_stream_credits_start(void);

void pl_streams_open(struct pl_streams *set, const struct pl_stream_type *type,
                     struct pl_actor *actor);

/* Returns the job rank of a peer whose pieces were never taken, or PL_NO_RANK. */
pl_rank pl_streams_close(struct pl_streams *set);

void pl_streams_welcome(struct pl_streams *set);

/* All members go through the same epochs, from 1 up. What is sent in one is taken in it. */
PL_INLINE void pl_streams_begin_epoch(struct pl_streams *set, uint32_t epoch)
{
    set->epoch = epoch;
    if (pl_unlikely(set->askers.first))
        pl_streams_welcome(set);
}

struct pl_stream *pl_stream_to(struct pl_streams *set, uint32_t peer, pl_rank job_rank);

enum pl_sent { PL_ALL_SENT, PL_NO_CREDIT, PL_NO_ROOM };

/* Sends the data from *done to size, in at least one piece, and moves *done on. Pieces are cut at
 * multiples of the unit. Credit, or leave to go on, comes with a message, but room in the conduit
 * must be polled for.
 */
enum pl_sent pl_stream_write(struct pl_stream *stream, uint32_t tag, const char *data, size_t size,
                             size_t unit, size_t *done);

static inline bool pl_stream_has_credit(const struct pl_stream *stream)
{
    return stream->sent - stream->credited < PL_STREAM_WINDOW;
}

/* Whether the peer is known to have taken all that was sent before that position. */
static inline bool pl_stream_is_credited(const struct pl_stream *stream, uint32_t position)
{
    return (int32_t)(stream->credited - position) >= 0;
}

/* Offers the waiting pieces, until one is declined. Returns whether any was taken. */
bool pl_stream_read(struct pl_stream *stream);

/* From the handler, with the actor's lock, which it releases. */
void pl_stream_accept(struct pl_actor *actor, const struct pli_token *token);

#endif
