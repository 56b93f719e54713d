/* Every algorithm, on teams of shapes and sizes that one small machine cannot run as a job. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "coll/engine.h"
#include "fake_core.h"

#include <cmocka.h>

enum { MAX_SIZE = 80, KIB = 1024, IN_FLIGHT = 3 };

static gex_Rank_t size;
static struct pl_team *teams[MAX_SIZE];
static struct pl_board *boards[MAX_SIZE];

/* Neighbours are ranges of ranks, or else are dealt round-robin. Without staging there are no
 * boards. */
static void open_team(gex_Rank_t count, gex_Rank_t nbrhds, bool dealt, size_t staging,
                      bool oversubscribed)
{
    static pl_rank nbrhd_of[MAX_SIZE];
    bool descends = fake_below(2);
    size = count;
    pl_job.nbrhd = (struct pl_group){.count = nbrhds, .of = nbrhd_of};
    for (gex_Rank_t rank = 0; rank < size; rank++) {
        nbrhd_of[rank] = dealt ? rank % nbrhds : rank * nbrhds / size;
        struct pl_board *board = aligned_alloc(PL_NO_SHARING, sizeof *board + staging);
        boards[rank] = memset(board, 0, sizeof *board);
    }
    for (gex_Rank_t rank = 0; rank < size; rank++) {
        teams[rank] = pl_malloc(sizeof(struct pl_team));
        *teams[rank] = (struct pl_team){.rank = rank,
                                        .size = size,
                                        .first = descends ? size - 1 : 0,
                                        .stride = descends ? -1U : 1};
        pl_collectives_open(teams[rank], 1, oversubscribed);
        struct pl_collectives *team = pl_collectives_of(teams[rank]);
        if (!staging)
            continue;
        struct pl_board **own = pl_calloc(team->local.size, sizeof(struct pl_board *));
        for (gex_Rank_t i = 0; i < team->local.size; i++)
            own[i] = boards[team->local.ranks[i]];
        pl_collectives_use_boards(team, own, staging, 0);
    }
    fake.messages = fake.bytes = fake.queued_bytes = fake.refusals_in_16 = 0;
    fake.has_backlog = false;
    fake_set_budget(FAKE_ACCOUNT, FAKE_ACCOUNT);
    fake.piece_size = 1400;
    fake.workers = 1;
}

static void close_team(void)
{
    while (fake_progress())
        continue;
    for (gex_Rank_t rank = 0; rank < size; rank++) {
        pl_collectives_close(pl_collectives_of(teams[rank]));
        free(boards[rank]);
    }
}

static bool is_done(gex_Event_t event)
{
    return !event || pl_counter_done(&event->counter);
}

static void await(gex_Event_t event)
{
    while (!is_done(event))
        if (!fake_progress())
            fail_msg("deadlock on %u ranks", size);
    free(event);
}

/* Composes the maps x -> a * x + b on bytes, which is associative but not commutative. */
static void compose(const void *left, void *right, size_t count, const void *element_size)
{
    const uint8_t *first = left;
    uint8_t *second = right;
    for (size_t i = 0; i < count * *(const size_t *)element_size; i += 2) {
        second[i + 1] += second[i] * first[i + 1];
        second[i] *= first[i];
    }
}

struct trial {
    enum pl_kind kind;
    gex_Rank_t root;
    gex_DT_t type;
    size_t block, element;
    bool in_place;
    int sync;
    char *src[MAX_SIZE], *dst[MAX_SIZE], *original[MAX_SIZE];
    gex_Event_t events[MAX_SIZE];
};

static bool reduces(const struct trial *trial)
{
    return trial->kind == PL_REDUCE_TO_ONE || trial->kind == PL_REDUCE_TO_ALL;
}

static bool spreads(const struct trial *trial)
{
    return trial->kind == PL_SCATTER || trial->kind == PL_ALL_TO_ALL;
}

static bool collects(const struct trial *trial)
{
    return trial->kind == PL_GATHER || trial->kind == PL_ALL_GATHER || trial->kind == PL_ALL_TO_ALL;
}

