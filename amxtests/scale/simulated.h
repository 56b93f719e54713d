/* One real rank of the udp library in a simulated job. It is the job's last, alone on its host. */
#ifndef AMXTESTS_SIMULATED_H
#define AMXTESTS_SIMULATED_H

#include "util/fatal.h"

enum { RANKS_A_HOST = 128 };

#define REQUIRE(condition) \
    ((condition) ? (void)0 : pl_fatal("FAILED: %s:%d: %s", __FILE__, __LINE__, #condition))

/* Plays the launcher, over PMI-1 on that socket, and then the control tree's other hosts, until the
 * rank has gone. Its packets go to a socket that never answers. */
void play_other_hosts(int launcher, pl_rank job_size);

#endif
