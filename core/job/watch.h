/* A rank's side of supervision: it tells the supervisor how this rank ends, and obeys it. */
#ifndef PL_WATCH_H
#define PL_WATCH_H

#include "job/job.h"
#include "job/note.h"

struct pl_watch {
    struct pl_socket_name supervisor;
    pl_rank rank;
    const struct pl_job_hooks *hooks;
    bool has_other_hosts; /* with supervisors of their own */

    /* If the supervisor lives in a rank and dies with it, one other rank says so. */
    bool is_deputy;
    pl_rank supervisor_rank;
};

/* Links this rank to its supervisor, and starts the thread that watches the link. */
void pl_watch_start(const struct pl_watch *given);

/* Takes over exit and the signals that the client has left alone. Reads settings. */
void pl_watch_process(void);

/* Whether this process is a rank with a link, and not a child that one has forked. */
bool pl_watched(void);

/* Sends a note from any thread or signal handler. */
bool pl_watch_tell(const struct pl_note *note, int descriptor);

/* Waits for the next descriptor of a PL_NOTE_SHARE. Returns -1 if there was no room for it. */
int pl_watch_take_shared(void);

/* Returns once the job is ending, or after that many nanoseconds. Safe in a signal handler. */
void pl_watch_await_end(uint64_t limit);

/* Ends the job with status 1. The supervisor prints the text, if it is the job's first failure. */
_Noreturn void pl_watch_fail(const char *text, bool backtrace);

#endif
