/* The receiving half: puts packets in order, delivers their messages, and grants credit. */
#include "halves.h"

void pl_udp_inbound_init(struct pl_udp *udp, struct pl_udp_inbound *in)
{
    uint32_t first = udp->config.first_sequence;
    *in = (struct pl_udp_inbound){
        .delivered = first,
        .expected = first,
        .advertised = first + udp->base_credit,
        .seen = first - 1,
        .loan_ends = PL_NEVER,
    };
}

static uint32_t allowance(const struct pl_udp *udp, const struct pl_udp_inbound *in)
{
    return udp->base_credit + in->loan;
}

struct pl_udp_header pl_udp_make_header(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    struct pl_udp_inbound *in = &peer->in;
    uint32_t limit = in->delivered + allowance(udp, in);
    in->advertised = pl_udp_before(limit, in->expected) ? in->expected : limit;
    return (struct pl_udp_header){
        .key = udp->config.key,
        .source = udp->config.rank,
        .ack = in->expected,
        .seen = in->seen,
        .delay = PL_MIN((now - in->seen_at) / PL_US, PL_UDP_LONG_DELAY),
        .credit = in->advertised - in->expected,
        .channel = udp->config.channel,
        .flags = (in->paused ? PL_UDP_PAUSED : 0) | (in->early.first ? PL_UDP_PARTIAL : 0) |
                 (in->seen_was_needless ? PL_UDP_NEEDLESS : 0),
    };
}

void pl_udp_list_ranges(const struct pl_udp_inbound *in, struct pl_udp_header *header,
                        struct pl_udp_range *ranges)
{
    size_t count = 0;
    const struct pl_udp_packet *packet = pl_udp_packet_at(in->early.first);
    for (; packet; packet = pl_udp_packet_at(packet->node.next)) {
        uint16_t offset = packet->sequence - in->expected;
        if (count > 0 && ranges[count - 1].end == offset)
            ranges[count - 1].end++;
        else if (count < PL_UDP_MAX_RANGES)
            ranges[count++] = (struct pl_udp_range){offset, offset + 1};
        else
            break;
    }
    if (!packet)
        header->flags &= ~PL_UDP_PARTIAL;
    header->used = PL_UDP_BODY + count * sizeof *ranges;
}

void pl_udp_pause(struct pl_udp *udp, pl_rank rank, bool paused)
{
    struct pl_udp_peer *peer = pl_udp_peer(udp, rank);
    peer->in.paused = paused;
    /* A pause can wait for the next header: no new credit reaches the peer without it. */
    if (!paused)
        pl_udp_ack_soon(udp, peer);
}

static void renew_loan(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    udp->borrowers += peer->in.loan_ends == PL_NEVER;
    pl_udp_set_timer(udp, peer, &peer->in.loan_ends, now + 2 * pl_udp_loan_term(udp));
}

void pl_udp_end_loan(struct pl_udp *udp, struct pl_udp_peer *peer)
{
    udp->lent -= peer->in.loan;
    udp->borrowers--;
    peer->in.loan = 0;
    peer->in.loan_ends = PL_NEVER;
}

/* Moves a loan towards an equal share. It shrinks by one for each packet delivered, so credit that
 * the peer may already be using is not taken back. */
static void adjust_loan(struct pl_udp *udp, struct pl_udp_inbound *in)
{
    uint32_t share = PL_MIN(udp->lendable / udp->borrowers, PL_UDP_MAX_CREDIT - udp->base_credit);
    share = PL_MAX(share, 1);
    uint32_t loan =
        in->loan > share ? in->loan - 1 : PL_MIN(share, in->loan + udp->lendable - udp->lent);
    udp->lent += loan - in->loan;
    in->loan = loan;
}

static void count_delivered(struct pl_udp *udp, struct pl_udp_peer *peer)
{
    struct pl_udp_inbound *in = &peer->in;
    in->delivered++;
    if (in->loan_ends != PL_NEVER)
        adjust_loan(udp, in);

    /* Tell a peer that is running out of credit, once there is enough to be worth a packet. */
    uint32_t allowed = allowance(udp, in);
    if (!pl_udp_before(in->expected + allowed / 2, in->advertised) &&
        pl_udp_before(in->advertised + allowed / 4, in->delivered + allowed))
        pl_udp_ack_soon(udp, peer);
}

