/* Scatter, gather, all-gather and all-to-all. They differ only in who has a block for whom. */
#include "coll/plan.h"

#include <string.h>

enum {
    SHORT_BLOCK = KIB,
    ALL_TO_ALL_BATCH = 8,
    /* Beyond this, an all-gather in which each member reads every board touches too many pages. */
    MOST_MUTUAL_READERS = 64,
    /* Forwarding sends a block about log2(members) / 2 times, and saves all but log2 of the peers.
     */
    FORWARDED_BLOCK = 256,
    MOST_DIRECT_MEMBERS = 2 * ALL_TO_ALL_BATCH,
};

static bool spreads(enum pl_kind kind)
{
    return kind == PL_SCATTER || kind == PL_ALL_TO_ALL;
}

static bool flows(const struct pl_collective *collective, gex_Rank_t from, gex_Rank_t to)
{
    return (collective->kind != PL_SCATTER || from == collective->root) &&
           (collective->kind != PL_GATHER || to == collective->root);
}

static const char *block_for(const struct pl_collective *collective, gex_Rank_t to)
{
    return collective->src + (spreads(collective->kind) ? to * collective->size : 0);
}

static char *block_from(const struct pl_collective *collective, gex_Rank_t from)
{
    return collective->dst + (collective->kind == PL_SCATTER ? 0 : from * collective->size);
}

static void move_on_boards(struct pl_collectives *team, size_t at, size_t size)
{
    const struct pl_collective *collective = team->current;
    const struct pl_subteam *subteam = &team->local;
    bool spread = spreads(collective->kind);
    if (flows(collective, subteam->index, collective->root)) {
        struct pl_step *step = give(team, subteam, PL_NO_RANK, collective->src + at, size);
        step->count = spread ? subteam->size : 1;
        step->offset = collective->size;
    }
    for (gex_Rank_t from = 0; from < subteam->size; from++) {
        if (!flows(collective, from, subteam->index))
            continue;
        char *out = block_from(collective, from) + at;
        if (from == subteam->index) {
            local(team, out, block_for(collective, from) + at, size);
            continue;
        }
        struct pl_step *step = get(team, subteam, from, out, size);
        step->offset = spread ? subteam->index * size : 0;
        step->sole_reader |= collective->kind != PL_ALL_GATHER;
    }
    end_round(team, subteam);
}

static void move_directly(struct pl_collectives *team, size_t at, size_t size)
{
    const struct pl_collective *collective = team->current;
    const struct pl_subteam *all = &team->all;
    gex_Rank_t me = all->index, count = all->size;

    /* The root says when it is ready. Otherwise every rank could fill a stream's window in its
     * memory. */
    if (collective->kind == PL_GATHER && at == 0 && count > WIDE_RADIX)
        pl_plan_broadcast(team, collective->root, collective->dst, collective->dst, 0);
    for (gex_Rank_t first = 1; first < count; first += ALL_TO_ALL_BATCH) {
        gex_Rank_t end = PL_MIN(count, first + ALL_TO_ALL_BATCH);
        for (gex_Rank_t shift = first; shift < end; shift++) {
            gex_Rank_t to = (me + shift) % count;
            if (flows(collective, me, to))
                give(team, all, to, block_for(collective, to) + at, size);
        }
        for (gex_Rank_t shift = first; shift < end; shift++) {
            gex_Rank_t from = (me + count - shift) % count;
            if (flows(collective, from, me))
                get(team, all, from, block_from(collective, from) + at, size);
        }
    }
    if (flows(collective, me, me))
        local(team, block_from(collective, me) + at, block_for(collective, me) + at, size);
}

