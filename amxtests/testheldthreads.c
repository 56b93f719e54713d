/* What waits for the budget, or for a rank that does not poll, holds up nothing else. The naps only
 * make it likely that a fault shows. */
#include "harness.h"

#include <gasnet_vis.h>

#include <pthread.h>
#include <stdatomic.h>

enum { ASK = TEST_FIRST_HANDLER, ANSWER, NOTICE, DROP, STOP };
enum { FLOOD, SINGLE, KINDS };

/* A third of the budget holds eight answers. */
#define BUDGET "1536KB"
enum { ANSWER_SIZE = 65536, ASKED = 40, SIZE = 2 << 20, NAP_MS = 10 };

static char source[SIZE], fetched[SIZE];
static atomic_size_t answers[KINDS], notices;
static atomic_bool stopped;
static size_t asked;

static void on_ask(gex_Token_t token, gex_AM_Arg_t kind)
{
    gex_AM_ReplyMedium1(token, ANSWER, source, ANSWER_SIZE, GEX_EVENT_NOW, 0, kind);
}

static void on_answer(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t kind)
{
    (void)token, (void)data, (void)size;
    for (double end = test_seconds() + 1e-4; !stopped && test_seconds() < end;)
        continue;
    answers[kind]++;
}

static void on_notice(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
    notices++;
}

static void on_drop(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
}

static void on_stop(gex_Token_t token)
{
    (void)token;
    stopped = true;
}

static bool ask(void)
{
    bool accepted = !gex_AM_RequestShort1(test.tm, 0, ASK, GEX_FLAG_IMMEDIATE, FLOOD);
    asked += accepted;
    return accepted;
}

static void *ask_once(void *unused)
{
    test_sleep_ms(NAP_MS);
    gex_AM_RequestShort1(test.tm, 0, ASK, 0, SINGLE);
    GASNET_BLOCKUNTIL(answers[SINGLE]);
    for (gex_Rank_t rank = 1; rank < test.size; rank++)
        gex_AM_RequestShort0(test.tm, rank, STOP, 0);
    return unused;
}

/* The floods' worker frees the budget, and so is always the first to find room in it. */
static void another_worker_gets_the_budget(void)
{
    pthread_t thread = {0};
    if (test.rank == 1)
        CHECK_OK(pthread_create(&thread, NULL, ask_once, NULL));
    for (double start = test_seconds(); test.rank && !stopped; gasnet_AMPoll()) {
        CHECK_PATIENCE(start, "a request behind another worker's");
        while (asked < answers[FLOOD] + ASKED && ask())
            continue;
    }
    if (test.rank == 1)
        CHECK_OK(pthread_join(thread, NULL));
    GASNET_BLOCKUNTIL(answers[FLOOD] == asked);
    stopped = true;
    test_barrier();
}

/* The floods have shown this handler to reply in bulk. */
static void ask_oneself(void)
{
    gex_AM_RequestShort1(test.tm, 0, ASK, 0, SINGLE);
    GASNET_BLOCKUNTIL(answers[SINGLE]);
}

static int put_with_notice(gex_Rank_t rank)
{
    gex_Memvec_t to = {test_segment_of(rank) + 8, 8}, from = {source, 8};
    gex_VIS_SetPeerCompletionHandler(NOTICE, NULL, 0, 0);
    int refused = gex_VIS_VectorPutNBI(test.tm, rank, 1, &to, 1, &from, GEX_FLAG_IMMEDIATE);
    gex_VIS_SetPeerCompletionHandler(0, NULL, 0, 0);
    return refused;
}

static void notify_oneself_behind_many(void)
{
    enum { STUCK = 400, MOST_POLLS = 10, RINGS = 16 };
    for (int i = 0; i < STUCK && !put_with_notice(1); i++)
        continue;
    CHECK_OK(put_with_notice(0));
    for (int polls = 0; !notices; polls++) {
        /* In a ring that it shares, a message may wait for another writer to get a core. */
        CHECK_THAT(polls < MOST_POLLS || test.size > RINGS,
                   "a put waits for those to another rank");
        gasnet_AMPoll();
    }
}

