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
    WIDEST_RADIX = 8,
    /* On boards, everyone reads everyone if that is few enough posts and bytes. */
    READ_ALL_MEMBERS = 16,
    READ_ALL_BYTES = 16 * KIB,
    CROWDED_FACTOR = 4,
    LEAST_SLICE = 256,
};

void pl_plan_grow(struct pl_collectives *team)
{
    team->step_room = 2 * team->step_room + 16;
    team->steps = pl_realloc(team->steps, team->step_room * sizeof *team->steps);
}

/* The first bytes of "size" that are whole elements, at least one, and at most "most" if it can. */
PL_INLINE size_t cut(const struct pl_collectives *team, size_t size, size_t most)
{
    size_t element = team->first->op.element_size;
    return size <= most ? size : PL_MAX(most / element, 1) * element;
}

/* How much of "size" goes in one round. */
static size_t piece_of(const struct pl_collectives *team, const struct pl_circle *circle,
                       size_t size)
{
    return circle->on_boards ? cut(team, size, team->post_size) : size;
}

static gex_Rank_t radix_for(const struct pl_collectives *team, const struct pl_circle *circle)
{
    size_t size = team->first->size;
    if (size <= SHORT_MESSAGE)
        return circle->on_boards || team->crowded ? WIDEST_RADIX : WIDE_RADIX;
    if (team->crowded)
        return WIDEST_RADIX;
    /* A chain sends each byte once a rank, which pays when there are segments enough to fill it. */
    bool pipelined = team->first->kind != PL_REDUCE_TO_ALL;
    return pipelined && size / PIPELINE_SEGMENT >= 2 * (size_t)circle->size ? 1 : 2;
}

/* The root's data goes to the others' "out". */
static void broadcast(struct pl_collectives *team, const struct pl_circle *circle, gex_Rank_t root,
                      char *out, const char *data, size_t size)
{
    if (circle->size == 1)
        return;
    if (circle->on_boards) {
        size_t at = 0;
        do {
            size_t piece = PL_MIN(size - at, team->post_size);
            if (circle->index == root)
                give(team, circle, PL_NO_RANK, data + at, piece);
            else
                get(team, circle, root, out + at, piece);
            end_round(team, circle);
            at += piece;
        } while (at < size);
        return;
    }
    struct pl_tree_node node = node_in(circle, root, radix_for(team, circle));
    if (circle->index != root) {
        get(team, circle, index_at(circle, root, node.parent), out, size);
        data = out;
    }
    for (uint32_t child = node.position + 1; child < node.end; child += node.span)
        give(team, circle, index_at(circle, root, child), data, size);
}

/* Returns where this member's partial result is: in "sum", or still in "data". Operands stay in
 * the circle's order if the root is its first member. */
static const char *reduce(struct pl_collectives *team, const struct pl_circle *circle,
                          gex_Rank_t root, char *sum, const char *data, size_t size)
{
    if (circle->size == 1)
        return data;
    struct pl_tree_node node = node_in(circle, root, radix_for(team, circle));
    size_t at = 0;
    do {
        size_t piece = piece_of(team, circle, size - at);
        const char *partial = data + at;
        for (uint32_t child = node.position + 1; child < node.end; child += node.span) {
            combine(team, circle, index_at(circle, root, child), PL_AS_RIGHT, sum + at, partial,
                    piece)
                ->sole_reader = true;
            partial = sum + at;
        }
        if (circle->index != root)
            give(team, circle, index_at(circle, root, node.parent), partial, piece);
        end_round(team, circle);
        at += piece;
    } while (at < size);
    return node.position + 1 < node.end ? sum : data;
}

/* Combines one part of everyone's post, from left to right. */
PL_INLINE void fold_posts(struct pl_collectives *team, char *out, const char *mine, size_t offset,
                          size_t size)
{
    const struct pl_circle *circle = &team->local;
    gex_Rank_t next = 2;
    if (circle->index < 2) {
        enum pl_use use = circle->index ? PL_AS_LEFT : PL_AS_RIGHT;
        combine(team, circle, !circle->index, use, out + offset, mine + offset, size)->offset =
            offset;
    } else {
        get(team, circle, 0, out + offset, size)->offset = offset;
        next = 1;
    }
    for (; next < circle->size; next++)
        combine(team, circle, next, PL_AS_RIGHT, out + offset, out + offset, size)->offset = offset;
}

/* Each member reduces one slice of everyone's post, and posts the result. */
static void reduce_by_slices(struct pl_collectives *team, char *out, const char *data, size_t size)
{
    const struct pl_circle *circle = &team->local;
    size_t element = team->first->op.element_size;
    size_t slice = (size / element + circle->size - 1) / circle->size * element;
    size_t mine = PL_MIN(circle->index * slice, size), my_size = PL_MIN(slice, size - mine);

    give(team, circle, PL_NO_RANK, data, size);
    size_t first_read = team->step_count;
    fold_posts(team, out, data, mine, my_size);
    for (size_t i = first_read; i < team->step_count; i++)
        team->steps[i].sole_reader = true;
    end_round(team, circle);
    give(team, circle, PL_NO_RANK, out + mine, my_size);
    for (size_t at = 0; at < size; at += slice)
        if (at != mine)
            get(team, circle, (gex_Rank_t)(at / slice), out + at, PL_MIN(slice, size - at));
    end_round(team, circle);
}

