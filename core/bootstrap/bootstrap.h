/* The launcher that has started this process. It is asked only for the rank, the size, and an
 * exchange that carries data, since nothing else works under all of them. */
#ifndef PL_BOOTSTRAP_H
#define PL_BOOTSTRAP_H

#include "util/base.h"

/* Tells a program that a rank has started which variables were meant for that rank. */
#define PL_PARENT_JOB "PLENUM_PARENT_JOB"

/* Variables get left exported, so the first of these that applies decides. */
enum pl_start { PL_BY_PARENT, PL_BY_LAUNCHER, PL_BY_PSHM_NODES, PL_BY_SPAWNFN, PL_ALONE };

/* Decides, once. Ends the job if this is one of several tasks that cannot be joined. */
enum pl_start pl_bootstrap_choose(bool obeys_spawnfn);

/* Leaves PL_PARENT_JOB for this process's children. */
void pl_bootstrap_mark_environment(void);

bool pl_has_launcher(void); /* whether that has been PL_BY_LAUNCHER */

/* The rank that the launcher's variables give, or 0. */
pl_rank pl_bootstrap_announced_rank(void);

/* One line on how a program started here would join its job. Never ends the process. */
void pl_describe_bootstrap(char *text, size_t size);

/* The rest is for PL_BY_LAUNCHER. */

struct pl_blob {
    void *data;
    size_t size;
};

/* In the first every rank gives, and rank 0 fetches from the others in order. In the second rank 0
 * gives, and the others fetch that. */
enum pl_round { PL_ROUND_OF_INFO, PL_ROUND_OF_PLAN };

void pl_bootstrap_start(pl_rank *rank, pl_rank *size);
void pl_bootstrap_exchange(enum pl_round round, struct pl_blob mine); /* one fence */
struct pl_blob pl_bootstrap_fetch(enum pl_round round, pl_rank rank); /* the caller frees it */

/* The exchanges are over, and this rank has its socket. */
void pl_bootstrap_settle(bool houses_supervisor);

/* Soon after this, the threads of the launcher's library no longer count as the client's. */
void pl_bootstrap_adopt_threads(void);

/* These do nothing without a launcher. A process that is about to _exit finishes for MPI too, or
 * the launcher would call that a failure. */
void pl_bootstrap_finish(bool for_everyone);
void pl_bootstrap_abort(int status);

#endif
