/* A team's shape: which members share memory, and who leads them. */
#include <stdlib.h>

#include "coll/engine.h"

/* So that a writer fills one part while its readers empty another. */
enum { POSTS_IN_STAGING = 4 };

/* Returns whether some members have neighbours, and all of those have boards. */
static bool find_nbrhds(struct pl_collectives *team, const struct pl_board_info *boards)
{
    struct pl_hierarchy *nbrhds = &team->nbrhds;
    uint32_t *keys = pl_calloc(team->all.size, sizeof *keys);
    for (gex_Rank_t rank = 0; rank < team->all.size; rank++)
        keys[rank] = pl_job.nbrhd.of[pl_job_rank_of(team, rank)];
    pl_hierarchy_open(nbrhds, keys, team->all.size, pl_job.nbrhd.count);
    free(keys);

    bool useful = nbrhds->group_count < team->all.size;
    for (gex_Rank_t rank = 0; rank < team->all.size; rank++)
        useful &= boards[rank].has_board || pl_group_size(nbrhds, nbrhds->of[rank].group) == 1;
    if (!useful)
        pl_hierarchy_close(nbrhds);
    return useful;
}

static void open_levels(struct pl_collectives *team, const struct pl_board_info *infos,
                        size_t staging_size)
{
    const struct pl_hierarchy *nbrhds = &team->nbrhds;
    struct pl_membership mine = nbrhds->of[team->all.index];
    const gex_Rank_t *ranks = pl_group_members(nbrhds, mine.group);
    gex_Rank_t count = pl_group_size(nbrhds, mine.group);
    team->leaders =
        (struct pl_subteam){nbrhds->leaders, nbrhds->group_count, mine.group, false, 0, PL_NO_RANK};
    team->local = (struct pl_subteam){ranks, count, mine.index, count > 1, 0, PL_NO_RANK};
    team->post_size = staging_size / POSTS_IN_STAGING;
    if (count == 1)
        return;

    struct pl_board **boards = pl_calloc(count, sizeof(struct pl_board *));
    team->neighbours = pl_calloc(count, sizeof *team->neighbours);
    uint64_t last_round = 0;
    for (gex_Rank_t i = 0; i < count; i++) {
        boards[i] = infos[ranks[i]].board;
        team->neighbours[i] = pl_job_rank_of(team, ranks[i]);
        last_round = PL_MAX(last_round, infos[ranks[i]].last_round);
    }
    pl_boards_open(&team->boards, boards, count, mine.index, staging_size, last_round);
}

void pl_collectives_open(struct pl_team *members, uint64_t id, const struct pl_board_info *boards,
                         size_t staging_size, bool oversubscribed)
{
    struct pl_collectives *team = members->attachment = pl_alloc_unshared(sizeof *team);
    team->members = members;
    team->oversubscribed = oversubscribed;
    team->all = (struct pl_subteam){NULL, members->size, members->rank, false, 0, PL_NO_RANK};
    team->leaders = team->all;
    team->two_levels = boards && find_nbrhds(team, boards);
    if (team->two_levels)
        open_levels(team, boards, staging_size);
    pl_engine_open(team, id);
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
    if (team->two_levels)
        pl_hierarchy_close(&team->nbrhds);
    free(team->steps);
    free(team->scratch);
    free(team->neighbours);
    free((void *)team->boards.of);
    free((void *)team->members->inlined.windows);
    free((void *)team->members->members);
    free(team->members);
    pl_free_unshared(team);
}
