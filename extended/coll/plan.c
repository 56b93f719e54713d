/* The algorithms of barriers, broadcasts and reductions. Every choice between them rests on what
 * all members know alike.
 *
 * Large blocks go a segment at a time. A step that only sends ends once its data is on the way, so
 * the segments of a rooted collective flow through its tree as a pipeline. */
#include "coll/plan.h"

enum {
    /* Up to this size a message's cost is mostly its latency, and trees are wide. */
    SHORT_MESSAGE = 8 * KIB,
    /* For boards, and for ranks that take turns on a core, where each level costs a turn. */
    MAX_RADIX = 8,
    /* On boards, everyone reads everyone if that is few enough posts and bytes. */
    READ_ALL_MEMBERS = 16,
    READ_ALL_BYTES = 16 * KIB,
    OVERSUBSCRIBED_FACTOR = 4,
    MIN_SLICE = 256,
};

void pl_plan_grow(struct pl_collectives *team)
{
    team->step_room = 2 * team->step_room + 16;
    team->steps = pl_realloc(team->steps, team->step_room * sizeof *team->steps);
}

/* The first bytes of "size" that are whole elements, at least one, and at most max if it can. */
PL_INLINE size_t cut(const struct pl_collectives *team, size_t size, size_t max)
{
    size_t element = team->current->op.element_size;
    return size <= max ? size : PL_MAX(max / element, 1) * element;
}

/* How much of "size" goes in one round. */
static size_t piece_of(const struct pl_collectives *team, const struct pl_subteam *subteam,
                       size_t size)
{
    return subteam->on_boards ? cut(team, size, team->post_size) : size;
}

static gex_Rank_t radix_for(const struct pl_collectives *team, const struct pl_subteam *subteam)
{
    size_t size = team->current->size;
    if (size <= SHORT_MESSAGE)
        return subteam->on_boards || team->oversubscribed ? MAX_RADIX : WIDE_RADIX;
    if (team->oversubscribed)
        return MAX_RADIX;
    /* A chain sends each byte once a rank, which pays when there are segments enough to fill it. */
    bool pipelined = team->current->kind != PL_REDUCE_TO_ALL;
    return pipelined && size / PIPELINE_SEGMENT >= 2 * (size_t)subteam->size ? 1 : 2;
}

/* The root's data goes to the others' "out". */
static void broadcast(struct pl_collectives *team, const struct pl_subteam *subteam,
                      gex_Rank_t root, char *out, const char *data, size_t size)
{
    if (subteam->size == 1)
        return;
    if (subteam->on_boards) {
        size_t at = 0;
        do {
            size_t piece = PL_MIN(size - at, team->post_size);
            if (subteam->index == root)
                give(team, subteam, PL_NO_RANK, data + at, piece);
            else
                get(team, subteam, root, out + at, piece);
            end_round(team, subteam);
            at += piece;
        } while (at < size);
        return;
    }
    struct pl_tree_node node = node_in(subteam, root, radix_for(team, subteam));
    if (subteam->index != root) {
        get(team, subteam, index_at(subteam, root, node.parent), out, size);
        data = out;
    }
    for (uint32_t child = node.position + 1; child < node.end; child += node.span)
        give(team, subteam, index_at(subteam, root, child), data, size);
}

/* Returns where this member's partial result is: in "sum", or still in "data". Operands stay in
 * the subteam's order if the root is its first member. */
static const char *reduce(struct pl_collectives *team, const struct pl_subteam *subteam,
                          gex_Rank_t root, char *sum, const char *data, size_t size)
{
    if (subteam->size == 1)
        return data;
    struct pl_tree_node node = node_in(subteam, root, radix_for(team, subteam));
    size_t at = 0;
    do {
        size_t piece = piece_of(team, subteam, size - at);
        const char *partial = data + at;
        for (uint32_t child = node.position + 1; child < node.end; child += node.span) {
            combine(team, subteam, index_at(subteam, root, child), PL_AS_RIGHT, sum + at, partial,
                    piece)
                ->sole_reader = true;
            partial = sum + at;
        }
        if (subteam->index != root)
            give(team, subteam, index_at(subteam, root, node.parent), partial, piece);
        end_round(team, subteam);
        at += piece;
    } while (at < size);
    return node.position + 1 < node.end ? sum : data;
}

