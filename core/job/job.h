/* The job: who is in it and where, how it starts, and how it ends. */
#ifndef PL_JOB_H
#define PL_JOB_H

#include "job/settings.h"
#include "util/base.h"

struct in6_addr;

enum { PL_MAX_RANKS = 1 << 20 };

/* A set of ranks that includes this one. */
struct pl_group {
    const pl_rank *members; /* ascending */
    pl_rank size;
    pl_rank index;     /* members[index] is this rank */
    pl_rank count;     /* how many such groups the job has */
    const pl_rank *of; /* every rank's group, numbered from 0 in order of their lowest ranks */
};

/* Constant once pl_job_start has returned; size is 0 until then. */
extern struct pl_job {
    pl_rank rank, size;
    uint64_t key;          /* random, secret, and the same on every rank */
    struct pl_group host;  /* the ranks of one machine and host name */
    struct pl_group nbrhd; /* those of them that share memory */
    union {
        bool oversubscribed; /* the host's ranks outnumber the cores that they may use */
        bool crowded;        /* its released name, which conduits may use */
    };
    pl_rank supervisor;      /* which of the job's supervisors watches this rank; rank 0's is 0 */
    unsigned cores;          /* this rank's even share of its host's, rounded down */
    unsigned ranks_per_core; /* on this host, rounded down */
} pl_job;

/* What the job needs from the layers above it. */
struct pl_job_hooks {
    const char *conduit_name;
    bool has_network; /* without one, all ranks must share memory */
    bool obeys_spawnfn;
    const struct pl_setting *const *conduit_settings; /* tables, then a null */

    /* Serves other ranks, sleeping when idle, until done() is true. Called by a rank that has
     * finished with status 0 while the others go on. */
    void (*serve_until)(bool (*done)(void));

    /* Prints what this rank waits for and its counters. Any thread may call it; it takes no lock.
     */
    void (*report)(int fd);
};

/* Joins the job, or makes one. argc and argv may be null. The hooks must outlive the call. */
void pl_job_start(int *argc, char ***argv, const struct pl_job_hooks *hooks);

/* Before that: the rank that this process will have. The wish counts only under a custom spawner.
 */
pl_rank pl_job_announced_rank(pl_rank wish);

/* Gathers size bytes from every rank, in rank order, through the control tree; with size 0 it is a
 * barrier. It serves no messages, so it is for start-up only. */
void pl_job_allgather(const void *mine, size_t size, void *all);

/* The same into a read-only table, which the ranks of a host share. It lasts as long as the job. */
const void *pl_job_table(const void *mine, size_t size);

/* In the same way, replaces each word by its maximum over all ranks. */
void pl_job_max(uint64_t *words, size_t count);

const char *pl_job_host_name(pl_rank rank);

/* The IP address that the job has chosen for this rank; 127.0.0.1 if all ranks share that. */
const struct in6_addr *pl_job_address(void);

/* Null, or the accepted forms if one of the library's PL_TEXT settings cannot be read. */
const char *pl_text_setting_fault(const struct pl_setting *setting);

/* Starts a detached thread with every signal blocked, so that signals reach the client's, and in
 * the C locale. It does not keep the process alive after the client's last thread. */
void pl_job_start_thread(void *(*run)(void *), void *argument);

/* gasnet_exit: ends the job from any thread, handler or signal handler. The process lives on until
 * the others have ended or their time is up, so that what it has sent still arrives. */
_Noreturn void pl_job_exit(int status);

/* In the exit handlers that run after Plenum's own: the other ranks may be gone. */
bool pl_job_is_over(void);

/* For a handler of SIGQUIT: the status with which another rank has ended the job, or else 0. */
int pl_job_exit_status(void);

#endif
