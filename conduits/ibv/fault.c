/* What the device's errors mean, in words that say what to do. */
#include "ibv.h"

#include <errno.h>

/* IBV_PORT_NOP if the device does not say. */
static enum ibv_port_state query_port(const struct pl_ibv_rail *rail)
{
    struct ibv_port_attr now;
    return ibv_query_port(rail->port.context, rail->port.number, &now) ? IBV_PORT_NOP : now.state;
}

static const char *port_state(const struct pl_ibv_rail *rail)
{
    enum ibv_port_state state = query_port(rail);
    if (state == IBV_PORT_NOP)
        return "in an unknown state";
    return state == IBV_PORT_ACTIVE ? "active" : "down";
}

void pl_ibv_fail_connection(const struct pl_ibv_rail *rail,
                            const struct pl_ibv_connection *connection)
{
    pl_fatal("cannot connect to rank %u on host %s: no answer in %.1f s through %s port %u, which "
             "is %s. Check that both ranks' ports are on one network, and choose them with "
             "GASNET_IBV_PORTS%s. If that rank is only stopped, raise PLENUM_IBV_TIMEOUT.",
             connection->peer, pl_job_host_name(connection->peer),
             (double)connection->waited / PL_SECOND, rail->port.device_name, rail->port.number,
             port_state(rail),
             rail == pl_ibv.rails ? " or PLENUM_IBV_SPREAD=no" : ", or lower PLENUM_IBV_RAILS");
}

static pl_rank peer_of(const struct pl_channel *channel, const struct ibv_wc *completion)
{
    enum pl_ibv_kind kind = pl_ibv_kind_of(completion->wr_id);
    if (kind == PL_IBV_SENT || kind == PL_IBV_HELLO_SENT)
        return pl_ibv_peer_of(completion->wr_id);
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        if (channel->connections[rank] &&
            channel->connections[rank]->qp->qp_num == completion->qp_num)
            return rank;
    return PL_NO_RANK;
}

/* Of a failed completion, only wr_id, status, qp_num and vendor_err are defined. */
void pl_ibv_fail_completion(const struct pl_channel *channel, const struct ibv_wc *completion)
{
    const struct pl_ibv_rail *rail = channel->rail;
    const char *device = rail->port.device_name, *status = ibv_wc_status_str(completion->status);
    pl_rank peer = peer_of(channel, completion);
    /* A refused request breaks both ends of a connection, but only its sender learns why. */
    if (completion->status == IBV_WC_WR_FLUSH_ERR)
        pl_wait_for_cause();
    if (peer == PL_NO_RANK)
        pl_fatal("%s failed to receive: %s (vendor error %#x). The kernel's log (dmesg) may say "
                 "why.",
                 device, status, completion->vendor_err);
    const char *host = pl_job_host_name(peer);
    switch (completion->status) {
    case IBV_WC_RETRY_EXC_ERR:
        pl_fatal("retries exceeded: rank %u on host %s does not answer through %s port %u, which "
                 "is %s. Check that host and the links to it. On a congested network, raise "
                 "GASNET_QP_TIMEOUT (now %d).",
                 peer, host, device, rail->port.number, port_state(rail),
                 pl_ibv.settings.qp_timeout);
    /* Soft-RoCE does not retry a packet that has no way out of the host. */
    case IBV_WC_LOC_QP_OP_ERR:
        pl_fatal("cannot send to rank %u on host %s through %s port %u: %s (vendor error %#x). "
                 "Check that the port's network interface is up and has a route to that host.",
                 peer, host, device, rail->port.number, status, completion->vendor_err);
    case IBV_WC_REM_ACCESS_ERR:
        pl_fatal("remote access error: rank %u on host %s refused a put, get or atomic. Keep a "
                 "segment until every rank's operations on it have finished, and name only memory "
                 "that it has mapped.",
                 peer, host);
    case IBV_WC_LOC_PROT_ERR:
        pl_fatal("local protection error in a transfer with rank %u on host %s. Keep a segment "
                 "until the operations that use it as their local buffer have finished.",
                 peer, host);
    default:
        pl_fatal("the connection to rank %u on host %s broke: %s (vendor error %#x); %s port %u is "
                 "%s. That rank's messages or the kernel's log (dmesg) may say why.",
                 peer, host, status, completion->vendor_err, device, rail->port.number,
                 port_state(rail));
    }
}

void pl_ibv_fail_post(struct pl_channel *channel, pl_rank peer, int error)
{
    const struct pl_ibv_rail *rail = channel->rail;
    /* Some drivers refuse requests once a queue pair has failed, and then a completion says why. */
    struct ibv_wc completion;
    while (ibv_poll_cq(channel->cq, 1, &completion) > 0)
        if (completion.status != IBV_WC_SUCCESS)
            pl_ibv_fail_completion(channel, &completion);
    pl_wait_for_cause();
    pl_fatal("ibv_post_send to rank %u on host %s failed on %s: %s. The kernel's log (dmesg) may "
             "say why.",
             peer, pl_job_host_name(peer), rail->port.device_name, strerror(error));
}

/* Only events that would leave the job waiting for ever end it. A port may be back before the
 * retries run out, and a request that a queue pair refuses is reported by its sender. */
void pl_ibv_take_device_event(struct pl_channel *channel)
{
    const struct pl_ibv_rail *rail = channel->rail;
    struct ibv_async_event event;
    if (ibv_get_async_event(rail->port.context, &event) != 0) {
        pl_ibv_check(rail, errno == EAGAIN || errno == EINTR ? 0 : errno, "ibv_get_async_event");
        return;
    }
    enum ibv_event_type type = event.event_type;
    if (type == IBV_EVENT_PORT_ERR && event.element.port_num == rail->port.number)
        channel->port_down_at = pl_now_ns();
    ibv_ack_async_event(&event);
    if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR ||
        type == IBV_EVENT_QP_FATAL)
        pl_fatal("%s has failed: %s. The kernel's log (dmesg) may say why.", rail->port.device_name,
                 ibv_event_type_str(type));
}

/* Requests alone may not show that the port is gone: a rank that waits has none on its way, and
 * Soft-RoCE in Linux 6.1 never completes one that fails behind an unacknowledged one. */
uint64_t pl_ibv_watch_port(struct pl_channel *channel)
{
    const struct pl_ibv_rail *rail = channel->rail;
    uint64_t timeout = pl_ibv.settings.timeout;
    if (!channel->port_down_at || !timeout)
        return PL_NEVER;
    if (pl_now_ns() - channel->port_down_at < timeout)
        return channel->port_down_at + timeout;
    if (rail->in_use && query_port(rail) != IBV_PORT_ACTIVE)
        pl_fatal("%s port %u has been down for %g s. Check its cable, its switch and its network "
                 "interface. To sit out longer outages, raise PLENUM_IBV_TIMEOUT.",
                 rail->port.device_name, rail->port.number, (double)timeout / PL_SECOND);
    channel->port_down_at = 0;
    return PL_NEVER;
}
