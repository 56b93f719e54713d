#include "section/route.h"

#include <stdlib.h>

#include "coll/tree.h"
#include "core.h"

/* The creator sorts, and its host comes first. */
static uint64_t order_of(pl_rank rank)
{
    const pl_rank *hosts = pl_job.host.of;
    uint64_t host = hosts[rank] == hosts[pl_job.rank] ? 0 : hosts[rank] + 1;
    return host << 32 | rank;
}

static int compare_members(const void *a, const void *b)
{
    const plenum_member_t *left = a, *right = b;
    if (left->rank != right->rank)
        return order_of(left->rank) < order_of(right->rank) ? -1 : 1;
    return (left->element > right->element) - (left->element < right->element);
}

void pl_sort_members(plenum_member_t *members, size_t count)
{
    qsort(members, count, sizeof *members, compare_members);
}

void pl_roster_open(struct pl_roster *roster, pl_rank creator, const plenum_member_t *members,
                    size_t count)
{
    size_t most = PL_MIN(count, pl_job.size);
    *roster = (struct pl_roster){.creator = creator,
                                 .ranks = pl_calloc(most, sizeof *roster->ranks),
                                 .host_starts = pl_calloc(most + 1, sizeof *roster->host_starts)};
    uint32_t size = 0;
    for (size_t i = 0; i < count; i++) {
        pl_rank rank = members[i].rank;
        if (rank == creator || (size && rank == roster->ranks[size - 1]))
            continue;
        if (!size || pl_job.host.of[rank] != pl_job.host.of[roster->ranks[size - 1]])
            roster->host_starts[roster->host_count++] = size;
        if (rank == pl_job.rank) {
            roster->my_host = roster->host_count - 1;
            roster->my_place = size - roster->host_starts[roster->my_host];
        }
        roster->ranks[size++] = rank;
    }
    roster->host_starts[roster->host_count] = size;
}

void pl_roster_close(struct pl_roster *roster)
{
    free(roster->ranks);
    free(roster->host_starts);
}

static uint32_t rotate(uint32_t index, uint32_t size, uint32_t turn)
{
    return (index + turn % size) % size;
}

static uint32_t rotate_back(uint32_t index, uint32_t size, uint32_t turn)
{
    return rotate(index, size, size - turn % size);
}

static uint32_t size_of_host(const struct pl_roster *roster, uint32_t host)
{
    return roster->host_starts[host + 1] - roster->host_starts[host];
}

static pl_rank rank_at(const struct pl_roster *roster, uint32_t turn, uint32_t host,
                       uint32_t position)
{
    return roster
        ->ranks[roster->host_starts[host] + rotate(position, size_of_host(roster, host), turn)];
}

/* The first host does not rotate. */
static pl_rank leader_at(const struct pl_roster *roster, uint32_t turn, uint32_t position)
{
    uint32_t host = position ? 1 + rotate(position - 1, roster->host_count - 1, turn) : 0;
    return rank_at(roster, turn, host, 0);
}

void pl_find_route(const struct pl_roster *roster, struct pl_shape shape, struct pl_route *route)
{
    route->child_count = 0;
    if (roster->creator == pl_job.rank) {
        route->parent = PL_NO_RANK;
        if (roster->host_count)
            route->children[route->child_count++] = leader_at(roster, shape.turn, 0);
        return;
    }

    uint32_t host = roster->my_host, size = size_of_host(roster, host), turn = shape.turn;
    struct pl_tree_node here =
        pl_tree_node(size, shape.radix, rotate_back(roster->my_place, size, turn));
    if (here.position) {
        route->parent = rank_at(roster, turn, host, here.parent);
    } else {
        uint32_t position = host ? 1 + rotate_back(host - 1, roster->host_count - 1, turn) : 0;
        struct pl_tree_node node = pl_tree_node(roster->host_count, shape.radix, position);
        route->parent = position ? leader_at(roster, turn, node.parent) : roster->creator;
        for (uint32_t child = position + 1; child < node.end; child += node.span)
            route->children[route->child_count++] = leader_at(roster, turn, child);
    }
    for (uint32_t child = here.position + 1; child < here.end; child += here.span)
        route->children[route->child_count++] = rank_at(roster, turn, host, child);
}
