#include "net/door.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job/system.h"
#include "net/ports.h"
#include "util/clock.h"
#include "util/fatal.h"

enum { ROOM_FOR_STRANGERS = 32 };

/* Fits any path, even one that drops large packets in silence. The caller's limit binds both ends.
 */
enum { SEGMENT_SIZE = 512 };
#define CALL_INTERVAL (50 * PL_MS)

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

void pl_keep_alive(int fd, uint64_t timeout)
{
    enum { TRIES = 4, LONGEST_INTERVAL = 3600 };
    int interval = (int)PL_MIN(PL_MAX(timeout / PL_SECOND / (TRIES + 1), 1), LONGEST_INTERVAL);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, timeout != 0);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, interval);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, TRIES);
}

void pl_limit_silence(int fd, uint64_t timeout)
{
    pl_keep_alive(fd, timeout);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)(timeout / PL_MS));
}

struct pl_door pl_door_open(int listener, struct pl_secret secret, size_t callers)
{
    struct pl_door door = {secret, .count = 1, .capacity = 1 + callers + ROOM_FOR_STRANGERS};
    door.waiting = pl_calloc(door.capacity, sizeof *door.waiting);
    door.waiting[0] = (struct pollfd){.fd = listener, .events = POLLIN};
    return door;
}

void pl_door_close(struct pl_door *door)
{
    while (door->count)
        close(door->waiting[--door->count].fd);
    free(door->waiting);
}

static int take(struct pl_door *door, size_t index)
{
    int fd = door->waiting[index].fd;
    door->count--;
    memmove(&door->waiting[index], &door->waiting[index + 1],
            (door->count - index) * sizeof *door->waiting);
    return fd;
}

/* Evicts the oldest unauthenticated connection if need be. A genuine caller retries. */
static void accept_caller(struct pl_door *door)
{
    int fd = accept4(door->waiting[0].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (door->count > 1 && (fd < 0 ? errno == EMFILE : door->count == door->capacity))
        close(take(door, 1));
    if (fd < 0)
        return;
    set_option(fd, SOL_SOCKET, SO_RCVLOWAT, sizeof(struct pl_hello)); /* no reading in parts */
    door->waiting[door->count++] = (struct pollfd){.fd = fd, .events = POLLIN};
}

static bool knows_secret(const struct pl_door *door, const struct pl_hello *hello)
{
    const uint64_t *ours = door->secret.words, *theirs = hello->secret.words;
    return ((ours[0] ^ theirs[0]) | (ours[1] ^ theirs[1])) == 0;
}

int pl_door_admit(struct pl_door *door, struct pl_hello *hello, uint64_t deadline)
{
    while (pl_now_ns() < deadline) {
        if (poll(door->waiting, door->count, pl_ms_until(deadline)) <= 0)
            continue;
        for (size_t i = door->count - 1; i > 0; i--) {
            if (!door->waiting[i].revents)
                continue;
            int fd = take(door, i);
            if (recv(fd, hello, sizeof *hello, 0) == sizeof *hello && knows_secret(door, hello)) {
                set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
                set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
                return fd;
            }
            close(fd);
        }
        if (door->waiting[0].revents)
            accept_caller(door);
    }
    return -1;
}

static int call(const struct in6_addr *from, const struct in6_addr *to, uint16_t port,
                const struct pl_hello *hello, uint32_t *answer, uint64_t deadline)
{
    union pl_socket_address there;
    socklen_t size = pl_socket_address(&there, to, port);
    int fd = pl_bound_socket(from, SOCK_STREAM, 0);
    if (fd < 0)
        return -1;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_MAXSEG, SEGMENT_SIZE);
    if ((connect(fd, &there.any, size) && errno != EINPROGRESS) ||
        !pl_send_all(fd, hello, sizeof *hello, deadline) ||
        !pl_receive_all(fd, answer, sizeof *answer, deadline))
        return pl_discard(fd, errno);
    return fd;
}

int pl_knock(const struct in6_addr *from, const struct in6_addr *to, uint16_t port,
             const struct pl_hello *hello, uint32_t *answer, uint64_t deadline)
{
    for (;;) {
        int fd = call(from, to, port, hello, answer, deadline);
        if (fd >= 0 || errno == ECONNREFUSED || errno == EMFILE ||
            pl_now_ns() + CALL_INTERVAL >= deadline)
            return fd;
        pl_nap(CALL_INTERVAL);
    }
}
