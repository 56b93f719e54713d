/* The global clock over clocks that are hours apart and drift. Each rank enters a time namespace of
 * its own, and stretches the clock that Plenum reads. Undoing both gives the truth. */
#include "harness.h"

#include <fcntl.h>
#include <math.h>
#include <plenum.h>
#include <sched.h>
#include <sys/syscall.h>

#ifndef CLONE_NEWTIME /* older systems, where the kernel then refuses it */
#define CLONE_NEWTIME 0x80
#endif

/* At the start of each segment. */
static struct skew {
    char boot[40];
    long offset; /* seconds; 0 if there is no namespace */
    double drift, first_reading;
    int failed_attempt;
} mine, root;

static _Atomic double jump;

static double namespace_time(void)
{
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC_RAW, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT: glibc's names are reserved */
{
    if (clock != CLOCK_MONOTONIC_RAW)
        return (int)syscall(SYS_clock_gettime, clock, now);
    double seconds = namespace_time() * (1 + mine.drift) + jump;
    now->tv_sec = (time_t)seconds;
    now->tv_nsec = (long)((seconds - (double)now->tv_sec) * 1e9);
    return 0;
}

static double rank_0_time(void)
{
    return (namespace_time() - (double)(mine.offset - root.offset)) * (1 + root.drift);
}

static bool write_file(const char *path, const char *format, long number)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && dprintf(fd, format, number) > 0 && close(fd) == 0;
}

static bool enter_time_namespace(long offset)
{
    long user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWTIME) != 0 && !(unshare(CLONE_NEWUSER | CLONE_NEWTIME) == 0 &&
                                         write_file("/proc/self/uid_map", "%1$ld %1$ld 1", user) &&
                                         write_file("/proc/self/setgroups", "deny", 0) &&
                                         write_file("/proc/self/gid_map", "%1$ld %1$ld 1", group)))
        return false;
    if (!write_file("/proc/self/timens_offsets", "monotonic %ld 0", offset))
        return false;
    int fd = open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && setns(fd, CLONE_NEWTIME) == 0 && close(fd) == 0;
}

static struct skew skew_of(gex_Rank_t rank)
{
    struct skew skew;
    gex_RMA_GetBlocking(test.tm, &skew, rank, test_segment_of(rank), sizeof skew, 0);
    return skew;
}

static void start_skewed(int *argc, char ***argv)
{
    gasnett_setenv("PLENUM_CYCLE_COUNTER", "no");
    /* The rank is not known yet, and a process with threads cannot change its namespace. */
    long offset = (1 + getpid() % 251) * 3600L;
    mine.offset = enter_time_namespace(offset) ? offset : 0;
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "re");
    CHECK(boot && fgets(mine.boot, sizeof mine.boot, boot));
    fclose(boot);

    test_start(argc, argv, sizeof mine);
    mine.drift = test.rank == 0 ? 0 : test.rank % 2 ? 100e-6 : -100e-6;
    mine.first_reading = plenum_wtime();
    memcpy(test.base, &mine, sizeof mine);
    test_barrier();

    root = skew_of(0);
    for (gex_Rank_t rank = 0; rank < test.size; rank++) {
        struct skew other = skew_of(rank);
        if (!other.offset)
            test_skip("time namespaces are not available");
        if (strcmp(other.boot, root.boot) != 0)
            test_skip("the ranks run under different kernels, so the truth is unknown");
        if (rank > 0 && getenv("GASNET_PSHM_NODES"))
            test_skip("ranks that are forked share one namespace");
        if (other.offset != root.offset)
            CHECK(fabs(other.first_reading - root.first_reading) > 3000);
    }
}

static void check_time(void)
{
    const double rounding = 10e-9; /* of this test's own arithmetic */
    for (int round = 0; round < 20; round++) {
        double bound = plenum_clock_query().error;
        double before = rank_0_time(), global = plenum_global_time(), after = rank_0_time();
        bound = fmax(bound, plenum_clock_query().error) + rounding;
        CHECK_THAT(before - bound <= global && global <= after + bound,
                   "read %.9f between %.9f and %.9f, with a bound of %.9f", global, before, after,
                   bound);
    }
}

static bool all_succeeded(bool succeeded, int attempt)
{
    char *flag = test_segment_of(0) + offsetof(struct skew, failed_attempt);
    if (!succeeded)
        gex_RMA_PutBlocking(test.tm, 0, flag, &attempt, sizeof attempt, 0);
    test_barrier();
    bool all = skew_of(0).failed_attempt != attempt;
    test_barrier();
    return all;
}

int main(int argc, char **argv)
{
    start_skewed(&argc, &argv);

    /* The bound grows while the other ranks take their turns, and more slowly the longer the drift
     * was watched. A loaded machine needs longer. */
    double seconds = (double)test_scaled(50) / 1000, bound;
    plenum_clock_info_t info;
    int attempt = 0;
    do {
        CHECK_THAT(++attempt <= 5, "the bound stays above one round trip");
        double start = plenum_wtime();
        bound = plenum_clock_sync(seconds);
        info = plenum_clock_query();
        check_time();
        CHECK(fabs(info.drift - mine.drift / (1 + mine.drift)) <= info.drift_error);
        printf("rank %u: offset %.1f h, drift %.2f ppm, bound %.2f us, round trip %.2f us\n",
               test.rank, info.offset / 3600, info.drift * 1e6, bound * 1e6, info.round_trip * 1e6);
        seconds = 2 * (plenum_wtime() - start);
    } while (!all_succeeded(info.round_trip == 0 || bound < info.round_trip, attempt));

    /* A clock that leaps ahead takes the global one with it, which must then wait for the rest. */
    jump = test.rank == 1 ? 100 : 0;
    double leapt = plenum_global_time();
    plenum_clock_sync(0);
    CHECK(plenum_global_time() >= leapt);
    check_time();
    if (test.rank == 1)
        CHECK(fabs(plenum_clock_query().offset - info.offset - 100) < 1);
    return test_finish();
}
