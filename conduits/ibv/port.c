/* Finding a host's best ports, and each one's address and packet size. */
#include "ibv.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { VERDICT_SIZE = 256 };

/* The ports seen so far. */
struct survey {
    struct pl_ibv_ports best;
    FILE *log; /* gets a line for each */
};

static _Noreturn void refuse_filter(void)
{
    pl_setting_refuse(&pl_ibv_settings[PL_IBV_PORTS],
                      "devices joined by +, each with optional ports, as in mlx5_0+mlx5_1:1,2");
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* Whether GASNET_IBV_PORTS allows the port, or with number 0 any port of the device. Entries may
 * also be joined by commas, as they are in other libraries' settings. */
static bool is_allowed(const char *device, unsigned long number)
{
    const char *at = skip_blanks(pl_setting_text(&pl_ibv_settings[PL_IBV_PORTS]));
    bool allowed = !*at;
    while (*at) {
        size_t length = strcspn(at, "+:, \t");
        if (length == 0)
            refuse_filter();
        bool named = length == strlen(device) && strncmp(at, device, length) == 0;
        at = skip_blanks(at + length);
        allowed |= named && (*at != ':' || number == 0);
        for (bool more = *at == ':'; more; more = *at == ',' && isdigit(*skip_blanks(at + 1))) {
            char *end;
            unsigned long listed = strtoul(at + 1, &end, 10);
            if (listed < 1 || listed > UINT8_MAX)
                refuse_filter();
            allowed |= named && listed == number;
            at = skip_blanks(end);
        }
        if (*at == '+' || *at == ',')
            at = skip_blanks(at + 1);
        else if (*at)
            refuse_filter();
    }
    return allowed;
}

#define REJECT(verdict, ...) (snprintf(verdict, VERDICT_SIZE, __VA_ARGS__), false)

/* An address that routers carry beats one for the link alone; RoCE v1 is the last resort. */
static int gid_merit(const struct ibv_gid_entry *entry)
{
    const uint8_t *raw = entry->gid.raw;
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return 1;
    if (pl_ibv_is_ipv4(&entry->gid))
        return raw[12] == 169 && raw[13] == 254 ? 3 : 5;
    return raw[0] == 0xfe && (raw[1] & 0xc0) == 0x80 ? 2 : 4;
}

/* Returns the merit of the address that it chose, or 0. */
static int choose_gid(struct pl_ibv_port *port)
{
    int first = (int)pl_ibv_setting(PL_IBV_GID_INDEX), best = 0;
    int end =
        pl_ibv_is_ethernet(port) && !pl_ibv_is_set(PL_IBV_GID_INDEX) ? UINT8_MAX + 1 : first + 1;
    for (int index = first; index < PL_MIN(end, port->attributes.gid_tbl_len); index++) {
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(port->context, port->number, index, &entry, 0) == 0 &&
            gid_merit(&entry) > best) {
            best = gid_merit(&entry);
            port->gid = entry.gid;
            port->gid_index = index;
        }
    }
    return best;
}

static enum ibv_mtu largest_mtu(void)
{
    int64_t bytes = pl_ibv_setting(PL_IBV_MAX_MTU);
    for (enum ibv_mtu mtu = IBV_MTU_4096; mtu >= IBV_MTU_256; mtu--)
        if (bytes <= 0 || bytes == pl_ibv_mtu_bytes(mtu))
            return mtu;
    pl_setting_refuse(&pl_ibv_settings[PL_IBV_MAX_MTU], "256, 512, 1024, 2048, 4096, 0 or -1");
}

/* In units of 100 Mb/s. Both attributes have one bit set. */
static unsigned rate(const struct ibv_port_attr *attributes)
{
    static const unsigned lanes[8] = {1, 4, 8, 12, 2};
    static const unsigned speeds[8] = {25, 50, 100, 100, 140, 250, 500, 1000};
    if (!attributes->active_width || !attributes->active_speed)
        return 0;
    return lanes[__builtin_ctz(attributes->active_width)] *
           speeds[__builtin_ctz(attributes->active_speed)];
}

/* Fills in the port whose number is set. Either way, the verdict describes it. */
static bool examine_port(struct pl_ibv_port *port, char verdict[VERDICT_SIZE])
{
    struct ibv_port_attr *attributes = &port->attributes;
    if (!is_allowed(port->device_name, port->number))
        return REJECT(verdict, "is left out by GASNET_IBV_PORTS");
    int error = ibv_query_port(port->context, port->number, attributes);
    if (error)
        return REJECT(verdict, "cannot be queried: %s", strerror(error));
    if (attributes->state == IBV_PORT_INIT || attributes->state == IBV_PORT_ARMED)
        return REJECT(verdict, "is not active yet: start a subnet manager, such as opensm");
    if (attributes->state != IBV_PORT_ACTIVE)
        return REJECT(verdict, "is down: check its cable and its network interface");
    if (attributes->max_msg_sz < PL_FRAME_SIZE + PL_LEAST_MAX_MESSAGE)
        return REJECT(verdict, "carries messages of only %u bytes", attributes->max_msg_sz);
    port->address_merit = choose_gid(port);
    if (!port->address_merit && pl_ibv_is_set(PL_IBV_GID_INDEX))
        return REJECT(verdict, "has no address at PLENUM_IBV_GID_INDEX=%s: see ibv_devinfo -v",
                      pl_setting_text(&pl_ibv_settings[PL_IBV_GID_INDEX]));
    if (!port->address_merit)
        return REJECT(verdict, "has no address: give its network interface one");
    if (!pl_ibv_choose_partition(port))
        return REJECT(verdict, "is not in the partition GASNET_IBV_PKEY=%s",
                      pl_setting_text(&pl_ibv_settings[PL_IBV_PKEY]));
    enum ibv_mtu largest = largest_mtu();
    port->mtu = PL_MIN(attributes->active_mtu, largest);

    char gid[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, port->gid.raw, gid, sizeof gid);
    snprintf(verdict, VERDICT_SIZE, "is active: %s, %g Gb/s, MTU %u, LID %u, GID %u (%s), %s",
             pl_ibv_is_ethernet(port) ? "RoCE" : "InfiniBand", rate(attributes) / 10.0,
             pl_ibv_mtu_bytes(port->mtu), attributes->lid, port->gid_index, gid,
             port->device.atomic_cap == IBV_ATOMIC_NONE ? "no atomics" : "atomics");
    return true;
}

