/* Starting a job on a list of hosts with an MPI's launcher: Open MPI's or MPICH's Hydra. */
#ifndef PL_MPIRUN_H
#define PL_MPIRUN_H

#include "launch/plan.h"

/* Takes the first in PATH, or sets the plan's error. */
void pl_choose_mpirun(struct pl_launch_plan *plan);

void pl_add_open_mpi(struct pl_words *line, const struct pl_handover *job,
                     const struct pl_launch_plan *plan);
void pl_add_hydra(struct pl_words *line, const struct pl_handover *job,
                  const struct pl_launch_plan *plan);

#endif
