/* Teams and sections under threads: each goes on while another is held up, and keeps its order
 * whichever threads advance it. */
#include <plenum.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "harness.h"

enum { THREADS = 3, WORDS = 300, BOARDS = 12 };
enum { CONTRIBUTE, COUNT_DELIVERY };
enum { FLOOD = TEST_FIRST_HANDLER, ECHO, STOP };

static pthread_t spawn(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, run, argument));
    return thread;
}

static gex_TM_t copy_of(gex_TM_t parent)
{
    gex_TM_t copy;
    gex_TM_Split(&copy, parent, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    return copy;
}

static void reduce(gex_TM_t team, uint64_t value, size_t count)
{
    uint64_t words[WORDS] = {0};
    for (size_t i = 0; i < count; i++)
        words[i] = value + i;
    gex_Event_Wait(gex_Coll_ReduceToAllNB(team, words, words, GEX_DT_U64, sizeof *words, count,
                                          GEX_OP_ADD, NULL, NULL, 0));
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(words[i], (value + i) * test.size);
}

static void add(const void *left, void *right, size_t count, const void *unused)
{
    (void)unused;
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)right)[i] += ((const uint64_t *)left)[i];
}

/* Sections of all ranks, whose members each return a multicast's number. */

static atomic_int callbacks_running;

static void contribute(plenum_section_t section, uint32_t element, const void *data, size_t size,
                       void *unused)
{
    (void)size, (void)unused;
    CHECK_EQ(callbacks_running++, 0);
    CHECK_OK(plenum_section_contribute(section, element, data, GEX_DT_U64, sizeof(uint64_t), 1,
                                       GEX_OP_USER, add, NULL));
    callbacks_running--;
}

static void check_sum(plenum_section_t section, uint64_t number, const void *data, size_t size,
                      void *results)
{
    (void)section, (void)size;
    CHECK_EQ(callbacks_running++, 0);
    CHECK_EQ(*(const uint64_t *)data, number * test.size);
    CHECK_EQ((*(size_t *)results)++, number);
    callbacks_running--;
}

static plenum_section_t section_of_all(size_t *results)
{
    plenum_member_t *members = test_alloc(test.size * sizeof *members);
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        members[rank].rank = rank;
    plenum_section_t id = plenum_section_create(test.tm, members, test.size, check_sum, results);
    free(members);
    return id;
}

/* Collective over the team. */
static void *split_reduce_and_multicast(void *team)
{
    size_t results = 0, rounds = test_scaled(20);
    plenum_section_t section = section_of_all(&results);
    for (uint64_t round = 0; round < rounds; round++) {
        plenum_section_multicast(section, CONTRIBUTE, &round, sizeof round);
        gex_TM_t copy = copy_of(team);
        reduce(copy, round + (uintptr_t)gex_TM_QueryCData(team), 1 + round * 97 % WORDS);
        gex_TM_Destroy(copy, NULL, 0);
    }
    gex_Event_Wait(plenum_section_destroy(section));
    CHECK_EQ(results, rounds);
    return NULL;
}

static void each_thread_has_a_team_and_a_section(void)
{
    gex_TM_t teams[THREADS];
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        teams[i] = copy_of(test.tm);
        gex_TM_SetCData(teams[i], (void *)(1000 * i));
    }
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = spawn(split_reduce_and_multicast, teams[i]);
    for (size_t i = 0; i < THREADS; i++) {
        CHECK_OK(pthread_join(threads[i], NULL));
        gex_TM_Destroy(teams[i], NULL, 0);
    }
}

/* An operator that holds up whichever thread runs it. The main thread stays out of the library
 * until another has been caught, and whatever then waits for that one hangs the test. */

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool caught;

static void add_at_gate(const void *left, void *right, size_t count, const void *unused)
{
    caught = true;
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    add(left, right, count, unused);
}

static pthread_t catch_thread(void *(*run)(void *), void *argument)
{
    pthread_mutex_lock(&gate);
    caught = false;
    pthread_t thread = spawn(run, argument);
    while (!caught)
        test_sleep_ms(1);
    return thread;
}

