/* Making and destroying teams. */
#include <stdlib.h>
#include <string.h>

#include "coll/engine.h"
#include "coll/pool.h"

/* No scratch is needed, but the specification forbids a size of 0. */
enum { SCRATCH_SIZE = 64 };

#define SIZE_QUERY (GEX_FLAG_TM_SCRATCH_SIZE_MIN | GEX_FLAG_TM_SCRATCH_SIZE_RECOMMENDED)

/* What each member of the parent brings to the making of teams. */
struct offer {
    int64_t color; /* -1 to join none */
    int32_t key;
    gex_Rank_t parent_rank;
    uint64_t id;
    uint64_t last_round;
    uint32_t board;
    pl_rank job_rank;
};

/* Collective over the parent. Completes the caller's offer, and returns those of its color in the
 * parent's order. */
static struct offer *collect_offers(gex_TM_t parent, struct offer *mine, bool wants_board,
                                    size_t *count, const char *call)
{
    mine->id = pl_actor_new_id();
    mine->board = wants_board ? pl_board_take() : PL_NO_BOARD;
    if (mine->board != PL_NO_BOARD)
        mine->last_round = atomic_load(&pl_board_of(pl_job.rank, mine->board)->passed);
    mine->parent_rank = pl_team_of(parent)->rank;
    mine->job_rank = pl_job.rank;

    struct offer *offers = pl_team_all_gather(parent, mine, sizeof *mine, call);
    *count = 0;
    for (gex_Rank_t rank = 0; rank < pl_team_of(parent)->size; rank++)
        if (offers[rank].color == mine->color)
            offers[(*count)++] = offers[rank];
    return offers;
}

/* Keeps "locations", which is from malloc. */
static struct pl_team *make_team(gex_EP_Location_t *locations, gex_Rank_t size, gex_Rank_t rank,
                                 const struct offer *offers, gex_Flags_t flags)
{
    struct pli_window *windows = pl_calloc(size, sizeof *windows);
    struct pl_board_info *boards = pl_calloc(size, sizeof *boards);
    for (gex_Rank_t i = 0; i < size; i++) {
        pl_rank job_rank = locations[i].gex_rank;
        if (locations[i].gex_ep_index == 0)
            windows[i] = pl_windows[job_rank];
        boards[i] =
            (struct pl_board_info){offers[i].board != PL_NO_BOARD,
                                   pl_board_of(job_rank, offers[i].board), offers[i].last_round};
    }

    struct pl_team *team = pl_malloc(sizeof *team);
    *team = (struct pl_team){.inlined = {size, windows},
                             .rank = rank,
                             .size = size,
                             .members = locations,
                             .endpoint = pl_endpoints[locations[rank].gex_ep_index],
                             .flags = flags};
    pl_collectives_open(team, offers[0].id, boards, pl_board_staging(1),
                        pl_collectives_of(&pl_world)->oversubscribed);
    free(boards);

    bool uses_board = pl_collectives_of(team)->local.on_boards;
    pl_collectives_of(team)->board_index = uses_board ? offers[rank].board : PL_NO_BOARD;
    if (!uses_board)
        pl_board_return(offers[rank].board);
    return team;
}

static int compare_offers(const void *a, const void *b)
{
    const struct offer *left = a, *right = b;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return left->parent_rank < right->parent_rank ? -1 : left->parent_rank > right->parent_rank;
}

/* A process takes one board for a new team, which two of its members could not share. */
static bool alone_in_process(const struct pl_team *team)
{
    gex_Rank_t count = 0;
    for (gex_Rank_t rank = 0; team->members && rank < team->size; rank++)
        count += team->members[rank].gex_rank == pl_job.rank;
    return count <= 1;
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

    size_t size;
    struct offer mine = {.color = new_tm_p ? color : -1, .key = key};
    struct offer *offers =
        collect_offers(parent, &mine, new_tm_p && alone_in_process(old), &size, __func__);
    if (new_tm_p) {
        qsort(offers, size, sizeof *offers, compare_offers);
        gex_EP_Location_t *locations = pl_calloc(size, sizeof *locations);
        gex_Rank_t rank = 0;
        for (gex_Rank_t i = 0; i < size; i++) {
            locations[i] = pl_locate(parent, offers[i].parent_rank, __func__);
            if (offers[i].parent_rank == old->rank)
                rank = i;
        }
        struct pl_team *team = make_team(locations, (gex_Rank_t)size, rank, offers, flags);
        if (!(flags & GEX_FLAG_TM_NO_SCRATCH))
            pl_collectives_of(team)->client_scratch = (gex_Memvec_t){scratch, scratch_size};
        *new_tm_p = &team->inlined;
    }
    free(offers);
    pl_synchronize(parent, PL_BARRIER, __func__);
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

/* Finds each member's offer among those of its color. */
static struct offer *order_offers(const struct offer *offers, size_t offer_count,
                                  const gex_EP_Location_t *locations, size_t count, int32_t key)
{
    const struct offer **by_job_rank = pl_calloc(pl_job.size, sizeof(struct offer *));
    for (size_t i = 0; i < offer_count; i++)
        by_job_rank[offers[i].job_rank] = &offers[i];
    struct offer *ordered = pl_calloc(count, sizeof *ordered);
    for (size_t i = 0; i < count; i++) {
        const struct offer *offer = by_job_rank[locations[i].gex_rank];
        if (!offer || offer->key != key)
            pl_fatal_once("gex_TM_Create: rank %u is named as a member, but did not pass the same "
                          "list of members. All of a new team's processes must.",
                          locations[i].gex_rank);
        ordered[i] = *offer;
    }
    free((void *)by_job_rank);
    return ordered;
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

    /* Teams are disjoint, so the first member tells them apart. The key checks the whole list. */
    struct offer mine = {.color = -1};
    gex_EP_Location_t *locations = NULL;
    if (count) {
        if (!members || (local_count && !new_tms))
            pl_fatal("%s: %s is null.", __func__, members ? "new_tms" : "args");
        locations = locate_members(parent, members, count, local_count, flags);
        mine.color = (int64_t)locations[0].gex_rank * GASNET_MAXEPS + locations[0].gex_ep_index;
        uint32_t hash = 0;
        for (size_t i = 0; i < count; i++)
            hash = hash * 16777619 + locations[i].gex_rank * GASNET_MAXEPS +
                   locations[i].gex_ep_index + 1;
        mine.key = (int32_t)hash;
    }

    size_t offer_count;
    struct offer *offers =
        collect_offers(parent, &mine, count && local_count == 1, &offer_count, __func__);
    if (count) {
        struct offer *ordered = order_offers(offers, offer_count, locations, count, mine.key);
        for (size_t rank = 0, made = 0; rank < count; rank++) {
            if (locations[rank].gex_rank != pl_job.rank)
                continue;
            size_t size = count * sizeof *locations;
            struct pl_team *team = make_team(memcpy(pl_malloc(size), locations, size),
                                             (gex_Rank_t)count, (gex_Rank_t)rank, ordered, flags);
            pl_collectives_of(team)->client_scratch =
                scratch_of(team, made, scratch, scratch_size, flags);
            new_tms[made++] = &team->inlined;
        }
        free(ordered);
    }
    free(locations);
    free(offers);
    pl_synchronize(parent, PL_BARRIER, __func__);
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