static void fill(const struct trial *trial, char *data, size_t bytes)
{
    uint64_t value = fake_below(UINT32_MAX);
    for (size_t at = 0; at < bytes; at += 8) {
        value = value * 6364136223846793005U + 1;
        /* Odd factors keep a composition from forgetting its first operands. */
        uint64_t word = (value ^ value >> 29) | 0x0001000100010001;
        if (trial->type == GEX_DT_DBL)
            memcpy(&word, &(double){1 / (double)(value >> 54 | 1)}, sizeof word);
        /* NOLINTNEXTLINE(*.NonNullParamChecker): every rank has its buffers */
        memcpy(data + at, &word, PL_MIN(sizeof word, bytes - at));
    }
}

static void refill(struct trial *trial)
{
    size_t src_size = trial->block * (spreads(trial) ? size : 1);
    for (gex_Rank_t rank = 0; rank < size; rank++) {
        fill(trial, trial->original[rank], src_size);
        /* NOLINTNEXTLINE(*.NonNullParamChecker): every rank has its buffers */
        memcpy(trial->src[rank], trial->original[rank], src_size);
    }
}

static void make_buffers(struct trial *trial)
{
    size_t src_size = trial->block * (spreads(trial) ? size : 1);
    for (gex_Rank_t rank = 0; rank < size; rank++) {
        trial->original[rank] = pl_malloc(src_size);
        trial->src[rank] = pl_malloc(src_size);
        trial->dst[rank] = trial->in_place ? trial->src[rank]
                                           : pl_calloc(collects(trial) ? size : 1, trial->block);
    }
    refill(trial);
}

static void choose(struct trial *trial)
{
    static const size_t user_sizes[] = {2, 6, 128, 130, 5000, 70 * KIB, 300 * KIB};
    *trial = (struct trial){.element = 1, .root = fake_below(size)};
    trial->kind = PL_BROADCAST + fake_below(PL_ALL_TO_ALL - PL_BROADCAST + 1);
    trial->sync = (int)fake_below(64);
    if (fake_below(4) == 0)
        trial->kind = PL_REDUCE_TO_ALL;
    size_t max = 4 * KIB * KIB / size / (spreads(trial) || collects(trial) ? size : 1);
    size_t scale = (size_t)2 << fake_below(22);
    trial->block = fake_below(PL_MIN(scale, max));
    trial->in_place = !spreads(trial) && !collects(trial) && fake_below(2);
    if (reduces(trial)) {
        trial->type = (gex_DT_t[]){GEX_DT_U32, GEX_DT_DBL, GEX_DT_USER}[fake_below(3)];
        trial->element = trial->type == GEX_DT_U32 ? 4 : 8;
        if (trial->type == GEX_DT_USER)
            trial->element = user_sizes[fake_below(PL_COUNT(user_sizes) - (size > 12 ? 2 : 0))];
        trial->block += trial->element - trial->block % trial->element;
    }
    make_buffers(trial);
}

static gex_Event_t start(struct trial *trial, gex_Rank_t rank)
{
    gex_TM_t tm = &teams[rank]->inlined;
    char *dst = trial->dst[rank], *src = trial->src[rank];
    size_t block = trial->block, element = trial->element;
    gex_OP_t op = trial->type == GEX_DT_USER ? GEX_OP_USER_NC : GEX_OP_ADD;
    switch (trial->kind) {
    case PL_BROADCAST:
        return gasnet_coll_broadcast_nb(tm, dst, trial->root, src, block, trial->sync);
    case PL_REDUCE_TO_ONE:
        return gex_Coll_ReduceToOneNB(tm, trial->root, dst, src, trial->type, element,
                                      block / element, op, compose, &trial->element, 0);
    case PL_REDUCE_TO_ALL:
        return gex_Coll_ReduceToAllNB(tm, dst, src, trial->type, element, block / element, op,
                                      compose, &trial->element, 0);
    case PL_SCATTER:
        return gasnet_coll_scatter_nb(tm, dst, trial->root, src, block, trial->sync);
    case PL_GATHER:
        return gasnet_coll_gather_nb(tm, trial->root, dst, src, block, trial->sync);
    case PL_ALL_GATHER:
        return gasnet_coll_gather_all_nb(tm, dst, src, block, trial->sync);
    default:
        return gasnet_coll_exchange_nb(tm, dst, src, block, trial->sync);
    }
}

