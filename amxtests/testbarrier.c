/* Barriers: that they hold, that several may be in flight, and GASNet-1's names. */
#include <plenum.h>

#include "harness.h"

enum { ANONYMOUS = GASNET_BARRIERFLAG_ANONYMOUS, MISMATCH = GASNET_ERR_BARRIER_MISMATCH };

static void pass_barrier(size_t style)
{
    int result;
    switch (style % 5) {
    case 0:
        gex_Event_Wait(gex_Coll_BarrierNB(test.tm, 0));
        break;
    case 1:
        gex_Coll_BarrierBlocking(test.tm, 0);
        break;
    case 2:
        CHECK_OK(gasnet_barrier(0, GASNET_BARRIERFLAG_UNNAMED));
        break;
    case 3:
        gasnet_barrier_notify((int)style, 0);
        CHECK_OK(gasnet_barrier_wait((int)style, 0));
        break;
    default:
        gasnet_barrier_notify(0, ANONYMOUS);
        while ((result = gasnet_barrier_try(0, ANONYMOUS)) == GASNET_ERR_NOT_READY)
            continue;
        CHECK_OK(result);
    }
}

static void puts_are_visible_afterwards(void)
{
    for (size_t round = 1; round <= test_scaled(100); round++) {
        size_t offset = round % 2 * sizeof round;
        gex_RMA_PutBlocking(test.tm, test.next, test_segment_of(test.next) + offset, &round,
                            sizeof round, 0);
        pass_barrier(round);
        CHECK_EQ(*(size_t *)(test.base + offset), round);
    }
}

static void a_late_rank_holds_all_that_are_in_flight(gex_Rank_t late)
{
    gex_Event_t events[100] = {0};
    for (size_t i = 0; test.rank != late && i < COUNT(events); i++)
        events[i] = gex_Coll_BarrierNB(test.tm, 0);
    test_barrier();
    for (size_t i = 0; test.rank != late && i < COUNT(events); i++)
        CHECK_EQ(gex_Event_Test(events[i]), GASNET_ERR_NOT_READY);
    test_barrier();
    for (size_t i = 0; test.rank == late && i < COUNT(events); i++)
        events[i] = gex_Coll_BarrierNB(test.tm, 0);
    for (size_t i = 0; i < COUNT(events); i++)
        gex_Event_Wait(events[(i + test.rank * 37) % COUNT(events)]);
}

static void names_are_compared(gex_Rank_t odd_rank, int name)
{
    bool odd = test.rank == odd_rank;
    int agreed = 1, other_name = name ^ 1 << odd_rank % 31;

    CHECK_OK(gasnet_barrier(odd ? name : other_name, odd ? 0 : ANONYMOUS));
    CHECK_EQ(gasnet_barrier_result(&agreed), 0);
    CHECK_EQ(agreed, name);

    CHECK_EQ(gasnet_barrier(odd ? other_name : name, 0), test.size > 1 ? MISMATCH : GASNET_OK);
    CHECK_EQ(gasnet_barrier(name, odd ? GASNET_BARRIERFLAG_MISMATCH : ANONYMOUS), MISMATCH);

    gasnet_barrier_notify(name, 0);
    CHECK_EQ(gasnet_barrier_wait(odd ? other_name : name, 0), odd ? MISMATCH : GASNET_OK);

    gasnet_barrier_notify(other_name, ANONYMOUS);
    CHECK_OK(gasnet_barrier_wait(name, 0));
    CHECK_EQ(gasnet_barrier_result(&agreed), 1);
}

/* The library's own collective calls have no place in the order of the client's. */
static void a_barrier_may_span_the_library_s_all_gather(void)
{
    int agreed = 0;
    if (test.rank % 2)
        gasnet_barrier_notify(77, 0);
    plenum_clock_sync(0);
    if (test.rank % 2 == 0)
        gasnet_barrier_notify(77, 0);
    CHECK_OK(gasnet_barrier_wait(77, 0));
    CHECK_EQ(gasnet_barrier_result(&agreed), 0);
    CHECK_EQ(agreed, 77);
}

int main(int argc, char **argv)
{
    test_start(&argc, &argv, 2 * sizeof(size_t));
    puts_are_visible_afterwards();
    a_late_rank_holds_all_that_are_in_flight(test.size - 1);
    names_are_compared(0, 0);
    names_are_compared(test.size / 2, -1);
    names_are_compared(test.size - 1, 123456789);
    a_barrier_may_span_the_library_s_all_gather();
    return test_finish();
}
