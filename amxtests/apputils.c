#include "apputils.h"

#include <sys/time.h>

enum { READ = APPUTIL_HANDLER_BASE, READ_DONE, WRITE, WRITE_DONE };

static ep_t util_endpoint;
static eb_t util_bundle;
static unsigned reads_pending, writes_pending;

void checkResult(int result, const char *call, const char *file, int line)
{
    if (result != AM_OK)
        AMX_FatalErr("%s:%d: FAILED with error %d: %s", file, line, result, call);
}

void checkArguments(int argc, char **argv, int least, int most, const char *usage)
{
    if (argc - 1 >= least && argc - 1 <= most)
        return;
    fprintf(stderr, "Usage: %s %s\n", argv[0], usage);
    exit(2);
}

void AM_PollBlock(eb_t bundle)
{
    AM_Safe(AM_SetEventMask(bundle, AM_NOTEMPTY));
    AM_Safe(AM_WaitSema(bundle));
    AM_Safe(AM_Poll(bundle));
}

int64_t getCurrentTimeMicrosec(void)
{
    struct timeval now;
    gettimeofday(&now, NULL);
    return (int64_t)now.tv_sec * 1000000 + now.tv_usec;
}

void printGlobalStats(void)
{
    amx_stats_t mine, sum = AMX_initial_stats;
    amx_stats_t *all = calloc((size_t)AMX_SPMDNumProcs(), sizeof *all);
    AM_Safe(AMX_GetEndpointStatistics(util_endpoint, &mine));
    AM_Safe(AMX_SPMDAllGather(&mine, all, sizeof mine));
    for (int proc = 0; proc < AMX_SPMDNumProcs(); proc++)
        AM_Safe(AMX_AggregateStatistics(&sum, &all[proc]));
    if (AMX_SPMDMyProc() == 0)
        AMX_DumpStatistics(stdout, &sum, 1);
    fflush(stdout);
    free(all);
}

/* Each rank loads the program at its own random address, so a variable travels as its distance
 * from the start of the program. The linker defines these two. */
extern char __executable_start[], _end[];

static uint64_t distance_to(const void *variable)
{
    uintptr_t start = (uintptr_t)__executable_start, address = (uintptr_t)variable;
    if (address < start || address + sizeof(uint32_t) > (uintptr_t)_end)
        AMX_FatalErr("%p is not a static variable of the program, so other ranks cannot find it.",
                     variable);
    return address - start;
}

#define HALVES(word) (int32_t)((uint64_t)(word) >> 32), (int32_t)(uint32_t)(word)

static uintptr_t whole(int32_t high, int32_t low)
{
    return (uintptr_t)((uint64_t)(uint32_t)high << 32 | (uint32_t)low);
}

static uint32_t *variable_at(int32_t high, int32_t low)
{
    return (uint32_t *)((uintptr_t)__executable_start + whole(high, low));
}

static void on_read(void *token, int32_t high, int32_t low, int32_t dest_high, int32_t dest_low)
{
    AM_Safe(AM_Reply3(token, READ_DONE, dest_high, dest_low, (int32_t)*variable_at(high, low)));
}

static void on_read_done(void *token, int32_t dest_high, int32_t dest_low, int32_t value)
{
    (void)token;
    memcpy((void *)whole(dest_high, dest_low), &value, sizeof value);
    reads_pending--;
}

static void on_write(void *token, int32_t high, int32_t low, int32_t value)
{
    *variable_at(high, low) = (uint32_t)value;
    AM_Safe(AM_Reply0(token, WRITE_DONE));
}

static void on_write_done(void *token)
{
    (void)token;
    writes_pending--;
}

void setupUtilHandlers(ep_t endpoint, eb_t bundle)
{
    util_endpoint = endpoint;
    util_bundle = bundle;
    AM_Safe(AM_SetHandler(endpoint, READ, on_read));
    AM_Safe(AM_SetHandler(endpoint, READ_DONE, on_read_done));
    AM_Safe(AM_SetHandler(endpoint, WRITE, on_write));
    AM_Safe(AM_SetHandler(endpoint, WRITE_DONE, on_write_done));
}

void readWord(void *dest, int proc, void *variable)
{
    uint64_t distance = distance_to(variable);
    reads_pending++;
    AM_Safe(AM_Request4(util_endpoint, proc, READ, HALVES(distance), HALVES((uintptr_t)dest)));
}

void readSync(void)
{
    while (reads_pending)
        AM_PollBlock(util_bundle);
}

void writeWord(int proc, void *variable, uint32_t value)
{
    uint64_t distance = distance_to(variable);
    writes_pending++;
    AM_Safe(AM_Request3(util_endpoint, proc, WRITE, HALVES(distance), (int32_t)value));
}

void writeSync(void)
{
    while (writes_pending)
        AM_PollBlock(util_bundle);
}

uint32_t getWord(int proc, void *variable)
{
    uint32_t value = 0;
    readWord(&value, proc, variable);
    readSync();
    return value;
}

void putWord(int proc, void *variable, uint32_t value)
{
    writeWord(proc, variable, value);
    writeSync();
}
