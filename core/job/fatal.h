/* Errors, for code that runs in a job. */
#ifndef PL_FATAL_H
#define PL_FATAL_H

#include "util/fatal.h"

/* Call this before reporting what may be the mere effect of another rank's fault. That rank gets
 * time to name the cause, and a job prints only its first failure. */
PL_COLD void pl_wait_for_cause(void);

#endif
