/* The start and end of a test of AM-2, which shares the harness's checks and data. */
#ifndef AMXTESTS_SPMD_H
#define AMXTESTS_SPMD_H

#include "apputils.h"
#include "harness.h"

extern struct spmd {
    eb_t bundle;
    ep_t ep;
    uint64_t job_id;
    int rank, size, next, previous;
} spmd;

/* Set the test's handlers after this, and then call spmd_barrier. */
void spmd_start(int *argc, char ***argv);
void spmd_barrier(void);
int spmd_finish(void);

/* Polls the bundle, and sleeps in between, until the condition holds. */
#define SERVE_UNTIL(bundle, condition) \
    while (!(condition))               \
    AM_PollBlock(bundle)

#endif
