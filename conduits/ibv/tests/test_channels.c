/* Further channels: opening them on demand, keeping them apart, and doing without them. */
#include "fake.h"

#include <errno.h>

enum { BUFFER_BYTES = 3319808 };

static void start(pl_rank size)
{
    fake_add_device("ib", IB);
    fake_start(size);
}

static void assert_no_arrival(void)
{
    struct pl_arrival arrival;
    for (int i = 0; i < 10; i++)
        assert_int_equal(OPS->poll(HERE, &arrival, 1), 0);
}

static struct pl_arrival next_arrival(void)
{
    struct pl_arrival arrival;
    for (int polls = 0; !OPS->poll(HERE, &arrival, 1); polls++)
        assert_in_range(polls, 0, 100);
    return arrival;
}

TEST(a_channel_costs_nothing_until_it_is_used)
{
    start(3);
    fake_connect(0, 1);
    assert_int_equal(fake.queues, 3 * 3);
    assert_int_equal(fake.wanted[0] | fake.wanted[1] | fake.wanted[2], 0);

    fake.channel = 2;
    fake_connect(0, 1);
    assert_int_equal(fake.wanted[1], 1 << 2);
    assert_int_equal(fake.wanted[0] | fake.wanted[2], 0);
    assert_int_equal(fake.queues, 5 * 3);
    assert_int_equal(pl_ibv.registered, 2 * BUFFER_BYTES);
    fake_become(2);
    assert_int_equal(pl_ibv.registered, BUFFER_BYTES);
}

TEST(a_hello_rings_channel_0_and_a_poll_or_a_tend_asks_for_the_channel)
{
    start(2);
    fake_become(1);
    struct pl_alarm alarm = OPS->tend(HERE);
    fake_become(0);
    assert_null(OPS->reserve(OPS->open(3), 1, PL_REQUEST_LANE, 1));
    fake_run(100);
    assert_true(rings(alarm));
    fake_become(1);
    OPS->tend(HERE);
    assert_int_equal(fake.wanted[1], 1 << 3);

    fake_become(0);
    assert_null(OPS->reserve(OPS->open(1), 1, PL_REQUEST_LANE, 1));
    fake_run(100);
    fake_become(1);
    assert_no_arrival();
    assert_int_equal(fake.wanted[1], 1 << 3 | 1 << 1);
}

TEST(a_put_reaches_a_target_that_never_polls)
{
    static char segment[8];
    struct pl_region region;
    start(2);
    fake_become(1);
    assert_true(pl_conduit_ibv.register_memory(segment, sizeof segment, &region));
    fake.channel = 1;
    fake_connect(0, 1);
    struct pl_transfer put = {.peer = 1,
                              .local = "late",
                              .remote = (uintptr_t)segment,
                              .key = region.key,
                              .size = 5,
                              .cookie = &put};
    assert_int_equal(OPS->put(HERE, &put), 5);
    fake_run(100);
    assert_string_equal(segment, "late");
    fake.channel = 0;
    assert_no_arrival();
    fake.channel = 1;
    assert_ptr_equal(next_arrival().data, &put);
}

/* Every rank starts on every other at once, in channels of its own choice. */
TEST(channels_connect_despite_lost_hellos)
{
    enum { RANKS = 3 };
    for (unsigned seed = 1; seed <= 12; seed++) {
        fake_reset(NULL);
        fake.random = seed;
        fake.datagram_loss = 35;
        fake_set(PL_IBV_RECEIVE_BUFFERS, "16");
        fake_add_device("roce", ETHERNET);
        fake_start(RANKS);
        unsigned chosen[RANKS];
        for (pl_rank rank = 0; rank < RANKS; rank++) {
            fake_become(rank);
            chosen[rank] = 1 + fake_random(pl_channel_limit - 1);
            struct pl_channel *channel = OPS->open(chosen[rank]);
            for (pl_rank peer = 0; peer < RANKS; peer++)
                assert_null(OPS->reserve(channel, peer, PL_REQUEST_LANE, 1));
        }
        for (unsigned pair = 0; pair < RANKS * RANKS; pair++) {
            pl_rank from = pair / RANKS, to = pair % RANKS;
            fake.channel = chosen[from];
            fake_connect(from, to);
            send_byte(to);
            fake_become(to);
            fake_tend();
            assert_int_equal(next_arrival().peer, from);
            for (fake.channel = 0; fake.channel < pl_channel_limit; fake.channel++)
                if (HERE)
                    assert_no_arrival();
        }
    }
}

