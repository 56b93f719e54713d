/* The conduit's table, its settings, and the start of a job. */
#include "ibv.h"

#include <inttypes.h>

#include "gpu.h"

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
                     "The InfiniBand partition. Unset: the first in the port's table, unless the "
                     "ranks are only limited members of it."},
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
    [PL_IBV_SPREAD] = {"PLENUM_IBV_SPREAD", PL_SWITCH, "", 0, 1,
                       "Whether a rank may take any of its host's best ports, and not only the "
                       "first. Unset: any that a test shows to be on the first one's network."},
    [PL_IBV_RAILS] = {"PLENUM_IBV_RAILS", PL_NUMBER, "1", 1, PL_IBV_MAX_RAILS,
                      "How many ports a rank uses. Large puts and gets are striped over them."},
    [PL_IBV_QUEUE_MEMORY] =
        {"PLENUM_IBV_QUEUE_MEMORY", PL_BYTES, "16MB", 64 << 10, INT64_MAX,
         "What the send queues of a channel may pin together. In a large job "
         "they get shorter to fit, down to 4 KiB each, but the first ones keep half."},
    [PL_IBV_RELAXED_ORDERING] = {"PLENUM_IBV_RELAXED_ORDERING", PL_SWITCH, "no", 0, 1,
                                 "Let the adapter's writes to segments pass each other on the PCIe "
                                 "bus. Long messages then carry their own data."},
    {0},
};

static struct pl_ibv_peer address_of(const struct pl_ibv_rail *rail)
{
    const struct pl_ibv_port *port = &rail->port;
    return (struct pl_ibv_peer){
        .gid = port->gid,
        .hello_qp = rail->channels[0]->hello_qp->qp_num,
        .max_transfer = port->attributes.max_msg_sz,
        .lid = port->attributes.lid,
        .mtu = port->mtu,
        .reads = port->reads,
        .network = port->network,
        .paging = pl_ibv_paging(port->context),
        .ethernet = pl_ibv_is_ethernet(port),
        .needs_grh = pl_ibv_needs_grh(port),
    };
}

static struct pl_ibv_peer own_info(void)
{
    const struct pl_ibv_rail *first = &pl_ibv.rails[0];
    struct pl_ibv_peer mine = address_of(first);
    unsigned by_memory = pl_ibv_budget_locked_memory(), by_pairs = pl_ibv_budget_queue_pairs();
    mine.rails = pl_ibv.rail_count;
    mine.first_window = first->channels[0]->credits.first_window;
    mine.max_channels = PL_MIN(by_memory, by_pairs);
    mine.short_of_queue_pairs = by_pairs < by_memory;
    mine.atomics = first->port.device.atomic_cap != IBV_ATOMIC_NONE;
    mine.relaxed = pl_ibv.settings.segment_access & IBV_ACCESS_RELAXED_ORDERING;
    return mine;
}

static void check_same_network(const struct pl_ibv_peer *all, pl_rank rank)
{
    const char *first = pl_ibv_kind_of_network(&all[0]),
               *other = pl_ibv_kind_of_network(&all[rank]);
    if (strcmp(first, other) != 0)
        pl_fatal_once("rank 0 on host %s uses %s, but rank %u on host %s uses %s. Choose ports of "
                      "one network with GASNET_IBV_PORTS, and addresses of one kind with "
                      "PLENUM_IBV_GID_INDEX.",
                      pl_job_host_name(0), first, rank, pl_job_host_name(rank), other);
}

static void read_settings(void)
{
    pl_ibv.settings.service_level = pl_ibv_setting(PL_IBV_SERVICE_LEVEL);
    pl_ibv.settings.traffic_class = pl_ibv_setting(PL_IBV_TRAFFIC_CLASS);
    pl_ibv.settings.qp_timeout = pl_ibv_setting(PL_IBV_QP_TIMEOUT);
    pl_ibv.settings.qp_retry_count = pl_ibv_setting(PL_IBV_QP_RETRY_COUNT);
    pl_ibv.settings.timeout = pl_ibv_setting(PL_IBV_TIMEOUT);
    if (pl_ibv_setting(PL_IBV_RELAXED_ORDERING))
        pl_ibv.settings.segment_access = IBV_ACCESS_RELAXED_ORDERING;
}

static void publish_addresses(void)
{
    struct pl_ibv_peer mine = own_info();
    const struct pl_ibv_peer *all = pl_ibv.rails[0].peers = pl_job_table(&mine, sizeof mine);
    unsigned most = 1;
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        most = PL_MAX(most, all[rank].rails);
    for (unsigned rail = 1; rail < most; rail++) {
        mine = rail < pl_ibv.rail_count ? address_of(&pl_ibv.rails[rail]) : (struct pl_ibv_peer){0};
        pl_ibv.rails[rail].peers = pl_job_table(&mine, sizeof mine);
    }
    if (most > 1)
        pl_ibv_publish_directory();
}

static void lower_to_peer(struct pl_conduit_limits *limits, pl_rank rank)
{
    const struct pl_ibv_peer *peer = &pl_ibv.rails[0].peers[rank];
    if (!peer->atomics)
        limits->atomics_64 = 0;
    /* A message would still follow the puts before it, but a put might not. */
    if (peer->relaxed)
        limits->ordering = PL_PUTS_UNORDERED;
    pl_channel_limit = PL_MIN(pl_channel_limit, peer->max_channels);
    for (unsigned rail = 0; rail < peer->rails; rail++) {
        const struct pl_ibv_peer *port = &pl_ibv.rails[rail].peers[rank];
        limits->paging = PL_MIN(limits->paging, (enum pl_paging)port->paging);
        pl_ibv.max_transfer = PL_MIN(pl_ibv.max_transfer, port->max_transfer);
    }
}

