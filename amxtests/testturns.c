/* Every sender gets its turn behind a flood. Each flood outruns its slow receiver, and ends only
 * when its victim has got through. */
#include "harness.h"

#include <plenum.h>

#include <pthread.h>
#include <stdatomic.h>

enum { DROP = TEST_FIRST_HANDLER, THROUGH, ANSWER, STOP };
enum { SIZE = 65536, HEAD_START_MS = 10, RINGS = 16 };

static char payload[SIZE];
static atomic_bool stopped, answered;
static gex_TM_t ends; /* rank 0 and the last */

static void dawdle(double seconds)
{
    for (double end = test_seconds() + seconds; test_seconds() < end;)
        continue;
}

static void on_drop(gex_Token_t token)
{
    (void)token;
    if (!stopped)
        dawdle(3e-6);
}

static void on_multicast(plenum_section_t section, uint32_t element, const void *data, size_t size,
                         void *unused)
{
    (void)section, (void)element, (void)data, (void)size, (void)unused;
}

static void on_through(gex_Token_t token, void *data, size_t size)
{
    CHECK_PATTERN(data, size, 0);
    gex_AM_ReplyShort0(token, ANSWER, 0);
}

static void on_answer(gex_Token_t token)
{
    (void)token;
    answered = true;
}

static void on_stop(gex_Token_t token)
{
    (void)token;
    stopped = true;
}

static void stop_all(void)
{
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        gex_AM_RequestShort0(test.tm, rank, STOP, 0);
}

static bool goes_on(double start, const char *victim)
{
    CHECK_PATIENCE(start, victim);
    return !stopped;
}

static void *flood_with_shorts(void *victim)
{
    for (double start = test_seconds(); goes_on(start, victim);)
        gex_AM_RequestShort0(test.tm, 0, DROP, 0);
    return NULL;
}

static void *flood_with_multicasts(void *victim)
{
    plenum_section_t section =
        plenum_section_create(test.tm, &(plenum_member_t){0, 0}, 1, NULL, NULL);
    for (double start = test_seconds(); goes_on(start, victim);)
        plenum_section_multicast(section, 0, payload, SIZE);
    gex_Event_Wait(plenum_section_destroy(section));
    return NULL;
}

static void send_largest_medium(void)
{
    answered = false;
    gex_AM_RequestMedium0(test.tm, 0, THROUGH, payload, SIZE, GEX_EVENT_NOW, 0);
    GASNET_BLOCKUNTIL(answered);
}

static void broadcast_largest_piece(void)
{
    gex_Event_Wait(gex_Coll_BroadcastNB(ends, test.size > 1, payload, payload, SIZE, 0));
}

/* A thread of the flooder floods rank 0, while the last rank's main thread acts. */
static void behind(void *(*flood)(void *), gex_Rank_t flooder, void (*act)(void), char *victim)
{
    pthread_t thread = {0};
    stopped = false;
    test_barrier();
    if (test.rank == flooder)
        CHECK_OK(pthread_create(&thread, NULL, flood, victim));
    if (test.rank == test.size - 1) {
        test_sleep_ms(HEAD_START_MS);
        act();
        stop_all();
    } else if (test.rank == 0 && act == broadcast_largest_piece) {
        act();
    }
    /* Rank 0 takes the flood slowly. */
    for (double start = test_seconds(); test.rank == 0 && goes_on(start, victim); dawdle(1e-4))
        gasnet_AMPoll();
    GASNET_BLOCKUNTIL(stopped);
    if (test.rank == flooder)
        CHECK_OK(pthread_join(thread, NULL));
    test_barrier();
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(DROP, on_drop, REQUEST, SHORT, 0),
        HANDLER(THROUGH, on_through, REQUEST, MEDIUM, 0),
        HANDLER(ANSWER, on_answer, REPLY, SHORT, 0),
        HANDLER(STOP, on_stop, REQUEST, SHORT, 0),
    };
    /* So that a rank's threads compete for the same queues. */
    setenv("PLENUM_WORKERS", "1", 1);
    test_start(&argc, &argv, 0);
    gex_Rank_t last = test.size - 1;
    test_fill(payload, SIZE, 0);
    gex_TM_Split(&ends, test.tm, test.rank == 0 || test.rank == last, (int)test.rank, NULL, 0,
                 GEX_FLAG_TM_NO_SCRATCH);
    plenum_section_register(0, on_multicast, NULL);
    test_register(handlers, COUNT(handlers));

    behind(flood_with_shorts, last, send_largest_medium, "a Medium behind its rank's Shorts");
    behind(flood_with_shorts, last, broadcast_largest_piece,
           "a broadcast behind its rank's Shorts");
    behind(flood_with_multicasts, last, send_largest_medium,
           "a Medium behind its rank's multicasts");
    /* In shared memory, these two write to one ring. */
    if (last > RINGS)
        behind(flood_with_shorts, last - RINGS, send_largest_medium,
               "a Medium behind another rank's Shorts");
    return test_finish();
}
