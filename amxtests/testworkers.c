/* Threads with workers of their own: any poller serves a thread that has stopped, no thread waits
 * for another's client code, and handlers run one at a time unless the setting says otherwise. */
#include "harness.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

enum { ASK = TEST_FIRST_HANDLER, ANSWER, STAY, MEET };
enum { THREADS = 3, LARGE = 60000 };

static atomic_int answers[THREADS], inside, handled, met;
static bool concurrent, own_workers;
static sem_t entered, may_leave;
static pthread_barrier_t all_sent;

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}

/* Gives another handler every chance to begin meanwhile. */
static void check_alone(void)
{
    CHECK_THAT(inside++ == 0 || concurrent, "two handlers run at once");
    if (handled++ % 64 == 0)
        gasnett_sched_yield();
    inside--;
}

static void on_ask(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t id)
{
    check_alone();
    gex_AM_ReplyMedium(token, ANSWER, data, size, GEX_EVENT_NOW, 0, id);
}

static void on_answer(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t id)
{
    (void)token;
    check_alone();
    CHECK_PATTERN(data, size, id);
    answers[id]++;
}

static void on_stay(gex_Token_t token)
{
    (void)token;
    sem_post(&entered);
    await(&may_leave);
}

static void on_meet(gex_Token_t token)
{
    (void)token;
    for (met++; met < 2;)
        gasnett_sched_yield();
}

static int ask(gex_AM_Arg_t id, size_t size, gex_Flags_t flags)
{
    static _Thread_local char data[LARGE];
    test_fill(data, size, id);
    return gex_AM_RequestMedium(test.tm, test.next, ASK, data, size, GEX_EVENT_NOW, flags, id);
}

static void start_threads(pthread_t *threads, size_t count, void *(*run)(void *))
{
    for (size_t id = 0; id < count; id++)
        CHECK(!pthread_create(&threads[id], NULL, run, (void *)id));
}

static void join_threads(const pthread_t *threads, size_t count)
{
    for (size_t id = 0; id < count; id++)
        CHECK(!pthread_join(threads[id], NULL));
}

static void end_part(void)
{
    for (size_t id = 0; id < THREADS; id++)
        answers[id] = 0;
    test_barrier();
}

/* All are alive at once, so each has a worker of its own. The first stays, but never polls again.
 */
static void *ask_and_stop(void *id)
{
    ask((gex_AM_Arg_t)(intptr_t)id, 8, 0);
    ask((gex_AM_Arg_t)(intptr_t)id, LARGE, 0);
    pthread_barrier_wait(&all_sent);
    if (!id)
        await(&may_leave);
    return NULL;
}

static void others_serve_a_thread_that_has_stopped(void)
{
    pthread_t threads[THREADS];
    CHECK(!pthread_barrier_init(&all_sent, NULL, THREADS));
    start_threads(threads, THREADS, ask_and_stop);
    for (size_t id = 0; id < THREADS; id++)
        GASNET_BLOCKUNTIL(answers[id] == 2);
    sem_post(&may_leave);
    join_threads(threads, THREADS);
    pthread_barrier_destroy(&all_sent);
    end_part();
}

static void *ask_and_never_poll(void *rounds)
{
    for (int round = 1; round <= (intptr_t)rounds; round++) {
        if (round % 4 == 0)
            test_sleep_ms(1); /* the poller falls asleep */
        while (ask(0, 8, GEX_FLAG_IMMEDIATE))
            gasnett_sched_yield();
        while (answers[0] < round)
            gasnett_sched_yield();
    }
    return NULL;
}

/* Where the network loses one, only the progress thread knows to send it again. */
static void a_sleeper_serves_a_thread_that_never_polls(void)
{
    pthread_t thread;
    intptr_t rounds = (intptr_t)test_scaled(100);
    if (test.rank == 0) {
        CHECK(!pthread_create(&thread, NULL, ask_and_never_poll, (void *)rounds));
        GASNET_BLOCKUNTIL(answers[0] == rounds);
        join_threads(&thread, 1);
    }
    end_part();
}