static void release_thread(pthread_t thread)
{
    pthread_mutex_unlock(&gate);
    CHECK_OK(pthread_join(thread, NULL));
}

static void *let_others_start_and_wait(void *event)
{
    gex_Event_Wait(gex_Coll_BarrierNB(test.tm, 0));
    gex_Event_Wait(event);
    return NULL;
}

/* Rank 0 is caught. It starts first and alone, so that its main thread has nothing to combine. */
static void an_operator_holds_up_only_its_team(void)
{
    gex_TM_t held = copy_of(test.tm);
    uint64_t sum = 1, word = test.rank;
    pthread_t thread = pthread_self();
    test_barrier();
    if (test.rank != 0)
        gex_Event_Wait(gex_Coll_BarrierNB(test.tm, 0));
    gex_Event_t first =
        gex_Coll_ReduceToAllNB(held, &sum, &sum, GEX_DT_U64, sizeof sum, 1, GEX_OP_USER,
                               test.rank == 0 ? add_at_gate : add, NULL, 0);
    if (test.rank == 0)
        thread = catch_thread(let_others_start_and_wait, first);
    gex_Event_t second = gex_Coll_BroadcastNB(held, 1, &word, &word, sizeof word, 0);

    split_reduce_and_multicast(test.tm);
    if (test.rank == 0) {
        CHECK_EQ(gex_Event_Test(second), GASNET_ERR_NOT_READY);
        release_thread(thread);
    } else {
        gex_Event_Wait(first);
    }
    gex_Event_Wait(second);
    CHECK_EQ(sum, test.size);
    CHECK_EQ(word, 1);
    gex_TM_Destroy(held, NULL, 0);
}

static atomic_size_t deliveries;

static void count_delivery(plenum_section_t section, uint32_t element, const void *data,
                           size_t size, void *unused)
{
    (void)section, (void)element, (void)data, (void)size, (void)unused;
    deliveries++;
}

static void contribute_twice(plenum_section_t section, uint64_t number)
{
    uint64_t parts[] = {0, number * test.size};
    for (uint32_t element = 0; element < COUNT(parts); element++)
        CHECK_OK(plenum_section_contribute(section, element, &parts[element], GEX_DT_U64,
                                           sizeof *parts, 1, GEX_OP_USER, add_at_gate, NULL));
}

static void *contribute_first(void *section)
{
    contribute_twice(*(plenum_section_t *)section, 0);
    return NULL;
}

/* Each rank has a section of two members of its own. */
static void an_operator_holds_up_only_its_section(void)
{
    size_t results = 0;
    plenum_member_t members[] = {{test.rank, 0}, {test.rank, 1}};
    plenum_section_t held = plenum_section_create(test.tm, members, 2, check_sum, &results);
    plenum_section_multicast(held, COUNT_DELIVERY, NULL, 0);
    GASNET_BLOCKUNTIL(deliveries == 2);

    pthread_t thread = catch_thread(contribute_first, &held);
    contribute_twice(held, 1);
    plenum_section_multicast(held, COUNT_DELIVERY, NULL, 0);
    gex_Event_t destroyed = plenum_section_destroy(held);
    split_reduce_and_multicast(test.tm);
    CHECK_EQ(gex_Event_Test(destroyed), GASNET_ERR_NOT_READY);
    release_thread(thread);
    gex_Event_Wait(destroyed);
    CHECK_EQ(results, 2);
    CHECK_EQ(deliveries, 4);
}

/* Threads that flood contend, and so move to workers of their own. Their polls then advance one
 * team and one section through all of those. */

static atomic_bool flooding;
static atomic_size_t requests, echoes;

static void on_flood(gex_Token_t token)
{
    gex_AM_ReplyShort(token, ECHO, 0);
}

static void on_echo(gex_Token_t token)
{
    (void)token;
    echoes++;
}

static void *flood(void *unused)
{
    enum { BURST = 64 };
    while (flooding) {
        size_t wanted = atomic_fetch_add(&requests, BURST) + BURST;
        for (int i = 0; i < BURST; i++)
            gex_AM_RequestShort(test.tm, test.next, FLOOD, 0);
        GASNET_BLOCKUNTIL(echoes >= wanted);
        sched_yield();
    }
    return unused;
}

