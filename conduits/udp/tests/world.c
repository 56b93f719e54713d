#include "world.h"

#include "cubic.h"
#include "mailbox.h"

#include <endian.h>
#include <stdlib.h>

#define TURN (3 * PL_US)
#define TEND_INTERVAL PL_MS
#define MAX_OPENING (300 * PL_US) /* from pl_channel_wanted to the open */
#define KEY UINT64_C(0x0123456789abcdef)

/* An acknowledgement takes a third of the socket space of a packet with data. */
enum { DATA_CHARGE = 3, ACK_CHARGE = 1 };

enum { MAX_ARRIVALS = 64 };

/* In a message's first byte. */
enum { LANE_BIT = 1, PIECE_BIT = 2 };

struct datagram {
    struct datagram *next;
    size_t size;
    uint32_t charge;
    _Alignas(PL_FRAME_ALIGN) char bytes[];
};

struct event {
    uint64_t at, order;
    enum { NODE_TURN, ARRIVAL, RIVAL_START, RIVAL_ACK, RIVAL_LOSS } kind;
    struct node *node;
    struct datagram *arrival;
    uint64_t sent_at; /* the rival's packet */
};

struct flow {
    uint32_t sent[PL_LANES], received[PL_LANES];
    uint64_t bytes_sent[PL_LANES], bytes_received[PL_LANES]; /* in runs */
    uint32_t replies_owed;
    bool paused;
};

/* One channel of one rank. Its first turn opens it. */
struct node {
    struct pl_udp udp;
    struct pl_udp_mailbox mailbox;
    bool open, has_socket;
    struct flow *flows;
    struct datagram *socket, **socket_end, *in_use;
    uint32_t socket_charge;
    uint64_t next_turn, busy_until, link_free_at, outage_ends;
};

static struct world {
    struct scenario is;
    struct outcome outcome;
    uint64_t random, now, order, undelivered;
    struct node *nodes;
    struct cubic rival;
    struct event *events; /* a heap */
    size_t event_count, event_room;
} world;

static void expect(bool condition, const char *failure)
{
    if (!condition && !world.outcome.failure)
        world.outcome.failure = failure;
}

static bool chance(unsigned percent)
{
    return percent && draw(&world.random, 100) < percent;
}

static struct node *node_of(pl_rank rank, unsigned channel)
{
    return &world.nodes[rank * world.is.channels + channel];
}

static bool earlier(const struct event *a, const struct event *b)
{
    return a->at != b->at ? a->at < b->at : a->order < b->order;
}

static void add_event(struct event event)
{
    if (world.event_count == world.event_room) {
        struct event *old = world.events;
        world.event_room *= 2;
        world.events =
            memcpy(pl_calloc(world.event_room, sizeof *old), old, world.event_count * sizeof *old);
        free(old);
    }
    event.order = world.order++;
    size_t i = world.event_count++;
    for (; i > 0 && earlier(&event, &world.events[(i - 1) / 2]); i = (i - 1) / 2)
        world.events[i] = world.events[(i - 1) / 2];
    world.events[i] = event;
}

static void schedule(uint64_t at, struct node *node, struct datagram *arrival)
{
    add_event((struct event){
        .at = at, .kind = arrival ? ARRIVAL : NODE_TURN, .node = node, .arrival = arrival});
}

static struct event next_event(void)
{
    struct event first = world.events[0], last = world.events[--world.event_count];
    size_t i = 0;
    for (size_t child; (child = 2 * i + 1) < world.event_count; i = child) {
        child += child + 1 < world.event_count &&
                 earlier(&world.events[child + 1], &world.events[child]);
        if (!earlier(&world.events[child], &last))
            break;
        world.events[i] = world.events[child];
    }
    world.events[i] = last;
    return first;
}

static void give_turn(struct node *node, uint64_t at)
{
    if (at >= node->next_turn)
        return;
    node->next_turn = at;
    schedule(at, node, NULL);
}

/* The network. */

static struct datagram *join(const struct iovec *packets, size_t count)
{
    size_t room = count * packets[0].iov_len;
    struct datagram *datagram = pl_calloc(1, sizeof *datagram + room);
    for (size_t i = 0; i < count; i++) {
        const struct pl_udp_header *header = packets[i].iov_base;
        memcpy(datagram->bytes + datagram->size, header, packets[i].iov_len);
        datagram->size += packets[i].iov_len;
        datagram->charge += header->flags & PL_UDP_DATA ? DATA_CHARGE : ACK_CHARGE;
    }
    return datagram;
}

