/* The supervisor decides how a job ends: when, with which status, and with what one message.
 *
 * Every job has one on each host. It runs in the ranks' parent where that is ours (plenum-run,
 * GASNET_PSHM_NODES), and otherwise in a thread of the host's first rank. Each rank keeps a link to
 * it, which watch.c serves. An end goes through these phases, and skips ahead as soon as every rank
 * is done:
 *
 *   grace      after gasnet_exit, ranks may exit by themselves; a failure skips this
 *   quitting   the rest are told to quit, which raises their SIGQUIT handlers
 *   released   those that are done may leave, and the rest are killed
 */
#ifndef PL_SUPERVISOR_H
#define PL_SUPERVISOR_H

#include <sys/types.h>

#include "util/base.h"
#include "util/clock.h"

enum { PL_TIME_LIMIT_STATUS = 124 };

/* From SIGQUIT to SIGKILL. */
#define PL_QUIT_TIME (500 * PL_MS)

/* The way to the job's other supervisors. They hear through their first ranks' links. */
struct pl_other_hosts {
    void (*announce)(int status, bool urgent); /* leads to PL_NOTE_END_ELSEWHERE */
    void (*meet)(void);                        /* once all have called it, PL_NOTE_HOSTS_MET */
    void (*abort)(int status);                 /* the last resort, if they do not come */
};

struct pl_supervision {
    int listener;
    pl_rank size;
    const pl_rank *ranks;  /* ascending */
    int messages;          /* where to print */
    const pid_t *children; /* each rank's process, or null in a thread of ranks[0] */
    int signals;           /* with children: a signalfd */
    const struct pl_other_hosts *other_hosts; /* or null */
};

struct pl_outcome {
    int status;
    int signal;     /* the one that interrupted the supervisor, or 0 */
    bool cut_short; /* by that signal or by the time limit */
};

/* Returns once every rank has ended. */
struct pl_outcome pl_supervise(const struct pl_supervision *supervision);

#endif
