/* 2,000 threads communicate and are alive at once, and leave nothing behind when they end. */
#include "harness.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

enum { ASK = TEST_FIRST_HANDLER, ANSWER, MOST_THREADS = 2000, STACK_SIZE = 256 << 10 };

static pthread_barrier_t all_alive;
static atomic_int answers[MOST_THREADS];
static uint64_t *remote;
static int wave;

static void on_ask(gex_Token_t token, gex_AM_Arg_t id)
{
    gex_AM_ReplyShort(token, ANSWER, 0, id);
}

static void on_answer(gex_Token_t token, gex_AM_Arg_t id)
{
    (void)token;
    answers[id]++;
}

/* Ends with a put in flight, whose acknowledgement must not outlive the thread's state. */
static void *work(void *argument)
{
    gex_AM_Arg_t id = (gex_AM_Arg_t)(intptr_t)argument;
    gex_AM_RequestShort(test.tm, test.next, ASK, 0, id);
    GASNET_BLOCKUNTIL(answers[id] == wave);
    pthread_barrier_wait(&all_alive);
    gex_RMA_PutNBIVal(test.tm, test.next, remote + id, wave * MOST_THREADS + id, 8, 0);
    return NULL;
}

static void run_wave(size_t count)
{
    static pthread_t threads[MOST_THREADS];
    pthread_attr_t small_stack;
    CHECK(!pthread_attr_init(&small_stack) && !pthread_attr_setstacksize(&small_stack, STACK_SIZE));
    CHECK(!pthread_barrier_init(&all_alive, NULL, (unsigned)count));
    wave++;
    for (size_t id = 0; id < count; id++)
        CHECK_EQ(pthread_create(&threads[id], &small_stack, work, (void *)id), 0);
    for (size_t id = 0; id < count; id++)
        CHECK(!pthread_join(threads[id], NULL));
    pthread_barrier_destroy(&all_alive);
    pthread_attr_destroy(&small_stack);

    static uint64_t words[MOST_THREADS];
    gex_RMA_GetBlocking(test.tm, words, test.next, remote, count * sizeof *words, 0);
    for (size_t id = 0; id < count; id++)
        CHECK_EQ(words[id], wave * MOST_THREADS + id);
}

/* One after another, so that the C library and the conduit reuse what they have. Under a sanitizer
 * mallinfo2 sees nothing, and the leak check takes over. */
static void state_is_freed(size_t count)
{
    enum { LEAST_BLOCK = 32 };
    size_t growth = SIZE_MAX;
    /* A conduit's pools may grow once or twice; a leak shows every time. */
    for (int attempt = 0; attempt < 5 && growth >= count * LEAST_BLOCK; attempt++) {
        size_t before = mallinfo2().uordblks;
        for (size_t i = 0; i < count; i++)
            run_wave(1);
        size_t after = mallinfo2().uordblks;
        growth = after > before ? after - before : 0;
    }
    CHECK_THAT(growth < count * LEAST_BLOCK, "%zu threads left %zu bytes behind", count, growth);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {HANDLER(ASK, on_ask, REQUEST, SHORT, 1),
                                 HANDLER(ANSWER, on_answer, REPLY, SHORT, 1)};
    test_start(&argc, &argv, MOST_THREADS * sizeof *remote);
    remote = (uint64_t *)test_segment_of(test.next);
    test_register(handlers, COUNT(handlers));
    CHECK(gex_System_QueryMaxThreads() >= MOST_THREADS);
    if (test.rank == 0) {
        size_t count = test_scaled(MOST_THREADS);
        run_wave(count < MOST_THREADS ? count : MOST_THREADS);
        state_is_freed(test_scaled(50));
    }
    return test_finish();
}
