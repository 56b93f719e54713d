/* What every team and pair can do without communicating. Extended makes further teams. */
#include <stdlib.h>

#include "am/objects.h"
#include "job/fatal.h"
#include "job/job.h"

void pl_fail_rank(gex_TM_t tm, gex_Rank_t rank, const char *call)
{
    if (!tm)
        pl_fail_null("team", call);
    pl_fatal("%s: rank %u is out of range. The team has ranks 0 to %u.", call, rank,
             pl_team_of(tm)->size - 1);
}

struct pl_team *pl_check_team(gex_TM_t tm, const char *call)
{
    if (!tm)
        pl_fail_null("team", call);
    if (pl_team_of(tm)->is_pair)
        pl_fatal("%s: a pair from gex_TM_Pair serves point-to-point calls only. Pass a team.",
                 call);
    return pl_team_of(tm);
}

/* A pair is made once and kept, so that equal pairs compare equal. */
gex_TM_t gex_TM_Pair(gex_EP_t local_ep, gex_EP_Index_t remote_index)
{
    if (remote_index >= GASNET_MAXEPS)
        pl_fatal("%s: endpoint index %u is out of range. It may be 0 to %d.", __func__,
                 remote_index, GASNET_MAXEPS - 1);
    struct pl_team *pair = PL_VALID(local_ep)->pairs[remote_index];
    if (pair)
        return &pair->inlined;

    struct pl_team *made = pl_malloc(sizeof *made);
    *made = (struct pl_team){.inlined = {remote_index ? 0 : pl_job.size, pl_windows},
                             .rank = pl_job.rank,
                             .size = pl_job.size,
                             .remote_index = remote_index,
                             .is_pair = true,
                             .endpoint = local_ep};
    if (atomic_compare_exchange_strong(&local_ep->pairs[remote_index], &pair, made))
        return &made->inlined;
    free(made);
    return &pair->inlined;
}

gex_Client_t gex_TM_QueryClient(gex_TM_t tm)
{
    pl_check_team(tm, __func__);
    return &pl_client;
}

gex_EP_t gex_TM_QueryEP(gex_TM_t tm)
{
    return pl_check_team(tm, __func__)->endpoint;
}

gex_Flags_t gex_TM_QueryFlags(gex_TM_t tm)
{
    return pl_check_team(tm, __func__)->flags;
}

gex_Rank_t gex_TM_QueryRank(gex_TM_t tm)
{
    return pl_check_team(tm, __func__)->rank;
}

gex_Rank_t gex_TM_QuerySize(gex_TM_t tm)
{
    return pl_check_team(tm, __func__)->size;
}

void gex_TM_SetCData(gex_TM_t tm, const void *value)
{
    pl_check_team(tm, __func__)->cdata = value;
}

void *gex_TM_QueryCData(gex_TM_t tm)
{
    return (void *)pl_check_team(tm, __func__)->cdata;
}

gex_Rank_t gex_TM_TranslateRankToJobrank(gex_TM_t tm, gex_Rank_t rank)
{
    return pl_locate(tm, rank, __func__).gex_rank;
}

gex_EP_Location_t gex_TM_TranslateRankToEP(gex_TM_t tm, gex_Rank_t rank, gex_Flags_t flags)
{
    (void)flags;
    return pl_locate(tm, rank, __func__);
}

gex_Rank_t gex_TM_TranslateJobrankToRank(gex_TM_t tm, gex_Rank_t jobrank)
{
    const struct pl_team *team = pl_check_team(tm, __func__);
    pl_locate(&pl_world.inlined, jobrank, __func__);
    if (!team->members)
        return jobrank;
    /* Most teams are evenly spaced, which saves the search. */
    if (team->size > 1) {
        int64_t first = team->members[0].gex_rank, step = team->members[1].gex_rank - first;
        int64_t guess = step ? (jobrank - first) / step : -1;
        if (guess >= 0 && guess < team->size && team->members[guess].gex_rank == jobrank)
            return (gex_Rank_t)guess;
    }
    for (gex_Rank_t rank = 0; rank < team->size; rank++)
        if (team->members[rank].gex_rank == jobrank)
            return rank;
    return GEX_RANK_INVALID;
}