/* Returns false if the link's queue is full. */
static bool enqueue(struct node *node)
{
    if (node->link_free_at > world.now + world.is.queue * world.is.packet_time)
        return false;
    node->link_free_at = PL_MAX(world.now, node->link_free_at) + world.is.packet_time;
    return true;
}

/* Without jitter on their way back, the phase of two flows decides which finds the queue full. */
static uint64_t jitter(void)
{
    return draw(&world.random, 2 * world.is.packet_time);
}

static void carry(struct node *to, const struct iovec *packets, size_t count)
{
    const struct scenario *is = &world.is;
    struct node *node = node_of(to->udp.config.rank, 0); /* the channels share its link */
    uint64_t at = world.now;
    if (at >= node->outage_ends && chance(is->bursts))
        node->outage_ends = at + draw(&world.random, 2 * is->latency + 200 * PL_US);
    if (chance(is->loss) || at < node->outage_ends || (is->cut_at && at >= is->cut_at))
        return;
    if (is->has_rival && to->udp.config.rank != 0) {
        at = node->link_free_at = PL_MAX(node->link_free_at, at + jitter());
    } else if (is->queue) {
        if (!enqueue(node))
            return;
        at = node->link_free_at;
    }
    for (int copies = 1 + chance(is->duplication); copies > 0; copies--) {
        uint64_t detour = chance(is->reordering) ? draw(&world.random, 3 * is->latency + PL_MS) : 0;
        schedule(at + is->latency + detour, to, join(packets, count));
    }
    if (chance(is->garbage)) {
        struct datagram *foreign = join(packets, 1);
        foreign->bytes[draw(&world.random, sizeof(uint64_t))] ^= 1;
        schedule(at, to, foreign);
    }
}

static size_t transmit(void *context, struct pl_udp_peer *peer, const struct iovec *packets,
                       size_t count)
{
    const struct node *node = context;
    expect(count >= 1 && count <= PL_UDP_BATCH_PACKETS &&
               count * packets[0].iov_len <= PL_UDP_BATCH_BYTES,
           "a batch has a wrong number of packets");
    for (size_t i = 0; i < count; i++)
        expect(packets[i].iov_len <= world.is.packet_size &&
                   (packets[i].iov_len == packets[0].iov_len ||
                    (i == count - 1 && packets[i].iov_len < packets[0].iov_len)),
               "a batch cannot be cut at one stride");
    if (chance(world.is.full_socket))
        count = draw(&world.random, count);
    for (size_t i = 0, joined; i < count; i += joined) {
        joined = world.is.queue || chance(70) ? 1 : 1 + draw(&world.random, count - i);
        carry(node_of(peer->rank, node->udp.config.channel), packets + i, joined);
    }
    return count;
}

static void unanswered(void *context, pl_rank peer, uint64_t waited)
{
    (void)context, (void)peer;
    world.outcome.longest_wait = PL_MAX(world.outcome.longest_wait, waited);
}

static void wake(struct node *node)
{
    give_turn(node, world.now + (world.now < node->busy_until ? TEND_INTERVAL : TURN));
}

static bool forward(void *context, const struct pl_udp_header *packet)
{
    const struct node *reader = context;
    struct node *owner = node_of(reader->udp.config.rank, packet->channel);
    unsigned max = owner->udp.config.budget + owner->udp.config.senders;
    enum pl_udp_posting posting = pl_udp_post(&owner->mailbox, packet, max);
    expect(owner->mailbox.count <= max, "a mailbox holds too much");
    if (!owner->open)
        give_turn(owner, world.now + 1 + draw(&world.random, MAX_OPENING));
    else if (posting == PL_UDP_POSTED_FIRST)
        wake(owner);
    return posting != PL_UDP_MAILBOX_FULL;
}

static void arrive(struct node *node, struct datagram *datagram)
{
    pl_rank rank = node->udp.config.rank;
    if (chance(world.is.astray))
        node = node_of(rank, draw(&world.random, world.is.channels));
    if (!node->has_socket)
        node = node_of(rank, 0);
    /* As in the kernel, the last one may stick out. A budget is three quarters of the buffer. */
    if (node->socket_charge >= world.is.budget * DATA_CHARGE * 4 / 3) {
        world.outcome.overflows++;
        free(datagram);
        return;
    }
    node->socket_charge += datagram->charge;
    *node->socket_end = datagram;
    node->socket_end = &datagram->next;
    wake(node);
}