TEST(traffic_writes_to_nothing_outside_its_channel)
{
    start(2);
    for (fake.channel = 0; fake.channel < 2; fake.channel++)
        fake_connect(0, 1);
    fake.channel = 1;
    static char shared[sizeof pl_ibv], other[sizeof(struct pl_channel)];
    memcpy(shared, &pl_ibv, sizeof shared);
    memcpy(other, pl_ibv.rails[0].channels[0], sizeof other);
    for (int i = 0; i < 5000; i++) {
        send_byte(!pl_job.rank);
        fake_become(!pl_job.rank);
        if (i % 7 == 0)
            OPS->arm(HERE);
        assert_int_equal(next_arrival().size, 1);
        assert_no_arrival();
    }
    assert_memory_equal(shared, &pl_ibv, sizeof shared);
    assert_memory_equal(other, pl_ibv.rails[0].channels[0], sizeof other);
    assert_int_equal(((uintptr_t)HERE | (uintptr_t)HERE->connections[1]) % PL_NO_SHARING, 0);
}

TEST(each_channel_has_credits_of_its_own)
{
    start(2);
    fake_connect(0, 1);
    fake.channel = 1;
    fake_connect(0, 1);
    for (int sent = 0; OPS->reserve(HERE, 1, PL_REQUEST_LANE, 1); sent++) {
        assert_in_range(sent, 0, PL_CREDIT_MAX_WINDOW);
        OPS->commit(HERE, 1, false);
    }
    read_text(pl_conduit_ibv.report);
    assert_said("channel 1: 1 connections.*waiting for rank 1 on host node1 to poll");
    assert_non_null(OPS->reserve(pl_ibv.rails[0].channels[0], 1, PL_REQUEST_LANE, 1));
}

/* Core's backlog must drain while the client computes. */
TEST(tend_takes_credits_without_a_poll)
{
    start(2);
    fake_connect(0, 1);
    while (OPS->reserve(HERE, 1, PL_REPLY_LANE, 1))
        OPS->commit(HERE, 1, false);
    fake_run(100);
    fake_become(1);
    for (unsigned i = 0; i < pl_ibv.rails[0].peers[1].first_window; i++)
        next_arrival();
    fake_tend();
    fake_run(100);
    fake_become(0);
    fake_tend();
    assert_non_null(OPS->reserve(HERE, 1, PL_REPLY_LANE, 1));
}

TEST(a_channel_that_cannot_open_leaves_nothing_behind)
{
    static const struct {
        const char *call;
        int error;
        const char *said;
    } cases[] = {
        {"ibv_reg_mr", ENOMEM, "ib cannot register 3319808 bytes"},
        {"ibv_create_comp_channel", EMFILE, "ibv_create_comp_channel failed on ib.*ulimit -n"},
        {"ibv_create_cq", ENOMEM, "ibv_create_cq failed on ib"},
        {"ibv_create_srq", ENOMEM, "ibv_create_srq failed on ib"},
        {"ibv_create_qp", ENOMEM, "ibv_create_qp failed on ib"},
    };
    start(2);
    int queues = fake.queues, regions = fake.regions;
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        fake_fail(cases[i].call, cases[i].error, 1);
        assert_null(OPS->open(1));
        assert_said("^the ibv conduit cannot open channel 1: ");
        assert_said(cases[i].said);
        assert_null(pl_ibv.rails[0].channels[1]);
        assert_int_equal(fake.queues, queues);
        assert_int_equal(fake.regions, regions);
        assert_int_equal(pl_ibv.registered, BUFFER_BYTES);
    }
    fake_connect(0, 1);
    fake.channel = 1;
    fake_connect(0, 1);
}

static void limit_rank_1(pl_rank rank)
{
    fake.locked_limit = rank == 1 ? 64 << 20 : RLIM_INFINITY;
}

TEST(one_rank_short_of_locked_memory_keeps_the_job_to_one_channel)
{
    fake.before_open = limit_rank_1;
    start(3);
    assert_int_equal(pl_channel_limit, 1);
    read_text(pl_conduit_ibv.report);
    assert_said("ulimit -l of rank 1 leaves room for no channel above 0");
}

TEST(a_job_on_shared_memory_keeps_its_channels)
{
    fake.locked_limit = 8 << 20;
    fake.one_neighbourhood = true;
    start(2);
    assert_int_equal(pl_channel_limit, 4);
}

