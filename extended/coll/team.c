/* Making and destroying teams. */
#include <stdlib.h>

#include "coll/founding.h"
#include "coll/pool.h"
#include "util/hash.h"
#include "util/sparse.h"

/* No scratch is needed, but the specification forbids a size of 0. */
enum { SCRATCH_SIZE = 64 };

#define SIZE_QUERY (GEX_FLAG_TM_SCRATCH_SIZE_MIN | GEX_FLAG_TM_SCRATCH_SIZE_RECOMMENDED)

/* What each member of the parent brings to a split. Among one color, its rank replaces that. */
struct wish {
    union {
        int32_t color; /* -1 to join none */
        gex_Rank_t parent_rank;
    };
    int32_t key;
};

static int compare_wishes(const void *a, const void *b)
{
    const struct wish *left = a, *right = b;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return left->parent_rank < right->parent_rank ? -1 : left->parent_rank > right->parent_rank;
}

/* Moves the wishes of that color to the front, in the new team's order, and returns how many. */
static gex_Rank_t select_color(struct wish *wishes, gex_Rank_t count, int color)
{
    gex_Rank_t size = 0;
    bool is_sorted = true;
    for (gex_Rank_t rank = 0; rank < count; rank++) {
        if (wishes[rank].color != color)
            continue;
        is_sorted &= !size || wishes[size - 1].key <= wishes[rank].key;
        wishes[size++] = (struct wish){.parent_rank = rank, .key = wishes[rank].key};
    }
    if (!is_sorted)
        qsort(wishes, size, sizeof *wishes, compare_wishes);
    return size;
}

static struct pl_team *team_of_color(const struct pl_team *parent, struct wish *wishes, int color,
                                     gex_Flags_t flags)
{
    gex_Rank_t size = select_color(wishes, parent->size, color), rank = 0;
    gex_EP_Location_t *members = pl_sparse_alloc(size * sizeof *members);
    for (gex_Rank_t i = 0; i < size; i++) {
        members[i] = pl_member(parent, wishes[i].parent_rank);
        if (wishes[i].parent_rank == parent->rank)
            rank = i;
    }
    struct pl_team *team = pl_team_new(members, size, rank, flags);
    pl_sparse_free(members, size * sizeof *members);
    return team;
}

size_t gex_TM_Split(gex_TM_t *new_tm_p, gex_TM_t parent, int color, int key, void *scratch,
                    size_t scratch_size, gex_Flags_t flags)
{
    pl_check_may_block(__func__);
    const struct pl_team *old = pl_check_team(parent, __func__);
    if (flags & SIZE_QUERY)
        return new_tm_p ? SCRATCH_SIZE : 0;
    if (new_tm_p && color < 0)
        pl_fatal("%s: the color is %d, but must not be negative. To join no team, pass a null "
                 "new_tm_p.",
                 __func__, color);

    struct wish mine = {.color = new_tm_p ? color : -1, .key = key};
    struct wish *wishes = pl_team_all_gather(parent, &mine, sizeof mine, __func__);
    struct pl_team *team = new_tm_p ? team_of_color(old, wishes, color, flags) : NULL;
    pl_sparse_free(wishes, old->size * sizeof mine);
    pl_found_team(&team, team != NULL, pl_collectives_of(old), (uint64_t)color, __func__);
    if (new_tm_p) {
        if (!(flags & GEX_FLAG_TM_NO_SCRATCH))
            pl_collectives_of(team)->client_scratch = (gex_Memvec_t){scratch, scratch_size};
        *new_tm_p = &team->inlined;
    }
    return 0;
}

