/* The steps from which algorithms are built. Each function appends to the team's schedule. */
#ifndef PL_PLAN_H
#define PL_PLAN_H

#include <stdlib.h>

#include "coll/engine.h"

enum { KIB = 1024, PIPELINE_SEGMENT = 64 * KIB, WIDE_RADIX = 4 };

void pl_plan_grow(struct pl_collectives *team);
void pl_plan_broadcast(struct pl_collectives *team, gex_Rank_t root, char *out, const char *data,
                       size_t size);

/* Plans the start of "size" bytes at that offset of each block, and returns how many. */
size_t pl_plan_movement(struct pl_collectives *team, size_t at, size_t size);

PL_INLINE struct pl_step *add(struct pl_collectives *team, enum pl_action action, gex_Rank_t peer,
                              size_t size)
{
    if (pl_unlikely(team->step_count == team->step_room))
        pl_plan_grow(team);
    struct pl_step *step = &team->steps[team->step_count++];
    *step = (struct pl_step){.action = action, .count = 1, .peer = peer, .size = size};
    return step;
}

/* A plan asks at most once, since the memory may move. */
static inline char *scratch(struct pl_collectives *team, size_t size)
{
    if (size >= team->scratch_size) {
        free(team->scratch);
        team->scratch = pl_malloc(team->scratch_size = size + 1);
    }
    return team->scratch;
}

static inline gex_Rank_t rank_at(const struct pl_subteam *subteam, gex_Rank_t index)
{
    if (index == subteam->stand_in_index)
        return subteam->stand_in;
    return subteam->ranks ? subteam->ranks[index] : index;
}

static inline void local(struct pl_collectives *team, char *out, const char *data, size_t size)
{
    if (out != data && size) {
        struct pl_step *step = add(team, PL_LOCAL, PL_NO_RANK, size);
        step->data = data;
        step->out = out;
    }
}

/* On boards, "to" may be PL_NO_RANK for everyone. */
PL_INLINE struct pl_step *give(struct pl_collectives *team, const struct pl_subteam *subteam,
                               gex_Rank_t to, const char *data, size_t size)
{
    struct pl_step *step = subteam->on_boards ? add(team, PL_POST, to, size)
                                              : add(team, PL_SEND, rank_at(subteam, to), size);
    step->data = data;
    return step;
}

PL_INLINE struct pl_step *get(struct pl_collectives *team, const struct pl_subteam *subteam,
                              gex_Rank_t from, char *out, size_t size)
{
    struct pl_step *step = subteam->on_boards ? add(team, PL_READ, from, size)
                                              : add(team, PL_RECEIVE, rank_at(subteam, from), size);
    step->out = out;
    step->sole_reader = subteam->size == 2;
    return step;
}

/* Elements that are too large to combine as they arrive land at the start of the scratch. */
PL_INLINE struct pl_step *combine(struct pl_collectives *team, const struct pl_subteam *subteam,
                                  gex_Rank_t from, enum pl_use use, char *out, const char *other,
                                  size_t size)
{
    struct pl_step *step = get(team, subteam, from, out, size);
    if (!subteam->on_boards && size && team->current->op.element_size > PL_STREAMED_ELEMENT) {
        step->out = team->scratch;
        step = add(team, PL_LOCAL, PL_NO_RANK, size);
        step->data = team->scratch;
        step->out = out;
    }
    step->use = use;
    step->other = other;
    return step;
}

PL_INLINE void end_round(struct pl_collectives *team, const struct pl_subteam *subteam)
{
    if (subteam->on_boards)
        add(team, PL_PASS, PL_NO_RANK, 0);
}

/* Trees are rotated so that the root is at position 0. */
static inline struct pl_tree_node node_in(const struct pl_subteam *subteam, gex_Rank_t root,
                                          gex_Rank_t radix)
{
    return pl_tree_node(subteam->size, radix,
                        (subteam->index + subteam->size - root) % subteam->size);
}

static inline gex_Rank_t index_at(const struct pl_subteam *subteam, gex_Rank_t root,
                                  uint32_t position)
{
    return (root + position) % subteam->size;
}

#endif
