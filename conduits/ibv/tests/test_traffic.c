/* Messages, credits and one-sided operations, on large and on very small devices. */
#include "fake.h"

#include <errno.h>

static struct {
    uint32_t sent[FAKE_RANKS][FAKE_RANKS][PL_LANES], received[FAKE_RANKS][FAKE_RANKS][PL_LANES];
    size_t in_flight, unfinished;
} tally;

static struct fake_device *add_device(void)
{
    memset(&tally, 0, sizeof tally);
    return fake_add_device("ib", IBV_LINK_LAYER_INFINIBAND);
}

static void add_small_device(void)
{
    struct fake_device *device = add_device();
    device->max_inline = 0;
    device->attributes.max_qp_wr = 3;
    device->attributes.max_srq_wr = 8;
    device->attributes.max_cqe = 16;
    device->attributes.max_qp_rd_atom = device->attributes.max_qp_init_rd_atom = 1;
    device->ports[0].attributes.max_msg_sz = 8192;
}

/* It promises as much as any, and grants little: no inline data, like Omni-Path. */
static void add_stingy_device(void)
{
    struct fake_device *device = add_device();
    device->grants.inline_bytes = 0;
    device->grants.sends = 7;
    device->grants.receives = 3;
    device->grants.shared_receives = 11;
    device->grants.completions = 25;
    device->grants.reads = 1;
    device->ports[0].attributes.max_msg_sz = 2048;
}

/* Like Intel's E810. */
static void add_device_without_shared_receives(void)
{
    struct fake_device *device = add_device();
    device->attributes.max_srq = device->attributes.max_srq_wr = 0;
}

/* A message is its lane, number and size, and then a byte that follows from those. */
enum { HEAD = 3 * sizeof(uint32_t) };

static bool try_send(pl_rank peer, enum pl_lane lane, uint32_t size, bool more)
{
    uint32_t *words = OPS->reserve(HERE, peer, lane, size);
    if (!words)
        return false;
    assert_int_equal((uintptr_t)words % PL_FRAME_ALIGN, PL_FRAME_SIZE);
    words[0] = lane;
    words[1] = tally.sent[pl_job.rank][peer][lane]++;
    words[2] = size;
    memset(words + 3, (int)(words[1] + size), size - HEAD);
    OPS->commit(HERE, size, more);
    tally.in_flight++;
    return true;
}

static unsigned send_all_that_fit(pl_rank peer, enum pl_lane lane)
{
    unsigned count = 0;
    while (try_send(peer, lane, HEAD, false))
        count++;
    return count;
}

static void check_arrival(const struct pl_arrival *arrival)
{
    if (!arrival->size) {
        assert_ptr_equal(arrival->data, &tally);
        tally.unfinished--;
        return;
    }
    const uint32_t *words = arrival->data;
    const uint8_t *bytes = arrival->data;
    assert_int_equal((uintptr_t)words % PL_FRAME_ALIGN, PL_FRAME_SIZE);
    assert_in_range(words[0], 0, PL_LANES - 1);
    assert_int_equal(words[1], tally.received[arrival->peer][pl_job.rank][words[0]]++);
    assert_int_equal(words[2], arrival->size);
    if (arrival->size > HEAD) {
        assert_int_equal(bytes[HEAD], (uint8_t)(words[1] + words[2]));
        assert_int_equal(memcmp(bytes + HEAD, bytes + HEAD + 1, arrival->size - HEAD - 1), 0);
    }
    tally.in_flight--;
}

static size_t poll_once(bool tend_meanwhile)
{
    struct pl_arrival arrivals[64];
    size_t count = OPS->poll(HERE, arrivals, 1 + fake_random(PL_COUNT(arrivals)));
    if (tend_meanwhile) {
        fake_run(100);
        OPS->tend(HERE);
    }
    for (size_t i = 0; i < count; i++)
        check_arrival(&arrivals[i]);
    return count;
}

