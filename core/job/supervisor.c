#include "job/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job/fatal.h"
#include "job/note.h"
#include "job/settings.h"
#include "job/system.h"
#include "util/print.h"

/* How long a released rank may stay without a sign of life. */
#define LEAVE_TIME (5 * PL_SECOND)
/* How long a rank's link may close ahead of the news of how it died. */
#define DEATH_TIME (200 * PL_MS)

/* Marks an event of a descriptor that is no member's link. Other events hold a member's index. */
#define NOT_A_MEMBER (UINT64_C(1) << 32)

enum phase { RUNNING, GRACE, QUITTING, RELEASED };

struct member {
    pl_rank rank;
    int link;  /* or -1 */
    pid_t pid; /* of the link's other end; the child may be a wrapper around it */
    pid_t child;
    int wait_status;
    bool joined, done, crashing, killed, reaped;
};

static struct {
    struct pl_supervision given;
    struct member *members;
    pl_rank joined, done, links, children;
    const struct member *left_early; /* the first to exit without having joined */
    int events;

    enum phase phase;
    uint64_t deadline, time_limit;
    struct pl_outcome outcome;
    bool ending; /* by a rank's wish or by a failure, and not because all have finished */
    bool explained;
    bool meeting, met; /* the other hosts */
} job;

/* NOLINTBEGIN(bugprone-macro-parentheses): the name is being declared */
#define FOR_EACH_MEMBER(member) \
    for (struct member *member = job.members; member < job.members + job.given.size; member++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void tell(const struct member *member, enum pl_note_kind kind)
{
    if (member->link >= 0)
        pl_note_send(member->link, &(struct pl_note){.kind = kind, .status = job.outcome.status},
                     -1);
}

static void ask_for_reports(void)
{
    FOR_EACH_MEMBER(member)
    tell(member, PL_NOTE_REPORT);
}

static void mark_done(struct member *member)
{
    job.done += !member->done;
    member->done = true;
}

static bool has_live_child(const struct member *member)
{
    return member->child && !member->reaped;
}

static void kill_member(struct member *member)
{
    member->killed = true;
    if (member->link >= 0 && member->pid > 0)
        kill(member->pid, SIGKILL);
    if (has_live_child(member))
        kill(member->child, SIGKILL);
}

static void enter(enum phase phase, uint64_t duration)
{
    job.phase = phase;
    job.deadline = pl_now_ns() + duration;
}

static void start_quitting(void)
{
    enter(QUITTING, PL_QUIT_TIME);
    FOR_EACH_MEMBER(member)
    {
        if (member->joined)
            tell(member, PL_NOTE_QUIT);
        else if (has_live_child(member))
            kill(member->child, SIGTERM);
    }
}

static void end_here(int status, bool urgent, const char *text)
{
    if (*text && !job.explained)
        pl_print(job.given.messages, "plenum: %s\n", text);
    job.explained |= urgent;
    job.ending = true;
    if (!job.outcome.status)
        job.outcome.status = status;

    if (urgent && job.phase < QUITTING)
        start_quitting();
    else if (job.phase == RUNNING)
        enter(GRACE, (uint64_t)pl_setting_or_fallback(&pl_settings[PL_GASNET_EXITTIMEOUT]));
    else if (job.phase == RELEASED && job.deadline == PL_NEVER)
        enter(RELEASED, LEAVE_TIME);
}

static void end(int status, bool urgent, const char *text)
{
    bool is_news = !job.ending || (status && !job.outcome.status) || (urgent && !job.explained);
    end_here(status, urgent, text);
    if (is_news && job.given.other_hosts && job.phase < RELEASED)
        job.given.other_hosts->announce(job.outcome.status, urgent);
}

static PL_PRINTF(3, 4) void fail(const struct member *member, int status, const char *format, ...)
{
    char text[512];
    int length =
        member ? snprintf(text, sizeof text, "rank %u on %s ", member->rank, pl_host_name()) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof text - (size_t)length, format, arguments);
    va_end(arguments);
    end(status, true, text);
}

static void meet_other_hosts(void)
{
    if (!job.meeting && job.given.other_hosts)
        job.given.other_hosts->meet();
    job.meeting = true;
}

/* The rank that houses the supervisor has to outlast the others. */
static bool leaves_last(const struct member *member)
{
    return !job.given.children && member == job.members;
}

static void release(void)
{
    meet_other_hosts();
    enter(RELEASED, job.outcome.cut_short ? PL_QUIT_TIME : LEAVE_TIME);
    if (!job.ending)
        job.deadline = PL_NEVER; /* exit handlers take as long as they take */

    /* Another launcher would take a kill for the job's status, so there the watcher ends its rank.
     */
    FOR_EACH_MEMBER(member)
    {
        if (!member->done && job.given.children)
            kill_member(member);
        else if (!leaves_last(member))
            tell(member, PL_NOTE_LEAVE);
    }
}

/* A crashing rank may be writing a core file, and a wrapper script may have work after a success.
 */
