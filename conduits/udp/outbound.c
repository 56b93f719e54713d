/* The sending half: packs messages, sends them within window and credit, and mends losses. */
#include "halves.h"

enum {
    MAX_REORDERING = 256,
    MAX_BACKOFF = 40,
    MAX_EXCHANGED = 2,
    EARLY_PROBES = 4, /* for each loss */
    PIECE_HEAD = 2 * sizeof(uint64_t),
    LEAST_PIECE = 64,    /* that is worth squeezing into a packet */
    ASSURED_PACKETS = 2, /* what a peer may queue when others have used up the pool */
};

void pl_udp_outbound_init(struct pl_udp *udp, struct pl_udp_outbound *out)
{
    uint32_t first = udp->config.first_sequence;
    *out = (struct pl_udp_outbound){
        .acked = first,
        .sent = first,
        .limit = first + udp->base_credit,
        .serial = first,
        .seen = first - 1,
        .reordering = 1,
        .deviation = 2 * udp->config.ack_delay,
        .probe_at = PL_NEVER,
    };
    pl_udp_congestion_init(&out->path, first, 2 * udp->config.ack_delay / PL_US);
}

static struct pl_udp_packet *next_of(const struct pl_udp_packet *packet)
{
    return pl_udp_packet_at(packet->node.next);
}

static struct pl_udp_packet *oldest_of(const struct pl_udp_outbound *out)
{
    return pl_udp_packet_at(out->queue.first);
}

static uint32_t queued(const struct pl_udp_outbound *out)
{
    return out->flying + out->lost + out->waiting;
}

static bool pool_is_spent(const struct pl_udp *udp)
{
    return udp->send_pool.taken >= udp->send_room;
}

static void *point_at(struct pl_udp *udp, struct pl_udp_peer *peer, struct pl_udp_packet *packet,
                      char *buffer, size_t at)
{
    uint32_t end = peer->out.paused || !packet ? 0 : udp->config.packet_size;
    udp->cursor = (struct pl_udp_cursor){peer->rank, peer, packet, buffer, at, end};
    return buffer + at;
}

/* Replies may queue twice as far, so that requests cannot keep them out. */
PL_INLINE bool may_begin_packet(const struct pl_udp *udp, const struct pl_udp_outbound *out,
                                enum pl_lane lane)
{
    uint32_t factor = lane == PL_REPLY_LANE ? 2 : 1;
    return out->waiting < factor * 2 * udp->batch &&
           (!pool_is_spent(udp) || queued(out) < factor * ASSURED_PACKETS);
}

void *pl_udp_move_cursor(struct pl_udp *udp, pl_rank rank, enum pl_lane lane, size_t size)
{
    struct pl_udp_peer *peer = pl_udp_peer(udp, rank);
    const struct pl_udp_outbound *out = &peer->out;
    if (pl_unlikely(out->paused) && lane == PL_REQUEST_LANE)
        return NULL;
    if (out->unsent) {
        struct pl_udp_packet *last = pl_udp_packet_at(out->queue.last);
        size_t at = pl_udp_next_message(last->used);
        if (at + size <= udp->config.packet_size)
            return point_at(udp, peer, last, last->buffer, at);
    }
    if (!may_begin_packet(udp, out, lane))
        return NULL;
    return point_at(udp, peer, NULL, pl_udp_pool_peek(&udp->send_pool)->buffer, PL_UDP_BODY);
}

/* Whether the waiting packets are more than one transmit takes, if all are as long as the first. */
PL_INLINE bool exceeds_batch(const struct pl_udp *udp, const struct pl_udp_outbound *out)
{
    return out->waiting > udp->batch &&
           (out->waiting > PL_UDP_BATCH_PACKETS || out->waiting >= 2 * udp->batch ||
            out->waiting * pl_round_up(out->unsent->used, PL_FRAME_ALIGN) > PL_UDP_BATCH_BYTES);
}

PL_INLINE struct pl_udp_packet *begin_packet(struct pl_udp *udp, struct pl_udp_outbound *out)
{
    struct pl_udp_packet *packet = pl_udp_pool_take(&udp->send_pool);
    packet->sequence = out->sent + out->waiting++;
    packet->lost = packet->was_lost = packet->resent = false;
    pl_queue_push(&out->queue, &packet->node);
    if (!out->unsent)
        out->unsent = packet;
    return packet;
}