/* Each member keeps its subtree's blocks in tree order, which the root rotates to rank order. */
static void move_by_tree(struct pl_collectives *team)
{
    const struct pl_collective *collective = team->current;
    const struct pl_subteam *all = &team->all;
    gex_Rank_t root = collective->root;
    struct pl_tree_node node = node_in(all, root, WIDE_RADIX);
    size_t block = collective->size, size = (node.end - node.position) * block;
    size_t before_root = root * block, from_root = all->size * block - before_root;
    char *blocks = scratch(team, size);
    bool down = collective->kind == PL_SCATTER, is_root = all->index == root;

    if (!down) {
        local(team, blocks, collective->src, block);
    } else if (is_root) {
        local(team, blocks, collective->src + before_root, from_root);
        local(team, blocks + from_root, collective->src, before_root);
    } else {
        get(team, all, index_at(all, root, node.parent), blocks, size);
    }
    for (uint32_t child = node.position + 1; child < node.end; child += node.span) {
        char *part = blocks + (child - node.position) * block;
        size_t part_size = PL_MIN(node.span, node.end - child) * block;
        if (down)
            give(team, all, index_at(all, root, child), part, part_size);
        else
            get(team, all, index_at(all, root, child), part, part_size);
    }
    if (down) {
        local(team, collective->dst, blocks, block);
    } else if (is_root) {
        local(team, collective->dst + before_root, blocks, from_root);
        local(team, collective->dst, blocks + from_root, before_root);
    } else {
        give(team, all, index_at(all, root, node.parent), blocks, size);
    }
    if (collective->kind == PL_ALL_GATHER)
        pl_plan_broadcast(team, root, collective->dst, collective->dst, all->size * block);
}

/* Bruck's all-to-all. The block for the member "way" places ahead makes one hop for each bit of
 * that number, from the lowest. Between hops it rests where a block that has come so far will end.
 */
void pl_repack(const struct pl_collectives *team, const struct pl_step *step)
{
    const struct pl_collective *collective = team->current;
    size_t me = team->all.index, count = team->all.size, hop = step->offset, at = 0;
    for (size_t way = hop; way < count; way = (way + 1) | hop, at += collective->size) {
        char *rest = block_from(collective, (me + count - way) % count);
        if (step->action == PL_UNPACK)
            memcpy(rest, step->data + at, collective->size);
        else
            memcpy(step->out + at,
                   way & (hop - 1) ? rest : block_for(collective, (me + way) % count),
                   collective->size);
    }
}

static void move_by_forwarding(struct pl_collectives *team)
{
    const struct pl_collective *collective = team->current;
    const struct pl_subteam *all = &team->all;
    gex_Rank_t me = all->index, count = all->size;
    char *parcel = scratch(team, count / 2 * collective->size);
    for (gex_Rank_t hop = 1; hop < count; hop *= 2) {
        gex_Rank_t left_over = count % (2 * hop);
        size_t size =
            ((count - left_over) / 2 + left_over - PL_MIN(left_over, hop)) * collective->size;
        struct pl_step *step = add(team, PL_PACK, PL_NO_RANK, size);
        step->offset = hop;
        step->out = parcel;
        for (size_t at = 0; at < size; at += PL_SAFE_SEND) {
            size_t piece = PL_MIN(size - at, PL_SAFE_SEND);
            give(team, all, (me + hop) % count, parcel + at, piece);
            get(team, all, (me + count - hop) % count, parcel + at, piece);
        }
        step = add(team, PL_UNPACK, PL_NO_RANK, size);
        step->offset = hop;
        step->data = parcel;
    }
    local(team, block_from(collective, me), block_for(collective, me), collective->size);
}

size_t pl_plan_movement(struct pl_collectives *team, size_t at, size_t size)
{
    const struct pl_collective *collective = team->current;
    gex_Rank_t count = team->all.size;
    bool is_short = collective->size <= SHORT_BLOCK;
    if (team->local.on_boards && team->leaders.size == 1 && count <= team->post_size &&
        !(collective->kind == PL_ALL_GATHER && is_short && count > MOST_MUTUAL_READERS)) {
        size = PL_MIN(size, team->post_size / (spreads(collective->kind) ? count : 1));
        move_on_boards(team, at, size);
    } else if (is_short && collective->kind != PL_ALL_TO_ALL && count > WIDE_RADIX) {
        move_by_tree(team);
    } else if (collective->kind == PL_ALL_TO_ALL && collective->size <= FORWARDED_BLOCK &&
               count > MOST_DIRECT_MEMBERS) {
        move_by_forwarding(team);
    } else {
        size = PL_MIN(size, PIPELINE_SEGMENT);
        move_directly(team, at, size);
    }
    return size;
}
