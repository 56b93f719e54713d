/* Drives the protocol through seeded schedules.
 * Usage: test_simulation [FIRST_SEED [SCHEDULES]]. A failure names its seed. */
#include "port.h"
#include "world.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static uint64_t first_seed = 1, schedules = 3000;

/* The common 208 KiB limit leaves room for this many packets. */
enum { SMALL_BUDGET = 129, LARGE_BUDGET = 2500, SMALL_PACKET = 304, FULL_PACKET = 1472 };

static const struct scenario clean = {
    .ranks = 2,
    .channels = 1,
    .requests = 3000,
    .packet_size = SMALL_PACKET,
    .budget = LARGE_BUDGET,
    .first_sequence = UINT32_MAX - 500,
    .latency = 5 * PL_US,
    .time_limit = 600 * PL_SECOND,
};

#define FOR_SEEDS(count) for (uint64_t seed = first_seed; seed < first_seed + (count); seed++)

#define assert_for_seed(seed, value, relation, bound)                                        \
    do {                                                                                     \
        if (!((value)relation(bound)))                                                       \
            fail_msg("seed %" PRIu64 ": %s is %" PRIu64 ", and should be %s %" PRIu64, seed, \
                     #value, (uint64_t)(value), #relation, (uint64_t)(bound));               \
    } while (0)

static struct outcome run(const struct scenario *scenario, uint64_t seed)
{
    struct outcome outcome = simulate(scenario, seed);
    if (outcome.failure)
        fail_msg("seed %" PRIu64 ": %s", seed, outcome.failure);
    return outcome;
}

static unsigned sometimes(uint64_t *random, unsigned max)
{
    return draw(random, 2) ? 0 : 1 + draw(random, max);
}

static void any_schedule_delivers_everything_once_and_in_order(void **state)
{
    (void)state;
    static const uint32_t budgets[] = {1, 3, 20, SMALL_BUDGET, LARGE_BUDGET, 100000};
    static const uint64_t latencies[] = {PL_US, 20 * PL_US, PL_MS, 25 * PL_MS};
    uint64_t resent = 0, foreign = 0, forwarded = 0, pieces = 0;
    FOR_SEEDS (schedules) {
        uint64_t random = ~seed;
        struct scenario scenario = clean;
        scenario.ranks = 2 + draw(&random, 3);
        scenario.all_to_one = draw(&random, 2);
        scenario.requests = 1 + draw(&random, draw(&random, 16) ? 120 : 1500);
        scenario.packet_size = draw(&random, 8) ? SMALL_PACKET : 1472;
        scenario.budget = budgets[draw(&random, PL_COUNT(budgets))];
        /* Wraps both where unsigned and where signed numbers would. */
        scenario.first_sequence = (draw(&random, 2) << 31) - draw(&random, 60);
        scenario.bulk = draw(&random, 4) == 0;
        scenario.replies = sometimes(&random, 100);
        scenario.loss = sometimes(&random, 30);
        scenario.bursts = sometimes(&random, 3);
        scenario.duplication = sometimes(&random, 30);
        scenario.reordering = sometimes(&random, 50);
        scenario.garbage = sometimes(&random, 10);
        scenario.full_socket = sometimes(&random, 20);
        scenario.computing = sometimes(&random, 10);
        scenario.pausing = sometimes(&random, 10);
        scenario.latency = latencies[draw(&random, PL_COUNT(latencies))];
        scenario.channels = draw(&random, 4) ? 1 : 2 + draw(&random, 2);
        scenario.astray = sometimes(&random, 50);
        scenario.socketless = sometimes(&random, 100);
        scenario.runs = sometimes(&random, 10);
        scenario.longest_busy = 20 * PL_MS;
        scenario.time_limit = 3600 * PL_SECOND;
        struct outcome outcome = run(&scenario, seed);
        resent += outcome.counters.resent;
        foreign += outcome.counters.foreign;
        pieces += outcome.pieces;
        forwarded += outcome.counters.forwarded;
    }
    assert_true(schedules < 100 || (resent > schedules && foreign > schedules &&
                                    forwarded > schedules && pieces > schedules));
}

static void a_clean_path_needs_no_second_copy_and_few_acknowledgements(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.all_to_one = scenario.bulk = true;
    FOR_SEEDS (10) {
        struct outcome outcome = run(&scenario, seed);
        assert_for_seed(seed, outcome.counters.resent, ==, 0);
        assert_for_seed(seed, outcome.counters.acks, <, outcome.counters.sent / 20);
    }
}

static void a_channel_that_opens_on_demand_needs_no_second_copy(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.all_to_one = true;
    scenario.ranks = 3;
    scenario.channels = 16;
    scenario.requests = 200;
    scenario.replies = 50;
    FOR_SEEDS (10) {
        scenario.socketless = seed % 2 ? 100 : 0;
        struct outcome outcome = run(&scenario, seed);
        assert_for_seed(seed, outcome.counters.forwarded, >=, scenario.channels - 1);
        assert_for_seed(seed, outcome.counters.resent + outcome.counters.probes, ==, 0);
    }
}

static void more_channels_divide_a_bounded_budget(void **state)
{
    (void)state;
    for (unsigned channels = 2; channels <= PL_MAX_CHANNELS; channels++) {
        assert_in_range((channels - 1) * pl_udp_further_budget(LARGE_BUDGET, channels),
                        LARGE_BUDGET, 4 * LARGE_BUDGET);
        assert_in_range(pl_udp_further_budget(SMALL_BUDGET, channels), 128, SMALL_BUDGET);
        assert_int_equal(pl_udp_further_budget(1, channels), 1);
    }
}

static void only_what_is_lost_is_sent_again(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.all_to_one = scenario.bulk = true;
    scenario.loss = 5;
    scenario.queue = PL_UDP_MAX_CREDIT; /* so that packets travel, and are lost, one by one */
    FOR_SEEDS (10) {
        struct outcome outcome = run(&scenario, seed);
        assert_for_seed(seed, outcome.counters.resent, <, outcome.counters.sent * 8 / 100);
        assert_for_seed(seed, outcome.time, <, 30 * PL_MS);
    }
}

static void a_50_ms_path_fills_up(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.all_to_one = scenario.bulk = true;
    scenario.requests = 20000;
    scenario.latency = 25 * PL_MS;
    FOR_SEEDS (3) {
        struct outcome outcome = run(&scenario, seed);
        /* Seven round trips of slow start, and then half the budget or more in each. */
        assert_for_seed(seed, outcome.time, <, (8 + 20000 / (LARGE_BUDGET / 2)) * 50 * PL_MS);
        assert_for_seed(seed, outcome.counters.resent, <, 20);
    }
}

static void credit_keeps_senders_within_a_small_socket(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.all_to_one = scenario.bulk = true;
    scenario.ranks = 33;
    scenario.requests = 200;
    scenario.budget = SMALL_BUDGET;
    FOR_SEEDS (10) {
        struct outcome outcome = run(&scenario, seed);
        assert_for_seed(seed, outcome.overflows, ==, 0);
        assert_for_seed(seed, outcome.counters.resent, ==, 0);
    }
}

/* There are more senders than the socket has places, and the link's queue is shorter still. */
static void two_hundred_senders_keep_one_link_busy(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.all_to_one = scenario.bulk = true;
    scenario.ranks = 201;
    scenario.requests = 100;
    scenario.packet_time = 12 * PL_US; /* gigabit Ethernet */
    scenario.queue = 100;
    FOR_SEEDS (6) {
        scenario.budget = seed % 2 ? SMALL_BUDGET : LARGE_BUDGET;
        struct outcome outcome = run(&scenario, seed);
        assert_for_seed(seed, outcome.time, <, outcome.messages * scenario.packet_time * 3 / 2);
    }
}

static void the_window_follows_a_slow_link(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.all_to_one = scenario.bulk = true;
    scenario.ranks = 3;
    scenario.requests = 10000;
    scenario.latency = 100 * PL_US;
    scenario.packet_time = 12 * PL_US;
    scenario.queue = 64;
    FOR_SEEDS (3) {
        struct outcome outcome = run(&scenario, seed);
        assert_for_seed(seed, outcome.time, <, outcome.messages * scenario.packet_time * 11 / 10);
        assert_for_seed(seed, outcome.counters.resent, <, outcome.counters.sent / 20);
    }
}

struct link {
    unsigned mbits;
    uint32_t queue; /* in packets of 1,500 bytes */
    uint64_t round_trip;
};

/* Senders that never run out of data, on a link that drops what its queue cannot hold. */
static struct scenario stream_on(struct link link, uint64_t duration)
{
    struct scenario scenario = clean;
    scenario.all_to_one = scenario.bulk = true;
    scenario.requests = UINT32_MAX;
    scenario.packet_time = 1500 * 8 * PL_US / link.mbits;
    scenario.queue = link.queue;
    scenario.latency = link.round_trip / 2;
    scenario.stops_at = duration;
    return scenario;
}

static void a_cubic_flow_and_a_stream_each_keep_a_third(void **state)
{
    (void)state;
    static const struct link links[] = {
        {100, 11, 40 * PL_US},  {100, 22, 40 * PL_US},  {100, 170, 40 * PL_US},
        {100, 700, 40 * PL_US}, {10, 22, 40 * PL_US},   {10, 170, 40 * PL_US},
        {100, 22, 2 * PL_MS},   {100, 170, 10 * PL_MS}, {50, 350, 40 * PL_MS},
    };
    enum { TOGETHER, RIVAL_FIRST, RIVAL_LAST, ORDERS };
    const uint64_t contest = 8 * PL_SECOND;
    FOR_SEEDS (PL_MAX(schedules / 3000, 1)) {
        uint64_t random = ~seed;
        for (size_t i = 0; i < PL_COUNT(links) * ORDERS; i++) {
            uint64_t lead = i % ORDERS == TOGETHER ? 0 : PL_SECOND + draw(&random, 2 * PL_SECOND);
            struct scenario scenario = stream_on(links[i / ORDERS], lead + contest);
            scenario.has_rival = true;
            *(i % ORDERS == RIVAL_FIRST ? &scenario.starts_at : &scenario.rival_starts_at) = lead;
            struct outcome outcome = run(&scenario, seed);
            uint64_t all = contest / scenario.packet_time;
            if (3 * PL_MIN(outcome.contested, outcome.rivals) < all)
                fail_msg("seed %" PRIu64 ", link %zu, order %zu: the stream has %" PRIu64
                         "%% of the link, and TCP %" PRIu64 "%%",
                         seed, i / ORDERS, i % ORDERS, 100 * outcome.contested / all,
                         100 * outcome.rivals / all);
        }
    }
}

static void several_streams_leave_a_cubic_flow_half_an_equal_share(void **state)
{
    (void)state;
    struct scenario scenario = stream_on((struct link){100, 170, 40 * PL_US}, 8 * PL_SECOND);
    scenario.has_rival = true;
    for (scenario.ranks = 3; scenario.ranks <= 5; scenario.ranks++) {
        struct outcome outcome = run(&scenario, first_seed);
        uint64_t equal_share = (outcome.contested + outcome.rivals) / scenario.ranks;
        assert_for_seed(first_seed, outcome.rivals, >, equal_share / 2);
    }
}

/* On the long path, slow start ends with more gaps than an acknowledgement can list. */
static void a_stream_that_is_alone_fills_the_link(void **state)
{
    (void)state;
    static const struct link links[] = {{100, 11, 40 * PL_US},
                                        {100, 700, 40 * PL_US},
                                        {100, 170, 10 * PL_MS},
                                        {100, 340, 40 * PL_MS}};
    for (size_t i = 0; i < PL_COUNT(links); i++) {
        struct scenario scenario = stream_on(links[i], 8 * PL_SECOND);
        struct outcome outcome = run(&scenario, first_seed);
        uint64_t percent = 100 * outcome.contested * scenario.packet_time / scenario.stops_at;
        assert_for_seed(first_seed, percent, >=, links[i].round_trip < PL_MS ? 98 : 85);
    }
}

static void a_peer_that_computes_for_minutes_is_not_waited_for(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.requests = 600;
    scenario.budget = 20;
    scenario.replies = 50;
    scenario.computing = 10;
    scenario.pausing = 5;
    scenario.longest_busy = 600 * PL_SECOND;
    scenario.time_limit = 86400 * PL_SECOND;
    FOR_SEEDS (10) {
        struct outcome outcome = run(&scenario, seed);
        assert_for_seed(seed, outcome.time, >, 120 * PL_SECOND);
        assert_for_seed(seed, outcome.longest_wait, <=, 2 * PL_SECOND);
    }
}

static void a_cut_network_shows_as_time_waited(void **state)
{
    (void)state;
    struct scenario scenario = clean;
    scenario.cut_at = 40 * PL_US;
    scenario.time_limit = 60 * PL_SECOND;
    struct outcome outcome = simulate(&scenario, first_seed);
    assert_string_equal(outcome.failure, "messages were never delivered");
    assert_in_range(outcome.longest_wait, 58 * PL_SECOND, 61 * PL_SECOND);
    assert_in_range(outcome.counters.resent, 2 * 60, 2 * 90);
}

static size_t keep_packet(void *context, struct pl_udp_peer *peer, const struct iovec *packets,
                          size_t count)
{
    (void)peer;
    memcpy(context, packets->iov_base, packets->iov_len);
    return count;
}

static void send_one(struct pl_udp *udp, pl_rank peer)
{
    assert_non_null(pl_udp_reserve(udp, peer, PL_REQUEST_LANE, 1000));
    pl_udp_commit(udp, 1000);
    pl_udp_flush(udp, PL_MS);
}

/* Every peer has sent and received once, so buffers that stayed with peers would show. */
static void a_peer_costs_a_pointer_until_used_and_then_at_most_512_bytes(void **state)
{
    (void)state;
    enum { RANKS = 10000, PACKET = 1472 };
    _Alignas(PL_FRAME_ALIGN) char packet[PACKET];
    struct pl_udp_header *header = (struct pl_udp_header *)packet;
    size_t before = bytes_ever_allocated;
    struct pl_udp udp;
    pl_udp_init(&udp, &(struct pl_udp_config){.ranks = RANKS,
                                              .senders = RANKS - 1,
                                              .context = packet,
                                              .transmit = keep_packet,
                                              .packet_size = PACKET,
                                              .budget = LARGE_BUDGET,
                                              .ack_delay = 100 * PL_US,
                                              .max_probe_interval = PL_SECOND});
    assert_in_range((bytes_ever_allocated - before) / RANKS, 1, sizeof(void *));
    for (pl_rank peer = 1; peer < RANKS; peer++) {
        send_one(&udp, peer);
        /* The packet comes back as the peer's, and acknowledges itself. */
        header->source = peer;
        header->ack = header->sequence + 1;
        header->seen = header->serial;
        pl_udp_input(&udp, packet, header->size, false, PL_MS);
        struct pl_arrival arrival;
        assert_int_equal(pl_udp_deliver(&udp, &arrival, 1), 1);
        pl_udp_flush(&udp, PL_MS);
    }
    assert_int_equal(udp.send_pool.taken, 0);
    size_t each = (bytes_ever_allocated - before) / RANKS + sizeof(struct pl_udp_peer_info);
    print_message("%zu bytes a peer\n", each);
    assert_in_range(each, sizeof(struct pl_udp_peer), 512);
    pl_udp_destroy(&udp);
}

static struct pl_udp_config config_for(pl_rank ranks, uint32_t budget)
{
    return (struct pl_udp_config){.ranks = ranks,
                                  .senders = ranks - 1,
                                  .channels = 1,
                                  .packet_size = SMALL_PACKET,
                                  .budget = budget,
                                  .ack_delay = 100 * PL_US,
                                  .max_probe_interval = PL_SECOND};
}

static void receive_one(struct pl_udp *udp, pl_rank source, uint32_t sequence, uint64_t now)
{
    enum { SIZE = PL_UDP_BODY + PL_FRAME_SIZE };
    _Alignas(PL_FRAME_ALIGN) char packet[SIZE] = {0};
    *(struct pl_udp_header *)packet =
        (struct pl_udp_header){.source = source,
                               .sequence = sequence,
                               .serial = sequence,
                               .seen = UINT32_MAX,
                               .size = SIZE,
                               .used = SIZE,
                               .flags = PL_UDP_DATA | PL_UDP_WANTS_CREDIT,
                               .first_size = PL_FRAME_SIZE};
    pl_udp_input(udp, packet, SIZE, false, now);
    for (struct pl_arrival arrival; pl_udp_deliver(udp, &arrival, 1) > 0;)
        continue;
}

/* Each in turn borrows credit, spends it behind a lost packet, and stops until the loan ends. */
static void peers_that_stop_behind_a_gap_hold_bounded_memory(void **state)
{
    (void)state;
    enum { RANKS = 50 };
    struct pl_udp udp;
    struct pl_udp_config config = config_for(RANKS, LARGE_BUDGET);
    pl_udp_init(&udp, &config);
    for (pl_rank peer = 1; peer < RANKS; peer++) {
        uint64_t now = peer * PL_SECOND;
        pl_udp_expire(&udp, now);
        receive_one(&udp, peer, 0, now);
        assert_int_equal(udp.peers[peer]->in.delivered, 1);
        assert_int_equal(udp.peers[peer]->in.loan, udp.lendable);
        for (uint32_t sequence = 2; sequence <= udp.base_credit + udp.lendable; sequence++)
            receive_one(&udp, peer, sequence, now);
    }
    assert_in_range(udp.receive_pool.taken, LARGE_BUDGET, 3 * LARGE_BUDGET);
    pl_udp_destroy(&udp);
}

enum { CROWD = 8 };

struct slow_socket {
    size_t room, taken[CROWD];
};

static size_t take_what_fits(void *context, struct pl_udp_peer *peer, const struct iovec *packets,
                             size_t count)
{
    (void)packets;
    struct slow_socket *sock = context;
    count = PL_MIN(count, sock->room);
    sock->room -= count;
    sock->taken[peer->rank] += count;
    return count;
}

static void ignore_silence(void *context, pl_rank peer, uint64_t waited)
{
    (void)context, (void)peer, (void)waited;
}

static void peers_take_turns_at_a_full_socket(void **state)
{
    (void)state;
    enum { QUEUED = 16, TURNS = 3 };
    struct slow_socket sock = {0};
    struct pl_udp udp;
    struct pl_udp_config config = config_for(CROWD, LARGE_BUDGET);
    config.context = &sock;
    config.transmit = take_what_fits;
    config.unanswered = ignore_silence;
    pl_udp_init(&udp, &config);
    for (unsigned i = 0; i < CROWD * QUEUED; i++) {
        assert_non_null(pl_udp_reserve(&udp, i % CROWD, PL_REQUEST_LANE, SMALL_PACKET / 2));
        pl_udp_commit(&udp, SMALL_PACKET / 2);
    }
    pl_udp_flush(&udp, 0);
    for (unsigned tick = 1; tick <= CROWD * TURNS; tick++) {
        pl_udp_expire(&udp, tick * config.ack_delay);
        sock.room = 1;
        pl_udp_flush(&udp, tick * config.ack_delay);
    }
    for (pl_rank peer = 0; peer < CROWD; peer++)
        assert_int_equal(sock.taken[peer], TURNS);
    pl_udp_destroy(&udp);
}

static void a_flush_of_answers_leaves_the_other_peers_due(void **state)
{
    (void)state;
    struct slow_socket sock = {.room = SIZE_MAX};
    struct pl_udp udp;
    struct pl_udp_config config = config_for(CROWD, LARGE_BUDGET);
    config.context = &sock;
    config.transmit = take_what_fits;
    pl_udp_init(&udp, &config);
    for (pl_rank peer = 0; peer < CROWD; peer++) {
        assert_non_null(pl_udp_reserve(&udp, peer, PL_REQUEST_LANE, 1));
        pl_udp_commit(&udp, 1);
        udp.cursor.peer->answered = peer % 3 == 0;
    }
    pl_udp_pause(&udp, 1, false); /* which is urgent news */
    pl_udp_flush_answers(&udp, PL_US);
    for (pl_rank peer = 0; peer < CROWD; peer++)
        assert_int_equal(sock.taken[peer], peer % 3 == 0 || peer == 1);
    pl_udp_flush(&udp, PL_US);
    for (pl_rank peer = 0; peer < CROWD; peer++)
        assert_int_equal(sock.taken[peer], 1);
    pl_udp_destroy(&udp);
}

static void acknowledge(struct pl_udp *udp, uint32_t ack, uint32_t seen, uint64_t now)
{
    enum { SIZE = PL_UDP_BODY + PL_FRAME_SIZE };
    _Alignas(PL_FRAME_ALIGN) char packet[SIZE] = {0};
    *(struct pl_udp_header *)packet = (struct pl_udp_header){.source = 1,
                                                             .serial = seen,
                                                             .ack = ack,
                                                             .seen = seen,
                                                             .credit = 1,
                                                             .size = SIZE,
                                                             .used = PL_UDP_BODY};
    pl_udp_input(udp, packet, SIZE, false, now);
    pl_udp_flush(udp, now);
}

static void a_second_copy_that_arrives_after_a_probe_is_no_reordering(void **state)
{
    (void)state;
    struct slow_socket sock = {.room = SIZE_MAX};
    struct pl_udp udp;
    struct pl_udp_config config = config_for(2, LARGE_BUDGET);
    config.context = &sock;
    config.transmit = take_what_fits;
    config.unanswered = ignore_silence;
    pl_udp_init(&udp, &config);
    assert_non_null(pl_udp_reserve(&udp, 1, PL_REQUEST_LANE, 1));
    pl_udp_commit(&udp, 1);
    pl_udp_flush(&udp, PL_MS);
    const struct pl_udp_outbound *out = &udp.peers[1]->out;
    uint32_t first_window = out->path.window;

    acknowledge(&udp, 0, 0, 2 * PL_MS); /* serial 0 came, but was not kept; the copy is serial 1 */
    pl_udp_expire(&udp, PL_SECOND);     /* the probe is serial 2 */
    assert_int_equal(udp.counters.resent, 2);
    acknowledge(&udp, 1, 1, PL_SECOND);
    assert_int_equal(udp.send_pool.taken, 0);
    assert_int_equal(out->reordering, 1);
    assert_in_range(out->path.window, 1, first_window - 1);
    pl_udp_destroy(&udp);
}

/* Two ranks, and a wire that holds the last packet of each. */
struct end {
    struct pl_udp udp;
    size_t count, size; /* of the last transmit, and of its last packet */
    _Alignas(PL_FRAME_ALIGN) char packet[FULL_PACKET];
};

static size_t put_on_wire(void *context, struct pl_udp_peer *peer, const struct iovec *packets,
                          size_t count)
{
    (void)peer;
    struct end *end = context;
    end->count = count;
    end->size = packets[count - 1].iov_len;
    memcpy(end->packet, packets[count - 1].iov_base, end->size);
    return count;
}

static int open_ends(void **state)
{
    static struct end ends[2];
    struct pl_udp_config config = config_for(2, LARGE_BUDGET);
    config.packet_size = FULL_PACKET;
    config.transmit = put_on_wire;
    config.unanswered = ignore_silence;
    for (config.rank = 0; config.rank < 2; config.rank++) {
        config.context = &ends[config.rank];
        pl_udp_init(&ends[config.rank].udp, &config);
    }
    *state = ends;
    return 0;
}

static int close_ends(void **state)
{
    struct end *ends = *state;
    pl_udp_destroy(&ends[0].udp);
    pl_udp_destroy(&ends[1].udp);
    return 0;
}

static struct pl_udp_outbound *outbound_of(struct end *end)
{
    return &pl_udp_peer(&end->udp, !end->udp.config.rank)->out;
}

static enum pl_udp_commitment commit_at(struct end *end, size_t size)
{
    assert_non_null(pl_udp_reserve(&end->udp, !end->udp.config.rank, PL_REQUEST_LANE, size));
    return pl_udp_commit(&end->udp, size);
}

static void speak(struct end *end, uint64_t now)
{
    commit_at(end, 1);
    pl_udp_flush(&end->udp, now);
}

static void pass(struct end *from, struct end *to, uint64_t now)
{
    pl_udp_input(&to->udp, from->packet, from->size, false, now);
    for (struct pl_arrival arrival; pl_udp_deliver(&to->udp, &arrival, 1) > 0;)
        continue;
    pl_udp_flush(&to->udp, now);
}

/* Sends a message whose acknowledgement only a probe brings, and returns how long that waited. */
static uint64_t time_to_probe(struct end *ends, bool lost, uint64_t *now)
{
    uint64_t start = *now += PL_MS;
    speak(&ends[0], start);
    if (!lost)
        pass(&ends[0], &ends[1], start);
    uint64_t probed = outbound_of(&ends[0])->probe_at;
    pl_udp_expire(&ends[0].udp, probed);
    pass(&ends[0], &ends[1], probed);
    pass(&ends[1], &ends[0], *now = probed + PL_US);
    assert_int_equal(ends[0].udp.send_pool.taken, 0);
    return probed - start;
}

static void a_loss_brings_a_few_early_probes_and_a_late_answer_none(void **state)
{
    enum { EARLY = 4 };
    struct end *ends = *state;
    const uint64_t delay = ends->udp.config.ack_delay;
    uint64_t now = 0;
    for (int i = 0; i < 3; i++)
        assert_in_range(time_to_probe(ends, false, &now), 2 * delay, PL_MS);
    assert_in_range(time_to_probe(ends, true, &now), 2 * delay, PL_MS);
    for (int i = 0; i < 2 * EARLY; i++)
        assert_in_range(time_to_probe(ends, true, &now), PL_US, delay / 4);
    for (int i = 0; i < EARLY; i++)
        assert_in_range(time_to_probe(ends, false, &now), PL_US, delay / 4);
    assert_in_range(time_to_probe(ends, false, &now), 2 * delay, PL_MS);
}

/* As in a run of barriers, each rank's message crosses the other's. */
static void an_exchange_in_a_small_window_needs_no_acknowledgements(void **state)
{
    struct end *ends = *state;
    for (int i = 0; i < 2; i++)
        outbound_of(&ends[i])->path.window = outbound_of(&ends[i])->path.goal = 4;
    for (uint64_t now = PL_US; now < 20 * PL_US; now += PL_US) {
        speak(&ends[0], now);
        speak(&ends[1], now);
        pass(&ends[0], &ends[1], now);
        pass(&ends[1], &ends[0], now);
    }
    assert_int_equal(ends[0].udp.counters.received, 19);
    assert_int_equal(ends[0].udp.counters.acks + ends[1].udp.counters.acks, 0);
}

static void a_batch_of_shorter_packets_holds_more_of_them(void **state)
{
    enum { PACKET = 1104 };
    struct end *end = *state;
    outbound_of(end)->path.window = PL_UDP_MAX_CREDIT;
    while (commit_at(end, PACKET - PL_UDP_BODY) != PL_UDP_FILLED_BATCH)
        continue;
    pl_udp_send_batches(&end->udp, end->udp.cursor.peer, PL_US);
    assert_int_equal(end->count, PL_UDP_BATCH_BYTES / PACKET);
}

static void a_run_fills_the_open_packet_and_heeds_a_pause(void **state)
{
    static const char data[FULL_PACKET];
    struct end *end = *state;
    struct pl_run run = {.data = data, .size = sizeof data};
    commit_at(end, 1);
    outbound_of(end)->paused = true;
    pl_udp_commit_run(&end->udp, 1, PL_REQUEST_LANE, &run);
    assert_int_equal(run.size, sizeof data);
    pl_udp_commit_run(&end->udp, 1, PL_REPLY_LANE, &run);
    assert_int_equal(run.size, 0);
    assert_int_equal(outbound_of(end)->waiting, 2);
    assert_int_equal(outbound_of(end)->unsent->used, FULL_PACKET);
}

#define WITH_ENDS(test) cmocka_unit_test_setup_teardown(test, open_ends, close_ends)

static void buffers_are_neighbours_in_whatever_order_they_came_back(void **state)
{
    (void)state;
    enum { COUNT = 3 * PL_UDP_SLAB_PACKETS, COPRIME_STEP = 37 };
    struct pl_udp_pool pool = {.packet_size = SMALL_PACKET};
    struct pl_udp_packet *packets[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        packets[i] = pl_udp_pool_take(&pool);
        if (i % PL_UDP_SLAB_PACKETS > 0)
            assert_ptr_equal(packets[i]->buffer, packets[i - 1]->buffer + SMALL_PACKET);
    }
    for (size_t i = 0; i < COUNT; i++)
        pl_udp_pool_give(&pool, packets[i * COPRIME_STEP % COUNT]);
    for (size_t i = 0; i < COUNT; i++) {
        assert_ptr_equal(pl_udp_pool_peek(&pool), packets[i]);
        assert_ptr_equal(pl_udp_pool_take(&pool), packets[i]);
    }
    pl_udp_pool_destroy(&pool);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        first_seed = strtoull(argv[1], NULL, 10);
    if (argc > 2)
        schedules = strtoull(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_schedule_delivers_everything_once_and_in_order),
        cmocka_unit_test(a_clean_path_needs_no_second_copy_and_few_acknowledgements),
        cmocka_unit_test(a_channel_that_opens_on_demand_needs_no_second_copy),
        cmocka_unit_test(more_channels_divide_a_bounded_budget),
        cmocka_unit_test(only_what_is_lost_is_sent_again),
        cmocka_unit_test(a_50_ms_path_fills_up),
        cmocka_unit_test(credit_keeps_senders_within_a_small_socket),
        cmocka_unit_test(two_hundred_senders_keep_one_link_busy),
        cmocka_unit_test(the_window_follows_a_slow_link),
        cmocka_unit_test(a_cubic_flow_and_a_stream_each_keep_a_third),
        cmocka_unit_test(several_streams_leave_a_cubic_flow_half_an_equal_share),
        cmocka_unit_test(a_stream_that_is_alone_fills_the_link),
        cmocka_unit_test(a_peer_that_computes_for_minutes_is_not_waited_for),
        cmocka_unit_test(a_cut_network_shows_as_time_waited),
        cmocka_unit_test(a_peer_costs_a_pointer_until_used_and_then_at_most_512_bytes),
        cmocka_unit_test(peers_that_stop_behind_a_gap_hold_bounded_memory),
        cmocka_unit_test(peers_take_turns_at_a_full_socket),
        cmocka_unit_test(a_flush_of_answers_leaves_the_other_peers_due),
        cmocka_unit_test(a_second_copy_that_arrives_after_a_probe_is_no_reordering),
        WITH_ENDS(a_loss_brings_a_few_early_probes_and_a_late_answer_none),
        WITH_ENDS(an_exchange_in_a_small_window_needs_no_acknowledgements),
        WITH_ENDS(a_batch_of_shorter_packets_holds_more_of_them),
        WITH_ENDS(a_run_fills_the_open_packet_and_heeds_a_pause),
        cmocka_unit_test(buffers_are_neighbours_in_whatever_order_they_came_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
