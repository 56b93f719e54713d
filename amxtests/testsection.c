/* Sections: overlapping and scattered, rebuilt and destroyed with traffic in flight. */
#include <plenum.h>

#include "harness.h"

enum { CREATORS = 3, MAX_ELEMENTS = 3, WORDS = 3, REBUILD_EVERY = 32, LARGE = 700 * 1000 };
enum { ON_ROUND, ON_BULK, ON_HELLO, ON_PADDED, ON_HUGE };

struct round {
    uint32_t creator, number;
};

static const gex_OP_t ops[] = {GEX_OP_ADD, GEX_OP_MAX, GEX_OP_MULT, GEX_OP_MIN, GEX_OP_USER};

static plenum_member_t *members;
static size_t member_count, results;
static size_t received[CREATORS][MAX_ELEMENTS];

/* Creator 0 is a member of its section and creator 1 is not, unless it is alone. */
static uint32_t elements_on(gex_Rank_t rank, uint32_t creator)
{
    if (rank == creator % test.size)
        return creator != 1 || test.size == 1;
    if (rank == (creator + 1) % test.size)
        return MAX_ELEMENTS;
    return (rank * 7 + creator) % 5 % (MAX_ELEMENTS + 1);
}

static plenum_section_t create(uint32_t creator, plenum_result_fn_t on_result)
{
    member_count = results = 0;
    for (uint32_t i = MAX_ELEMENTS; i-- > 0;)
        for (gex_Rank_t rank = 0; rank < test.size; rank++)
            if (i < elements_on(rank, creator))
                members[member_count++] = (plenum_member_t){rank, 1000 * i + rank};
    return plenum_section_create(test.tm, members, member_count, on_result, &results);
}

static void destroy(plenum_section_t section, size_t wanted_results)
{
    gex_Event_Wait(plenum_section_destroy(section));
    CHECK_EQ(results, wanted_results);
}

static size_t count_delivery(uint32_t creator, uint32_t element)
{
    CHECK_EQ(element % 1000, test.rank % 1000);
    return received[creator][element / 1000]++;
}

/* Collective. */
static void check_deliveries(uint32_t creators, size_t wanted)
{
    test_barrier();
    for (uint32_t creator = 0; creator < CREATORS; creator++)
        for (uint32_t i = 0; i < MAX_ELEMENTS; i++)
            CHECK_EQ(received[creator][i],
                     creator < creators && i < elements_on(test.rank, creator) ? wanted : 0);
    memset(received, 0, sizeof received);
    test_barrier();
}

static uint64_t operand(uint32_t element, uint64_t number, size_t word)
{
    return ((element + 1) * 2654435761U ^ number * 40503 ^ word << 20) | 1;
}

static uint64_t apply(gex_OP_t op, uint64_t a, uint64_t b)
{
    if (op == GEX_OP_MAX || op == GEX_OP_MIN)
        return (a > b) == (op == GEX_OP_MAX) ? a : b;
    return op == GEX_OP_ADD ? a + b : op == GEX_OP_MULT ? a * b : a + b + a * b;
}

static void user_op(const void *left, void *right, size_t count, const void *unused)
{
    (void)unused;
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)right)[i] =
            apply(GEX_OP_USER, ((const uint64_t *)left)[i], ((uint64_t *)right)[i]);
}

static int contribute(plenum_section_t section, uint32_t element, uint64_t number)
{
    uint64_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = operand(element, number, i);
    return plenum_section_contribute(section, element, words, GEX_DT_U64, sizeof *words, WORDS,
                                     ops[number % COUNT(ops)], user_op, NULL);
}

static void check_result(plenum_section_t section, uint64_t number, const void *data, size_t size,
                         void *counter)
{
    (void)section;
    CHECK_EQ(number, (*(size_t *)counter)++);
    CHECK_EQ(size, WORDS * sizeof(uint64_t));
    for (size_t word = 0; word < WORDS; word++) {
        uint64_t wanted = operand(members[0].element, number, word);
        for (size_t i = 1; i < member_count; i++)
            wanted =
                apply(ops[number % COUNT(ops)], wanted, operand(members[i].element, number, word));
        CHECK_EQ(((const uint64_t *)data)[word], wanted);
    }
}