static void transfer_without_a_copy(void)
{
    const ptrdiff_t stride = 65536;
    char *own = test_segment_of(0);
    gex_RMA_PutNBI(test.tm, 1, test_segment_of(1) + 8, source, SIZE - 8, GEX_EVENT_NOW,
                   GEX_FLAG_IMMEDIATE);
    CHECK_OK(gex_VIS_StridedGetNBI(test.tm, fetched, &stride, 0, own, &stride, stride / 2,
                                   (size_t[]){2}, 1, GEX_FLAG_IMMEDIATE));
    gex_NBI_Wait(GEX_EC_GET, 0);
    gex_AM_SrcDesc_t prepared = gex_AM_PrepareRequestLong(test.tm, 0, source, 8, SIZE, own,
                                                          GEX_EVENT_NOW, GEX_FLAG_IMMEDIATE, 0);
    CHECK(prepared != GEX_AM_SRCDESC_NO_OP);
    gex_AM_CommitRequestLong0(prepared, DROP, gex_AM_SrcDescSize(prepared), own);
}

static void *notify_rank_0(void *unused)
{
    CHECK_OK(put_with_notice(0));
    gex_NBI_Wait(GEX_EC_PUT, 0);
    return unused;
}

static void notify_beside_a_held_thread(void)
{
    pthread_t thread;
    CHECK(ask());
    CHECK_OK(put_with_notice(0));
    CHECK_OK(pthread_create(&thread, NULL, notify_rank_0, NULL));
    CHECK_OK(pthread_join(thread, NULL));
}

enum stage { BACK, READY, AWAY, SERVED };

static void await_stage(const char *stage, enum stage wanted, const char *victim)
{
    for (double start = test_seconds(); __atomic_load_n(stage, __ATOMIC_ACQUIRE) != (char)wanted;
         test_sleep_ms(1))
        CHECK_PATIENCE(start, victim);
}

/* Rank 1 asks so often, and polls again only when the actor has acted. It can learn that without a
 * poll only from shared memory. */
static void while_rank_1_is_away(size_t asks, gex_Rank_t actor, void (*act)(void),
                                 const char *victim)
{
    char *stage = test_shared_segment(1, actor ? actor : 1);
    if (stage && test.rank == 0) {
        __atomic_store_n(stage, READY, __ATOMIC_RELEASE);
        await_stage(stage, AWAY, victim);
        gasnet_AMPoll();
        __atomic_store_n(stage, SERVED, __ATOMIC_RELEASE);
    } else if (stage && test.rank == 1) {
        await_stage(stage, READY, victim);
        for (size_t i = 0; i < asks; i++)
            CHECK(ask());
        __atomic_store_n(stage, AWAY, __ATOMIC_RELEASE);
        await_stage(stage, BACK, victim);
    }
    if (stage && test.rank == actor) {
        await_stage(stage, SERVED, victim);
        act();
        __atomic_store_n(stage, BACK, __ATOMIC_RELEASE);
        gex_NBI_Wait(GEX_EC_ALL, 0);
    }
    GASNET_BLOCKUNTIL(answers[FLOOD] == asked);
    test_barrier();
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(ASK, on_ask, REQUEST, SHORT, 1),      HANDLER(ANSWER, on_answer, REPLY, MEDIUM, 1),
        HANDLER(NOTICE, on_notice, REPLY, MEDIUM, 0), HANDLER(DROP, on_drop, REQUEST, LONG, 0),
        HANDLER(STOP, on_stop, REQUEST, SHORT, 0),
    };
    setenv("PLENUM_BUFFER_BUDGET", BUDGET, 1);
    setenv("PLENUM_WORKERS", "2", 1);
    test_start(&argc, &argv, SIZE);
    test_register(handlers, COUNT(handlers));

    another_worker_gets_the_budget();
    while_rank_1_is_away(ASKED, 0, ask_oneself, "a request to oneself");
    while_rank_1_is_away(0, 0, notify_oneself_behind_many, "a put with a notice");
    while_rank_1_is_away(0, 0, transfer_without_a_copy, "a transfer that needs no copy");
    while_rank_1_is_away(ASKED, 2, notify_beside_a_held_thread, "another thread's put");
    return test_finish();
}
