/* What this machine can do with no library in the way.
 * Usage: limits [LIMIT]...    Prints as slices.h says. All traffic stays on 127.0.0.1. */
#include "pair.h"

#include <arpa/inet.h>
#include <netinet/udp.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { DATAGRAM = 1472, BATCH = 44 * DATAGRAM, WINDOW = 2, SLOTS = 512, LINES = 512 };

static struct line {
    _Alignas(128) atomic_long value;
} * lines;
static int sockets[2], stream_sockets[2];
static char *from, *to; /* at the same addresses on both sides */

/* One cache line per direction, as a message queue has. */
static void cache_line_round_trip(long n)
{
    const int me = side;
    atomic_long *own = &lines[me].value, *other = &lines[!me].value;
    for (long i = 1; i <= n; i++) {
        if (me == 0)
            atomic_store_explicit(own, i, memory_order_release);
        while (atomic_load_explicit(other, memory_order_acquire) != i)
            ;
        if (me == 1)
            atomic_store_explicit(own, i, memory_order_release);
    }
}

/* A stream of messages, one cache line each; the reader returns space a quarter ring at a time. */
static void ring_message(long n)
{
    const int me = side;
    atomic_long *ring = &lines[2].value, *freed = &lines[0].value;
    for (long i = 1, room = SLOTS; i <= n; i++) {
        atomic_long *slot = ring + i % SLOTS * 8;
        if (me == 0) {
            while (i > room)
                room = atomic_load_explicit(freed, memory_order_acquire) + SLOTS;
            atomic_store_explicit(slot, i, memory_order_release);
        } else {
            while (atomic_load_explicit(slot, memory_order_acquire) != i)
                ;
            if (i % (SLOTS / 4) == 0)
                atomic_store_explicit(freed, i, memory_order_release);
        }
    }
}

static void udp_round_trip(long n)
{
    char message[32] = {0};
    for (long i = 0; i < n; i++) {
        if (side == 0)
            send(sockets[0], message, sizeof message, 0);
        while (recv(sockets[side], message, sizeof message, MSG_DONTWAIT) < 0)
            ;
        if (side == 1)
            send(sockets[1], message, sizeof message, 0);
    }
}

/* From 1 MiB of source into 4 MiB of destination, as put_1m: 1500-byte packets without headers,
 * with segmentation offload, paced through shared memory so that none drops. */
static void udp_stream_1m(long n)
{
    enum { SOURCE = MIB / BATCH * BATCH };
    long total = n * MIB / BATCH * BATCH;
    for (long done = 0; done < total;) {
        if (side == 0 && done - atomic_load(&lines[0].value) >= WINDOW * BATCH)
            continue;
        long moved = side ? recv(stream_sockets[1], to + done % (4L * SOURCE), BATCH, MSG_DONTWAIT)
                          : send(stream_sockets[0], from + done % SOURCE, BATCH, 0);
        done += moved > 0 ? moved : 0;
        if (side == 1)
            atomic_store(&lines[0].value, done);
    }
}

static void copy_1m(long n)
{
    for (long i = 0; side == 0 && i < n; i++) {
        memcpy(to + (i & 3) * MIB, from, MIB);
        __asm__ volatile("" : : "r"(to) : "memory");
    }
}

static _Noreturn void fail(const char *call)
{
    perror(call);
    exit(1);
}

/* The kernel's copy into another process, which spins meanwhile as a polling rank does. */
static void cross_copy_1m(long n)
{
    for (long i = 0; side == 0 && i < n; i++) {
        struct iovec here = {from, MIB}, there = {to + (i & 3) * MIB, MIB};
        if (process_vm_writev(second_process, &here, 1, &there, 1, 0) != MIB)
            fail("process_vm_writev");
    }
}

static void reset(void)
{
    if (side == 0)
        memset(lines, 0, LINES * sizeof *lines);
}

static void connect_two(int ends[2])
{
    struct sockaddr_in address[2];
    for (int i = 0; i < 2; i++) {
        socklen_t size = sizeof address[i];
        address[i] =
            (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        ends[i] = socket(AF_INET, SOCK_DGRAM, 0);
        if (bind(ends[i], (void *)&address[i], size) ||
            getsockname(ends[i], (void *)&address[i], &size))
            fail("bind");
    }
    for (int i = 0; i < 2; i++)
        if (connect(ends[i], (void *)&address[1 - i], sizeof address[i]))
            fail("connect");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long);
    } limits[] = {
        {"cache_line_round_trip", cache_line_round_trip},
        {"ring_message", ring_message},
        {"copy_1m", copy_1m},
        {"udp_round_trip", udp_round_trip},
        {"udp_stream_1m", udp_stream_1m},
        {"cross_copy_1m", cross_copy_1m}, /* last, since a kernel may refuse it */
    };
    connect_two(sockets);
    connect_two(stream_sockets);
    setsockopt(stream_sockets[0], SOL_UDP, UDP_SEGMENT, &(int){DATAGRAM}, sizeof(int));
    setsockopt(stream_sockets[1], SOL_UDP, UDP_GRO, &(int){1}, sizeof(int));
    lines = shared_memory(LINES * sizeof *lines);
    from = aligned_alloc(4 * KIB, MIB);
    to = aligned_alloc(4 * KIB, 4 * MIB);

    struct party pair = fork_pair();
    memset(from, 1, MIB);
    memset(to, 1, 4 * MIB);
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (selected(limits[i].name, argc, argv))
            time_slices(pair, (struct work){limits[i].name, limits[i].run, 4, reset, NULL});
    end_pair();
}
