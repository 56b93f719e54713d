/* Many sections and teams under the smallest budget: senders are held back, and all goes on. A
 * member stays away for a while; too short a while could hide a fault, but never fake one. */
#include <plenum.h>

#include <pthread.h>
#include <stdatomic.h>

#include "harness.h"

enum { OBJECTS = 8, SIZE = 100 * 1000, AWAY_MS = 15 };
enum { LINGER, CHECK_DATA, IGNORE, REFILL };
enum { SENT = TEST_FIRST_HANDLER };

static char *data;
static atomic_size_t sent, delivered;

static void poll_for_a_while(void)
{
    for (int i = 0; i < AWAY_MS; i++) {
        for (int j = 0; j < 16; j++)
            gasnet_AMPoll();
        test_sleep_ms(1);
    }
}

static void on_sent(gex_Token_t token)
{
    (void)token;
    sent++;
}

static void ignore(plenum_section_t section, uint32_t element, const void *payload, size_t size,
                   void *unused)
{
    (void)section, (void)element, (void)payload, (void)size, (void)unused;
}

static void check_data(plenum_section_t section, uint32_t element, const void *payload, size_t size,
                       void *unused)
{
    (void)section, (void)element, (void)unused;
    CHECK_EQ(size, SIZE);
    CHECK_PATTERN(payload, size, 1);
    delivered++;
}

/* The first multicast overdraws the creator's allowance, and so the second does not return. */
static void linger(plenum_section_t section, uint32_t element, const void *payload, size_t size,
                   void *unused)
{
    (void)section, (void)element, (void)payload, (void)size, (void)unused;
    if (test.rank == test.size - 1) {
        poll_for_a_while();
        CHECK_THAT(sent <= 1, "%zu multicasts have piled up here", sent);
    }
}

/* A chain, so that the last rank is behind forwarders. */
static plenum_section_t chain_of_all(void)
{
    plenum_member_t *members = test_alloc(test.size * sizeof *members);
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        members[rank].rank = rank;
    plenum_section_t section = plenum_section_create(test.tm, members, test.size, NULL, NULL);
    plenum_section_rebuild(section, 1);
    free(members);
    return section;
}

static void a_slow_member_holds_back_all_its_sections(void)
{
    if (test.rank == 0) {
        plenum_section_t sections[OBJECTS];
        gex_Event_t events[OBJECTS];
        for (size_t i = 0; i < OBJECTS; i++) {
            sections[i] = chain_of_all();
            if (i == 0)
                plenum_section_multicast(sections[i], LINGER, NULL, 0);
            plenum_section_multicast(sections[i], CHECK_DATA, data, SIZE);
            gex_AM_RequestShort(test.tm, test.size - 1, SENT, 0);
        }
        for (size_t i = 0; i < OBJECTS; i++)
            events[i] = plenum_section_destroy(sections[i]);
        gex_Event_WaitAll(events, OBJECTS, 0);
    }
    test_barrier();
    CHECK_EQ(delivered, OBJECTS);
}

