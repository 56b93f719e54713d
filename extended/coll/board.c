#include "coll/board.h"

void pl_boards_open(struct pl_boards *boards, struct pl_board *const *of, uint32_t size,
                    uint32_t index, size_t staging_size, uint64_t last_round)
{
    *boards = (struct pl_boards){
        .of = of,
        .mine = of[index],
        .size = size,
        .cell_shift = (unsigned)__builtin_ctzl(staging_size / PL_BOARD_CELLS),
        .round = last_round + 1,
        .all_passed = last_round,
    };
    atomic_store_explicit(&boards->mine->passed, last_round, memory_order_release);
}

bool pl_boards_passed(struct pl_boards *boards, uint64_t round)
{
    uint64_t least = UINT64_MAX;
    for (uint32_t member = 0; member < boards->size; member++) {
        struct pl_board *board = boards->of[member];
        uint64_t passed = atomic_load_explicit(&board->passed, memory_order_acquire);
        if (passed < round) {
            if (!atomic_load_explicit(&board->awaited, memory_order_relaxed))
                atomic_store_explicit(&board->awaited, true, memory_order_relaxed);
            boards->laggard = member;
            boards->laggard_passed = passed;
            return false;
        }
        least = PL_MIN(least, passed);
    }
    boards->all_passed = least;
    return true;
}

void *pl_boards_reserve_cells(struct pl_boards *boards, size_t size)
{
    uint32_t count = (uint32_t)((size - 1) >> boards->cell_shift) + 1;
    uint32_t first = boards->next_cell + count <= PL_BOARD_CELLS ? boards->next_cell : 0;

    uint64_t last_use = 0;
    for (uint32_t cell = first; cell < first + count; cell++)
        last_use = PL_MAX(last_use, boards->cell_used_in[cell]);
    if (last_use > boards->all_passed && !pl_boards_passed(boards, last_use))
        return NULL;

    for (uint32_t cell = first; cell < first + count; cell++)
        boards->cell_used_in[cell] = boards->round;
    boards->next_cell = first + count;
    return boards->mine->staging + ((size_t)first << boards->cell_shift);
}
