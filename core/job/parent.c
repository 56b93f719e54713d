#include "job/parent.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job/control.h"
#include "job/relay.h"
#include "job/streams.h"
#include "job/system.h"
#include "util/fatal.h"

/* Two pipes, a control socket and a PMIx socket for each rank, and a few to spare. */
enum { DESCRIPTORS_PER_RANK = 4, SPARE_DESCRIPTORS = 16 };

struct pid_list {
    pid_t pids[1024];
    size_t count;
};

static struct {
    pid_t self;
    pthread_t thread; /* the supervisor's */
    pl_rank size;
    int listener;
    pid_t *children;
    struct pid_list earlier_children;

    /* The ends to read, for standard output and standard error. Where those are one file a rank
     * has one pipe, which keeps its lines in order. */
    int *pipes[2];
    int outputs;

    /* What the ranks would have inherited without a parent. */
    sigset_t mask;
    struct sigaction on_child;
    struct rlimit descriptors;
} parent;

void pl_check_host_size(int64_t size)
{
    if (size > PL_MAX_RANKS_PER_HOST)
        pl_fatal_once("%" PRId64 " ranks on one host are too many: Plenum's limit is %d. Use more "
                      "hosts, or fewer ranks.",
                      size, PL_MAX_RANKS_PER_HOST);
}

static void list_children(struct pid_list *list)
{
    char path[64], text[8192], *end;
    snprintf(path, sizeof path, "/proc/self/task/%d/children", (int)getpid());
    list->count = 0;
    if (!pl_read_file(path, text, sizeof text))
        return;
    for (const char *next = text; list->count < PL_COUNT(list->pids); next = end) {
        long pid = strtol(next, &end, 10);
        if (*end != ' ' || pid <= 0)
            break;
        list->pids[list->count++] = (pid_t)pid;
    }
}

static bool is_earlier_child(pid_t pid)
{
    for (size_t i = 0; i < parent.earlier_children.count; i++)
        if (parent.earlier_children.pids[i] == pid)
            return true;
    return false;
}

/* This process is a subreaper: it inherits the ranks' orphans, one generation after another. */
static void kill_orphans(void)
{
    for (bool found = true; found;) {
        struct pid_list orphans;
        list_children(&orphans);
        found = false;
        for (size_t i = 0; i < orphans.count; i++) {
            pid_t pid = orphans.pids[i];
            if (!is_earlier_child(pid) && !waitpid(pid, NULL, WNOHANG) && !kill(pid, SIGKILL))
                found |= waitpid(pid, NULL, 0) > 0;
        }
    }
}

static void make_pipe(int ends[2])
{
    if (pipe2(ends, O_CLOEXEC))
        pl_fatal_once("cannot make a pipe for the ranks' output: %s", strerror(errno));
}

void pl_become_child_of(pid_t expected_parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != expected_parent)
        _exit(1);
    sigaction(SIGCHLD, &parent.on_child, NULL);
    pthread_sigmask(SIG_SETMASK, &parent.mask, NULL);
}

static void become_rank(pl_rank rank, const int write_ends[2])
{
    dup2(write_ends[0], STDOUT_FILENO);
    dup2(write_ends[parent.outputs - 1], STDERR_FILENO);
    for (int output = 0; output < parent.outputs; output++) {
        close(write_ends[output]);
        for (pl_rank other = 0; other <= rank; other++)
            close(parent.pipes[output][other]);
    }
    close(parent.listener);
    if (rank) {
        close(STDIN_FILENO);
        (void)!open("/dev/null", O_RDONLY);
    }

    setrlimit(RLIMIT_NOFILE, &parent.descriptors);
    pl_become_child_of(parent.self);
}

/* Returns true in the rank. */
static bool fork_rank(pl_rank rank)
{
    int write_ends[2] = {-1, -1};
    for (int output = 0; output < parent.outputs; output++) {
        int ends[2];
        make_pipe(ends);
        parent.pipes[output][rank] = ends[0];
        write_ends[output] = ends[1];
    }

    pid_t child = parent.children[rank] = fork();
    if (child < 0)
        pl_fatal_once("cannot start rank %u of %u: %s. Raise ulimit -u or the cgroup's pids.max, "
                      "or run fewer ranks.",
                      rank, parent.size, strerror(errno));
    if (!child)
        become_rank(rank, write_ends);
    for (int output = 0; child && output < parent.outputs; output++)
        close(write_ends[output]);
    return !child;
}

static void forward_signal(int signal)
{
    pthread_kill(parent.thread, signal);
}

/* The client may have started threads before it called the library. They do not block the
 * supervisor's signals, and would take them. */