size_t pl_udp_deliver(struct pl_udp *udp, struct pl_arrival *arrivals, size_t max)
{
    while (udp->spent.first)
        pl_udp_pool_give(&udp->receive_pool, pl_udp_packet_at(pl_queue_pop(&udp->spent)));

    size_t count = 0, offset = udp->ready_offset;
    while (count < max && udp->ready.first) {
        struct pl_udp_packet *packet = pl_udp_packet_at(udp->ready.first);
        size_t at = pl_udp_next_message(offset);
        uint32_t size = pl_udp_message_size(packet->bytes + at);
        arrivals[count++] = (struct pl_arrival){packet->bytes + at, size, packet->source};
        offset = at + size;
        if (offset == packet->used) {
            offset = PL_UDP_EMPTY;
            pl_queue_push(&udp->spent, pl_queue_pop(&udp->ready));
            count_delivered(udp, udp->peers[packet->source]);
        }
    }
    udp->ready_offset = offset;
    return count;
}

static uint32_t sequence_at(const struct pl_node *node)
{
    return pl_udp_packet_at(node)->sequence;
}

static struct pl_node *keep(struct pl_udp *udp, char *bytes, bool lasts)
{
    const struct pl_udp_header *header = (const struct pl_udp_header *)bytes;
    struct pl_udp_packet *packet = pl_udp_pool_take(&udp->receive_pool);
    packet->sequence = header->sequence;
    packet->used = header->used;
    packet->source = header->source;
    packet->bytes = lasts ? bytes : memcpy(packet->buffer, bytes, header->used);
    udp->counters.received++;
    return &packet->node;
}

/* Loans are honoured only while memory is plentiful, since those that have ended may still hold
 * packets behind a gap. Until then, a peer may also overdraw one that has just ended. */
static bool has_room(const struct pl_udp *udp, const struct pl_udp_inbound *in, uint32_t sequence)
{
    uint32_t ahead = sequence - in->delivered;
    return ahead < udp->base_credit ||
           (ahead < PL_UDP_MAX_CREDIT && udp->receive_pool.taken < 2 * udp->config.budget);
}

static void keep_early(struct pl_udp *udp, struct pl_udp_peer *peer, char *bytes, uint32_t sequence)
{
    struct pl_queue *early = &peer->in.early;
    /* The sender hears at once of a gap that opens or narrows, but not of each packet behind it. */
    if (!early->first || sequence != sequence_at(early->last) + 1)
        pl_udp_ack_soon(udp, peer);
    if (!early->first || pl_udp_before(sequence_at(early->last), sequence)) {
        pl_queue_push(early, keep(udp, bytes, false));
        return;
    }
    struct pl_node **link = &early->first;
    while (pl_udp_before(sequence_at(*link), sequence))
        link = &(*link)->next;
    if (sequence_at(*link) == sequence) {
        udp->counters.duplicates++;
        return;
    }
    struct pl_node *node = keep(udp, bytes, false);
    node->next = *link;
    *link = node;
}

void pl_udp_accept(struct pl_udp *udp, struct pl_udp_peer *peer, char *bytes, bool lasts,
                   uint64_t now)
{
    const struct pl_udp_header *header = (const struct pl_udp_header *)bytes;
    struct pl_udp_inbound *in = &peer->in;
    peer->owed = true;
    pl_udp_flush_later(udp, peer, now);
    if (header->flags & PL_UDP_WANTS_CREDIT)
        renew_loan(udp, peer, now);

    if (pl_unlikely(pl_udp_before(header->sequence, in->expected))) {
        udp->counters.duplicates++;
    } else if (pl_unlikely(!has_room(udp, in, header->sequence))) {
        udp->counters.refused++;
    } else if (pl_unlikely(header->sequence != in->expected)) {
        keep_early(udp, peer, bytes, header->sequence);
    } else {
        pl_queue_push(&udp->ready, keep(udp, bytes, lasts));
        in->expected++;
        if (pl_unlikely(in->early.first))
            pl_udp_ack_soon(udp, peer);
        for (; in->early.first && sequence_at(in->early.first) == in->expected; in->expected++)
            pl_queue_push(&udp->ready, pl_queue_pop(&in->early));
    }
}
