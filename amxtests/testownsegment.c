/* Segments of the client's own memory. A neighbour cannot map these, so it has the kernel copy, or
 * sends messages. */
#include "harness.h"

#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

#include <signal.h>
#include <time.h>

enum { SIZE = 100003, GUARD = 0x77, MARGIN = 13, ARRIVED = TEST_FIRST_HANDLER };

static char static_memory[SIZE + 2 * MARGIN], buffer[SIZE];
static gex_EP_t endpoint;
static char *own;
static unsigned arrivals;

/* Serves as a Long request and as a peer-completion handler. */
static void on_arrival(gex_Token_t token, void *data, size_t size)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_ALL);
    CHECK_EQ(info.gex_ep, endpoint);
    CHECK_EQ(info.gex_srcrank, test.previous);
    if (info.gex_is_long) {
        CHECK_EQ(data, own);
        CHECK_PATTERN(data, size, 2);
    }
    arrivals++;
}

static void try_transfers(gex_TM_t pair, char *remote)
{
    const ptrdiff_t forward = 1, backward = -1;
    const size_t count = SIZE;
    const unsigned before = arrivals;
    test_barrier();
    test_fill(buffer, SIZE, 1);
    gex_RMA_PutBlocking(pair, test.next, remote, buffer, SIZE, 0);
    memset(buffer, 0, SIZE);
    gex_Event_Wait(gex_RMA_GetNB(pair, buffer, test.next, remote, SIZE, 0));
    CHECK_PATTERN(buffer, SIZE, 1);
    test_barrier();
    CHECK_PATTERN(own, SIZE, 1);
    test_barrier();

    test_fill(buffer, SIZE, 2);
    gex_AM_RequestLong0(pair, test.next, ARRIVED, buffer, SIZE, remote, GEX_EVENT_NOW, 0);
    GASNET_BLOCKUNTIL(arrivals == before + 1);
    test_barrier();

    /* Reversed twice. */
    gex_VIS_StridedGetBlocking(pair, buffer, &forward, test.next, remote + SIZE - 1, &backward, 1,
                               &count, 1, 0);
    gex_RMA_PutBlockingVal(pair, test.next, remote, 0, 8, 0);
    gex_VIS_SetPeerCompletionHandler(ARRIVED, NULL, 0, 0);
    gex_VIS_StridedPutBlocking(pair, test.next, remote + SIZE - 1, &backward, buffer, &forward, 1,
                               &count, 1, 0);
    GASNET_BLOCKUNTIL(arrivals == before + 2);
    CHECK_PATTERN(own, SIZE, 2);
}

static uint64_t *first_word(char *base)
{
    return (uint64_t *)(base + -(uintptr_t)base % sizeof(uint64_t));
}

/* The owner adds with its CPU while the others' additions arrive. */
static void try_atomics(void)
{
    const size_t count = test_scaled(200);
    gex_EP_Location_t *members = test_alloc(test.size * sizeof *members);
    gex_TM_t team;
    gex_AD_t ad;
    void *base;
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        members[rank] = (gex_EP_Location_t){rank, gex_EP_QueryIndex(endpoint)};
    gex_TM_Create(&team, 1, test.tm, members, test.size, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    gex_AD_Create(&ad, team, GEX_DT_U64, GEX_OP_ADD, 0);
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, 0, &base, NULL, NULL, 0));
    *first_word(own) = 0;
    test_barrier();
    for (size_t i = 0; i < count; i++)
        gex_AD_OpNBI_U64(ad, NULL, 0, first_word(base), GEX_OP_ADD, 3, 0, 0);
    gex_NBI_Wait(GEX_EC_RMW, 0);
    test_barrier();
    CHECK_EQ(*first_word(own), test.rank ? 0 : 3 * count * test.size);
    gex_AD_Destroy(ad);
    gex_TM_Destroy(team, NULL, 0);
    free(members);
}

static gex_AM_Entry_t handler = HANDLER(ARRIVED, on_arrival, REQREP, MEDLONG, 0);

/* With null, the library allocates the memory. */
static void try_memory(char *memory)
{
    gex_Segment_t segment;
    void *remote;
    uintptr_t remote_size;
    if (memory)
        memset(memory, GUARD, SIZE + 2 * MARGIN);
    CHECK_OK(gex_EP_Create(&endpoint, test.client, GEX_EP_CAPABILITY_ALL, 0));
    /* The last endpoint has no handler, and so uses the first one's. */
    if (memory)
        CHECK_OK(gex_EP_RegisterHandlers(endpoint, &handler, 1));
    CHECK_OK(gex_Segment_Create(&segment, test.client, memory ? memory + MARGIN : NULL, SIZE,
                                GEX_MK_HOST, 0));
    own = gex_Segment_QueryAddr(segment);
    CHECK(!memory || own == memory + MARGIN);
    CHECK_OK(gex_EP_BindSegment(endpoint, segment, 0));
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, &endpoint, 1, 0));

    gex_TM_t pair = gex_TM_Pair(test.ep, gex_EP_QueryIndex(endpoint));
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(pair, test.next, &remote, NULL, &remote_size, 0));
    CHECK(memory ? remote_size == SIZE : remote_size >= SIZE);
    try_transfers(pair, remote);
    try_atomics();
    test_needs_no_poll(pair, first_word(own), first_word(remote));

    test_barrier();
    gex_Segment_Destroy(segment, 0);
    if (memory) {
        CHECK_BYTES(memory, MARGIN, GUARD);
        CHECK_BYTES(memory + MARGIN + SIZE, MARGIN, GUARD);
    }
}

/* Under Yama, a debugger is admitted in the neighbours' place meanwhile. */
static void freeze_for_a_moment(void)
{
    const struct timespec period = {.tv_nsec = 5000000};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    timer_t timer;
    int frozen;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    gasnett_freezeForDebuggerNow(&frozen, "frozen");
    timer_delete(timer);
}

int main(int argc, char **argv)
{
    char stack_memory[sizeof static_memory], *heap_memory = test_alloc(sizeof static_memory);
    test_start(&argc, &argv, 0);
    try_memory(static_memory);
    freeze_for_a_moment();
    try_memory(stack_memory);
    try_memory(heap_memory);
    test_register(&handler, 1);
    try_memory(NULL);
    free(heap_memory);
    return test_finish();
}
