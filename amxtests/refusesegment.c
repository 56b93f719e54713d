/* An operation on a segment that its owner has destroyed ends the job, and touches no memory. */
#include "harness.h"

#include <gasnet_ratomic.h>
#include <gasnet_vis.h>
#include <plenum.h>

enum { LONG = TEST_FIRST_HANDLER, SIZE = 1 << 20 };

static gex_TM_t team; /* of every rank's second endpoint */
static gex_AD_t domain;
static char *gone, *withdrawn, local[SIZE];

static void on_long(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
    FAIL("the handler ran");
}

/* Rank 1 destroys the segment of a new endpoint. Returns where that was. */
static char *publish_and_destroy(gex_EP_t *endpoint)
{
    gex_Segment_t segment;
    void *base;
    CHECK_OK(gex_EP_Create(endpoint, test.client, GEX_EP_CAPABILITY_ALL, 0));
    CHECK_OK(gex_Segment_Create(&segment, test.client, NULL, SIZE, GEX_MK_HOST, 0));
    CHECK_OK(gex_EP_BindSegment(*endpoint, segment, 0));
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, endpoint, 1, 0));
    gex_TM_t pair = gex_TM_Pair(test.ep, gex_EP_QueryIndex(*endpoint));
    CHECK_OK(gex_Segment_QueryBound(pair, 1, &base, NULL, NULL));
    if (test.rank == 1)
        gex_Segment_Destroy(segment, 0);
    return base;
}

static void prepare(void)
{
    gex_AM_Entry_t handlers[] = {HANDLER(LONG, on_long, REQUEST, LONG, 0)};
    test_register(handlers, COUNT(handlers));
    gex_EP_t second, third;
    gone = publish_and_destroy(&second);
    withdrawn = publish_and_destroy(&third);
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, &third, 1, 0));

    gex_EP_Location_t *members = test_alloc(test.size * sizeof *members);
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        members[rank] = (gex_EP_Location_t){rank, 1};
    gex_TM_Create(&team, 1, test.tm, members, test.size, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    free(members);
    gex_AD_Create(&domain, team, GEX_DT_U64, GEX_OP_ADD, GEX_FLAG_AD_FAVOR_MY_RANK);
}

static void put(void)
{
    gex_RMA_PutBlocking(team, 1, gone, local, 8, 0);
}

static void large_put(void)
{
    gex_RMA_PutBlocking(team, 1, gone, local, SIZE, 0);
}

static void get(void)
{
    gex_RMA_GetBlocking(team, local, 1, gone, 8, 0);
}

static void long_message(void)
{
    gex_AM_RequestLong0(team, 1, LONG, local, 8, gone, GEX_EVENT_NOW, 0);
}

static void atomic(void)
{
    gex_Event_Wait(gex_AD_OpNB_U64(domain, NULL, 1, gone, GEX_OP_ADD, 1, 0, 0));
}

static void flag(void)
{
    plenum_put_signal(team, 1, NULL, NULL, 0, (uint64_t *)gone, PLENUM_SIGNAL_SET, 1, 0);
}

static void strided_put(void)
{
    const ptrdiff_t backwards[] = {-32}, dense[] = {8};
    gex_VIS_StridedPutBlocking(team, 1, gone + 96, backwards, local, dense, 8, (size_t[]){4}, 1, 0);
}

static void indexed_get(void)
{
    gex_VIS_IndexedGetBlocking(team, 1, (void *[]){local}, 16, 1, 2, (void *[]){gone + 64, gone}, 8,
                               0);
}

static void put_after_withdrawal(void)
{
    gex_RMA_PutBlocking(gex_TM_Pair(test.ep, 2), 1, withdrawn, local, 8, 0);
}

#define NOWHERE " at 0x[0-9a-f]+, which lie in no segment of this rank"
/* A network that moves the bytes itself refuses the key. */
#define OR_BY_NETWORK "|remote access error|names no region"

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {
        {"put", put, "a put from rank 0 names 8 bytes" NOWHERE OR_BY_NETWORK},
        {"large_put", large_put, "a put from rank 0 names [0-9]+ bytes" NOWHERE OR_BY_NETWORK},
        {"get", get, "a get from rank 0 names 8 bytes" NOWHERE OR_BY_NETWORK},
        {"long", long_message, "a Long message from rank 0 names 8 bytes" NOWHERE OR_BY_NETWORK},
        {"atomic", atomic, "an atomic operation from rank 0 names 8 bytes" NOWHERE},
        {"flag", flag, "a signalled put from rank 0 names 8 bytes" NOWHERE},
        {"strided_put", strided_put, "a non-contiguous put from rank 0 names 104 bytes" NOWHERE},
        {"indexed_get", indexed_get, "a non-contiguous get from rank 0 names 72 bytes" NOWHERE},
        {"withdrawn", put_after_withdrawal, "endpoint 2 of rank 1 has no segment"},
    };
    return test_refusals(argc, argv, prepare, cases, COUNT(cases));
}
