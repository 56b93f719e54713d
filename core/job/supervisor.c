#include "job/supervisor.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "job/system.h"

/* How long a rank's socket may be closed while its process lives on, as after exec. */
#define DEATH_TIME (500 * PL_MS)
/* How long a rank, which may be stopped, has to say that it handles SIGTERM. */
#define ANSWER_TIME PL_SECOND

/* NOLINTBEGIN(bugprone-macro-parentheses): the name is being declared */
#define FOR_NEIGHBOURS(name, self, first, count)                                                  \
    for (struct pl_neighbour *name = (self)->config.neighbours + (first), *last = name + (count); \
         name < last; name++)
/* NOLINTEND(bugprone-macro-parentheses) */
#define FOR_MEMBERS(name, self) FOR_NEIGHBOURS (name, self, 0, (self)->config.members)
#define FOR_HOSTS_BELOW(name, self) \
    FOR_NEIGHBOURS (name, self, (self)->config.members, (self)->config.below)
#define FOR_HOSTS(name, self)                           \
    FOR_NEIGHBOURS (name, self, (self)->config.members, \
                    (self)->config.below + (self)->config.has_above)

static size_t index_of(const struct pl_supervisor *self, const struct pl_neighbour *neighbour)
{
    return (size_t)(neighbour - self->config.neighbours);
}

static bool is_member(const struct pl_supervisor *self, const struct pl_neighbour *neighbour)
{
    return index_of(self, neighbour) < self->config.members;
}

static bool is_released(const struct pl_supervisor *self)
{
    return self->phase == PL_PHASE_RELEASED;
}

static void send(const struct pl_supervisor *self, const struct pl_neighbour *to,
                 const struct pl_note *note)
{
    if (to && to->connected && (is_member(self, to) || !is_released(self)))
        self->config.actions->send(self->config.context, index_of(self, to), note);
}

static void tell(const struct pl_supervisor *self, const struct pl_neighbour *to,
                 enum pl_note_kind kind)
{
    send(self, to, &(struct pl_note){.kind = kind, .status = self->outcome.status});
}

static void tell_all_below(const struct pl_supervisor *self, enum pl_note_kind kind)
{
    FOR_NEIGHBOURS (neighbour, self, 0, self->config.members + self->config.below)
        tell(self, neighbour, kind);
}

static void mark_done(struct pl_supervisor *self, struct pl_neighbour *neighbour)
{
    self->done += neighbour->progress != PL_DONE;
    neighbour->progress = PL_DONE;
}

static void disconnect(struct pl_supervisor *self, struct pl_neighbour *neighbour)
{
    self->connections -= neighbour->connected;
    neighbour->connected = false;
}

static void print_unsaid(struct pl_supervisor *self)
{
    if (self->holds_unsaid)
        self->config.actions->print(self->config.context, self->unsaid);
    self->holds_unsaid = false;
}

/* The phases. */

static void enter(struct pl_supervisor *self, enum pl_phase phase, uint64_t duration)
{
    self->phase = phase;
    self->timers[PL_PHASE_TIMER] = self->now + duration + (self->above ? PL_ROOT_TIME : 0);
}

static void start_quitting(struct pl_supervisor *self)
{
    if (self->phase >= PL_PHASE_QUITTING)
        return;
    enter(self, PL_PHASE_QUITTING, PL_QUIT_TIME);
    tell_all_below(self, PL_NOTE_QUIT);
    FOR_MEMBERS (member, self)
        if (self->config.is_parent && !member->joined && !member->reaped)
            self->config.actions->kill(self->config.context, index_of(self, member), SIGTERM);
}

static void kill_member(struct pl_supervisor *self, struct pl_neighbour *member)
{
    member->killed = true;
    self->config.actions->kill(self->config.context, index_of(self, member), SIGKILL);
}

/* The rank that houses the supervisor has to outlast the others. */
static bool leaves_last(const struct pl_supervisor *self, const struct pl_neighbour *member)
{
    return !self->config.is_parent && member == self->config.neighbours;
}

/* Exit handlers may use what is left of a checkpoint's time. */
static void allow_time_to_leave(struct pl_supervisor *self)
{
    uint64_t before = self->timers[PL_PHASE_TIMER];
    enter(self, PL_PHASE_RELEASED, self->outcome.cut_short ? PL_QUIT_TIME : PL_LEAVE_TIME);
    if (self->urgency == PL_CHECKPOINT && before != PL_NEVER)
        self->timers[PL_PHASE_TIMER] = PL_MAX(self->timers[PL_PHASE_TIMER], before);
}

