/* Serving one worker: its chores, and the handlers of what its channels report. */
#ifndef PL_SERVE_H
#define PL_SERVE_H

#include "am/worker.h"

/* Bits of the result. Unfinished: another thread has the worker, or the turn to run handlers. */
enum { PL_WORKED = 1, PL_UNFINISHED = 2 };

/* Polls shared memory for up to max_local messages a batch, unless that is 0. */
unsigned pl_serve(struct pl_worker *worker, size_t max_local, bool poll_network);

/* For a request to this rank itself: the second batch has its reply. */
unsigned pl_serve_twice_locally(struct pl_worker *worker);

/* The usual cases, for the first worker, with their addresses and conditions as constants. */
unsigned pl_serve_first_locally(void); /* a whole batch, and no network */
unsigned pl_serve_first_briefly(void); /* one local message, and the network if there is one */

#endif
