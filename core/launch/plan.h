/* Chooses a job's hosts and its launcher. This changes nothing and prints nothing. */
#ifndef PL_PLAN_H
#define PL_PLAN_H

#include <string.h>

#include "launch/handover.h"
#include "launch/hosts.h"
#include "launch/words.h"

enum pl_way {
    PL_HERE,
    PL_BY_SRUN,
    PL_BY_ORTE,  /* mpirun of Open MPI up to 4 */
    PL_BY_PRRTE, /* prterun, and mpirun of Open MPI from 5 */
    PL_BY_HYDRA,
    PL_BY_CUSTOM_COMMAND,
};

struct pl_launch_plan {
    enum pl_way way;
    const char *launcher;  /* its path */
    const char *slurm_mpi; /* for srun's --mpi */
    const char *source;    /* the option or variable that names the hosts, or null */
    struct pl_hosts hosts; /* with their ranks; none where the launcher places them */
    const char *folder;    /* where the ranks run, or null for this one */
    struct pl_words warnings;
    const char *error; /* null if the job can start */
};

/* With a size of 0, the hosts are listed and get no ranks. */
struct pl_launch_plan pl_make_plan(const struct pl_handover *job);

/* Only Slurm knows which processors are a job's, and prterun tells no rank its index on its host.
 * So these two bind ranks themselves. */
static inline bool pl_launcher_must_bind(const struct pl_launch_plan *plan)
{
    return plan->way == PL_BY_SRUN ||
           (plan->way == PL_BY_PRRTE && !strcmp(basename(plan->launcher), "prterun"));
}

const char *pl_describe_plan(const struct pl_launch_plan *plan);

#endif