static void release(struct pl_supervisor *self)
{
    print_unsaid(self);
    FOR_HOSTS (host, self)
        tell(self, host, PL_NOTE_LEAVE);
    allow_time_to_leave(self);
    if (self->urgency == PL_NOT_ENDING)
        self->timers[PL_PHASE_TIMER] = PL_NEVER; /* exit handlers take as long as they take */

    /* Another launcher would take a kill for the job's status, so there a rank ends itself. */
    FOR_MEMBERS (member, self)
        if (self->config.is_parent && member->progress < PL_EXITING)
            kill_member(self, member);
        else if (!leaves_last(self, member))
            tell(self, member, PL_NOTE_LEAVE);
}

/* A crashing rank may be writing a core file, and a wrapper script may have work after a success.
 */
static void kill_stragglers(struct pl_supervisor *self)
{
    FOR_MEMBERS (member, self)
        if (!leaves_last(self, member) && (member->connected || self->outcome.status) &&
            (!member->crashing || self->outcome.cut_short))
            kill_member(self, member);

    bool is_any_silent = false;
    FOR_HOSTS (host, self) {
        is_any_silent |= host->connected;
        disconnect(self, host);
    }
    if (is_any_silent)
        self->config.actions->abort(self->config.context, self->outcome.status);
}

/* Floods the end through the tree, whenever its urgency or status changes. The message travels only
 * up, to the root that prints it; an urgent end from above acknowledges it. The root's release
 * carries the final status. */
static void end(struct pl_supervisor *self, bool from_above, int status, enum pl_urgency urgency,
                const char *text)
{
    bool is_more_urgent = urgency > self->urgency;
    bool changes_status = status && !self->outcome.status;
    if (from_above && urgency == PL_URGENT)
        self->holds_unsaid = false;
    if (!is_more_urgent && !changes_status)
        return;
    self->outcome.status = changes_status ? status : self->outcome.status;
    self->urgency = PL_MAX(self->urgency, urgency);

    struct pl_note note = {PL_NOTE_END, self->urgency, .status = self->outcome.status};
    FOR_HOSTS_BELOW (host, self)
        send(self, host, &note);
    if (*text && is_more_urgent) {
        snprintf(self->unsaid, sizeof self->unsaid, "%s", text);
        self->holds_unsaid = true;
        note.body = self->unsaid;
        note.size = (uint32_t)strlen(self->unsaid) + 1;
    }
    if (!from_above)
        send(self, self->above, &note);
    if (!self->above || is_released(self))
        print_unsaid(self);

    if (is_released(self)) {
        if (self->timers[PL_PHASE_TIMER] == PL_NEVER)
            enter(self, PL_PHASE_RELEASED, PL_LEAVE_TIME);
    } else if (urgency == PL_URGENT) {
        start_quitting(self);
    } else if (is_more_urgent && self->phase <= PL_PHASE_GRACE) {
        enter(self, PL_PHASE_GRACE,
              urgency == PL_ORDERLY ? self->config.grace.exit_time
                                    : self->config.grace.checkpoint_time + ANSWER_TIME);
    }
}

static PL_PRINTF(4, 0) void fail_with(struct pl_supervisor *self,
                                      const struct pl_neighbour *culprit, int status,
                                      const char *format, va_list arguments)
{
    char text[PL_NOTE_MAX_TEXT];
    int length =
        culprit ? snprintf(text, sizeof text, "rank %u on %s ", culprit->rank, culprit->host) : 0;
    vsnprintf(text + length, sizeof text - (size_t)length, format, arguments);
    end(self, false, status, PL_URGENT, text);
}

static PL_PRINTF(4, 5) void fail(struct pl_supervisor *self, const struct pl_neighbour *culprit,
                                 int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail_with(self, culprit, status, format, arguments);
    va_end(arguments);
}

void pl_supervisor_fail(struct pl_supervisor *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fail_with(self, NULL, 1, format, arguments);
    va_end(arguments);
}

/* Signals to the launcher. */

