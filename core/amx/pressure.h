/* Back-pressure for one endpoint, which leaves a rank's other traffic alone. A request that is set
 * aside beyond the budget is answered with "stop", and with "go" once it has been taken or there is
 * room again. A rank sends to an endpoint only while it has had as many of each from it. */
#ifndef PL_AMX_PRESSURE_H
#define PL_AMX_PRESSURE_H

#include "amx/state.h"

void pl_amx_pressure_start(void);

/* These need the lock. The first is for the request's handler; the second frees the stop. */
struct pl_amx_stop *pl_amx_stop_sender(pl_rank sender, uint32_t endpoint);
void pl_amx_end_stop(struct pl_amx_stop *stop);

/* For how long a bundle is not polled before it counts as one that nobody polls. */
uint64_t pl_amx_patience_with(pl_rank peer);

enum pl_amx_clearance {
    PL_AMX_GO,
    PL_AMX_STOPPED,
    PL_AMX_OUT_OF_PATIENCE, /* the request should go, and may come back with ECONGESTION */
};

/* Without the lock, before a request. A sender runs out of patience only if it catches returned
 * messages, or if no wait could end. Only one that may not wait is left stopped. */
enum pl_amx_clearance pl_amx_await_clearance(en_t destination, bool catches_returns, bool may_wait,
                                             const char *call);

#endif
