/* Ranks with several ports: striping, and the order that it must keep. */
#include "fake.h"

#include <errno.h>

enum { KIB = 1 << 10, MIB = 1 << 20, SEGMENT = 2 * MIB, RANKS = 3 };

static _Alignas(8) uint8_t segments[RANKS][SEGMENT], heap[SEGMENT];
static struct pl_region regions[RANKS];
static size_t unfinished, messages;

/* Each device is on the network that its digit names. */
static void add_devices(const char *networks, const char *rails)
{
    static const char *const names[FAKE_DEVICES] = {"a", "b", "c", "d"};
    for (size_t i = 0; networks[i]; i++)
        fake_add_device(names[i], IB)->ports[0].network = (unsigned char)networks[i];
    fake_set(PL_IBV_RAILS, rails);
    unfinished = messages = 0;
}

static void start(void)
{
    fake_start(RANKS);
    for (pl_rank rank = RANKS; rank-- > 0;) {
        fake_become(rank);
        memset(segments[rank], 0, SEGMENT);
        assert_true(pl_conduit_ibv.register_memory(segments[rank], SEGMENT, &regions[rank]));
    }
}

static void fill(uint8_t *memory, size_t size)
{
    uint32_t seed = fake_random(1 << 30);
    for (size_t i = 0; i < size; i++)
        memory[i] = (uint8_t)(1 + (seed + i) % 251);
}

static void poll_here(void)
{
    struct pl_arrival arrival;
    if (!OPS->poll(HERE, &arrival, 1))
        return;
    messages += arrival.size > 0;
    if (!arrival.size) {
        assert_ptr_equal(arrival.data, &unfinished);
        assert_true(unfinished-- > 0);
    }
}

/* The other ranks do not poll, and the rails run at uneven speeds. */
static void step(int *steps_left)
{
    pl_rank self = pl_job.rank;
    assert_true(--*steps_left > 0);
    for (pl_rank rank = 0; rank < RANKS; rank++) {
        fake_become(rank);
        if (rank != self)
            fake_tend();
    }
    fake_become(self);
    fake_run(30);
    fake.now += PL_MS;
    poll_here();
}

static struct pl_transfer transfer_of(pl_rank peer, uint8_t *local, size_t offset, size_t size)
{
    bool in_segment = (uintptr_t)local - (uintptr_t)segments[pl_job.rank] < SEGMENT;
    return (struct pl_transfer){.peer = peer,
                                .local = local,
                                .remote = (uintptr_t)segments[peer] + offset,
                                .key = regions[peer].key,
                                .size = size,
                                .cookie = &unfinished,
                                .local_region = in_segment ? &regions[pl_job.rank] : NULL};
}

static void begin(bool put, struct pl_transfer rest)
{
    for (int steps_left = 5000; rest.size > 0;) {
        size_t taken = put ? OPS->put(HERE, &rest) : OPS->get(HERE, &rest);
        if (!taken)
            step(&steps_left);
        if (rest.copy)
            memset(rest.local, 0, taken);
        unfinished += taken > 0;
        rest.local = (char *)rest.local + taken;
        rest.remote += taken;
        rest.size -= taken;
    }
}

static void finish(void)
{
    for (int steps_left = 5000; unfinished;)
        step(&steps_left);
}

/* Puts and gets back. Returns how many of the peer's rails took an even share, as the rest must
 * have taken nothing. */