static void cut_short(struct pl_supervisor *self, int signal, const char *text)
{
    if (!self->outcome.signal)
        self->outcome.signal = signal;
    self->outcome.cut_short = true;
    end(self, false, signal ? 128 + signal : PL_TIME_LIMIT_STATUS, PL_URGENT, text);
    if (is_released(self))
        self->timers[PL_PHASE_TIMER] =
            PL_MIN(self->timers[PL_PHASE_TIMER], self->now + PL_QUIT_TIME);
}

static struct pl_offer_count *count_of(struct pl_supervisor *self, int signal)
{
    return signal == SIGTERM ? &self->term : signal == SIGUSR2 ? &self->usr2 : NULL;
}

static void count_answer(struct pl_supervisor *self, const struct pl_note *answer)
{
    struct pl_offer_count *count = count_of(self, answer->status);
    send(self, self->above, answer);
    if (!count || !count->unanswered)
        return;
    bool is_term = answer->status == SIGTERM;
    if (answer->kind == PL_NOTE_TAKEN && !count->taken) {
        count->taken = true;
        if (is_term && self->phase == PL_PHASE_GRACE)
            enter(self, PL_PHASE_GRACE, self->config.grace.checkpoint_time);
    }
    if (!--count->unanswered && !count->taken)
        cut_short(self, answer->status, is_term ? "" : "ending the job on SIGUSR2");
}

static void offer(struct pl_supervisor *self, int signal)
{
    struct pl_note note = {PL_NOTE_OFFER, .status = signal};
    FOR_HOSTS_BELOW (host, self)
        send(self, host, &note);
    FOR_MEMBERS (member, self)
        if (member->connected)
            send(self, member, &note);
        else
            count_answer(self, &(struct pl_note){PL_NOTE_DECLINED, .status = signal});
}

void pl_supervisor_interrupt(struct pl_supervisor *self, int signal)
{
    char text[64] = "ending the job, since its output cannot be written";
    if (signal != SIGPIPE)
        snprintf(text, sizeof text, "ending the job on %s", pl_signal_name(signal));

    if (signal == SIGTERM && self->phase <= PL_PHASE_GRACE) {
        /* timeout(1) sends it twice, which must not cut the checkpoint short. */
        if (self->urgency == PL_CHECKPOINT)
            return;
        self->outcome.signal = signal;
        end(self, false, 128 + signal, PL_CHECKPOINT, text);
        enter(self, PL_PHASE_GRACE, ANSWER_TIME);
    } else if (signal != SIGUSR1 && signal != SIGUSR2) {
        cut_short(self, signal, text);
        return;
    } else if (is_released(self)) {
        return; /* the ranks, whose sockets have closed, may well handle it */
    }
    struct pl_offer_count *count = count_of(self, signal);
    if (count) {
        count->taken &= count->unanswered > 0;
        count->unanswered += self->config.job_size;
    }
    offer(self, signal);
}

/* Deaths. */

static int status_of(const struct pl_neighbour *member)
{
    return WIFSIGNALED(member->wait_status) ? 128 + WTERMSIG(member->wait_status)
                                            : WEXITSTATUS(member->wait_status);
}

static void judge_exit(struct pl_supervisor *self, struct pl_neighbour *member)
{
    int status = status_of(member);
    if (!member->connected)
        mark_done(self, member);
    if (member->killed || self->urgency == PL_CHECKPOINT) /* a handler may end in any way */
        return;
    if (WIFSIGNALED(member->wait_status)) {
        fail(self, member, status, "was killed by %s",
             pl_signal_name(WTERMSIG(member->wait_status)));
    } else if (!member->joined) {
        if (!self->left_early || (status && !status_of(self->left_early)))
            self->left_early = member;
        if (status)
            end(self, false, status, PL_ORDERLY, "");
    } else if (member->connected) {
        if (status)
            fail(self, member, status, "lost its wrapper, which exited with status %d", status);
    } else if (!is_released(self)) {
        fail(self, member, status ? status : 1,
             "ended with status %d without the library's knowledge, as by _exit or exec", status);
    } else if (status) {
        end(self, false, status, PL_ORDERLY, "");
    }
}

void pl_supervisor_reap(struct pl_supervisor *self, size_t index, int wait_status)
{
    struct pl_neighbour *member = &self->config.neighbours[index];
    member->reaped = true;
    member->wait_status = wait_status;
    self->reaped++;
    judge_exit(self, member);
}