static void on_round(plenum_section_t section, uint32_t element, const void *data, size_t size,
                     void *unused)
{
    const struct round *round = data;
    (void)unused;
    CHECK_EQ(size, sizeof *round);
    CHECK_EQ(round->number, count_delivery(round->creator, element));
    CHECK_OK(contribute(section, element, round->number));
}

static void overlapping_rounds(void)
{
    enum { ROUNDS = 1000 };
    uint32_t creators = test.size < CREATORS ? test.size : CREATORS;
    if (test.rank < creators) {
        plenum_section_t section = create(test.rank, check_result);
        for (uint32_t number = 0; number < ROUNDS; number++) {
            if (number % REBUILD_EVERY == REBUILD_EVERY - 1)
                plenum_section_rebuild(section, number / REBUILD_EVERY % 5);
            struct round round = {test.rank, number};
            plenum_section_multicast(section, ON_ROUND, &round, sizeof round);
            GASNET_BLOCKUNTIL(number < results + 100);
        }
        destroy(section, ROUNDS);
    }
    check_deliveries(creators, ROUNDS);
}

static size_t bulk_size(size_t number)
{
    return number % 2 ? LARGE - number : number / 2 * 16384;
}

/* The contribution is large too: the payload's whole words, ORed together. */
static void on_bulk(plenum_section_t section, uint32_t element, const void *data, size_t size,
                    void *unused)
{
    (void)unused;
    size_t number = count_delivery(0, element);
    CHECK_EQ(size, bulk_size(number));
    CHECK_EQ((uintptr_t)data % 16, 0);
    CHECK_PATTERN(data, size, number);
    if (number == 1)
        CHECK_OK(plenum_section_contribute(section, element, data, GEX_DT_U32, 4, size / 4,
                                           GEX_OP_OR, NULL, NULL));
}

static void check_bulk(plenum_section_t section, uint64_t number, const void *data, size_t size,
                       void *counter)
{
    (void)section;
    CHECK_EQ(number, (*(size_t *)counter)++);
    CHECK_EQ(size, bulk_size(1) / 4 * 4);
    CHECK_PATTERN(data, size, 1);
}

static void large_payloads_cross_rebuilds(void)
{
    size_t count = 2 + test_scaled(8);
    if (test.rank == 0) {
        char *data = test_alloc(LARGE + count * 16384);
        plenum_section_t section = create(0, check_bulk);
        for (size_t number = 0; number < count; number++) {
            plenum_section_rebuild(section, 1 + number % 3);
            test_fill(data, bulk_size(number), number);
            plenum_section_multicast(section, ON_BULK, data, bulk_size(number));
        }
        destroy(section, 1);
        free(data);
    }
    check_deliveries(1, count);
}

enum { AHEAD = 100 };
static plenum_section_t greeted_by;

/* Members contribute different numbers of times. Only what all have joined has a result. */
static void on_hello(plenum_section_t section, uint32_t element, const void *data, size_t size,
                     void *unused)
{
    (void)data, (void)unused;
    CHECK_EQ(size, 0);
    count_delivery(0, element);
    greeted_by = section;
    for (uint64_t number = 0; number < AHEAD + element % 41; number++)
        CHECK_OK(contribute(section, element, number));
}

static void members_run_ahead(void)
{
    if (test.rank == 0) {
        plenum_section_t section = create(0, check_result);
        plenum_section_multicast(section, ON_HELLO, NULL, 0);
        plenum_section_rebuild(section, 1);
        destroy(section, AHEAD);
    }
    check_deliveries(1, 1);
    gex_System_SetVerboseErrors(0);
    CHECK_EQ(contribute(greeted_by, test.rank, 0), GASNET_ERR_BAD_ARG);
}

enum { CHAIN = 40 };

