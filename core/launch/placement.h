/* How many ranks each host of a list gets. */
#ifndef PL_PLACEMENT_H
#define PL_PLACEMENT_H

#include "launch/hosts.h"

/* Keeps the first entry of each name, and adds up the counts. Keeps no more hosts than max. */
void pl_merge_repeats(struct pl_hosts *hosts, pl_rank max);

/* Gives out the ranks in blocks, and drops the hosts that get none. Counts are filled in order, or
 * with spread are only limits to an even share. Returns how many ranks exceed the counts. */
pl_rank pl_place_ranks(struct pl_hosts *hosts, pl_rank size, bool spread);

/* "a,a,b", by their aliases where they have them. */
const char *pl_host_of_each_rank(const struct pl_hosts *hosts);

#endif
