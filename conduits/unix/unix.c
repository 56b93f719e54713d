/* The worked example of docs/porting.md: a whole conduit, with only the mandatory operations.
 *
 * Two ranks are joined by one Unix-domain SOCK_SEQPACKET connection for each lane. The kernel
 * keeps the messages whole and in order, and a full socket is the back-pressure. */
#include "conduit.h"
#include "job/fatal.h"
#include "job/job.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_MESSAGE = 16384, BATCH = 16 };

struct buffer {
    _Alignas(PL_FRAME_ALIGN) char frame[PL_FRAME_SIZE]; /* unused: the kernel does the framing */
    char message[MAX_MESSAGE];
};

struct address {
    struct sockaddr_un name;
    socklen_t size;
};

/* The first message on a connection says which one it is. */
struct greeting {
    uint64_t key;
    pl_rank rank;
    uint32_t lane;
};

struct link {
    int fd;
    pl_rank peer;
};

static struct link (*links)[PL_LANES]; /* by rank */
static int readable;                   /* an epoll set of every link */
static struct buffer incoming[BATCH];
static struct buffer outgoing;
static const struct link *reserved;

static int checked(int result, const char *what)
{
    if (result < 0)
        pl_fatal("the unix conduit cannot %s: %s%s", what, strerror(errno),
                 errno == EMFILE ? ". It needs two descriptors a peer: raise \"ulimit -n\"." : "");
    return result;
}

static int new_socket(void)
{
    return checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "make a socket");
}

/* Bound without a name, a socket gets a fresh abstract one, which leaves no file behind. */
static int start_listening(struct address *address)
{
    int fd = new_socket();
    struct sockaddr *name = (struct sockaddr *)&address->name;
    *address = (struct address){.name.sun_family = AF_UNIX, .size = sizeof address->name};
    checked(bind(fd, name, sizeof(sa_family_t)), "bind");
    checked(listen(fd, SOMAXCONN), "listen");
    checked(getsockname(fd, name, &address->size), "learn its address");
    return fd;
}

static void add_link(int fd, pl_rank peer, uint32_t lane)
{
    struct link *link = &links[peer][lane];
    *link = (struct link){.fd = fd, .peer = peer};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = link};
    checked(epoll_ctl(readable, EPOLL_CTL_ADD, fd, &event), "watch a socket");
}

static void call(pl_rank peer, uint32_t lane, const struct address *address)
{
    int fd = new_socket();
    struct greeting greeting = {.key = pl_job.key, .rank = pl_job.rank, .lane = lane};
    const struct sockaddr *name = (const struct sockaddr *)&address->name;
    checked(TEMP_FAILURE_RETRY(connect(fd, name, address->size)), "connect");
    checked(TEMP_FAILURE_RETRY(send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL)), "greet");
    add_link(fd, peer, lane);
}

/* Anyone on the host can connect to an abstract name. Returns false for a stranger. */
static bool answer(int listener)
{
    int fd = checked(TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC)), "accept");
    struct ucred caller;
    socklen_t size = sizeof caller;
    struct greeting greeting;
    checked(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &size), "identify a caller");
    if (caller.uid != geteuid() ||
        TEMP_FAILURE_RETRY(recv(fd, &greeting, sizeof greeting, 0)) != sizeof greeting ||
        greeting.key != pl_job.key) {
        close(fd);
        return false;
    }
    add_link(fd, greeting.rank, greeting.lane);
    return true;
}

/* Every rank calls the lower ranks and then answers the higher ones, so no two wait for each
 * other. */
static void unix_open(struct pl_conduit_limits *limits)
{
    if (pl_job.host.count > 1)
        pl_fatal_once("the unix conduit serves one host, and this job has %u. Use udp or ibv.",
                      pl_job.host.count);
    links = pl_calloc(pl_job.size, sizeof *links);
    readable = checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll set");

    struct address mine, *all = pl_calloc(pl_job.size, sizeof *all);
    int listener = start_listening(&mine);
    pl_job_allgather(&mine, sizeof mine, all);
    for (pl_rank peer = 0; peer < pl_job.rank; peer++)
        for (uint32_t lane = 0; lane < PL_LANES; lane++)
            call(peer, lane, &all[peer]);
    for (size_t awaited = PL_LANES * (size_t)(pl_job.size - 1 - pl_job.rank); awaited;)
        awaited -= answer(listener);
    close(listener);
    free(all);

    *limits = (struct pl_conduit_limits){.max_message = MAX_MESSAGE};
}

/* commit cannot fail, so the refusal comes here. Linux takes a message on a writable socket. */
static void *unix_reserve(pl_rank peer, enum pl_lane lane, size_t size)
{
    (void)size;
    reserved = &links[peer][lane];
    struct pollfd room = {.fd = reserved->fd, .events = POLLOUT};
    return poll(&room, 1, 0) == 1 ? outgoing.message : NULL;
}

/* A peer that has ended is not a conduit's concern: the job is ending too, and says why. */
static bool peer_has_ended(void)
{
    return errno == EPIPE || errno == ECONNRESET;
}

static void unix_commit(size_t size, bool more)
{
    (void)more;
    if (size && send(reserved->fd, outgoing.message, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
        !peer_has_ended())
        pl_fatal("the unix conduit cannot send to rank %u: %s", reserved->peer, strerror(errno));
}

/* Returns the size of the link's next message, or 0 if there is none. */
static uint32_t receive(const struct link *link, struct buffer *buffer)
{
    ssize_t size = recv(link->fd, buffer->message, MAX_MESSAGE, MSG_DONTWAIT);
    if (size > 0)
        return (uint32_t)size;
    if (size == 0)
        checked(epoll_ctl(readable, EPOLL_CTL_DEL, link->fd, NULL), "drop a socket");
    else if (errno != EAGAIN && !peer_has_ended())
        pl_fatal("the unix conduit cannot hear rank %u: %s", link->peer, strerror(errno));
    return 0;
}

/* epoll takes the ready links in turn, and each gives one message, so none starves. */
static size_t unix_poll(struct pl_arrival *arrivals, size_t most)
{
    struct epoll_event events[BATCH];
    int ready = epoll_wait(readable, events, (int)PL_MIN(most, BATCH), 0);
    size_t count = 0;
    for (int i = 0; i < ready; i++) {
        const struct link *link = events[i].data.ptr;
        uint32_t size = receive(link, &incoming[i]);
        if (size)
            arrivals[count++] =
                (struct pl_arrival){.data = incoming[i].message, .size = size, .peer = link->peer};
    }
    return count;
}

const struct pl_conduit pl_conduit_unix = {
    .open = unix_open,
    .reserve = unix_reserve,
    .commit = unix_commit,
    .poll = unix_poll,
};
