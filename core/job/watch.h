/* A rank's side of supervision: it tells the supervisor how this rank ends, and obeys it. */
#ifndef PL_WATCH_H
#define PL_WATCH_H

#include "job/job.h"
#include "job/link.h"

struct pl_watch {
    struct pl_socket_name supervisor;
    pl_rank rank;
    const struct pl_job_hooks *hooks;
    bool has_parent; /* which supervises; otherwise a rank does */

    /* If the only supervisor dies with the rank that houses it, rank 1 says so. */
    bool is_heir;
};

/* Links this rank to its supervisor, starts the thread that watches the link, and returns the
 * job's size. */
pl_rank pl_watch_start(const struct pl_watch *given);

/* Takes over exit and the signals that the client has left alone. Reads settings. */
void pl_watch_process(void);

/* Whether this process is a rank with a link, and not a child that one has forked. */
bool pl_watched(void);

/* Sends a note from any thread or signal handler. */
bool pl_watch_tell(const struct pl_note *note, int descriptor);

/* Collective. Gives size bytes for that offset of a result, and waits for the whole. Another
 * thread writes the result, which ThreadSanitizer takes for a race if the two overlap. */
void pl_watch_gather(const void *mine, size_t offset, size_t size, void *result, size_t total);

/* Waits for the next descriptor of a PL_NOTE_SHARE. Returns -1 if there was no room for it. */
int pl_watch_take_shared(void);

/* Returns once the job is ending, or after that many nanoseconds. Safe in a signal handler. */
void pl_watch_await_end(uint64_t limit);

/* Ends the job with status 1. Rank 0's supervisor prints the text, if it is the first failure. A
 * fault of this rank's own may bring a backtrace, or wait for a debugger. */
_Noreturn void pl_watch_fail(const char *text, bool is_own);

/* Ends the job from any thread, because nobody is left to take its output. */
void pl_watch_lose_launcher(void);

#endif
