/* Packing messages into packets, and sending those. A credit is for a packet. */
#include "ofi.h"

#include <stdlib.h>

/* Where a packet costs a system call, the messages of a burst wait this long for each other. */
#define LONGEST_HOLD (50 * PL_US)

static size_t framed(size_t size)
{
    return pl_round_up(sizeof(struct pl_ofi_frame) + size, PL_FRAME_ALIGN);
}

struct pl_ofi_header pl_ofi_header(struct pl_ofi_peer *peer, enum pl_ofi_kind kind)
{
    return (struct pl_ofi_header){.job_key = pl_job.key,
                                  .source = pl_job.rank,
                                  .kind = kind,
                                  .sequence = kind < PL_OFI_GRANT ? peer->sent++ : 0,
                                  .grant = pl_credit_grant(&peer->credits)};
}

struct pl_ofi_packet *pl_ofi_copy(struct pl_ofi_peer *peer, const void *bytes, size_t size)
{
    struct pl_ofi_packet *copy = pl_malloc(offsetof(struct pl_ofi_packet, header) + size);
    copy->work = (struct pl_ofi_work){.peer = peer, .role = PL_OFI_COPY};
    copy->size = (uint32_t)size;
    memcpy((char *)copy + offsetof(struct pl_ofi_packet, header), bytes, size);
    return copy;
}

/* A copy is not registered, so it takes a buffer for the way. */
static ssize_t send_from_buffer(struct pl_channel *channel, struct pl_ofi_packet *packet)
{
    struct pl_ofi_peer *peer = packet->work.peer;
    struct pl_ofi_packet *buffer = packet;
    if (packet->work.role == PL_OFI_COPY) {
        if (!(buffer = pl_ofi_take_buffer(channel, peer)))
            return -FI_EAGAIN;
        memcpy(pl_ofi_bytes(buffer), pl_ofi_bytes(packet), packet->size);
    }
    ssize_t error = fi_send(channel->endpoint, pl_ofi_bytes(buffer), packet->size,
                            channel->descriptor, peer->address, &buffer->work.context);
    peer->under_way += !error;
    if (error && buffer != packet)
        pl_ofi_free_buffer(channel, buffer);
    return error;
}

void pl_ofi_send(struct pl_channel *channel, struct pl_ofi_packet *packet)
{
    struct pl_ofi_peer *peer = packet->work.peer;
    bool injects = packet->size <= pl_ofi.inject_size;
    ssize_t error = -FI_EAGAIN;
    if (pl_ofi_enter(channel) &&
        (pl_likely(peer->address != FI_ADDR_NOTAVAIL) || pl_ofi_find_sibling(channel, peer)))
        error = injects ? fi_inject(channel->endpoint, pl_ofi_bytes(packet), packet->size,
                                    peer->address)
                        : send_from_buffer(channel, packet);
    pl_ofi_leave(channel);
    if (pl_unlikely(error == -FI_EAGAIN)) {
        pl_queue_push(&channel->unsent, &packet->work.node);
        return;
    }
    if (pl_unlikely(error))
        pl_ofi_fail(channel, peer, (int)-error, NULL);
    channel->counts.packets++;
    if (packet->work.role == PL_OFI_COPY)
        free(packet);
    else if (injects || error)
        pl_ofi_free_buffer(channel, packet);
}

static void seal(struct pl_channel *channel, struct pl_ofi_peer *peer, enum pl_lane lane)
{
    struct pl_ofi_packet *packet = peer->filling[lane];
    if (!packet)
        return;
    peer->filling[lane] = NULL;
    peer->sent_in = channel->polls;
    packet->header = pl_ofi_header(peer, (enum pl_ofi_kind)lane);
    pl_ofi_send(channel, packet);
    pl_ofi_note_use(channel, peer);
}

