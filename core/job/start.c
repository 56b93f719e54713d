/* Joining the job: what the ranks learn about each other before any conduit opens. */
#include "job/job.h"

#include <gasnet_tools.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/groups.h"
#include "job/launch.h"
#include "job/layout.h"
#include "job/resources.h"
#include "job/streams.h"
#include "job/watch.h"
#include "net/choice.h"
#include "util/cancel.h"
#include "util/environment.h"
#include "util/fatal.h"

/* What a rank's own start needs: its socket, PMIx's sockets, a memfd and a conduit's few. */
enum { DESCRIPTORS_PER_RANK = 16 };

/* Ranks that differed in these would wait for each other for ever. */
static const enum pl_setting_id common_settings[] = {PL_PLENUM_REFERENCE};

typedef char host_name[PL_HOST_NAME_SIZE];

/* What each rank tells all others. */
struct peer_info {
    struct {
        struct pl_host_identity host;
        pl_rank supervisor;
    } place; /* ranks can share memory if this is equal */
    uint32_t environment_size;
    uint64_t key;
    int64_t max_sharers;
    int64_t common[PL_COUNT(common_settings)]; /* or -1 where it has none of its own */
    char conduit[16];
    struct pl_resources resources;
};

static struct pl_origin origin;
static host_name *host_names;

void pl_job_allgather(const void *mine, size_t size, void *all)
{
    if (pl_job.size > 1)
        pl_watch_gather(mine, pl_job.rank * size, size, all, pl_job.size * size);
    else if (size)
        memmove(all, mine, size);
}

const char *pl_job_host_name(pl_rank rank)
{
    return host_names[pl_job.host.of[rank]];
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

/* Null unless this is rank 0, and the others may have been given something else. */
static char *pack_environment(uint32_t *size)
{
    *size = 0;
    if (pl_job.rank || pl_job.size == 1 || origin.is_forked)
        return NULL;
    for (char **variable = environ; variable && *variable; variable++)
        *size += (uint32_t)strlen(*variable) + 1;
    char *block = pl_malloc(*size), *next = block;
    for (char **variable = environ; variable && *variable; variable++)
        next = stpcpy(next, *variable) + 1;
    return block;
}

static void spread_environment(char *of_rank_0, size_t size)
{
    if (!size)
        return;
    char *block = pl_malloc(size);
    pl_watch_gather(of_rank_0, 0, of_rank_0 ? size : 0, block, size);
    if (of_rank_0)
        free(block);
    else
        pl_environment_adopt(block, size);
}

static void describe_self(struct peer_info *info, const struct pl_job_hooks *hooks)
{
    info->place.host = pl_host_identity();
    info->place.supervisor = pl_job.supervisor;
    info->key = pl_random();
    if (hooks->has_network)
        info->max_sharers = pl_setting_or_fallback(&pl_settings[PL_GASNET_SUPERNODE_MAXSIZE]);
    for (size_t i = 0; i < PL_COUNT(common_settings); i++) {
        const struct pl_setting *setting = &pl_settings[common_settings[i]];
        info->common[i] = !pl_job.rank || getenv(setting->name) ? pl_setting_value(setting) : -1;
    }
    snprintf(info->conduit, sizeof info->conduit, "%s", hooks->conduit_name);
    pl_resources_measure(&info->resources, "");
}

static struct pl_group group_peers(const struct peer_info *peers, size_t key_size, pl_rank max)
{
    return pl_group_by_key(&peers->place, key_size, sizeof *peers, pl_job.size, pl_job.rank, max);
}

static void describe_hosts(const struct peer_info *peers)
{
    pl_job.host = group_peers(peers, sizeof peers->place.host, 0);
    host_names = pl_calloc(pl_job.host.count, sizeof *host_names);
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        memcpy(host_names[pl_job.host.of[rank]], peers[rank].place.host.name, sizeof(host_name));
    pl_job.nbrhd = group_peers(peers, sizeof peers->place, (pl_rank)peers[0].max_sharers);
    pl_job.key = peers[0].key;
}

static void check_settings(const struct peer_info *peers, const struct pl_job_hooks *hooks)
{
    pl_settings_keep(hooks->conduit_settings);
    pl_settings_check(hooks->conduit_settings, pl_job.rank == 0);
    for (const struct pl_setting *setting = pl_settings; setting->name; setting++)
        if (pl_text_setting_fault(setting))
            pl_setting_refuse(setting, pl_text_setting_fault(setting));
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        for (size_t i = 0; i < PL_COUNT(common_settings); i++)
            if (peers[rank].common[i] >= 0 && peers[rank].common[i] != peers[0].common[i])
                pl_fatal_once("%s is %lld on rank 0 and %lld on rank %u on %s. Give all ranks the "
                              "same value, or set it for rank 0 alone.",
                              pl_settings[common_settings[i]].name, (long long)peers[0].common[i],
                              (long long)peers[rank].common[i], rank, pl_job_host_name(rank));
}

static void check_places(const struct peer_info *peers, const struct pl_job_hooks *hooks)
{
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        pl_check_same_conduit(peers[0].conduit, rank, peers[rank].conduit);
    if (!hooks->has_network && pl_job.nbrhd.count > 1)
        pl_refuse_without_network(hooks->conduit_name, pl_job.host.count > 1);
    if (pl_job.rank != 0 || peers[0].max_sharers == 1)
        return;
    struct pl_group place = group_peers(peers, sizeof peers->place, 0);
    if (place.count > pl_job.host.count)
        pl_warn(PL_APART ", so they use the network and not shared memory");
    pl_group_free(&place);
}

static void apply_resources(const struct peer_info *peers)
{
    struct pl_resources host = peers[pl_job.rank].resources;
    for (pl_rank i = 0; i < pl_job.host.size; i++)
        pl_resources_combine(&host, &peers[pl_job.host.members[i]].resources);
    pl_job.cores = pl_resources_cores(&host) / pl_job.host.size;
    pl_job.oversubscribed = pl_job.cores == 0;
    pl_share_start(&host);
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
    struct peer_info *peers = pl_calloc(pl_job.size, sizeof *peers),
                     *mine = pl_calloc(1, sizeof *mine);
    char *environment = pack_environment(&mine->environment_size);
    describe_self(mine, hooks);
    pl_job_allgather(mine, sizeof *mine, peers); /* so every rank has its socket, too */
    spread_environment(environment, peers[0].environment_size);
    free(environment);
    free(mine);

    describe_hosts(peers);
    check_settings(peers, hooks);
    check_places(peers, hooks);
    apply_resources(peers);
    free(peers);
    pl_watch_process();

    static volatile int gasnet_frozen;
    if (pl_setting_value(&pl_settings[PL_GASNET_FREEZE]))
        gasnett_freezeForDebuggerNow(&gasnet_frozen, "gasnet_frozen");
}