static unsigned rails_crossed(pl_rank peer, uint8_t *local, size_t size)
{
    static uint8_t expected[SEGMENT];
    pl_rank self = pl_job.rank;
    fill(expected, size);
    memcpy(local, expected, size);
    memset(segments[peer], 0, size + 4);
    begin(true, transfer_of(peer, local, 3, size));
    finish();
    assert_int_equal(memcmp(segments[peer] + 3, expected, size), 0);
    assert_int_equal(segments[peer][2] | segments[peer][3 + size], 0);
    memset(local, 0, size + 1);
    segments[peer][3 + size] = 1;
    begin(false, transfer_of(peer, local, 3, size));
    finish();
    assert_int_equal(memcmp(local, expected, size), 0);
    assert_int_equal(local[size], 0);

    unsigned crossed = 0;
    fake_become(peer);
    for (unsigned rail = 0; rail < pl_ibv.rail_count; rail++)
        crossed += CONTEXT_OF(rail)->served > 0;
    for (unsigned rail = 0; rail < pl_ibv.rail_count; rail++) {
        size_t served = CONTEXT_OF(rail)->served * crossed / 2;
        assert_true(!served || (served > size * 9 / 10 && served < size * 11 / 10));
        CONTEXT_OF(rail)->served = 0;
    }
    fake_become(self);
    return crossed;
}

TEST(one_rail_is_the_default)
{
    add_devices("00", NULL);
    start();
    assert_int_equal(rails_crossed(1, segments[0], MIB), 1);
    assert_int_equal(fake.contexts, RANKS);
}

TEST(larger_transfers_cross_more_rails)
{
    add_devices("0000", "4");
    start();
    assert_int_equal(fake_limits.ordering, PL_ALL_ORDERED);
    assert_int_equal(rails_crossed(1, segments[0], 512 * KIB - 1), 1);
    assert_int_equal(fake.reliable_qps, 2);
    assert_int_equal(rails_crossed(1, segments[0] + 1, 512 * KIB), 2);
    assert_int_equal(rails_crossed(1, segments[0], 768 * KIB + 5), 3);
    assert_int_equal(rails_crossed(1, segments[0], SEGMENT - 9), 4);
    read_text(pl_conduit_ibv.report);
    assert_said("also c port 1.* 6 striped");
}

TEST(other_memory_is_striped_if_it_can_be_registered)
{
    add_devices("00", "2");
    start();
    int registered = fake.regions;
    assert_int_equal(rails_crossed(1, heap, MIB - 1), 1);
    assert_int_equal(rails_crossed(1, heap, MIB), 2);
    fake.successes = 1;
    fake_fail("ibv_reg_mr", EFAULT, 1000);
    assert_int_equal(rails_crossed(1, heap, MIB), 1);
    assert_int_equal(fake.regions, registered);
}

TEST(a_source_that_must_be_free_at_once_is_copied)
{
    add_devices("00", "2");
    start();
    fill(heap, MIB);
    struct pl_transfer put = transfer_of(1, memcpy(segments[0], heap, MIB), 0, MIB);
    put.copy = true;
    begin(true, put);
    finish();
    assert_int_equal(memcmp(segments[1], heap, MIB), 0);
}

TEST(rails_may_be_separate_networks)
{
    add_devices("0102", "4");
    fake.ranks_per_host = RANKS;
    fake.datagram_loss = 30;
    start();
    assert_int_equal(rails_crossed(1, segments[0], MIB), 4);
    fake.channel = 1;
    assert_non_null(OPS->open(1));
    assert_int_equal(rails_crossed(2, segments[0], MIB), 4);
}

static void give_rank_1_one_rail(pl_rank rank)
{
    fake_set(PL_IBV_RAILS, (const char *[]){"3", "1", "2"}[rank]);
}

TEST(two_ranks_use_the_rails_that_both_have)
{
    add_devices("000", NULL);
    fake.before_open = give_rank_1_one_rail;
    start();
    assert_int_equal(rails_crossed(1, segments[0], MIB), 1);
    assert_int_equal(rails_crossed(2, segments[0], MIB), 2);
    fake_become(1);
    assert_int_equal(rails_crossed(0, segments[1], MIB), 1);
    fake_become(2);
    assert_int_equal(rails_crossed(0, segments[2], MIB), 2);
}

static void move_second_port_of_rank_1(pl_rank rank)
{
    fake.devices[1].ports[0].network = rank == 1 ? '2' : '1';
}

TEST(rails_that_are_known_to_differ_are_not_paired)
{
    add_devices("11", "2");
    fake.before_open = move_second_port_of_rank_1;
    start();
    assert_int_equal(rails_crossed(1, segments[0], MIB), 1);
    assert_int_equal(rails_crossed(2, segments[0], MIB), 2);
}