static void reduce_and_broadcast(struct pl_collectives *team, const struct pl_circle *circle,
                                 char *out, const char *data, size_t size)
{
    reduce(team, circle, 0, out, data, size);
    broadcast(team, circle, 0, out, out, size);
}

/* The size fits in one post. */
PL_INLINE void reduce_to_all_on_boards(struct pl_collectives *team, char *out, const char *data,
                                       size_t size)
{
    const struct pl_circle *circle = &team->local;
    size_t factor = team->crowded ? CROWDED_FACTOR : 1;
    if (circle->size == 2 || (circle->size <= READ_ALL_MEMBERS * factor &&
                              circle->size * size <= READ_ALL_BYTES * factor)) {
        give(team, circle, PL_NO_RANK, data, size);
        fold_posts(team, out, data, 0, size);
        end_round(team, circle);
    } else if (size >= (size_t)circle->size * LEAST_SLICE) {
        reduce_by_slices(team, out, data, size);
    } else {
        reduce_and_broadcast(team, circle, out, data, size);
    }
}

/* A butterfly has a power of two of seats. Each of the first "extra" seats is shared by two
 * adjacent members, of whom the first takes part. */
struct butterfly {
    const struct pl_circle *circle;
    gex_Rank_t seats, extra, seat;
};

/* Partners swap and combine everything, or halves while those are long. Both keep the lower seat's
 * operand on the left, so they compute the same bits. */
static void fly(struct pl_collectives *team, const struct butterfly *butterfly, gex_Rank_t distance,
                char *out, const char *data, size_t size)
{
    if (distance == butterfly->seats)
        return;
    const struct pl_circle *circle = butterfly->circle;
    gex_Rank_t seat = butterfly->seat ^ distance, partner = seat + PL_MIN(seat, butterfly->extra);
    bool upper = butterfly->seat & distance;
    enum pl_use use = upper ? PL_AS_LEFT : PL_AS_RIGHT;

    size_t half = size > SHORT_MESSAGE ? cut(team, size, size / 2) : size;
    if (half == size || 2 * distance == butterfly->seats) {
        give(team, circle, partner, data, size);
        combine(team, circle, partner, use, out, data, size);
        fly(team, butterfly, 2 * distance, out, out, size);
        return;
    }
    size_t mine = upper ? half : 0, my_size = upper ? size - half : half;
    size_t theirs = upper ? 0 : half;
    give(team, circle, partner, data + theirs, size - my_size);
    combine(team, circle, partner, use, out + mine, data + mine, my_size);
    fly(team, butterfly, 2 * distance, out + mine, out + mine, my_size);
    give(team, circle, partner, out + mine, my_size);
    get(team, circle, partner, out + theirs, size - my_size);
}

static void reduce_to_all_on_links(struct pl_collectives *team, const struct pl_circle *circle,
                                   char *out, const char *data, size_t size)
{
    /* A tree sends fewer messages, which is what counts when ranks take turns on a core. */
    if (size > PL_SAFE_SEND || (team->crowded && circle->size > 2)) {
        reduce_and_broadcast(team, circle, out, data, size);
        return;
    }
    gex_Rank_t index = circle->index, seats = 1U << (31 - __builtin_clz(circle->size));
    gex_Rank_t extra = circle->size - seats;
    bool shares = index < 2 * extra;
    if (shares && index % 2) {
        give(team, circle, index - 1, data, size);
        get(team, circle, index - 1, out, size);
        return;
    }
    if (shares) {
        combine(team, circle, index + 1, PL_AS_RIGHT, out, data, size);
        data = out;
    }
    struct butterfly butterfly = {circle, seats, extra, shares ? index / 2 : index - extra};
    fly(team, &butterfly, 1, out, data, size);
    if (shares)
        give(team, circle, index + 1, out, size);
}

/* The two levels of one collective, as this member sees them. */
struct levels {
    struct pl_circle local, leaders;
    gex_Rank_t local_root, leading_root;
    bool leads;
};

static bool boards_suit(const struct pl_collectives *team)
{
    const struct pl_operator *op = &team->first->op;
    return team->places && op->element_size <= team->post_size &&
           (team->contiguous || !op->in_rank_order);
}

static struct levels levels_for(const struct pl_collectives *team, gex_Rank_t root)
{
    if (!boards_suit(team))
        return (struct levels){
            .local.size = 1, .leaders = team->all, .leading_root = root, .leads = true};
    struct pl_place place = team->places[root];
    struct levels levels = {team->local, team->leaders, 0, place.leader, false};
    levels.leaders.stand_in = root;
    levels.leaders.stand_in_index = place.leader;
    if (place.leader == team->leaders.index)
        levels.local_root = place.local;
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
    const struct pl_collective *collective = team->first;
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

static void plan_reduce_to_all(struct pl_collectives *team, char *out, const char *data,
                               size_t size)
{
    if (team->first->op.element_size > PL_STREAMED_ELEMENT)
        scratch(team, size);
    if (team->all.size == 1) {
        local(team, out, data, size);
    } else if (!boards_suit(team)) {
        reduce_to_all_on_links(team, &team->all, out, data, size);
    } else if (team->leaders.size == 1) {
        reduce_to_all_on_boards(team, out, data, size);
    } else {
        data = reduce(team, &team->local, 0, out, data, size);
        if (team->local.index == 0)
            reduce_to_all_on_links(team, &team->leaders, out, data, size);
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
    const struct pl_collective *collective = team->first;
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
