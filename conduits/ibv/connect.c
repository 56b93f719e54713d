/* Connections, made on first use. Two ranks trade the numbers of their queue pairs in hellos, which
 * are datagrams and so may be lost or repeated. The exchange has no active and passive side: each
 * rank repeats its hello until it knows that the other is ready, so both may start at once.
 *
 * Only channel 0's datagram queue pair is published. It forwards the hellos for another channel,
 * or asks core to open that channel and leaves it to their sender to repeat them. Each rail does
 * all of this by itself. */
#include "ibv.h"

#include <errno.h>

struct hello {
    uint64_t job_key;
    pl_rank source;
    uint32_t qp, hello_qp; /* the source channel's */
    uint8_t channel;
    bool joined;      /* the source's queue pair is ready for the addressee's packets */
    bool established; /* the source needs no answer */
};

enum {
    ROUTING_HEADER_SIZE = 40,
    /* The RNR timer: 0.64 ms, about what the progress thread needs to wake. */
    NOT_READY_PAUSE = 12,
    RETRY_FOR_EVER = 7,
};

_Static_assert(ROUTING_HEADER_SIZE + sizeof(struct hello) <= PL_IBV_HELLO_SIZE, "a hello fits");

static const uint64_t first_interval = 10 * PL_MS, longest_interval = 500 * PL_MS;

static char *hello_buffer(struct pl_channel *channel, uint32_t index)
{
    return channel->hello_buffers + (size_t)index * PL_IBV_HELLO_SIZE;
}

static void await_hello(struct pl_channel *channel, uint32_t index)
{
    struct ibv_sge piece = {(uintptr_t)hello_buffer(channel, index), PL_IBV_HELLO_SIZE,
                            channel->lkey};
    struct ibv_recv_wr *bad, request = {.wr_id = pl_ibv_id(PL_IBV_HELLO_RECEIVED, 0, index),
                                        .sg_list = &piece,
                                        .num_sge = 1};
    pl_ibv_check(channel->rail, ibv_post_recv(channel->hello_qp, &request, &bad), "ibv_post_recv");
}

void pl_ibv_listen(struct pl_channel *channel)
{
    struct ibv_qp *qp = channel->hello_qp;
    for (uint32_t i = 0; i < channel->max.hello_receives; i++)
        await_hello(channel, PL_IBV_HELLO_SENDS + i);
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_RTR};
    pl_ibv_check(channel->rail, ibv_modify_qp(qp, &next, IBV_QP_STATE), "ibv_modify_qp");
    next.qp_state = IBV_QPS_RTS;
    pl_ibv_check(channel->rail, ibv_modify_qp(qp, &next, IBV_QP_STATE | IBV_QP_SQ_PSN),
                 "ibv_modify_qp");
}

struct ibv_ah_attr pl_ibv_path(const struct pl_ibv_port *from, uint16_t lid, union ibv_gid gid,
                               bool needs_grh)
{
    struct ibv_ah_attr path = {.dlid = lid,
                               .sl = pl_ibv.settings.service_level,
                               .port_num = from->number,
                               .is_global = needs_grh || pl_ibv_needs_grh(from)};
    if (path.is_global)
        path.grh = (struct ibv_global_route){.dgid = gid,
                                             .sgid_index = from->gid_index,
                                             .hop_limit = UINT8_MAX,
                                             .traffic_class = pl_ibv.settings.traffic_class};
    return path;
}

static struct ibv_ah_attr path_to(const struct pl_ibv_rail *rail, const struct pl_ibv_peer *peer)
{
    return pl_ibv_path(&rail->port, peer->lid, peer->gid, peer->needs_grh);
}

/* On RoCE the kernel resolves the peer's Ethernet address for each path, which can time out. */
static bool is_failed_lookup(int error)
{
    return error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH || error == ENODATA;
}

