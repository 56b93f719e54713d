/* AM-2: all that ranks print reaches the user, also what is still buffered when one rank ends the
 * job, and what the exit callbacks print. The runner counts the lines that EXPECT names. */
#include "spmd.h"

static const char LINE[] = "the quick brown fox jumps over the lazy dog";

static void on_exit_of_job(int status)
{
    printf("callback with status %d\n", status);
}

int main(int argc, char **argv)
{
    spmd_start(&argc, &argv);
    int lines = (int)test_scaled(20);
    AM_Safe(AMX_SPMDSetExitCallback(on_exit_of_job));
    if (spmd.rank == 0) {
        printf("EXPECT %d out: %s\n", lines * spmd.size, LINE);
        printf("EXPECT %d err: %s\n", lines * spmd.size, LINE);
        printf("EXPECT %d never flushed\n", spmd.size);
        printf("EXPECT %d callback with status 0\n", spmd.size);
        fflush(stdout);
    }
    for (int line = 0; line < lines; line++) {
        printf("out: %s\n", LINE);
        fflush(stdout);
        fprintf(stderr, "err: %s\n", LINE);
    }
    spmd_finish();
    puts("never flushed");
    spmd_barrier();
    if (spmd.rank == spmd.size - 1)
        AMX_SPMDExit(0);
    for (;;)
        AM_PollBlock(spmd.bundle);
}
