#include "job/map.h"

#include "job/groups.h"

void pl_map_draw(struct pl_map *map, const struct pl_site *sites, pl_rank ranks)
{
    struct pl_grouper hosts = {.key_size = sizeof sites->host};
    struct pl_grouper nbrhds = {.key_size = sizeof *sites, .max = map->max_sharers};
    for (pl_rank rank = 0; rank < ranks; rank++) {
        map->of[rank] = pl_grouper_add(&hosts, &sites[rank].host);
        map->of[ranks + rank] = pl_grouper_add(&nbrhds, &sites[rank]);
    }
    map->host_count = hosts.count;
    map->nbrhd_count = nbrhds.count;
    map->site_count = (pl_rank)nbrhds.key_count;
    pl_grouper_free(&hosts);
    pl_grouper_free(&nbrhds);
}