/* This host becomes the root of its subtree. The lost host's own parent reports a death. */
static void lose_above(struct pl_supervisor *self, int error)
{
    const struct pl_neighbour *lost = self->above;
    self->above = NULL;
    if (is_released(self))
        return;
    print_unsaid(self);
    if (error)
        fail(self, lost, 1, "cannot be reached: %s. Check that host and its link.",
             strerror(error));
    else if (self->config.is_heir && self->urgency != PL_CHECKPOINT)
        fail(self, lost, 1, PL_VANISHED);
    else
        end(self, false, 1, PL_URGENT, "");
    enter(self, PL_PHASE_QUITTING, PL_QUIT_TIME);
}

/* Under another launcher, a rank that vanishes is not marked done. The others thus wait out
 * PL_QUIT_TIME, and the launcher, which alone knows the cause, reports that death first. */
void pl_supervisor_lose(struct pl_supervisor *self, size_t index, int error)
{
    struct pl_neighbour *lost = &self->config.neighbours[index];
    if (!lost->connected)
        return;
    disconnect(self, lost);
    if (lost == self->above)
        lose_above(self, error);
    else if (is_released(self) || self->urgency >= PL_CHECKPOINT)
        mark_done(self, lost);
    else if (lost->reaped)
        judge_exit(self, lost);
    else if (self->config.is_parent)
        self->timers[PL_DEATH_TIMER] = PL_MIN(self->timers[PL_DEATH_TIMER], self->now + DEATH_TIME);
    else if (error)
        fail(self, lost, 1, "cannot be reached: %s. Check that host and its link.",
             strerror(error));
    else
        fail(self, lost, 1, PL_VANISHED);
}

/* Notes. */

void pl_supervisor_join(struct pl_supervisor *self, size_t index)
{
    struct pl_neighbour *neighbour = &self->config.neighbours[index];
    neighbour->joined = neighbour->connected = true;
    if (neighbour->progress == PL_ABSENT)
        neighbour->progress = PL_RUNNING;
    self->connections++;
    if (!is_member(self, neighbour)) {
        if (index == self->config.members + self->config.below)
            self->above = neighbour;
        return;
    }

    if (!self->joined++ && self->config.join_time)
        self->timers[PL_JOIN_TIMER] = self->now + self->config.join_time;
    if (self->joined == self->config.members)
        self->timers[PL_JOIN_TIMER] = PL_NEVER;
    send(
        self, neighbour,
        &(struct pl_note){PL_NOTE_WELCOME, .rank = self->config.job_size, .status = PL_NOTE_LEVEL});
    if (self->phase >= PL_PHASE_QUITTING)
        tell(self, neighbour, PL_NOTE_QUIT);
    if (is_released(self) && !leaves_last(self, neighbour))
        tell(self, neighbour, PL_NOTE_LEAVE);
}

/* During a checkpoint, a rank's SIGTERM is a duplicate of the launcher's, and is ignored. From
 * another host it counts, since that host has begun to end its ranks. */
static void hear_end(struct pl_supervisor *self, const struct pl_neighbour *sender,
                     const struct pl_note *note)
{
    bool is_echo = self->urgency == PL_CHECKPOINT && note->status == 128 + SIGTERM;
    if (!is_echo || !is_member(self, sender))
        end(self, sender == self->above, note->status, note->urgency,
            note->size && !is_echo ? note->body : "");
}

static void hear_leave(struct pl_supervisor *self, struct pl_neighbour *host, int status)
{
    tell(self, host, PL_NOTE_LEAVE);
    disconnect(self, host);
    if (host != self->above) {
        mark_done(self, host);
    } else if (!is_released(self)) {
        self->outcome.status = status ? status : self->outcome.status;
        self->above = NULL;
        release(self);
    }
}

