/* AM-2: a message that comes back ends the job with its cause, unless handler 0 is set. */
#include "spmd.h"

enum { SINK = 1, UNSET };

static void on_sink(void *token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
}

/* Of each rank's endpoint whose bundle nobody polls. */
static en_t neglected[2];

static void prepare(void)
{
    eb_t bundle;
    ep_t ep;
    en_t name;
    spmd_start(NULL, NULL);
    AM_Safe(AM_AllocateBundle(AM_SEQ, &bundle));
    AM_Safe(AM_AllocateEndpoint(bundle, &ep, &name));
    CHECK_EQ(spmd.size, COUNT(neglected));
    AM_Safe(AMX_SPMDAllGather(&name, neglected, sizeof name));
    AM_Safe(AM_SetHandler(spmd.ep, SINK, on_sink));
    spmd_barrier();
    if (spmd.rank != 0) {
        /* The harness's barriers serve no bundle, so this rank does, until it is told to finish. */
        test_barrier();
        spmd_barrier();
        exit(0);
    }
}

static void await_return(void)
{
    int64_t start = getCurrentTimeMicrosec();
    while (getCurrentTimeMicrosec() - start < 60000000)
        AM_Safe(AM_Poll(spmd.bundle));
    FAIL("the message never came back");
}

static void wrong_tag(void)
{
    AM_Safe(AMX_SetTranslationTag(spmd.ep, 1, 5));
    AM_Safe(AM_RequestI0(spmd.ep, 1, SINK, "x", 1));
    await_return();
}

static void no_handler(void)
{
    AM_Safe(AM_Request2(spmd.ep, 1, UNSET, 1, 2));
    await_return();
}

static void no_segment(void)
{
    AM_Safe(AM_RequestXfer0(spmd.ep, 1, 0, SINK, "x", 1));
    await_return();
}

static void finished_rank(void)
{
    spmd_barrier();
    /* Until rank 1 has left its barrier, it still runs these. */
    for (int tries = 0; tries < 60000; tries++) {
        AM_Safe(AM_RequestI0(spmd.ep, 1, SINK, "x", 1));
        AM_Safe(AM_Poll(spmd.bundle));
        test_sleep_ms(1);
    }
    FAIL("no message came back");
}

static void flood(en_t name)
{
    static char data[AM_MaxMedium()];
    int index;
    AM_Safe(AM_MapAny(spmd.ep, &index, name, 1));
    for (int sent = 0; sent < 4000; sent++)
        AM_Safe(AM_RequestI0(spmd.ep, index, SINK, data, sizeof data));
    await_return();
}

static void own_other_bundle(void)
{
    flood(neglected[0]);
}

static void on_returned(int status, op_t opcode, void *argblock)
{
    (void)opcode, (void)argblock;
    CHECK_EQ(status, ECONGESTION);
    AMX_FatalErr("handler 0 has caught the congestion");
}

static void nobody_polls(void)
{
    AM_Safe(AM_SetHandler(spmd.ep, 0, on_returned));
    flood(neglected[1]);
}

static void stack_variable(void)
{
    uint32_t word = 0;
    getWord(1, &word);
}

static void other_size(void)
{
    static char all[2][2000];
    AMX_SPMDAllGather(all[0], all, sizeof all[0]);
}

static void finish_early(void)
{
    exit(0);
}

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {
        {"tag", wrong_tag, "AM_RequestI0 to handler 1 came back from rank 1 with EBADTAG"},
        {"handler", no_handler, "AM_Request2 to handler 2 came back from rank 1 with EBADHANDLER"},
        {"segment", no_segment, "AM_RequestXfer0 .* EBADSEGOFF"},
        {"finished", finished_rank, "from rank 1 with EUNREACHABLE"},
        {"own", own_other_bundle, "from rank 0 with ECONGESTION"},
        {"unpolled", nobody_polls, "handler 0 has caught the congestion"},
        {"stack", stack_variable, "is not a static variable"},
        {"size", other_size, "AMX_SPMD.* (of 2000 bytes here|is in a gather to all)"},
        {"early", finish_early, "ank 0 returned from main without joining AMX_SPMDBarrier"},
    };
    return test_refusals(argc, argv, prepare, cases, COUNT(cases));
}