enum pl_udp_commitment pl_udp_commit_packet(struct pl_udp *udp, size_t size)
{
    struct pl_udp_peer *peer = udp->cursor.peer;
    struct pl_udp_outbound *out = &peer->out;
    struct pl_udp_packet *packet = begin_packet(udp, out);
    pl_udp_make_due(udp, peer);
    point_at(udp, peer, packet, packet->buffer, PL_UDP_BODY);
    pl_udp_end_message(&udp->cursor, size);
    return exceeds_batch(udp, out) ? PL_UDP_FILLED_BATCH : PL_UDP_BEGAN_PACKET;
}

/* Fills the packet from "at" on. */
PL_INLINE void add_piece(const struct pl_udp *udp, struct pl_udp_packet *packet, size_t at,
                         struct pl_run *run)
{
    size_t size = PL_MIN(run->size, udp->config.packet_size - at - PIECE_HEAD);
    char *piece = packet->buffer + at;
    packet->used = at + PIECE_HEAD + size;
    pl_udp_set_message_size(piece, PIECE_HEAD + size);
    memcpy(piece, &run->label, sizeof run->label);
    memcpy(piece + sizeof run->label, &run->where, sizeof run->where);
    memcpy(piece + PIECE_HEAD, run->data, size);
    run->where += size;
    run->data += size;
    run->size -= size;
}

bool pl_udp_commit_run(struct pl_udp *udp, pl_rank rank, enum pl_lane lane, struct pl_run *run)
{
    struct pl_udp_peer *peer = pl_udp_peer(udp, rank);
    struct pl_udp_outbound *out = &peer->out;
    if (pl_unlikely(out->paused) && lane == PL_REQUEST_LANE)
        return false;
    udp->cursor.end = 0;
    if (out->unsent) {
        struct pl_udp_packet *last = pl_udp_packet_at(out->queue.last);
        size_t at = pl_udp_next_message(last->used);
        if (at + PIECE_HEAD + LEAST_PIECE <= udp->config.packet_size)
            add_piece(udp, last, at, run);
    }
    struct pl_run rest = *run;
    bool filled = false;
    while (!filled && rest.size > 0 && may_begin_packet(udp, out, lane)) {
        add_piece(udp, begin_packet(udp, out), PL_UDP_BODY, &rest);
        filled = exceeds_batch(udp, out);
    }
    if (rest.size < run->size)
        pl_udp_make_due(udp, peer);
    *run = rest;
    return filled;
}

static bool probes_early(const struct pl_udp_outbound *out)
{
    return out->early_probes > 0 && out->backoff == 0 && out->path.growth != PL_UDP_CUBIC;
}

/* Where packets have lately been lost, silence more likely means another loss than a delayed
 * acknowledgement, so the first probe does not wait for one. A full queue is spared that haste.
 *
 * The interval doubles at every second probe: at every one, the unluckiest of many senders to one
 * receiver is still waiting long after the rest have finished. */
static uint64_t probe_interval(const struct pl_udp *udp, const struct pl_udp_outbound *out)
{
    uint64_t grace = probes_early(out) ? udp->config.ack_delay / 8 : 2 * udp->config.ack_delay;
    uint64_t interval = out->round_trip + UINT64_C(4) * out->deviation + grace;
    return PL_MIN(interval << out->backoff / 2, udp->config.max_probe_interval);
}

/* News of credit or of a pause's end may be lost too, so the timer also runs for those. */
static void watch(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    struct pl_udp_outbound *out = &peer->out;
    if (!out->queue.first && !out->paused)
        out->probe_at = PL_NEVER;
    else if (out->probe_at == PL_NEVER)
        pl_udp_set_timer(udp, peer, &out->probe_at, now + probe_interval(udp, out));
}

static void settle_ack(struct pl_udp_peer *peer)
{
    peer->owed = peer->urgent = false;
    peer->flush_at = PL_NEVER;
}

static void try_again_later(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    udp->socket_was_full = true;
    pl_udp_flush_later(udp, peer, now);
}

void pl_udp_send_ack(struct pl_udp *udp, struct pl_udp_peer *peer, unsigned flags, uint64_t now)
{
    struct {
        struct pl_udp_header header;
        struct pl_udp_range ranges[PL_UDP_MAX_RANGES];
    } ack = {.header = pl_udp_make_header(udp, peer, now)};
    _Static_assert(sizeof ack % PL_FRAME_ALIGN == 0, "there is room for the padding");
    pl_udp_list_ranges(&peer->in, &ack.header, ack.ranges);
    ack.header.serial = peer->out.serial++;
    ack.header.flags |= flags;
    ack.header.size = pl_round_up(ack.header.used, PL_FRAME_ALIGN);

    struct iovec packet = {&ack, ack.header.size};
    bool taken = udp->config.transmit(udp->config.context, peer, &packet, 1);
    udp->counters.acks += taken;
    peer->owed = !taken;
    peer->urgent = false;
    if (!taken)
        try_again_later(udp, peer, now);
}

