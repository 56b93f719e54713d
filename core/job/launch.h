/* Finds out how this process was started, and makes the job's other ranks if nobody else has. */
#ifndef PL_LAUNCH_H
#define PL_LAUNCH_H

#include "job/job.h"
#include "job/note.h"

/* Tells a program that a rank has started which variables were meant for that rank. */
#define PL_PARENT_JOB "PLENUM_PARENT_JOB"

struct pl_origin {
    pl_rank rank, size;
    void (*allgather)(const void *mine, size_t size, void *all);
    bool has_pmix;
    bool has_parent; /* which supervises; this rank is linked to it already */
};

struct pl_origin pl_launch(int *argc, char ***argv, const struct pl_job_hooks *hooks);

#endif
