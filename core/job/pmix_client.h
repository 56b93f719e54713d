/* The library as a client of a PMIx launcher. */
#ifndef PL_PMIX_CLIENT_H
#define PL_PMIX_CLIENT_H

#include "job/supervisor.h"

void pl_pmix_start(pl_rank *rank, pl_rank *size);
void pl_pmix_allgather(const void *mine, size_t size, void *all);

/* For a rank that houses a supervisor, once it has its link: passes on the launcher's death and the
 * other supervisors' news. */
void pl_pmix_listen(void);

/* How the supervisors, which live in these ranks, reach each other. */
const struct pl_other_hosts *pl_pmix_other_hosts(const pl_rank *ranks, pl_rank count);

/* These two do nothing without PMIx. A process that is about to _exit finalizes for MPI too, or the
 * launcher would call that a failure. */
void pl_pmix_announce(int status, bool urgent);
void pl_pmix_finalize(bool for_everyone);

#endif
