/* A team's shape: which members share memory, and who leads them. */
#include <stdlib.h>

#include "coll/engine.h"
#include "core.h"

/* So that a writer fills one part while its readers empty another. */
enum { POSTS_IN_STAGING = 4 };

struct census {
    gex_Rank_t leader, members;
    bool lacks_board;
};

/* Fills in the places and the leaders. Returns whether some members have neighbours, and all of
 * those have boards. */
static bool find_places(struct pl_collectives *team, const struct pl_seat *seats,
                        gex_Rank_t *leaders)
{
    struct census *nbrhds = pl_calloc(pl_job.nbrhd.count, sizeof *nbrhds), *previous = NULL;
    gex_Rank_t count = 0;
    bool possible = true;
    team->contiguous = true;
    for (gex_Rank_t rank = 0; rank < team->all.size; rank++) {
        struct census *nbrhd = &nbrhds[pl_job.nbrhd.of[pl_job_rank_of(team, rank)]];
        if (!nbrhd->members)
            leaders[nbrhd->leader = count++] = rank;
        else if (nbrhd != previous)
            team->contiguous = false;
        team->places[rank] = (struct pl_place){nbrhd->leader, nbrhd->members++};
        nbrhd->lacks_board |= !seats[rank].has_board;
        possible &= nbrhd->members == 1 || !nbrhd->lacks_board;
        previous = nbrhd;
    }
    free(nbrhds);
    team->leaders.size = count;
    return possible && count < team->all.size;
}

static void open_boards(struct pl_collectives *team, const struct pl_seat *seats,
                        size_t staging_size)
{
    struct pl_place mine = team->places[team->all.index];
    gex_Rank_t count = 0;
    for (gex_Rank_t rank = 0; rank < team->all.size; rank++)
        count += team->places[rank].leader == mine.leader;

    gex_Rank_t *ranks = pl_calloc(count, sizeof *ranks);
    team->leaders.index = mine.leader;
    team->local = (struct pl_circle){ranks, count, mine.local, count > 1, 0, PL_NO_RANK};
    team->post_size = staging_size / POSTS_IN_STAGING;
    if (count == 1)
        return;

    struct pl_board **boards = pl_calloc(count, sizeof(struct pl_board *));
    team->neighbours = pl_calloc(count, sizeof *team->neighbours);
    uint64_t last_round = 0;
    for (gex_Rank_t rank = 0; rank < team->all.size; rank++) {
        struct pl_place place = team->places[rank];
        if (place.leader == mine.leader) {
            ranks[place.local] = rank;
            boards[place.local] = seats[rank].board;
            team->neighbours[place.local] = pl_job_rank_of(team, rank);
            last_round = PL_MAX(last_round, seats[rank].last_round);
        }
    }
    pl_boards_open(&team->boards, boards, count, mine.local, staging_size, last_round);
}

void pl_collectives_open(struct pl_team *members, uint64_t id, const struct pl_seat *seats,
                         size_t staging_size, bool crowded)
{
    struct pl_collectives *team = members->attachment = pl_calloc(1, sizeof *team);
    team->members = members;
    team->id = id;
    team->crowded = crowded;
    team->all = (struct pl_circle){NULL, members->size, members->rank, false, 0, PL_NO_RANK};
    team->leaders = team->all;

    gex_Rank_t *leaders = pl_calloc(members->size, sizeof *leaders);
    team->places = pl_calloc(members->size, sizeof *team->places);
    if (find_places(team, seats, leaders)) {
        team->leaders.ranks = pl_realloc(leaders, team->leaders.size * sizeof *leaders);
        open_boards(team, seats, staging_size);
    } else {
        free(leaders);
        free(team->places);
        team->places = NULL;
        team->leaders = team->all;
    }
    pl_links_open(team);
}

void pl_collectives_close(struct pl_collectives *team)
{
    pl_links_close(team);
    free(team->steps);
    free(team->scratch);
    free(team->places);
    free(team->neighbours);
    free((void *)team->boards.of);
    free((void *)team->local.ranks);
    free((void *)team->leaders.ranks);
    free(team);
}
