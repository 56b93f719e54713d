#include "job/control.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job/gather.h"
#include "job/settings.h"
#include "job/socket.h"
#include "job/system.h"
#include "job/wire.h"
#include "util/fatal.h"
#include "util/print.h"

/* Marks an event of a descriptor that is no neighbour's. Other events hold a neighbour's index. */
#define NOT_A_NEIGHBOUR (UINT64_C(1) << 32)

static struct {
    struct pl_control given;
    struct pl_supervisor supervisor;
    struct pl_gather gather;
    struct pl_neighbour *neighbours;
    struct connection {
        struct pl_wire wire;
        pid_t pid; /* of a socket's other end; the child may be a wrapper around it */
        bool awaits_room;
    } * connections;
    size_t count;
    int events;
    int lost_note; /* an errno */
    char time_limit_text[64];
    pl_note_room room;
} host;

static void watch(int operation, int fd, uint32_t events, uint64_t tag)
{
    if (epoll_ctl(host.events, operation, fd, &(struct epoll_event){events, {.u64 = tag}}))
        host.lost_note = errno;
}

/* A forked child may hold the descriptor too, so closing it would not be enough. */
static void unwatch(int fd)
{
    epoll_ctl(host.events, EPOLL_CTL_DEL, fd, NULL);
}

static void after_sending(size_t neighbour, int error)
{
    struct connection *connection = &host.connections[neighbour];
    host.lost_note = error ? error : host.lost_note;
    if (connection->awaits_room == (connection->wire.unsent.first != NULL))
        return;
    connection->awaits_room = !connection->awaits_room;
    watch(EPOLL_CTL_MOD, connection->wire.fd, EPOLLIN | (connection->awaits_room ? EPOLLOUT : 0),
          neighbour);
}

static void send_with(size_t neighbour, const struct pl_note *note, int descriptor)
{
    struct pl_wire *wire = &host.connections[neighbour].wire;
    if (wire->fd >= 0)
        after_sending(neighbour, pl_wire_send(wire, note, descriptor));
}

/* The supervisor's actions. */

static void send_note(void *unused, size_t neighbour, const struct pl_note *note)
{
    (void)unused;
    send_with(neighbour, note, -1);
}

static void kill_member(void *unused, size_t member, int signal)
{
    (void)unused;
    if (host.neighbours[member].connected && host.connections[member].pid > 0)
        kill(host.connections[member].pid, signal);
    if (host.given.children && !host.neighbours[member].reaped)
        kill(host.given.children[member], signal);
}

static void print(void *unused, const char *text)
{
    (void)unused;
    pl_print(host.given.messages, "plenum: %s\n", text);
}

static void abort_job(void *unused, int status)
{
    (void)unused;
    host.given.abort(status);
}

/* Returns -1 if it cannot. Going past the limit on a file's size would not fail, but kill. */
static int make_file(const char *bytes, size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || size > limit.rlim_cur)
        return -1;
    int fd = memfd_create("plenum-table", MFD_CLOEXEC);
    return fd < 0 || pl_write_all(fd, bytes, size) ? fd : pl_discard(fd, errno);
}

static size_t share_result(const struct pl_note *piece, const char *result)
{
    int file = make_file(result, piece->total);
    size_t member = 0;
    if (file < 0)
        return 0;
    for (; member < host.given.size; member++) {
        struct pl_wire *wire = &host.connections[member].wire;
        if (wire->fd < 0)
            continue;
        if (pl_wire_send(wire, piece, file))
            break;
        after_sending(member, 0);
    }
    close(file);
    return member;
}

/* Its events. */

static int compare_ranks(const void *a, const void *b)
{
    pl_rank first = *(const pl_rank *)a, second = *(const pl_rank *)b;
    return (first > second) - (first < second);
}

/* Returns the number of members if there is no such one. */
static size_t find_member(pl_rank rank)
{
    const pl_rank *found =
        bsearch(&rank, host.given.ranks, host.given.size, sizeof rank, compare_ranks);
    return found ? (size_t)(found - host.given.ranks) : host.given.size;
}

