/* Connections, made on first use. Two ranks trade the numbers of their queue pairs in hellos, which
 * are datagrams and so may be lost or repeated. The exchange has no active and passive side: each
 * rank repeats its hello until it knows that the other is ready, so both may start at once. */
#include "ibv.h"
#include "util/clock.h"

#include <errno.h>

struct hello {
    uint64_t job_key;
    pl_rank source;
    uint32_t qp;
    bool joined;      /* the source's queue pair is ready for the addressee's packets */
    bool established; /* the source needs no answer */
};

enum {
    ROUTING_HEADER_SIZE = 40,
    /* The pause after "receiver not ready" is 0.64 ms, about what the caretaker needs to wake. */
    NOT_READY_PAUSE = 12,
    RETRY_FOR_EVER = 7,
};

_Static_assert(ROUTING_HEADER_SIZE + sizeof(struct hello) <= PL_IBV_HELLO_SIZE, "a hello fits");

static const uint64_t first_interval = 10 * PL_MS, longest_interval = 500 * PL_MS;

static char *hello_buffer(uint32_t index)
{
    return pl_ibv.hello_buffers + (size_t)index * PL_IBV_HELLO_SIZE;
}

static void await_hello(uint32_t index)
{
    struct ibv_sge piece = {(uintptr_t)hello_buffer(index), PL_IBV_HELLO_SIZE, pl_ibv.lkey};
    struct ibv_recv_wr *bad, request = {.wr_id = pl_ibv_id(PL_IBV_HELLO_RECEIVED, 0, index),
                                        .sg_list = &piece,
                                        .num_sge = 1};
    pl_ibv_check(ibv_post_recv(pl_ibv.hello_qp, &request, &bad), "ibv_post_recv");
}

void pl_ibv_listen(void)
{
    struct ibv_qp *qp = pl_ibv.hello_qp = pl_ibv_create_qp(IBV_QPT_UD);
    for (uint32_t i = 0; i < pl_ibv.most.hello_receives; i++)
        await_hello(PL_IBV_GREETINGS + i);
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_RTR};
    pl_ibv_check(ibv_modify_qp(qp, &next, IBV_QP_STATE), "ibv_modify_qp");
    next.qp_state = IBV_QPS_RTS;
    pl_ibv_check(ibv_modify_qp(qp, &next, IBV_QP_STATE | IBV_QP_SQ_PSN), "ibv_modify_qp");
}

static struct ibv_ah_attr path_to(pl_rank peer)
{
    const struct pl_ibv_address *ours = &pl_ibv.peers[pl_job.rank].address;
    const struct pl_ibv_address *theirs = &pl_ibv.peers[peer].address;
    struct ibv_ah_attr path = {.dlid = theirs->lid,
                               .sl = pl_ibv_setting(PL_IBV_SERVICE_LEVEL),
                               .port_num = pl_ibv.port.number,
                               .is_global = ours->needs_grh || theirs->needs_grh};
    if (path.is_global)
        path.grh = (struct ibv_global_route){.dgid = theirs->gid,
                                             .sgid_index = pl_ibv.port.gid_index,
                                             .hop_limit = UINT8_MAX,
                                             .traffic_class = pl_ibv_setting(PL_IBV_TRAFFIC_CLASS)};
    return path;
}

/* On RoCE the kernel looks up the peer's Ethernet address for each path, and that too can be lost.
 */
static bool is_failed_lookup(int error)
{
    return error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH || error == ENODATA;
}

/* A hello that cannot be sent now counts as lost. */
static void send_hello(const struct pl_ibv_link *link)
{
    uint32_t index = 0;
    while (pl_ibv.greetings[index])
        if (++index == pl_ibv.most.greetings)
            return;
    struct ibv_ah_attr path = path_to(link->peer);
    errno = EIO;
    pl_ibv.greetings[index] = ibv_create_ah(pl_ibv.pd, &path);
    if (!pl_ibv.greetings[index]) {
        if (!is_failed_lookup(errno))
            pl_ibv_check(errno, "ibv_create_ah");
        return;
    }
    struct hello *hello = (struct hello *)hello_buffer(index);
    *hello =
        (struct hello){pl_job.key, pl_job.rank, link->qp->qp_num, link->joined, link->established};
    struct ibv_sge piece = {(uintptr_t)hello, sizeof *hello, pl_ibv.lkey};
    struct ibv_send_wr *bad, request = {
                                 .wr_id = pl_ibv_id(PL_IBV_HELLO_SENT, link->peer, index),
                                 .sg_list = &piece,
                                 .num_sge = 1,
                                 .opcode = IBV_WR_SEND,
                                 .send_flags = IBV_SEND_SIGNALED,
                             };
    request.wr.ud.ah = pl_ibv.greetings[index];
    request.wr.ud.remote_qpn = pl_ibv.peers[link->peer].address.hello_qp;
    request.wr.ud.remote_qkey = pl_ibv_queue_key();
    pl_ibv_check(ibv_post_send(pl_ibv.hello_qp, &request, &bad), "ibv_post_send");
    pl_ibv.counts.hellos++;
}

