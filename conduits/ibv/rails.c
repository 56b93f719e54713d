/* Which of its host's best ports a rank takes, and in what order. */
#include "ibv.h"

#include <stdio.h>

/* Any rank may call any other's first rail, so that must be on the first port's network: those
 * ports come first, the nearest before the others. The rest keep their order, which is how hosts
 * that are alike pair them. Collective in a job. Returns how many are on that network. */
static size_t sort_ports(struct pl_ibv_ports *ports)
{
    char(*paths)[IBV_SYSFS_PATH_MAX + sizeof "/device"] = pl_calloc(ports->count, sizeof *paths);
    const char *folders[PL_IBV_MAX_PORTS] = {NULL};
    size_t indices[PL_IBV_MAX_PORTS], order[PL_IBV_MAX_PORTS], joined = 0;
    for (size_t i = 0; i < ports->count; i++) {
        if (ports->list[i].network)
            continue;
        snprintf(paths[joined], sizeof *paths, "%s/device", ports->list[i].folder);
        folders[joined] = paths[joined];
        indices[joined++] = i;
    }
    pl_order_adapters(folders, joined, order);
    free(paths);

    struct pl_ibv_port *sorted = pl_calloc(ports->count, sizeof *sorted), *next = sorted;
    for (size_t i = 0; i < joined; i++)
        *next++ = ports->list[indices[order[i]]];
    for (size_t i = 0; i < ports->count; i++)
        if (ports->list[i].network)
            *next++ = ports->list[i];
    free(ports->list);
    ports->list = sorted;
    return joined;
}

static void keep_first(struct pl_ibv_ports *ports, size_t count)
{
    while (ports->count > count)
        pl_ibv_drop_port(ports, ports->count - 1);
}

void pl_ibv_choose_rails(void)
{
    struct pl_ibv_ports ports;
    char *verdicts = pl_ibv_survey(&ports);
    if (!ports.count)
        pl_fatal_once("the ibv conduit finds no usable port%s%s:%s\nThe udp and smp conduits need "
                      "no adapter.",
                      pl_ibv_is_set(PL_IBV_PORTS) ? " with GASNET_IBV_PORTS=" : "",
                      pl_setting_text(&pl_ibv_settings[PL_IBV_PORTS]), verdicts);
    free(verdicts);
    pl_ibv_agree_on_partition(&ports);

    size_t wanted = (size_t)pl_ibv_setting(PL_IBV_RAILS);
    if (ports.count < wanted && pl_job.host.index == 0)
        pl_warn("PLENUM_IBV_RAILS=%zu, but this rank finds only %zu of its best ports, and uses "
                "those. plenum-info lists them.",
                wanted, ports.count);
    /* With one neighbourhood, nothing crosses the network. */
    if (pl_job.nbrhd.count == 1)
        keep_first(&ports, 1);
    pl_ibv_find_networks(&ports);
    sort_ports(&ports);
    keep_first(&ports, wanted);
    for (pl_ibv.rail_count = 0; pl_ibv.rail_count < ports.count; pl_ibv.rail_count++)
        pl_ibv.rails[pl_ibv.rail_count].port = ports.list[pl_ibv.rail_count];
    free(ports.list);
}

static void print_ports(int fd, const char *title, const struct pl_ibv_port *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pl_print(fd, "%s%s:%u%s", i ? ", " : title, list[i].device_name, list[i].number,
                 i + 1 < count ? "" : ".\n");
}

static void describe_choice(int fd, struct pl_ibv_ports *ports, const char *verdicts)
{
    static const char *const uses[] = {
        [PL_PINS_ONLY] = "is not used, so the modes large and everything use messages",
        [PL_PAGES_RANGES] = "serves the mode large; everything uses messages",
        [PL_PAGES_ALL] = "serves the modes large and everything"};
    pl_ibv_find_networks(ports);
    size_t joined = sort_ports(ports),
           rails = PL_MIN((size_t)pl_ibv_setting(PL_IBV_RAILS), ports->count);
    const struct pl_ibv_port *list = ports->list;
    pl_print(fd, "ibv would use %s port %u:%s\n", list->device_name, list->number, verdicts);
    if (joined > 1)
        print_ports(fd, "A host's ranks spread over the nearest of ", list, joined);
    print_ports(fd, "Only for striping, as they may be on other networks (see PLENUM_IBV_SPREAD): ",
                list + joined, ports->count - joined);
    if (rails > 1)
        print_ports(fd, "Large transfers would be striped over ", list, rails);
    pl_print(fd, "On-demand paging %s.\n", uses[pl_ibv_paging(list->context)]);
}

void pl_ibv_describe(int fd)
{
    struct pl_ibv_ports ports;
    char *verdicts = pl_ibv_survey(&ports);
    if (ports.count)
        describe_choice(fd, &ports, verdicts);
    else
        pl_print(fd, "ibv finds no usable port:%s\n", verdicts);
    keep_first(&ports, 0);
    free(ports.list);
    free(verdicts);

    rlim_t locked = pl_locked_limit();
    if (locked == RLIM_INFINITY)
        pl_print(fd, "  locked memory (ulimit -l): unlimited\n");
    else
        pl_print(fd, "  locked memory (ulimit -l): %ju bytes\n", (uintmax_t)locked);
}
