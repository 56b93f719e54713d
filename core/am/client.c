/* Starting and ending the library, and what a client may ask about the job. */
#include <fenv.h>
#include <string.h>

#include "am/budget.h"
#include "am/crosscopy.h"
#include "am/directory.h"
#include "am/dispatch.h"
#include "am/guard.h"
#include "am/mode.h"
#include "am/progress_thread.h"
#include "am/segment.h"
#include "am/sleep.h"
#include "am/wait.h"
#include "am/worker.h"
#include "library.h"
#include "util/cancel.h"

static void join_job(int *argc, char ***argv)
{
    static const struct pl_setting *settings[2];
    static struct pl_job_hooks hooks = {
        .conduit_settings = settings, .serve_until = pl_wait_at_exit, .report = pl_report};
    hooks.conduit_name = pl_library.conduit_name;
    hooks.has_network = pl_library.network != NULL;
    hooks.obeys_spawnfn = hooks.has_network && pl_library.network->obeys_spawnfn;
    settings[0] = pl_library.network ? pl_library.network->settings : NULL;
    pl_job_start(argc, argv, &hooks);
}

int gex_Client_Init(gex_Client_t *client_p, gex_EP_t *ep_p, gex_TM_t *tm_p, const char *name,
                    int *argc, char ***argv, gex_Flags_t flags)
{
    if (!client_p || !ep_p || !tm_p || !name)
        return pl_error(GASNET_ERR_BAD_ARG, "%s: only argc and argv may be null.", __func__);
    if (pl_started)
        return pl_error(GASNET_ERR_RESOURCE,
                        "%s: client %s has started the library. A process has one client.",
                        __func__, pl_client.name);

    PL_NO_CANCELLATION;
    /* Fortran reports the flags at its end, and may trap on them. PMIx and we both raise some. */
    fenv_t floating_point;
    feholdexcept(&floating_point);
    pl_locks_start();
    pl_threads_start();
    join_job(argc, argv);
    pl_client.name = memcpy(pl_malloc(strlen(name) + 1), name, strlen(name) + 1);
    pl_client.flags = flags;
    pl_reference_only = pl_setting_value(&pl_settings[PL_PLENUM_REFERENCE]);

    pl_mode_start();
    if (pl_segment_mode == PLI_SEGMENT_EVERYTHING)
        pl_guard_start();
    pl_budget_start();
    pl_waiting_start();
    pl_sleep_start();
    pl_workers_start();
    pl_dispatch_start();
    pl_directory_start();
    pl_cross_start();
    pl_endpoints_start();
    pl_library.start_extended();
    pl_progress_thread_start();
    pl_segments_agree(); /* also the barrier after which messages may come */
    fesetenv(&floating_point);
    pl_started = true;
    pl_receive_thread_start();

    *client_p = &pl_client;
    *ep_p = pl_world.endpoint;
    *tm_p = &pl_world.inlined;
    return GASNET_OK;
}

void gasnet_exit(int status)
{
    pl_job_exit(status);
}

gex_Flags_t gex_Client_QueryFlags(gex_Client_t client)
{
    return PL_VALID(client)->flags;
}

const char *gex_Client_QueryName(gex_Client_t client)
{
    return PL_VALID(client)->name;
}

void gex_Client_SetCData(gex_Client_t client, const void *value)
{
    PL_VALID(client)->cdata = value;
}

void *gex_Client_QueryCData(gex_Client_t client)
{
    return (void *)PL_VALID(client)->cdata;
}

gex_Rank_t gex_System_QueryJobRank(void)
{
    return pl_job.size ? pl_job.rank : GEX_RANK_INVALID;
}

gex_Rank_t gex_System_QueryJobSize(void)
{
    return pl_job.size;
}

static void query_group(const struct pl_group *group, gex_RankInfo_t **info_p, gex_Rank_t *count_p,
                        gex_Rank_t *index_p, const char *call)
{
    _Static_assert(sizeof(gex_RankInfo_t) == sizeof *group->members, "one is served as the other");
    pl_check_started(call);
    if (info_p)
        *info_p = (gex_RankInfo_t *)group->members;
    if (count_p)
        *count_p = group->size;
    if (index_p)
        *index_p = group->index;
}

void gex_System_QueryNbrhdInfo(gex_RankInfo_t **info_p, gex_Rank_t *count_p, gex_Rank_t *index_p)
{
    query_group(&pl_job.nbrhd, info_p, count_p, index_p, __func__);
}

void gex_System_QueryHostInfo(gex_RankInfo_t **info_p, gex_Rank_t *count_p, gex_Rank_t *index_p)
{
    query_group(&pl_job.host, info_p, count_p, index_p, __func__);
}

void gex_System_QueryMyPosition(gex_Rank_t *nbrhd_count_p, gex_Rank_t *nbrhd_p,
                                gex_Rank_t *host_count_p, gex_Rank_t *host_p)
{
    pl_check_started(__func__);
    if (nbrhd_count_p)
        *nbrhd_count_p = pl_job.nbrhd.count;
    if (nbrhd_p)
        *nbrhd_p = pl_job.nbrhd.of[pl_job.rank];
    if (host_count_p)
        *host_count_p = pl_job.host.count;
    if (host_p)
        *host_p = pl_job.host.of[pl_job.rank];
}