/* The rival. */

static bool is_contested(void)
{
    return world.now >= PL_MAX(world.is.starts_at, world.is.rival_starts_at) &&
           world.now < world.is.stops_at;
}

static void run_rival(const struct event *event)
{
    if (event->kind == RIVAL_ACK) {
        cubic_acknowledged(&world.rival, event->sent_at, world.now);
        world.outcome.rivals += is_contested();
    } else if (event->kind == RIVAL_LOSS) {
        cubic_lost(&world.rival, event->sent_at, world.now);
    }
    struct node *receiver = node_of(0, 0);
    while (world.now < world.is.stops_at && cubic_send(&world.rival)) {
        bool fits = enqueue(receiver);
        add_event((struct event){.at = receiver->link_free_at + 2 * world.is.latency + jitter(),
                                 .kind = fits ? RIVAL_ACK : RIVAL_LOSS,
                                 .sent_at = world.now});
    }
}

/* The client. A message's lane, size and bytes follow from its place in its flow. */

static size_t compose(char *bytes, const struct node *node, pl_rank from, pl_rank to,
                      enum pl_lane lane, uint32_t number)
{
    uint64_t state = (uint64_t)from << 52 ^ (uint64_t)to << 40 ^ (uint64_t)lane << 32 ^ number;
    state ^= (uint64_t)node->udp.config.channel << 33;
    size_t max = world.is.packet_size - PL_UDP_BODY;
    size_t size = 1 + draw(&state, draw(&state, 2) ? 24 : max);
    if (world.is.bulk && lane == PL_REQUEST_LANE)
        size = max;
    uint64_t pattern = draw(&state, UINT64_MAX);
    for (size_t i = 0; bytes && i < size; i += sizeof pattern, pattern++)
        memcpy(bytes + i, &pattern, PL_MIN(size - i, sizeof pattern));
    if (bytes)
        bytes[0] = (char)((bytes[0] & ~(LANE_BIT | PIECE_BIT)) | lane);
    return size;
}

/* A run's label says how many messages went before it, and its bytes follow from their place. */
static uint64_t label_of(enum pl_lane lane, uint32_t number)
{
    return htole64((uint64_t)number << 32 | PIECE_BIT | lane);
}

enum { MAX_RUN = 2 * PL_UDP_BATCH_BYTES, PERIOD = 251 };

static const char *run_bytes_at(uint64_t where)
{
    static char bytes[PERIOD + MAX_RUN];
    if (!bytes[1])
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)(i % PERIOD);
    return bytes + where % PERIOD;
}

static void send_run(struct node *node, pl_rank to, enum pl_lane lane)
{
    struct flow *flow = &node->flows[to];
    struct pl_run run = {
        .label = label_of(lane, flow->sent[lane]),
        .where = flow->bytes_sent[lane],
        .data = run_bytes_at(flow->bytes_sent[lane]),
        .size = 1 + draw(&world.random, chance(1) ? MAX_RUN : 3 * world.is.packet_size),
    };
    while (run.size > 0 && pl_udp_commit_run(&node->udp, to, lane, &run))
        pl_udp_send_batches(&node->udp, pl_udp_peer(&node->udp, to), world.now);
    world.undelivered += run.where - flow->bytes_sent[lane];
    flow->bytes_sent[lane] = run.where;
}

static void check_piece(struct flow *flow, enum pl_lane lane, const struct pl_arrival *arrival)
{
    const uint64_t head[] = {label_of(lane, flow->received[lane]), flow->bytes_received[lane]};
    size_t size = arrival->size - sizeof head;
    expect(arrival->size > sizeof head && memcmp(arrival->data, head, sizeof head) == 0 &&
               memcmp((char *)arrival->data + sizeof head, run_bytes_at(head[1]), size) == 0,
           "a piece is damaged, repeated or out of order");
    flow->bytes_received[lane] += size;
    world.undelivered -= size;
    world.outcome.pieces++;
}