TEST(a_rail_that_does_not_reach_its_partner_is_named)
{
    add_devices("01", "2");
    fake.before_open = move_second_port_of_rank_1;
    fake_set(PL_IBV_TIMEOUT, "1");
    start();
    assert_fatal(begin(true, transfer_of(1, segments[0], 0, MIB)),
                 "cannot connect to rank 1 .* through b port 1.*lower PLENUM_IBV_RAILS");
}

TEST(warns_of_too_few_ports)
{
    add_devices("00", "3");
    start();
    assert_said("PLENUM_IBV_RAILS=3, but this rank finds only 2");
    assert_int_equal(rails_crossed(1, segments[0], MIB), 2);
}

/* Small and striped puts overlap, and a message follows. Its arrival must find the last data. */
TEST(puts_and_messages_keep_their_order)
{
    static uint8_t expected[MIB];
    add_devices("00", "2");
    fake.late_writes = true;
    start();
    memset(expected, 0, sizeof expected);
    fill(segments[0], SEGMENT);
    for (size_t round = 0; round < 30; round++) {
        for (unsigned puts = 1 + fake_random(3); puts > 0; puts--) {
            size_t size =
                fake_random(2) ? 512 * KIB + fake_random(256 * KIB) : 1 + fake_random(9000);
            size_t offset = fake_random(MIB - size);
            uint8_t *source = segments[0] + fake_random(MIB);
            memcpy(expected + offset, source, size);
            begin(true, transfer_of(1, source, offset, size));
        }
        int steps_left = 5000;
        while (!OPS->reserve(HERE, 1, round % PL_LANES, 1))
            step(&steps_left);
        OPS->commit(HERE, 1, false);
        fake_become(1);
        for (; messages == round; poll_here()) {
            assert_true(--steps_left > 0);
            fake_run(10);
        }
        assert_int_equal(memcmp(segments[1], expected, MIB), 0);
        fake_become(0);
    }
    finish();
    assert_true(HERE->counts.striped > 15);
}

TEST(a_striped_transfer_holds_up_no_other_peer_and_ends_without_a_poll)
{
    add_devices("00", "2");
    start();
    fake_connect(0, 2);
    fill(segments[0], MIB);
    begin(true, transfer_of(1, segments[0], 0, MIB));
    assert_null(OPS->reserve(HERE, 1, PL_REPLY_LANE, 1));
    assert_non_null(OPS->reserve(HERE, 2, PL_REPLY_LANE, 1));
    OPS->commit(HERE, 0, false);
    /* The keys ring the alarm, and then the second rail alone. */
    struct pl_alarm alarm = OPS->tend(HERE);
    for (int i = 0; i < 2; i++) {
        assert_false(rings(alarm));
        fake_run(100);
        assert_true(rings(alarm));
        alarm = OPS->tend(HERE);
    }
    assert_int_equal(memcmp(segments[1], segments[0], MIB), 0);
    assert_non_null(OPS->reserve(HERE, 1, PL_REPLY_LANE, 1));
    OPS->commit(HERE, 0, false);
    assert_int_equal(OPS->arm(HERE).deadline, 0);
    poll_here();
    assert_int_equal(unfinished, 0);
}

