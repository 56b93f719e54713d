/* Puts and gets with a GPU's memory on one side or on both. */
#include "fake.h"

#include <errno.h>

enum { RANKS = 2, MIB = 1 << 20, SIZE = 2 * MIB, INTO_GPU = 4096 + 256 };
enum place { GPU, SEGMENT, HEAP, PLACES };

static uint8_t host[RANKS][PLACES][SIZE];
static struct memory {
    uint8_t *address, *bytes;
    struct pl_region region;
} memories[RANKS][PLACES];
static size_t unfinished;

static bool register_gpu(struct memory *memory, bool has_dmabuf)
{
    const struct fake_gpu *gpu = fake_add_gpu();
    *memory = (struct memory){.address = gpu->address + INTO_GPU, .bytes = gpu->bytes + INTO_GPU};
    struct pl_device_memory device = {.base = memory->address,
                                      .size = SIZE,
                                      .dmabuf = has_dmabuf ? gpu->dmabuf : -1,
                                      .dmabuf_offset = INTO_GPU};
    char why[256];
    *fake.message = '\0';
    bool taken = pl_conduit_ibv.register_device_memory(&device, &memory->region, why, sizeof why);
    assert_string_equal(fake.message, "");
    if (!taken)
        memcpy(fake.message, why, sizeof why);
    return taken;
}

static void start(void)
{
    fake.takes_peer_memory = !fake.takes_dmabuf;
    unfinished = 0;
    fake_start(RANKS);
    for (pl_rank rank = 0; rank < RANKS; rank++) {
        fake_become(rank);
        struct memory *own = memories[rank];
        for (enum place place = SEGMENT; place < PLACES; place++)
            own[place] = (struct memory){.address = host[rank][place], .bytes = host[rank][place]};
        assert_true(pl_conduit_ibv.register_memory(own[SEGMENT].bytes, SIZE, &own[SEGMENT].region));
        assert_true(register_gpu(&own[GPU], true));
    }
    fake_connect(0, 1);
}

static void step(int *steps_left)
{
    assert_true(--*steps_left > 0);
    fake_become(1);
    fake_tend();
    fake_become(0);
    fake_run(50);
    struct pl_arrival arrival;
    if (OPS->poll(HERE, &arrival, 1)) {
        assert_ptr_equal(arrival.data, &unfinished);
        assert_true(unfinished-- > 0);
    }
}

static void begin(bool put, enum place local, enum place remote, size_t offset, size_t size)
{
    const struct memory *here = &memories[0][local], *there = &memories[1][remote];
    struct pl_transfer rest = {.peer = 1,
                               .local = here->address + offset,
                               .remote = (uintptr_t)there->address + offset,
                               .key = there->region.key,
                               .size = size,
                               .local_is_device = local == GPU,
                               .remote_is_device = remote == GPU,
                               .cookie = &unfinished,
                               .local_region = local == HEAP ? NULL : &here->region};
    for (int steps_left = 5000; rest.size > 0;) {
        size_t taken = put ? OPS->put(HERE, &rest) : OPS->get(HERE, &rest);
        if (!taken)
            step(&steps_left);
        assert_true(HERE->signalled <= HERE->max.signals);
        unfinished += taken > 0;
        rest.local = (char *)rest.local + taken;
        rest.remote += taken;
        rest.size -= taken;
    }
}

/* Moves "count" adjacent pieces at once, which end with the memory. */
static void move(bool put, enum place local, enum place remote, size_t size, size_t count)
{
    size_t total = size * count, offset = SIZE - total, seed = fake_random(251);
    uint8_t *here = memories[0][local].bytes + offset, *there = memories[1][remote].bytes + offset;
    uint8_t *source = put ? here : there, *dest = put ? there : here;
    for (size_t i = 0; i < total; i++)
        source[i] = (uint8_t)(1 + (seed + i) % 251);
    memset(dest - 1, 0, 1 + total);
    for (size_t i = 0; i < count; i++)
        begin(put, local, remote, offset + i * size, size);
    for (int steps_left = 50000; unfinished;)
        step(&steps_left);
    assert_int_equal(memcmp(source, dest, total), 0);
    assert_int_equal(dest[-1], 0);
}

static void move_every_way(size_t size, size_t count)
{
    int regions = fake.regions;
    unsigned slots = HERE->slots.count, chunks = HERE->chunks.count;
    for (int put = 0; put < 2; put++) {
        for (enum place local = GPU; local < PLACES; local++)
            move(put, local, GPU, size, count);
        move(put, GPU, SEGMENT, size, count);
    }
    assert_int_equal(fake.regions, regions);
    assert_int_equal(HERE->slots.count, slots);
    assert_int_equal(HERE->chunks.count, chunks);
}

