#include "launch/front.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bootstrap/caller.h"
#include "job/parent.h"
#include "job/settings.h"
#include "job/supervisor.h"
#include "job/system.h"
#include "net/choice.h"
#include "net/ports.h"
#include "util/fatal.h"
#include "util/hex.h"
#include "util/print.h"

/* Beyond this many ranks, they are taken to be on several hosts. */
enum { MAX_PORTS_OF_RANKS = 512 };

/* How long a job may take to end after its time is up, or a launcher after its job. */
#define END_TIME (15 * PL_SECOND)

static struct pl_front_contact contact;
static int listener = -1;

/* The ends of a pipe, on which the thread that serves the ranks passes rank 0's connection, or -1.
 */
static int served[2];
static atomic_bool is_root_coming; /* it is in the pipe, or about to be: a signal waits for it */

/* Finding an address. */

/* Returns the address to listen at: the only one that the contact names, or else any. */
static struct in6_addr list_addresses(void)
{
    const struct pl_setting *master = &pl_settings[PL_GASNET_MASTERIP];
    const char *given = pl_setting_text(master);
    const char *wish = pl_setting_text(&pl_settings[PL_GASNET_WORKERIP]);
    size_t count;
    struct pl_interface *all = pl_list_interfaces(&count);
    struct pl_interface *allowed = pl_calloc(count + 1, sizeof *allowed);
    contact.stack = pl_stack_identity(all, count);

    size_t kept =
        *given || *wish ? pl_allowed_interfaces(*given ? given : wish, all, count, allowed) : 0;
    if (*given && !kept)
        pl_setting_refuse(master, "an address or an interface of this host");
    bool is_named = kept > 0;
    if (!is_named)
        kept = pl_allowed_interfaces("", all, count, allowed);

    /* The default route's first, in case bridges crowd the rest out. One listener has one family.
     */
    for (int pass = 1; pass >= 0; pass--)
        for (size_t i = 0; i < kept && contact.count < (is_named ? 1 : PL_FRONT_MAX_ADDRESSES); i++)
            if (allowed[i].default_route == pass && (is_named || !allowed[i].down) &&
                pl_is_v4(&allowed[i].subnet.address) == pl_is_v4(&allowed->subnet.address))
                contact.addresses[contact.count++] =
                    (struct pl_front_address){allowed[i].subnet, pass};
    if (!contact.count)
        contact.addresses[contact.count++].subnet = (struct pl_subnet){pl_loopback(), 128};
    free(allowed);
    free(all);

    const struct in6_addr *first = &contact.addresses->subnet.address;
    return contact.count == 1 ? *first
           : pl_is_v4(first)  ? pl_from_v4((struct in_addr){INADDR_ANY})
                              : in6addr_any;
}

const char *pl_front_open(pl_rank size, bool starts_ranks)
{
    unsetenv(PL_FRONT_VARIABLE);
    struct pl_ports ports = pl_allowed_ports();
    unsigned span = ports.last - ports.first + 1U;
    /* Ranks on this host may need every port. Those that the front starts wait until it is free. */
    if (!starts_ranks && ports.first && span <= PL_MIN(size, MAX_PORTS_OF_RANKS))
        return NULL;

    contact = (struct pl_front_contact){
        {{pl_random(), pl_random()}}, .size = size, .starts_ranks = starts_ranks};
    struct in6_addr address = list_addresses();
    listener = pl_open_port(&address, SOCK_STREAM, ports, span - 1, &contact.port);
    if (listener < 0 && starts_ranks)
        pl_refuse_ports("", &address, SOCK_STREAM, ports);
    if (listener < 0)
        return NULL;

    static char text[sizeof PL_FRONT_VARIABLE "=" + 2 * sizeof contact] = PL_FRONT_VARIABLE "=";
    pl_to_hex(strchr(text, '=') + 1, &contact,
              offsetof(struct pl_front_contact, addresses) +
                  contact.count * sizeof *contact.addresses);
    putenv(text);
    return text;
}

/* Serving the ranks. */

