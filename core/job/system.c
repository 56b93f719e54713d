#include "job/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/fatal.h"

uint64_t pl_random(void)
{
    uint64_t value;
    if (TEMP_FAILURE_RETRY(getrandom(&value, sizeof value, 0)) != sizeof value)
        pl_fatal("the kernel gives no random numbers: %s", strerror(errno));
    return value;
}

const char *pl_signal_name(int signal)
{
#define NAME(signal) [signal] = #signal
    static const char *const names[] = {
        NAME(SIGHUP),  NAME(SIGINT),  NAME(SIGQUIT), NAME(SIGILL),    NAME(SIGTRAP), NAME(SIGABRT),
        NAME(SIGBUS),  NAME(SIGFPE),  NAME(SIGKILL), NAME(SIGUSR1),   NAME(SIGSEGV), NAME(SIGUSR2),
        NAME(SIGPIPE), NAME(SIGALRM), NAME(SIGTERM), NAME(SIGXCPU),   NAME(SIGXFSZ), NAME(SIGPROF),
        NAME(SIGIO),   NAME(SIGPWR),  NAME(SIGSYS),  NAME(SIGVTALRM),
    };
#undef NAME
    return (size_t)signal < PL_COUNT(names) && names[signal] ? names[signal] : "an unnamed signal";
}

sigset_t pl_block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

void pl_unblock_signal(int signal)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

void pl_die_by_signal(int signal)
{
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    pl_unblock_signal(signal);
    raise(signal);
    _exit(128 + signal); /* a container's first process is immune */
}

int pl_ms_until(uint64_t deadline)
{
    uint64_t now = pl_now_ns();
    return deadline <= now ? 0 : (int)PL_MIN((deadline - now) / PL_MS + 1, INT_MAX);
}

const char *pl_host_name(void)
{
    static struct utsname names;
    if (!names.nodename[0])
        uname(&names);
    return names.nodename;
}

struct pl_host_identity pl_host_identity(void)
{
    struct pl_host_identity identity = {"", ""};
    snprintf(identity.name, sizeof identity.name, "%s", pl_host_name());
    pl_read_file(PL_BOOT_ID_FILE, identity.boot, sizeof identity.boot);
    return identity;
}

int pl_discard(int fd, int error)
{
    close(fd);
    errno = error;
    return -1;
}

static bool move_all(int fd, short direction, char *data, size_t size, uint64_t deadline)
{
    while (size) {
        ssize_t moved = direction == POLLIN ? recv(fd, data, size, MSG_DONTWAIT)
                                            : send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved > 0) {
            data += moved;
            size -= (size_t)moved;
        } else if (moved == 0 || errno != EAGAIN || pl_now_ns() >= deadline) {
            errno = moved == 0 ? ECONNRESET : errno == EAGAIN ? ETIMEDOUT : errno;
            return false;
        } else {
            poll(&(struct pollfd){.fd = fd, .events = direction}, 1, pl_ms_until(deadline));
        }
    }
    return true;
}

bool pl_send_all(int fd, const void *data, size_t size, uint64_t deadline)
{
    return move_all(fd, POLLOUT, (char *)data, size, deadline);
}

bool pl_receive_all(int fd, void *data, size_t size, uint64_t deadline)
{
    return move_all(fd, POLLIN, data, size, deadline);
}

bool pl_read_file(const char *path, char *text, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    size_t length = 0;
    for (ssize_t got; (got = read(fd, text + length, size - 1 - length)) > 0;)
        length += (size_t)got;
    text[length] = '\0';
    close(fd);
    return length > 0;
}

void pl_need_descriptors(uint64_t count, pl_rank ranks)
{
    DIR *open_ones = opendir("/proc/thread-self/fd");
    while (open_ones && readdir(open_ones))
        count++;
    if (open_ones)
        closedir(open_ones);

    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) || count <= limit.rlim_cur)
        return;
    limit.rlim_cur = count;
    if (count > limit.rlim_max || setrlimit(RLIMIT_NOFILE, &limit))
        pl_fatal_once("%u ranks on one host need %" PRIu64 " descriptors, but the hard limit is "
                      "%" PRIu64 " (ulimit -Hn). Raise it, or run fewer ranks.",
                      ranks, count, (uint64_t)limit.rlim_max);
}

bool pl_output_is_backed_up(void)
{
    struct pollfd outputs[] = {{STDOUT_FILENO, POLLOUT, 0}, {STDERR_FILENO, POLLOUT, 0}};
    return poll(outputs, PL_COUNT(outputs), 0) < (int)PL_COUNT(outputs);
}

void pl_open_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)!open("/dev/null", O_RDWR);
}
