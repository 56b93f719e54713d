/* Every collective, with random sizes and roots, several in flight on the job and on a sub-team.
 * extended/coll/tests/simulation.c covers the shapes of larger jobs. */
#include <gasnet_coll.h>

#include "harness.h"

enum kind { BROADCAST, SCATTER, GATHER, GATHER_ALL, EXCHANGE, TO_ONE, TO_ALL, KINDS };
enum { IN_FLIGHT = KINDS, LARGE = 1400 * 1000 };

struct trial {
    gex_TM_t team;
    enum kind kind;
    gex_Rank_t root;
    size_t size, element;
    uint64_t seed;
    char *src, *dst;
    gex_Event_t event;
};

/* Composes the maps x -> (a | 1) * x + b on bytes, which is associative but not commutative. */
static void compose(const void *left, void *right, size_t count, const void *element)
{
    const uint8_t *first = left;
    uint8_t *second = right;
    for (size_t i = 0; i < count * *(const size_t *)element; i += 2) {
        second[i + 1] += (second[i] | 1) * first[i + 1];
        second[i] = (second[i] | 1) * (first[i] | 1);
    }
}

static uint64_t seed_of(const struct trial *trial, gex_Rank_t from, gex_Rank_t to)
{
    bool spreads = trial->kind == SCATTER || trial->kind == EXCHANGE;
    return trial->seed + (uint64_t)from * test.size + (spreads ? to : 0);
}

static void start(struct trial *trial, int sync)
{
    gex_TM_t team = trial->team;
    gex_Rank_t me = gex_TM_QueryRank(team), count = gex_TM_QuerySize(team), root = trial->root;
    size_t size = trial->size,
           blocks = trial->kind == BROADCAST || trial->kind >= TO_ONE ? 1 : count;
    char *src = trial->src = test_alloc(blocks * size + 1);
    char *dst = trial->dst = test_alloc(blocks * size + 1);
    for (gex_Rank_t to = 0; to < blocks; to++)
        test_fill(src + to * size, size, seed_of(trial, me, to));

    const char *root_src = me == root ? src : NULL;
    char *root_dst = me == root ? dst : NULL;
    size_t element = trial->element;
    switch (trial->kind) {
    case BROADCAST:
        trial->event = gex_Coll_BroadcastNB(team, root, dst, root_src, size, 0);
        break;
    case SCATTER:
        trial->event = gasnet_coll_scatter_nb(team, dst, root, root_src, size, sync);
        break;
    case GATHER:
        trial->event = gasnet_coll_gather_nb(team, root, root_dst, src, size, sync);
        break;
    case GATHER_ALL:
        trial->event = gasnet_coll_gather_all_nb(team, dst, src, size, sync);
        break;
    case EXCHANGE:
        trial->event = gasnet_coll_exchangeM_nb(team, (void *[]){dst}, (void *[]){src}, size,
                                                sync & ~GASNET_COLL_SINGLE);
        break;
    case TO_ONE:
        trial->event =
            gex_Coll_ReduceToOneNB(team, root, root_dst, src, GEX_DT_USER, element, size / element,
                                   GEX_OP_USER_NC, compose, &trial->element, 0);
        break;
    default:
        trial->event = gex_Coll_ReduceToAllNB(team, dst, src, GEX_DT_USER, element, size / element,
                                              GEX_OP_USER_NC, compose, &trial->element, 0);
    }
}

static void check_reduction(const struct trial *trial)
{
    char *wanted = test_alloc(trial->size);
    gex_Rank_t from = gex_TM_QuerySize(trial->team) - 1;
    test_fill(wanted, trial->size, seed_of(trial, from, 0));
    while (from-- > 0) {
        test_fill(trial->src, trial->size, seed_of(trial, from, 0));
        compose(trial->src, wanted, 1, &trial->size);
    }
    CHECK_THAT(!memcmp(trial->dst, wanted, trial->size), "%zu bytes in elements of %zu are wrong",
               trial->size, trial->element);
    free(wanted);
}

static void finish(struct trial *trial)
{
    gex_Event_Wait(trial->event);
    gex_Rank_t me = gex_TM_QueryRank(trial->team), count = gex_TM_QuerySize(trial->team);
    size_t size = trial->size;
    if (trial->kind == BROADCAST || trial->kind == SCATTER) {
        CHECK_PATTERN(trial->dst, size, seed_of(trial, trial->root, me));
        CHECK_EQ(trial->dst[size], 0);
    } else if (me == trial->root || (trial->kind != GATHER && trial->kind != TO_ONE)) {
        if (trial->kind >= TO_ONE)
            check_reduction(trial);
        for (gex_Rank_t from = 0; trial->kind < TO_ONE && from < count; from++)
            CHECK_PATTERN(trial->dst + from * size, size, seed_of(trial, from, me));
    }
    free(trial->src);
    free(trial->dst);
}

