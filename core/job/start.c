/* Joining the job: what the ranks learn about each other before any conduit opens. */
#include "job/job.h"

#include <gasnet_tools.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/exchange.h"
#include "job/groups.h"
#include "job/launch.h"
#include "job/layout.h"
#include "job/map.h"
#include "job/resources.h"
#include "job/streams.h"
#include "job/watch.h"
#include "net/choice.h"
#include "util/cancel.h"
#include "util/environment.h"
#include "util/fatal.h"
#include "util/hash.h"
#include "util/sparse.h"

/* What a rank's own start needs: its socket, PMIx's sockets, a memfd and a conduit's few. */
enum { DESCRIPTORS_PER_RANK = 16 };

/* Ranks that differed in these would wait for each other for ever. */
static const enum pl_setting_id common_settings[PL_COMMON_SETTINGS] = {PL_PLENUM_REFERENCE};

/* What a host's ranks pool by OR. */
struct host {
    struct pl_host_identity identity;
    cpu_set_t cores;
};

static struct pl_origin origin;
static const struct host *hosts;

const char *pl_job_host_name(pl_rank rank)
{
    return hosts[pl_job.host.of[rank]].identity.name;
}

const struct in6_addr *pl_job_address(void)
{
    return &origin.address;
}

const char *pl_text_setting_fault(const struct pl_setting *setting)
{
    const char *text = pl_setting_text(setting);
    return setting == &pl_settings[PL_GASNET_WORKERIP]      ? pl_wish_fault(text)
           : setting == &pl_settings[PL_PLENUM_UDP_PORTS]   ? pl_ports_fault(text)
           : setting == &pl_settings[PL_GASNET_MAX_SEGSIZE] ? pl_segment_limit_fault(text)
                                                            : NULL;
}

/* For rank 0. Null unless the others may have been given something else. */
static char *pack_environment(uint32_t *size)
{
    if (pl_job.size == 1 || origin.is_forked)
        return NULL;
    for (char **variable = environ; variable && *variable; variable++)
        *size += (uint32_t)strlen(*variable) + 1;
    char *block = pl_malloc(*size), *next = block;
    for (char **variable = environ; variable && *variable; variable++)
        next = stpcpy(next, *variable) + 1;
    return block;
}

static void spread_environment(const char *of_rank_0, size_t size)
{
    if (!size)
        return;
    const char *block = pl_exchange(PL_FOLD_COPY, of_rank_0, 0, of_rank_0 ? size : 0, size);
    if (!of_rank_0)
        pl_environment_adopt(memcpy(pl_malloc(size), block, size), size);
    pl_sparse_free(block, size);
}

static struct pl_map *draw_map(const struct pl_site *sites, const struct pl_job_hooks *hooks)
{
    struct pl_map *map = pl_sparse_alloc(pl_map_size(pl_job.size));
    map->key = pl_random();
    if (hooks->has_network)
        map->max_sharers =
            (pl_rank)pl_setting_or_fallback(&pl_settings[PL_GASNET_SUPERNODE_MAXSIZE]);
    for (size_t i = 0; i < PL_COUNT(common_settings); i++)
        map->common[i] = pl_setting_value(&pl_settings[common_settings[i]]);
    snprintf(map->conduit, sizeof map->conduit, "%s", hooks->conduit_name);
    pl_map_draw(map, sites, pl_job.size);
    return map;
}

/* Also takes over rank 0's environment. */
static const struct pl_map *learn_map(const struct pl_host_identity *host,
                                      const struct pl_job_hooks *hooks)
{
    struct pl_site site = {pl_hash(host, sizeof *host), pl_job.supervisor};
    const struct pl_site *sites = pl_job_table(&site, sizeof site); /* so all have their sockets */
    struct pl_map *drawn = pl_job.rank ? NULL : draw_map(sites, hooks);
    char *environment = drawn ? pack_environment(&drawn->environment_size) : NULL;
    pl_sparse_free(sites, pl_job.size * sizeof site);

    size_t size = pl_map_size(pl_job.size);
    const struct pl_map *map = pl_exchange(PL_FOLD_COPY, drawn, 0, drawn ? size : 0, size);
    pl_sparse_free(drawn, size);
    spread_environment(environment, map->environment_size);
    free(environment);

    pl_job.key = map->key;
    pl_job.host = pl_own_group(map->of, map->host_count);
    pl_job.nbrhd = pl_own_group(map->of + pl_job.size, map->nbrhd_count);
    return map;
}