static void pass_memory_on(const struct pl_note *note, int descriptor)
{
    size_t target = find_member(note->rank);
    if (descriptor < 0)
        host.lost_note = EMFILE;
    else if (target < host.given.size && host.neighbours[target].joined)
        send_with(target, note, descriptor);
    else
        host.lost_note = ENOTCONN;
}

static void read_notes(size_t neighbour)
{
    struct pl_wire *wire = &host.connections[neighbour].wire;
    struct pl_note note;
    int descriptor, result;
    while (wire->fd >= 0 && (result = pl_wire_receive(wire, &note, host.room, &descriptor)) >= 0) {
        if (!result) {
            int error = errno;
            unwatch(wire->fd);
            pl_wire_close(wire);
            pl_supervisor_lose(&host.supervisor, neighbour, error);
        } else if (note.kind == PL_NOTE_PIECE) {
            pl_gather_hear(&host.gather, &host.supervisor, neighbour, &note);
        } else if (note.kind == PL_NOTE_SHARE) {
            pass_memory_on(&note, descriptor);
        } else {
            pl_supervisor_hear(&host.supervisor, neighbour, &note);
        }
        if (descriptor >= 0)
            close(descriptor);
    }
}

static void accept_rank(void)
{
    int fd = pl_socket_accept(host.given.listener);
    if (fd >= 0) {
        watch(EPOLL_CTL_ADD, fd, EPOLLIN, NOT_A_NEIGHBOUR | (uint64_t)fd);
    } else if (errno == EMFILE || errno == ENFILE) {
        host.lost_note = errno;
        unwatch(host.given.listener);
        close(host.given.listener); /* turns away those that wait */
        host.given.listener = -1;
    }
}

static void greet(int fd)
{
    struct pl_note note;
    int descriptor, result = pl_note_receive(fd, &note, NULL, &descriptor);
    if (result < 0)
        return;
    size_t member = result && note.kind == PL_NOTE_HELLO ? find_member(note.rank) : host.given.size;
    if (member < host.given.size && !host.neighbours[member].joined) {
        host.connections[member] = (struct connection){{.fd = fd}, .pid = pl_socket_peer(fd)};
        watch(EPOLL_CTL_MOD, fd, EPOLLIN, member);
        pl_supervisor_join(&host.supervisor, member);
        return;
    }
    if (member < host.given.size)
        pl_supervisor_fail(&host.supervisor,
                           "rank %u on %s joined the job twice. Each program needs a launch of its "
                           "own.",
                           note.rank, pl_host_name());
    unwatch(fd);
    close(fd);
}

static void reap_children(void)
{
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;)
        for (size_t member = 0; member < host.given.size; member++)
            if (host.given.children[member] == pid && !host.neighbours[member].reaped) {
                read_notes(member); /* its last words came first */
                pl_supervisor_reap(&host.supervisor, member, wait_status);
            }
}

static void read_signals(void)
{
    struct signalfd_siginfo info;
    while (read(host.given.signals, &info, sizeof info) == sizeof info)
        if (info.ssi_signo == SIGCHLD)
            reap_children();
        else
            pl_supervisor_interrupt(&host.supervisor, (int)info.ssi_signo);
}

static void handle(const struct epoll_event *event)
{
    int fd = (int)(event->data.u64 & ~NOT_A_NEIGHBOUR);
    if (!(event->data.u64 & NOT_A_NEIGHBOUR)) {
        size_t neighbour = event->data.u64;
        after_sending(neighbour, pl_wire_flush(&host.connections[neighbour].wire));
        read_notes(neighbour);
    } else if (fd == host.given.listener) {
        accept_rank();
    } else if (host.given.children && fd == host.given.signals) {
        read_signals();
    } else {
        greet(fd);
    }
}

struct pl_outcome pl_control_run(void)
{
    for (;;) {
        if (host.lost_note)
            pl_supervisor_fail(&host.supervisor,
                               "the supervisor on %s cannot serve its ranks: %s. Raise ulimit -n.",
                               pl_host_name(), strerror(host.lost_note));
        host.lost_note = 0;
        uint64_t deadline = pl_supervisor_advance(&host.supervisor);
        if (host.supervisor.over)
            return host.supervisor.outcome;

        /* One event at a time, since handling it may close the descriptor of another. */
        struct epoll_event event;
        int ready = epoll_wait(host.events, &event, 1, pl_ms_until(deadline));
        uint64_t now = pl_now_ns();

        /* What has arrived counts before a time that ran out while this process did not run. */
        bool catching_up = ready != 0 && now >= deadline && now - deadline < PL_ROOT_TIME;
        host.supervisor.now = catching_up ? deadline - 1 : now;
        if (ready > 0)
            handle(&event);
    }
}