/* The teams beyond the boards' number send messages. */
static void a_late_member_holds_back_all_its_teams(void)
{
    enum { BOARDS = 11, TEAMS = 6 };
    gex_TM_t teams[BOARDS + TEAMS];
    gex_Event_t events[TEAMS];
    char *copies = test_alloc((size_t)TEAMS * SIZE);
    for (size_t i = 0; i < COUNT(teams); i++)
        gex_TM_Split(&teams[i], test.tm, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    if (test.rank != 0)
        test_barrier();
    for (size_t i = 0; i < TEAMS; i++)
        events[i] = gex_Coll_BroadcastNB(teams[BOARDS + i], 0, copies + i * SIZE, data, SIZE, 0);
    if (test.rank == 0) {
        poll_for_a_while();
        for (size_t i = 1; i < TEAMS; i++)
            CHECK_THAT(events[i] && gex_Event_Test(events[i]) == GASNET_ERR_NOT_READY,
                       "broadcast %zu waits in the memory of a rank that has not begun it", i);
        test_barrier();
    }
    gex_Event_WaitAll(events, TEAMS, 0);
    for (size_t i = 0; i < TEAMS; i++)
        CHECK_PATTERN(copies + i * SIZE, SIZE, 1);
    free(copies);
}

/* Contributions to a section whose operator holds up another thread. */

enum { CONTRIBUTIONS = 100 };
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_size_t contributed, results;
static atomic_bool caught;

static void add_at_gate(const void *left, void *right, size_t count, const void *unused)
{
    (void)count, (void)unused;
    caught = true;
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    *(uint64_t *)right += *(const uint64_t *)left;
}

static void check_sum(plenum_section_t section, uint64_t number, const void *sum, size_t size,
                      void *unused)
{
    (void)section, (void)size, (void)unused;
    CHECK_EQ(number, results++);
    CHECK_EQ(*(const uint64_t *)sum, 2 * number);
}

static void contribute(plenum_section_t section, uint64_t number)
{
    for (uint32_t element = 0; element < 2; element++, contributed++)
        CHECK_OK(plenum_section_contribute(section, element, &number, GEX_DT_U64, sizeof number, 1,
                                           GEX_OP_USER, add_at_gate, NULL));
}

static void *contribute_first(void *section)
{
    contribute(*(plenum_section_t *)section, 0);
    return NULL;
}

static void *contribute_the_rest(void *section)
{
    for (uint64_t number = 1; number < CONTRIBUTIONS; number++)
        contribute(*(plenum_section_t *)section, number);
    return NULL;
}

static void a_slow_operator_holds_back_contributions(void)
{
    plenum_member_t members[] = {{test.rank, 0}, {test.rank, 1}};
    plenum_section_t section = plenum_section_create(test.tm, members, 2, check_sum, NULL);
    pthread_t first, rest;
    pthread_mutex_lock(&gate);
    CHECK_OK(pthread_create(&first, NULL, contribute_first, &section));
    while (!caught)
        test_sleep_ms(1);
    CHECK_OK(pthread_create(&rest, NULL, contribute_the_rest, &section));
    test_sleep_ms(AWAY_MS);
    CHECK_THAT(contributed < CONTRIBUTIONS / 4, "%zu contributions have piled up", contributed);
    pthread_mutex_unlock(&gate);
    CHECK_OK(pthread_join(first, NULL));
    CHECK_OK(pthread_join(rest, NULL));
    gex_Event_Wait(plenum_section_destroy(section));
    CHECK_EQ(results, CONTRIBUTIONS);
}

enum { FULL = 1100 }; /* so many empty multicasts fill a section */
static size_t refills;
static bool has_got_through;

static void refill(plenum_section_t section, uint32_t element, const void *payload, size_t size,
                   void *unused)
{
    (void)element, (void)payload, (void)size, (void)unused;
    CHECK_THAT(refills < 20 * FULL, "callbacks keep a multicast waiting for ever");
    for (int left = refills++ ? 1 : FULL; left > 0 && !has_got_through; left--)
        plenum_section_multicast(section, REFILL, NULL, 0);
}

static void callbacks_do_not_starve_a_multicast(void)
{
    plenum_section_t section =
        plenum_section_create(test.tm, &(plenum_member_t){test.rank, 0}, 1, NULL, NULL);
    plenum_section_multicast(section, REFILL, NULL, 0);
    GASNET_BLOCKUNTIL(refills > 0);
    plenum_section_multicast(section, IGNORE, NULL, 0);
    has_got_through = true;
    gex_Event_Wait(plenum_section_destroy(section));
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t table[] = {HANDLER(SENT, on_sent, REQUEST, SHORT, 0)};
    CHECK_OK(setenv("PLENUM_BUFFER_BUDGET", "3KB", 1));
    test_start(&argc, &argv, 1);
    data = test_alloc(SIZE);
    test_fill(data, SIZE, 1);
    plenum_section_register(LINGER, linger, NULL);
    plenum_section_register(CHECK_DATA, check_data, NULL);
    plenum_section_register(IGNORE, ignore, NULL);
    plenum_section_register(REFILL, refill, NULL);
    test_register(table, COUNT(table));

    a_slow_member_holds_back_all_its_sections();
    if (test.size > 1)
        a_late_member_holds_back_all_its_teams();
    if (test.rank == 0) {
        a_slow_operator_holds_back_contributions();
        callbacks_do_not_starve_a_multicast();
    }
    free(data);
    return test_finish();
}
