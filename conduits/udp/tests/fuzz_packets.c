/* A libFuzzer target: arbitrary datagrams reach a rank that has messages under way. "make fuzz"
 * runs it. Sanitizers find bad lengths and offsets; the checks here find bad state. */
#include "../mailbox.h"

#include <stdlib.h>

enum { RANKS = 3, PACKET_SIZE = 304, BUDGET = 24, MAX_ARRIVALS = 8, CHANNELS = 2, MAX_MAIL = 3 };
#define KEY UINT64_C(0x0123456789abcdef)

enum step {
    RAW_DATAGRAM,
    KEYED_DATAGRAM,
    PLAUSIBLE_PACKET,
    SEND,
    SEND_RUN,
    DELIVER,
    PASS_TIME,
    PAUSE,
    SWITCH_CHANNEL,
    READ_MAIL,
    STEPS
};

struct script {
    const uint8_t *at, *end;
};

static struct pl_udp channels[CHANNELS];
static struct pl_udp_mailbox mailboxes[CHANNELS];

static void require(bool condition)
{
    if (!condition)
        abort();
}

static uint8_t next(struct script *script)
{
    return script->at < script->end ? *script->at++ : 0;
}

/* Whatever it has been told, a rank sends only valid packets. */
static size_t transmit(void *context, struct pl_udp_peer *peer, const struct iovec *packets,
                       size_t count)
{
    const struct pl_udp *udp = context;
    require(peer->rank < RANKS && udp->peers[peer->rank] == peer);
    for (size_t i = 0; i < count; i++) {
        const struct pl_udp_header *header = packets[i].iov_base;
        require(header->channel == udp->config.channel);
        require(pl_udp_check(packets[i].iov_base, packets[i].iov_len, KEY, RANKS, PACKET_SIZE) ==
                PL_UDP_VALID);
    }
    return count;
}

static bool forward(void *context, const struct pl_udp_header *packet)
{
    require(packet->channel < CHANNELS && context != &channels[packet->channel]);
    bool kept = pl_udp_post(&mailboxes[packet->channel], packet, MAX_MAIL) != PL_UDP_MAILBOX_FULL;
    require(mailboxes[packet->channel].count <= MAX_MAIL);
    return kept;
}

static void unanswered(void *context, pl_rank peer, uint64_t waited)
{
    (void)context, (void)peer, (void)waited;
}

/* Numbers near the true ones get past the parser, and into the state machine. */
static void make_plausible(struct pl_udp_header *header, size_t size)
{
    header->source %= RANKS;
    header->channel %= CHANNELS;
    const struct pl_udp_peer *peer = pl_udp_peer(&channels[header->channel], header->source);
    header->sequence = peer->in.expected + (int8_t)header->sequence;
    header->serial = peer->in.seen + (int8_t)header->serial;
    header->ack = peer->out.acked + (int8_t)header->ack;
    header->seen = peer->out.serial + (int8_t)header->seen;
    header->size = size;
    header->used = size - header->used % PL_FRAME_ALIGN;
    header->flags &= PL_UDP_ALL_FLAGS;
    if (header->flags & PL_UDP_DATA && header->first_size == 0)
        header->first_size = header->used - PL_UDP_BODY;
}

static void receive(struct pl_udp *udp, struct script *script, enum step step, uint64_t now)
{
    size_t size = next(script);
    if (step == PLAUSIBLE_PACKET)
        size = pl_round_up(PL_UDP_BODY + size, PL_FRAME_ALIGN);
    else
        size += next(script) % 4 * 256;
    /* Of the exact size, so that a read past its end is caught. */
    char *datagram = calloc(PL_MAX(size, 1), 1);
    require(datagram);
    for (size_t i = 0; i < size; i++)
        datagram[i] = (char)next(script);
    if (step != RAW_DATAGRAM && size >= sizeof(uint64_t))
        memcpy(datagram, &(uint64_t){KEY}, sizeof(uint64_t));
    if (step == PLAUSIBLE_PACKET)
        make_plausible((struct pl_udp_header *)datagram, size);
    pl_udp_input(udp, datagram, size, false, now);
    free(datagram);
}