void pl_ibv_hello_sent(uint32_t index)
{
    pl_ibv_check(ibv_destroy_ah(pl_ibv.greetings[index]), "ibv_destroy_ah");
    pl_ibv.greetings[index] = NULL;
}

static struct pl_ibv_link *new_link(pl_rank peer)
{
    struct pl_ibv_link *link = pl_calloc(1, sizeof *link + pl_ibv.most.depth * sizeof *link->work);
    link->qp = pl_ibv_create_qp(IBV_QPT_RC);
    link->peer = peer;
    for (struct pl_ibv_flow *flow = link->flows; flow < link->flows + PL_LANES; flow++) {
        flow->limit = pl_ibv.peers[peer].address.first_window;
        flow->announced = flow->window = pl_ibv.peers[pl_job.rank].address.first_window;
    }
    link->hello_interval = first_interval;
    link->hello_at = pl_now_ns();
    link->next_connecting = pl_ibv.connecting;
    pl_ibv.connecting = link;
    pl_ibv.counts.links++;
    /* The report reads links from any thread. */
    __atomic_store_n(&pl_ibv.peers[peer].link, link, __ATOMIC_RELEASE);
    return link;
}

static void join(struct pl_ibv_link *link, uint32_t partner)
{
    const struct pl_ibv_address *ours = &pl_ibv.peers[pl_job.rank].address;
    const struct pl_ibv_address *theirs = &pl_ibv.peers[link->peer].address;
    /* Random, so that a late packet of a former job with these queue pairs is out of sequence. */
    uint32_t first_packet = (uint32_t)(pl_job.key >> 40);
    struct ibv_qp_attr next = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = path_to(link->peer),
        .path_mtu = PL_MIN(ours->mtu, theirs->mtu),
        .dest_qp_num = partner,
        .rq_psn = first_packet,
        .max_dest_rd_atomic = ours->reads,
        .min_rnr_timer = NOT_READY_PAUSE,
    };
    int error = ibv_modify_qp(link->qp, &next,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (is_failed_lookup(error))
        return;
    pl_ibv_check(error, "ibv_modify_qp");

    next = (struct ibv_qp_attr){
        .qp_state = IBV_QPS_RTS,
        .sq_psn = first_packet,
        .max_rd_atomic = PL_MIN(pl_ibv.port.device.max_qp_init_rd_atom, theirs->reads),
        .timeout = pl_ibv_setting(PL_IBV_QP_TIMEOUT),
        .retry_cnt = pl_ibv_setting(PL_IBV_QP_RETRY_COUNT),
        .rnr_retry = RETRY_FOR_EVER,
    };
    pl_ibv_check(ibv_modify_qp(link->qp, &next,
                               IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                   IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY),
                 "ibv_modify_qp");
    link->joined = true;
}

void pl_ibv_connect(pl_rank peer)
{
    send_hello(new_link(peer));
}

void pl_ibv_hello_received(uint32_t index, uint32_t size)
{
    struct hello hello = *(struct hello *)(hello_buffer(index) + ROUTING_HEADER_SIZE);
    await_hello(index);
    if (size != ROUTING_HEADER_SIZE + sizeof hello || hello.job_key != pl_job.key ||
        hello.source >= pl_job.size)
        return;
    struct pl_ibv_link *link = pl_ibv.peers[hello.source].link;
    if (!link)
        link = new_link(hello.source);
    if (!link->joined)
        join(link, hello.qp);
    if (!link->joined)
        return;
    link->established |= hello.joined;
    if (!hello.established)
        send_hello(link);
}

static void repeat_hello(struct pl_ibv_link *link, uint64_t now)
{
    /* Time for which this rank was stopped does not count against the peer. */
    link->waited += PL_MIN(now - link->hello_at, 4 * longest_interval);
    uint64_t patience = (uint64_t)pl_ibv_setting(PL_IBV_TIMEOUT);
    if (patience && link->waited >= patience)
        pl_ibv_fail_connection(link);
    link->hello_at = now;
    link->hello_interval = PL_MIN(2 * link->hello_interval, longest_interval);
    send_hello(link);
}

uint64_t pl_ibv_repeat_hellos(void)
{
    uint64_t next = PL_NEVER, now = pl_now_ns();
    for (struct pl_ibv_link **at = &pl_ibv.connecting, *link; (link = *at);) {
        if (link->established) {
            *at = link->next_connecting;
            continue;
        }
        if (now >= link->hello_at + link->hello_interval)
            repeat_hello(link, now);
        next = PL_MIN(next, link->hello_at + link->hello_interval);
        at = &link->next_connecting;
    }
    return next;
}
