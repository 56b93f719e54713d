/* One way of talking to a launcher. bootstrap.h describes the operations. */
#ifndef PL_BACKEND_H
#define PL_BACKEND_H

#include "bootstrap/bootstrap.h"

#define PL_SLURM_NAMESPACE "slurm.pmix"
#define PL_ABORT_MESSAGE "plenum: not every host has heard that the job is over"

struct pl_backend {
    const char *name;
    void (*start)(pl_rank *rank, pl_rank *size);
    void (*exchange)(enum pl_round round, struct pl_blob mine);
    struct pl_blob (*fetch)(enum pl_round round, pl_rank rank);

    /* Optional. */
    void (*settle)(bool houses_supervisor);
    void (*adopt_threads)(void);
    void (*finish)(bool for_everyone);
    void (*abort)(int status);
};

extern const struct pl_backend pl_pmix, pl_pmi2, pl_pmi1, pl_custom_spawner;

/* Whether the site has a PMI-2 library that suits this process. Loads it. */
bool pl_pmi2_load(void);

/* Whether the program holds an MPI library, which may share the launcher's connection. */
bool pl_has_mpi(void);
bool pl_may_mpi_have_started(void);

/* Whether PMI_FD, if it is set, leads to Slurm and not to a launcher inside one of its steps. */
bool pl_is_slurms_pmi(void);

/* 0 if the variable holds no number. */
int64_t pl_number_in(const char *variable);

#endif