static void *flood(void *index)
{
    gex_AM_Arg_t id = (gex_AM_Arg_t)(intptr_t)index;
    int count = (int)test_scaled(1000);
    for (int i = 0; i < count; i++)
        ask(id, i % 100 ? 8 : LARGE, 0);
    GASNET_BLOCKUNTIL(answers[id] == count);
    return NULL;
}

static void handlers_take_turns(void)
{
    pthread_t threads[THREADS];
    start_threads(threads, THREADS, flood);
    join_threads(threads, THREADS);
    end_part();
}

static void *stay_prepared(void *unused)
{
    gex_AM_SrcDesc_t sd = gex_AM_PrepareRequestMedium(test.tm, test.next, NULL, 8, 8, NULL, 0, 1);
    test_fill(gex_AM_SrcDescAddr(sd), 8, 1);
    sem_post(&entered);
    await(&may_leave);
    gex_AM_CommitRequestMedium(sd, ASK, 8, 1);
    return unused;
}

static void a_prepared_message_stops_nobody(void)
{
    pthread_t thread;
    start_threads(&thread, 1, stay_prepared);
    await(&entered);
    ask(0, 8, 0);
    GASNET_BLOCKUNTIL(answers[0] == 1);
    sem_post(&may_leave);
    GASNET_BLOCKUNTIL(answers[1] == 1);
    join_threads(&thread, 1);
    end_part();
}

static void *stay_in_handler(void *unused)
{
    gex_AM_RequestShort0(test.tm, test.rank, STAY, 0);
    return unused;
}

/* Only rank 0 stays in a handler. Its put completes through another worker. */
static void a_slow_handler_stops_no_sender(void)
{
    if (test.rank == 0) {
        pthread_t thread;
        start_threads(&thread, 1, stay_in_handler);
        await(&entered);
        if (own_workers)
            gex_RMA_PutBlockingVal(test.tm, test.next, test_segment_of(test.next), 1, 8, 0);
        /* Otherwise a request to this rank itself would wait for its handler's turn. */
        while (ask(0, 8, GEX_FLAG_IMMEDIATE))
            gasnet_AMPoll();
        for (int i = 0; i < 100; i++)
            gasnet_AMPoll();
        CHECK(concurrent || answers[0] == 0);
        sem_post(&may_leave);
        GASNET_BLOCKUNTIL(answers[0] == 1);
        join_threads(&thread, 1);
    }
    end_part();
}

static void *meet(void *unused)
{
    gex_AM_RequestShort0(test.tm, test.rank, MEET, 0);
    CHECK_EQ(met, 2);
    return unused;
}

/* Each handler returns only once the other has begun. */
static void handlers_run_at_once(void)
{
    pthread_t threads[2];
    start_threads(threads, COUNT(threads), meet);
    join_threads(threads, COUNT(threads));
    end_part();
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(ASK, on_ask, REQUEST, MEDIUM, 1), HANDLER(ANSWER, on_answer, REPLY, MEDIUM, 1),
        HANDLER(STAY, on_stay, REQUEST, SHORT, 0), HANDLER(MEET, on_meet, REQUEST, SHORT, 0)};
    CHECK(!sem_init(&entered, 0, 0) && !sem_init(&may_leave, 0, 0));
    test_start(&argc, &argv, sizeof(uint64_t));
    /* A variant that sets the number has a conduit with channels. */
    own_workers = gasnett_getenv_int_withdefault("PLENUM_WORKERS", 0, 0) > THREADS;
    concurrent = gasnett_getenv_yesno_withdefault("PLENUM_CONCURRENT_HANDLERS", 0);
    test_register(handlers, COUNT(handlers));

    others_serve_a_thread_that_has_stopped();
    a_sleeper_serves_a_thread_that_never_polls();
    handlers_take_turns();
    a_prepared_message_stops_nobody();
    a_slow_handler_stops_no_sender();
    if (concurrent && own_workers)
        handlers_run_at_once();
    return test_finish();
}
