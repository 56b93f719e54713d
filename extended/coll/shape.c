/* A team's shape: which members share memory, and who leads them. It takes memory for each of the
 * team's neighbourhoods, and for the members of this one. */
#include <stdlib.h>

#include "coll/engine.h"
#include "util/sparse.h"

/* So that a writer fills one part while its readers empty another. */
enum { POSTS_IN_STAGING = 4 };

static pl_rank nbrhd_of(const struct pl_collectives *team, gex_Rank_t rank)
{
    return pl_job.nbrhd.of[pl_job_rank_of(team, rank)];
}

/* A list that doubles at each power of two. */
static gex_Rank_t *append(gex_Rank_t *list, gex_Rank_t *count, gex_Rank_t rank)
{
    if (!(*count & (*count - 1)))
        list = pl_realloc(list, PL_MAX(2 * (size_t)*count, 1) * sizeof *list);
    list[(*count)++] = rank;
    return list;
}

static int compare_leaders(const void *a, const void *b, void *context)
{
    const struct pl_collectives *team = context;
    pl_rank left = nbrhd_of(team, team->leaders.ranks[*(const gex_Rank_t *)a]);
    pl_rank right = nbrhd_of(team, team->leaders.ranks[*(const gex_Rank_t *)b]);
    return (left > right) - (left < right);
}

static void sort_leaders(struct pl_collectives *team)
{
    team->by_nbrhd = pl_calloc(team->leaders.size, sizeof *team->by_nbrhd);
    for (gex_Rank_t i = 0; i < team->leaders.size; i++)
        team->by_nbrhd[i] = i;
    qsort_r(team->by_nbrhd, team->leaders.size, sizeof *team->by_nbrhd, compare_leaders, team);
}

static void find_levels(struct pl_collectives *team)
{
    struct pl_subteam *local = &team->local, *leaders = &team->leaders;
    *local = *leaders = (struct pl_subteam){.stand_in_index = PL_NO_RANK};
    gex_Rank_t *neighbours = NULL, *firsts = NULL;
    bool *seen = pl_sparse_alloc(pl_job.nbrhd.count), ascending = true;
    pl_rank own = nbrhd_of(team, team->all.index), previous = 0;
    team->contiguous = true;
    for (gex_Rank_t rank = 0; rank < team->all.size; rank++) {
        pl_rank nbrhd = nbrhd_of(team, rank);
        if (!seen[nbrhd]) {
            seen[nbrhd] = true;
            ascending &= !firsts || nbrhd > nbrhd_of(team, firsts[leaders->size - 1]);
            leaders->index = nbrhd == own ? leaders->size : leaders->index;
            firsts = append(firsts, &leaders->size, rank);
        } else if (nbrhd != previous) {
            team->contiguous = false;
        }
        if (nbrhd == own) {
            local->index = rank == team->all.index ? local->size : local->index;
            neighbours = append(neighbours, &local->size, rank);
        }
        previous = nbrhd;
    }
    pl_sparse_free(seen, pl_job.nbrhd.count);

    local->ranks = neighbours;
    if (leaders->size == team->all.size) {
        free(firsts);
        return;
    }
    leaders->ranks = pl_realloc(firsts, leaders->size * sizeof *firsts);
    if (!ascending)
        sort_leaders(team);
}

struct pl_membership pl_membership_of(const struct pl_collectives *team, gex_Rank_t rank)
{
    if (team->leaders.size == 1)
        return (struct pl_membership){0, rank};
    pl_rank nbrhd = nbrhd_of(team, rank);
    gex_Rank_t low = 0, index = 0;
    for (gex_Rank_t high = team->leaders.size; high - low > 1;) {
        gex_Rank_t middle = (low + high) / 2;
        gex_Rank_t leader = team->leaders.ranks[team->by_nbrhd ? team->by_nbrhd[middle] : middle];
        *(nbrhd_of(team, leader) <= nbrhd ? &low : &high) = middle;
    }
    gex_Rank_t group = team->by_nbrhd ? team->by_nbrhd[low] : low;
    while (group == team->leaders.index && team->local.ranks[index] != rank)
        index++;
    return (struct pl_membership){group, index};
}

void pl_collectives_open(struct pl_team *members, uint64_t id, bool oversubscribed)
{
    struct pl_collectives *team = members->attachment = pl_engine_open(id, members->rank);
    team->members = members;
    team->oversubscribed = oversubscribed;
    team->all = (struct pl_subteam){NULL, members->size, members->rank, false, 0, PL_NO_RANK};
    find_levels(team);
    team->is_open = true;
}

void pl_collectives_use_boards(struct pl_collectives *team, struct pl_board **boards,
                               size_t staging_size, uint64_t last_round)
{
    gex_Rank_t count = team->local.size;
    team->two_levels = pl_has_neighbours(team);
    team->post_size = staging_size / POSTS_IN_STAGING;
    if (count == 1) {
        free((void *)boards);
        return;
    }
    team->local.on_boards = true;
    team->neighbours = pl_calloc(count, sizeof *team->neighbours);
    for (gex_Rank_t i = 0; i < count; i++)
        team->neighbours[i] = pl_job_rank_of(team, team->local.ranks[i]);
    pl_boards_open(&team->boards, boards, count, team->local.index, staging_size, last_round);
}

void pl_collectives_close(struct pl_collectives *team)
{
    pl_actor_retire(team->streams.actor);
}

void pl_collectives_free(void *state)
{
    struct pl_collectives *team = state;
    pl_rank unread = pl_streams_close(&team->streams);
    if (unread != PL_NO_RANK)
        pl_fatal("gex_TM_Destroy: rank %u started a collective on this team that this rank did "
                 "not. All members must start the same collectives in the same order.",
                 unread);
    free((void *)team->local.ranks);
    free((void *)team->leaders.ranks);
    free(team->by_nbrhd);
    free(team->steps);
    free(team->scratch);
    free(team->neighbours);
    free((void *)team->boards.of);
    pl_team_free(team->members);
    pl_free_unshared(team);
}