static void multicast_the_next(plenum_section_t section, uint64_t number, const void *data,
                               size_t size, void *counter)
{
    check_result(section, number, data, size, counter);
    CHECK_OK(gasnet_AMPoll()); /* a handler may not */
    struct round round = {0, (uint32_t)number + 1};
    if (round.number < CHAIN)
        plenum_section_multicast(section, ON_ROUND, &round, sizeof round);
}

static void a_result_starts_the_next_round(void)
{
    if (test.rank == 0) {
        plenum_section_t section = create(0, multicast_the_next);
        plenum_section_multicast(section, ON_ROUND, &(struct round){0}, sizeof(struct round));
        GASNET_BLOCKUNTIL(results == CHAIN);
        destroy(section, CHAIN);
    }
    check_deliveries(1, CHAIN);
}

enum { BURST = 6000 };

/* A callback never waits, so this queues several windows' worth at the creator. */
static void multicast_a_burst(plenum_section_t section, uint64_t number, const void *data,
                              size_t size, void *counter)
{
    check_result(section, number, data, size, counter);
    static struct round padded[100];
    for (uint32_t next = 1; number == 0 && next < test_scaled(BURST); next++) {
        if (next % 500 == 0)
            plenum_section_rebuild(section, 1 + next / 500 % 3);
        padded[0] = (struct round){0, next};
        plenum_section_multicast(section, ON_PADDED, padded, sizeof padded);
    }
}

static void on_padded(plenum_section_t section, uint32_t element, const void *data, size_t size,
                      void *unused)
{
    (void)size;
    on_round(section, element, data, sizeof(struct round), unused);
}

static void a_burst_outruns_the_window(void)
{
    if (test.rank == 0) {
        plenum_section_t section = create(0, multicast_a_burst);
        plenum_section_multicast(section, ON_ROUND, &(struct round){0}, sizeof(struct round));
        GASNET_BLOCKUNTIL(results > 0);
        destroy(section, test_scaled(BURST));
    }
    check_deliveries(1, test_scaled(BURST));
}

static void on_huge(plenum_section_t section, uint32_t element, const void *data, size_t size,
                    void *cdata)
{
    (void)section, (void)element, (void)cdata;
    CHECK_PATTERN(data, size, 1);
    __atomic_fetch_add(test.base, 1, __ATOMIC_RELEASE);
}

/* Without a poll, only mapped memory can tell the creator that they have arrived. */
static void a_creator_need_not_poll(void)
{
    enum { HUGE_SIZE = 3 << 20, TIMES = 2 };
    void *arrived = NULL;
    if (test.rank == 0 && test.size > 1 && !test.everything)
        CHECK_OK(gex_Segment_QueryBound(test.tm, 1, NULL, &arrived, NULL));
    if (arrived) {
        char *data = test_alloc(HUGE_SIZE);
        test_fill(data, HUGE_SIZE, 1);
        plenum_section_t section =
            plenum_section_create(test.tm, &(plenum_member_t){1, 0}, 1, NULL, NULL);
        for (int i = 0; i < TIMES; i++)
            plenum_section_multicast(section, ON_HUGE, data, HUGE_SIZE);
        while (__atomic_load_n((char *)arrived, __ATOMIC_ACQUIRE) < TIMES)
            test_sleep_ms(1);
        gex_Event_Wait(plenum_section_destroy(section));
        free(data);
    }
    test_barrier();
}

int main(int argc, char **argv)
{
    test_start(&argc, &argv, 1);
    members = test_alloc(test.size * MAX_ELEMENTS * sizeof *members);
    plenum_section_register(ON_ROUND, on_round, NULL);
    plenum_section_register(ON_BULK, on_bulk, NULL);
    plenum_section_register(ON_HELLO, on_hello, NULL);
    plenum_section_register(ON_PADDED, on_padded, NULL);
    plenum_section_register(ON_HUGE, on_huge, NULL);
    test_barrier();
    overlapping_rounds();
    large_payloads_cross_rebuilds();
    members_run_ahead();
    a_result_starts_the_next_round();
    a_burst_outruns_the_window();
    a_creator_need_not_poll();
    free(members);
    return test_finish();
}
