/* The harness's own barrier and data, on which every other test relies. */
#include "harness.h"

enum { ARRIVED = TEST_FIRST_HANDLER };

static unsigned arrivals, answers;

static void on_arrived(gex_Token_t token)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_IS_REQ);
    if (info.gex_is_req) {
        arrivals++;
        gex_AM_ReplyShort0(token, ARRIVED, 0);
    } else {
        answers++;
    }
}

static void barrier_waits_for_everyone(void)
{
    for (unsigned round = 1; round <= test_scaled(20); round++) {
        if (round % test.size == test.rank)
            test_sleep_ms(1);
        gex_AM_RequestShort0(test.tm, 0, ARRIVED, 0);
        GASNET_BLOCKUNTIL(answers == round);
        test_barrier();
        CHECK(test.rank != 0 || arrivals >= round * test.size);
    }
}

static void patterns_differ_by_seed_and_offset(void)
{
    char first[67], second[67];
    test_fill(first, sizeof first, 1);
    test_fill(second, sizeof second, 2);
    for (size_t size = 0; size <= sizeof first; size++)
        CHECK_PATTERN(first, size, 1);
    for (size_t at = 0; at + 16 <= sizeof first; at++)
        CHECK(memcmp(first + at, second + at, 8) != 0 &&
              memcmp(first + at, first + at + 8, 8) != 0);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {HANDLER(ARRIVED, on_arrived, REQREP, SHORT, 0)};
    test_start(&argc, &argv, 0);
    test_register(handlers, COUNT(handlers));
    barrier_waits_for_everyone();
    patterns_differ_by_seed_and_offset();
    return test_finish();
}
