/* Threads that send, poll and wait together, in each wait mode; events that cross threads;
 * handler-safe locks. */
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>

enum { ASK = TEST_FIRST_HANDLER, ANSWER };
enum { THREADS = 4, SIZE = 40000, WINDOW = 8 };

static struct worker {
    pthread_t thread;
    gex_AM_Arg_t sent, requests; /* the second counts those from the previous rank's thread */
    atomic_int answers;
    char data[SIZE];
    gex_Event_t event;
} workers[THREADS];

static char *remote;
static gex_HSL_t lock = GEX_HSL_INITIALIZER;
static size_t locked_count; /* by threads and handlers */
static atomic_bool sending;

static void count_under_lock(void)
{
    if (gex_HSL_Trylock(&lock) != GASNET_OK)
        gex_HSL_Lock(&lock);
    locked_count++;
    gex_HSL_Unlock(&lock);
}

/* Handlers run one at a time, and each thread's messages keep their order. */
static void on_ask(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t id, gex_AM_Arg_t number)
{
    CHECK_EQ(number, workers[id].requests++);
    CHECK_PATTERN(data, size, number * THREADS + id);
    count_under_lock();
    gex_AM_ReplyMedium(token, ANSWER, data, size, GEX_EVENT_NOW, 0, id, number);
}

static void on_answer(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t id,
                      gex_AM_Arg_t number)
{
    (void)token;
    CHECK_PATTERN(data, size, number * THREADS + id);
    CHECK_EQ(number, workers[id].answers++);
}

static void ask(struct worker *self, gex_AM_Arg_t id, size_t size, uint64_t way)
{
    gex_AM_Arg_t number = self->sent++;
    if (way == 0) {
        gex_AM_SrcDesc_t sd =
            gex_AM_PrepareRequestMedium(test.tm, test.next, NULL, size, size, NULL, 0, 2);
        test_fill(gex_AM_SrcDescAddr(sd), size, number * THREADS + id);
        count_under_lock();
        gex_AM_CommitRequestMedium(sd, ASK, size, id, number);
        return;
    }
    test_fill(self->data, size, number * THREADS + id);
    count_under_lock();
    while (gex_AM_RequestMedium(test.tm, test.next, ASK, self->data, size, GEX_EVENT_NOW,
                                way == 1 ? GEX_FLAG_IMMEDIATE : 0, id, number))
        gasnet_AMPoll();
}

/* Leaves a get in flight, for another thread to finish. */
static void *work(void *argument)
{
    struct worker *self = argument;
    gex_AM_Arg_t id = (gex_AM_Arg_t)(self - workers);
    struct random random = test_random((uint64_t)self->sent * THREADS + id);
    char *slice = remote + id * SIZE;
    for (size_t i = 0, count = test_scaled(200); i < count; i++) {
        ask(self, id, random_size(&random, SIZE), random_below(&random, 3));
        GASNET_BLOCKUNTIL(self->sent - self->answers < WINDOW);
        if (i % 40)
            continue;
        size_t size = random_size(&random, SIZE);
        test_fill(self->data, size, i);
        gex_RMA_PutNBI(test.tm, test.next, slice, self->data, size, GEX_EVENT_DEFER, 0);
        gex_NBI_Wait(GEX_EC_PUT, 0);
        memset(self->data, 0, size);
        gex_RMA_GetBlocking(test.tm, self->data, test.next, slice, size, 0);
        CHECK_PATTERN(self->data, size, i);
    }
    GASNET_BLOCKUNTIL(self->answers == self->sent);
    test_fill(self->data, SIZE, id);
    gex_RMA_PutBlocking(test.tm, test.next, slice, self->data, SIZE, 0);
    memset(self->data, 0, SIZE);
    self->event = gex_RMA_GetNB(test.tm, self->data, test.next, slice, SIZE, 0);
    return NULL;
}

static void *only_poll(void *unused)
{
    GASNET_BLOCKUNTIL(!sending);
    return unused;
}

static void work_together(int mode)
{
    pthread_t poller;
    CHECK_OK(gasnet_set_waitmode(mode));
    sending = true;
    CHECK(!pthread_create(&poller, NULL, only_poll, NULL));
    for (size_t id = 0; id < THREADS; id++)
        CHECK(!pthread_create(&workers[id].thread, NULL, work, &workers[id]));
    for (size_t id = 0; id < THREADS; id++) {
        CHECK(!pthread_join(workers[id].thread, NULL));
        gex_Event_Wait(workers[id].event);
        CHECK_PATTERN(workers[id].data, SIZE, id);
    }
    test_barrier();
    sending = false;
    CHECK(!pthread_join(poller, NULL));
}

static void *try_held_lock(void *held)
{
    CHECK_EQ(gex_HSL_Trylock(held), GASNET_ERR_NOT_READY);
    return NULL;
}

static void locks_exclude(void)
{
    gex_HSL_t own;
    pthread_t other;
    gex_HSL_Init(&own);
    gex_HSL_Lock(&own);
    CHECK(!pthread_create(&other, NULL, try_held_lock, &own) && !pthread_join(other, NULL));
    gex_HSL_Unlock(&own);
    CHECK_OK(gex_HSL_Trylock(&own));
    gex_HSL_Unlock(&own);
    gex_HSL_Destroy(&own);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {HANDLER(ASK, on_ask, REQUEST, MEDIUM, 2),
                                 HANDLER(ANSWER, on_answer, REPLY, MEDIUM, 2)};
    test_start(&argc, &argv, THREADS * SIZE);
    remote = test_segment_of(test.next);
    test_register(handlers, COUNT(handlers));

    locks_exclude();
    const int modes[] = {GASNET_WAIT_SPIN, GASNET_WAIT_BLOCK, GASNET_WAIT_SPINBLOCK};
    for (size_t i = 0; i < COUNT(modes); i++)
        work_together(modes[i]);
    CHECK_EQ(locked_count, 2 * COUNT(modes) * THREADS * test_scaled(200));
    gex_System_SetVerboseErrors(0);
    CHECK_EQ(gasnet_set_waitmode(-1), GASNET_ERR_BAD_ARG);
    return test_finish();
}
