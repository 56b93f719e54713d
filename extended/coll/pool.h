/* The boards that this rank lends to its teams. */
#ifndef PL_POOL_H
#define PL_POOL_H

#include "coll/board.h"

/* Board 0 is the first team's. The others are smaller. */
enum { PL_BOARDS = 12, PL_NO_BOARD = PL_BOARDS };

/* Collective, during start-up. */
void pl_board_pool_start(void);

/* Returns PL_NO_BOARD if none is free. Returning that changes nothing. */
unsigned pl_board_take(void);
void pl_board_return(unsigned board);

/* Null unless the rank is a neighbour. */
struct pl_board *pl_board_of(pl_rank rank, unsigned board);

static inline size_t pl_board_staging(unsigned board)
{
    return board == 0 ? 256 * 1024 : 64 * 1024;
}

#endif