TEST(all_sizes_arrive_by_peer_memory)
{
    static const size_t sizes[] = {1, 32, 64, 1001, 70000, MIB + 3};
    fake_add_device("mlx5_0", IB);
    start();
    for (size_t i = 0; i < PL_COUNT(sizes); i++)
        move_every_way(sizes[i], 1);
    assert_true(HERE->counts.pinned > 0);
}

TEST(only_a_put_to_a_gpu_costs_a_second_request)
{
    fake_add_device("mlx5_0", IB);
    start();
    uint64_t before = fake.requests;
    move(true, GPU, SEGMENT, 8, 1);
    move(false, GPU, GPU, 8, 1);
    assert_int_equal(fake.requests - before, 2);
    move(true, SEGMENT, GPU, 8, 1);
    assert_int_equal(fake.requests - before, 4);
}

TEST(floods_fit_the_queues)
{
    static const struct {
        int requests, completions;
    } devices[] = {{2, 1 << 22}, {8, 1 << 22}, {32768, 32}, {32768, 1 << 22}};
    for (size_t i = 0; i < PL_COUNT(devices); i++) {
        fake_reset(NULL);
        struct fake_device *device = fake_add_device("mlx5_0", IB);
        device->grants.sends = (uint32_t)devices[i].requests;
        device->attributes.max_cqe = devices[i].completions;
        start();
        move_every_way(1001, 300);
        for (size_t others = 1; others <= 2; others++) {
            /* These leave the queues with room for half of a put. */
            for (size_t n = 0; n < others; n++)
                begin(true, SEGMENT, SEGMENT, 0, 8);
            move(true, HEAP, GPU, 5000, 30);
            move(true, HEAP, GPU, 1001, 300);
        }
        move(true, HEAP, GPU, MIB, 1);
        /* Other peers may hold most of the buffers. */
        while (HERE->slots.count > 3)
            pl_ibv_take(&HERE->slots);
        move(true, HEAP, GPU, 1001, 10);
    }
}

TEST(transfers_with_a_gpu_keep_to_the_first_rail)
{
    fake_add_device("mlx5_0", IB);
    fake_add_device("mlx5_1", IB);
    fake_set(PL_IBV_RAILS, "2");
    start();
    move_every_way(MIB, 1);
    assert_int_equal(HERE->counts.striped, 0);
    move(true, SEGMENT, SEGMENT, MIB, 1);
    assert_int_equal(HERE->counts.striped, 1);
}

TEST(a_gpu_is_neither_locked_memory_nor_relaxed)
{
    fake_add_device("mlx5_0", IB);
    fake_set(PL_IBV_RELAXED_ORDERING, "yes");
    fake.takes_peer_memory = true;
    fake_start(RANKS);
    size_t counted = pl_ibv.registered;
    int regions = fake.regions;
    struct memory memory;
    assert_true(register_gpu(&memory, false));
    assert_int_equal(pl_ibv.registered, counted);
    assert_int_equal(fake.relaxed_regions, 0);
    pl_conduit_ibv.deregister_memory(&memory.region);
    assert_int_equal(pl_ibv.registered, counted);
    assert_int_equal(fake.regions, regions);
}

TEST(a_refusal_names_the_remedy)
{
    fake_add_device("rxe0", ETHERNET);
    fake_start(RANKS);
    struct memory memory;
    assert_false(register_gpu(&memory, true));
    assert_said("^rxe0 takes neither .* peer memory .Bad address.*nvidia-peermem$");
    fake.takes_peer_memory = true;
    fake_fail("ibv_reg_mr", ENOMEM, 1);
    assert_false(register_gpu(&memory, false));
    assert_said("BAR1");
}

#ifdef HAVE_IBV_REG_DMABUF_MR
TEST(a_dmabuf_needs_no_peer_memory)
{
    fake_add_device("mlx5_0", IB);
    fake.takes_dmabuf = true;
    start();
    move_every_way(32, 3);
    struct memory memory;
    assert_false(register_gpu(&memory, false));
    assert_said("dmabuf .the GPU's driver gives none");
    fake_fail("ibv_reg_dmabuf_mr", ENOMEM, 1);
    assert_false(register_gpu(&memory, true));
    assert_said("BAR1");
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        ENTRY(all_sizes_arrive_by_peer_memory),
        ENTRY(only_a_put_to_a_gpu_costs_a_second_request),
        ENTRY(floods_fit_the_queues),
        ENTRY(transfers_with_a_gpu_keep_to_the_first_rail),
        ENTRY(a_gpu_is_neither_locked_memory_nor_relaxed),
        ENTRY(a_refusal_names_the_remedy),
#ifdef HAVE_IBV_REG_DMABUF_MR
        ENTRY(a_dmabuf_needs_no_peer_memory),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