/* Combines one part of everyone's post, from left to right. */
PL_INLINE void fold_posts(struct pl_collectives *team, char *out, const char *mine, size_t offset,
                          size_t size)
{
    const struct pl_subteam *subteam = &team->local;
    gex_Rank_t next = 2;
    if (subteam->index < 2) {
        enum pl_use use = subteam->index ? PL_AS_LEFT : PL_AS_RIGHT;
        combine(team, subteam, !subteam->index, use, out + offset, mine + offset, size)->offset =
            offset;
    } else {
        get(team, subteam, 0, out + offset, size)->offset = offset;
        next = 1;
    }
    for (; next < subteam->size; next++)
        combine(team, subteam, next, PL_AS_RIGHT, out + offset, out + offset, size)->offset =
            offset;
}

/* Each member reduces one slice of everyone's post, and posts the result. */
static void reduce_by_slices(struct pl_collectives *team, char *out, const char *data, size_t size)
{
    const struct pl_subteam *subteam = &team->local;
    size_t element = team->current->op.element_size;
    size_t slice = (size / element + subteam->size - 1) / subteam->size * element;
    size_t mine = PL_MIN(subteam->index * slice, size), my_size = PL_MIN(slice, size - mine);

    give(team, subteam, PL_NO_RANK, data, size);
    size_t first_read = team->step_count;
    fold_posts(team, out, data, mine, my_size);
    for (size_t i = first_read; i < team->step_count; i++)
        team->steps[i].sole_reader = true;
    end_round(team, subteam);
    give(team, subteam, PL_NO_RANK, out + mine, my_size);
    for (size_t at = 0; at < size; at += slice)
        if (at != mine)
            get(team, subteam, (gex_Rank_t)(at / slice), out + at, PL_MIN(slice, size - at));
    end_round(team, subteam);
}

static void reduce_and_broadcast(struct pl_collectives *team, const struct pl_subteam *subteam,
                                 char *out, const char *data, size_t size)
{
    reduce(team, subteam, 0, out, data, size);
    broadcast(team, subteam, 0, out, out, size);
}

/* The size fits in one post. */
PL_INLINE void reduce_to_all_on_boards(struct pl_collectives *team, char *out, const char *data,
                                       size_t size)
{
    const struct pl_subteam *subteam = &team->local;
    size_t factor = team->oversubscribed ? OVERSUBSCRIBED_FACTOR : 1;
    if (subteam->size == 2 || (subteam->size <= READ_ALL_MEMBERS * factor &&
                               subteam->size * size <= READ_ALL_BYTES * factor)) {
        give(team, subteam, PL_NO_RANK, data, size);
        fold_posts(team, out, data, 0, size);
        end_round(team, subteam);
    } else if (size >= (size_t)subteam->size * MIN_SLICE) {
        reduce_by_slices(team, out, data, size);
    } else {
        reduce_and_broadcast(team, subteam, out, data, size);
    }
}

/* Recursive doubling, over a power of two of positions. Each of the first "extra" positions stands
 * for two adjacent members, of whom the first takes part. */
struct butterfly {
    const struct pl_subteam *subteam;
    gex_Rank_t positions, extra, position;
};

/* Partners swap and combine everything, or halves while those are long. Both keep the lower
 * position's operand on the left, so they compute the same bits. */