static void seal_all(struct pl_channel *channel)
{
    for (struct pl_node *node; (node = pl_queue_pop(&channel->holding));) {
        struct pl_ofi_peer *peer = PL_ENTRY(node, struct pl_ofi_peer, hold_node);
        peer->holds = false;
        seal(channel, peer, PL_REPLY_LANE);
        seal(channel, peer, PL_REQUEST_LANE);
    }
    channel->held = 0;
}

void *pl_ofi_reserve(struct pl_channel *channel, pl_rank rank, enum pl_lane lane, size_t size)
{
    struct pl_ofi_peer *peer = channel->reserved = pl_ofi_peer(channel, rank);
    channel->reserved_lane = lane;
    struct pl_ofi_packet *packet = channel->reserved_packet = peer->filling[lane];
    if (packet && pl_round_up(packet->size, PL_FRAME_ALIGN) + framed(size) <= pl_ofi.packet_size)
        return pl_ofi_bytes(packet) + pl_round_up(packet->size, PL_FRAME_ALIGN) + PL_FRAME_SIZE;

    seal(channel, peer, lane);
    if (!peer->welcomed || !pl_credit_available(&peer->credits, lane))
        return NULL;
    if (!channel->free_packets.first)
        seal_all(channel);
    packet = channel->reserved_packet = pl_ofi_next_buffer(channel, peer);
    return packet ? pl_ofi_bytes(packet) + sizeof packet->header + PL_FRAME_SIZE : NULL;
}

/* The first message to a peer after a poll leaves at once. A long burst seldom reads the clock. */
static bool is_in_burst(struct pl_channel *channel, const struct pl_ofi_peer *peer)
{
    if (!pl_ofi.traits.over_ip || peer->sent_in != channel->polls)
        return false;
    unsigned held = ++channel->held;
    if (held & (held - 1) || pl_now_ns() - channel->sent_at < LONGEST_HOLD)
        return true;
    seal_all(channel);
    return false;
}

void pl_ofi_commit(struct pl_channel *channel, size_t size, bool more)
{
    if (!size)
        return;
    struct pl_ofi_peer *peer = channel->reserved;
    enum pl_lane lane = channel->reserved_lane;
    struct pl_ofi_packet *packet = channel->reserved_packet;
    if (!peer->filling[lane]) {
        peer->filling[lane] = pl_ofi_take_buffer(channel, peer);
        packet->size = sizeof packet->header;
        pl_credit_spend(&peer->credits, lane);
    }
    size_t start = pl_round_up(packet->size, PL_FRAME_ALIGN);
    ((struct pl_ofi_frame *)(pl_ofi_bytes(packet) + start))->size = size;
    packet->size = (uint32_t)(start + PL_FRAME_SIZE + size);
    channel->counts.messages++;

    if (!more && !channel->serving && !is_in_burst(channel, peer)) {
        seal(channel, peer, lane);
        channel->sent_at = pl_ofi.traits.over_ip ? pl_now_ns() : 0;
    } else if (!peer->holds) {
        peer->holds = true;
        pl_queue_push(&channel->holding, &peer->hold_node);
    }
}

static bool send_grant(void *channel, struct pl_credit_account *account)
{
    struct pl_ofi_peer *peer = PL_ENTRY(&account->node, struct pl_ofi_peer, credits.node);
    if (!peer->welcomed)
        return false;
    struct pl_ofi_header header = pl_ofi_header(peer, PL_OFI_GRANT);
    pl_ofi_send(channel, pl_ofi_copy(peer, &header, sizeof header));
    return true;
}

void pl_ofi_send_waiting(struct pl_channel *channel)
{
    channel->serving = false;
    struct pl_queue unsent = pl_queue_take(&channel->unsent);
    for (struct pl_node *node; (node = pl_queue_pop(&unsent));)
        pl_ofi_send(channel, pl_ofi_packet_of(node));
    seal_all(channel);
    pl_credit_settle(&channel->credits, send_grant, channel);
}

void pl_ofi_pause(struct pl_channel *channel, pl_rank rank, bool paused)
{
    pl_credit_pause(&channel->credits, &pl_ofi_peer(channel, rank)->credits, paused);
}
