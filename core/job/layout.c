#include "job/layout.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bootstrap/bootstrap.h"
#include "job/control.h"
#include "job/groups.h"
#include "net/choice.h"
#include "util/fatal.h"
#include "util/sparse.h"

/* Changes with anything that travels through the launcher or the control tree. */
enum { PROTOCOL = 0x504c0002 };

/* Ranks can reach each other's abstract sockets, and so share memory, if all of this is equal. */
struct whereabouts {
    struct pl_host_identity host;
    uint64_t stack, user;
};

struct rank_info {
    uint32_t protocol;
    char conduit[16];
    char wish[256];                   /* its own GASNET_WORKERIP */
    struct pl_socket_name supervisor; /* where it listens, in case it is its place's first */
    struct whereabouts where;
    struct pl_interface interfaces[];
};

/* Successive ranks in one place, or dealt to successive places. A launcher's usual placements take
 * few runs, which matters since every rank fetches them. */
struct run {
    pl_rank place;
    pl_rank length : 31, is_dealt : 1;
};

/* Returns how many there are. Without room, it only counts. */
static size_t find_runs(const pl_rank *place_of, pl_rank ranks, struct run *room)
{
    size_t count = 0;
    for (pl_rank first = 0, end; first < ranks; first = end, count++) {
        bool is_dealt = first + 1 < ranks && place_of[first + 1] == place_of[first] + 1;
        for (end = first + 1; end < ranks && place_of[end] == place_of[end - 1] + is_dealt;)
            end++;
        if (room)
            room[count] = (struct run){place_of[first], end - first, is_dealt};
    }
    return count;
}

struct pl_job_plan *pl_job_plan_new(const pl_rank *place_of, pl_rank ranks, pl_rank place_count,
                                    size_t *size)
{
    size_t head = sizeof(struct pl_job_plan) + place_count * sizeof(struct pl_place);
    *size = head + find_runs(place_of, ranks, NULL) * sizeof(struct run);
    struct pl_job_plan *plan = pl_calloc(1, *size);
    plan->place_count = place_count;
    find_runs(place_of, ranks, (struct run *)((char *)plan + head));
    return plan;
}

static void find_own_place(struct pl_layout *layout)
{
    const struct run *run = (const struct run *)(layout->places + layout->plan->place_count);
    pl_rank *place_of = pl_sparse_alloc(pl_job.size * sizeof *place_of);
    for (pl_rank rank = 0; rank < pl_job.size; run++)
        for (pl_rank i = 0; i < run->length; i++)
            place_of[rank++] = run->place + i * run->is_dealt;
    struct pl_group group = pl_own_group(place_of, layout->plan->place_count);
    layout->own = place_of[pl_job.rank];
    layout->members = group.members;
    layout->size = group.size;
    pl_sparse_free(place_of, pl_job.size * sizeof *place_of);
}

static size_t interface_count(struct pl_blob info)
{
    return (info.size - sizeof(struct rank_info)) / sizeof(struct pl_interface);
}

static struct pl_blob describe_self(const struct pl_job_hooks *hooks)
{
    size_t count = 0;
    struct pl_interface *list =
        hooks->has_network && pl_job.size > 1 ? pl_list_interfaces(&count) : NULL;
    size_t size = sizeof(struct rank_info) + count * sizeof *list;
    struct rank_info *info = pl_calloc(1, size);
    info->protocol = PROTOCOL;
    snprintf(info->conduit, sizeof info->conduit, "%s", hooks->conduit_name);
    snprintf(info->wish, sizeof info->wish, "%s",
             pl_setting_text(&pl_settings[PL_GASNET_WORKERIP]));
    info->supervisor = pl_socket_new_name();
    info->where =
        (struct whereabouts){pl_host_identity(), pl_stack_identity(list, count), geteuid()};
    if (count)
        memcpy(info->interfaces, list, count * sizeof *list);
    free(list);
    return (struct pl_blob){info, size};
}

/* Rank 0's part. */

void pl_check_same_conduit(const char *of_rank_0, pl_rank rank, const char *of_rank)
{
    if (strcmp(of_rank_0, of_rank) != 0)
        pl_fatal_once("rank 0 uses the %s conduit and rank %u the %s conduit. Link every program "
                      "of a job with the same library.",
                      of_rank_0, rank, of_rank);
}

void pl_refuse_without_network(const char *conduit, bool has_several_hosts)
{
    pl_fatal_once("the %s conduit needs all ranks to share memory, but %s. Link with the udp, "
                  "ibv or ofi conduit.",
                  conduit, has_several_hosts ? "the job has several hosts" : PL_APART);
}

