/* Several endpoints, each with its own handlers and segment; handler tables; client data. */
#include "harness.h"

enum { ENDPOINTS = 4, SIZE = 3000, ASK = TEST_FIRST_HANDLER, ANSWER, EMPTY, PUBLISHED };

static gex_EP_t endpoints[ENDPOINTS];
static size_t answers, empties;

static char *segment_at(gex_EP_Index_t index, gex_Rank_t rank)
{
    void *base = NULL;
    uintptr_t size = 0;
    CHECK(!gex_EP_QueryBoundSegmentNB(gex_TM_Pair(test.ep, index), rank, &base, NULL, &size,
                                      GEX_FLAG_IMMEDIATE));
    return size ? base : NULL;
}

/* Each endpoint's table has that endpoint as its client data. */
static void check_arrival(gex_Token_t token, void *data, size_t size, int at, int seed)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_EP | GEX_TI_ENTRY | GEX_TI_IS_REQ);
    CHECK_EQ(info.gex_ep, endpoints[at]);
    CHECK_EQ(info.gex_entry->gex_cdata, endpoints[at]);
    char *base = gex_Segment_QueryAddr(gex_EP_QuerySegment(info.gex_ep));
    CHECK_EQ(data, info.gex_is_req ? base : base + SIZE);
    CHECK_EQ(size, SIZE);
    CHECK_PATTERN(data, size, seed);
}

static void on_ask(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t from, gex_AM_Arg_t to)
{
    check_arrival(token, data, size, to, from * ENDPOINTS + to);
    gex_AM_ReplyLong(token, ANSWER, data, size, segment_at(from, test.previous) + SIZE,
                     GEX_EVENT_NOW, 0, from, to);
}

static void on_answer(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t from,
                      gex_AM_Arg_t to)
{
    check_arrival(token, data, size, from, from * ENDPOINTS + to);
    answers++;
}

static void on_empty(gex_Token_t token, void *data, size_t size)
{
    (void)token;
    CHECK(data == (void *)0x1234 && size == 0);
    empties++;
}

static int round_published;

/* A reply would need the sender's segment, whose size says which round it is of. */
static void on_published(gex_Token_t token, gex_AM_Arg_t size)
{
    gex_Token_Info_t info;
    uintptr_t known = 0;
    gex_Token_Info(token, &info, GEX_TI_SRCRANK);
    CHECK(!gex_EP_QueryBoundSegmentNB(gex_TM_Pair(test.ep, 1), info.gex_srcrank, NULL, NULL, &known,
                                      GEX_FLAG_IMMEDIATE));
    CHECK_EQ(known, size);
    round_published++;
}

static void make_endpoints(void)
{
    endpoints[0] = test.ep;
    for (int i = 0; i < ENDPOINTS; i++) {
        if (i)
            CHECK_OK(gex_EP_Create(&endpoints[i], test.client, GEX_EP_CAPABILITY_ALL, 0));
        CHECK_EQ(gex_EP_QueryIndex(endpoints[i]), i);
        CHECK_EQ(gex_EP_QueryClient(endpoints[i]), test.client);
        CHECK_EQ(gex_EP_QuerySegment(endpoints[i]), i ? GEX_SEGMENT_INVALID : test.segment);
        CHECK(!gex_EP_QueryCData(endpoints[i]));
        gex_EP_SetCData(endpoints[i], &endpoints[i]);
        gex_AM_Entry_t table[] = {HANDLER(ASK, on_ask, REQUEST, LONG, 2),
                                  HANDLER(ANSWER, on_answer, REPLY, LONG, 2),
                                  HANDLER(EMPTY, on_empty, REQUEST, LONG, 0)};
        table[0].gex_cdata = table[1].gex_cdata = endpoints[i];
        CHECK_OK(gex_EP_RegisterHandlers(endpoints[i], table, COUNT(table)));
    }
    test_barrier();
}

static void empty_long_needs_no_segment(void)
{
    CHECK(!segment_at(1, test.next));
    gex_AM_RequestLong(gex_TM_Pair(test.ep, 1), test.next, EMPTY, NULL, 0, (void *)0x1234,
                       GEX_EVENT_NOW, 0);
    GASNET_BLOCKUNTIL(empties == 1);
    test_barrier();
}

static void every_pair(size_t size)
{
    char data[SIZE];
    for (int i = 1; i < ENDPOINTS; i++) {
        gex_Segment_t segment;
        CHECK_OK(gex_Segment_Create(&segment, test.client, NULL, size, GEX_MK_HOST, 0));
        CHECK_OK(gex_EP_BindSegment(endpoints[i], segment, 0));
    }
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, endpoints + 1, ENDPOINTS - 1, 0));
    answers = 0;
    for (int i = 0; i < ENDPOINTS * ENDPOINTS; i++) {
        int from = i / ENDPOINTS, to = i % ENDPOINTS;
        gex_TM_t pair = gex_TM_Pair(endpoints[from], to);
        CHECK(pair == gex_TM_Pair(endpoints[from], to) && pair != test.tm);
        CHECK_EQ(gex_EP_QueryCData(endpoints[from]), &endpoints[from]);
        test_fill(data, SIZE, i);
        gex_AM_RequestLong(pair, test.next, ASK, data, SIZE, segment_at(to, test.next),
                           GEX_EVENT_NOW, 0, from, to);
        GASNET_BLOCKUNTIL(answers > (size_t)i);
        memset(data, 0, SIZE);
        gex_RMA_GetBlocking(pair, data, test.next, segment_at(to, test.next), SIZE, 0);
        CHECK_PATTERN(data, SIZE, i);
    }
    test_barrier();
    for (int i = 1; i < ENDPOINTS; i++) {
        gex_Segment_Destroy(gex_EP_QuerySegment(endpoints[i]), 0);
        CHECK_EQ(gex_EP_QuerySegment(endpoints[i]), GEX_SEGMENT_INVALID);
    }
    /* Publishing withdraws the segments of the endpoints that it names, and no others. */
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, endpoints + 1, 1, 0));
    CHECK(!segment_at(1, test.next));
    CHECK(test.size == 1 || segment_at(ENDPOINTS - 1, test.next));
}

