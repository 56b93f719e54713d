/* Giving receive buffers to the device: all to the shared queue, or where a device has none, to
 * each connection the buffers that its peer's rank numbers. */
#include "ibv.h"

static struct ibv_recv_wr request_for(const struct pl_channel *channel, uint32_t index,
                                      uint32_t lkey, struct ibv_sge *piece)
{
    *piece =
        (struct ibv_sge){(uintptr_t)pl_ibv_receive_buffer(channel, index), PL_IBV_SLOT_SIZE, lkey};
    return (struct ibv_recv_wr){
        .wr_id = pl_ibv_id(PL_IBV_RECEIVED, 0, index), .sg_list = piece, .num_sge = 1};
}

static void post_to_connection(const struct pl_channel *channel, uint32_t index)
{
    const struct pl_ibv_connection *connection =
        channel->connections[index / channel->max.receives];
    struct ibv_sge piece;
    struct ibv_recv_wr *bad,
        request = request_for(channel, index, connection->receive_lkey, &piece);
    pl_ibv_check(channel->rail, ibv_post_recv(connection->qp, &request, &bad), "ibv_post_recv");
}

static PL_NOINLINE void repost_to_connections(struct pl_channel *channel, unsigned first)
{
    while (channel->spent_count > first)
        post_to_connection(channel, channel->spent[--channel->spent_count]);
}

void pl_ibv_repost(struct pl_channel *channel, unsigned first)
{
    if (pl_unlikely(!channel->srq))
        repost_to_connections(channel, first);

    struct ibv_recv_wr requests[PL_COUNT(channel->spent)], *head = NULL, *bad;
    struct ibv_sge pieces[PL_COUNT(channel->spent)];
    for (unsigned at = channel->spent_count; at-- > first; head = &requests[at]) {
        requests[at] = request_for(channel, channel->spent[at], channel->lkey, &pieces[at]);
        requests[at].next = head;
    }
    channel->spent_count = first;
    if (head)
        pl_ibv_check(channel->rail, ibv_post_srq_recv(channel->srq, head, &bad),
                     "ibv_post_srq_recv");
}

void pl_ibv_start_receiving(struct pl_channel *channel)
{
    for (uint32_t index = 0; channel->srq && index < channel->max.receives; index++) {
        channel->spent[channel->spent_count++] = index;
        pl_ibv_repost(channel, 0);
    }
}

void pl_ibv_start_receiving_from(struct pl_channel *channel, struct pl_ibv_connection *connection)
{
    uint32_t count = channel->max.receives, first = connection->peer * count;
    if (channel->srq || !count)
        return;
    char why[PL_IBV_WHY_SIZE];
    const struct ibv_mr *region =
        pl_ibv_register(channel->rail, pl_ibv_receive_buffer(channel, first),
                        (size_t)count * PL_IBV_SLOT_SIZE, IBV_ACCESS_LOCAL_WRITE, why);
    if (!region)
        pl_fatal("cannot make receive buffers for rank %u: %s", connection->peer, why);
    connection->receive_lkey = region->lkey;
    for (uint32_t index = first; index < first + count; index++)
        post_to_connection(channel, index);
}
