/* Misuse of the clocks, and a client's own fatal error. */
#include "harness.h"

#include <plenum.h>

static void read_too_early(void)
{
    plenum_global_time();
}

static void watch_backward(void)
{
    plenum_clock_sync(-1);
}

static void give_up(void)
{
    gasnett_fatalerror("no more %s", "widgets");
}

int main(int argc, char **argv)
{
    const struct refusal cases[] = {
        {"unsynchronised", read_too_early, "plenum_global_time: .*Call plenum_clock_sync first"},
        {"negative", watch_backward, "plenum_clock_sync: .* -1 seconds"},
        {"fatalerror", give_up, "rank 0.*no more widgets .in give_up"},
    };
    return test_refusals(argc, argv, NULL, cases, COUNT(cases));
}
