/* A rank's boards take just under 1 MiB, whose pages cost nothing until a collective needs them. */
#include "coll/pool.h"

#include <stdlib.h>

enum { BOARD_HEAD = 4096 };
_Static_assert(sizeof(struct pl_board) <= BOARD_HEAD, "a board's head fits before the next board");

static char *shared;
/* By neighbour and board, the id of the last team that had it. */
static _Atomic uint64_t (*lent_to)[PL_BOARDS];
_Static_assert(PL_WORLD_ID == 0, "the first team's boards need no entry");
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
    if (shared)
        lent_to = pl_share(pl_job.nbrhd.size * sizeof *lent_to, "the teams' boards");
}

unsigned pl_board_take(uint64_t team_id)
{
    for (unsigned board = 0; shared && board < PL_BOARDS; board++) {
        if (!(atomic_fetch_or(&taken, 1U << board) & 1U << board)) {
            lent_to[pl_job.nbrhd.index][board] = team_id;
            return board;
        }
    }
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

static struct pl_board *board_at(size_t neighbour, unsigned board)
{
    return (struct pl_board *)(shared + neighbour * offset_of(PL_BOARDS) + offset_of(board));
}

struct pl_board *pl_own_board(unsigned board)
{
    return board_at(pl_job.nbrhd.index, board);
}

/* Another thread may have written to a neighbour's board for its last team. That is ordered through
 * the neighbour, where ThreadSanitizer cannot follow, so this shows it the thread's last pass. */
static void follow_earlier_teams(void)
{
    for (unsigned lent = taken, board = 1; board < PL_BOARDS; board++)
        if (lent & 1U << board)
            (void)atomic_load(&pl_own_board(board)->passed);
}

struct pl_board **pl_boards_of(const struct pl_collectives *team, uint64_t team_id)
{
    if (team->local.size == 1)
        return NULL;
    follow_earlier_teams();
    struct pl_board **boards = pl_calloc(team->local.size, sizeof(struct pl_board *));
    for (gex_Rank_t i = 0; i < team->local.size; i++) {
        pl_rank rank = pl_job_rank_of(team, team->local.ranks[i]);
        const pl_rank *members = pl_job.nbrhd.members;
        const pl_rank *found =
            bsearch(&rank, members, pl_job.nbrhd.size, sizeof *members, compare_ranks);
        size_t neighbour = (size_t)(found - members);
        unsigned board = 0;
        while (board < PL_BOARDS - 1 && lent_to[neighbour][board] != team_id)
            board++;
        boards[i] = board_at(neighbour, board);
    }
    return boards;
}
