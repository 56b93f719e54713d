#include "spmd.h"

struct spmd spmd;

void spmd_start(int *argc, char ***argv)
{
    AM_Safe(AMX_SPMDStartup(argc, argv, 0, &spmd.job_id, &spmd.bundle, &spmd.ep));
    setupUtilHandlers(spmd.ep, spmd.bundle);
    spmd.rank = AMX_SPMDMyProc();
    spmd.size = AMX_SPMDNumProcs();
    spmd.next = (spmd.rank + 1) % spmd.size;
    spmd.previous = (spmd.rank + spmd.size - 1) % spmd.size;
    test_identify();
}

void spmd_barrier(void)
{
    AM_Safe(AMX_SPMDBarrier());
}

int spmd_finish(void)
{
    spmd_barrier();
    if (spmd.rank == 0)
        puts("PASSED");
    fflush(stdout);
    return 0;
}