TEST(channels_get_the_locked_memory_that_segments_cannot_use)
{
    static char segment[1 << 20];
    struct pl_region region;
    fake.host_segments = sizeof segment;
    fake.locked_limit = 13 << 20;
    start(2);
    assert_int_equal(pl_channel_limit, 3);
    assert_non_null(OPS->open(1));
    assert_non_null(OPS->open(2));
    assert_true(pl_conduit_ibv.register_memory(segment, sizeof segment, &region));
}

TEST(the_largest_segment_fits_the_locked_limit)
{
    static char segment[8 << 20];
    struct pl_region region;
    fake.locked_limit = sizeof segment;
    start(2);
    assert_in_range(fake.segment_limit, (sizeof segment - BUFFER_BYTES) * 9 / 10, sizeof segment);
    assert_true(pl_conduit_ibv.register_memory(segment, fake.segment_limit, &region));

    fake_reset(NULL);
    fake.locked_limit = sizeof segment;
    fake.lock_exempt = true;
    start(2);
    assert_int_equal(fake.segment_limit, SIZE_MAX);
    assert_int_equal(pl_channel_limit, 4);
}

/* Its queues are locked too, also those of connections that come after the segment. */
static void use_largest_segment(pl_rank size, rlim_t limit, size_t locked_by_others)
{
    static char segment[8 << 20];
    struct pl_region region;
    fake_reset(NULL);
    fake.locked_limit = limit;
    fake.locked_by_others = locked_by_others;
    fake.locks_queues = true;
    start(size);
    assert_in_range(fake.segment_limit, 1 << 19, sizeof segment);
    assert_true(pl_conduit_ibv.register_memory(segment, fake.segment_limit, &region));
    for (pl_rank peer = 0; peer < PL_MIN(size, 16); peer++)
        fake_connect(0, peer);
}

TEST(the_largest_segment_leaves_room_for_queues_and_other_libraries)
{
    use_largest_segment(2, 5 << 20, 0);
    use_largest_segment(20, 8 << 20, 0);
    use_largest_segment(2, 8 << 20, 3 << 20);
}

TEST(the_largest_segment_fits_one_region)
{
    fake_add_device("ib", IB)->attributes.max_mr_size = 1 << 30;
    fake_start(2);
    assert_int_equal(fake.segment_limit, 1 << 30);
}

TEST(the_largest_segment_leaves_room_for_each_connections_receive_buffers)
{
    static char segment[8 << 20];
    struct pl_region region;
    fake.locked_limit = sizeof segment;
    fake.locks_queues = true;
    fake_add_device("e810", ETHERNET)->attributes.max_srq = 0;
    fake_start(16);
    assert_true(pl_conduit_ibv.register_memory(segment, fake.segment_limit, &region));
    for (pl_rank peer = 0; peer < 16; peer++)
        fake_connect(0, peer);
    fake.locks_queues = false;
    fake_become(1);
    fake.locked_limit = fake_locked();
    assert_fatal(pl_ibv_connect(HERE, 2), "receive buffers for rank 2: e810 needs .*ulimit -l");
}

TEST(send_queues_keep_to_their_memory)
{
    fake_set(PL_IBV_QUEUE_MEMORY, "2MB");
    start(FAKE_RANKS);
    for (pl_rank peer = 0; peer < FAKE_RANKS - 1; peer++)
        fake_connect(0, peer);
    size_t entries = 0;
    assert_reaches(0, FAKE_RANKS - 1);
    fake_become(0);
    for (pl_rank peer = 0; peer < FAKE_RANKS; peer++)
        entries += HERE->connections[peer]->depth;
    /* Each peer has one connection, of the full depth. */
    assert_int_equal(fake.send_entries, entries + (size_t)128 * (FAKE_RANKS - 1));
    assert_in_range(entries * PL_IBV_SEND_ENTRY_BYTES, 15 << 17, 2 << 20);
    assert_int_equal(entries, pl_ibv_most_send_entries(pl_ibv.rails));
    assert_int_equal(HERE->connections[0]->depth, 128);
    assert_int_equal(HERE->connections[FAKE_RANKS - 1]->depth, 16);
}