static void kill_stragglers(void)
{
    job.deadline = PL_NEVER;
    FOR_EACH_MEMBER(member)
    if (!leaves_last(member) && (member->link >= 0 || job.outcome.status) &&
        (!member->crashing || job.outcome.cut_short))
        kill_member(member);
    if (!job.met)
        job.given.other_hosts->abort(job.outcome.status);
    job.met = true;
}

static int status_of(const struct member *member)
{
    return WIFSIGNALED(member->wait_status) ? 128 + WTERMSIG(member->wait_status)
                                            : WEXITSTATUS(member->wait_status);
}

static void judge_exit(struct member *member)
{
    int status = status_of(member);
    if (member->killed)
        return;
    if (WIFSIGNALED(member->wait_status)) {
        fail(member, status, "was killed by %s", pl_signal_name(WTERMSIG(member->wait_status)));
    } else if (!member->joined) {
        if (!job.left_early || (status && !status_of(job.left_early)))
            job.left_early = member;
        if (status)
            end(status, false, "");
    } else if (member->link >= 0) {
        if (status)
            fail(member, status, "lost its wrapper, which exited with status %d", status);
    } else if (job.phase < RELEASED) {
        fail(member, status ? status : 1,
             "ended with status %d without the library's knowledge, as by _exit or exec", status);
    } else if (status) {
        end(status, false, "");
    }
}

static void note_reaped(struct member *member, int wait_status)
{
    member->reaped = true;
    member->wait_status = wait_status;
    job.children--;
}

static void lose_link(struct member *member)
{
    epoll_ctl(job.events, EPOLL_CTL_DEL, member->link, NULL);
    close(member->link);
    member->link = -1;
    job.links--;
    mark_done(member);
    if (job.phase == RELEASED || job.explained)
        return;

    /* Only the parent learns how it died. Where that is another launcher, let it speak first. */
    int wait_status;
    for (uint64_t until = pl_now_ns() + DEATH_TIME; !member->reaped && pl_now_ns() < until;) {
        if (member->child && waitpid(member->child, &wait_status, WNOHANG) > 0)
            note_reaped(member, wait_status);
        else
            pl_nap(PL_MS);
    }
    if (member->reaped)
        judge_exit(member);
    else
        fail(member, 1,
             "was killed, or ended without the library's knowledge, as by _exit or exec");
}

static int compare_ranks(const void *rank, const void *member)
{
    pl_rank a = *(const pl_rank *)rank, b = ((const struct member *)member)->rank;
    return (a > b) - (a < b);
}

static struct member *find_member(pl_rank rank)
{
    return bsearch(&rank, job.members, job.given.size, sizeof *job.members, compare_ranks);
}

static void pass_on(const struct pl_note *note, int descriptor)
{
    const struct member *target = find_member(note->rank);
    if (target && target->link >= 0 && !pl_note_send(target->link, note, descriptor) &&
        note->kind == PL_NOTE_SHARE && errno != EPIPE && errno != ECONNRESET)
        fail(target, 1, "cannot be given shared memory: %s. Raise ulimit -n.", strerror(errno));
}

static void obey(struct member *member, const struct pl_note *note, int descriptor)
{
    switch (note->kind) {
    case PL_NOTE_END:
        end(note->status, note->urgent, note->text);
        break;
    case PL_NOTE_END_ELSEWHERE:
        if (note->urgent && note->status == PL_TIME_LIMIT_STATUS && !job.explained)
            ask_for_reports();
        end_here(note->status, note->urgent, "");
        break;
    case PL_NOTE_CRASHING:
        member->crashing = true;
        mark_done(member);
        break;
    case PL_NOTE_FINISHED:
    case PL_NOTE_EXITING:
        if (!job.outcome.status)
            job.outcome.status = note->status;
        mark_done(member);
        break;
    case PL_NOTE_BUSY:
        if (job.ending && !job.outcome.cut_short)
            enter(RELEASED, LEAVE_TIME);
        break;
    case PL_NOTE_HOSTS_MET:
        job.met = true;
        break;
    default:
        pass_on(note, descriptor);
    }
}

static void read_link(struct member *member)
{
    struct pl_note note;
    int descriptor, result;
    while (member->link >= 0 && (result = pl_note_receive(member->link, &note, &descriptor)) >= 0) {
        if (result)
            obey(member, &note, descriptor);
        else
            lose_link(member);
        if (descriptor >= 0)
            close(descriptor);
    }
}

static void watch(int operation, int fd, uint64_t tag)
{
    if (epoll_ctl(job.events, operation, fd, &(struct epoll_event){EPOLLIN, {.u64 = tag}}))
        fail(NULL, 1, "cannot watch a rank: %s", strerror(errno));
}

static void accept_link(void)
{
    int link = pl_socket_accept(job.given.listener);
    if (link >= 0) {
        watch(EPOLL_CTL_ADD, link, NOT_A_MEMBER | (uint64_t)link);
    } else if (errno == EMFILE || errno == ENFILE) {
        fail(NULL, 1, "cannot watch a rank: %s. Raise ulimit -n.", strerror(errno));
        pl_nap(PL_MS);
    }
}

