/* Many endpoints with overlapping segments, which are published again and again. */
#include <time.h>

#include "harness.h"

enum { ENDPOINTS = 200, SLOT = 64, ROUNDS = 2, MARGIN = 8 };

static gex_EP_t endpoints[ENDPOINTS];
static gex_Segment_t segments[ENDPOINTS];
static char memory[ENDPOINTS * SLOT];

/* Endpoint 0 has all the memory, and each other a slot that moves from round to round. */
static void bind_segment(size_t i, size_t round)
{
    char *base = memory + (i ? (i * 77 + round) % ENDPOINTS * SLOT : 0);
    CHECK_OK(gex_Segment_Create(&segments[i], test.client, base, i ? SLOT : sizeof memory,
                                GEX_MK_HOST, 0));
    CHECK_OK(gex_EP_BindSegment(endpoints[i], segments[i], 0));
}

static gex_TM_t pair_with(size_t i)
{
    return gex_TM_Pair(test.ep, gex_EP_QueryIndex(endpoints[i]));
}

static char *next_base(gex_TM_t pair)
{
    void *base = NULL;
    CHECK_OK(gex_Segment_QueryBound(pair, test.next, &base, NULL, NULL));
    return base;
}

static double least_time_of_queries(gex_TM_t pair)
{
    double least = 1e9;
    for (int repeat = 0; repeat < 5; repeat++) {
        struct timespec start, end;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        for (int i = 0; i < 1000; i++)
            next_base(pair);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        double time = (double)(end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
        least = time < least ? time : least;
    }
    return least;
}

/* A transfer depends on no segment of another endpoint, though that holds its buffer. */
static void destroy_under_a_transfer(gex_TM_t whole)
{
    static char buffer[sizeof memory];
    gex_Segment_Destroy(segments[1], 0);
    CHECK_OK(gex_Segment_Create(&segments[1], test.client, buffer, sizeof buffer, GEX_MK_HOST, 0));
    CHECK_OK(gex_EP_BindSegment(endpoints[1], segments[1], 0));
    test_barrier();
    test_fill(memory, sizeof memory, 9);
    test_barrier();
    gex_Event_t event = gex_RMA_GetNB(whole, buffer, test.next, next_base(whole), sizeof buffer, 0);
    gex_Segment_Destroy(segments[1], 0);
    gex_Event_Wait(event);
    CHECK_PATTERN(buffer, sizeof buffer, 9);
}

int main(int argc, char **argv)
{
    test_start(&argc, &argv, 1);
    for (size_t i = 0; i < ENDPOINTS; i++)
        CHECK_OK(gex_EP_Create(&endpoints[i], test.client, GEX_EP_CAPABILITY_RMA, 0));
    bind_segment(0, 0);
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, endpoints, 1, 0));
    gex_TM_t whole = pair_with(0);
    double alone = least_time_of_queries(whole);

    for (size_t round = 0; round < 1 + test_scaled(ROUNDS); round++) {
        for (size_t i = 1; i < ENDPOINTS; i++) {
            if (round)
                gex_Segment_Destroy(segments[i], 0);
            bind_segment(i, round);
        }
        CHECK_OK(gex_EP_PublishBoundSegment(test.tm, endpoints, ENDPOINTS, 0));
        for (size_t i = 1; i < ENDPOINTS; i++)
            CHECK_EQ(next_base(pair_with(i)) - next_base(whole),
                     (i * 77 + round) % ENDPOINTS * SLOT);

        /* It begins in one small segment and ends in another, so only the large one holds it. */
        char block[2 * SLOT];
        size_t at = (5 + round) % (ENDPOINTS - 3) * SLOT + 1;
        test_fill(block, sizeof block, round);
        gex_RMA_PutBlocking(whole, test.next, next_base(whole) + at, block, sizeof block, 0);
        test_barrier();
        CHECK_PATTERN(memory + at, sizeof block, round);
    }
    double among_many = least_time_of_queries(whole);
    CHECK_THAT(among_many <= MARGIN * alone,
               "finding a segment costs %.0f times as much among many", among_many / alone);
    destroy_under_a_transfer(whole);
    return test_finish();
}
