/* Two ranks flood each other from 1 to 8 threads, all of which send and poll.
 * Prints as slices.h says, under the names threads/COUNT: the time for a rank to send one message
 * and handle one. */
#include "client.h"

#include <pthread.h>

enum { H_COUNT = 200, MAX_THREADS = 8, SENDS_PER_POLL = 16 };

static size_t threads;
static long total, counted;

static void on_count(gex_Token_t token, gex_AM_Arg_t n)
{
    (void)token;
    __atomic_fetch_add(&counted, n, __ATOMIC_RELAXED);
}

static void reset(void)
{
    counted = 0;
}

static void *send_and_poll(void *unused)
{
    for (long i = 1; i <= total / (long)threads; i++) {
        gex_AM_RequestShort1(world, !me, H_COUNT, 0, 1);
        if (i % SENDS_PER_POLL == 0)
            gasnet_AMPoll();
    }
    GASNET_BLOCKUNTIL(__atomic_load_n(&counted, __ATOMIC_RELAXED) >= total);
    return unused;
}

static void flood(long n)
{
    pthread_t ids[MAX_THREADS];
    size_t count = threads;
    total = n;
    for (size_t i = 0; i < count; i++)
        CHECK(pthread_create(&ids[i], NULL, send_and_poll, NULL) == 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(ids[i], NULL);
    CHECK(counted == n);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handler = HANDLER(H_COUNT, on_count, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 1);
    join_job(&argc, &argv, &handler, 1, MIB, MAX_THREADS);
    CHECK(ranks == 2);
    for (threads = 1; threads <= MAX_THREADS; threads *= 2) {
        char name[32];
        snprintf(name, sizeof name, "threads/%zu", threads);
        measure((struct work){name, flood, 1024L * MAX_THREADS, reset, NULL});
    }
    barrier();
    gasnet_exit(0);
}