TEST(send_queues_shrink_only_in_a_large_job)
{
    static const struct {
        pl_rank ranks;
        size_t kib;
    } cases[] = {{2, 128}, {256, 16 << 10}, {1024, 16 << 10}, {4096, 24 << 10}, {65536, 264 << 10}};
    start(1);
    fake.started = false;
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        pl_job.size = cases[i].ranks;
        pl_ibv_choose_sizes(pl_ibv.rails);
        size_t kib = pl_ibv_most_send_entries(pl_ibv.rails) * PL_IBV_SEND_ENTRY_BYTES >> 10;
        assert_in_range(kib, cases[i].kib - 63, cases[i].kib);
        const struct pl_ibv_rail *rail = pl_ibv.rails;
        assert_true(rail->wanted.lesser_depth == 128 || rail->wanted.deep_connections >= 128);
    }
}

TEST(channels_keep_to_the_devices_queue_pairs)
{
    fake.ranks_per_host = 4;
    fake_add_device("ib", IB)->attributes.max_qp = 4 * (8 + 1) * 3 - 1;
    fake_start(8);
    assert_int_equal(pl_channel_limit, 2);
    for (fake.channel = 0; fake.channel < 2; fake.channel++)
        for (pl_rank peer = 0; peer < 8; peer++)
            fake_connect(0, peer);
    read_text(pl_conduit_ibv.report);
    assert_said("max_qp of rank 0 leaves room for no channel above 1");
}

TEST(says_when_the_queue_pairs_run_out)
{
    fake.ranks_per_host = 4;
    fake_add_device("ib", IB)->attributes.max_qp = 16;
    fake_start(8);
    assert_int_equal(pl_channel_limit, 1);
    for (pl_rank peer = 1; peer <= 3; peer++)
        assert_reaches(0, peer);
    assert_fatal(fake_connect(0, 4),
                 "ibv_create_qp failed on ib: .* has 16 queue pairs .max_qp. for "
                 "the 4 ranks of this host, and this rank holds 4: .* Start fewer ranks");
}

TEST(a_later_channel_obeys_its_own_grants)
{
    start(2);
    for (pl_rank rank = 0; rank < 2; rank++) {
        fake_become(rank);
        OPEN_DEVICE->grants.shared_receives = 9;
        OPEN_DEVICE->grants.receives = 2;
    }
    fake.channel = 1;
    fake_connect(0, 1);
    assert_int_equal(HERE->credits.first_window, pl_ibv.rails[0].peers[0].first_window);
    for (int i = 0; i < 100; i++) {
        fake_become(0);
        fake_tend();
        send_byte(1);
        fake_become(1);
        next_arrival();
        fake_tend();
        fake_run(100);
    }
}

TEST(channel_0_watches_the_port_for_all)
{
    start(2);
    fake.channel = 1;
    fake_connect(0, 1);
    ((struct fake_context *)pl_ibv.rails[0].port.context)->device.ports[0].attributes.state =
        IBV_PORT_DOWN;
    fake_raise_event(IBV_EVENT_PORT_ERR, 1);
    assert_int_equal(OPS->tend(HERE).deadline, PL_NEVER);
    fake.channel = 0;
    fake.now = OPS->tend(HERE).deadline;
    assert_fatal(OPS->tend(HERE), "ib port 1 has been down");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENTRY(a_channel_costs_nothing_until_it_is_used),
        ENTRY(a_hello_rings_channel_0_and_a_poll_or_a_tend_asks_for_the_channel),
        ENTRY(a_put_reaches_a_target_that_never_polls),
        ENTRY(channels_connect_despite_lost_hellos),
        ENTRY(traffic_writes_to_nothing_outside_its_channel),
        ENTRY(each_channel_has_credits_of_its_own),
        ENTRY(tend_takes_credits_without_a_poll),
        ENTRY(a_channel_that_cannot_open_leaves_nothing_behind),
        ENTRY(one_rank_short_of_locked_memory_keeps_the_job_to_one_channel),
        ENTRY(a_job_on_shared_memory_keeps_its_channels),
        ENTRY(channels_get_the_locked_memory_that_segments_cannot_use),
        ENTRY(the_largest_segment_fits_the_locked_limit),
        ENTRY(the_largest_segment_leaves_room_for_queues_and_other_libraries),
        ENTRY(the_largest_segment_fits_one_region),
        ENTRY(the_largest_segment_leaves_room_for_each_connections_receive_buffers),
        ENTRY(send_queues_keep_to_their_memory),
        ENTRY(send_queues_shrink_only_in_a_large_job),
        ENTRY(channels_keep_to_the_devices_queue_pairs),
        ENTRY(says_when_the_queue_pairs_run_out),
        ENTRY(a_later_channel_obeys_its_own_grants),
        ENTRY(channel_0_watches_the_port_for_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
