/* Making, using and destroying teams, and publishing segments over them. */
#include <gasnet_coll.h>

#include "harness.h"

/* Checks the members' order against what the team's collectives and puts do. */
static void check_members(gex_TM_t team, const gex_Rank_t *job_ranks, gex_Rank_t size)
{
    gex_Rank_t me = gex_TM_QueryRank(team), *gathered = test_alloc(size * sizeof *gathered);
    CHECK_EQ(gex_TM_QuerySize(team), size);
    CHECK_EQ(job_ranks[me], test.rank);
    CHECK_EQ(gex_TM_QueryEP(team), test.ep);
    gasnet_coll_gather_all(team, gathered, &test.rank, sizeof test.rank, GASNET_COLL_LOCAL);
    for (gex_Rank_t rank = 0; rank < size; rank++) {
        CHECK_EQ(gathered[rank], job_ranks[rank]);
        CHECK_EQ(gex_TM_TranslateRankToJobrank(team, rank), job_ranks[rank]);
        CHECK_EQ(gex_TM_TranslateJobrankToRank(team, job_ranks[rank]), rank);
    }
    gex_Rank_t next = me + 1 < size ? me + 1 : 0;
    CHECK_EQ(gex_RMA_GetBlockingVal(team, next, test_segment_of(job_ranks[next]), sizeof next, 0),
             job_ranks[next]);
    free(gathered);
}