/* Asks twice a window, so that one half is under way while the other is acknowledged. But two
 * packets with none behind them are usual in an exchange, whose answers carry the news for free. */
static bool should_ask(const struct pl_udp *udp, struct pl_udp_outbound *out, size_t count)
{
    uint32_t window = PL_MIN(out->path.window, out->limit - out->acked);
    out->unasked = PL_MIN(out->unasked, out->flying) + count;
    uint32_t enough = PL_MIN(window / 2, PL_UDP_MAX_UNASKED);
    if (out->waiting <= count)
        enough = PL_MAX(enough, PL_MIN(window, MAX_EXCHANGED + 1));
    if (out->unasked < enough && !pool_is_spent(udp))
        return false;
    out->unasked = 0;
    return true;
}

static void count_resent(struct pl_udp *udp, struct pl_udp_outbound *out,
                         struct pl_udp_packet *packet)
{
    out->lost -= packet->lost;
    out->flying += packet->lost;
    packet->was_lost = packet->lost; /* after a probe, either copy may be the one that arrives */
    packet->lost = false;
    packet->resent = true;
    udp->counters.resent++;
}

/* Second copies come first among the packets. */
static void count_sent(struct pl_udp *udp, struct pl_udp_outbound *out,
                       struct pl_udp_packet *const *packets, size_t count, uint64_t now)
{
    uint32_t serial = out->serial;
    out->serial += count;
    for (size_t i = 0; i < count; i++) {
        packets[i]->serial = serial + i;
        packets[i]->sent_at = now;
    }
    size_t again = 0;
    while (again < count && packets[again] != out->unsent)
        count_resent(udp, out, packets[again++]);
    uint32_t fresh = count - again;
    if (fresh == 0)
        return;
    if (packets[count - 1] == udp->cursor.packet)
        udp->cursor.end = 0;
    out->unsent = next_of(packets[count - 1]);
    out->sent += fresh;
    out->waiting -= fresh;
    out->flying += fresh;
    udp->counters.sent += fresh;
}

/* Packets that leave together. Segmentation offload cuts at one stride, so the shorter ones are
 * padded to the longest. */
struct batch {
    size_t count, stride;
    struct pl_udp_packet *packets[PL_UDP_BATCH_PACKETS];
};

PL_INLINE bool add_to_batch(struct batch *batch, const struct pl_udp_outbound *out,
                            struct pl_udp_packet *packet)
{
    size_t stride = PL_MAX(batch->stride, pl_round_up(packet->used, PL_FRAME_ALIGN));
    if (!pl_udp_before(packet->sequence, out->limit) ||
        (batch->count + 1) * stride > PL_UDP_BATCH_BYTES)
        return false;
    batch->stride = stride;
    batch->packets[batch->count++] = packet;
    return true;
}

/* Returns whether the socket took them all. */
static bool transmit(struct pl_udp *udp, struct pl_udp_peer *peer, const struct batch *batch,
                     bool ask, uint64_t now)
{
    size_t count = batch->count;
    struct pl_udp_outbound *out = &peer->out;
    struct pl_udp_header common = pl_udp_make_header(udp, peer, now);
    common.flags |=
        PL_UDP_DATA | (queued(out) > (udp->base_credit + 1) / 2 ? PL_UDP_WANTS_CREDIT : 0);
    ask |= should_ask(udp, out, count);

    common.size = batch->stride;
    struct iovec parts[PL_UDP_BATCH_PACKETS];
    struct pl_udp_header *header;
    uint32_t serial = out->serial;
    size_t i = 0;
    do {
        const struct pl_udp_packet *packet = batch->packets[i];
        uint32_t sequence = packet->sequence;
        uint16_t used = packet->used;
        header = memcpy(packet->buffer, &common, PL_UDP_EMPTY);
        header->sequence = sequence;
        header->serial = serial + i;
        header->used = used;
        parts[i] = (struct iovec){header, common.size};
    } while (++i < count);
    parts[count - 1].iov_len = header->size = pl_round_up(header->used, PL_FRAME_ALIGN);
    header->flags = common.flags | (ask ? PL_UDP_ASK : 0);

    size_t taken = udp->config.transmit(udp->config.context, peer, parts, count);
    count_sent(udp, out, batch->packets, PL_MIN(taken, count), now);
    /* Data has no room for ranges, so it settles the acknowledgement only if there is no gap. */
    if (taken > 0 && !peer->in.early.first)
        settle_ack(peer);
    if (taken < count)
        try_again_later(udp, peer, now);
    return taken == count;
}

