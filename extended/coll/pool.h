/* The boards that this rank lends to its teams. */
#ifndef PL_POOL_H
#define PL_POOL_H

#include "coll/engine.h"

/* Board 0 is the first team's. The others are smaller. */
enum { PL_BOARDS = 12, PL_NO_BOARD = PL_BOARDS };

/* Collective, during start-up. */
void pl_board_pool_start(void);

/* Returns PL_NO_BOARD if none is free. Returning that changes nothing. */
unsigned pl_board_take(uint64_t team_id);
void pl_board_return(unsigned board);

struct pl_board *pl_own_board(unsigned board);

/* For pl_collectives_use_boards, once the team's local members have taken theirs. */
struct pl_board **pl_boards_of(const struct pl_collectives *team, uint64_t team_id);

static inline size_t pl_board_staging(unsigned board)
{
    return board == 0 ? 256 * 1024 : 64 * 1024;
}

#endif
