/* PMI-1, for MPICH's Hydra and for Flux. They have no client library in common, but one protocol of
 * text lines: a request, then a reply, each made of NAME=VALUE words. */
#include "bootstrap/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bootstrap/store.h"
#include "job/job.h"
#include "job/system.h"
#include "util/clock.h"
#include "util/fatal.h"

#define INIT "cmd=init pmi_version="

static struct {
    atomic_int fd;
    ino_t inode; /* MPI may close an inherited socket, and its number go to a file */
    char store[257];
    char reply[2048];
} pmi = {.fd = -1};

/* Takes no byte beyond the line, which could be MPI's. */
static bool read_reply(int fd, uint64_t deadline)
{
    size_t length = 0;
    do {
        char *next = pmi.reply + length + 1;
        size_t room = sizeof pmi.reply - 1 - length;
        ssize_t waiting = recv(fd, next, room, MSG_PEEK | MSG_DONTWAIT);
        const char *end = waiting > 0 ? memchr(next, '\n', (size_t)waiting) : NULL;
        size_t size = (size_t)(end ? end + 1 - next : PL_MAX(waiting, 1));
        if (!room || !pl_receive_all(fd, next, size, deadline))
            return false;
        length += size;
    } while (pmi.reply[length] != '\n');
    pmi.reply[0] = ' ';
    pmi.reply[length] = '\0';
    return true;
}

/* The value of a word of the reply, up to a space, or null. */
static const char *field(const char *name)
{
    char prefix[32];
    int length = snprintf(prefix, sizeof prefix, " %s=", name);
    const char *word = strstr(pmi.reply, prefix);
    return word ? word + length : NULL;
}

static void copy_field(const char *name, char *text, size_t size)
{
    const char *value = field(name);
    if (!value)
        pl_fatal("the launcher's PMI gives no %s in '%.200s'.", name, pmi.reply + 1);
    snprintf(text, size, "%.*s", (int)strcspn(value, " "), value);
}

static long number_field(const char *name)
{
    char text[32];
    copy_field(name, text, sizeof text);
    return strtol(text, NULL, 10);
}

static void await_reply(const char *request)
{
    if (!read_reply(pmi.fd, PL_NEVER))
        pl_fatal("the launcher's PMI does not answer '%.100s': %s. See the launcher's output.",
                 request, strerror(errno));
    if (field("rc") && number_field("rc"))
        pl_fatal("the launcher's PMI answers '%.100s' with '%.200s'.", request, pmi.reply + 1);
}

static PL_PRINTF(1, 2) void ask(const char *format, ...)
{
    char request[sizeof pmi.reply];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(request, sizeof request - 1, format, arguments);
    va_end(arguments);
    request[length] = '\n';
    pl_send_all(pmi.fd, request, (size_t)length + 1, PL_NEVER);
    request[length] = '\0';
    await_reply(request);
}

static int connect_to(const char *host_and_port)
{
    char host[NI_MAXHOST], *port;
    snprintf(host, sizeof host, "%s", host_and_port);
    if ((port = strrchr(host, ':')))
        *port++ = '\0';
    struct addrinfo *list = NULL, hints = {.ai_socktype = SOCK_STREAM};
    int fd = -1, error = port ? getaddrinfo(host, port, &hints, &list) : EAI_SERVICE;
    for (const struct addrinfo *entry = list; entry && fd < 0; entry = entry->ai_next)
        if ((fd = socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)) >= 0 &&
            connect(fd, entry->ai_addr, entry->ai_addrlen))
            fd = pl_discard(fd, errno);
    if (fd < 0)
        pl_fatal("PMI_PORT=%s is set, but no launcher answers there (%s). Start the program with "
                 "mpiexec or plenum-run; to run it alone, unset PMI_PORT.",
                 host_and_port, error ? gai_strerror(error) : strerror(errno));
    freeaddrinfo(list);
    return fd;
}

static void put(const char *key, const char *value)
{
    ask("cmd=put kvsname=%s key=%s value=%s", pmi.store, key, value);
}

static void get(const char *key, pl_rank owner, char value[PL_STORE_MAX_VALUE])
{
    (void)owner;
    ask("cmd=get kvsname=%s key=%s", pmi.store, key);
    copy_field("value", value, PL_STORE_MAX_VALUE);
}

static struct pl_store store = {.put = put, .get = get};

