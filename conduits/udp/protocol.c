/* Sorts packets between the two halves, and runs their timers. */
#include "halves.h"

void pl_udp_init(struct pl_udp *udp, const struct pl_udp_config *config)
{
    uint32_t senders = PL_MAX(config->senders, 1);
    uint32_t base = PL_MIN(PL_MAX(config->budget / 2 / senders, 1), PL_UDP_MAX_CREDIT / 2);
    uint32_t batch = PL_MIN(PL_UDP_BATCH_BYTES / config->packet_size, PL_UDP_BATCH_PACKETS);
    *udp = (struct pl_udp){
        .config = *config,
        .peers = pl_alloc_unshared(config->ranks * sizeof(struct pl_udp_peer *)),
        .deadline = PL_NEVER,
        .send_pool.packet_size = config->packet_size,
        .receive_pool.packet_size = config->packet_size,
        .batch = batch,
        .send_room = 2 * PL_MIN(config->budget, PL_UDP_MAX_CREDIT) + 16 * batch,
        .ready_offset = PL_UDP_EMPTY,
        .base_credit = base,
        .lendable = config->budget - PL_MIN(base * senders, config->budget / 2),
    };
}

PL_COLD struct pl_udp_peer *pl_udp_add_peer(struct pl_udp *udp, pl_rank rank)
{
    struct pl_udp_peer *peer = pl_alloc_unshared(sizeof *peer);
    pl_udp_outbound_init(udp, &peer->out);
    pl_udp_inbound_init(udp, &peer->in);
    peer->flush_at = PL_NEVER;
    peer->rank = rank;
    return udp->peers[rank] = peer;
}

/* However many channels there are, they divide a few budgets among them. But each gets what the
 * common 208 KiB buffer holds, since less would leave a link idle. */
uint32_t pl_udp_further_budget(uint32_t budget, unsigned channels)
{
    enum { SHARED_BUDGETS = 4, MIN_BUDGET = 128 };
    uint32_t share = SHARED_BUDGETS * budget / (PL_MAX(channels, 2) - 1);
    return PL_MIN(PL_MAX(share, MIN_BUDGET), budget);
}

void pl_udp_destroy(struct pl_udp *udp)
{
    pl_udp_pool_destroy(&udp->send_pool);
    pl_udp_pool_destroy(&udp->receive_pool);
    for (pl_rank rank = 0; rank < udp->config.ranks; rank++)
        pl_free_unshared(udp->peers[rank]);
    pl_free_unshared(udp->peers);
}

static void take_packet(struct pl_udp *udp, char *bytes, bool lasts, uint64_t now)
{
    const struct pl_udp_header *header = (const struct pl_udp_header *)bytes;
    struct pl_udp_peer *peer = pl_udp_peer(udp, header->source);

    /* An overtaken header would bring back an old credit or pause. */
    if (pl_udp_before(peer->in.seen, header->serial)) {
        if (!pl_udp_hear(udp, peer, header, now)) {
            udp->counters.malformed++;
            return;
        }
        peer->in.seen = header->serial;
        peer->in.seen_at = now;
        peer->in.seen_was_needless =
            header->flags & PL_UDP_DATA && pl_udp_before(header->sequence, peer->in.expected);
    }
    if (header->flags & PL_UDP_DATA)
        pl_udp_accept(udp, peer, bytes, lasts, now);
    if (header->flags & PL_UDP_ASK)
        pl_udp_ack_soon(udp, peer);
}

static PL_COLD void forward(struct pl_udp *udp, const struct pl_udp_header *packet)
{
    if (packet->channel >= udp->config.channels)
        udp->counters.malformed++;
    else if (udp->config.forward(udp->config.context, packet))
        udp->counters.forwarded++;
    else
        udp->counters.refused++;
}

void pl_udp_input(struct pl_udp *udp, char *datagram, size_t size, bool lasts, uint64_t now)
{
    const struct pl_udp_config *config = &udp->config;
    do {
        enum pl_udp_verdict verdict =
            pl_udp_check(datagram, size, config->key, config->ranks, config->packet_size);
        if (pl_unlikely(verdict != PL_UDP_VALID)) {
            udp->counters.foreign += verdict == PL_UDP_FOREIGN;
            udp->counters.malformed += verdict == PL_UDP_MALFORMED;
            return;
        }
        const struct pl_udp_header *header = (const struct pl_udp_header *)datagram;
        if (pl_likely(header->channel == config->channel))
            take_packet(udp, datagram, lasts, now);
        else
            forward(udp, header);
        size -= header->size;
        datagram += header->size;
    } while (size > 0);
}

static uint64_t transmissions(const struct pl_udp *udp)
{
    return udp->counters.sent + udp->counters.resent + udp->counters.acks;
}

/* A peer that a full socket turns away keeps its place in line. It has set a timer. */
static PL_COLD void join_line(struct pl_udp *udp, struct pl_udp_peer *peer)
{
    peer->due = true;
    peer->next_due = NULL;
    *(udp->line.first ? &udp->line.last->next_due : &udp->line.first) = peer;
    udp->line.last = peer;
}

static void call_line(struct pl_udp *udp)
{
    if (!udp->line.first)
        return;
    udp->line.last->next_due = udp->due;
    udp->due = udp->line.first;
    udp->line.first = NULL;
}

void pl_udp_flush(struct pl_udp *udp, uint64_t now)
{
    while (udp->due) {
        struct pl_udp_peer *peer = udp->due;
        udp->due = peer->next_due;
        peer->due = peer->answered = udp->socket_was_full = false;
        uint64_t before = transmissions(udp);
        pl_udp_send(udp, peer, now);
        if (peer->urgent)
            pl_udp_send_ack(udp, peer, 0, now);
        if (pl_unlikely(udp->socket_was_full) && transmissions(udp) == before)
            join_line(udp, peer);
    }
}

void pl_udp_flush_answers(struct pl_udp *udp, uint64_t now)
{
    struct pl_udp_peer *others = NULL, **link = &udp->due;
    for (struct pl_udp_peer *peer; (peer = *link);) {
        if (peer->answered || peer->urgent) {
            link = &peer->next_due;
        } else {
            *link = peer->next_due;
            peer->next_due = others;
            others = peer;
        }
    }
    pl_udp_flush(udp, now);
    udp->due = others;
}

static uint64_t run_timers(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    if (peer->out.probe_at <= now)
        pl_udp_probe(udp, peer, now);
    if (peer->in.loan_ends <= now)
        pl_udp_end_loan(udp, peer);
    if (peer->flush_at <= now) {
        peer->flush_at = PL_NEVER;
        peer->urgent |= peer->owed;
        pl_udp_make_due(udp, peer);
    }
    return PL_MIN(peer->flush_at, PL_MIN(peer->out.probe_at, peer->in.loan_ends));
}

/* A timer that is stopped or put off leaves the list and the deadline alone. That keeps the cost
 * off each packet, for one needless walk now and then. */
void pl_udp_expire(struct pl_udp *udp, uint64_t now)
{
    uint64_t deadline = PL_NEVER;
    for (struct pl_udp_peer **link = &udp->timed, *peer; (peer = *link);) {
        uint64_t next = run_timers(udp, peer, now);
        deadline = PL_MIN(deadline, next);
        if (next == PL_NEVER) {
            peer->timed = false;
            *link = peer->next_timed;
        } else {
            link = &peer->next_timed;
        }
    }
    call_line(udp);
    /* However many peers have timers, the walks are some way apart. */
    udp->deadline = PL_MAX(deadline, now + udp->config.ack_delay / 4);
}