static void check_settings(const struct pl_map *map, const int64_t *own_common,
                           const struct pl_job_hooks *hooks)
{
    pl_settings_keep(hooks->conduit_settings);
    pl_settings_check(hooks->conduit_settings, pl_job.rank == 0);
    for (const struct pl_setting *setting = pl_settings; setting->name; setting++)
        if (pl_text_setting_fault(setting))
            pl_setting_refuse(setting, pl_text_setting_fault(setting));
    for (size_t i = 0; i < PL_COUNT(common_settings); i++)
        if (own_common[i] >= 0 && own_common[i] != map->common[i])
            pl_fatal_once("%s is %lld on rank 0 and %lld on rank %u on %s. Give all ranks the "
                          "same value, or set it for rank 0 alone.",
                          pl_settings[common_settings[i]].name, (long long)map->common[i],
                          (long long)own_common[i], pl_job.rank, pl_host_name());
}

static void check_places(const struct pl_map *map, const struct pl_job_hooks *hooks)
{
    pl_check_same_conduit(map->conduit, pl_job.rank, hooks->conduit_name);
    if (!hooks->has_network && pl_job.nbrhd.count > 1)
        pl_refuse_without_network(hooks->conduit_name, pl_job.host.count > 1);
    if (pl_job.rank == 0 && map->max_sharers != 1 && map->site_count > map->host_count)
        pl_warn(PL_APART ", so they use the network and not shared memory");
}

static const void *pool_by_host(enum pl_fold fold, const void *mine, size_t size)
{
    return pl_exchange(fold, mine, pl_job.host.of[pl_job.rank] * size, size,
                       pl_job.host.count * size);
}

/* A host has the cores of all its ranks, and the lowest of their limits. */
static void pool_resources(const struct pl_host_identity *identity)
{
    struct pl_resources resources;
    pl_resources_measure(&resources, "");
    pl_rank own = pl_job.host.of[pl_job.rank];
    hosts = pool_by_host(PL_FOLD_OR, &(struct host){*identity, resources.cores}, sizeof *hosts);
    resources.cores = hosts[own].cores;
    if (memcmp(&hosts[own].identity, identity, sizeof *identity) != 0)
        pl_fatal("another host's name has the same hash as this one's. Rename either of them.");

    uint64_t *limits[] = {&resources.core_quota, &resources.cgroup_memory, &resources.address_space,
                          &resources.file_size};
    uint64_t complements[PL_COUNT(limits)];
    for (size_t i = 0; i < PL_COUNT(limits); i++)
        complements[i] = ~*limits[i];
    const uint64_t *all = pool_by_host(PL_FOLD_MAX, complements, sizeof complements);
    for (size_t i = 0; i < PL_COUNT(limits); i++)
        *limits[i] = ~all[own * PL_COUNT(limits) + i];
    pl_sparse_free(all, pl_job.host.count * sizeof complements);

    pl_job.cores = pl_resources_cores(&resources) / pl_job.host.size;
    pl_job.ranks_per_core = pl_job.host.size / PL_MAX(pl_resources_cores(&resources), 1);
    pl_job.oversubscribed = pl_job.cores == 0;
    pl_share_start(&resources);
}

void pl_job_start(int *argc, char ***argv, const struct pl_job_hooks *hooks)
{
    PL_NO_CANCELLATION;
    pl_open_standard_descriptors();
    pl_need_descriptors(DESCRIPTORS_PER_RANK, 1);
    origin = pl_launch(argc, argv, hooks);

    /* From here on a failure is reported once, and ends the whole job. */
    if (!origin.is_alone)
        pl_streams_start();
    int64_t own_common[PL_COUNT(common_settings)]; /* or -1 where it has none of its own */
    for (size_t i = 0; i < PL_COUNT(common_settings); i++) {
        const struct pl_setting *setting = &pl_settings[common_settings[i]];
        own_common[i] = getenv(setting->name) ? pl_setting_value(setting) : -1;
    }
    struct pl_host_identity host = pl_host_identity();
    const struct pl_map *map = learn_map(&host, hooks);
    check_settings(map, own_common, hooks);
    check_places(map, hooks);
    pool_resources(&host); /* which no rank passes unless all have passed the checks */
    pl_watch_process();

    static volatile int gasnet_frozen;
    if (pl_setting_value(&pl_settings[PL_GASNET_FREEZE]))
        gasnett_freezeForDebuggerNow(&gasnet_frozen, "gasnet_frozen");
}
