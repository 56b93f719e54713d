/* A rank's state under supervision, and what it tells its supervisor. Everything here is safe in
 * any thread or signal handler. */
#ifndef PL_RANK_H
#define PL_RANK_H

#include <stdatomic.h>

#include "job/job.h"
#include "job/socket.h"

struct pl_watch {
    struct pl_socket_name supervisor;
    pl_rank rank;
    const struct pl_job_hooks *hooks;
    bool has_parent; /* which supervises; otherwise a rank does */

    /* If the only supervisor dies with the rank that houses it, rank 1 says so. */
    bool is_heir;
};

/* What has happened to this rank. Threads and signal handlers add to it and sleep on it. */
enum pl_fact {
    PL_CONNECTED = 1 << 0,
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
    pid_t pid;
    int socket; /* to the supervisor */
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

bool pl_establish(unsigned facts); /* returns whether that is news */
void pl_retract(unsigned facts);
void pl_await(unsigned any_of, uint64_t limit);
void pl_await_change(unsigned seen, uint64_t limit);

/* Whether this process is a rank with a supervisor, and not a child that one has forked. */
bool pl_watched(void);

bool pl_watch_tell(const struct pl_note *note, int descriptor);
void pl_tell(enum pl_note_kind kind, int status);

/* The parts of a message end with null. Any message makes the end urgent. */
void pl_ask_for_end(int status, const char *const *parts);

/* Ends the job, because nobody is left to take its output. */
void pl_watch_lose_launcher(void);

void pl_disconnect(void);

#endif