/* Returns the members by job rank, in memory from malloc. */
static gex_EP_Location_t *locate_members(gex_TM_t parent, const gex_EP_Location_t *members,
                                         size_t count, size_t local_count, gex_Flags_t flags)
{
    const char *call = "gex_TM_Create";
    gex_EP_Location_t *locations = pl_calloc(count, sizeof *locations);
    size_t found = 0, named_by[GASNET_MAXEPS] = {0}; /* a member's number, plus 1 */
    for (size_t i = 0; i < count; i++) {
        gex_TM_t names = flags & GEX_FLAG_RANK_IS_JOBRANK ? &pl_world.inlined : parent;
        gex_EP_Index_t index = locations[i].gex_ep_index = members[i].gex_ep_index;
        locations[i].gex_rank = pl_locate(names, members[i].gex_rank, call).gex_rank;
        bool is_local = locations[i].gex_rank == pl_job.rank;
        if (index >= GASNET_MAXEPS || (is_local && !pl_endpoints[index]))
            pl_fatal("%s: member %zu is endpoint %u of rank %u, which does not exist.", call, i,
                     index, locations[i].gex_rank);
        if (pl_team_find(pl_team_of(parent), locations[i].gex_rank, 0) == GEX_RANK_INVALID)
            pl_fatal("%s: member %zu is in rank %u of the job, which has no member in the parent "
                     "team. Pass a parent that covers all members.",
                     call, i, locations[i].gex_rank);
        if (!is_local)
            continue;
        if (named_by[index])
            pl_fatal("%s: members %zu and %zu are the same endpoint. Name each once.", call,
                     named_by[index] - 1, i);
        named_by[index] = i + 1;
        found++;
    }
    if (found != local_count)
        pl_fatal("%s: num_new_tms is %zu, but %zu of the members are in this process.", call,
                 local_count, found);
    return locations;
}

static gex_Memvec_t scratch_of(const struct pl_team *team, size_t local_index,
                               const gex_Addr_t *addresses, size_t size, gex_Flags_t flags)
{
    if (flags & GEX_FLAG_TM_NO_SCRATCH || !addresses)
        return (gex_Memvec_t){NULL, 0};
    char *address = addresses[flags & GEX_FLAG_TM_GLOBAL_SCRATCH  ? team->rank
                              : flags & GEX_FLAG_TM_LOCAL_SCRATCH ? local_index
                                                                  : 0];
    if (flags & GEX_FLAG_SCRATCH_SEG_OFFSET && team->endpoint->segment)
        address = team->endpoint->segment->base + (uintptr_t)address;
    return (gex_Memvec_t){address, size};
}

size_t gex_TM_Create(gex_TM_t *new_tms, size_t local_count, gex_TM_t parent,
                     gex_EP_Location_t *members, size_t count, gex_Addr_t *scratch,
                     size_t scratch_size, gex_Flags_t flags)
{
    pl_check_may_block(__func__);
    pl_check_team(parent, __func__);
    if (flags & SIZE_QUERY)
        return count ? SCRATCH_SIZE : 0;

    if (count && (!members || (local_count && !new_tms)))
        pl_fatal("%s: %s is null.", __func__, members ? "new_tms" : "args");
    gex_EP_Location_t *locations =
        count ? locate_members(parent, members, count, local_count, flags) : NULL;

    struct pl_team *teams[GASNET_MAXEPS];
    size_t made = 0;
    uint64_t mark = 0; /* of the whole list, so that callers who disagree never meet */
    for (size_t rank = 0; rank < count; rank++) {
        mark = pl_mix(mark + (uint64_t)locations[rank].gex_rank * GASNET_MAXEPS +
                      locations[rank].gex_ep_index + 1);
        if (locations[rank].gex_rank == pl_job.rank)
            teams[made++] = pl_team_new(locations, (gex_Rank_t)count, (gex_Rank_t)rank, flags);
    }
    free(locations);

    pl_found_team(teams, made, pl_collectives_of(pl_team_of(parent)), mark, __func__);
    for (size_t i = 0; i < made; i++) {
        pl_collectives_of(teams[i])->client_scratch =
            scratch_of(teams[i], i, scratch, scratch_size, flags);
        new_tms[i] = &teams[i]->inlined;
    }
    return 0;
}

int gex_TM_Destroy(gex_TM_t tm, gex_Memvec_t *scratch_p, gex_Flags_t flags)
{
    pl_check_may_block(__func__);
    struct pl_team *members = pl_check_team(tm, __func__);
    if (members == &pl_world)
        pl_fatal("%s: the team from gex_Client_Init cannot be destroyed.", __func__);
    struct pl_collectives *team = pl_collectives_of(members);
    pl_synchronize(tm, PL_RELEASE_BOARD, __func__);
    pl_board_return(team->board_index);

    gex_Memvec_t scratch = team->client_scratch;
    if (flags & GEX_FLAG_SCRATCH_SEG_OFFSET && scratch.gex_len && members->endpoint->segment)
        scratch.gex_addr = (void *)((char *)scratch.gex_addr - members->endpoint->segment->base);
    if (scratch_p && scratch.gex_len)
        *scratch_p = scratch;

    pl_collectives_close(team);
    return scratch_p && scratch.gex_len;
}