static void poll_all(void)
{
    pl_rank self = pl_job.rank;
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        fake_become(rank);
        poll_once(false);
        fake_run(100);
    }
    fake.now += PL_MS;
    fake_become(self);
}

static void settle(void)
{
    for (int round = 0, quiet = 0; quiet < 10; round++) {
        assert_in_range(round, 0, 10000);
        poll_all();
        quiet = tally.in_flight || tally.unfinished ? 0 : quiet + 1;
    }
}

/* What a device grants at the start says nothing of later queue pairs. */
static void vary_grants(void)
{
    OPEN_DEVICE->grants.inline_bytes = fake_random(256);
    OPEN_DEVICE->grants.sends = 2 + fake_random(100);
}

static void stir(void (*before_step)(void))
{
    enum { RANKS = 5 };
    fake.datagram_loss = 20;
    fake_start(RANKS);
    for (int step = 0; step < 6000; step++) {
        fake_become(fake_random(RANKS));
        if (before_step)
            before_step();
        pl_rank peer = (pl_job.rank + 1 + fake_random(RANKS - 1)) % RANKS;
        enum pl_lane lane = fake_random(PL_LANES);
        unsigned max = fake_random(2) ? 240 : fake_limits.max_message - HEAD + 1;
        for (unsigned burst = fake_random(24); burst > 0; burst--)
            try_send(peer, lane, HEAD + fake_random(max), fake_random(2));
        if (fake_random(8) == 0 && OPS->reserve(HERE, peer, lane, HEAD))
            OPS->commit(HERE, 0, false);
        if (fake_random(8) == 0)
            OPS->pause(HERE, peer, fake_random(2));
        for (unsigned polls = fake_random(4); polls > 0; polls--)
            poll_once(fake_random(8) == 0);
        fake_run(fake_random(100));
        fake.now += 100 * PL_US;
    }
    settle();
    for (pl_rank peer = 1; peer < RANKS; peer++) {
        assert_true(tally.received[peer][0][PL_REQUEST_LANE] > 20);
        fake_become(0);
        OPS->pause(HERE, peer, false);
        settle();
        fake_become(peer);
        assert_true(try_send(0, PL_REQUEST_LANE, HEAD, false));
        assert_true(try_send(0, PL_REPLY_LANE, HEAD, false));
    }
}

TEST(random_traffic_arrives_once_and_in_order)
{
    add_device();
    stir(NULL);
    assert_int_equal(fake.not_ready, 0);
}

TEST(random_traffic_fits_a_small_device)
{
    add_small_device();
    stir(NULL);
}

TEST(random_traffic_fits_what_was_granted)
{
    add_stingy_device();
    stir(NULL);
    assert_int_equal(fake.inlined, 0);
}

TEST(random_traffic_needs_no_shared_receive_queue)
{
    add_device_without_shared_receives();
    stir(NULL);
    assert_int_equal(fake.not_ready, 0);

    fake_reset(NULL);
    add_device_without_shared_receives();
    fake.devices[0].attributes.max_cqe = 80;
    stir(NULL);
    assert_int_equal(HERE->max.receives, 8);
}

/* One busy peer would get all of a shared queue's credits. */
TEST(a_peer_keeps_to_its_own_receive_queue)
{
    add_device_without_shared_receives();
    fake_start(FAKE_RANKS);
    size_t registered = pl_ibv.registered;
    assert_in_range(registered, 1, 1200 << 10);
    fake_connect(0, 77);
    assert_int_equal(pl_ibv.registered - registered, 16 * PL_IBV_SLOT_SIZE);
    for (int round = 0; round < 300; round++) {
        fake_become(0);
        poll_once(false);
        send_all_that_fit(77, PL_REQUEST_LANE);
        send_all_that_fit(77, PL_REPLY_LANE);
        fake_run(100);
        fake_become(77);
        for (int polls = 0; polls < 8; polls++)
            poll_once(false);
    }
    assert_true(tally.received[0][77][PL_REQUEST_LANE] > 300);
    assert_int_equal(fake.not_ready, 0);
    settle();
}

