/* The conduit's table, its settings, and the start of a job. */
#include "ibv.h"

#include <inttypes.h>

struct pl_ibv pl_ibv;

_Static_assert(sizeof(struct pl_ibv_peer) <= 256, "an untouched peer must stay cheap");

const struct pl_setting pl_ibv_settings[] = {
    [PL_IBV_PORTS] = {"GASNET_IBV_PORTS", PL_TEXT, "", 0, 0,
                      "The devices and ports to choose from, as in mlx5_0+mlx5_1:1,2. "
                      "Unset: all."},
    [PL_IBV_GID_INDEX] = {"PLENUM_IBV_GID_INDEX", PL_NUMBER, "", 0, UINT8_MAX,
                          "The port's address, by its index in ibv_devinfo -v. Unset: on "
                          "Ethernet, the first RoCE v2 address, IPv4 before IPv6."},
    [PL_IBV_PKEY] = {"GASNET_IBV_PKEY", PL_NUMBER, "", 1, UINT16_MAX,
                     "The InfiniBand partition. Unset: the first in the port's table."},
    [PL_IBV_MAX_MTU] = {"GASNET_MAX_MTU", PL_NUMBER, "0", -1, 4096,
                        "The largest packet: 256, 512, 1024, 2048 or 4096; 0 or -1 for the "
                        "port's."},
    [PL_IBV_SERVICE_LEVEL] = {"PLENUM_IBV_SERVICE_LEVEL", PL_NUMBER, "0", 0, 15,
                              "The service level of all packets."},
    [PL_IBV_TRAFFIC_CLASS] = {"PLENUM_IBV_TRAFFIC_CLASS", PL_NUMBER, "0", 0, UINT8_MAX,
                              "The traffic class of routed packets; on RoCE v2, 4 times the DSCP."},
    [PL_IBV_QP_TIMEOUT] = {"GASNET_QP_TIMEOUT", PL_NUMBER, "18", 0, 31,
                           "The adapter retransmits after 4.096 us times 2 to this power; "
                           "0 for never."},
    /* Soft-RoCE takes 7 to mean "for ever". */
    [PL_IBV_QP_RETRY_COUNT] = {"GASNET_QP_RETRY_COUNT", PL_NUMBER, "6", 0, 7,
                               "How often the adapter retransmits before the job ends."},
    [PL_IBV_TIMEOUT] = {"PLENUM_IBV_TIMEOUT", PL_SECONDS, "60s", 0, INT64_MAX,
                        "How long a peer may leave a request to connect unanswered, or a port in "
                        "use may stay down; 0 for ever."},
    [PL_IBV_RECEIVE_BUFFERS] = {"PLENUM_IBV_RECEIVE_BUFFERS", PL_NUMBER, "512", 8, 1 << 16,
                                "How many buffers of 4.25 KiB a channel receives into, from all "
                                "peers together."},
    [PL_IBV_USE_ODP] = {"GASNET_USE_ODP", PL_SWITCH, "yes", 0, 1,
                        "In the segment modes large and everything, use on-demand paging if all "
                        "ranks' devices have it, and not messages."},
    {0},
};

static struct pl_ibv_peer own_info(const struct pl_channel *first)
{
    const struct pl_ibv_port *port = &pl_ibv.port;
    bool ethernet = port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    return (struct pl_ibv_peer){
        .gid = port->gid,
        .hello_qp = first->hello_qp->qp_num,
        .max_transfer = port->attributes.max_msg_sz,
        .lid = port->attributes.lid,
        .mtu = port->mtu,
        .reads = port->reads,
        .first_window = first->credits.first_window,
        .paging = pl_ibv_paging(port->context),
        .ethernet = ethernet,
        .needs_grh = ethernet || port->attributes.flags & IBV_QPF_GRH_REQUIRED,
        .atomics = port->device.atomic_cap != IBV_ATOMIC_NONE,
    };
}

static const char *network_of(const struct pl_ibv_peer *peer)
{
    if (!peer->ethernet)
        return "InfiniBand";
    return pl_ibv_is_ipv4(&peer->gid) ? "RoCE over IPv4" : "RoCE over IPv6";
}

static void check_same_network(const struct pl_ibv_peer *all, pl_rank rank)
{
    if (strcmp(network_of(&all[0]), network_of(&all[rank])) != 0)
        pl_fatal_once("rank 0 on host %s uses %s, but rank %u on host %s uses %s. Choose ports of "
                      "one network with GASNET_IBV_PORTS, and addresses of one kind with "
                      "PLENUM_IBV_GID_INDEX.",
                      pl_job_host_name(0), network_of(&all[0]), rank, pl_job_host_name(rank),
                      network_of(&all[rank]));
}

static void read_settings(void)
{
    pl_ibv.settings.service_level = pl_ibv_setting(PL_IBV_SERVICE_LEVEL);
    pl_ibv.settings.traffic_class = pl_ibv_setting(PL_IBV_TRAFFIC_CLASS);
    pl_ibv.settings.qp_timeout = pl_ibv_setting(PL_IBV_QP_TIMEOUT);
    pl_ibv.settings.qp_retry_count = pl_ibv_setting(PL_IBV_QP_RETRY_COUNT);
    pl_ibv.settings.timeout = pl_ibv_setting(PL_IBV_TIMEOUT);
}