static void claim_signals(const sigset_t *signals)
{
    parent.thread = pthread_self();
    struct sigaction action = {.sa_handler = forward_signal, .sa_flags = SA_RESTART};
    for (int number = 1; number < NSIG; number++)
        if (sigismember(signals, number) > 0)
            sigaction(number, &action, NULL);
    raise(SIGCHLD); /* for a rank that has ended already */
}

static _Noreturn void supervise(const sigset_t *signals, bool label_output)
{
    claim_signals(signals);
    pl_rank *ranks = pl_calloc(parent.size, sizeof *ranks);
    for (pl_rank rank = 0; rank < parent.size; rank++)
        ranks[rank] = rank;

    /* The supervisor's messages join the ranks' as one more pipe, so it never waits for a reader.
     */
    int messages[2];
    make_pipe(messages);
    parent.pipes[parent.outputs - 1][parent.size] = messages[0];
    struct pl_relay *relays[2];
    for (int output = 0; output < parent.outputs; output++)
        relays[output] = pl_relay_start(STDOUT_FILENO + output, parent.pipes[output],
                                        parent.size + (output == parent.outputs - 1),
                                        label_output ? parent.size : 0);

    pl_control_prepare(&(struct pl_control){
        .listener = parent.listener,
        .job_size = parent.size,
        .size = parent.size,
        .ranks = ranks,
        .grace = pl_read_grace(),
        .messages = messages[1],
        .children = parent.children,
        .signals = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK),
    });
    struct pl_outcome outcome = pl_control_run();
    if (outcome.status)
        kill_orphans();

    /* A reader may be slow, so from here on an interrupt simply ends this process. */
    sigset_t interrupts = *signals;
    sigdelset(&interrupts, SIGPIPE);
    sigdelset(&interrupts, SIGUSR1);
    sigdelset(&interrupts, SIGUSR2);
    for (int number = 1; number < NSIG && !outcome.signal; number++)
        if (sigismember(&interrupts, number) > 0)
            signal(number, SIG_DFL);
    if (!outcome.signal)
        pthread_sigmask(SIG_UNBLOCK, &interrupts, NULL);

    uint64_t deadline = outcome.cut_short ? pl_now_ns() + 2 * PL_SECOND : PL_NEVER;
    for (int output = parent.outputs - 1; output >= 0; output--) {
        int error = pl_relay_finish(relays[output], deadline);
        if (error && error != EPIPE && error != ETIMEDOUT)
            pl_warn("cannot write the job's output: %s", strerror(error));
        if (error && !outcome.status)
            outcome.status = 128 + SIGPIPE;
    }
    if (outcome.signal && outcome.signal != SIGQUIT)
        pl_die_by_signal(outcome.signal); /* tells a calling shell to stop too */
    _exit(outcome.status);
}

void pl_take_signals(sigset_t *signals)
{
    static const int taken[] = {SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGUSR1};
    sigemptyset(signals);
    for (size_t i = 0; i < PL_COUNT(taken); i++)
        sigaddset(signals, taken[i]);
    static const int unless_ignored[] = {SIGHUP, SIGUSR2};
    struct sigaction found;
    for (size_t i = 0; i < PL_COUNT(unless_ignored); i++)
        if (!sigaction(unless_ignored[i], NULL, &found) && found.sa_handler != SIG_IGN)
            sigaddset(signals, unless_ignored[i]);
    pthread_sigmask(SIG_BLOCK, signals, &parent.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &parent.on_child);
}

pl_rank pl_fork_ranks(pl_rank size, const struct pl_socket_name *name, bool label_output)
{
    pl_check_host_size(size);
    pl_open_standard_descriptors();
    getrlimit(RLIMIT_NOFILE, &parent.descriptors);
    pl_need_descriptors((uint64_t)size * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS, size);
    parent.self = getpid();
    parent.size = size;
    parent.listener = pl_socket_listen(name);
    if (parent.listener < 0)
        pl_fatal_once("cannot make a Unix socket for the ranks: %s", strerror(errno));

    struct stat out, err;
    bool one_file = !fstat(STDOUT_FILENO, &out) && !fstat(STDERR_FILENO, &err) &&
                    out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    parent.outputs = one_file ? 1 : 2;
    for (int output = 0; output < parent.outputs; output++)
        parent.pipes[output] = pl_calloc(size + 1, sizeof(int));
    parent.children = pl_calloc(size, sizeof *parent.children);

    sigset_t signals;
    pl_take_signals(&signals);
    list_children(&parent.earlier_children);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pl_streams_flush(); /* or every rank would print it again */
    for (pl_rank rank = 0; rank < size; rank++)
        if (fork_rank(rank))
            return rank;
    supervise(&signals, label_output);
}
