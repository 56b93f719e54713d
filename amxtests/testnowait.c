/* With GEX_FLAG_IMMEDIATE, no transfer of any size or shape polls. One that is accepted arrives
 * whole, and one that is refused leaves nothing.
 *
 * Rank 0 sends to the last rank. Before each call it leaves a request for itself, which any poll
 * would handle. The memory is a created segment, which no other rank maps. */
#include "harness.h"

#include <gasnet_vis.h>
#include <plenum.h>

enum { CANARY = TEST_FIRST_HANDLER, ARRIVED, NOTICE, CONFIRM, ASK, ANSWER };
enum { SIZE = 1 << 20, SLICES = 16, ANSWER_SIZE = 60000, MAX_ASKED = 200 };

static gex_Rank_t peer;
static char *own, *remote, source[SIZE], fetched[SIZE];
static size_t canaries, canaries_sent, confirmed, answers;
static uint64_t round_number;

static void on_canary(gex_Token_t token)
{
    (void)token;
    canaries++;
}

static void on_arrived(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t round)
{
    CHECK_PATTERN(data, size, round);
    gex_AM_ReplyShort0(token, CONFIRM, 0);
}

static void on_notice(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)size;
    uint64_t round = *(uint64_t *)data;
    CHECK_PATTERN(own, SIZE, round);
    memcpy(own + SIZE, &round, sizeof round);
}

static void on_confirm(gex_Token_t token)
{
    (void)token;
    confirmed++;
}

static void on_ask(gex_Token_t token)
{
    gex_AM_ReplyMedium0(token, ANSWER, fetched, ANSWER_SIZE, GEX_EVENT_NOW, 0);
}

static void on_answer(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
    answers++;
}

/* Each returns non-zero for a refusal. "detail" selects a form. */

static int put(size_t detail)
{
    gex_Event_t *const options[] = {GEX_EVENT_NOW, GEX_EVENT_DEFER, GEX_EVENT_GROUP};
    int refused =
        gex_RMA_PutNBI(test.tm, peer, remote, source, SIZE, options[detail], GEX_FLAG_IMMEDIATE);
    if (!refused && options[detail] == GEX_EVENT_NOW)
        memset(source, 0, SIZE);
    return refused;
}

static int get(size_t detail)
{
    (void)detail;
    return gex_RMA_GetNBI(test.tm, fetched, peer, remote, SIZE, GEX_FLAG_IMMEDIATE);
}

static int long_request(size_t detail)
{
    (void)detail;
    return gex_AM_RequestLong1(test.tm, peer, ARRIVED, source, SIZE, remote, GEX_EVENT_NOW,
                               GEX_FLAG_IMMEDIATE, (gex_AM_Arg_t)round_number);
}

static int signalled_put(size_t detail)
{
    (void)detail;
    return plenum_put_signal(test.tm, peer, remote, source, SIZE, (uint64_t *)(remote + SIZE),
                             PLENUM_SIGNAL_SET, round_number, GEX_FLAG_IMMEDIATE);
}

/* All the bytes, in runs from the last to the first. */
static int strided(bool is_put, size_t run)
{
    const ptrdiff_t strides[] = {-(ptrdiff_t)run};
    const size_t counts[] = {SIZE / run}, last = SIZE - run;
    return is_put ? gex_VIS_StridedPutNBI(test.tm, peer, remote + last, strides, source + last,
                                          strides, run, counts, 1, GEX_FLAG_IMMEDIATE)
                  : gex_VIS_StridedGetNBI(test.tm, fetched + last, strides, peer, remote + last,
                                          strides, run, counts, 1, GEX_FLAG_IMMEDIATE);
}

static int strided_put(size_t run)
{
    return strided(true, run);
}

static int strided_get(size_t run)
{
    return strided(false, run);
}

static int notified_put(size_t run)
{
    gex_VIS_SetPeerCompletionHandler(NOTICE, &round_number, sizeof round_number, 0);
    return strided(true, run);
}