static void butterfly_step(struct pl_collectives *team, const struct butterfly *butterfly,
                           gex_Rank_t distance, char *out, const char *data, size_t size)
{
    if (distance == butterfly->positions)
        return;
    const struct pl_subteam *subteam = butterfly->subteam;
    gex_Rank_t position = butterfly->position ^ distance,
               partner = position + PL_MIN(position, butterfly->extra);
    bool upper = butterfly->position & distance;
    enum pl_use use = upper ? PL_AS_LEFT : PL_AS_RIGHT;

    size_t half = size > SHORT_MESSAGE ? cut(team, size, size / 2) : size;
    if (half == size || 2 * distance == butterfly->positions) {
        give(team, subteam, partner, data, size);
        combine(team, subteam, partner, use, out, data, size);
        butterfly_step(team, butterfly, 2 * distance, out, out, size);
        return;
    }
    size_t mine = upper ? half : 0, my_size = upper ? size - half : half;
    size_t theirs = upper ? 0 : half;
    give(team, subteam, partner, data + theirs, size - my_size);
    combine(team, subteam, partner, use, out + mine, data + mine, my_size);
    butterfly_step(team, butterfly, 2 * distance, out + mine, out + mine, my_size);
    give(team, subteam, partner, out + mine, my_size);
    get(team, subteam, partner, out + theirs, size - my_size);
}

static void reduce_to_all_by_messages(struct pl_collectives *team, const struct pl_subteam *subteam,
                                      char *out, const char *data, size_t size)
{
    /* A tree sends fewer messages, which is what counts when ranks take turns on a core. */
    if (size > PL_SAFE_SEND || (team->oversubscribed && subteam->size > 2)) {
        reduce_and_broadcast(team, subteam, out, data, size);
        return;
    }
    gex_Rank_t index = subteam->index, positions = 1U << (31 - __builtin_clz(subteam->size));
    gex_Rank_t extra = subteam->size - positions;
    bool shares = index < 2 * extra;
    if (shares && index % 2) {
        give(team, subteam, index - 1, data, size);
        get(team, subteam, index - 1, out, size);
        return;
    }
    if (shares) {
        combine(team, subteam, index + 1, PL_AS_RIGHT, out, data, size);
        data = out;
    }
    struct butterfly butterfly = {subteam, positions, extra, shares ? index / 2 : index - extra};
    butterfly_step(team, &butterfly, 1, out, data, size);
    if (shares)
        give(team, subteam, index + 1, out, size);
}

/* The two levels of one collective, as this member sees them. */
struct levels {
    struct pl_subteam local, leaders;
    gex_Rank_t local_root, leading_root;
    bool leads;
};

static bool boards_suit(const struct pl_collectives *team)
{
    const struct pl_operator *op = &team->current->op;
    return team->two_levels && op->element_size <= team->post_size &&
           (team->contiguous || !op->in_rank_order);
}

static struct levels levels_for(const struct pl_collectives *team, gex_Rank_t root)
{
    if (!boards_suit(team))
        return (struct levels){
            .local.size = 1, .leaders = team->all, .leading_root = root, .leads = true};
    struct pl_membership of_root = pl_membership_of(team, root);
    struct levels levels = {team->local, team->leaders, 0, of_root.group, false};
    levels.leaders.stand_in = root;
    levels.leaders.stand_in_index = of_root.group;
    if (of_root.group == team->leaders.index)
        levels.local_root = of_root.index;
    levels.leads = team->local.index == levels.local_root;
    return levels;
}

void pl_plan_broadcast(struct pl_collectives *team, gex_Rank_t root, char *out, const char *data,
                       size_t size)
{
    struct levels levels = levels_for(team, root);
    if (team->all.index != root)
        data = out;
    if (levels.leads)
        broadcast(team, &levels.leaders, levels.leading_root, out, data, size);
    broadcast(team, &levels.local, levels.local_root, out, data, size);
    local(team, out, data, size);
}