/* A hello that cannot be sent now counts as lost. */
static void post_hello(struct pl_channel *channel, pl_rank peer, uint32_t peer_hello_qp,
                       const struct hello *hello)
{
    uint32_t index = 0;
    while (channel->hello_paths[index])
        if (++index == channel->max.hello_sends)
            return;
    struct ibv_ah_attr path = path_to(channel->rail, &channel->rail->peers[peer]);
    errno = EIO;
    channel->hello_paths[index] = ibv_create_ah(channel->rail->pd, &path);
    if (!channel->hello_paths[index]) {
        if (!is_failed_lookup(errno))
            pl_ibv_check(channel->rail, errno, "ibv_create_ah");
        return;
    }
    char *buffer = memcpy(hello_buffer(channel, index), hello, sizeof *hello);
    struct ibv_sge piece = {(uintptr_t)buffer, sizeof *hello, channel->lkey};
    struct ibv_send_wr *bad, request = {
                                 .wr_id = pl_ibv_id(PL_IBV_HELLO_SENT, peer, index),
                                 .sg_list = &piece,
                                 .num_sge = 1,
                                 .opcode = IBV_WR_SEND,
                                 .send_flags = IBV_SEND_SIGNALED,
                             };
    request.wr.ud.ah = channel->hello_paths[index];
    request.wr.ud.remote_qpn = peer_hello_qp;
    request.wr.ud.remote_qkey = pl_ibv_queue_key();
    pl_ibv_check(channel->rail, ibv_post_send(channel->hello_qp, &request, &bad), "ibv_post_send");
    channel->counts.hellos++;
}

static void send_hello(struct pl_channel *channel, const struct pl_ibv_connection *connection)
{
    struct hello hello = {.job_key = pl_job.key,
                          .source = pl_job.rank,
                          .qp = connection->qp->qp_num,
                          .hello_qp = channel->hello_qp->qp_num,
                          .channel = (uint8_t)channel->index,
                          .joined = connection->joined,
                          .established = connection->established};
    post_hello(channel, connection->peer, connection->peer_hello_qp, &hello);
}

/* Through the adapter, so that the two channels need no lock between them. */
static void forward_hello(struct pl_channel *channel, const struct hello *hello)
{
    const struct pl_channel *addressee = channel->rail->channels[hello->channel];
    if (addressee)
        post_hello(channel, pl_job.rank, addressee->hello_qp->qp_num, hello);
    else
        pl_channel_wanted(hello->channel);
}

void pl_ibv_hello_sent(struct pl_channel *channel, uint32_t index)
{
    pl_ibv_check(channel->rail, ibv_destroy_ah(channel->hello_paths[index]), "ibv_destroy_ah");
    channel->hello_paths[index] = NULL;
}

static struct pl_ibv_connection *new_connection(struct pl_channel *channel, pl_rank peer)
{
    struct ibv_qp_cap granted;
    struct ibv_qp *qp = pl_ibv_create_qp(channel, IBV_QPT_RC, &granted);
    pl_ibv_check(channel->rail, qp ? 0 : errno, "ibv_create_qp");
    uint32_t depth = pl_ibv_power_of_two_within(granted.max_send_wr);
    struct pl_ibv_connection *connection =
        pl_alloc_unshared(sizeof *connection + depth * sizeof *connection->work);
    connection->qp = qp;
    connection->depth = connection->room = depth;
    connection->inline_bytes = granted.max_inline_data;
    connection->peer = peer;
    pl_credit_open(&channel->credits, &connection->credits,
                   channel->rail->peers[peer].first_window);
    connection->peer_hello_qp = channel->rail->peers[peer].hello_qp;
    connection->hello_interval = first_interval;
    connection->hello_at = pl_now_ns();
    pl_queue_push(&channel->connecting, &connection->connecting);
    if (channel->counts.connections++ == 0)
        channel->rail->in_use = true;
    __atomic_store_n(&channel->connections[peer], connection, __ATOMIC_RELEASE);
    pl_ibv_start_receiving_from(channel, connection);
    return connection;
}

/* Random, so that a late packet of a former job with these queue pairs is out of sequence. */
static uint32_t first_packet(void)
{
    return (uint32_t)(pl_job.key >> 40);
}

