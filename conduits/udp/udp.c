/* The udp conduit: start-up, the report and the link. */
#include "channel.h"
#include "options.h"

#include <inttypes.h>
#include <stdio.h>

static struct pl_udp_port port;

/* What the kernel charges a socket's buffer for a packet, with the driver's rounding. */
static uint32_t charge(uint32_t packet_size)
{
    return PL_MAX(packet_size * 3 / 2, 2048) + 256;
}

/* Collective. */
static void agree(struct pl_udp_config *config)
{
    enum { ETHERNET_MTU = 1500, JUMBO_PACKET = 7744 /* the most that fits an 8 KiB buffer */ };
    const struct pl_udp_peer_info *mine = &port.peers[pl_job.rank];
    uint64_t most[] = {~(uint64_t)mine->mtu, ~(uint64_t)mine->buffer, mine->oversubscribed};
    pl_job_max(most, PL_COUNT(most));
    uint32_t mtu = ~most[0], buffer = ~most[1];
    bool oversubscribed = most[2];
    /* The kernel frees a quarter of the buffer lazily. */
    buffer -= buffer / 4;
    if (buffer / charge(JUMBO_PACKET) < PL_MAX(2 * config->senders, 64))
        mtu = PL_MIN(mtu, ETHERNET_MTU);
    uint32_t headers = pl_is_v4(&port.peers->address) ? 28 : 48;
    config->packet_size = PL_MIN(mtu - headers, JUMBO_PACKET) / PL_FRAME_ALIGN * PL_FRAME_ALIGN;
    config->budget = PL_MAX(buffer / charge(config->packet_size), 1);
    /* Ranks that wait for a core answer late, which is no reason for a probe. */
    config->ack_delay = oversubscribed ? PL_MS : 100 * PL_US;
}

static void udp_open(struct pl_conduit_limits *limits)
{
    *limits = (struct pl_conduit_limits){.max_message = PL_LEAST_MAX_MESSAGE};
    if (pl_job.nbrhd.count == 1)
        return;
    pl_udp_port_open(&port);
    uint64_t timeout = pl_setting_value(&pl_settings[PL_PLENUM_UDP_TIMEOUT]);
    uint64_t max_probe_interval = timeout ? timeout / 30 : PL_SECOND;
    struct pl_udp_config config = {
        .rank = pl_job.rank,
        .ranks = pl_job.size,
        .channels = pl_channel_limit,
        .key = pl_job.key,
        .senders = pl_job.size - 1,
        .first_sequence = -UINT32_C(1000), /* so that short jobs wrap too */
        .max_probe_interval = PL_MIN(PL_MAX(max_probe_interval, 10 * PL_MS), PL_SECOND),
    };
    agree(&config);
    pl_udp_channels_start(&port, &config, timeout);
    limits->max_message = config.packet_size - PL_UDP_BODY;
}

static void report_channel(int fd, const struct pl_udp *udp, const struct pl_udp_socket *sock)
{
    const struct pl_udp_counters *n = &udp->counters;
    const struct pl_udp_peer_info *mine = &port.peers[pl_job.rank];
    char text[INET6_ADDRSTRLEN];
    if (sock->channel == 0)
        pl_print(
            fd,
            "udp: %s port %u on %s, packets of %u bytes, room for %u, segmentation offload %s\n",
            pl_address_text(&mine->address, text), mine->port, port.interface.name,
            udp->config.packet_size, udp->config.budget, sock->segments ? "on" : "off");
    else
        pl_print(fd, "udp: channel %u, on %s, room for %u\n", sock->channel,
                 sock->fd == port.fd ? "the socket of channel 0" : "its own socket",
                 udp->config.budget);
    pl_print(fd,
             "udp: sent %" PRIu64 " packets, %" PRIu64 " again, %" PRIu64 " acknowledgements, "
             "%" PRIu64 " probes\n"
             "udp: received %" PRIu64 " packets, %" PRIu64 " for other channels; dropped %" PRIu64
             " duplicate, %" PRIu64 " beyond credit, %" PRIu64 " foreign, %" PRIu64 " malformed\n",
             n->sent, n->resent, n->acks, n->probes, n->received, n->forwarded, n->duplicates,
             n->refused, n->foreign, n->malformed);
}

/* Returns whether the peer is waited for, and so has a line. */
static bool report_peer(int fd, pl_rank rank, const struct pl_udp_peer *peer)
{
    if (!peer || (!peer->out.queue.first && !peer->out.paused))
        return false;
    const struct pl_udp_outbound *out = &peer->out;
    const struct pl_udp_peer_info *info = &port.peers[rank];
    char text[INET6_ADDRSTRLEN];
    pl_print(fd,
             "udp: to rank %u at %s port %u: %u packets unacknowledged, %u unsent, credit for "
             "%u, window %u%s, no progress for %.1f s\n",
             rank, pl_address_text(&info->address, text), info->port, out->flying + out->lost,
             out->waiting, out->limit - out->acked, out->path.window,
             out->paused ? ", requests paused" : "", (double)out->waited / PL_SECOND);
    return true;
}

static void udp_report(int fd)
{
    enum { MAX_PEER_LINES = 16 };
    const struct pl_udp *udp;
    const struct pl_udp_socket *sock;
    if (!pl_udp_channel_state(0, &udp, &sock))
        pl_print(fd, "udp: no socket is open\n");
    for (unsigned index = 0, lines = 0; index < PL_MAX_CHANNELS; index++) {
        if (!pl_udp_channel_state(index, &udp, &sock))
            continue;
        report_channel(fd, udp, sock);
        for (pl_rank rank = 0; rank < pl_job.size && lines < MAX_PEER_LINES; rank++)
            lines += report_peer(fd, rank, udp->peers[rank]);
    }
}

static void udp_link(struct pl_link_info *link)
{
    const struct pl_udp *udp;
    const struct pl_udp_socket *sock;
    snprintf(link->name, sizeof link->name, "%s", port.interface.name);
    link->mtu = port.interface.mtu;
    link->counted = PL_COUNTED_BY_RANK;
    for (unsigned index = 0; index < PL_MAX_CHANNELS; index++)
        if (pl_udp_channel_state(index, &udp, &sock))
            link->retransmissions += udp->counters.resent;
}

const struct pl_conduit pl_conduit_udp = {
    .settings = pl_udp_settings,
    .open = udp_open,
    .report = udp_report,
    .describe = pl_udp_describe,
    .channels = &pl_udp_channel_ops,
    .obeys_spawnfn = true,
    .link = udp_link,
};