void pl_supervisor_hear(struct pl_supervisor *self, size_t index, const struct pl_note *note)
{
    struct pl_neighbour *sender = &self->config.neighbours[index];
    bool from_above = sender == self->above;
    /* After the release, another host's failure comes too late. That host prints it itself. */
    if (!sender->connected ||
        (is_released(self) && !is_member(self, sender) && note->kind != PL_NOTE_LEAVE))
        return;
    switch (note->kind) {
    case PL_NOTE_END:
        hear_end(self, sender, note);
        break;
    case PL_NOTE_LEAVE:
        hear_leave(self, sender, note->status);
        break;
    case PL_NOTE_QUIT:
        start_quitting(self);
        break;
    case PL_NOTE_CRASHING:
    case PL_NOTE_EXITING:
        sender->crashing |= note->kind == PL_NOTE_CRASHING;
        sender->progress = PL_MAX(sender->progress, PL_EXITING);
        break;
    case PL_NOTE_DONE:
        if (!self->outcome.status)
            self->outcome.status = note->status;
        mark_done(self, sender);
        break;
    case PL_NOTE_BUSY:
        if (is_released(self) && self->urgency != PL_NOT_ENDING && !self->outcome.cut_short)
            allow_time_to_leave(self);
        break;
    case PL_NOTE_INTERRUPT:
        pl_supervisor_interrupt(self, note->status);
        break;
    case PL_NOTE_OFFER:
        offer(self, note->status);
        break;
    case PL_NOTE_TAKEN:
    case PL_NOTE_DECLINED:
        count_answer(self, note);
        break;
    case PL_NOTE_REPORT:
    case PL_NOTE_SIGNALLED:
        if (from_above)
            tell_all_below(self, note->kind);
        else
            tell(self, sender, note->kind);
        break;
    default:
        break;
    }
}

/* Time. */

static bool expires(struct pl_supervisor *self, enum pl_timer timer)
{
    if (self->now < self->timers[timer])
        return false;
    self->timers[timer] = PL_NEVER;
    return true;
}

static void run_timers(struct pl_supervisor *self)
{
    if (expires(self, PL_LIMIT_TIMER)) {
        char text[256];
        snprintf(text, sizeof text, "the job has reached its time limit (%.200s)",
                 self->config.time_limit_text);
        tell_all_below(self, PL_NOTE_REPORT);
        cut_short(self, 0, text);
    }
    if (expires(self, PL_JOIN_TIMER))
        FOR_MEMBERS (member, self)
            if (!member->joined)
                fail(self, NULL, 1,
                     "not all of the job's %u ranks have started in time: rank %u on %s has not. "
                     "Check that each runs a Plenum program, or raise %s.",
                     self->config.job_size, member->rank, member->host, self->config.join_setting);
    if (expires(self, PL_DEATH_TIMER))
        FOR_MEMBERS (member, self)
            if (member->joined && !member->connected && !member->reaped && !is_released(self))
                fail(self, member, 1, PL_VANISHED);

    /* A program that is no Plenum program at all may end as it likes. */
    if (self->left_early && self->urgency < PL_CHECKPOINT &&
        (self->joined || self->now >= self->timers[PL_PHASE_TIMER])) {
        int status = status_of(self->left_early);
        fail(self, self->left_early, status ? status : 1,
             "exited with status %d without joining the job", status);
    }

    if (!expires(self, PL_PHASE_TIMER))
        return;
    if (self->phase == PL_PHASE_GRACE && self->urgency == PL_CHECKPOINT)
        cut_short(self, SIGTERM, "");
    else if (self->phase == PL_PHASE_GRACE)
        start_quitting(self);
    else if (self->phase == PL_PHASE_QUITTING)
        release(self);
    else
        kill_stragglers(self);
}

uint64_t pl_supervisor_advance(struct pl_supervisor *self)
{
    const struct pl_supervisor_config *config = &self->config;
    run_timers(self);
    if (!is_released(self) && !self->said_done && self->done == config->members + config->below) {
        self->said_done = true;
        if (config->has_above)
            tell(self, self->above, PL_NOTE_DONE);
        else
            release(self);
    }

    if (config->is_parent) {
        self->over = self->reaped == config->members && !self->connections;
    } else if (is_released(self) && !self->over && config->neighbours->joined &&
               self->connections == config->neighbours->connected) {
        self->over = true;
        tell(self, config->neighbours, PL_NOTE_LEAVE);
    }

    uint64_t next = PL_NEVER;
    for (enum pl_timer timer = 0; timer < PL_TIMERS; timer++)
        next = PL_MIN(next, self->timers[timer]);
    return next;
}

void pl_supervisor_start(struct pl_supervisor *self, const struct pl_supervisor_config *config,
                         uint64_t now)
{
    *self = (struct pl_supervisor){.config = *config, .now = now};
    for (enum pl_timer timer = 0; timer < PL_TIMERS; timer++)
        self->timers[timer] = PL_NEVER;
    if (config->time_limit && !config->has_above)
        self->timers[PL_LIMIT_TIMER] = now + config->time_limit;
}
