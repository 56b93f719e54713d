/* What a sender may ask about its worker's backlogs (backlog.c). */
#ifndef PL_LANES_H
#define PL_LANES_H

#include "am/counter.h"
#include "conduit.h"

/* What becomes of that which the channel does not take. With PL_QUEUE_IF_BEGUN, nothing is begun
 * whose rest the budget could not afford to copy. */
enum pl_queueing { PL_NEVER_QUEUE, PL_QUEUE_IF_BEGUN, PL_ALWAYS_QUEUE };

/* Transfers queue apart from messages, which may be waiting for their target to poll. */
enum { PL_TRANSFER_LANE = PL_LANES, PL_BACKLOG_LANES };

/* Whether the budget allows a backlog to copy so much. */
bool pl_can_afford(unsigned lane, size_t copied);

/* A caller that may refuse, but must decide before it sends, accepts only if this is true, and then
 * queues. That bounds the backlog to one such message a thread. */
bool pl_may_queue(pl_rank peer, unsigned lane, size_t size);

/* Whether this thread's worker has a backlog in that lane. */
bool pl_lane_waits(pl_rank peer, unsigned lane);

/* If it has, counts a part that finishes once all that is there now has left. */
void pl_mark_backlog(pl_rank peer, unsigned lane, struct pl_counter *counter);

#endif