static void greet(int link)
{
    struct pl_note note;
    int descriptor, result = pl_note_receive(link, &note, &descriptor);
    if (result < 0)
        return;
    struct member *member = result && note.kind == PL_NOTE_HELLO ? find_member(note.rank) : NULL;
    if (!member || member->joined) {
        if (member)
            fail(member, 1, "joined the job twice. Each program needs a launch of its own.");
        epoll_ctl(job.events, EPOLL_CTL_DEL, link, NULL);
        close(link);
        return;
    }

    member->joined = true;
    member->link = link;
    member->pid = pl_socket_peer(link);
    job.joined++;
    job.links++;
    watch(EPOLL_CTL_MOD, link, (uint64_t)(member - job.members));
    tell(member, PL_NOTE_WELCOME);
    if (job.phase >= QUITTING)
        tell(member, PL_NOTE_QUIT);
    if (job.phase == RELEASED)
        tell(member, PL_NOTE_LEAVE);
}

static void reap_children(void)
{
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;)
        FOR_EACH_MEMBER(member)
    if (has_live_child(member) && member->child == pid) {
        note_reaped(member, wait_status);
        read_link(member);
        judge_exit(member);
        if (!member->joined)
            mark_done(member);
    }
}

static void cut_short(void)
{
    job.outcome.cut_short = true;
    if (job.phase == RELEASED)
        job.deadline = PL_MIN(job.deadline, pl_now_ns() + PL_QUIT_TIME);
}

static void read_signals(void)
{
    struct signalfd_siginfo info;
    while (read(job.given.signals, &info, sizeof info) == sizeof info) {
        int signal = (int)info.ssi_signo;
        if (signal == SIGCHLD) {
            reap_children();
        } else if (signal == SIGUSR1) {
            ask_for_reports();
        } else if (!job.outcome.signal) {
            job.outcome.signal = signal;
            if (signal == SIGPIPE)
                fail(NULL, 128 + signal, "ending the job, since its output cannot be written");
            else
                fail(NULL, 128 + signal, "ending the job on %s", pl_signal_name(signal));
            cut_short();
        }
    }
}

static void advance(void)
{
    uint64_t now = pl_now_ns();
    bool expired = now >= job.deadline;
    if (now >= job.time_limit) {
        job.time_limit = PL_NEVER;
        ask_for_reports();
        fail(NULL, PL_TIME_LIMIT_STATUS, "the job has reached its time limit (%s)",
             pl_setting_text(&pl_settings[PL_PLENUM_TIME_LIMIT]));
        cut_short();
    } else if (job.left_early && !job.explained && (job.joined || expired)) {
        int status = status_of(job.left_early);
        fail(job.left_early, status ? status : 1, "exited with status %d without joining the job",
             status);
    } else if (expired && job.phase == GRACE) {
        start_quitting();
    } else if (expired && job.phase == QUITTING) {
        release();
    } else if (expired) {
        kill_stragglers();
    }

    if (job.phase < RELEASED && job.done == job.given.size) {
        meet_other_hosts();
        if (job.met)
            release();
    }
}

static bool is_over(void)
{
    if (job.given.children)
        return !job.children && !job.links;
    return job.phase == RELEASED && job.met && job.links == (job.members[0].link >= 0);
}

static void prepare(const struct pl_supervision *given)
{
    job.given = *given;
    job.members = pl_calloc(given->size, sizeof *job.members);
    for (pl_rank i = 0; i < given->size; i++)
        job.members[i] = (struct member){
            .rank = given->ranks[i], .link = -1, .child = given->children ? given->children[i] : 0};
    job.children = given->children ? given->size : 0;
    job.met = !given->other_hosts;
    job.deadline = PL_NEVER;

    int64_t limit = pl_setting_or_fallback(&pl_settings[PL_PLENUM_TIME_LIMIT]);
    job.time_limit = limit && given->ranks[0] == 0 ? pl_now_ns() + (uint64_t)limit : PL_NEVER;

    job.events = epoll_create1(EPOLL_CLOEXEC);
    if (job.events < 0) {
        pl_warn("cannot watch the ranks: %s", strerror(errno));
        _exit(1);
    }
    watch(EPOLL_CTL_ADD, given->listener, NOT_A_MEMBER | (uint64_t)given->listener);
    if (given->children)
        watch(EPOLL_CTL_ADD, given->signals, NOT_A_MEMBER | (uint64_t)given->signals);
}

struct pl_outcome pl_supervise(const struct pl_supervision *supervision)
{
    prepare(supervision);
    while (!is_over()) {
        /* One event at a time, since handling it may close the descriptor of another. */
        struct epoll_event event;
        if (epoll_wait(job.events, &event, 1, pl_ms_until(PL_MIN(job.deadline, job.time_limit))) >
            0) {
            int fd = (int)(event.data.u64 & ~NOT_A_MEMBER);
            if (!(event.data.u64 & NOT_A_MEMBER))
                read_link(&job.members[event.data.u64]);
            else if (fd == job.given.listener)
                accept_link();
            else if (job.given.children && fd == job.given.signals)
                read_signals();
            else
                greet(fd);
        }
        advance();
    }
    tell(&job.members[0], PL_NOTE_LEAVE);
    return job.outcome;
}
