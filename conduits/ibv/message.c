/* Messages, under credits that keep senders from overrunning the shared receive queue.
 *
 * The credits' bound is soft, so that queue can still run dry for a moment. The sender's adapter
 * then hears "receiver not ready" and tries again, and poll or tend soon makes room. */
#include "ibv.h"

static char *next_slot(const struct pl_channel *channel)
{
    return channel->slots.free[channel->slots.count - 1];
}

/* Sends the next free slot, in which size bytes follow the frame. */
static void send_slot(struct pl_channel *channel, struct pl_ibv_connection *connection,
                      enum pl_lane lane, size_t size, bool more)
{
    char *slot = next_slot(channel);
    struct pl_ibv_frame frame = {
        .source = pl_job.rank, .lane = lane, .grant = pl_credit_grant(&connection->credits)};
    memcpy(slot, &frame, sizeof frame);

    struct ibv_sge piece = {(uintptr_t)slot, sizeof frame + size, channel->lkey};
    bool inlined = piece.length <= connection->inline_bytes;
    struct pl_ibv_work work = {0};
    /* Inline data is copied when it is posted; from then on its slot is free. */
    if (more || !inlined)
        work =
            (struct pl_ibv_work){.pool = &channel->slots, .buffer = pl_ibv_take(&channel->slots)};
    pl_ibv_add(channel, connection, IBV_WR_SEND, piece, &work)->send_flags |=
        inlined ? IBV_SEND_INLINE : 0;
    if (!more)
        pl_ibv_flush(channel);
}

void *pl_ibv_reserve(struct pl_channel *channel, pl_rank peer, enum pl_lane lane, size_t size)
{
    (void)size;
    struct pl_ibv_connection *connection = pl_ibv_ready(channel, peer);
    if (!connection || !pl_credit_available(&connection->credits, lane) || !channel->slots.count)
        return NULL;
    channel->reserved = connection;
    channel->reserved_lane = lane;
    return next_slot(channel) + PL_FRAME_SIZE;
}

void pl_ibv_commit(struct pl_channel *channel, size_t size, bool more)
{
    if (!size)
        return;
    pl_credit_spend(&channel->reserved->credits, channel->reserved_lane);
    channel->counts.sent++;
    send_slot(channel, channel->reserved, channel->reserved_lane, size, more);
}

static bool send_grant(void *context, struct pl_credit_account *account)
{
    struct pl_channel *channel = context;
    struct pl_ibv_connection *connection =
        PL_ENTRY(&account->node, struct pl_ibv_connection, credits.node);
    if (!pl_ibv_has_room(channel, connection) || !channel->slots.count)
        return false;
    send_slot(channel, connection, PL_REPLY_LANE, 0, false);
    channel->counts.credits++;
    return true;
}

void pl_ibv_send_grants(struct pl_channel *channel)
{
    pl_credit_settle(&channel->credits, send_grant, channel);
}

void pl_ibv_pause(struct pl_channel *channel, pl_rank peer, bool paused)
{
    if (!channel->connections[peer])
        pl_ibv_connect(channel, peer);
    pl_credit_pause(&channel->credits, &channel->connections[peer]->credits, paused);
}