TEST(each_connection_obeys_its_own_grant)
{
    add_device();
    stir(vary_grants);
}

TEST(a_stream_is_inline_seldom_signalled_and_outlasts_its_counters)
{
    add_device();
    fake_start(2);
    while (tally.sent[0][1][PL_REQUEST_LANE] < 3 * UINT16_MAX) {
        send_all_that_fit(1, PL_REQUEST_LANE);
        poll_all();
    }
    settle();
    assert_int_equal(fake.not_ready, 0);
    assert_in_range(fake.requests, 3 * UINT16_MAX, 3 * UINT16_MAX * 21 / 20);
    assert_in_range(fake.requests - fake.inlined, 0, 10);
    assert_in_range(fake.signalled, 1, fake.requests / 16);
}

TEST(credits_ride_on_replies)
{
    add_device();
    fake_start(2);
    fake_connect(0, 1);
    settle();
    uint64_t before = fake.requests;
    for (int i = 0; i < 1000; i++) {
        assert_true(try_send(!pl_job.rank, pl_job.rank, HEAD, false));
        fake_run(100);
        fake_become(!pl_job.rank);
        for (int polls = 0; !poll_once(false); polls++)
            assert_in_range(polls, 0, 2);
    }
    assert_int_equal(fake.requests - before, 1000);
}

TEST(messages_marked_more_share_a_post)
{
    add_device();
    fake_start(2);
    fake_connect(0, 1);
    uint64_t before = fake.posts;
    for (int i = 0; i < 8; i++)
        assert_true(try_send(1, PL_REQUEST_LANE, HEAD, true));
    OPS->tend(HERE);
    assert_int_equal(fake.posts - before, 1);
    settle();
}

TEST(a_paused_peer_may_still_reply)
{
    add_device();
    fake_start(2);
    fake_connect(1, 0);
    fake_become(0);
    OPS->pause(HERE, 1, true);
    fake_become(1);
    assert_true(send_all_that_fit(0, PL_REQUEST_LANE) > 0);
    for (int i = 0; i < 3; i++) {
        settle();
        assert_int_equal(send_all_that_fit(0, PL_REQUEST_LANE), 0);
        assert_true(send_all_that_fit(0, PL_REPLY_LANE) > 0);
    }
    settle();
    fake_become(0);
    OPS->pause(HERE, 1, false);
    settle();
    fake_become(1);
    assert_true(send_all_that_fit(0, PL_REQUEST_LANE) > 0);
}

/* The senders join one by one, and are always quicker than the receiver. */
TEST(all_flood_one_and_it_is_always_ready)
{
    add_device();
    fake_start(FAKE_RANKS);
    for (pl_rank round = 0; round < 4 * FAKE_RANKS; round++) {
        for (pl_rank rank = 1; rank <= round / 2 && rank < FAKE_RANKS; rank++) {
            fake_become(rank);
            poll_once(false);
            send_all_that_fit(0, PL_REQUEST_LANE);
        }
        fake_run(100);
        fake_become(0);
        for (int i = 0; i < 4; i++)
            poll_once(false);
    }
    assert_int_equal(fake.not_ready, 0);
    for (pl_rank rank = 1; rank < FAKE_RANKS; rank++)
        assert_true(tally.received[rank][0][PL_REQUEST_LANE] >= 20);
    settle();
}

/* Each peer's last few messages go unsignalled, and must not keep all the slots. */
TEST(idle_peers_do_not_use_up_the_send_buffers)
{
    add_device();
    fake_start(FAKE_RANKS);
    for (pl_rank peer = 1; peer < FAKE_RANKS; peer++) {
        fake_connect(0, peer);
        for (int i = 0; i < 2; i++)
            assert_true(try_send(peer, PL_REQUEST_LANE, 1000, false));
        fake_run(100);
        OPS->tend(HERE);
    }
    settle();
}