static bool shares_receives(const struct pl_ibv_port *port)
{
    return port->device.max_srq > 0;
}

/* Above 0 if the port is better than the other, and 0 if it is as good. */
static int compare(const struct pl_ibv_port *port, const struct pl_ibv_port *other)
{
    if (shares_receives(port) != shares_receives(other))
        return shares_receives(port) - shares_receives(other);
    if (pl_ibv_is_ethernet(port) != pl_ibv_is_ethernet(other))
        return pl_ibv_is_ethernet(other) - pl_ibv_is_ethernet(port);
    if (port->address_merit != other->address_merit)
        return port->address_merit - other->address_merit;
    return (int)rate(&port->attributes) - (int)rate(&other->attributes);
}

/* A job gets only what all of its ports offer, so taking the one for the other must lose nothing.
 */
static bool are_alike(const struct pl_ibv_port *port, const struct pl_ibv_port *other)
{
    return port->device.vendor_id == other->device.vendor_id &&
           port->device.vendor_part_id == other->device.vendor_part_id &&
           port->device.atomic_cap == other->device.atomic_cap && port->mtu == other->mtu &&
           port->pkey == other->pkey;
}

void pl_ibv_drop_port(struct pl_ibv_ports *ports, size_t index)
{
    ibv_close_device(ports->list[index].context);
    memmove(&ports->list[index], &ports->list[index + 1],
            (--ports->count - index) * sizeof *ports->list);
}

/* Returns whether it has kept the port, with its context. */
static bool keep_if_best(struct pl_ibv_ports *best, const struct pl_ibv_port *port)
{
    while (best->count && compare(port, best->list) > 0)
        pl_ibv_drop_port(best, 0);
    if (best->count && (best->count == PL_IBV_MAX_PORTS || compare(port, best->list) < 0 ||
                        !are_alike(port, best->list)))
        return false;
    best->list = pl_realloc(best->list, (best->count + 1) * sizeof *port);
    best->list[best->count++] = *port;
    return true;
}

static bool examine_device(struct ibv_device *device, struct pl_ibv_port *port,
                           char verdict[VERDICT_SIZE])
{
    if (!is_allowed(port->device_name, 0))
        return REJECT(verdict, "is left out by GASNET_IBV_PORTS");
    if (device->transport_type != IBV_TRANSPORT_IB)
        return REJECT(verdict, "is neither InfiniBand nor RoCE");
    port->context = ibv_open_device(device);
    if (!port->context)
        return REJECT(verdict, "cannot be opened: %s. Check the access to /dev/infiniband",
                      strerror(errno));
    int error = ibv_query_device(port->context, &port->device);
    if (error)
        return REJECT(verdict, "cannot be queried: %s", strerror(error));
    if (port->device.max_qp_rd_atom < 1 || port->device.max_qp_init_rd_atom < 1)
        return REJECT(verdict, "has no RDMA reads");
    return true;
}

static void survey_device(struct ibv_device *device, struct survey *survey)
{
    char verdict[VERDICT_SIZE];
    struct pl_ibv_port port = {.device_name = ibv_get_device_name(device),
                               .folder = device->ibdev_path};
    unsigned number = 1;
    do {
        /* A context's events go to one reader, so each port that is kept has its own. */
        if (!port.context && !examine_device(device, &port, verdict)) {
            fprintf(survey->log, "\n  %s %s", port.device_name, verdict);
            break;
        }
        port.number = number;
        if (examine_port(&port, verdict) && keep_if_best(&survey->best, &port))
            port.context = NULL;
        fprintf(survey->log, "\n  %s port %u %s", port.device_name, number, verdict);
    } while (++number <= port.device.phys_port_cnt);
    if (port.context)
        ibv_close_device(port.context);
}

char *pl_ibv_survey(struct pl_ibv_ports *best)
{
    /* These refuse a bad setting even on a login node, which has no adapter. */
    is_allowed("", 0);
    largest_mtu();

    char *text;
    size_t size;
    struct survey survey = {.log = open_memstream(&text, &size)};
    if (!survey.log)
        pl_fatal("out of memory while listing the RDMA devices");
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (!devices && errno != ENOSYS)
        fprintf(survey.log, "\n  the devices cannot be listed: %s", strerror(errno));
    else if (!devices || count == 0)
        fprintf(survey.log, "\n  there is no RDMA device: load the adapter's driver, and install "
                            "ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL)");
    for (int i = 0; devices && i < count; i++)
        survey_device(devices[i], &survey);
    if (devices)
        ibv_free_device_list(devices);
    fclose(survey.log);
    *best = survey.best;
    return text;
}