/* After more gaps than an acknowledgement can list, many packets count as flying that have long
 * left the network. They must not fill the window, or only probes would mend those gaps. */
static uint32_t in_network(const struct pl_udp_outbound *out)
{
    return PL_MIN(out->flying, out->serial - 1 - out->seen);
}

/* Chooses the next batch: lost packets first. */
static void choose(const struct pl_udp_outbound *out, struct batch *batch)
{
    uint32_t window = out->path.window;
    size_t max = PL_MIN(window - PL_MIN(window, in_network(out)), PL_UDP_BATCH_PACKETS);
    batch->count = batch->stride = 0;
    struct pl_udp_packet *packet = oldest_of(out);
    for (; batch->count < PL_MIN(max, out->lost); packet = next_of(packet))
        if (packet->lost && !add_to_batch(batch, out, packet))
            return;
    packet = out->unsent;
    while (packet && batch->count < max && add_to_batch(batch, out, packet))
        packet = next_of(packet);
}

static void send_down_to(struct pl_udp *udp, struct pl_udp_peer *peer, uint32_t left, uint64_t now)
{
    struct pl_udp_outbound *out = &peer->out;
    if (out->acked == out->sent && now - peer->in.seen_at > pl_udp_loan_term(udp) &&
        out->limit - out->acked > udp->base_credit)
        out->limit = out->acked + udp->base_credit;

    while (out->lost + out->waiting > left) {
        struct batch batch;
        choose(out, &batch);
        if (batch.count == 0 || !transmit(udp, peer, &batch, out->lost > 0, now))
            break;
    }
    watch(udp, peer, now);
}

void pl_udp_send(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    send_down_to(udp, peer, 0, now);
}

void pl_udp_send_batches(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    send_down_to(udp, peer, udp->batch, now);
}

/* Silence is no sign of congestion, since the peer may be busy. So a probe is one packet and leaves
 * the window alone; its answer shows what was lost. */
void pl_udp_probe(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    struct pl_udp_outbound *out = &peer->out;
    struct pl_udp_packet *oldest = oldest_of(out);
    udp->counters.probes++;
    struct batch batch;
    batch.count = batch.stride = 0;
    if (oldest != out->unsent && add_to_batch(&batch, out, oldest))
        transmit(udp, peer, &batch, true, now);
    else
        pl_udp_send_ack(udp, peer, PL_UDP_ASK, now);

    /* Planned time, not the clock's: a job that was suspended has not waited meanwhile. */
    out->waited += probe_interval(udp, out);
    out->early_probes -= probes_early(out);
    out->backoff = PL_MIN(out->backoff + 1, MAX_BACKOFF);
    out->probe_at = now + probe_interval(udp, out);
    udp->config.unanswered(udp->config.context, peer->rank, out->waited);
}

/* Smoothed as in TCP (RFC 6298). Returns the sample in microseconds, or 0. */
static uint32_t measure(const struct pl_udp *udp, struct pl_udp_outbound *out, uint64_t elapsed,
                        uint16_t delay)
{
    if (delay == PL_UDP_LONG_DELAY || elapsed <= delay * PL_US)
        return 0;
    uint64_t sample = PL_MIN(elapsed - delay * PL_US, udp->config.max_probe_interval);
    if (out->round_trip == 0) {
        out->round_trip = sample;
        out->deviation = sample / 2;
    } else {
        uint64_t error = PL_MAX(sample, out->round_trip) - PL_MIN(sample, out->round_trip);
        out->deviation = (UINT64_C(3) * out->deviation + error) / 4;
        out->round_trip = (UINT64_C(7) * out->round_trip + sample) / 8;
    }
    return sample / PL_US + 1;
}

