/* Runs a host's supervisor on real sockets and the real clock: in the ranks' parent where that is
 * ours (plenum-run, GASNET_PSHM_NODES), and otherwise in a thread of the host's first rank. */
#ifndef PL_CONTROL_H
#define PL_CONTROL_H

#include <sys/types.h>

#include "job/supervisor.h"
#include "job/tree.h"

struct pl_control {
    int listener;
    pl_rank job_size, size;
    const pl_rank *ranks;  /* ascending */
    struct pl_grace grace; /* rank 0's */
    int messages;          /* where to print */

    /* A parent's. */
    const pid_t *children; /* each rank's process */
    int signals;           /* a signalfd */

    /* A thread's. */
    struct pl_tree tree;
    void (*abort)(int status);
};

struct pl_grace pl_read_grace(void);

/* Takes over the descriptors. The settings are read here, so that no other thread has to. */
void pl_control_prepare(const struct pl_control *given);

/* Returns once every rank has ended. */
struct pl_outcome pl_control_run(void);

#endif