static void check_reduction(const struct trial *trial, const char *result)
{
    char *wanted = memcpy(pl_malloc(trial->block), trial->original[size - 1], trial->block);
    size_t count = trial->block / trial->element;
    for (gex_Rank_t rank = size - 1; rank-- > 0;) {
        const void *operand = trial->original[rank];
        if (trial->type == GEX_DT_USER)
            compose(operand, wanted, count, &trial->element);
        for (size_t i = 0; trial->type == GEX_DT_U32 && i < count; i++)
            ((uint32_t *)wanted)[i] += ((const uint32_t *)operand)[i];
        for (size_t i = 0; trial->type == GEX_DT_DBL && i < count; i++)
            ((double *)wanted)[i] += ((const double *)operand)[i];
    }
    if (trial->type != GEX_DT_DBL)
        assert_int_equal(memcmp(result, wanted, trial->block), 0);
    for (size_t i = 0; trial->type == GEX_DT_DBL && i < count; i++)
        assert_true(__builtin_fabs(((const double *)result)[i] - ((double *)wanted)[i]) < 1e-12);
    free(wanted);
}

static void check(const struct trial *trial, gex_Rank_t rank)
{
    size_t block = trial->block;
    bool is_root = rank == trial->root;
    if (reduces(trial) && is_root)
        check_reduction(trial, trial->dst[rank]);
    else if (trial->kind == PL_REDUCE_TO_ALL) /* floating point too: the very same bits */
        assert_int_equal(memcmp(trial->dst[rank], trial->dst[trial->root], block), 0);
    if (reduces(trial) || (trial->kind == PL_GATHER && !is_root))
        return;
    for (gex_Rank_t i = 0; i < (collects(trial) ? size : 1); i++) {
        const char *wanted = trial->original[collects(trial) ? i : trial->root];
        wanted += spreads(trial) ? rank * block : 0;
        /* NOLINTNEXTLINE(*.NonNullParamChecker): every rank has its buffers */
        assert_int_equal(memcmp(trial->dst[rank] + i * block, wanted, block), 0);
    }
}

static void await_and_check(struct trial *trial)
{
    for (gex_Rank_t rank = 0; rank < size; rank++)
        await(trial->events[rank]);
    for (gex_Rank_t rank = 0; rank < size; rank++)
        check(trial, rank);
}

static void free_buffers(struct trial *trial)
{
    for (gex_Rank_t rank = 0; rank < size; rank++) {
        if (!trial->in_place) {
            /* NOLINTNEXTLINE(*.NonNullParamChecker) */
            assert_int_equal(memcmp(trial->src[rank], trial->original[rank], trial->block), 0);
            free(trial->dst[rank]);
        }
        free(trial->src[rank]);
        free(trial->original[rank]);
    }
}

static void finish(struct trial *trial)
{
    await_and_check(trial);
    free_buffers(trial);
}

static void open_random_team(void)
{
    gex_Rank_t count = 1 + fake_below(fake_below(4) ? 12 : MAX_SIZE);
    gex_Rank_t choices[] = {1, count, 1 + fake_below(count)}, nbrhds = choices[fake_below(3)];
    bool dealt = fake_below(2), oversubscribed = fake_below(3) == 0;
    open_team(count, nbrhds, dealt, fake_below(8) ? 4 * KIB << fake_below(7) : 0, oversubscribed);
    fake.piece_size = (size_t[]){200, 1400, 9001, 64 * KIB}[fake_below(4)];
    fake.refusals_in_16 = fake_below(2) * 3;
    fake.workers = 1 + fake_below(4);
}