static bool send_one(struct node *node, pl_rank to, enum pl_lane lane)
{
    pl_rank from = node->udp.config.rank;
    uint32_t *number = &node->flows[to].sent[lane];
    size_t size = compose(NULL, node, from, to, lane, *number);
    char *room = pl_udp_reserve(&node->udp, to, lane, size);
    if (!room)
        return false;
    expect((uintptr_t)room % PL_FRAME_ALIGN == PL_FRAME_SIZE, "a room is misaligned");
    compose(room, node, from, to, lane, (*number)++);
    if (pl_udp_commit(&node->udp, size) == PL_UDP_FILLED_BATCH)
        pl_udp_send_batches(&node->udp, node->udp.cursor.peer, world.now);
    if (chance(world.is.runs))
        send_run(node, to, lane);
    return true;
}

static void check_arrival(struct node *node, const struct pl_arrival *arrival)
{
    static char expected[PL_UDP_BATCH_BYTES];
    struct flow *flow = &node->flows[arrival->peer];
    enum pl_lane lane = *(char *)arrival->data & LANE_BIT;
    expect((uintptr_t)arrival->data % PL_FRAME_ALIGN == PL_FRAME_SIZE, "a message is misaligned");
    if (*(char *)arrival->data & PIECE_BIT) {
        check_piece(flow, lane, arrival);
        return;
    }
    size_t size =
        compose(expected, node, arrival->peer, node->udp.config.rank, lane, flow->received[lane]++);
    expect(arrival->size == size && memcmp(arrival->data, expected, size) == 0,
           "a message is damaged, repeated or out of order");
    if (lane == PL_REQUEST_LANE && chance(world.is.replies)) {
        flow->replies_owed++;
        world.undelivered++;
    }
    world.undelivered--;
    world.outcome.messages++;
    world.outcome.contested += is_contested();
    world.outcome.time = world.now;
}

static void free_all(struct datagram **list)
{
    for (struct datagram *datagram; (datagram = *list); free(datagram))
        *list = datagram->next;
}

static void read_socket(struct node *node, bool lasts)
{
    if (lasts)
        free_all(&node->in_use);
    pl_udp_read_mail(&node->mailbox, &node->udp, world.now);
    for (struct datagram *datagram = node->socket; datagram; datagram = datagram->next)
        pl_udp_input(&node->udp, datagram->bytes, datagram->size, lasts, world.now);
    if (lasts)
        node->in_use = node->socket;
    else
        free_all(&node->socket);
    node->socket = NULL;
    node->socket_end = &node->socket;
    node->socket_charge = 0;
}

/* Returns whether it wants another turn soon, even if nothing arrives. */
static bool run_client(struct node *node)
{
    struct pl_arrival arrivals[MAX_ARRIVALS];
    size_t count = pl_udp_deliver(&node->udp, arrivals, 1 + draw(&world.random, MAX_ARRIVALS));
    for (size_t i = 0; i < count; i++)
        check_arrival(node, &arrivals[i]);

    pl_rank me = node->udp.config.rank;
    bool again = count > 0;
    for (pl_rank to = 0; to < (world.is.all_to_one && me != 0 ? 1 : world.is.ranks); to++) {
        struct flow *flow = &node->flows[to];
        while (flow->replies_owed > 0 && send_one(node, to, PL_REPLY_LANE))
            flow->replies_owed--;
        if (to == me)
            continue;
        if (flow->paused ? chance(5) : count > 0 && chance(world.is.pausing))
            pl_udp_pause(&node->udp, to, flow->paused = !flow->paused);
        again |= flow->paused;
        if (world.is.all_to_one && me == 0)
            continue;
        if (world.is.stops_at && world.now >= world.is.stops_at) {
            world.undelivered -= world.is.requests - flow->sent[PL_REQUEST_LANE];
            flow->sent[PL_REQUEST_LANE] = world.is.requests;
        }
        uint64_t burst = 1 + draw(&world.random, chance(50) ? 3 : 200);
        while (burst > 0 && flow->sent[PL_REQUEST_LANE] < world.is.requests &&
               send_one(node, to, PL_REQUEST_LANE))
            burst--;
        again |= burst == 0;
    }
    return again;
}

