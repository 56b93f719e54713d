/* Choosing the device, the port, and the port's address, partition and packet size. */
#include "ibv.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { VERDICT_SIZE = 256 };

/* The ports seen so far. */
struct survey {
    struct pl_ibv_port best; /* its context is null while there is none */
    FILE *log;               /* gets a line for each */
};

static bool is_set(enum pl_ibv_setting setting)
{
    return *pl_setting_text(&pl_ibv_settings[setting]) != '\0';
}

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

static PL_PRINTF(2, 3) bool reject(char verdict[VERDICT_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict, VERDICT_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

static bool is_ethernet(const struct pl_ibv_port *port)
{
    return port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
}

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
    int end = is_ethernet(port) && !is_set(PL_IBV_GID_INDEX) ? UINT8_MAX + 1 : first + 1;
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

static bool choose_partition(struct pl_ibv_port *port)
{
    enum { WITHOUT_MEMBERSHIP = 0x7fff };
    port->pkey_index = 0;
    if (!is_set(PL_IBV_PKEY))
        return true;
    int64_t wanted = pl_ibv_setting(PL_IBV_PKEY) & WITHOUT_MEMBERSHIP;
    for (; wanted && port->pkey_index < port->attributes.pkey_tbl_len; port->pkey_index++) {
        __be16 key;
        if (ibv_query_pkey(port->context, port->number, port->pkey_index, &key) == 0 &&
            (ntohs(key) & WITHOUT_MEMBERSHIP) == wanted)
            return true;
    }
    return false;
}

static int mtu_bytes(enum ibv_mtu mtu)
{
    return 128 << mtu;
}

static enum ibv_mtu largest_mtu(void)
{
    int64_t bytes = pl_ibv_setting(PL_IBV_MAX_MTU);
    for (enum ibv_mtu mtu = IBV_MTU_4096; mtu >= IBV_MTU_256; mtu--)
        if (bytes <= 0 || bytes == mtu_bytes(mtu))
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
        return reject(verdict, "is left out by GASNET_IBV_PORTS");
    int error = ibv_query_port(port->context, port->number, attributes);
    if (error)
        return reject(verdict, "cannot be queried: %s", strerror(error));
    if (attributes->state == IBV_PORT_INIT || attributes->state == IBV_PORT_ARMED)
        return reject(verdict, "is not active yet: start a subnet manager, such as opensm");
    if (attributes->state != IBV_PORT_ACTIVE)
        return reject(verdict, "is down: check its cable and its network interface");
    if (attributes->max_msg_sz < PL_FRAME_SIZE + PL_LEAST_MAX_MESSAGE)
        return reject(verdict, "carries messages of only %u bytes", attributes->max_msg_sz);
    port->address_merit = choose_gid(port);
    if (!port->address_merit && is_set(PL_IBV_GID_INDEX))
        return reject(verdict, "has no address at PLENUM_IBV_GID_INDEX=%s: see ibv_devinfo -v",
                      pl_setting_text(&pl_ibv_settings[PL_IBV_GID_INDEX]));
    if (!port->address_merit)
        return reject(verdict, "has no address: give its network interface one");
    if (!choose_partition(port))
        return reject(verdict, "is not in the partition GASNET_IBV_PKEY=%s",
                      pl_setting_text(&pl_ibv_settings[PL_IBV_PKEY]));
    enum ibv_mtu largest = largest_mtu();
    port->mtu = PL_MIN(attributes->active_mtu, largest);

    char gid[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, port->gid.raw, gid, sizeof gid);
    snprintf(verdict, VERDICT_SIZE, "is active: %s, %g Gb/s, MTU %d, LID %u, GID %u (%s), %s",
             is_ethernet(port) ? "RoCE" : "InfiniBand", rate(attributes) / 10.0,
             mtu_bytes(port->mtu), attributes->lid, port->gid_index, gid,
             port->device.atomic_cap == IBV_ATOMIC_NONE ? "no atomics" : "atomics");
    return true;
}

/* Hosts that are alike must choose alike, so the first of equals wins. */
static bool is_better(const struct pl_ibv_port *port, const struct pl_ibv_port *best)
{
    if (!best->context)
        return true;
    if (is_ethernet(port) != is_ethernet(best))
        return is_ethernet(best);
    if (port->address_merit != best->address_merit)
        return port->address_merit > best->address_merit;
    return rate(&port->attributes) > rate(&best->attributes);
}

static bool examine_device(struct ibv_device *device, struct pl_ibv_port *port,
                           char verdict[VERDICT_SIZE])
{
    if (!is_allowed(port->device_name, 0))
        return reject(verdict, "is left out by GASNET_IBV_PORTS");
    if (device->transport_type != IBV_TRANSPORT_IB)
        return reject(verdict, "is neither InfiniBand nor RoCE");
    port->context = ibv_open_device(device);
    if (!port->context)
        return reject(verdict, "cannot be opened: %s. Check the access to /dev/infiniband",
                      strerror(errno));
    int error = ibv_query_device(port->context, &port->device);
    if (error)
        return reject(verdict, "cannot be queried: %s", strerror(error));
    if (port->device.max_srq < 1)
        return reject(verdict, "has no shared receive queues");
    if (port->device.max_qp_rd_atom < 1 || port->device.max_qp_init_rd_atom < 1)
        return reject(verdict, "has no RDMA reads");
    return true;
}

static void survey_device(struct ibv_device *device, struct survey *survey)
{
    char verdict[VERDICT_SIZE];
    struct pl_ibv_port port = {.device_name = ibv_get_device_name(device)};
    struct ibv_context *former = survey->best.context;
    bool usable = examine_device(device, &port, verdict);
    if (!usable)
        fprintf(survey->log, "\n  %s %s", port.device_name, verdict);
    for (unsigned number = 1; usable && number <= port.device.phys_port_cnt; number++) {
        port.number = number;
        if (examine_port(&port, verdict) && is_better(&port, &survey->best))
            survey->best = port;
        fprintf(survey->log, "\n  %s port %u %s", port.device_name, number, verdict);
    }
    struct ibv_context *loser = survey->best.context == former ? port.context : former;
    if (loser)
        ibv_close_device(loser);
}

/* Opens the best port, if any is usable. Returns a line about each, for the caller to free. */
static char *survey_host(struct pl_ibv_port *best)
{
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

void pl_ibv_choose_port(struct pl_ibv_port *port)
{
    char *ports = survey_host(port);
    if (!port->context)
        pl_fatal_once("the ibv conduit finds no usable port%s%s:%s\nThe udp and smp conduits need "
                      "no adapter.",
                      is_set(PL_IBV_PORTS) ? " with GASNET_IBV_PORTS=" : "",
                      pl_setting_text(&pl_ibv_settings[PL_IBV_PORTS]), ports);
    free(ports);
}

void pl_ibv_describe(int fd)
{
    /* These refuse a bad setting even on a login node, which has no adapter. */
    is_allowed("", 0);
    largest_mtu();

    struct pl_ibv_port port;
    char *ports = survey_host(&port);
    if (port.context) {
        pl_print(fd, "ibv would use %s port %u:%s\n", port.device_name, port.number, ports);
        static const char *const uses[] = {
            [PL_PINS_ONLY] = "is not used, so the modes large and everything use messages",
            [PL_PAGES_RANGES] = "serves the mode large; everything uses messages",
            [PL_PAGES_ALL] = "serves the modes large and everything"};
        pl_print(fd, "On-demand paging %s.\n", uses[pl_ibv_paging(port.context)]);
        ibv_close_device(port.context);
    } else {
        pl_print(fd, "ibv finds no usable port:%s\n", ports);
    }
    free(ports);

    rlim_t locked = pl_ibv_locked_limit();
    if (locked == RLIM_INFINITY)
        pl_print(fd, "  locked memory (ulimit -l): unlimited\n");
    else
        pl_print(fd, "  locked memory (ulimit -l): %ju bytes\n", (uintmax_t)locked);
}
