/* Boards: how the neighbours in a team pass flags and data without messages.
 *
 * Each member writes its own board in shared memory, and any other may read it. All go through the
 * same rounds. In a round a member may post once, reads the posts that it needs, and passes. A post
 * stays until every member has passed its round, which bounds how far a writer runs ahead. So a
 * barrier is one round in which everyone posts nothing and reads everyone.
 *
 * Nothing here blocks, and nothing depends on the rest of the library. */
#ifndef PL_BOARD_H
#define PL_BOARD_H

#include <stdatomic.h>

#include "util/base.h"

enum { PL_BOARD_POSTS = 32, PL_BOARD_CELLS = 32, PL_POST_INLINE = 48 };

/* A small post crosses between cores as one cache line. */
struct pl_post {
    _Alignas(PL_CACHE_LINE) _Atomic uint64_t round;
    uint32_t signature;
    uint32_t offset; /* of the data, from the start of the board */
    char inline_data[PL_POST_INLINE];
};

/* Zeroed memory is a board. Its rounds never go back, even when it moves to another team. */
struct pl_board {
    _Alignas(PL_NO_SHARING) _Atomic uint64_t passed;
    atomic_bool awaited; /* a writer has no room until this member passes */
    _Alignas(PL_NO_SHARING) struct pl_post posts[PL_BOARD_POSTS];
    _Alignas(PL_NO_SHARING) char staging[]; /* PL_BOARD_CELLS cells */
};

/* One member's private view of all the boards. */
struct pl_boards {
    struct pl_board *const *of;
    struct pl_board *mine;
    uint32_t size;
    unsigned cell_shift;
    uint64_t round;
    uint64_t all_passed; /* a lower bound */
    uint32_t laggard;    /* who was in the way, when there was last no room */
    uint64_t laggard_passed;
    uint32_t next_cell;
    uint64_t cell_used_in[PL_BOARD_CELLS];
};

/* All members give the same last_round, which is at least what any of their boards has passed. The
 * staging size is a power of two. */
void pl_boards_open(struct pl_boards *boards, struct pl_board *const *of, uint32_t size,
                    uint32_t index, size_t staging_size, uint64_t last_round);

/* Whether every member has passed that round. If not, the laggard learns that it is awaited. */
bool pl_boards_passed(struct pl_boards *boards, uint64_t round);

void *pl_boards_reserve_cells(struct pl_boards *boards, size_t size);

static inline struct pl_post *pl_post_of(struct pl_board *board, uint64_t round)
{
    return &board->posts[round % PL_BOARD_POSTS];
}

/* Room for this round's post, of at most the staging size; or null for "try again". */
static inline void *pl_boards_reserve(struct pl_boards *boards, size_t size)
{
    if (boards->round > boards->all_passed + PL_BOARD_POSTS &&
        !pl_boards_passed(boards, boards->round - PL_BOARD_POSTS))
        return NULL;
    if (size > PL_POST_INLINE)
        return pl_boards_reserve_cells(boards, size);
    return pl_post_of(boards->mine, boards->round)->inline_data;
}

static inline void pl_boards_post(struct pl_boards *boards, const void *room, uint32_t signature)
{
    struct pl_post *post = pl_post_of(boards->mine, boards->round);
    post->signature = signature;
    post->offset = (uint32_t)((const char *)room - (const char *)boards->mine);
    atomic_store_explicit(&post->round, boards->round, memory_order_release);
}

/* The data that a member has posted in this round, aligned to 16; or null for "not yet". */
static inline const char *pl_boards_read(const struct pl_boards *boards, uint32_t member,
                                         uint32_t *signature)
{
    struct pl_board *board = boards->of[member];
    const struct pl_post *post = pl_post_of(board, boards->round);
    if (atomic_load_explicit(&post->round, memory_order_acquire) != boards->round)
        return NULL;
    *signature = post->signature;
    return (const char *)board + post->offset;
}

/* For data that nobody else reads. A store to each line takes it out of the writer's cache. On AMD
 * Zen, the writer refills such a line three to eight times as fast as one that both hold. */
static inline void pl_boards_discard(const char *data, size_t size)
{
    for (size_t at = 0; at < size; at += PL_CACHE_LINE)
        ((volatile char *)data)[at] = 0;
}

/* Ends the round. Returns whether a writer waits for that, and may need waking. There is no fence,
 * so the answer can be a false "no": a sleeper must look again in time. */
static inline bool pl_boards_pass(struct pl_boards *boards)
{
    struct pl_board *mine = boards->mine;
    atomic_store_explicit(&mine->passed, boards->round++, memory_order_release);
    if (pl_likely(!atomic_load_explicit(&mine->awaited, memory_order_relaxed)))
        return false;
    atomic_store_explicit(&mine->awaited, false, memory_order_relaxed);
    return true;
}

#endif