static void order_survives_a_flood(void)
{
    enum { IN_FLIGHT = 4, SIZE = 300 * 1000 };
    gex_TM_t team = copy_of(test.tm);
    char *blocks = test_alloc((size_t)IN_FLIGHT * SIZE);
    size_t results = 0, rounds = test_scaled(8);
    plenum_section_t section = section_of_all(&results);
    pthread_t threads[THREADS];
    flooding = true;
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = spawn(flood, NULL);

    for (uint64_t first = 0; first < rounds * IN_FLIGHT; first += IN_FLIGHT) {
        gex_Event_t events[IN_FLIGHT][2];
        uint64_t sums[IN_FLIGHT];
        for (size_t i = 0; i < IN_FLIGHT; i++) {
            char *block = blocks + i * SIZE;
            gex_Rank_t root = (first + i) % test.size;
            test_fill(block, SIZE, test.rank == root ? first + i : UINT64_MAX);
            *(uint64_t *)block = sums[i] = first + i;
            plenum_section_multicast(section, CONTRIBUTE, block, SIZE / 4);
            test_fill(block, sizeof(uint64_t), first + i);
            events[i][0] = gex_Coll_BroadcastNB(team, root, block, block, SIZE, 0);
            events[i][1] = gex_Coll_ReduceToAllNB(team, &sums[i], &sums[i], GEX_DT_U64,
                                                  sizeof *sums, 1, GEX_OP_USER, add, NULL, 0);
        }
        gex_Event_Wait(events[IN_FLIGHT - 1][1]);
        CHECK_OK(gex_Event_TestAll(&events[0][0], 2 * IN_FLIGHT - 1, 0)); /* in start order */
        for (size_t i = 0; i < IN_FLIGHT; i++) {
            CHECK_PATTERN(blocks + i * SIZE, SIZE, first + i);
            CHECK_EQ(sums[i], (first + i) * test.size);
        }
    }
    gex_Event_Wait(plenum_section_destroy(section));
    CHECK_EQ(results, rounds * IN_FLIGHT);

    flooding = false;
    for (size_t i = 0; i < THREADS; i++)
        CHECK_OK(pthread_join(threads[i], NULL));
    gex_TM_Destroy(team, NULL, 0);
    free(blocks);
}

static atomic_bool stop;

static void on_stop(gex_Token_t token)
{
    (void)token;
    stop = true;
}

static void *wait_for_stop(void *unused)
{
    GASNET_BLOCKUNTIL(stop);
    return unused;
}

/* The thread that starts the barriers only tests, which does not poll. */
static void any_poller_advances_a_collective(void)
{
    stop = false;
    gex_TM_t team = copy_of(test.tm);
    pthread_t thread = spawn(wait_for_stop, NULL);
    for (size_t round = 0; round < 10; round++) {
        gex_Event_t event = gex_Coll_BarrierNB(team, 0);
        while (gex_Event_Test(event) != GASNET_OK)
            test_sleep_ms(1);
    }
    gex_AM_RequestShort(test.tm, test.rank, STOP, 0);
    CHECK_OK(pthread_join(thread, NULL));
    gex_TM_Destroy(team, NULL, 0);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t table[] = {HANDLER(FLOOD, on_flood, REQUEST, SHORT, 0),
                              HANDLER(ECHO, on_echo, REPLY, SHORT, 0),
                              HANDLER(STOP, on_stop, REQUEST, SHORT, 0)};
    test_start(&argc, &argv, 1);
    plenum_section_register(CONTRIBUTE, contribute, NULL);
    plenum_section_register(COUNT_DELIVERY, count_delivery, NULL);
    test_register(table, COUNT(table));

    each_thread_has_a_team_and_a_section();
    an_operator_holds_up_only_its_section();
    for (int by_messages = 0; by_messages < 2; by_messages++) {
        for (int i = 0; by_messages && i < BOARDS; i++)
            copy_of(test.tm); /* so that no board is left */
        if (test.size > 1)
            an_operator_holds_up_only_its_team();
        any_poller_advances_a_collective();
        order_survives_a_flood();
    }
    return test_finish();
}