/* Once a rank has returned from publishing, all know its segment. So no barrier may follow here. */
static void publishing_is_a_barrier(void)
{
    enum { ROUNDS = 50 };
    static char memory[ROUNDS];
    gex_AM_Entry_t handler = HANDLER(PUBLISHED, on_published, REQUEST, SHORT, 1);
    test_register(&handler, 1);
    for (int size = 1; size <= ROUNDS; size++) {
        gex_Segment_t segment;
        CHECK_OK(gex_Segment_Create(&segment, test.client, memory, size, GEX_MK_HOST, 0));
        CHECK_OK(gex_EP_BindSegment(endpoints[1], segment, 0));
        CHECK_OK(gex_EP_PublishBoundSegment(test.tm, endpoints + 1, 1, 0));
        gex_AM_RequestShort1(test.tm, test.next, PUBLISHED, 0, size);
        GASNET_BLOCKUNTIL(round_published == size);
        test_barrier();
        gex_Segment_Destroy(segment, 0);
    }
}

/* Free indices descend from 255, after the fixed ones. A refused table changes nothing. */
static void tables(void)
{
    const gex_AM_Entry_t any = HANDLER(0, on_empty, REQUEST, LONG, 0);
    gex_AM_Entry_t table[256 - GEX_AM_INDEX_BASE];
    gex_EP_t endpoint;
    CHECK_OK(gex_EP_Create(&endpoint, test.client, GEX_EP_CAPABILITY_AM, 0));
    for (size_t i = 0; i < COUNT(table); i++)
        table[i] = any;
    table[2].gex_index = 254;
    CHECK_OK(gex_EP_RegisterHandlers(endpoint, table, 3));
    CHECK(table[0].gex_index == 255 && table[1].gex_index == 253 && table[2].gex_index == 254);

    gex_AM_Entry_t bad[] = {any, any, any, any, any};
    bad[0].gex_index = 254;
    bad[1].gex_index = GEX_AM_INDEX_BASE - 1;
    bad[2].gex_fnptr = NULL;
    bad[3].gex_nargs = gex_AM_MaxArgs() + 1;
    bad[4].gex_flags = GEX_FLAG_AM_SHORT;
    gex_System_SetVerboseErrors(0);
    for (size_t i = 0; i < COUNT(bad); i++)
        CHECK_EQ(gex_EP_RegisterHandlers(endpoint, (gex_AM_Entry_t[]){any, bad[i]}, 2),
                 GASNET_ERR_BAD_ARG);
    CHECK_OK(gex_EP_RegisterHandlers(endpoint, table + 3, COUNT(table) - 3));
    CHECK(table[3].gex_index == 252 && table[COUNT(table) - 1].gex_index == GEX_AM_INDEX_BASE);
    CHECK_EQ(gex_EP_RegisterHandlers(endpoint, (gex_AM_Entry_t[]){any}, 1), GASNET_ERR_RESOURCE);
}

static void set_up_calls_return_errors(void)
{
    gex_EP_t endpoint = endpoints[0];
    gex_Segment_t segment;
    CHECK_EQ(gex_EP_Create(&endpoint, test.client, 0, 0), GASNET_ERR_BAD_ARG);
    CHECK_EQ(gex_EP_BindSegment(test.ep, test.segment, 0), GASNET_ERR_BAD_ARG);
    CHECK_EQ(gex_Segment_Attach(&segment, test.tm, test.segment_size), GASNET_ERR_BAD_ARG);
    CHECK_EQ(gex_Segment_Create(&segment, test.client, NULL, 0, GEX_MK_HOST, 0),
             GASNET_ERR_BAD_ARG);
    CHECK_EQ(gex_Segment_Create(&segment, test.client, NULL, 1, (gex_MK_t)2, 0),
             GASNET_ERR_BAD_ARG);
    CHECK_EQ(gex_Segment_Create(&segment, test.client, NULL, SIZE_MAX, GEX_MK_HOST, 0),
             GASNET_ERR_RESOURCE);
    while (gex_EP_QueryIndex(endpoint) < GASNET_MAXEPS - 1)
        CHECK_OK(gex_EP_Create(&endpoint, test.client, GEX_EP_CAPABILITY_RMA, 0));
    CHECK_EQ(gex_EP_Create(&endpoint, test.client, GEX_EP_CAPABILITY_RMA, 0), GASNET_ERR_RESOURCE);
}

int main(int argc, char **argv)
{
    test_start(&argc, &argv, 2 * SIZE);
    make_endpoints();
    empty_long_needs_no_segment();
    every_pair(2 * SIZE);
    every_pair(100 * SIZE); /* new segments replace the published ones */
    publishing_is_a_barrier();
    tables();
    set_up_calls_return_errors();
    return test_finish();
}
