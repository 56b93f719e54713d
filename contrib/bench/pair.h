/* Two processes on a core each, for the benchmarks that have no launcher. */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include "slices.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int side;
static pid_t second_process;
static void (*while_waiting)(void); /* optional */

static struct meeting_place {
    _Alignas(128) atomic_long meetings;
    double value;
} * places;

static inline void *shared_memory(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static inline void meet(void)
{
    for (long count = ++places[side].meetings; places[!side].meetings < count;)
        if (while_waiting)
            while_waiting();
}

/* A meeting must come before the next call. */
static inline double from_side_0(double value)
{
    places[side].value = value;
    meet();
    return places[0].value;
}

static inline void end_with_second(int signal_number)
{
    (void)signal_number;
    _exit(1);
}

/* Returns in both. If either ends before end_pair, so does the other. */
static inline struct party fork_pair(void)
{
    cpu_set_t allowed;
    places = shared_memory(2 * sizeof *places);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = end_with_second, .sa_flags = SA_NOCLDSTOP},
              NULL);
    second_process = fork();
    if (second_process < 0) {
        perror("fork");
        exit(1);
    }
    side = second_process == 0;
    if (side == 1)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    sched_getaffinity(0, sizeof allowed, &allowed);
    pin_if_room(&allowed, side, 2, 1);
    return (struct party){side, meet, from_side_0};
}

static inline _Noreturn void end_pair(void)
{
    signal(SIGCHLD, SIG_DFL);
    meet();
    wait(NULL);
    _exit(0);
}

#endif