static void open_conduit(struct pl_conduit_limits *limits)
{
    read_settings();
    pl_ibv_open_device();
    /* Channel 0 is made here, since its address is published. */
    char why[PL_IBV_WHY_SIZE];
    struct pl_channel *first = pl_ibv_create_channel(0, why);
    if (!first)
        pl_fatal_once("%s", why);
    struct pl_ibv_peer mine = own_info(first), *all = pl_calloc(pl_job.size, sizeof *all);
    pl_ibv_try_connection(first, &mine);
    mine = own_info(first);
    mine.max_channels = pl_ibv_budget_locked_memory();
    pl_job_allgather(&mine, sizeof mine, all);
    pl_ibv.peers = all;

    *limits = (struct pl_conduit_limits){
        .one_sided = true,
        .atomics_64 = 1U << PL_FETCH_ADD | 1U << PL_COMPARE_SWAP,
        .ordering = PL_ALL_ORDERED,
        .paging = PL_PAGES_ALL,
    };
    /* Messages to a peer wait behind a transfer, so none is let grow very long. */
    pl_ibv.max_transfer = 16 << 20;
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        check_same_network(all, rank);
        if (!all[rank].atomics)
            limits->atomics_64 = 0;
        limits->paging = PL_MIN(limits->paging, (enum pl_paging)all[rank].paging);
        pl_ibv.max_transfer = PL_MIN(pl_ibv.max_transfer, all[rank].max_transfer);
        pl_channel_limit = PL_MIN(pl_channel_limit, all[rank].max_channels);
    }
    limits->max_message = PL_MIN(PL_IBV_SLOT_SIZE, pl_ibv.max_transfer) - PL_FRAME_SIZE;
}

static struct pl_channel *open_channel(unsigned index)
{
    char why[PL_IBV_WHY_SIZE];
    struct pl_channel *channel = index ? pl_ibv_create_channel(index, why) : pl_ibv.channels[0];
    if (index && !channel)
        pl_warn("the ibv conduit cannot open channel %u: %s", index, why);
    return channel;
}

static void report_connection(int fd, const struct pl_ibv_connection *connection)
{
    const char *awaited = NULL;
    if (!connection->established)
        awaited = "accept a connection";
    else if (!pl_credit_available(&connection->credits, PL_REQUEST_LANE) ||
             !pl_credit_available(&connection->credits, PL_REPLY_LANE))
        awaited = "poll and return credits";
    else if ((int32_t)(connection->last_signalled - connection->retired) > 0)
        awaited = "acknowledge what was sent";
    if (awaited)
        pl_print(fd, "  ibv:   waiting for rank %u on host %s to %s\n", connection->peer,
                 pl_job_host_name(connection->peer), awaited);
}

static void report_channel(int fd, const struct pl_channel *channel)
{
    const struct pl_ibv_counts *counts = &channel->counts;
    pl_print(fd,
             "  ibv: channel %u: %" PRIu64 " connections, %" PRIu64 " hellos\n"
             "  ibv:   messages: %" PRIu64 " sent, %" PRIu64 " received, %" PRIu64
             " set aside, %" PRIu64 " of credits alone\n"
             "  ibv:   %" PRIu64 " writes, %" PRIu64 " reads, %" PRIu64 " atomics; %" PRIu64
             " bounced, %" PRIu64 " registered on the fly\n",
             channel->index, counts->connections, counts->hellos, counts->sent, counts->received,
             counts->stashed, counts->credits, counts->puts, counts->gets, counts->atomics,
             counts->bounced, counts->pinned);
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        const struct pl_ibv_connection *connection =
            __atomic_load_n(&channel->connections[rank], __ATOMIC_ACQUIRE);
        if (connection)
            report_connection(fd, connection);
    }
}

static void report(int fd)
{
    if (!pl_ibv.peers)
        return;
    pl_print(fd, "  ibv: %s port %u, %zu bytes registered\n", pl_ibv.port.device_name,
             pl_ibv.port.number, (size_t)pl_ibv.registered);
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        if (pl_ibv.peers[rank].max_channels == pl_channel_limit &&
            pl_channel_limit < PL_MAX_CHANNELS) {
            pl_print(fd, "  ibv: ulimit -l of rank %u leaves room for no channel above %u\n", rank,
                     pl_channel_limit - 1);
            break;
        }
    }
    for (unsigned index = 0; index < PL_MAX_CHANNELS; index++)
        if (pl_ibv.channels[index])
            report_channel(fd, pl_ibv.channels[index]);
}

/* There is no peek: libibverbs cannot look into a completion queue without taking from it. */
static const struct pl_channel_ops channel_ops = {
    .open = open_channel,
    .reserve = pl_ibv_reserve,
    .commit = pl_ibv_commit,
    .poll = pl_ibv_poll,
    .tend = pl_ibv_tend,
    .arm = pl_ibv_arm,
    .pause = pl_ibv_pause,
    .put = pl_ibv_put,
    .get = pl_ibv_get,
    .atomic = pl_ibv_atomic,
};

const struct pl_conduit pl_conduit_ibv = {
    .settings = pl_ibv_settings,
    .open = open_conduit,
    .report = report,
    .describe = pl_ibv_describe,
    .register_memory = pl_ibv_register_memory,
    .deregister_memory = pl_ibv_deregister_memory,
    .channels = &channel_ops,
    .register_on_demand = pl_ibv_register_on_demand,
};