enum { SEGMENT = 3 << 20 };
static _Alignas(8) uint8_t segments[2][SEGMENT], heap[SEGMENT], expected[SEGMENT];
static struct pl_region regions[FAKE_RANKS];

static void register_segments(pl_rank size)
{
    fake_start(size);
    for (pl_rank rank = 2; rank-- > 0;) {
        fake_become(rank);
        assert_true(pl_conduit_ibv.register_memory(segments[rank], SEGMENT, &regions[rank]));
    }
    fake_connect(0, 1);
}

/* These leave the target alone. */

static void poll_self(int *rounds_left)
{
    assert_true(--*rounds_left > 0);
    fake_run(100);
    poll_once(false);
}

static void start_transfer(bool put, void *local, size_t offset, size_t size, bool copy)
{
    struct pl_transfer rest = {.peer = 1,
                               .local = local,
                               .remote = (uintptr_t)segments[1] + offset,
                               .key = regions[1].key,
                               .size = size,
                               .copy = copy,
                               .cookie = &tally};
    const struct ibv_mr *own = ((struct pl_ibv_region *)regions[0].handle)->registered[0];
    uintptr_t from_base = (uintptr_t)local - (uintptr_t)own->addr;
    if (from_base < own->length && size <= own->length - from_base)
        rest.local_region = &regions[0];
    for (int rounds_left = 10000; rest.size > 0;) {
        size_t taken = put ? OPS->put(HERE, &rest) : OPS->get(HERE, &rest);
        if (!taken)
            poll_self(&rounds_left);
        if (copy)
            memset(rest.local, 0, taken);
        tally.unfinished += taken > 0;
        rest.local = (char *)rest.local + taken;
        rest.remote += taken;
        rest.size -= taken;
    }
}

static void finish(void)
{
    for (int rounds_left = 1000; tally.unfinished;)
        poll_self(&rounds_left);
}

static void transfer_every_way(void)
{
    static const size_t sizes[] = {1, 220, 221, 4352, 4353, 65536, 65537, (1 << 20) + 3};
    register_segments(2);
    int registered = fake.regions;
    for (size_t i = 0; i < SEGMENT / 2; i++)
        expected[i] = (uint8_t)fake_random(256);
    for (size_t i = 0; i < 4 * PL_COUNT(sizes); i++) {
        size_t size = sizes[i / 4], offset = 1 + fake_random(1000);
        uint8_t *local = (i & 1 ? heap : segments[0]) + fake_random(1000);
        memcpy(local, expected + i, size);
        memset(segments[1], 0, offset + size + 1);
        start_transfer(true, local, offset, size, i & 2);
        finish();
        assert_int_equal(memcmp(segments[1] + offset, expected + i, size), 0);
        assert_int_equal(segments[1][offset - 1] | segments[1][offset + size], 0);

        memset(local, 0, size + 1);
        segments[1][offset + size] = 1;
        start_transfer(false, local, offset, size, false);
        finish();
        assert_int_equal(memcmp(local, expected + i, size), 0);
        assert_int_equal(local[size], 0);
    }
    assert_int_equal(fake.regions, registered);
}

TEST(large_transfers_register_the_heap_for_a_moment)
{
    add_device();
    transfer_every_way();
    assert_int_equal(HERE->counts.pinned, 3);
}

TEST(transfers_bounce_when_registration_fails)
{
    add_device();
    fake.successes = 4;
    fake_fail("ibv_reg_mr", EFAULT, 1000);
    transfer_every_way();
    assert_int_equal(HERE->counts.pinned, 0);
}

TEST(transfers_fit_a_small_device)
{
    add_small_device();
    transfer_every_way();
}

TEST(transfers_fit_what_was_granted)
{
    add_stingy_device();
    transfer_every_way();
}