static ino_t inode_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) ? 0 : file.st_ino;
}

/* Slurm answers only the first init on a socket, be it MPI's or ours. */
static bool is_slurms(void)
{
    return getenv("PMI_FD") && !getenv("PMI_PORT") && pl_is_slurms_pmi();
}

static void start(pl_rank *rank, pl_rank *size)
{
    const char *port = getenv("PMI_PORT");
    if (port) {
        pmi.fd = connect_to(port);
        ask("cmd=initack pmiid=%d", (int)pl_number_in("PMI_ID"));
        await_reply("size");
        *size = (pl_rank)number_field("size");
        await_reply("rank");
        *rank = (pl_rank)number_field("rank");
        await_reply("debug");
    } else {
        pmi.fd = (int)pl_number_in("PMI_FD");
        fcntl(pmi.fd, F_SETFD, FD_CLOEXEC);
        *size = (pl_rank)pl_number_in("PMI_SIZE");
        *rank = (pl_rank)pl_number_in("PMI_RANK");
    }
    pmi.inode = inode_of(pmi.fd);
    if (!is_slurms() || !pl_may_mpi_have_started())
        ask(INIT "1 pmi_subversion=1");
    ask("cmd=get_maxes");
    store.value_room = (size_t)PL_MAX(number_field("vallen_max"), 16);
    ask("cmd=get_my_kvsname");
    copy_field("kvsname", pmi.store, sizeof pmi.store);
}

static void exchange(enum pl_round round, struct pl_blob mine)
{
    pl_store_put(&store, round, mine);
    ask("cmd=barrier_in");
}

static struct pl_blob fetch(enum pl_round round, pl_rank rank)
{
    return pl_store_get(&store, round, rank);
}

static void finish(bool for_everyone)
{
    static const char request[] = "cmd=finalize\n";
    int fd = atomic_exchange(&pmi.fd, -1);
    if (fd < 0 || inode_of(fd) != pmi.inode || (!for_everyone && pl_may_mpi_have_started()))
        return;
    if (pl_send_all(fd, request, strlen(request), PL_NEVER))
        read_reply(fd, pl_now_ns() + 2 * PL_SECOND);
    close(fd);
}

/* A proxy between MPI and the launcher, which answers MPI's init itself. */
static void *stand_between(void *argument)
{
    static const char answer[] = "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n";
    struct pollfd *ends = argument;
    char bytes[sizeof pmi.reply];
    for (ssize_t size = 1; size > 0 && poll(ends, 2, -1) > 0;) {
        bool from_mpi = ends[0].revents;
        size = read(ends[!from_mpi].fd, bytes, sizeof bytes);
        if (from_mpi && size > (ssize_t)strlen(INIT) && !memcmp(bytes, INIT, strlen(INIT)))
            pl_send_all(ends[0].fd, answer, strlen(answer), PL_NEVER);
        else if (size > 0)
            pl_send_all(ends[from_mpi].fd, bytes, (size_t)size, PL_NEVER);
    }
    close(ends[0].fd);
    close(ends[1].fd);
    return NULL;
}

static void prepare_for_mpi(void)
{
    static struct pollfd ends[2];
    int pair[2], launcher = fcntl(pmi.fd, F_DUPFD_CLOEXEC, 0);
    if (launcher < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) ||
        dup3(pair[1], pmi.fd, O_CLOEXEC) < 0)
        pl_fatal("cannot share the launcher's PMI with MPI: %s. Raise ulimit -n.", strerror(errno));
    close(pair[1]);
    pmi.inode = inode_of(pmi.fd);
    ends[0] = (struct pollfd){pair[0], POLLIN, 0};
    ends[1] = (struct pollfd){launcher, POLLIN, 0};
    pl_job_start_thread(stand_between, ends);
}

/* Hydra kills every rank when one dies that has not finalized, before any can flush or explain. */
static void settle(bool houses_supervisor)
{
    (void)houses_supervisor;
    if (!pl_has_mpi())
        finish(true);
    else if (is_slurms() && !pl_may_mpi_have_started())
        prepare_for_mpi();
}

const struct pl_backend pl_pmi1 = {.name = "PMI-1",
                                   .start = start,
                                   .exchange = exchange,
                                   .fetch = fetch,
                                   .settle = settle,
                                   .finish = finish};