static void take_turn(struct node *node)
{
    struct pl_udp *udp = &node->udp;
    bool polling = world.now >= node->busy_until;
    node->next_turn = PL_NEVER;
    if (!node->open)
        node->has_socket |= !chance(world.is.socketless);
    node->open = true;
    read_socket(node, polling && !udp->ready.first);
    if (world.now >= udp->deadline)
        pl_udp_expire(udp, world.now);
    bool again = polling && run_client(node);
    pl_udp_flush(udp, world.now);

    if (again && chance(world.is.computing))
        node->busy_until = world.now + 1 + draw(&world.random, world.is.longest_busy);
    if (world.now < node->busy_until)
        give_turn(node, node->busy_until);
    else if (again)
        give_turn(node, world.now + TURN);
    give_turn(node, udp->deadline);

    uint32_t peers = world.is.ranks - 1;
    expect(udp->send_pool.taken <= udp->send_room + 4 * peers, "a sender holds too much");
    expect(udp->receive_pool.taken <= 3 * udp->config.budget + peers + MAX_ARRIVALS,
           "a receiver holds too much");
    expect(udp->lent <= udp->lendable, "more credit is lent than there is");
}

static void start(uint64_t seed)
{
    const struct scenario *is = &world.is;
    world.random = seed;
    world.undelivered = (uint64_t)is->requests * (is->ranks - 1) * (is->all_to_one ? 1 : is->ranks);
    world.undelivered *= is->channels;
    world.events = pl_calloc(world.event_room = 64, sizeof *world.events);
    world.nodes = pl_calloc((size_t)is->ranks * is->channels, sizeof *world.nodes);
    for (unsigned i = 0; i < is->ranks * is->channels; i++) {
        struct node *node = &world.nodes[i];
        pl_rank rank = i / is->channels;
        unsigned channel = i % is->channels;
        struct pl_udp_config config = {
            .rank = rank,
            .ranks = is->ranks,
            .context = node,
            .transmit = transmit,
            .unanswered = unanswered,
            .forward = forward,
            .channel = channel,
            .channels = is->channels,
            .key = KEY,
            .packet_size = is->packet_size,
            .budget = channel ? pl_udp_further_budget(is->budget, is->channels) : is->budget,
            .senders = is->ranks - 1,
            .first_sequence = is->first_sequence,
            .ack_delay = 100 * PL_US,
            .max_probe_interval = PL_SECOND,
        };
        pl_udp_init(&node->udp, &config);
        node->flows = pl_calloc(is->ranks, sizeof *node->flows);
        node->socket_end = &node->socket;
        node->next_turn = PL_NEVER;
        node->has_socket = channel == 0;
        if (channel == 0)
            give_turn(node, is->starts_at + draw(&world.random, 10 * TURN));
        else if (!is->all_to_one || rank != 0)
            give_turn(node, is->starts_at + draw(&world.random, PL_MS));
    }
    if (is->has_rival)
        add_event((struct event){.at = is->rival_starts_at, .kind = RIVAL_START});
}

static void finish(void)
{
    expect(world.undelivered == 0, "messages were never delivered");
    expect(world.event_count == 0, "the ranks never fell quiet");
    while (world.event_count > 0)
        free(world.events[--world.event_count].arrival);
    struct pl_udp_counters *sum = &world.outcome.counters;
    for (struct node *node = world.nodes; node < node_of(world.is.ranks, 0); node++) {
        struct pl_udp *udp = &node->udp;
        expect(udp->send_pool.taken + udp->receive_pool.taken == 0, "buffers were never freed");
        expect(udp->lent + udp->borrowers == 0, "credit was never returned");
        expect(udp->counters.malformed == 0, "a valid packet was taken for malformed");
        expect(!pl_udp_has_mail(&node->mailbox), "mail was never read");
        sum->forwarded += udp->counters.forwarded;
        sum->probes += udp->counters.probes;
        sum->sent += udp->counters.sent;
        sum->resent += udp->counters.resent;
        sum->acks += udp->counters.acks;
        sum->foreign += udp->counters.foreign;
        pl_udp_destroy(udp);
        free_all(&node->socket);
        free_all(&node->in_use);
        free(node->flows);
    }
    free(world.nodes);
    free(world.events);
}

struct outcome simulate(const struct scenario *scenario, uint64_t seed)
{
    world = (struct world){.is = *scenario};
    start(seed);
    while (world.event_count > 0 && world.now < scenario->time_limit && !world.outcome.failure) {
        struct event event = next_event();
        world.now = event.at;
        if (event.kind == ARRIVAL)
            arrive(event.node, event.arrival); /* NOLINT(*.Malloc): no event comes twice */
        else if (event.kind != NODE_TURN)
            run_rival(&event);
        else if (event.at == event.node->next_turn)
            take_turn(event.node);
    }
    finish();
    return world.outcome;
}
