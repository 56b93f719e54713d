/* A section's spanning trees. Every rank has the list of members, so two numbers name a tree.
 *
 * The creator sends to one rank, on its own host if it can. That rank heads a tree of hosts, and
 * each host's leader heads a tree of that host's ranks. So data enters each host once. */
#ifndef PL_ROUTE_H
#define PL_ROUTE_H

#include <plenum/section.h>

#include "util/base.h"

struct pl_shape {
    uint32_t radix;
    uint32_t turn; /* rotates the hosts, and the ranks of each */
};

/* One rank's place in one tree. */
struct pl_route {
    pl_rank parent; /* PL_NO_RANK at the creator */
    uint32_t child_count;
    pl_rank children[2 * PLENUM_SECTION_MAX_RADIX];
};

/* The ranks that hold members, apart from the creator, by host. */
struct pl_roster {
    pl_rank creator;
    pl_rank *ranks;
    uint32_t *host_starts; /* host_count + 1 positions in "ranks" */
    uint32_t host_count;
    uint32_t my_host, my_place; /* unless this rank is the creator */
};

/* Sorts by host, rank and element. */
void pl_sort_members(plenum_member_t *members, size_t count);

/* The members are sorted, and have job ranks. */
void pl_roster_open(struct pl_roster *roster, pl_rank creator, const plenum_member_t *members,
                    size_t count);
void pl_roster_close(struct pl_roster *roster);

void pl_find_route(const struct pl_roster *roster, struct pl_shape shape, struct pl_route *route);

#endif
