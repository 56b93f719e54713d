#include "coll/founding.h"

#include <stdlib.h>

#include "coll/pool.h"
#include "util/hash.h"

/* The words of which the members take maxima. */
enum { LACKS_BOARD, LAST_ROUND, TERMS };

struct founder {
    struct pl_collectives *team;
    uint64_t terms[TERMS];
    gex_Event_t event;
};

/* Only teams that live in one process at one time must differ, so 63 bits of a hash will do. */
static uint64_t id_for(const struct pl_collectives *parent, uint64_t mark)
{
    uint64_t id = pl_mix(pl_mix(pl_mix(parent->streams.actor->id) + parent->foundings) + mark);
    return id | PL_FOUNDED_ID;
}

/* A process may have several members, so none may wait before all have started. */
static void agree(struct founder *founders, size_t count, size_t terms, const char *call)
{
    for (struct founder *founder = founders; founder < founders + count; founder++) {
        struct pl_collective collective;
        pl_collective_prepare(&collective, PL_FOUNDING, &founder->team->members->inlined, call);
        collective.src = collective.dst = (char *)founder->terms;
        collective.size = terms * sizeof *founder->terms;
        pl_operator_set(&collective.op, GEX_DT_U64, sizeof *founder->terms, GEX_OP_MAX, NULL, NULL,
                        call);
        founder->event = pl_collective_start(&collective);
    }
    for (struct founder *founder = founders; founder < founders + count; founder++) {
        if (founder->event)
            pl_event_wait(founder->event, call);
        free(founder->event);
    }
}

/* A process takes one board for a team, which two of its members could not share. */
static void offer_board(struct founder *founder, uint64_t id)
{
    struct pl_collectives *team = founder->team;
    team->board_index = PL_NO_BOARD;
    if (team->local.size == 1)
        return;
    if (pl_team_find(team->members, pl_job.rank, 1) == GEX_RANK_INVALID)
        team->board_index = pl_board_take(id);
    founder->terms[LACKS_BOARD] = team->board_index == PL_NO_BOARD;
    if (team->board_index != PL_NO_BOARD)
        founder->terms[LAST_ROUND] = atomic_load(&pl_own_board(team->board_index)->passed);
}

static void take_up_boards(const struct founder *founder, uint64_t id)
{
    struct pl_collectives *team = founder->team;
    if (founder->terms[LACKS_BOARD]) {
        pl_board_return(team->board_index);
        team->board_index = PL_NO_BOARD;
    } else {
        pl_collectives_use_boards(team, pl_boards_of(team, id), pl_board_staging(1),
                                  founder->terms[LAST_ROUND]);
    }
}

void pl_found_team(struct pl_team *const *members, size_t count, struct pl_collectives *parent,
                   uint64_t mark, const char *call)
{
    uint64_t id = id_for(parent, mark);
    struct founder *founders = pl_calloc(count, sizeof *founders);
    for (size_t i = 0; i < count; i++) {
        pl_collectives_open(members[i], id, parent->oversubscribed);
        founders[i].team = pl_collectives_of(members[i]);
        founders[i].team->origin = (struct pl_team_origin){parent, parent->foundings};
        offer_board(&founders[i], id);
    }
    parent->foundings++;

    agree(founders, count, TERMS, call);
    for (size_t i = 0; i < count; i++)
        take_up_boards(&founders[i], id);
    agree(founders, count, 0, call); /* no member may post, or leave, before all have the boards */
    free(founders);
}
