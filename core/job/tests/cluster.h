/* A simulated job: real supervisors and gathers, between model ranks, with random delays. */
#ifndef CLUSTER_H
#define CLUSTER_H

#include "job/gather.h"

/* What a rank does at its moment, unless it has been told to quit by then. */
enum deed { WAIT, FINISH, EXIT, CRASH, VANISH };

struct rank {
    enum deed deed;
    int code;
    uint64_t moment;  /* after the start-up exchanges */
    bool is_stubborn; /* it ignores an order to quit */
    bool handles;     /* the launcher's signals; it finishes "moment" after SIGTERM */

    /* What became of it. */
    bool is_done, has_ended, was_told_to_quit;
    unsigned signals, reports, exchanges;
    int status;
    uint64_t ended_at;

    size_t host, member;
    uint64_t received;
};

extern struct cluster {
    pl_rank size;
    size_t hosts;
    struct rank *ranks;

    /* Set these before cluster_run. The times count from the end of start-up. */
    int signal;
    uint64_t signal_at, time_limit;
    size_t frozen_host; /* it stops for good after start-up; or SIZE_MAX */

    unsigned messages, aborts;
    char message[PL_NOTE_MAX_TEXT]; /* the first */
    uint64_t started_at, ended_at;
    struct pl_outcome outcome; /* the root's */
} cluster;

#define EXIT_TIME (500 * PL_MS)
#define CHECKPOINT_TIME (30 * PL_SECOND)

uint64_t random_below(uint64_t limit);

/* The seed chooses the shape, from one host under a parent to thousands. Rank h is host h's first.
 */
void cluster_build(unsigned seed);

/* Runs until nothing more can happen. */
void cluster_run(void);

#endif
