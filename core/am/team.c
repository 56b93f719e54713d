/* What every team and pair can do without communicating. Extended makes further teams. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "am/objects.h"
#include "job/fatal.h"
#include "job/job.h"
#include "util/sparse.h"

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

static bool is_evenly_spaced(const gex_EP_Location_t *members, gex_Rank_t size, gex_Rank_t stride)
{
    for (gex_Rank_t rank = 1; rank < size; rank++)
        if (members[rank].gex_rank - members[rank - 1].gex_rank != stride ||
            members[rank].gex_ep_index != members->gex_ep_index)
            return false;
    return stride != 0;
}

static int compare_members(const void *a, const void *b, void *list)
{
    const gex_EP_Location_t *members = list;
    gex_Rank_t left = *(const gex_Rank_t *)a, right = *(const gex_Rank_t *)b;
    if (members[left].gex_rank != members[right].gex_rank)
        return members[left].gex_rank < members[right].gex_rank ? -1 : 1;
    return (left > right) - (left < right);
}

static void keep_list(struct pl_team *team, const gex_EP_Location_t *members)
{
    size_t bytes = team->size * sizeof *members;
    gex_EP_Location_t *list = memcpy(pl_malloc(bytes), members, bytes);
    gex_Rank_t *index = pl_calloc(team->size, sizeof *index);
    for (gex_Rank_t rank = 0; rank < team->size; rank++)
        index[rank] = rank;
    qsort_r(index, team->size, sizeof *index, compare_members, list);
    team->members = list;
    team->by_job_rank = index;
}

static bool is_mapped(gex_EP_Location_t member)
{
    return member.gex_ep_index == 0 &&
           pl_job.nbrhd.of[member.gex_rank] == pl_job.nbrhd.of[pl_job.rank];
}

/* The table ends with the last neighbour, and only neighbours' pages of it are touched. */
static struct pli_team windows_for(const gex_EP_Location_t *members, gex_Rank_t count)
{
    while (count && !is_mapped(members[count - 1]))
        count--;
    struct pli_window *windows = pl_sparse_alloc(count * sizeof *windows);
    for (gex_Rank_t rank = 0; rank < count; rank++)
        if (is_mapped(members[rank]))
            windows[rank] = pl_windows[members[rank].gex_rank];
    return (struct pli_team){.window_count = count, .windows = windows};
}

/* Those of endpoints that may yet get device memory, as the first never does. */
static struct pl_team *teams_with_windows;
static pthread_mutex_t windows_lock = PTHREAD_MUTEX_INITIALIZER;

static bool may_have_to_close_windows(const struct pl_team *team)
{
    return team->endpoint && team->endpoint->index && team->windows_allocated;
}

static struct pl_team *watch_windows(struct pl_team *team)
{
    team->windows_allocated = team->inlined.window_count;
    if (may_have_to_close_windows(team)) {
        pthread_mutex_lock(&windows_lock);
        team->next_with_windows = teams_with_windows;
        teams_with_windows = team;
        if (team->endpoint->kind)
            team->inlined.window_count = 0;
        pthread_mutex_unlock(&windows_lock);
    }
    return team;
}

static void forget_windows(const struct pl_team *team)
{
    if (!may_have_to_close_windows(team))
        return;
    pthread_mutex_lock(&windows_lock);
    struct pl_team **at = &teams_with_windows;
    while (*at != team)
        at = &(*at)->next_with_windows;
    *at = team->next_with_windows;
    pthread_mutex_unlock(&windows_lock);
}

void pl_close_windows(const struct pli_endpoint *endpoint)
{
    pthread_mutex_lock(&windows_lock);
    for (struct pl_team *team = teams_with_windows; team; team = team->next_with_windows)
        if (team->endpoint == endpoint)
            team->inlined.window_count = 0;
    pthread_mutex_unlock(&windows_lock);
}

struct pl_team *pl_team_new(const gex_EP_Location_t *members, gex_Rank_t size, gex_Rank_t rank,
                            gex_Flags_t flags)
{
    struct pl_team *team = pl_malloc(sizeof *team);
    *team = (struct pl_team){.inlined = windows_for(members, size),
                             .rank = rank,
                             .size = size,
                             .first = members->gex_rank,
                             .stride = size > 1 ? members[1].gex_rank - members->gex_rank : 1,
                             .remote_index = members->gex_ep_index,
                             .endpoint = pl_endpoints[members[rank].gex_ep_index],
                             .flags = flags};
    if (!is_evenly_spaced(members, size, team->stride))
        keep_list(team, members);
    return watch_windows(team);
}

void pl_team_free(struct pl_team *team)
{
    forget_windows(team);
    pl_sparse_free(team->inlined.windows, team->windows_allocated * sizeof(struct pli_window));
    free((void *)team->members);
    free((void *)team->by_job_rank);
    free(team);
}

gex_Rank_t pl_team_find(const struct pl_team *team, pl_rank job_rank, gex_Rank_t skipped)
{
    if (!team->members) {
        gex_Rank_t rank = (gex_Rank_t)((int32_t)(job_rank - team->first) / (int32_t)team->stride);
        return !skipped && rank < team->size && pl_member(team, rank).gex_rank == job_rank
                   ? rank
                   : GEX_RANK_INVALID;
    }
    gex_Rank_t at = 0;
    for (gex_Rank_t end = team->size; at < end;) {
        gex_Rank_t middle = (at + end) / 2;
        if (team->members[team->by_job_rank[middle]].gex_rank < job_rank)
            at = middle + 1;
        else
            end = middle;
    }
    at += skipped;
    return at < team->size && team->members[team->by_job_rank[at]].gex_rank == job_rank
               ? team->by_job_rank[at]
               : GEX_RANK_INVALID;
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
                             .stride = 1,
                             .remote_index = remote_index,
                             .is_pair = true,
                             .endpoint = local_ep};
    if (atomic_compare_exchange_strong(&local_ep->pairs[remote_index], &pair, watch_windows(made)))
        return &made->inlined;
    forget_windows(made);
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
    return pl_team_find(team, jobrank, 0);
}