TEST(stripes_fit_small_devices)
{
    add_devices("00", "2");
    for (int i = 0; i < 2; i++) {
        fake.devices[i].attributes.max_qp_wr = 2;
        fake.devices[i].attributes.max_cqe = 16;
        fake.devices[i].ports[0].attributes.max_msg_sz = 600 * KIB;
    }
    start();
    for (pl_rank peer = 0; peer < RANKS; peer++) {
        begin(true, transfer_of(peer, segments[0], MIB, 512 * KIB));
        finish();
    }
    fill(segments[0], SEGMENT);
    /* With the small put, two stripes would overrun the completions that the receives leave. */
    begin(true, transfer_of(0, segments[0], 0, 1));
    for (size_t part = 0; part < 4; part++) {
        size_t offset = part / 2 * MIB;
        begin(true, transfer_of(1 + part % 2, segments[0] + offset, offset, MIB / 2));
        assert_in_range(HERE->signalled, 1, HERE->max.signals);
    }
    for (size_t part = 0; part < 4; part++) {
        size_t offset = part / 2 * MIB;
        begin(true, transfer_of(1 + part % 2, segments[0] + offset, offset, MIB));
    }
    finish();
    assert_int_equal(HERE->counts.striped, RANKS + 8);
    assert_int_equal(memcmp(segments[1], segments[0], SEGMENT), 0);
    assert_int_equal(memcmp(segments[2], segments[0], SEGMENT), 0);
}

TEST(only_the_first_rail_serves_atomics)
{
    add_devices("00", "2");
    start();
    const struct pl_ibv_region *own = regions[0].handle;
    for (unsigned rail = 0; rail < 2; rail++)
        assert_int_equal(fake_is_registered(pl_ibv.rails[rail].pd, own->registered[rail]->rkey,
                                            (uintptr_t)segments[0], 8, IBV_ACCESS_REMOTE_ATOMIC),
                         rail == 0);
    fake_connect(0, 1);
    assert_true(OPS->atomic(HERE, &(struct pl_atomic){.peer = 1,
                                                      .remote = (uintptr_t)segments[1],
                                                      .key = regions[1].key,
                                                      .op = PL_FETCH_ADD,
                                                      .operand = 7,
                                                      .cookie = &unfinished}));
    unfinished++;
    finish();
    assert_int_equal(*(uint64_t *)segments[1], 7);
}

TEST(a_region_that_finds_the_directory_full_keeps_to_one_rail)
{
    struct pl_region first = {0};
    add_devices("00", "2");
    start();
    fake_become(1);
    for (int count = 0; regions[1].key >> 32; count++) {
        assert_in_range(count, 0, 1000);
        first = count ? first : regions[1];
        assert_true(pl_conduit_ibv.register_memory(segments[1], SEGMENT, &regions[1]));
    }
    fake_become(0);
    assert_int_equal(rails_crossed(1, segments[0], MIB), 1);
    fake_become(1);
    pl_conduit_ibv.deregister_memory(&first);
    assert_true(pl_conduit_ibv.register_memory(segments[1], SEGMENT, &regions[1]));
    fake_become(0);
    assert_int_equal(rails_crossed(1, segments[0], MIB), 2);
}

TEST(paging_needs_every_rail_and_is_striped)
{
    const struct ibv_odp_caps paging = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                                        {IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ, 0, 0}};
    add_devices("01", "2");
    fake.devices[0].paging = paging;
    fake_start(RANKS);
    assert_int_equal(fake_limits.paging, PL_PINS_ONLY);

    fake_reset(NULL);
    add_devices("01", "2");
    fake.devices[0].paging = fake.devices[1].paging = paging;
    fake_start(RANKS);
    assert_int_equal(fake_limits.paging, PL_PAGES_ALL);
    for (pl_rank rank = 2; rank-- > 0;) {
        fake_become(rank);
        assert_true(pl_conduit_ibv.register_on_demand(NULL, SIZE_MAX, &regions[rank]));
    }
    assert_int_equal(rails_crossed(1, segments[0], 600 * KIB), 2);
}

TEST(the_largest_segment_fits_the_locked_limit_on_all_rails)
{
    add_devices("00", "2");
    fake.locked_limit = 7 * (rlim_t)MIB;
    fake.locks_queues = true;
    fake_start(RANKS);
    assert_in_range(fake.segment_limit, 3 * MIB / 2, SEGMENT);
    for (pl_rank rank = RANKS; rank-- > 0;) {
        fake_become(rank);
        assert_true(
            pl_conduit_ibv.register_memory(segments[rank], fake.segment_limit, &regions[rank]));
    }
    assert_int_equal(rails_crossed(1, segments[0], MIB), 2);
    assert_int_equal(rails_crossed(2, segments[0], MIB), 2);
}

