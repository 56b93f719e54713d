/* What the three parts of a rank's side of supervision share: watch.c, which serves its link;
 * exit.c, which takes it out of the job; and signals.c. */
#ifndef PL_RANK_H
#define PL_RANK_H

#include <stdatomic.h>

#include "job/watch.h"

/* What has happened to this rank. Threads and signal handlers add to it and sleep on it. */
enum pl_fact {
    PL_LINKED = 1 << 0,
    PL_GATHERED = 1 << 1,  /* the result of the current exchange is complete */
    PL_FINISHING = 1 << 2, /* a thread is inside exit, and will go on with it */
    PL_QUITTING = 1 << 3,  /* a thread is inside pl_job_exit, for good */
    PL_FLUSHED = 1 << 4,
    /* The job waits for a crashing thread, which must therefore block all signals: a handler of the
     * client's that exits would never return to it. */
    PL_CRASHING = 1 << 5,
    PL_PROMPTED = 1 << 6,  /* what this rank says from now on is an effect, and not a cause */
    PL_DISMISSED = 1 << 7, /* the job is over, on every host */
    PL_RELEASED = 1 << 8,  /* the supervisor needs this rank no more */
    PL_REPORTED = 1 << 9,
    PL_SENT_SIGQUIT = 1 << 10,
};

extern struct pl_rank_state {
    struct pl_watch given;
    atomic_uint facts;
    atomic_int signal; /* the SIGINT, SIGTERM or SIGHUP that this rank got */
    atomic_int job_status;
    bool backtrace, freeze;
    char prefix[128]; /* "rank 3 on host ", ready for signal handlers */
} pl_this_rank;

static inline bool pl_holds(unsigned any_of)
{
    return pl_this_rank.facts & any_of;
}

/* watch.c. All are safe in a signal handler. */
bool pl_establish(unsigned facts); /* returns whether that is news */
void pl_retract(unsigned facts);
void pl_await(unsigned any_of, uint64_t limit);
void pl_await_change(unsigned seen, uint64_t limit);
void pl_tell(enum pl_note_kind kind, int status);
void pl_ask_for_end(int status, const char *const *parts); /* urgent, if any precede the null */
void pl_close_link(void);

/* exit.c, for the watcher. */
void pl_take_over_exit(void);
void pl_start_exiting(void);
void pl_quit(int job_status);
void pl_leave(int job_status);

/* signals.c */
void pl_take_over_signals(void);
bool pl_client_handles(int signal);
bool pl_raise_sigquit(void); /* at most once; returns false if the client has no handler */
void pl_print_backtrace(void);
void pl_freeze(const char *const *parts);
_Noreturn void pl_end_by_signal(int signal);

#endif