static void count_arrived(struct pl_udp *udp, struct pl_udp_outbound *out,
                          const struct pl_udp_packet *packet, const struct pl_udp_header *header,
                          struct pl_udp_news *news, uint64_t now)
{
    news->arrived++;
    --*(packet->lost ? &out->lost : &out->flying);
    if (packet->serial == header->seen) {
        news->round_trip = measure(udp, out, now - packet->sent_at, header->delay);
        if (packet->resent && !(header->flags & PL_UDP_NEEDLESS))
            out->early_probes = EARLY_PROBES;
    }

    /* It came before any second copy could have: it had only been overtaken. */
    if (packet->was_lost && (packet->lost || pl_udp_before(header->seen, packet->serial))) {
        out->reordering = PL_MIN(2 * out->reordering, MAX_REORDERING);
        pl_udp_congestion_undo(&out->path);
    }
}

static void check_for_loss(const struct pl_udp *udp, struct pl_udp_outbound *out,
                           struct pl_udp_packet *packet, uint32_t seen, uint64_t now)
{
    if (packet->lost || pl_udp_before(seen, packet->serial))
        return;
    if (seen - packet->serial < out->reordering &&
        now - packet->sent_at < UINT64_C(2) * out->round_trip + udp->config.ack_delay)
        return;
    packet->lost = packet->was_lost = true;
    out->flying--;
    out->lost++;
    out->early_probes = EARLY_PROBES;
    if (packet->sent_at > out->cut_at) {
        pl_udp_congestion_lost(&out->path, out->serial);
        out->cut_at = now;
    }
}

/* Frees the packets that the header lists and marks those that it shows to be lost. A receiver
 * never discards what it has listed. */
static void apply_ack(struct pl_udp *udp, struct pl_udp_outbound *out,
                      const struct pl_udp_header *header, struct pl_udp_news *news, uint64_t now)
{
    size_t ranges_left;
    const struct pl_udp_range *range = pl_udp_ranges(header, &ranges_left);
    struct pl_node **link = &out->queue.first, *kept = NULL;

    for (struct pl_udp_packet *packet; (packet = pl_udp_packet_at(*link)) != out->unsent;) {
        bool listed = pl_udp_before(packet->sequence, header->ack);
        if (!listed) {
            uint32_t offset = packet->sequence - header->ack;
            for (; ranges_left > 0 && offset >= range->end; ranges_left--)
                range++;
            bool unknown = header->flags & PL_UDP_PARTIAL && offset > 0;
            /* All that follow a packet sent only once were sent later still. */
            bool too_new = !packet->resent && pl_udp_before(header->seen, packet->serial);
            if (ranges_left == 0 && (unknown || too_new))
                break;
            listed = ranges_left > 0 && offset >= range->start;
        }
        if (listed) {
            count_arrived(udp, out, packet, header, news, now);
            *link = packet->node.next;
            pl_udp_pool_give(&udp->send_pool, packet);
        } else {
            check_for_loss(udp, out, packet, header->seen, now);
            kept = &packet->node;
            link = &packet->node.next;
        }
    }
    if (!*link)
        out->queue.last = kept;
}

bool pl_udp_hear(struct pl_udp *udp, struct pl_udp_peer *peer, const struct pl_udp_header *header,
                 uint64_t now)
{
    struct pl_udp_outbound *out = &peer->out;
    if (header->ack - out->acked > out->sent - out->acked ||
        !pl_udp_before(header->seen, out->serial))
        return false;

    uint32_t limit = header->ack + header->credit;
    bool paused = header->flags & PL_UDP_PAUSED;
    bool freed = !pl_udp_before(out->acked, out->limit) && header->credit > 0;
    freed |= out->paused && !paused;
    out->acked = header->ack;
    out->limit = limit;
    struct pl_udp_news news = {.flying = in_network(out), .seen = header->seen};
    out->seen = header->seen;
    out->paused = paused;
    if (out->paused)
        udp->cursor.end = 0;

    if (oldest_of(out) != out->unsent)
        apply_ack(udp, out, header, &news, now);
    if (news.arrived > 0)
        pl_udp_congestion_arrived(&out->path, &news, out->serial);
    if (news.arrived > 0 || freed) {
        out->backoff = 0;
        out->probe_at = PL_NEVER;
    }
    /* A peer that answers but has no room is busy. One that has room must take what is sent. */
    if (news.arrived > 0 || out->acked == out->sent || header->credit == 0)
        out->waited = 0;
    if (out->lost + out->waiting > 0)
        pl_udp_make_due(udp, peer);
    watch(udp, peer, now);
    return true;
}