static bool admit_ranks(int *ranks, pl_rank count, uint64_t deadline)
{
    struct pl_door door = pl_door_open(listener, contact.secret, count);
    struct pl_hello hello;
    pl_rank admitted = 0;
    for (int fd; admitted < count && (fd = pl_door_admit(&door, &hello, deadline)) >= 0;) {
        pl_rank rank = hello.number == PL_NO_RANK ? admitted : hello.number;
        if (rank >= count || ranks[rank] >= 0) {
            pl_print(STDERR_FILENO,
                     "plenum: two processes want to be rank %u. Give each its own "
                     "GASNET_WORKER_RANK, or give none any.\n",
                     rank);
            close(fd);
            break;
        }
        ranks[rank] = fd;
        is_root_coming = count == 1;
        admitted++;
        pl_send_all(fd, &rank, sizeof rank, PL_NEVER);
    }
    pl_door_close(&door);
    if (admitted < count && pl_now_ns() >= deadline)
        pl_print(STDERR_FILENO,
                 "plenum: not all of the job's %u ranks have started in time: %u have. Check that "
                 "the command runs %%C %%N times, or raise PLENUM_START_TIMEOUT.\n",
                 count, admitted);
    return admitted == count;
}

static bool relay(const int *ranks, pl_rank from, pl_rank first, pl_rank end, uint64_t deadline)
{
    struct pl_blob blob = pl_receive_blob(ranks[from], deadline);
    is_root_coming = first > 0;
    for (pl_rank to = first; blob.data && to < end; to++)
        pl_send_blob(ranks[to], blob);
    free(blob.data);
    if (!blob.size)
        pl_print(STDERR_FILENO, "plenum: rank %u has left the job during start-up\n", from);
    return blob.size;
}

/* Rank 0's own description is read and dropped. */
static bool carry_exchanges(const int *ranks, uint64_t deadline)
{
    for (pl_rank rank = 0; rank < contact.size; rank++)
        if (!relay(ranks, rank, 0, rank > 0, deadline))
            return false;
    return relay(ranks, 0, 1, contact.size, deadline);
}

static void *serve(void *limit)
{
    uint64_t timeout = *(const uint64_t *)limit;
    uint64_t deadline = timeout && contact.starts_ranks ? pl_now_ns() + timeout : PL_NEVER;
    pl_rank count = contact.starts_ranks ? contact.size : 1;
    int *ranks = pl_calloc(count, sizeof *ranks);
    memset(ranks, -1, count * sizeof *ranks);
    bool started =
        admit_ranks(ranks, count, deadline) && (count == 1 || carry_exchanges(ranks, deadline));
    pl_write_all(served[1], started ? ranks : &(int){-1}, sizeof *ranks);
    for (pl_rank rank = started; rank < count; rank++)
        close(ranks[rank]);
    free(ranks);
    return NULL;
}

/* Following the job. */

static struct {
    pid_t launcher; /* 0 once it has ended */
    int launcher_status;
    int root;     /* rank 0's connection, or -1 */
    bool is_over; /* as far as rank 0 is concerned */
    int status;   /* the job's */
    int signal;   /* the first that is to end it */
    uint64_t deadline;
    bool has_warned; /* the launcher, with SIGTERM */
} job = {.root = -1, .deadline = PL_NEVER};

static void set_deadline(uint64_t duration)
{
    job.deadline = PL_MIN(job.deadline, pl_now_ns() + duration);
}

static void take_root(void)
{
    if (read(served[0], &job.root, sizeof job.root) > 0 && job.root < 0) {
        job.status = job.is_over = true;
        set_deadline(PL_ROOT_TIME);
    }
    is_root_coming = false;
}

