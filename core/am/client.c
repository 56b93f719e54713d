/* Starting and ending the library, and what a client may ask about the job. */
#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "am/am.h"
#include "am/hold.h"
#include "am/wait.h"
#include "job/fatal.h"
#include "job/job.h"
#include "library.h"

struct pli_client pl_client;
bool pl_reference_only;

static atomic_bool verbose_errors = true;

static void join_job(int *argc, char ***argv)
{
    static const struct pl_setting *settings[2];
    static struct pl_job_hooks hooks = {
        .conduit_settings = settings, .serve_until = pl_serve_until, .report = pl_report};
    hooks.conduit_name = pl_library.conduit_name;
    hooks.has_network = pl_library.network != NULL;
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

    /* Fortran reports the flags at its end, and may trap on them. PMIx and we both raise some. */
    fenv_t floating_point;
    feholdexcept(&floating_point);
    pl_threads_start();
    join_job(argc, argv);
    pl_client.name = memcpy(pl_malloc(strlen(name) + 1), name, strlen(name) + 1);
    pl_client.flags = flags;
    pl_reference_only = pl_setting_value(&pl_settings[PL_PLENUM_REFERENCE]);

    pl_waiting_start();
    pl_links_start();
    pl_hold_start();
    pl_segments_start();
    pl_endpoints_start();
    pl_exchange_start();
    pl_library.start_extended();
    if (pl_link_count > 1)
        pl_caretaker_start();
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

void pl_refuse_null(const char *argument, const char *call)
{
    if (!pl_started)
        pl_refuse_context(call);
    pl_fatal("%s: the %s is null. Pass one that the library has made.", call, argument);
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

int gex_System_GetVerboseErrors(void)
{
    return verbose_errors;
}

void gex_System_SetVerboseErrors(int enable)
{
    verbose_errors = enable != 0;
}

int pl_error(int code, const char *format, ...)
{
    if (verbose_errors) {
        char text[512];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        pl_warn("%s", text);
    }
    return code;
}

static const struct error {
    int code;
    const char *name, *meaning;
} errors[] = {
    {GASNET_OK, "GASNET_OK", "no error"},
    {GASNET_ERR_NOT_INIT, "GASNET_ERR_NOT_INIT", "the library has not been initialised"},
    {GASNET_ERR_RESOURCE, "GASNET_ERR_RESOURCE", "a resource is used up or unavailable"},
    {GASNET_ERR_BAD_ARG, "GASNET_ERR_BAD_ARG", "an argument is invalid"},
    {GASNET_ERR_NOT_READY, "GASNET_ERR_NOT_READY", "the operation is not complete yet"},
    {GASNET_ERR_BARRIER_MISMATCH, "GASNET_ERR_BARRIER_MISMATCH",
     "ranks named a barrier differently"},
    {-1, "unknown", "not an error code of this library"},
};

static const struct error *find_error(int code)
{
    const struct error *error = errors;
    while (error->code != code && error < errors + PL_COUNT(errors) - 1)
        error++;
    return error;
}

const char *gasnet_ErrorName(int code)
{
    return find_error(code)->name;
}

const char *gasnet_ErrorDesc(int code)
{
    return find_error(code)->meaning;
}