static void without_polling(int (*call)(size_t), size_t detail)
{
    for (bool accepted = false; !accepted; gasnet_AMPoll()) {
        while (gex_AM_RequestShort0(test.tm, 0, CANARY, GEX_FLAG_IMMEDIATE))
            gasnet_AMPoll();
        accepted = !call(detail);
        CHECK_THAT(canaries == canaries_sent, "round %d has polled", (int)round_number);
        canaries_sent++;
        GASNET_BLOCKUNTIL(canaries == canaries_sent);
    }
    gex_NBI_Wait(GEX_EC_ALL, 0);
}

static void check_get(int (*call)(size_t), size_t detail)
{
    memset(fetched, 0, SIZE);
    without_polling(call, detail);
    CHECK_PATTERN(fetched, SIZE, round_number);
}

static void check_put(int (*call)(size_t), size_t detail)
{
    test_fill(source, SIZE, ++round_number);
    without_polling(call, detail);
    GASNET_BLOCKUNTIL(call != long_request || confirmed);
    while ((call == signalled_put || call == notified_put) &&
           gex_RMA_GetBlockingVal(test.tm, peer, remote + SIZE, 8, 0) != round_number)
        gasnet_AMPoll();
    gex_RMA_GetBlocking(test.tm, fetched, peer, remote, SIZE, 0);
    CHECK_PATTERN(fetched, SIZE, round_number);
}

/* The answers that this rank does not take make the peer stop taking its requests. So it does not
 * matter how quickly the peer polls. */
static void a_refused_put_leaves_nothing(void)
{
    size_t asked = 0, slice = 2;
    while (asked < MAX_ASKED && !gex_AM_RequestShort0(test.tm, peer, ASK, GEX_FLAG_IMMEDIATE))
        asked++;
    for (; !gex_RMA_PutNBI(test.tm, peer, remote + slice * SIZE, source, SIZE, GEX_EVENT_NOW,
                           GEX_FLAG_IMMEDIATE);
         slice++)
        CHECK_THAT(slice + 1 < SLICES, "no put was refused");
    GASNET_BLOCKUNTIL(answers == asked);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    gex_RMA_GetBlocking(test.tm, fetched, peer, remote + slice * SIZE, SIZE, 0);
    CHECK_BYTES(fetched, SIZE, 0);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(CANARY, on_canary, REQUEST, SHORT, 0),
        HANDLER(ARRIVED, on_arrived, REQUEST, LONG, 1),
        HANDLER(NOTICE, on_notice, REPLY, MEDIUM, 0),
        HANDLER(CONFIRM, on_confirm, REPLY, SHORT, 0),
        HANDLER(ASK, on_ask, REQUEST, SHORT, 0),
        HANDLER(ANSWER, on_answer, REPLY, MEDIUM, 0),
    };
    gex_Segment_t segment;
    setenv("PLENUM_CROSS_PROCESS_COPY", "no", 1); /* which never has to wait */
    CHECK_OK(gex_Client_Init(&test.client, &test.ep, &test.tm, "AMXTEST", &argc, &argv, 0));
    test_adopt(test.tm);
    peer = test.size - 1;
    if (test.rank == peer) {
        CHECK_OK(
            gex_Segment_Create(&segment, test.client, NULL, (size_t)SLICES * SIZE, GEX_MK_HOST, 0));
        CHECK_OK(gex_EP_BindSegment(test.ep, segment, 0));
        own = gex_Segment_QueryAddr(segment);
    }
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, &test.ep, 1, 0));
    CHECK_OK(gex_Segment_QueryBound(test.tm, peer, (void **)&remote, NULL, NULL));
    test_register(handlers, COUNT(handlers));

    if (test.rank == 0) {
        for (size_t option = 0; option < 3; option++)
            check_put(put, option);
        check_get(get, 0);
        check_put(long_request, 0);
        check_put(signalled_put, 0);
        for (size_t run = 128; run <= 32768; run *= 256) {
            check_put(strided_put, run);
            check_put(notified_put, run);
            check_get(strided_get, run);
        }
        if (peer)
            a_refused_put_leaves_nothing();
    }
    return test_finish();
}
