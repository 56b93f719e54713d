/* The conduit's table, its settings, and the start of a job. */
#include "ibv.h"
#include "util/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
                                "How many buffers of 4.25 KiB a rank receives into, from all "
                                "peers together."},
    {0},
};

static struct pl_ibv_address own_address(void)
{
    const struct pl_ibv_port *port = &pl_ibv.port;
    bool ethernet = port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    return (struct pl_ibv_address){
        .gid = port->gid,
        .hello_qp = pl_ibv.hello_qp->qp_num,
        .max_transfer = port->attributes.max_msg_sz,
        .lid = port->attributes.lid,
        .mtu = port->mtu,
        .reads = PL_MIN(port->device.max_qp_rd_atom, 16),
        .first_window = pl_ibv_first_window(),
        .ethernet = ethernet,
        .needs_grh = ethernet || port->attributes.flags & IBV_QPF_GRH_REQUIRED,
        .atomics = port->device.atomic_cap != IBV_ATOMIC_NONE,
    };
}

static const char *network_of(const struct pl_ibv_address *address)
{
    if (!address->ethernet)
        return "InfiniBand";
    return pl_ibv_is_ipv4(&address->gid) ? "RoCE over IPv4" : "RoCE over IPv6";
}

static void check_same_network(const struct pl_ibv_address *all, pl_rank rank)
{
    if (strcmp(network_of(&all[0]), network_of(&all[rank])) != 0)
        pl_fatal_once("rank 0 on host %s uses %s, but rank %u on host %s uses %s. Choose ports of "
                      "one network with GASNET_IBV_PORTS, and addresses of one kind with "
                      "PLENUM_IBV_GID_INDEX.",
                      pl_job_host_name(0), network_of(&all[0]), rank, pl_job_host_name(rank),
                      network_of(&all[rank]));
}

static void open_conduit(struct pl_conduit_limits *limits)
{
    pl_ibv_open_device();
    pl_ibv_start_receiving();
    pl_ibv_listen();

    struct pl_ibv_address mine = own_address();
    struct pl_ibv_address *all = pl_calloc(pl_job.size, sizeof *all);
    pl_job_allgather(&mine, sizeof mine, all);

    *limits = (struct pl_conduit_limits){
        .max_message = PL_IBV_SLOT_SIZE - PL_FRAME_SIZE, .one_sided = true, .atomics = true};
    struct pl_ibv_peer *peers = pl_calloc(pl_job.size, sizeof *peers);
    /* Messages to a peer wait behind a transfer, so none is let grow very long. */
    pl_ibv.most.transfer = 16 << 20;
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        check_same_network(all, rank);
        peers[rank].address = all[rank];
        limits->atomics &= all[rank].atomics;
        pl_ibv.most.transfer = PL_MIN(pl_ibv.most.transfer, all[rank].max_transfer);
    }
    pl_ibv.peers = peers;
    free(all);
}

static void report_link(int fd, const struct pl_ibv_link *link)
{
    const struct pl_ibv_flow *requests = &link->flows[PL_REQUEST_LANE];
    const struct pl_ibv_flow *replies = &link->flows[PL_REPLY_LANE];
    const char *wish = NULL;
    if (!link->established)
        wish = "accept a connection";
    else if (requests->sent == requests->limit || replies->sent == replies->limit)
        wish = "poll and return credits";
    else if ((int32_t)(link->last_signalled - link->retired) > 0)
        wish = "acknowledge what was sent";
    if (wish)
        pl_print(fd, "  ibv: waiting for rank %u on host %s to %s\n", link->peer,
                 pl_job_host_name(link->peer), wish);
}

static void report(int fd)
{
    if (!pl_ibv.peers)
        return;
    const struct pl_ibv_counts *counts = &pl_ibv.counts;
    pl_print(fd,
             "  ibv: %s port %u, %" PRIu64 " connections, %" PRIu64
             " hellos, %zu bytes registered\n"
             "  ibv: messages: %" PRIu64 " sent, %" PRIu64 " received, %" PRIu64
             " set aside, %" PRIu64 " of credits alone\n"
             "  ibv: %" PRIu64 " writes, %" PRIu64 " reads, %" PRIu64 " atomics; %" PRIu64
             " bounced, %" PRIu64 " registered on the fly\n",
             pl_ibv.port.device_name, pl_ibv.port.number, counts->links, counts->hellos,
             pl_ibv.registered, counts->sent, counts->received, counts->stashed, counts->credits,
             counts->puts, counts->gets, counts->atomics, counts->bounced, counts->pinned);
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        const struct pl_ibv_link *link =
            __atomic_load_n(&pl_ibv.peers[rank].link, __ATOMIC_ACQUIRE);
        if (link)
            report_link(fd, link);
    }
}

const struct pl_conduit pl_conduit_ibv = {
    .settings = pl_ibv_settings,
    .open = open_conduit,
    .reserve = pl_ibv_reserve,
    .commit = pl_ibv_commit,
    .poll = pl_ibv_poll,
    .tend = pl_ibv_tend,
    .arm = pl_ibv_arm,
    .pause = pl_ibv_pause,
    .report = report,
    .describe = pl_ibv_describe,
    .expose = pl_ibv_expose,
    .conceal = pl_ibv_conceal,
    .put = pl_ibv_put,
    .get = pl_ibv_get,
    .atomic = pl_ibv_atomic,
};
