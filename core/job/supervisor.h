/* The supervisor decides how a job ends: when, with which status, and with what one message.
 *
 * Every host has one, and they form a tree whose root, on rank 0's host, has the last word. This is
 * the state machine alone; control.c gives it sockets and a clock, and tests/ a simulation. An end
 * goes through these phases, and skips ahead as soon as every rank is done:
 *
 *   grace      after gasnet_exit or a handled SIGTERM, ranks may exit by themselves
 *   quitting   the rest are told to quit, which raises their SIGQUIT handlers; failures start here
 *   released   those that are done may leave, and the rest are killed
 *
 * The root times the phases. Another host goes on by itself only if it hears nothing from above. */
#ifndef PL_SUPERVISOR_H
#define PL_SUPERVISOR_H

#include "job/note.h"
#include "util/clock.h"

enum { PL_TIME_LIMIT_STATUS = 124 };

#define PL_QUIT_TIME (500 * PL_MS)    /* from SIGQUIT to SIGKILL */
#define PL_ROOT_TIME (2 * PL_SECOND)  /* how late the root's word may be */
#define PL_LEAVE_TIME (5 * PL_SECOND) /* how long a released rank may show no sign of life */
#define PL_LONGEST_FAILURE (PL_QUIT_TIME + PL_LEAVE_TIME + 3 * PL_ROOT_TIME)
#define PL_VANISHED "was killed, or ended without the library's knowledge, as by _exit or exec"

/* A neighbour in the tree: a rank of this host (a member), or another host's supervisor. */
struct pl_neighbour {
    pl_rank rank;     /* of a supervisor, the rank that houses it */
    const char *host; /* its name */

    /* The supervisor's own. */
    enum { PL_ABSENT, PL_RUNNING, PL_EXITING, PL_DONE } progress;
    bool joined, connected, crashing, killed, reaped;
    int wait_status;
};

struct pl_supervisor_actions {
    /* Must not block. A body stays valid until it has been answered. */
    void (*send)(void *context, size_t neighbour, const struct pl_note *note);
    void (*kill)(void *context, size_t member, int signal);
    void (*print)(void *context, const char *text);
    void (*abort)(void *context, int status); /* the last resort, for a host that never answers */
};

/* How long ranks may go on after an exit, and after a SIGTERM that they handle. */
struct pl_grace {
    uint64_t exit_time, checkpoint_time;
};

struct pl_supervisor_config {
    const struct pl_supervisor_actions *actions;
    void *context;
    pl_rank job_size;

    /* The members by ascending rank, then the hosts below, then the one above if there is one. */
    struct pl_neighbour *neighbours;
    size_t members, below;
    bool has_above;
    bool is_heir; /* this host explains the root's death */

    /* The members' parent learns how they exit. Any other supervisor is a thread of the first. */
    bool is_parent;

    struct pl_grace grace;
    uint64_t join_time, time_limit; /* 0 for none */
    const char *join_setting, *time_limit_text;
};

struct pl_outcome {
    int status;
    int signal;     /* the one that interrupted the launcher, or 0 */
    bool cut_short; /* by that signal or by the time limit */
};

enum pl_phase { PL_PHASE_RUNNING, PL_PHASE_GRACE, PL_PHASE_QUITTING, PL_PHASE_RELEASED };
enum pl_timer { PL_PHASE_TIMER, PL_JOIN_TIMER, PL_DEATH_TIMER, PL_LIMIT_TIMER, PL_TIMERS };

struct pl_supervisor {
    struct pl_supervisor_config config;
    struct pl_outcome outcome;
    uint64_t now; /* the caller advances it before each event */

    uint64_t timers[PL_TIMERS];
    enum pl_phase phase;
    enum pl_urgency urgency;
    struct pl_neighbour *above;            /* null at the root, and once that host is lost */
    const struct pl_neighbour *left_early; /* the first to exit without having joined */
    size_t joined, done, connections, reaped;
    bool said_done, over;

    struct pl_offer_count {
        uint64_t unanswered;
        bool taken;
    } term, usr2;

    /* A failure that has been sent up, until the host above takes it over. */
    char unsaid[PL_NOTE_MAX_TEXT];
    bool holds_unsaid;
};

void pl_supervisor_start(struct pl_supervisor *self, const struct pl_supervisor_config *config,
                         uint64_t now);

/* Events, by the index of a neighbour. Hosts join before any other event, or never. */
void pl_supervisor_join(struct pl_supervisor *self, size_t index);
void pl_supervisor_hear(struct pl_supervisor *self, size_t index, const struct pl_note *note);
void pl_supervisor_lose(struct pl_supervisor *self, size_t index, int error); /* 0: it closed */
void pl_supervisor_reap(struct pl_supervisor *self, size_t index, int wait_status);
void pl_supervisor_interrupt(struct pl_supervisor *self, int signal);
void pl_supervisor_fail(struct pl_supervisor *self, const char *format, ...) PL_PRINTF(2, 3);

/* Follows every event. Returns when it must be called again at the latest. The job has ended once
 * "over" is set. */
uint64_t pl_supervisor_advance(struct pl_supervisor *self);

#endif