/* What rank 0 keeps of the ranks' descriptions. */
struct census {
    struct pl_grouper places;
    pl_rank *place_of;      /* by rank */
    struct pl_blob *firsts; /* by place: of its first rank */
    pl_rank stranger;       /* the first rank with another version or conduit, or PL_NO_RANK */
    struct pl_blob of_stranger;
};

static bool is_same_version(struct pl_blob info)
{
    return info.size >= sizeof(struct rank_info) &&
           ((const struct rank_info *)info.data)->protocol == PROTOCOL;
}

/* Takes over the description. */
static void count_rank(struct census *census, pl_rank rank, struct pl_blob blob,
                       const char *conduit)
{
    const struct rank_info *info = blob.data;
    if (census->stranger == PL_NO_RANK &&
        (!is_same_version(blob) || strcmp(info->conduit, conduit) != 0)) {
        census->stranger = rank;
        census->of_stranger = blob;
        return;
    }
    pl_rank known = census->places.count;
    if (census->stranger == PL_NO_RANK)
        census->place_of[rank] = pl_grouper_add(&census->places, &info->where);
    if (census->places.count > known)
        census->firsts[known] = blob;
    else
        free(blob.data);
}

static const char *wish_of(const struct rank_info *info, const struct pl_blob *infos)
{
    const char *wish = *info->wish ? info->wish : ((const struct rank_info *)infos->data)->wish;
    if (pl_wish_fault(wish))
        pl_fatal_once("GASNET_WORKERIP='%s' is not understood. Give %s.", wish,
                      pl_wish_fault(wish));
    return wish;
}

static _Noreturn void refuse_host(struct pl_blob blob, const char *wish)
{
    const struct rank_info *info = blob.data;
    char list[512];
    pl_describe_interfaces(info->interfaces, interface_count(blob), list, sizeof list);
    if (*wish)
        pl_fatal_once("GASNET_WORKERIP=%s matches no address by which other hosts can reach %s. "
                      "Name one of its working interfaces, or their subnet:%s.",
                      wish, info->where.host.name, list);
    pl_fatal_once("%s has no address of its own by which other hosts can reach it. Bring up an "
                  "interface that joins them. Its interfaces:%s.",
                  info->where.host.name, list);
}

static void choose_addresses(struct pl_place *places, pl_rank count, const struct pl_blob *infos)
{
    struct pl_offer *offers = pl_calloc(count, sizeof *offers);
    const struct pl_interface **chosen = pl_calloc(count, sizeof(struct pl_interface *));
    bool one_stack = true;
    for (pl_rank i = 0; i < count; i++) {
        const struct rank_info *info = infos[i].data;
        size_t all = interface_count(infos[i]);
        struct pl_interface *allowed = pl_calloc(all, sizeof *allowed);
        offers[i] = (struct pl_offer){
            info->where.stack,
            pl_allowed_interfaces(wish_of(info, infos), info->interfaces, all, allowed), allowed};
        one_stack &= offers[i].stack == offers[0].stack;
    }

    if (!one_stack)
        pl_choose_interfaces(offers, count, chosen);
    for (pl_rank i = 0; i < count; i++) {
        struct pl_blob info = infos[i];
        if (!one_stack && !chosen[i])
            refuse_host(info, wish_of(info.data, infos));
        places[i].address = one_stack ? pl_loopback() : chosen[i]->subnet.address;
        free((void *)offers[i].interfaces);
    }
    free(chosen);
    free(offers);
}

static void check_census(const struct census *census, const struct pl_job_hooks *hooks)
{
    if (census->stranger != PL_NO_RANK) {
        if (!is_same_version(census->of_stranger))
            pl_fatal_once("rank %u uses another version of Plenum than rank 0. Link every program "
                          "of a job with the same library.",
                          census->stranger);
        pl_check_same_conduit(hooks->conduit_name, census->stranger,
                              ((const struct rank_info *)census->of_stranger.data)->conduit);
    }
    if (hooks->has_network || census->places.count == 1)
        return;
    const struct rank_info *first = census->firsts->data;
    bool has_several_hosts = false;
    for (pl_rank place = 0; place < census->places.count; place++) {
        const struct rank_info *info = census->firsts[place].data;
        has_several_hosts |=
            memcmp(&info->where.host, &first->where.host, sizeof first->where.host) != 0;
    }
    pl_refuse_without_network(hooks->conduit_name, has_several_hosts);
}