static void random_collectives_match_a_model(void **state)
{
    (void)state;
    static struct trial trials[IN_FLIGHT];
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        fake.random = seed;
        open_random_team();
        int64_t arrivals = seed % 2 ? FAKE_ACCOUNT : 0;
        fake_set_budget(seed % 3 ? FAKE_ACCOUNT : 0, arrivals);
        for (int i = 0; i < IN_FLIGHT; i++)
            choose(&trials[i]);
        unsigned started[MAX_SIZE] = {0};
        for (unsigned left = size * IN_FLIGHT; left;) {
            gex_Rank_t rank = fake_below(size);
            if (started[rank] < IN_FLIGHT) {
                struct trial *trial = &trials[started[rank]++];
                trial->events[rank] = start(trial, rank);
                left--;
            }
            if (fake_below(4) == 0)
                fake_progress();
        }
        for (int i = 0; i < IN_FLIGHT; i++)
            finish(&trials[i]);
        close_team();
        assert_int_equal(pl_budget_room(PL_WAITING_ARRIVALS), arrivals);
    }
}

/* The buffers stay where they are, and at most one other argument changes. */
static void a_repeated_collective_follows_its_arguments(void **state)
{
    (void)state;
    static struct trial trial;
    for (uint64_t seed = 1; seed <= 150; seed++) {
        fake.random = seed;
        open_random_team();
        choose(&trial);
        for (int repeat = 0; repeat < 4; repeat++) {
            if (repeat == 2)
                trial.root = fake_below(size);
            if (repeat == 3 && trial.block > trial.element)
                trial.block -= trial.element;
            refill(&trial);
            for (gex_Rank_t rank = 0; rank < size; rank++)
                trial.events[rank] = start(&trial, rank);
            await_and_check(&trial);
        }
        free_buffers(&trial);
        close_team();
    }
}

static void nobody_leaves_a_barrier_before_the_last_enters(void **state)
{
    (void)state;
    gex_Event_t events[MAX_SIZE] = {0};
    for (uint64_t seed = 1; seed <= 300; seed++) {
        fake.random = seed;
        open_random_team();
        gex_Rank_t late = fake_below(size);
        for (gex_Rank_t rank = 0; rank < size; rank++)
            if (rank != late)
                events[rank] = gex_Coll_BarrierNB(&teams[rank]->inlined, 0);
        while (fake_progress())
            continue;
        for (gex_Rank_t rank = 0; rank < size; rank++)
            assert_true(rank == late || !is_done(events[rank]));
        events[late] = gex_Coll_BarrierNB(&teams[late]->inlined, 0);
        for (gex_Rank_t rank = 0; rank < size; rank++)
            await(events[rank]);
        close_team();
    }
}

static void run_one(enum pl_kind kind, size_t block)
{
    static struct trial trial;
    trial = (struct trial){.kind = kind, .type = GEX_DT_U32, .block = block, .element = 4};
    make_buffers(&trial);
    for (gex_Rank_t rank = 0; rank < size; rank++)
        trial.events[rank] = start(&trial, rank);
    finish(&trial);
}

static void traffic_is_what_the_algorithms_promise(void **state)
{
    (void)state;
    open_team(64, 1, false, 64 * KIB, false);
    run_one(PL_REDUCE_TO_ALL, 100 * KIB);
    assert_int_equal(fake.messages, 0);
    close_team();

    open_team(64, 8, true, 64 * KIB, false);
    run_one(PL_REDUCE_TO_ALL, 4);
    assert_int_equal(fake.messages, 8 * 3);
    close_team();

    open_team(16, 16, false, 64 * KIB, false);
    run_one(PL_REDUCE_TO_ALL, 256 * KIB);
    assert_int_equal(fake.bytes, 2 * 15 * 256 * KIB);
    close_team();
}

static void a_root_cannot_run_far_ahead(void **state)
{
    (void)state;
    static struct trial trial = {.kind = PL_BROADCAST, .block = 4 * KIB * KIB};
    open_team(2, 2, false, 64 * KIB, false);
    make_buffers(&trial);
    trial.events[0] = start(&trial, 0);
    while (fake_progress())
        continue;
    assert_in_range(fake.bytes, PL_SAFE_SEND, KIB * KIB);
    trial.events[1] = start(&trial, 1);
    finish(&trial);
    close_team();
}

