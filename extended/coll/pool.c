/* A rank's boards take just under 1 MiB, whose pages cost nothing until a collective needs them. */
#include "coll/pool.h"

#include <stdlib.h>

#include "core.h"

enum { BOARD_HEAD = 4096 };
_Static_assert(sizeof(struct pl_board) <= BOARD_HEAD, "a board's head fits before the next board");

static char *shared;
static atomic_uint taken = 1; /* a bit each */

/* With PL_BOARDS, the size of one rank's. */
static size_t offset_of(unsigned board)
{
    size_t offset = 0;
    for (unsigned before = 0; before < board; before++)
        offset += BOARD_HEAD + pl_board_staging(before);
    return offset;
}

void pl_board_pool_start(void)
{
    if (!pl_reference_only && pl_job.nbrhd.size > 1)
        shared = pl_share_parts(offset_of(PL_BOARDS), "collectives");
}

unsigned pl_board_take(void)
{
    for (unsigned board = 0; shared && board < PL_BOARDS; board++)
        if (!(atomic_fetch_or(&taken, 1U << board) & 1U << board))
            return board;
    return PL_NO_BOARD;
}

void pl_board_return(unsigned board)
{
    atomic_fetch_and(&taken, ~(1U << board));
}

static int compare_ranks(const void *a, const void *b)
{
    pl_rank left = *(const pl_rank *)a, right = *(const pl_rank *)b;
    return (left > right) - (left < right);
}

struct pl_board *pl_board_of(pl_rank rank, unsigned board)
{
    if (board == PL_NO_BOARD || !shared || pl_job.nbrhd.of[rank] != pl_job.nbrhd.of[pl_job.rank])
        return NULL;
    const pl_rank *members = pl_job.nbrhd.members;
    const pl_rank *found =
        bsearch(&rank, members, pl_job.nbrhd.size, sizeof *members, compare_ranks);
    return (struct pl_board *)(shared + (size_t)(found - members) * offset_of(PL_BOARDS) +
                               offset_of(board));
}
