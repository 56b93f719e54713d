/* Core calls a conduit under its locks, so a cancellation point there would leave them held. */
#ifndef PL_SHIELD_H
#define PL_SHIELD_H

#include "conduit.h"

/* For one transport only: wraps the operations of the fast paths, unless they never cancel. The
 * callers of the others disable cancellation themselves. */
void pl_shield_from_cancellation(struct pl_channel_ops *ops);

#endif