static void pass_signal_on(int32_t signal)
{
    if (is_root_coming)
        take_root();
    bool ends_job = signal != SIGUSR1 && signal != SIGUSR2;
    if (ends_job && !job.signal)
        job.signal = signal;
    if (job.root >= 0 && pl_send_all(job.root, &signal, sizeof signal, PL_NEVER)) {
        if (ends_job)
            set_deadline(END_TIME +
                         (signal == SIGTERM
                              ? (uint64_t)pl_setting_value(&pl_settings[PL_PLENUM_CHECKPOINT_TIME])
                              : 0));
    } else if (job.launcher) {
        /* srun takes one SIGINT for a question. */
        kill(job.launcher, ends_job ? SIGTERM : signal);
        if (ends_job)
            set_deadline(END_TIME);
    } else {
        job.is_over |= ends_job;
    }
}

static void read_signals(int signals)
{
    struct signalfd_siginfo info;
    int status;
    while (read(signals, &info, sizeof info) == sizeof info)
        if (info.ssi_signo != SIGCHLD)
            pass_signal_on((int32_t)info.ssi_signo);
    if (job.launcher && waitpid(job.launcher, &status, WNOHANG) > 0) {
        job.launcher = 0;
        job.launcher_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        /* A custom command may leave its ranks running and return. */
        if (!contact.starts_ranks || job.launcher_status || job.signal) {
            job.is_over |= job.root < 0;
            set_deadline(PL_ROOT_TIME);
        }
    }
}

/* After a failure, a launcher may wait for ever for a host that is gone. */
static void read_root(void)
{
    int32_t status;
    bool has_status = pl_receive_all(job.root, &status, sizeof status, PL_NEVER);
    job.status = has_status ? status : 1;
    job.root = pl_discard(job.root, 0);
    job.is_over = true;
    if (job.status && !job.signal)
        set_deadline(END_TIME);
}

static void follow(int signals)
{
    while (job.launcher || !job.is_over) {
        struct pollfd events[] = {
            {served[0], POLLIN, 0}, {job.root, POLLIN, 0}, {signals, POLLIN, 0}};
        int ready = poll(events, PL_COUNT(events), pl_ms_until(job.deadline));
        if (events[0].revents)
            take_root();
        if (events[1].revents)
            read_root();
        if (events[2].revents)
            read_signals(signals);
        if (ready || pl_now_ns() < job.deadline)
            continue;
        if (!job.launcher)
            return;
        if (job.signal || !pl_output_is_backed_up()) {
            kill(job.launcher, job.has_warned ? SIGKILL : SIGTERM);
            job.has_warned = true;
        }
        job.deadline = pl_now_ns() + END_TIME;
    }
}

/* timeout(1) and batch systems signal a whole process group, and the launcher would then cut a
 * checkpoint short. But only the foreground group may read a terminal. */
static void leave_process_group(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    if (terminal < 0 || (tcgetpgrp(terminal) != getpgrp() && !isatty(STDIN_FILENO)))
        setpgid(0, 0);
}

void pl_run_launcher(char *const *words, pl_rank size)
{
    static uint64_t timeout;
    timeout = (uint64_t)pl_setting_value(&pl_settings[PL_PLENUM_START_TIMEOUT]);
    pid_t self = getpid();
    sigset_t signals;
    pl_take_signals(&signals);
    fflush(NULL);
    if (pipe2(served, O_CLOEXEC) || (job.launcher = fork()) < 0)
        pl_fatal("cannot start %s: %s. Check ulimit -u and ulimit -n.", words[0], strerror(errno));
    if (!job.launcher) {
        if (listener >= 0 && !contact.starts_ranks)
            leave_process_group();
        pl_become_child_of(self);
        execv(words[0], words);
        pl_fatal("cannot run %s: %s", words[0], strerror(errno));
    }
    if (contact.starts_ranks)
        pl_need_descriptors(size + 64, size);
    if (listener >= 0)
        pthread_detach(pl_start_thread(serve, &timeout));
    follow(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));

    if (job.signal && job.signal != SIGQUIT)
        pl_die_by_signal(job.signal); /* tells a calling shell to stop too */
    if (job.signal)
        _exit(128 + job.signal);
    /* Of a rank that vanished, the tree knows only that it failed. */
    _exit(job.status > 1 || !job.launcher_status || (job.has_warned && job.status)
              ? job.status
              : job.launcher_status);
}