static void plan_reduce_to_one(struct pl_collectives *team, size_t at, size_t size)
{
    const struct pl_collective *collective = team->current;
    gex_Rank_t me = team->all.index, root = collective->root;
    gex_Rank_t top = collective->op.in_rank_order ? 0 : root;
    struct levels levels = levels_for(team, top);

    char *sum = scratch(team, 2 * size) + size;
    if (me == root)
        sum = collective->dst + at;
    const char *data =
        reduce(team, &levels.local, levels.local_root, sum, collective->src + at, size);
    if (levels.leads)
        data = reduce(team, &levels.leaders, levels.leading_root, sum, data, size);

    if (me == top && me == root)
        local(team, sum, data, size);
    else if (me == top)
        give(team, &team->all, root, data, size);
    else if (me == root)
        get(team, &team->all, top, sum, size);
}

/* Without boards, a short one still has two levels, so that only leaders use the network. */
static void reduce_to_all_without_boards(struct pl_collectives *team, char *out, const char *data,
                                         size_t size)
{
    if (team->leaders.size == 1 || !pl_has_neighbours(team) || size > SHORT_MESSAGE ||
        (team->current->op.in_rank_order && !team->contiguous)) {
        reduce_to_all_by_messages(team, &team->all, out, data, size);
        return;
    }
    struct pl_subteam neighbours = team->local;
    neighbours.on_boards = false;
    data = reduce(team, &neighbours, 0, out, data, size);
    if (neighbours.index == 0)
        reduce_to_all_by_messages(team, &team->leaders, out, data, size);
    broadcast(team, &neighbours, 0, out, out, size);
}

static void plan_reduce_to_all(struct pl_collectives *team, char *out, const char *data,
                               size_t size)
{
    if (team->current->op.element_size > PL_STREAMED_ELEMENT)
        scratch(team, size);
    if (team->all.size == 1) {
        local(team, out, data, size);
    } else if (!boards_suit(team)) {
        reduce_to_all_without_boards(team, out, data, size);
    } else if (team->leaders.size == 1) {
        reduce_to_all_on_boards(team, out, data, size);
    } else {
        data = reduce(team, &team->local, 0, out, data, size);
        if (team->local.index == 0)
            reduce_to_all_by_messages(team, &team->leaders, out, data, size);
        broadcast(team, &team->local, 0, out, out, size);
    }
}

static void plan_barrier(struct pl_collectives *team)
{
    static char nothing;
    plan_reduce_to_all(team, &nothing, &nothing, 0);
}

void pl_plan(struct pl_collectives *team)
{
    const struct pl_collective *collective = team->current;
    size_t at = team->planned, size = collective->size - at;
    bool only_boards = team->leaders.size == 1 && boards_suit(team);
    team->step = team->step_count = 0;
    if (pl_unlikely(collective->barrier_before) && at == 0)
        plan_barrier(team);

    switch (collective->kind) {
    case PL_BARRIER:
    case PL_NAMED_BARRIER:
    case PL_REDUCE_TO_ALL:
        size = cut(team, size, only_boards ? team->post_size : PL_SAFE_SEND);
        plan_reduce_to_all(team, collective->dst + at, collective->src + at, size);
        break;
    case PL_BROADCAST:
        size = PL_MIN(size, only_boards ? team->post_size : PIPELINE_SEGMENT);
        pl_plan_broadcast(team, collective->root, collective->dst + at, collective->src + at, size);
        break;
    case PL_REDUCE_TO_ONE:
        size = cut(team, size, PIPELINE_SEGMENT);
        plan_reduce_to_one(team, at, size);
        break;
    case PL_FOUNDING:
        reduce_to_all_without_boards(team, collective->dst, collective->src, size);
        break;
    case PL_RELEASE_BOARD:
        if (team->local.on_boards)
            add(team, PL_DRAIN, PL_NO_RANK, 0);
        break;
    default:
        size = pl_plan_movement(team, at, size);
    }

    team->planned = at + size;
    if (pl_unlikely(collective->barrier_after) && team->planned == collective->size)
        plan_barrier(team);
}