static void send_some(struct pl_udp *udp, struct script *script, uint64_t now)
{
    uint8_t choice = next(script);
    size_t size = 1 + next(script);
    pl_rank peer = choice % RANKS;
    for (char *room; choice-- > 0 && (room = pl_udp_reserve(udp, peer, size % PL_LANES, size));) {
        memset(room, choice, size);
        if (pl_udp_commit(udp, size) == PL_UDP_FILLED_BATCH)
            pl_udp_send_batches(udp, udp->cursor.peer, now);
    }
}

static void send_run(struct pl_udp *udp, struct script *script, uint64_t now)
{
    static const char data[UINT16_MAX + 1];
    uint8_t choice = next(script);
    pl_rank peer = choice % RANKS;
    struct pl_run run = {.data = data, .size = (size_t)(1 + next(script)) * (1 + choice)};
    while (run.size > 0 && pl_udp_commit_run(udp, peer, choice % PL_LANES, &run))
        pl_udp_send_batches(udp, pl_udp_peer(udp, peer), now);
}

static void deliver(struct pl_udp *udp)
{
    struct pl_arrival arrivals[MAX_ARRIVALS];
    size_t count = pl_udp_deliver(udp, arrivals, MAX_ARRIVALS);
    for (const struct pl_arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
        require(arrival->peer < RANKS && arrival->size >= 1);
        require(arrival->size <= PACKET_SIZE - PL_UDP_BODY);
        require((uintptr_t)arrival->data % PL_FRAME_ALIGN == PL_FRAME_SIZE);
        memset(arrival->data, 0xff, arrival->size);
    }
}

static void check_books(const struct pl_udp *udp)
{
    uint32_t queued = 0, lent = 0;
    for (pl_rank rank = 0; rank < RANKS; rank++) {
        const struct pl_udp_peer *peer = udp->peers[rank];
        if (!peer)
            continue;
        uint32_t length = 0, lost = 0;
        for (const struct pl_node *it = peer->out.queue.first; it; it = it->next) {
            length++;
            lost += pl_udp_packet_at(it)->lost;
            require(it->next || it == peer->out.queue.last);
        }
        require(length == peer->out.flying + peer->out.lost + peer->out.waiting);
        require(lost == peer->out.lost);
        queued += length;
        lent += peer->in.loan;
    }
    require(queued == udp->send_pool.taken && lent == udp->lent && lent <= udp->lendable);
    require(udp->receive_pool.taken <= 4 * BUDGET + MAX_ARRIVALS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pl_udp_config config = {
        .ranks = RANKS,
        .transmit = transmit,
        .unanswered = unanswered,
        .forward = forward,
        .channels = CHANNELS,
        .key = KEY,
        .packet_size = PACKET_SIZE,
        .budget = BUDGET,
        .senders = RANKS - 1,
        .first_sequence = UINT32_MAX - 4,
        .ack_delay = 100 * PL_US,
        .max_probe_interval = PL_SECOND,
    };
    for (config.channel = 0; config.channel < CHANNELS; config.channel++) {
        config.context = &channels[config.channel];
        pl_udp_init(config.context, &config);
    }
    struct pl_udp *udp = channels;
    uint64_t now = PL_SECOND;
    for (struct script script = {data, data + size}; script.at < script.end;) {
        uint8_t choice = next(&script);
        enum step step = choice % STEPS;
        if (step == SEND) {
            send_some(udp, &script, now);
        } else if (step == SEND_RUN) {
            send_run(udp, &script, now);
        } else if (step == DELIVER) {
            deliver(udp);
        } else if (step == PASS_TIME) {
            now += PL_US << next(&script) % 24;
            pl_udp_expire(udp, now);
        } else if (step == PAUSE) {
            pl_udp_pause(udp, choice % RANKS, choice & 16);
        } else if (step == SWITCH_CHANNEL) {
            udp = &channels[(udp->config.channel + 1) % CHANNELS];
        } else if (step == READ_MAIL) {
            pl_udp_read_mail(&mailboxes[udp->config.channel], udp, now);
        } else {
            receive(udp, &script, step, now);
        }
        if (choice & 128)
            pl_udp_flush(udp, now);
        check_books(udp);
    }
    for (unsigned i = 0; i < CHANNELS; i++) {
        pl_udp_read_mail(&mailboxes[i], &channels[i], now);
        require(mailboxes[i].count == 0);
        pl_udp_destroy(&channels[i]);
    }
    return 0;
}
