/* Starts, attaches a segment and passes a barrier; with an argument, that is all. Then it splits
 * the job by parity, and passes that team's barrier. Rank 0 prints the least private resident bytes
 * of any rank, the least heap, and the most resident bytes. Every rank has the same for a silent
 * peer, and the least has next to nothing else. */
#include <gasnet_coll.h>

#include "../harness.h"
#include "status.h"

static size_t over_all_ranks(gex_OP_t op, uint64_t mine)
{
    uint64_t result;
    gex_Event_Wait(gex_Coll_ReduceToAllNB(test.tm, &result, &mine, GEX_DT_U64, sizeof mine, 1, op,
                                          NULL, NULL, 0));
    return result;
}

int main(int argc, char **argv)
{
    gex_TM_t half;
    CHECK_OK(gex_Client_Init(&test.client, &test.ep, &test.tm, "GROWTH", &argc, &argv, 0));
    test_identify();
    CHECK_OK(gex_Segment_Attach(&test.segment, test.tm, 1 << 20));
    gex_Event_Wait(gex_Coll_BarrierNB(test.tm, 0));
    if (argc > 1)
        return 0;

    gex_TM_Split(&half, test.tm, (int)test.rank % 2, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    CHECK_EQ(gex_TM_QueryRank(half), test.rank / 2);
    gex_Event_Wait(gex_Coll_BarrierNB(half, 0));

    size_t resident = private_bytes(), heap = test_heap_bytes();
    size_t least = over_all_ranks(GEX_OP_MIN, resident),
           most = over_all_ranks(GEX_OP_MAX, resident);
    heap = over_all_ranks(GEX_OP_MIN, heap);
    if (test.rank == 0)
        printf("%zu %zu %zu\n", least, heap, most);
    return 0;
}