int pl_ibv_accept(const struct pl_ibv_rail *rail, struct ibv_qp *qp,
                  const struct pl_ibv_peer *theirs, uint32_t partner)
{
    struct ibv_qp_attr next = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = path_to(rail, theirs),
        .path_mtu = PL_MIN(rail->port.mtu, theirs->mtu),
        .dest_qp_num = partner,
        .rq_psn = first_packet(),
        .max_dest_rd_atomic = rail->port.reads,
        .min_rnr_timer = NOT_READY_PAUSE,
    };
    return ibv_modify_qp(qp, &next,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

static void join(const struct pl_channel *channel, struct pl_ibv_connection *connection,
                 uint32_t partner)
{
    const struct pl_ibv_peer *theirs = &channel->rail->peers[connection->peer];
    int error = pl_ibv_accept(channel->rail, connection->qp, theirs, partner);
    if (is_failed_lookup(error))
        return;
    pl_ibv_check(channel->rail, error, "ibv_modify_qp");

    struct ibv_qp_attr next = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = first_packet(),
        .max_rd_atomic = PL_MIN(channel->rail->port.device.max_qp_init_rd_atom, theirs->reads),
        .timeout = pl_ibv.settings.qp_timeout,
        .retry_cnt = pl_ibv.settings.qp_retry_count,
        .rnr_retry = RETRY_FOR_EVER,
    };
    pl_ibv_check(channel->rail,
                 ibv_modify_qp(connection->qp, &next,
                               IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                   IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY),
                 "ibv_modify_qp");
    connection->joined = true;
}

void pl_ibv_connect(struct pl_channel *channel, pl_rank peer)
{
    send_hello(channel, new_connection(channel, peer));
}

void pl_ibv_hello_received(struct pl_channel *channel, uint32_t index, uint32_t size)
{
    struct hello hello = *(struct hello *)(hello_buffer(channel, index) + ROUTING_HEADER_SIZE);
    await_hello(channel, index);
    if (size != ROUTING_HEADER_SIZE + sizeof hello || hello.job_key != pl_job.key ||
        hello.source >= pl_job.size || hello.channel >= pl_channel_limit)
        return;
    if (hello.channel != channel->index) {
        forward_hello(channel, &hello);
        return;
    }
    struct pl_ibv_connection *connection = channel->connections[hello.source];
    if (!connection)
        connection = new_connection(channel, hello.source);
    connection->peer_hello_qp = hello.hello_qp;
    if (!connection->joined)
        join(channel, connection, hello.qp);
    if (!connection->joined)
        return;
    connection->established |= hello.joined;
    if (!hello.established)
        send_hello(channel, connection);
}

static void repeat_hello(struct pl_channel *channel, struct pl_ibv_connection *connection,
                         uint64_t now)
{
    /* Time for which this rank was stopped does not count against the peer. */
    connection->waited += PL_MIN(now - connection->hello_at, 4 * longest_interval);
    uint64_t timeout = pl_ibv.settings.timeout;
    if (timeout && connection->waited >= timeout)
        pl_ibv_fail_connection(channel->rail, connection);
    connection->hello_at = now;
    connection->hello_interval = PL_MIN(2 * connection->hello_interval, longest_interval);
    send_hello(channel, connection);
}

uint64_t pl_ibv_repeat_hellos(struct pl_channel *channel)
{
    uint64_t next = PL_NEVER, now = pl_now_ns();
    struct pl_queue connecting = pl_queue_take(&channel->connecting);
    for (struct pl_node *node; (node = pl_queue_pop(&connecting));) {
        struct pl_ibv_connection *connection = PL_ENTRY(node, struct pl_ibv_connection, connecting);
        if (connection->established)
            continue;
        pl_queue_push(&channel->connecting, node);
        if (now >= connection->hello_at + connection->hello_interval)
            repeat_hello(channel, connection, now);
        next = PL_MIN(next, connection->hello_at + connection->hello_interval);
    }
    return next;
}
