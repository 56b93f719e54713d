/* AMX's SPMD calls: a job with one bundle and one endpoint on each rank. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "am/progress.h"
#include "amx/state.h"
#include "job/fatal.h"
#include "library.h"
#include "util/clock.h"
#include "util/environment.h"

void (*AMX_SPMDkillmyprocess)(int status) = pl_job_exit;

static struct pli_amx_bundle *spmd_bundle;
static void (*_Atomic exit_callback)(int status);

#define REQUIRE_STARTUP() \
    PL_AMX_REQUIRE_IN(__func__, spmd_bundle, AM_ERR_NOT_INIT, "call AMX_SPMDStartup first.")

struct member {
    en_t name;
    uint64_t job_id; /* rank 0's counts */
};

/* Ranks' tags differ, and are neither AM_NONE nor AM_ALL. */
static tag_t tag_of(uint64_t job_id, pl_rank rank)
{
    return job_id << 32 | (rank + 1);
}

static int connect_ranks(ep_t endpoint, en_t name, uint64_t *job_id)
{
    /* The job's key is secret, and programs print this. */
    struct member mine = {name, pl_now_ns()}, *all = pl_calloc(pl_job.size, sizeof *all);
    if (getentropy(&mine.job_id, sizeof mine.job_id))
        mine.job_id ^= (uint64_t)getpid() << 40;
    pl_library.all_gather(&mine, sizeof mine, all, "AMX_SPMDStartup");
    *job_id = all[0].job_id;

    int error = AM_SetNumTranslations(endpoint, (int)pl_job.size);
    for (pl_rank rank = 0; rank < pl_job.size && !error; rank++)
        error = AM_Map(endpoint, (int)rank, all[rank].name, tag_of(*job_id, rank));
    free(all);
    return error ? error : AM_SetTag(endpoint, tag_of(*job_id, pl_job.rank));
}

int AMX_SPMDStartup(int *argc, char ***argv, int network_depth, uint64_t *job_id, eb_t *bundle,
                    ep_t *endpoint)
{
    (void)network_depth;
    PL_AMX_REQUIRE_RESULT(bundle && endpoint);
    PL_AMX_REQUIRE_IN(__func__, !spmd_bundle, AM_ERR_IN_USE,
                      "the job has started. Call this once.");
    en_t name = {0};
    uint64_t id = 0;
    int error = pl_amx_init(argc, argv);
    if (!error)
        error = AM_AllocateBundle(pl_library.threaded ? AM_PAR : AM_SEQ, bundle);
    if (!error)
        error = AM_AllocateEndpoint(*bundle, endpoint, &name);
    if (!error)
        error = connect_ranks(*endpoint, name, &id);
    if (error)
        return error;
    if (job_id)
        *job_id = id;
    spmd_bundle = *bundle;
    return AM_OK;
}

int AMX_SPMDIsWorker(char **argv)
{
    (void)argv;
    return 1;
}

int AMX_SPMDMyProc(void)
{
    return pl_job.size ? (int)pl_job.rank : -1;
}

int AMX_SPMDNumProcs(void)
{
    return pl_job.size ? (int)pl_job.size : -1;
}

static void exchange(const void *mine, void *all, size_t size, const char *call)
{
    pl_amx_call.serving = spmd_bundle;
    pl_poll(); /* even a rank that need not wait runs what has been set aside */
    pl_library.all_gather(mine, size, all, call);
    pl_amx_call.serving = NULL;
}

int AMX_SPMDBarrier(void)
{
    REQUIRE_STARTUP();
    PL_AMX_REQUIRE_NO_HANDLER(__func__);
    exchange(NULL, NULL, 0, __func__);
    return AM_OK;
}

int AMX_SPMDAllGather(const void *mine, void *all, size_t size)
{
    REQUIRE_STARTUP();
    PL_AMX_REQUIRE_NO_HANDLER(__func__);
    PL_AMX_REQUIRE((mine && all) || !size, "a buffer for %zu bytes is null.", size);
    exchange(mine, all, size, __func__);
    return AM_OK;
}

/* Launchers pass their environment on to every rank. */
const char *AMX_SPMDgetenvMaster(const char *name)
{
    return name ? pl_getenv(name) : NULL;
}

int AMX_SPMDExit(int status)
{
    void (*callback)(int) = atomic_exchange(&exit_callback, NULL);
    if (callback)
        callback(status);
    AMX_SPMDkillmyprocess(status);
    pl_job_exit(status);
}

/* SIGQUIT is how a rank learns that another has ended the job. */
static void on_quit(int signal)
{
    (void)signal;
    AMX_SPMDExit(pl_job_exit_status());
}

int AMX_SPMDSetExitCallback(void (*callback)(int status))
{
    exit_callback = callback;
    if (callback)
        sigaction(SIGQUIT, &(struct sigaction){.sa_handler = on_quit}, NULL);
    return AM_OK;
}
