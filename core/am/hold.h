/* While too many replies wait for a peer, its requests are held back, since each could add another.
 * The first one held also pauses the peer, which bounds how many more can come. */
#ifndef PL_HOLD_H
#define PL_HOLD_H

#include "am/link.h"

/* Not 0 while any peer is congested or has requests held. */
extern atomic_uint pl_holding;

void pl_hold_start(void);

/* With the lock of the peer's link held, and only for a change. */
void pl_set_congested(pl_rank peer, bool congested);

/* Under the progress lock. Returns whether it took a copy, which a later poll will dispatch. */
PL_COLD bool pl_hold_back(const struct pl_arrival *message);

#endif
