/* AM-2: every rank floods rank 0 with numbered requests, which it answers. */
#include "spmd.h"

enum { PING = 1, PONG };

static int *expected, pings, pongs;

static void on_ping(void *token, int32_t number)
{
    int source;
    AM_Safe(AMX_GetSourceId(token, &source));
    CHECK_EQ(number, expected[source]++);
    pings++;
    AM_Safe(AM_Reply1(token, PONG, number));
}

static void on_pong(void *token, int32_t number)
{
    (void)token;
    CHECK_EQ(number, pongs++);
}

int main(int argc, char **argv)
{
    spmd_start(&argc, &argv);
    int count = (int)test_scaled(5000);
    expected = test_alloc(spmd.size * sizeof *expected);
    AM_Safe(AM_SetHandler(spmd.ep, PING, on_ping));
    AM_Safe(AM_SetHandler(spmd.ep, PONG, on_pong));
    spmd_barrier();

    for (int number = 0; number < count; number++)
        AM_Safe(AM_Request1(spmd.ep, 0, PING, number));
    SERVE_UNTIL(spmd.bundle, pongs == count);
    spmd_barrier();
    CHECK_EQ(pings, spmd.rank == 0 ? count * spmd.size : 0);
    return spmd_finish();
}
