/* Send queues: which requests are signalled, and what their completions give back. */
#include "ibv.h"

void pl_ibv_flush(struct pl_channel *channel)
{
    if (!channel->unsent.count)
        return;
    struct ibv_send_wr *bad;
    channel->unsent.requests[channel->unsent.count - 1].next = NULL;
    channel->unsent.count = 0;
    int error = ibv_post_send(channel->unsent.connection->qp, channel->unsent.requests, &bad);
    if (pl_unlikely(error))
        pl_ibv_fail_post(channel, channel->unsent.connection->peer, error);
}

/* Selective signalling: an unsignalled request is retired only by a later signalled one of its
 * queue, which may never come. So unsignalled ones may hold only a part of a queue or of a pool. */
static bool needs_signal(const struct pl_ibv_connection *connection, const struct pl_ibv_work *work)
{
    return work->reported ||
           connection->posted - connection->last_signalled >= connection->depth / 4 ||
           (work->pool && work->pool->count < PL_IBV_SLOTS / 2);
}

struct ibv_send_wr *pl_ibv_add(struct pl_channel *channel, struct pl_ibv_connection *connection,
                               enum ibv_wr_opcode opcode, struct ibv_sge piece,
                               const struct pl_ibv_work *work)
{
    if (channel->unsent.connection != connection || channel->unsent.count == PL_IBV_BATCH)
        pl_ibv_flush(channel);
    channel->unsent.connection = connection;
    unsigned at = channel->unsent.count++;
    channel->unsent.pieces[at] = piece;

    uint32_t number = connection->posted++;
    connection->work[number & (connection->depth - 1)] = *work;
    struct ibv_send_wr *request = &channel->unsent.requests[at];
    request->wr_id = pl_ibv_id(PL_IBV_SENT, connection->peer, number);
    request->next = request + 1;
    request->sg_list = &channel->unsent.pieces[at];
    request->num_sge = 1;
    request->opcode = opcode;
    request->send_flags = 0;
    if (needs_signal(connection, work)) {
        request->send_flags = IBV_SEND_SIGNALED;
        connection->last_signalled = connection->posted;
        channel->signalled++;
    }
    return request;
}

static PL_NOINLINE bool finish(const struct pl_channel *channel, const struct pl_ibv_work *work,
                               struct pl_arrival *arrival)
{
    if (work->dest)
        memcpy(work->dest, work->buffer, work->size);
    if (work->pinned)
        pl_ibv_check(channel->rail, ibv_dereg_mr(work->pinned), "ibv_dereg_mr");
    return work->striped ? pl_ibv_advance_stripe(work->cookie, arrival) : work->reported;
}

bool pl_ibv_retire(struct pl_channel *channel, struct pl_ibv_connection *connection,
                   uint32_t number, struct pl_arrival *arrival)
{
    const struct pl_ibv_work *work;
    channel->signalled--;
    do {
        work = &connection->work[connection->retired & (connection->depth - 1)];
        if (work->pool)
            work->pool->free[work->pool->count++] = work->buffer;
    } while (connection->retired++ != number);

    /* Whatever is reported is signalled, so only the last can be. */
    *arrival = (struct pl_arrival){.data = work->cookie, .peer = connection->peer};
    return work->dest || work->pinned || work->striped ? finish(channel, work, arrival)
                                                       : work->reported;
}
