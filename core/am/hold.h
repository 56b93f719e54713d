/* Back-pressure. While too many replies wait for a peer, its requests are held back, since each
 * could add another. The first one held also pauses the peer, which bounds how many more come. */
#ifndef PL_HOLD_H
#define PL_HOLD_H

#include "am/worker.h"

/* Both need the worker's serving lock. */

/* Returns whether it took a copy of the message, to be released later. */
PL_COLD bool pl_hold_back(struct pl_worker *worker, const struct pl_arrival *message);

/* Offers "handle" each held request whose peer is no longer congested, until it declines one.
 * Returns whether it took any. */
bool pl_release_holds(struct pl_worker *worker,
                      bool (*handle)(struct pl_worker *, const struct pl_arrival *));

#endif
