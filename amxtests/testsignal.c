/* The signalled put, and the blocking poll. */
#include "harness.h"

#include <plenum.h>

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum { MOST = 200000, PART = 1000, NOTE = TEST_FIRST_HANDLER, STEP };

struct segment {
    uint64_t filled, emptied, parts, step;
    char data[];
};

static char buffer[MOST];
static atomic_uint notes;

static struct segment *segment_of(gex_Rank_t rank)
{
    return (struct segment *)test_segment_of(rank);
}

/* Round a ring, each rank fills its successor's buffer as soon as that has been emptied. */
static void stream_round_ring(void)
{
    struct segment *own = segment_of(test.rank), *next = segment_of(test.next);
    struct random sizes = test_random(0);
    for (uint64_t round = 1; round <= test_scaled(100); round++) {
        size_t size = random_size(&sizes, MOST - 8), offset = random_below(&sizes, 8);
        test_fill(buffer, size, round);
        for (gex_Flags_t flags = round % 2 ? GEX_FLAG_IMMEDIATE : 0;
             plenum_put_signal(test.tm, test.next, next->data + offset, buffer, size, &next->filled,
                               PLENUM_SIGNAL_SET, round, flags);
             flags = 0)
            CHECK(flags);
        memset(buffer, 0, size);

        CHECK_EQ(plenum_signal_wait(&own->filled, PLENUM_SIGNAL_NOT_EQUAL, round - 1), round);
        CHECK_PATTERN(own->data + offset, size, round);
        plenum_put_signal(test.tm, test.previous, NULL, NULL, 0,
                          &segment_of(test.previous)->emptied, PLENUM_SIGNAL_ADD, 3, 0);
        CHECK_EQ(plenum_signal_wait(&own->emptied, PLENUM_SIGNAL_EQUAL, 3 * round), 3 * round);
    }
}

/* Signalled puts and Longs of every pair of sizes go to one place, with no answer between them.
 * Whatever announces the second must find the second's data. */
static void later_data_wins(void)
{
    static const size_t sizes[] = {64, 8192, 100000};
    struct segment *own = segment_of(test.rank), *next = segment_of(test.next);
    for (uint64_t round = 0, step = 0; round < 2 * COUNT(sizes) * COUNT(sizes); round++) {
        size_t size = 0;
        test_barrier();
        for (int i = 0; i < 2; i++) {
            size = sizes[round / (i ? 2 : 2 * COUNT(sizes)) % COUNT(sizes)];
            test_fill(buffer, size, ++step);
            /* So that the first waits for a poll, nobody polls unless it must. */
            for (gex_Flags_t flags = GEX_FLAG_IMMEDIATE;
                 round % 2 ? gex_AM_RequestLong1(test.tm, test.next, STEP, buffer, size, next->data,
                                                 GEX_EVENT_NOW, flags, (gex_AM_Arg_t)step)
                           : plenum_put_signal(test.tm, test.next, next->data, buffer, size,
                                               &next->step, PLENUM_SIGNAL_SET, step, flags);
                 flags = 0)
                CHECK(flags);
        }
        test_sleep_ms(1);
        plenum_signal_wait(&own->step, PLENUM_SIGNAL_EQUAL, step);
        CHECK_PATTERN(own->data, size, step);
    }
}

static void on_step(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t step)
{
    (void)token, (void)data, (void)size;
    __atomic_store_n(&segment_of(test.rank)->step, step, __ATOMIC_RELEASE);
}

/* Rank 0 itself, its neighbours and distant ranks add to one flag. */
static void gather_parts(void)
{
    struct segment *root = segment_of(0);
    test_fill(buffer, PART, test.rank);
    plenum_put_signal(test.tm, 0, root->data + test.rank * PART, buffer, PART, &root->parts,
                      PLENUM_SIGNAL_ADD, 2, 0);
    if (test.rank != 0)
        return;
    CHECK_EQ(plenum_signal_wait(&root->parts, PLENUM_SIGNAL_AT_LEAST, 2 * test.size - 1),
             2 * test.size);
    CHECK_EQ(plenum_signal_read(&root->parts), 2 * test.size);
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        CHECK_PATTERN(root->data + rank * PART, PART, rank);
}

static void on_note(gex_Token_t token)
{
    (void)token;
    notes++;
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Other ranks' barriers may still send something, but not for long. */
static void sleep_until_time_is_up(void)
{
    const double limit = 0.04;
    double start, cpu_start;
    do {
        start = seconds_on(CLOCK_MONOTONIC);
        cpu_start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    } while (plenum_poll_wait(limit));
    double cpu = seconds_on(CLOCK_THREAD_CPUTIME_ID) - cpu_start;
    double elapsed = seconds_on(CLOCK_MONOTONIC) - start;
    CHECK(elapsed >= limit - 1e-6);
    CHECK_THAT(cpu < 0.9 * elapsed, "a wait of %g s used the CPU for %g s", elapsed, cpu);
}

static void *await_note(void *unused)
{
    while (!notes)
        CHECK(plenum_poll_wait(-1));
    return unused;
}

static void *await_wake(void *unused)
{
    while (!(plenum_poll_wait(-1) & PLENUM_POLL_WOKEN))
        continue;
    return unused;
}

/* Two threads sleep without limit, and one event must end both sleeps. */
static void rouse_threads(void *(*await)(void *))
{
    pthread_t threads[2];
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK_OK(pthread_create(&threads[i], NULL, await, NULL));
    test_sleep_ms(5);
    if (await == await_note)
        gex_AM_RequestShort0(test.tm, test.next, NOTE, 0);
    else
        plenum_poll_wake();
    for (size_t i = 0; i < COUNT(threads); i++)
        CHECK_OK(pthread_join(threads[i], NULL));
}

static void *stand_by(void *expected)
{
    while (atomic_load(&notes) < *(unsigned *)expected)
        plenum_poll_standby();
    return NULL;
}

/* This thread stops polling at once, or after a while; either way the other must take over. */
static void stand_in(void)
{
    for (int round = 0; round < 4; round++) {
        unsigned expected = atomic_load(&notes) + 1;
        pthread_t thread;
        test_barrier();
        CHECK_OK(pthread_create(&thread, NULL, stand_by, &expected));
        for (int i = 0; i < round % 2 * 5; i++) {
            gasnet_AMPoll();
            test_sleep_ms(1);
        }
        gex_AM_RequestShort0(test.tm, test.next, NOTE, 0);
        CHECK_OK(pthread_join(thread, NULL));
        CHECK_EQ(atomic_load(&notes), expected);
    }
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {HANDLER(NOTE, on_note, REQUEST, SHORT, 0),
                                 HANDLER(STEP, on_step, REQUEST, LONG, 1)};
    test_start(&argc, &argv, sizeof(struct segment) + MOST);
    memset(test.base, 0, sizeof(struct segment));
    test_register(handlers, COUNT(handlers));
    stream_round_ring();
    later_data_wins();
    test_barrier();
    gather_parts();
    test_barrier();

    sleep_until_time_is_up();
    test_barrier();
    rouse_threads(await_note);
    rouse_threads(await_wake);
    /* This thread did not sleep then, and learns of the wake once. */
    CHECK(plenum_poll_wait(-1) & PLENUM_POLL_WOKEN);
    CHECK(!(plenum_poll_wait(0) & PLENUM_POLL_WOKEN));
    stand_in();
    return test_finish();
}
