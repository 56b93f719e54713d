/* What a job costs as it grows. Rank 0 prints the time to start, its own memory, and the processor
 * time of an empty poll. BENCH_LAUNCHED_NS is the launch's time on CLOCK_MONOTONIC. */
#include "client.h"

#include <malloc.h>
#include <unistd.h>

enum { H_COUNT = 200, POLLS = 200000 };

static volatile gex_Rank_t counted;

static void on_count(gex_Token_t token)
{
    (void)token;
    counted++;
}

/* Shared pages count in proportion. */
static double resident_kib(void)
{
    char line[256];
    double kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "Pss:", 4) == 0)
            kib = atof(line + 4);
    fclose(file);
    return kib;
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handler = HANDLER(H_COUNT, on_count, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 0);
    const char *launched = getenv("BENCH_LAUNCHED_NS");
    join_job(&argc, &argv, &handler, 1, MIB, 1);
    if (launched)
        report("start_ms", 0, (clock_ns(CLOCK_MONOTONIC) - atof(launched)) / 1e6);
    struct mallinfo2 heap = mallinfo2();
    report("heap_kib", 0, (double)(heap.uordblks + heap.hblkhd) / KIB);

    for (gex_Rank_t step = 1; step < ranks; step++)
        gex_AM_RequestShort0(world, (me + step) % ranks, H_COUNT, 0);
    GASNET_BLOCKUNTIL(counted == ranks - 1);
    barrier();
    if (me == 0) {
        report("resident_kib", 0, resident_kib());
        usleep(200000);
        double start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < POLLS; i++)
            gasnet_AMPoll();
        report("empty_poll_ns", 0, (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / POLLS);
    } else {
        sleep(1);
    }
    barrier();
    gasnet_exit(0);
}