/* Broadcasts a block three times, and returns how much came before the other member began. */
static size_t bytes_ahead_of_a_late_member(void)
{
    static struct trial trials[IN_FLIGHT];
    for (struct trial *trial = trials; trial < trials + IN_FLIGHT; trial++) {
        *trial = (struct trial){.kind = PL_BROADCAST, .block = 64 * KIB};
        make_buffers(trial);
        trial->events[0] = start(trial, 0);
        while (fake_progress())
            continue;
    }
    size_t bytes = fake.bytes;
    for (struct trial *trial = trials; trial < trials + IN_FLIGHT; trial++) {
        trial->events[1] = start(trial, 1);
        finish(trial);
    }
    return bytes;
}

static void a_receiver_with_a_spent_budget_stops_its_sender(void **state)
{
    (void)state;
    open_team(2, 2, false, 64 * KIB, false);
    fake_set_budget(FAKE_ACCOUNT, 0);
    assert_int_equal(bytes_ahead_of_a_late_member(), 64 * KIB);
    close_team();

    /* Nothing of all the tests so far is still charged. */
    open_team(2, 2, false, 64 * KIB, false);
    assert_int_equal(bytes_ahead_of_a_late_member(), IN_FLIGHT * 64 * KIB);
    close_team();
}

static void a_spent_budget_lets_one_small_piece_queue_at_a_time(void **state)
{
    (void)state;
    static struct trial trial = {.kind = PL_BROADCAST, .block = 200 * KIB};
    open_team(2, 2, false, 64 * KIB, false);
    fake.piece_size = 64 * KIB;
    fake.refusals_in_16 = 16;
    fake.has_backlog = true;
    fake_set_budget(0, FAKE_ACCOUNT);
    make_buffers(&trial);
    trial.events[0] = start(&trial, 0);
    assert_in_range(fake.queued_bytes, 1, 4 * KIB);
    trial.events[1] = start(&trial, 1);
    finish(&trial);
    close_team();
}

static void only_peers_in_use_have_streams(void **state)
{
    (void)state;
    open_team(64, 64, false, 64 * KIB, false);
    run_one(PL_REDUCE_TO_ALL, 4);
    for (gex_Rank_t rank = 0; rank < size; rank++)
        assert_int_equal(pl_collectives_of(teams[rank])->streams.count, 6);
    close_team();
}

static void without_boards_only_leaders_use_the_network(void **state)
{
    (void)state;
    open_team(64, 8, true, 0, false);
    run_one(PL_REDUCE_TO_ALL, 4);
    assert_int_equal(fake.messages, 8 * 3 + 2 * 8 * 7);
    close_team();
}

static void a_small_all_to_all_connects_few_pairs(void **state)
{
    (void)state;
    for (gex_Rank_t count = 17; count <= MAX_SIZE; count++) {
        unsigned hops = 32 - (unsigned)__builtin_clz(count - 1);
        open_team(count, count, false, 64 * KIB, false);
        run_one(PL_ALL_TO_ALL, count % 2 ? 256 : 3);
        for (gex_Rank_t rank = 0; rank < size; rank++)
            assert_in_range(pl_collectives_of(teams[rank])->streams.count, hops, 2 * hops);
        close_team();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_collectives_match_a_model),
        cmocka_unit_test(a_repeated_collective_follows_its_arguments),
        cmocka_unit_test(nobody_leaves_a_barrier_before_the_last_enters),
        cmocka_unit_test(traffic_is_what_the_algorithms_promise),
        cmocka_unit_test(a_root_cannot_run_far_ahead),
        cmocka_unit_test(a_receiver_with_a_spent_budget_stops_its_sender),
        cmocka_unit_test(a_spent_budget_lets_one_small_piece_queue_at_a_time),
        cmocka_unit_test(only_peers_in_use_have_streams),
        cmocka_unit_test(without_boards_only_leaders_use_the_network),
        cmocka_unit_test(a_small_all_to_all_connects_few_pairs),
    };
    fake_start(MAX_SIZE);
    pl_engine_start();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
