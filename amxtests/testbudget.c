/* What rank 0 keeps in memory for ranks that do not poll has one bound, PLENUM_BUFFER_BUDGET, and
 * small traffic goes on when that is spent. The naps only make it likely that a fault shows. */
#include "harness.h"

#include <gasnet_vis.h>

enum { ASK = TEST_FIRST_HANDLER, ANSWER, PING, PONG, NOTICE };
enum { NOTICES = 1500 };
enum { ANSWER_SIZE = 65536, ASKED = 150, PUT_SIZE = 8 << 20, COPIED_SIZE = 256 << 10, NAP_MS = 20 };

/* A third of the budget, what may overdraw that, and what a conduit frees again. */
#define BUDGET "300KB"
enum { MAX_WAITING = 800 << 10, MAX_WAITING_A_PEER = 16 << 10 };

static char source[PUT_SIZE];
static size_t answers, pongs, peak;

static void look_at_heap(void)
{
    size_t heap = test_heap_bytes();
    peak = heap > peak ? heap : peak;
}

/* Conduits keep the buffers that they have needed, so the base is what remains afterwards. */
static void check_peak(const char *what)
{
    size_t base = test_heap_bytes();
    CHECK_THAT(peak <= base + MAX_WAITING + (size_t)test.size * MAX_WAITING_A_PEER,
               "%s took %zu KiB, with a budget of " BUDGET, what, (peak - base) >> 10);
    peak = 0;
}

static void on_ask(gex_Token_t token)
{
    gex_AM_ReplyMedium0(token, ANSWER, source, ANSWER_SIZE, GEX_EVENT_NOW, 0);
    look_at_heap();
}

static void on_answer(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data;
    CHECK_EQ(size, ANSWER_SIZE);
    answers++;
}

static void on_ping(gex_Token_t token)
{
    gex_AM_ReplyShort0(token, PONG, 0);
}

static void on_pong(gex_Token_t token)
{
    (void)token;
    pongs++;
}

static size_t ask_without_polling(size_t most)
{
    size_t asked = 0;
    answers = 0;
    while (asked < most && !gex_AM_RequestShort0(test.tm, 0, ASK, GEX_FLAG_IMMEDIATE))
        asked++;
    return asked;
}

static void replies(void)
{
    if (test.rank) {
        size_t asked = ask_without_polling(ASKED / (test.size - 1) + 1);
        test_sleep_ms(NAP_MS);
        GASNET_BLOCKUNTIL(answers == asked);
    }
    test_barrier();
    check_peak("replies");
}

static int put_lent(gex_Rank_t rank)
{
    return gex_RMA_PutNBI(test.tm, rank, test_segment_of(rank), source, PUT_SIZE, GEX_EVENT_GROUP,
                          GEX_FLAG_IMMEDIATE);
}

static int put_strided(gex_Rank_t rank)
{
    const ptrdiff_t strides[] = {512};
    return gex_VIS_StridedPutNBI(test.tm, rank, test_segment_of(rank), strides, source, strides,
                                 500, (size_t[]){PUT_SIZE / 512}, 1, GEX_FLAG_IMMEDIATE);
}

static int put_copied(gex_Rank_t rank)
{
    return gex_RMA_PutNBI(test.tm, rank, test_segment_of(rank), source, COPIED_SIZE, GEX_EVENT_NOW,
                          GEX_FLAG_IMMEDIATE);
}

static void on_notice(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
}

/* As many as are accepted without a poll. */
static int put_notices(gex_Rank_t rank)
{
    gex_Memvec_t to = {test_segment_of(rank), 8}, from = {source, 8};
    int refused = 0;
    for (int i = 0; i < NOTICES && !refused; i++) {
        gex_VIS_SetPeerCompletionHandler(NOTICE, source, GEX_VIS_MAX_PEERCOMPLETION, 0);
        refused = gex_VIS_VectorPutNBI(test.tm, rank, 1, &to, 1, &from, GEX_FLAG_IMMEDIATE);
    }
    gex_VIS_SetPeerCompletionHandler(0, NULL, 0, 0);
    return 0;
}

static void puts_to(gex_Rank_t last, int (*put)(gex_Rank_t), const char *what)
{
    test_barrier();
    if (test.rank)
        test_sleep_ms(NAP_MS / 4);
    for (gex_Rank_t rank = 1; !test.rank && rank <= last; rank++) {
        while (put(rank))
            gasnet_AMPoll();
        look_at_heap();
    }
    gex_NBI_Wait(GEX_EC_ALL, 0);
    test_barrier();
    check_peak(what);
}

/* Rank 1 spends rank 0's budget, and polls again only when rank 2 has been served. It can learn
 * that without a poll only from shared memory. */
static void small_traffic_goes_on(void)
{
    char *flag = test_shared_segment(1, 2);
    if (flag && test.rank == 1) {
        size_t asked = ask_without_polling(ASKED);
        for (double start = test_seconds(); !__atomic_load_n(flag, __ATOMIC_RELAXED);
             test_sleep_ms(1))
            CHECK_PATIENCE(start, "rank 2");
        GASNET_BLOCKUNTIL(answers == asked);
    } else if (flag && test.rank == 2) {
        test_sleep_ms(NAP_MS / 4);
        gex_AM_RequestShort0(test.tm, 0, PING, 0);
        GASNET_BLOCKUNTIL(pongs);
        gex_RMA_GetBlocking(test.tm, source, 0, test_segment_of(0), COPIED_SIZE, 0);
        __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
    }
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(ASK, on_ask, REQUEST, SHORT, 0),      HANDLER(ANSWER, on_answer, REPLY, MEDIUM, 0),
        HANDLER(NOTICE, on_notice, REPLY, MEDIUM, 0), HANDLER(PING, on_ping, REQUEST, SHORT, 0),
        HANDLER(PONG, on_pong, REPLY, SHORT, 0),
    };
    setenv("PLENUM_BUFFER_BUDGET", BUDGET, 1);
    test_start(&argc, &argv, PUT_SIZE);
    test_register(handlers, COUNT(handlers));

    replies();
    puts_to(test.size > 1, put_lent, "a large put");
    puts_to(test.size > 1, put_strided, "a strided put");
    puts_to(test.size > 1, put_notices, "puts with a peer-completion handler");
    puts_to(test.size - 1, put_copied, "puts whose source must be free at once");
    small_traffic_goes_on();
    return test_finish();
}