static void split_orders_by_key_then_by_rank(void)
{
    gex_Rank_t *members = test_alloc(test.size * sizeof *members), size = 0;
    for (gex_Rank_t rank = test.size; rank-- > 0;)
        if (rank % 2 == test.rank % 2)
            members[size++] = rank;

    gex_TM_t reversed, copy = GEX_TM_INVALID;
    int color = (int)(test.rank % 2), key = -(int)test.rank;
    gex_Flags_t query = GEX_FLAG_TM_SCRATCH_SIZE_RECOMMENDED;
    size_t scratch_size = gex_TM_Split(&reversed, test.tm, color, key, NULL, 0, query);
    CHECK(scratch_size > 0 && scratch_size <= 1024);
    CHECK_EQ(gex_TM_Split(NULL, test.tm, color, key, NULL, 0, query), 0);
    gex_TM_Split(&reversed, test.tm, color, key, test.base + 1024, scratch_size, 0);
    check_members(reversed, members, size);

    bool joins = gex_TM_QueryRank(reversed) > 0;
    gex_TM_Split(joins ? &copy : NULL, reversed, 7, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    gex_Memvec_t scratch = {0};
    CHECK(gex_TM_Destroy(reversed, &scratch, 0));
    CHECK_EQ(scratch.gex_addr, test.base + 1024);
    CHECK_EQ(scratch.gex_len, scratch_size);
    if (joins) {
        check_members(copy, members + 1, size - 1);
        CHECK_EQ(gex_TM_TranslateJobrankToRank(copy, members[0]), GEX_RANK_INVALID);
        CHECK(!gex_TM_Destroy(copy, &scratch, 0));
    }
    free(members);
}

/* There are more teams than boards, and ranks run out of boards at different times. */
static void many_teams_come_and_go(void)
{
    gex_TM_t teams[16] = {0};
    struct random random = test_random(0);
    for (size_t round = 0; round < COUNT(teams) + test_scaled(20); round++) {
        gex_TM_t *team = &teams[round < COUNT(teams) ? round : random_below(&random, COUNT(teams))];
        if (*team)
            gex_TM_Destroy(*team, NULL, 0);
        *team = GEX_TM_INVALID;
        gex_Rank_t absent = random_below(&random, 2 * test.size);
        gex_TM_Split(test.rank == absent ? NULL : team, test.tm, 0, 0, NULL, 0,
                     GEX_FLAG_TM_NO_SCRATCH);
        for (size_t repeat = 0; *team && repeat <= round % 3; repeat++) {
            uint64_t sum, mine = round;
            gex_Event_Wait(gex_Coll_ReduceToAllNB(*team, &sum, &mine, GEX_DT_U64, sizeof sum, 1,
                                                  GEX_OP_ADD, NULL, NULL, 0));
            CHECK_EQ(sum, round * (test.size - (absent < test.size)));
        }
    }
    for (size_t i = 0; i < COUNT(teams); i++)
        if (teams[i])
            gex_TM_Destroy(teams[i], NULL, 0);
}

static void create_takes_a_list(void)
{
    gex_EP_Location_t *locations = test_alloc(test.size * sizeof *locations);
    gex_Rank_t *members = test_alloc(test.size * sizeof *members), size = 0;
    for (gex_Rank_t rank = test.size; test.rank != 1 && rank-- > 0;)
        if (rank != 1 && rank / 4 == test.rank / 4)
            members[size] = locations[size].gex_rank = rank, size++;

    gex_TM_t team = GEX_TM_INVALID;
    gex_Addr_t offset = (gex_Addr_t)512;
    gex_TM_Create(&team, 1, test.tm, locations, size, &offset, 64,
                  GEX_FLAG_TM_SYMMETRIC_SCRATCH | GEX_FLAG_SCRATCH_SEG_OFFSET);
    CHECK_EQ(team == GEX_TM_INVALID, size == 0);
    if (size) {
        gex_Memvec_t scratch;
        check_members(team, members, size);
        CHECK(gex_TM_Destroy(team, &scratch, 0));
        CHECK_EQ(scratch.gex_addr, test.everything ? offset : test.base + 512);
    }
    free(members);
    free(locations);
}

/* Rank 1 makes its calls only after the members have made, used and destroyed their teams. */
static void create_involves_only_the_members(void)
{
    enum { TEAMS = 3 };
    gex_EP_Location_t *locations = test_alloc(test.size * sizeof *locations);
    gex_Rank_t *members = test_alloc(test.size * sizeof *members), size = 0;
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        if (rank != 1)
            members[size++] = rank;

    struct random random = test_random(1);
    for (int round = 0; round < TEAMS && test.rank != 1; round++) {
        for (gex_Rank_t i = 0; i < size; i++)
            locations[i].gex_rank = members[i];
        gex_TM_t team;
        gex_TM_Create(&team, 1, test.tm, locations, size, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
        check_members(team, members, size);
        if (test.size > 1)
            CHECK_EQ(gex_TM_TranslateJobrankToRank(team, 1), GEX_RANK_INVALID);
        gex_TM_Destroy(team, NULL, 0);
        for (gex_Rank_t i = 1; i < size; i++) {
            gex_Rank_t other = random_below(&random, i + 1), moved = members[other];
            members[other] = members[i];
            members[i] = moved;
        }
    }
    test_barrier();
    for (int round = 0; round < TEAMS && test.rank == 1; round++)
        gex_TM_Create(NULL, 0, test.tm, NULL, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    free(members);
    free(locations);
}

/* Even ranks publish a second endpoint, and are members of the team twice. */
static void a_process_may_have_two_members(void)
{
    static uint64_t memory[512];
    gex_EP_t second;
    gex_Segment_t segment;
    size_t extra = test.rank % 2 == 0;
    memory[0] = 1000 + test.rank;
    CHECK_OK(gex_EP_Create(&second, test.client, GEX_EP_CAPABILITY_ALL, 0));
    CHECK_OK(gex_Segment_Create(&segment, test.client, memory, sizeof memory, GEX_MK_HOST, 0));
    CHECK_OK(gex_EP_BindSegment(second, segment, 0));
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, &second, extra, 0));

    gex_Rank_t size = test.size + (test.size + 1) / 2;
    gex_EP_Location_t *locations = test_alloc(size * sizeof *locations);
    for (gex_Rank_t i = 0; i < size; i++)
        locations[i] =
            i < test.size ? (gex_EP_Location_t){i, 0} : (gex_EP_Location_t){2 * (i - test.size), 1};
    gex_TM_t teams[2];
    gex_TM_Create(teams, 1 + extra, test.tm, locations, size, NULL, 0,
                  GEX_FLAG_TM_NO_SCRATCH | GEX_FLAG_RANK_IS_JOBRANK);

    void *remote;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(teams[0], size - 1, &remote, NULL, NULL, 0));
    CHECK_EQ(gex_RMA_GetBlockingVal(teams[0], size - 1, remote, sizeof *memory, 0),
             1000 + locations[size - 1].gex_rank);

    uint32_t ranks[2], sums[2];
    gex_Event_t events[2];
    for (size_t i = 0; i <= extra; i++) {
        CHECK_EQ(gex_TM_QueryEP(teams[i]), i ? second : test.ep);
        ranks[i] = gex_TM_QueryRank(teams[i]);
        events[i] = gex_Coll_ReduceToAllNB(teams[i], &sums[i], &ranks[i], GEX_DT_U32, sizeof *sums,
                                           1, GEX_OP_ADD, NULL, NULL, 0);
    }
    gex_Event_WaitAll(events, 1 + extra, 0);
    for (size_t i = 0; i <= extra; i++) {
        CHECK_EQ(sums[i], size * (size - 1) / 2);
        gex_TM_Destroy(teams[i], NULL, 0);
    }
    free(locations);
}

int main(int argc, char **argv)
{
    test_start(&argc, &argv, 2048);
    *(gex_Rank_t *)test.base = test.rank;
    test_barrier();
    split_orders_by_key_then_by_rank();
    many_teams_come_and_go();
    create_takes_a_list();
    create_involves_only_the_members();
    a_process_may_have_two_members();
    return test_finish();
}