static void open_conduit(struct pl_conduit_limits *limits)
{
    read_settings();
    pl_ibv_open_rails();
    /* Channel 0 is made here, since its address is published. */
    char why[PL_IBV_WHY_SIZE];
    if (!pl_ibv_create_channel(0, why))
        pl_fatal_once("%s", why);
    for (unsigned rail = 0; rail < pl_ibv.rail_count; rail++) {
        struct pl_ibv_peer self = address_of(&pl_ibv.rails[rail]);
        pl_ibv_try_connection(pl_ibv.rails[rail].channels[0], &self);
    }
    publish_addresses();

    *limits = (struct pl_conduit_limits){
        .one_sided = true,
        .atomics_64 = 1U << PL_FETCH_ADD | 1U << PL_COMPARE_SWAP,
        .ordering = PL_ALL_ORDERED,
        .paging = PL_PAGES_ALL,
    };
    /* Messages to a peer wait behind a transfer, so none is let grow very long. */
    pl_ibv.max_transfer = 16 << 20;
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        check_same_network(pl_ibv.rails[0].peers, rank);
        lower_to_peer(limits, rank);
    }
    limits->max_message = PL_MIN(PL_IBV_SLOT_SIZE, pl_ibv.max_transfer) - PL_FRAME_SIZE;
}

static struct pl_channel *open_channel(unsigned index)
{
    char why[PL_IBV_WHY_SIZE];
    struct pl_channel *channel =
        index ? pl_ibv_create_channel(index, why) : pl_ibv.rails[0].channels[0];
    if (index && !channel)
        pl_warn("the ibv conduit cannot open channel %u: %s", index, why);
    return channel;
}

static void report_connection(int fd, const struct pl_channel *channel, pl_rank peer)
{
    const struct pl_ibv_connection *connection =
        __atomic_load_n(&channel->connections[peer], __ATOMIC_ACQUIRE);
    if (!connection)
        return;
    const struct pl_ibv_port *port = &channel->rail->port;
    const char *awaited = NULL;
    if (!connection->established)
        awaited = "accept a connection";
    else if (channel->max.queues && (!pl_credit_available(&connection->credits, PL_REQUEST_LANE) ||
                                     !pl_credit_available(&connection->credits, PL_REPLY_LANE)))
        awaited = "poll and return credits";
    else if ((int32_t)(connection->last_signalled - connection->retired) > 0)
        awaited = "acknowledge what was sent";
    if (awaited)
        pl_print(fd, "  ibv:   waiting for rank %u on host %s to %s, through %s port %u\n", peer,
                 pl_job_host_name(peer), awaited, port->device_name, port->number);
}

static void report_channel(int fd, const struct pl_channel *channel)
{
    const struct pl_ibv_counts *counts = &channel->counts;
    pl_print(fd,
             "  ibv: channel %u: %" PRIu64 " connections, %" PRIu64 " hellos\n"
             "  ibv:   messages: %" PRIu64 " sent, %" PRIu64 " received, %" PRIu64
             " set aside, %" PRIu64 " of credits alone\n"
             "  ibv:   %" PRIu64 " writes, %" PRIu64 " reads, %" PRIu64 " atomics; %" PRIu64
             " bounced, %" PRIu64 " registered on the fly, %" PRIu64 " striped\n",
             channel->index, counts->connections, counts->hellos, counts->sent, counts->received,
             counts->stashed, counts->credits, counts->puts, counts->gets, counts->atomics,
             counts->bounced, counts->pinned, counts->striped);
    for (unsigned rail = 0; rail < pl_ibv.rail_count; rail++)
        for (pl_rank rank = 0; rank < pl_job.size; rank++)
            report_connection(fd, pl_ibv_twin(channel, rail), rank);
}

static void report(int fd)
{
    const struct pl_ibv_rail *first = &pl_ibv.rails[0];
    if (!first->peers)
        return;
    pl_print(fd, "  ibv: %s port %u, %zu bytes registered\n", first->port.device_name,
             first->port.number, (size_t)pl_ibv.registered);
    for (const struct pl_ibv_rail *rail = first + 1; rail < first + pl_ibv.rail_count; rail++)
        pl_print(fd, "  ibv: also %s port %u\n", rail->port.device_name, rail->port.number);
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        const struct pl_ibv_peer *peer = &first->peers[rank];
        if (peer->max_channels == pl_channel_limit && pl_channel_limit < PL_MAX_CHANNELS) {
            pl_print(fd, "  ibv: %s of rank %u leaves room for no channel above %u\n",
                     peer->short_of_queue_pairs ? "the device's max_qp" : "ulimit -l", rank,
                     pl_channel_limit - 1);
            break;
        }
    }
    for (unsigned index = 0; index < PL_MAX_CHANNELS; index++)
        if (first->channels[index])
            report_channel(fd, first->channels[index]);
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
    .link = pl_ibv_link,
    .register_device_memory = pl_ibv_register_device_memory,
};
