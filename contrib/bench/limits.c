/* What this machine can do with no library in the way. Prints "NAME NANOSECONDS" lines.
 * With the argument cross_copy_1m, which a kernel may refuse, it prints only that.
 * Needs two cores; all traffic stays on 127.0.0.1. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <netinet/udp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20, DATAGRAM = 1472, BATCH = 44 * DATAGRAM, WINDOW = 2, SLOTS = 512 };

static struct line {
    _Alignas(128) atomic_long value;
} * lines;
static int sockets[2];
static cpu_set_t allowed;
static pid_t other;

static double now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static void pin(int side)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && side-- == 0)
            CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* One cache line per direction, as a message queue has. */
static void cache_line_round_trip(int side, long n)
{
    for (long i = 1; i <= n; i++) {
        if (side == 0)
            atomic_store_explicit(&lines[0].value, i, memory_order_release);
        while (atomic_load_explicit(&lines[1 - side].value, memory_order_acquire) != i)
            ;
        if (side == 1)
            atomic_store_explicit(&lines[1].value, i, memory_order_release);
    }
}

/* A stream of messages, one cache line each; the reader returns space a quarter ring at a time. */
static void ring_message(int side, long n)
{
    atomic_long *ring = &lines[2].value;
    for (long i = 1, room = SLOTS; i <= n; i++) {
        atomic_long *slot = ring + i % SLOTS * 8;
        if (side == 0) {
            while (i > room)
                room = atomic_load_explicit(&lines[0].value, memory_order_acquire) + SLOTS;
            atomic_store_explicit(slot, i, memory_order_release);
        } else {
            while (atomic_load_explicit(slot, memory_order_acquire) != i)
                ;
            if (i % (SLOTS / 4) == 0)
                atomic_store_explicit(&lines[0].value, i, memory_order_release);
        }
    }
}

static void udp_round_trip(int side, long n)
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

/* 1500-byte packets with segmentation offload, paced through shared memory so that none drops. */
static void udp_stream_1m(int side, long n)
{
    static char batch[1 << 16];
    long total = n * MIB / BATCH * BATCH;
    for (long done = 0; done < total;) {
        if (side == 0 && done - atomic_load(&lines[0].value) >= WINDOW * BATCH)
            continue;
        long moved = side ? recv(sockets[1], batch, sizeof batch, MSG_DONTWAIT)
                          : send(sockets[0], batch, BATCH, 0);
        done += moved > 0 ? moved : 0;
        if (side == 1)
            atomic_store(&lines[0].value, done);
    }
}

static void copy_1m(int side, long n)
{
    char *from = memset(aligned_alloc(4096, MIB), 1, MIB), *to = aligned_alloc(4096, 4 * MIB);
    for (long i = 0; side == 0 && i < n; i++) {
        memcpy(to + (i & 3) * MIB, from, MIB);
        __asm__ volatile("" : : "r"(to) : "memory");
    }
}

/* The kernel's copy into another process, which spins meanwhile as a polling rank does. */
static void cross_copy_1m(int side, long n)
{
    char *from = memset(aligned_alloc(4096, MIB), 1, MIB), *to = aligned_alloc(4096, 4 * MIB);
    if (side == 1)
        lines[1].value = (long)memset(to, 0, 4 * MIB);
    while (!lines[1 - side].value)
        ;
    for (long i = 0; side == 0 && i < n; i++) {
        struct iovec here = {from, MIB}, there = {(char *)lines[1].value + (i & 3) * MIB, MIB};
        if (process_vm_writev(other, &here, 1, &there, 1, 0) != MIB) {
            perror("process_vm_writev");
            lines[0].value = 1;
            exit(1);
        }
    }
    lines[0].value = 1;
}

static void measure(const char *name, void (*run)(int, long), long n)
{
    lines[0].value = lines[1].value = 0;
    fflush(stdout);
    other = fork();
    alarm(30);
    pin(other == 0);
    double start = now_ns();
    run(other == 0, n);
    if (other == 0)
        _exit(0);
    waitpid(other, NULL, 0);
    printf("%s %.2f\n", name, (now_ns() - start) / n);
}

int main(int argc, char **argv)
{
    struct sockaddr_in address[2];
    sched_getaffinity(0, sizeof allowed, &allowed);
    lines = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (argc > 1 && strcmp(argv[1], "cross_copy_1m") == 0)
        return measure(argv[1], cross_copy_1m, 4000), 0;
    for (int i = 0; i < 2; i++) {
        socklen_t size = sizeof address[i];
        address[i] =
            (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        sockets[i] = socket(AF_INET, SOCK_DGRAM, 0);
        if (bind(sockets[i], (void *)&address[i], size) ||
            getsockname(sockets[i], (void *)&address[i], &size))
            return perror("bind"), 1;
    }
    for (int i = 0; i < 2; i++)
        if (connect(sockets[i], (void *)&address[1 - i], sizeof address[i]))
            return perror("connect"), 1;

    measure("cache_line_round_trip", cache_line_round_trip, 1000000);
    measure("ring_message", ring_message, 20000000);
    measure("copy_1m", copy_1m, 8000);
    measure("udp_round_trip", udp_round_trip, 50000);
    setsockopt(sockets[0], SOL_UDP, UDP_SEGMENT, &(int){DATAGRAM}, sizeof(int));
    setsockopt(sockets[1], SOL_UDP, UDP_GRO, &(int){1}, sizeof(int));
    measure("udp_stream_1m", udp_stream_1m, 1000);
    return 0;
}