/* A rank's forked child that kept them would hide the rank's death. */
static void forget_connections(void)
{
    for (; host.count; host.count--)
        close(host.connections[host.count - 1].wire.fd);
    close(host.given.listener);
    host.given.listener = -1;
}

static uint64_t duration(enum pl_setting_id setting)
{
    return (uint64_t)pl_setting_or_fallback(&pl_settings[setting]);
}

struct pl_grace pl_read_grace(void)
{
    return (struct pl_grace){duration(PL_GASNET_EXITTIMEOUT), duration(PL_PLENUM_CHECKPOINT_TIME)};
}

static void start_supervisor(const struct pl_control *given)
{
    static const struct pl_supervisor_actions actions = {send_note, kill_member, print, abort_job};
    enum pl_setting_id join = given->children ? PL_PLENUM_START_TIMEOUT : PL_PLENUM_UDP_TIMEOUT;
    snprintf(host.time_limit_text, sizeof host.time_limit_text, "%s",
             pl_setting_text(&pl_settings[PL_PLENUM_TIME_LIMIT]));
    pl_supervisor_start(&host.supervisor,
                        &(struct pl_supervisor_config){
                            .actions = &actions,
                            .job_size = given->job_size,
                            .neighbours = host.neighbours,
                            .members = given->size,
                            .below = given->tree.below,
                            .has_above = given->tree.index > 0,
                            .is_heir = given->tree.index == 1,
                            .is_parent = given->children != NULL,
                            .grace = given->grace,
                            .join_time = given->children ? duration(join) : given->tree.patience,
                            .join_setting = pl_settings[join].name,
                            .time_limit = duration(PL_PLENUM_TIME_LIMIT),
                            .time_limit_text = host.time_limit_text,
                        },
                        pl_now_ns());
}

void pl_control_prepare(const struct pl_control *given)
{
    host.given = *given;
    const struct pl_tree *tree = &host.given.tree;
    size_t count = given->size + tree->below + (tree->index > 0);
    host.gather.share = share_result;
    host.neighbours = pl_calloc(count, sizeof *host.neighbours);
    host.connections = pl_calloc(count, sizeof *host.connections);
    host.events = epoll_create1(EPOLL_CLOEXEC);
    if (host.events < 0)
        pl_fatal("cannot watch the ranks: %s. Raise ulimit -n.", strerror(errno));
    watch(EPOLL_CTL_ADD, given->listener, EPOLLIN, NOT_A_NEIGHBOUR | (uint64_t)given->listener);
    if (given->children)
        watch(EPOLL_CTL_ADD, given->signals, EPOLLIN, NOT_A_NEIGHBOUR | (uint64_t)given->signals);
    start_supervisor(given);

    for (size_t i = 0; i < count; i++) {
        host.connections[i].wire.fd = -1;
        if (i < given->size) {
            host.neighbours[i] = (struct pl_neighbour){given->ranks[i], .host = pl_host_name()};
            continue;
        }
        const struct pl_branch *branch = &tree->branches[i - given->size];
        host.neighbours[i] = (struct pl_neighbour){branch->rank, .host = branch->host};
        if (branch->fd >= 0) {
            host.connections[i].wire = pl_wire_of_stream(branch->fd);
            watch(EPOLL_CTL_ADD, branch->fd, EPOLLIN, i);
            pl_supervisor_join(&host.supervisor, i);
        }
    }
    host.count = count;
    if (!given->children && pthread_atfork(NULL, NULL, forget_connections))
        pl_fatal("out of memory for a fork handler. Check ulimit -v.");
    if (*tree->failure)
        pl_supervisor_fail(&host.supervisor, "%s", tree->failure);
}
