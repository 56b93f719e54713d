/* Starting a job with srun, inside an allocation. */
#ifndef PL_SLURM_H
#define PL_SLURM_H

#include "launch/plan.h"

const char *pl_slurm_node_list_variable(void);

/* Of the allocation; 0 if unknown. */
pl_rank pl_slurm_node_count(void);

/* Whether all are nodes of the allocation, and few enough ranks to list for srun. */
bool pl_slurm_has_hosts(const struct pl_hosts *hosts);

/* Null if there is none in PATH. */
const char *pl_find_srun(void);

/* Returns false, and leaves the plan alone, if no srun works here. */
bool pl_choose_srun(const struct pl_handover *job, struct pl_launch_plan *plan);

/* Lets an srun, ours or mpirun's, start beside the step that this process may belong to. */
void pl_leave_slurm_step(void);

void pl_add_srun(struct pl_words *line, const struct pl_handover *job,
                 const struct pl_launch_plan *plan);

#endif
