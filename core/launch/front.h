/* The front is a proxy process between the user and another launcher. Rank 0 connects to it, so
 * that signals reach the control tree and the job's own status comes back, whatever that launcher
 * makes of both. Under a custom command it also numbers the ranks and carries their exchanges. */
#ifndef PL_FRONT_H
#define PL_FRONT_H

#include "util/base.h"

/* Call this once, before building a launcher's command line. Sets PLENUM_FRONT in the environment
 * and returns its "NAME=value", or returns null. starts_ranks says that the launcher is a mere
 * command, which tells the ranks nothing. */
const char *pl_front_open(pl_rank size, bool starts_ranks);

/* Runs the launcher, and ends with the job's status. */
_Noreturn void pl_run_launcher(char *const *words, pl_rank size);

#endif