static void random_mix(gex_TM_t half)
{
    struct random random = test_random(0);
    for (size_t round = 0; round < test_scaled(12); round++) {
        struct trial trials[IN_FLIGHT];
        for (enum kind kind = 0; kind < KINDS; kind++) {
            struct trial *trial = &trials[kind];
            size_t most = LARGE / (kind == BROADCAST ? 1 : test.size);
            *trial =
                (struct trial){.team = random_below(&random, 2) ? half : test.tm, .kind = kind};
            trial->root = random_next(&random) % gex_TM_QuerySize(trial->team);
            trial->seed = random_next(&random);
            trial->size = round ? random_size(&random, most) : most;
            trial->element = 2 + 2 * random_size(&random, trial->size / 2);
            if (kind >= TO_ONE)
                trial->size += trial->element - trial->size % trial->element;
            start(trial, (int)random_below(&random, 1024));
        }
        for (size_t i = 0; i < IN_FLIGHT; i++)
            finish(&trials[(i + test.rank) % IN_FLIGHT]);
    }
}

/* Small numbers of both signs, so that floating point is exact and signedness matters. */
static int operand(gex_Rank_t rank, size_t i)
{
    static const int values[] = {1, -2, 1, 2, -1, 1, 4};
    return rank < 16 ? values[(rank * 3 + i) % COUNT(values)] : 1;
}

/* 19 elements take both the vector loop and the scalar one. Odd rounds are in place. */
#define CHECK_OP(type, dt, op, expression)                                                     \
    do {                                                                                       \
        type in[19], out[19], *dst = round++ % 2 ? in : out;                                   \
        for (size_t i = 0; i < COUNT(in); i++)                                                 \
            in[i] = (type)operand(test.rank, i);                                               \
        gex_Event_Wait(gex_Coll_ReduceToAllNB(test.tm, dst, in, dt, sizeof *in, COUNT(in), op, \
                                              NULL, NULL, 0));                                 \
        for (size_t i = 0; i < COUNT(in); i++) {                                               \
            type a = (type)operand(0, i);                                                      \
            for (gex_Rank_t rank = 1; rank < test.size; rank++) {                              \
                type b = (type)operand(rank, i);                                               \
                a = (expression);                                                              \
            }                                                                                  \
            CHECK_THAT(dst[i] == a, "%s on %s: element %zu is wrong", #op, #type, i);          \
        }                                                                                      \
    } while (0)

#define CHECK_NUMBERS(type, dt)                    \
    CHECK_OP(type, dt, GEX_OP_ADD, a + b);         \
    CHECK_OP(type, dt, GEX_OP_MULT, (a) * (b));    \
    CHECK_OP(type, dt, GEX_OP_MIN, a < b ? a : b); \
    CHECK_OP(type, dt, GEX_OP_MAX, a > b ? a : b)

#define CHECK_INTEGERS(type, dt)               \
    CHECK_NUMBERS(type, dt);                   \
    CHECK_OP(type, dt, GEX_OP_AND, (a) & (b)); \
    CHECK_OP(type, dt, GEX_OP_OR, a | b);      \
    CHECK_OP(type, dt, GEX_OP_XOR, a ^ b)

static void built_in_operations(void)
{
    unsigned round = 0;
    CHECK_INTEGERS(int32_t, GEX_DT_I32);
    CHECK_INTEGERS(uint32_t, GEX_DT_U32);
    CHECK_INTEGERS(int64_t, GEX_DT_I64);
    CHECK_INTEGERS(uint64_t, GEX_DT_U64);
    CHECK_NUMBERS(float, GEX_DT_FLT);
    CHECK_NUMBERS(double, GEX_DT_DBL);
}

static void all_get_the_same_bits(size_t count)
{
    struct random random = test_random(1 + test.rank);
    size_t size = count * sizeof(double);
    double *sums = test_alloc(size);
    void *first = test_alloc(size);
    for (size_t i = 0; i < count; i++)
        sums[i] = 1 / (double)(1 + random_size(&random, 1000000));
    gex_Event_Wait(gex_Coll_ReduceToAllNB(test.tm, sums, sums, GEX_DT_DBL, sizeof *sums, count,
                                          GEX_OP_ADD, NULL, NULL, 0));
    gasnet_coll_broadcast(GASNET_TEAM_ALL, first, 0, sums, size, GASNET_COLL_LOCAL);
    CHECK(!memcmp(first, (void *)sums, size));
    free(first);
    free(sums);
}

/* The root of a small broadcast needs nobody, unless a flag makes it wait. */
static void allsync_waits_for_everyone(int sync)
{
    int value = test.rank ? 0 : 42;
    bool is_late = test.rank == test.size - 1;
    gex_Event_t event = GEX_EVENT_INVALID;
    if (!is_late)
        event = gasnet_coll_broadcast_nb(test.tm, &value, 0, &value, sizeof value, sync);
    test_barrier();
    CHECK(is_late || gex_Event_Test(event) == GASNET_ERR_NOT_READY);
    test_barrier();
    if (is_late)
        event = gasnet_coll_broadcast_nb(test.tm, &value, 0, &value, sizeof value, sync);
    gasnet_coll_wait_sync(event);
    CHECK_EQ(value, 42);
}

int main(int argc, char **argv)
{
    test_start(&argc, &argv, 1);
    gex_TM_t half =
        gasnet_coll_team_split(test.tm, test.rank % 3 == 2, test.size - test.rank, NULL);
    random_mix(half);
    built_in_operations();
    all_get_the_same_bits(50);
    all_get_the_same_bits(10000);
    allsync_waits_for_everyone(GASNET_COLL_IN_ALLSYNC);
    allsync_waits_for_everyone(GASNET_COLL_OUT_ALLSYNC);
    gex_TM_Destroy(half, NULL, 0);
    return test_finish();
}
