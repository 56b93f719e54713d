/* AM-2: threads that each serve a bundle of their own, and that share one. */
#include <pthread.h>
#include <stdatomic.h>

#include "spmd.h"

enum { THREADS = 3, ASK = 1, ANSWER };

static struct worker {
    pthread_t thread;
    eb_t bundle;
    ep_t ep;
    atomic_int asked, answered;
} workers[THREADS];

static _Thread_local struct worker *me;
static atomic_int shared_answers[THREADS];
static int count;

static void on_own_ask(void *token, int32_t worker, int32_t number)
{
    CHECK_EQ(me, &workers[worker]);
    CHECK_EQ(number, me->asked++);
    AM_Safe(AM_Reply2(token, ANSWER, worker, number));
}

static void on_own_answer(void *token, int32_t worker, int32_t number)
{
    (void)token;
    CHECK_EQ(me, &workers[worker]);
    CHECK_EQ(number, me->answered++);
}

static void on_shared_ask(void *token, int32_t worker)
{
    AM_Safe(AM_Reply1(token, ANSWER, worker));
}

static void on_shared_answer(void *token, int32_t worker)
{
    (void)token;
    shared_answers[worker]++;
}

static void *work(void *worker)
{
    me = worker;
    int index = (int)(me - workers);
    for (int number = 0; number < count; number++) {
        AM_Safe(AM_Request2(me->ep, 0, ASK, index, number));
        AM_Safe(AM_Request1(spmd.ep, spmd.next, ASK, index));
    }
    SERVE_UNTIL(me->bundle, me->asked == count && me->answered == count);
    while (shared_answers[index] < count) {
        AM_Safe(AM_Poll(spmd.bundle));
        test_sleep_ms(1);
    }
    return NULL;
}

static void prepare_worker(struct worker *worker)
{
    en_t name, *names = test_alloc(spmd.size * sizeof *names);
    AM_Safe(AM_AllocateBundle(AM_SEQ, &worker->bundle));
    AM_Safe(AM_AllocateEndpoint(worker->bundle, &worker->ep, &name));
    AM_Safe(AM_SetTag(worker->ep, AM_ALL));
    AM_Safe(AM_SetHandler(worker->ep, ASK, on_own_ask));
    AM_Safe(AM_SetHandler(worker->ep, ANSWER, on_own_answer));
    AM_Safe(AMX_SPMDAllGather(&name, names, sizeof name));
    AM_Safe(AM_Map(worker->ep, 0, names[spmd.next], 1));
    free(names);
}

int main(int argc, char **argv)
{
    spmd_start(&argc, &argv);
    count = (int)test_scaled(1000);
    AM_Safe(AM_SetHandler(spmd.ep, ASK, on_shared_ask));
    AM_Safe(AM_SetHandler(spmd.ep, ANSWER, on_shared_answer));
    for (int i = 0; i < THREADS; i++)
        prepare_worker(&workers[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_join(workers[i].thread, NULL), 0);
        CHECK_EQ(shared_answers[i], count);
    }
    return spmd_finish();
}
