/* A cable with a delay, for kernels without netem: makes two TAP interfaces and passes frames
 * between them in the background. Offloaded batches pass whole.
 * Usage: delay-line MICROSECONDS NAME NAME */
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "util/base.h"
#include "util/clock.h"

/* Linux 6.2 added the offloads for UDP; older headers lack their names. */
enum { OFFLOAD_UDP = 0x20 | 0x40, OFFLOAD_TCP = TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 };
enum { LARGEST_FRAME = 66 << 10, RING = 32 << 20, MAX_FRAMES = 1 << 14, FRAMES_A_TURN = 8 };

struct direction {
    int from, to;
    size_t first, count;
    size_t free_at, bytes; /* in the ring */
    struct frame {
        uint64_t due;
        size_t at, size;
    } frames[MAX_FRAMES];
    char ring[RING + LARGEST_FRAME];
};

static int make_interface(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0) {
        fprintf(stderr, "delay-line: cannot make %s through /dev/net/tun: %s\n", name,
                strerror(errno));
        exit(1);
    }
    if (ioctl(fd, TUNSETOFFLOAD, OFFLOAD_TCP | OFFLOAD_UDP) != 0)
        ioctl(fd, TUNSETOFFLOAD, OFFLOAD_TCP);
    return fd;
}

static bool has_room(const struct direction *way)
{
    return way->count < MAX_FRAMES && way->bytes + 2 * LARGEST_FRAME < RING;
}

/* Returns when the next frame is due. */
static uint64_t move_frames(struct direction *way, uint64_t delay)
{
    for (int i = 0; i < FRAMES_A_TURN && has_room(way); i++) {
        if (way->count == 0 || way->free_at >= RING)
            way->free_at = 0;
        ssize_t size = read(way->from, way->ring + way->free_at, LARGEST_FRAME);
        if (size < 0 && errno == EBADFD)
            exit(0); /* the interface is gone */
        if (size <= 0)
            break;
        way->frames[(way->first + way->count++) % MAX_FRAMES] =
            (struct frame){pl_now_ns() + delay, way->free_at, size};
        way->free_at += size;
        way->bytes += size;
    }
    for (; way->count > 0; way->count--, way->first = (way->first + 1) % MAX_FRAMES) {
        const struct frame *frame = &way->frames[way->first];
        if (frame->due > pl_now_ns())
            return frame->due;
        if (write(way->to, way->ring + frame->at, frame->size) < 0 && errno == EBADFD)
            exit(0);
        way->bytes -= frame->size;
    }
    return PL_NEVER;
}

int main(int argc, char **argv)
{
    static struct direction ways[2];
    char *end = NULL;
    uint64_t delay = argc == 4 ? strtoull(argv[1], &end, 10) * PL_US : 0;
    if (!end || *end || end == argv[1]) {
        fprintf(stderr, "Usage: delay-line MICROSECONDS NAME NAME\n");
        return 2;
    }
    ways[0].from = ways[1].to = make_interface(argv[2]);
    ways[1].from = ways[0].to = make_interface(argv[3]);
    if (daemon(0, 0) != 0) {
        perror("delay-line");
        return 1;
    }
    prctl(PR_SET_TIMERSLACK, 1);
    for (;;) {
        struct pollfd fds[2];
        uint64_t due = pl_now_ns() + PL_SECOND;
        for (int i = 0; i < 2; i++) {
            uint64_t next = move_frames(&ways[i], delay);
            due = PL_MIN(due, next);
            fds[i] = (struct pollfd){ways[i].from, has_room(&ways[i]) ? POLLIN : 0, 0};
        }
        uint64_t now = pl_now_ns();
        struct timespec limit = pl_timespec(due > now ? due - now : 0);
        ppoll(fds, 2, &limit, NULL);
    }
}