static struct pl_blob make_plan(const struct census *census, const struct pl_job_hooks *hooks,
                                int *listener)
{
    pl_settings_check(hooks->conduit_settings, false);
    check_census(census, hooks);
    pl_rank count = census->places.count;
    size_t size;
    struct pl_job_plan *plan = pl_job_plan_new(census->place_of, pl_job.size, count, &size);
    struct pl_place *places = (struct pl_place *)(plan + 1);
    for (pl_rank rank = 0, found = 0; found < count; rank++) {
        if (census->place_of[rank] != found)
            continue;
        const struct rank_info *info = census->firsts[found].data;
        places[found] = (struct pl_place){rank, info->supervisor, .address = pl_loopback()};
        memcpy(places[found++].host, info->where.host.name, sizeof places->host);
    }

    plan->grace = pl_read_grace();
    plan->timeout = (uint64_t)pl_setting_value(&pl_settings[PL_PLENUM_UDP_TIMEOUT]);
    if (plan->place_count > 1) {
        plan->secret = (struct pl_secret){{pl_random(), pl_random()}};
        plan->ports = pl_allowed_ports();
        choose_addresses(places, plan->place_count, census->firsts);
        *listener = pl_open_port(&places->address, SOCK_STREAM, plan->ports, 0, &plan->port);
        if (*listener < 0)
            pl_refuse_ports("", &places->address, SOCK_STREAM, plan->ports);
    }
    return (struct pl_blob){plan, size};
}

/* A plan of one byte means that rank 0 has refused the job, and makes the others exit. */
static void publish_refusal(void)
{
    pl_bootstrap_exchange(PL_ROUND_OF_PLAN, (struct pl_blob){"", 1});
    pl_bootstrap_finish(true);
}

/* Takes over its own description. */
static struct pl_blob lead(struct pl_blob own, const struct pl_job_hooks *hooks, int *listener)
{
    struct census census = {.places.key_size = sizeof(struct whereabouts),
                            .place_of = pl_calloc(pl_job.size, sizeof *census.place_of),
                            .firsts = pl_calloc(pl_job.size, sizeof *census.firsts),
                            .stranger = PL_NO_RANK};
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        count_rank(&census, rank, rank ? pl_bootstrap_fetch(PL_ROUND_OF_INFO, rank) : own,
                   hooks->conduit_name);
    pl_on_early_failure(pl_job.size > 1 ? publish_refusal : NULL);
    struct pl_blob plan = make_plan(&census, hooks, listener);
    pl_on_early_failure(NULL);
    for (pl_rank place = 0; place < census.places.count; place++)
        free(census.firsts[place].data);
    free(census.firsts);
    free(census.place_of);
    pl_grouper_free(&census.places);
    if (pl_job.size > 1)
        pl_bootstrap_exchange(PL_ROUND_OF_PLAN, plan);
    return plan;
}

/* Every rank's part. */

static struct pl_blob follow(void)
{
    pl_bootstrap_exchange(PL_ROUND_OF_PLAN, (struct pl_blob){NULL, 0});
    struct pl_blob plan = pl_bootstrap_fetch(PL_ROUND_OF_PLAN, 0);
    if (plan.size < sizeof(struct pl_job_plan)) {
        pl_bootstrap_finish(true);
        pl_exit_now(1);
    }
    return plan;
}

static bool is_set(enum pl_setting_id id)
{
    return pl_setting_text(&pl_settings[id]) != pl_settings[id].fallback;
}

void pl_layout_learn(struct pl_layout *layout, const struct pl_job_hooks *hooks)
{
    struct pl_blob info = describe_self(hooks);
    *layout = (struct pl_layout){.listener =
                                     pl_socket_listen(&((struct rank_info *)info.data)->supervisor),
                                 .root_listener = -1};
    if (layout->listener < 0)
        pl_fatal("cannot make a Unix socket for the job's supervisor: %s", strerror(errno));
    if (pl_job.size > 1)
        pl_bootstrap_exchange(PL_ROUND_OF_INFO, info);
    if (pl_job.rank)
        free(info.data);
    const struct pl_job_plan *plan =
        (pl_job.rank ? follow() : lead(info, hooks, &layout->root_listener)).data;

    layout->plan = plan;
    layout->places = (const struct pl_place *)(plan + 1);
    find_own_place(layout);
    if (layout->members[0] != pl_job.rank)
        layout->listener = pl_discard(layout->listener, 0);

    /* A value that cannot be read is refused once there is a tree to say so only once. */
    const struct pl_setting *ports = &pl_settings[PL_PLENUM_UDP_PORTS];
    layout->ports = is_set(PL_PLENUM_UDP_PORTS) && !pl_ports_fault(pl_setting_text(ports))
                        ? pl_allowed_ports()
                        : plan->ports;
    layout->timeout = is_set(PL_PLENUM_UDP_TIMEOUT)
                          ? (uint64_t)pl_setting_or_fallback(&pl_settings[PL_PLENUM_UDP_TIMEOUT])
                          : plan->timeout;
}
