/* Finds out how this process was started, makes the job's other ranks if nobody else has, and
 * connects this rank to the control tree. */
#ifndef PL_LAUNCH_H
#define PL_LAUNCH_H

#include <netinet/in.h>

#include "job/job.h"

struct pl_origin {
    struct in6_addr address; /* by which the other ranks reach this one */
    bool is_forked;          /* so all ranks have one environment */
    bool is_alone;           /* with neither a launcher nor a parent */
};

/* Sets the rank, the size and the supervisor of pl_job. */
struct pl_origin pl_launch(int *argc, char ***argv, const struct pl_job_hooks *hooks);

/* 'L', 'S' or 'C' for a value of GASNET_SPAWNFN, and 0 for any other text. */
char pl_spawnfn_letter(const char *text);

/* Null, or the accepted forms if the text is no value of GASNET_SPAWNFN. */
const char *pl_spawnfn_fault(const char *text);

#endif