TEST(what_the_second_rail_refuses_leaves_nothing_on_the_first)
{
    struct pl_region region;
    add_devices("01", "2");
    start();
    int queues = fake.queues, registered = fake.regions, pairs = CONTEXT_OF(0)->queue_pairs;
    size_t bytes = pl_ibv.registered;
    fake.successes = 1;
    fake_fail("ibv_reg_mr", EFAULT, 1);
    assert_false(pl_conduit_ibv.register_memory(heap, MIB, &region));
    assert_said("b cannot register");
    fake.successes = 1;
    fake_fail("ibv_create_cq", EIO, 1);
    assert_null(OPS->open(1));
    assert_said("ibv_create_cq failed on b");
    assert_null(pl_ibv.rails[0].channels[1]);
    assert_int_equal(fake.queues, queues);
    assert_int_equal(fake.regions, registered);
    assert_int_equal(CONTEXT_OF(0)->queue_pairs, pairs);
    assert_int_equal(pl_ibv.registered, bytes);
}

TEST(faults_name_the_rail)
{
    add_devices("01", "2");
    start();
    assert_int_equal(rails_crossed(1, segments[0], MIB), 2);
    CONTEXT_OF(1)->device.ports[0].attributes.state = IBV_PORT_DOWN;
    fake_raise_event_on(1, IBV_EVENT_PORT_ERR, 1);
    fake.now = OPS->tend(HERE).deadline;
    assert_fatal(OPS->tend(HERE), "^b port 1 has been down for 60 s");

    CONTEXT_OF(1)->device.ports[0].network = '2';
    begin(true, transfer_of(1, segments[0], 0, MIB));
    assert_fatal(finish(), "retries exceeded: rank 1 .* through b port 1, which is down");
}

static void relax_rank_1(pl_rank rank)
{
    fake_set(PL_IBV_RELAXED_ORDERING, rank == 1 ? "yes" : "no");
}

/* Receive buffers stay strict, or a message could be polled before it is there. */
TEST(relaxed_ordering_is_for_segments_and_changes_the_stated_order)
{
    add_devices("00", "2");
    fake.before_open = relax_rank_1;
    fake_start(RANKS);
    assert_int_equal(fake_limits.ordering, PL_PUTS_UNORDERED);
    assert_true(pl_conduit_ibv.register_memory(segments[0], SEGMENT, &regions[0]));
    assert_int_equal(fake.relaxed_regions, 0);
    fake_become(1);
    assert_true(pl_conduit_ibv.register_memory(segments[1], SEGMENT, &regions[1]));
    assert_int_equal(fake.relaxed_regions, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENTRY(one_rail_is_the_default),
        ENTRY(larger_transfers_cross_more_rails),
        ENTRY(other_memory_is_striped_if_it_can_be_registered),
        ENTRY(a_source_that_must_be_free_at_once_is_copied),
        ENTRY(rails_may_be_separate_networks),
        ENTRY(two_ranks_use_the_rails_that_both_have),
        ENTRY(rails_that_are_known_to_differ_are_not_paired),
        ENTRY(a_rail_that_does_not_reach_its_partner_is_named),
        ENTRY(warns_of_too_few_ports),
        ENTRY(puts_and_messages_keep_their_order),
        ENTRY(a_striped_transfer_holds_up_no_other_peer_and_ends_without_a_poll),
        ENTRY(stripes_fit_small_devices),
        ENTRY(only_the_first_rail_serves_atomics),
        ENTRY(a_region_that_finds_the_directory_full_keeps_to_one_rail),
        ENTRY(paging_needs_every_rail_and_is_striped),
        ENTRY(the_largest_segment_fits_the_locked_limit_on_all_rails),
        ENTRY(what_the_second_rail_refuses_leaves_nothing_on_the_first),
        ENTRY(faults_name_the_rail),
        ENTRY(relaxed_ordering_is_for_segments_and_changes_the_stated_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