TEST(only_registered_memory_is_used_in_place)
{
    add_device();
    register_segments(2);
    start_transfer(true, segments[0] + SEGMENT - 5000, 0, 5000, false);
    finish();
    assert_int_equal(HERE->counts.bounced, 0);
    pl_conduit_ibv.deregister_memory(&regions[0]);
    assert_true(pl_conduit_ibv.register_memory(segments[0], 4999, &regions[0]));
    start_transfer(true, segments[0], 0, 5000, false);
    finish();
    assert_int_equal(HERE->counts.bounced, 1);
}

TEST(a_put_passes_a_flood_while_the_target_computes)
{
    enum { RANKS = 12 };
    add_small_device();
    register_segments(RANKS);
    for (pl_rank rank = 2; rank < RANKS; rank++)
        fake_connect(rank, 1);
    for (pl_rank rank = RANKS; rank-- > 0;) {
        fake_become(rank);
        assert_true(rank == 1 || send_all_that_fit(1, PL_REQUEST_LANE) > 0);
        fake_run(100);
    }
    assert_true(fake.not_ready > 0);
    start_transfer(true, "late", 0, 5, false);
    for (int i = 0; i < 2; i++) {
        fake_become(1);
        OPS->tend(HERE);
        fake_run(100);
    }
    fake_become(0);
    finish();
    assert_string_equal((char *)segments[1], "late");
    settle();
}

TEST(atomics_reach_a_peer_and_the_rank_itself)
{
    add_device();
    register_segments(2);
    assert_int_equal(fake_limits.atomics_64, 1 << PL_FETCH_ADD | 1 << PL_COMPARE_SWAP);
    fake_connect(0, 0);
    for (pl_rank peer = 0; peer < 2; peer++) {
        uint64_t *word = (uint64_t *)segments[peer], old[3];
        *word = UINT64_C(1) << 40;
        const struct pl_atomic steps[] = {
            {.op = PL_FETCH_ADD, .operand = 1},
            {.op = PL_FETCH_ADD, .operand = -(UINT64_C(1) << 40), .fetched = &old[0]},
            {.op = PL_COMPARE_SWAP, .operand = 2, .swap = 8, .fetched = &old[1]},
            {.op = PL_COMPARE_SWAP, .operand = 1, .swap = 9, .fetched = &old[2]},
        };
        for (size_t i = 0; i < PL_COUNT(steps); i++, tally.unfinished++) {
            struct pl_atomic atomic = steps[i];
            atomic.peer = peer;
            atomic.remote = (uintptr_t)word;
            atomic.key = regions[peer].key;
            atomic.cookie = &tally;
            assert_true(OPS->atomic(HERE, &atomic));
        }
        finish();
        assert_int_equal(old[0], (UINT64_C(1) << 40) + 1);
        assert_int_equal(old[1], 1);
        assert_int_equal(old[2], 1);
        assert_int_equal(*word, 9);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENTRY(random_traffic_arrives_once_and_in_order),
        ENTRY(random_traffic_fits_a_small_device),
        ENTRY(random_traffic_fits_what_was_granted),
        ENTRY(random_traffic_needs_no_shared_receive_queue),
        ENTRY(a_peer_keeps_to_its_own_receive_queue),
        ENTRY(each_connection_obeys_its_own_grant),
        ENTRY(a_stream_is_inline_seldom_signalled_and_outlasts_its_counters),
        ENTRY(credits_ride_on_replies),
        ENTRY(messages_marked_more_share_a_post),
        ENTRY(a_paused_peer_may_still_reply),
        ENTRY(all_flood_one_and_it_is_always_ready),
        ENTRY(idle_peers_do_not_use_up_the_send_buffers),
        ENTRY(large_transfers_register_the_heap_for_a_moment),
        ENTRY(transfers_bounce_when_registration_fails),
        ENTRY(transfers_fit_a_small_device),
        ENTRY(transfers_fit_what_was_granted),
        ENTRY(only_registered_memory_is_used_in_place),
        ENTRY(a_put_passes_a_flood_while_the_target_computes),
        ENTRY(atomics_reach_a_peer_and_the_rank_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
