/* The clocks as this machine has them. testskew.c gives the ranks clocks that disagree. */
#include "harness.h"

#include <plenum.h>
#include <stdatomic.h>

enum { ASK = TEST_FIRST_HANDLER, TELL };

static double told;
static atomic_bool answered, finished;

static void on_ask(gex_Token_t token)
{
    double now = plenum_wtime();
    gex_AM_ReplyMedium0(token, TELL, &now, sizeof now, GEX_EVENT_NOW, 0);
}

static void on_tell(gex_Token_t token, void *data, size_t size)
{
    (void)token;
    memcpy(&told, data, size);
    answered = true;
}

static void check_local_clock(void)
{
    uint64_t before = gasnett_ticks_to_ns(gasnett_ticks_now());
    test_sleep_ms(1);
    double now = plenum_wtime();
    test_sleep_ms(1);
    CHECK(before < now * 1e9 && now * 1e9 < gasnett_ticks_to_ns(gasnett_ticks_now()));
    CHECK(plenum_wtick() > 0 && plenum_wtick() < 0.011);
}

/* Rank 0 reads its clock between two readings of ours. */
static void check_against_rank_0(void)
{
    for (int round = 0; round < 10; round++) {
        answered = false;
        double before = plenum_global_time();
        double slack = plenum_clock_query().error;
        gex_AM_RequestShort0(test.tm, 0, ASK, 0);
        GASNET_BLOCKUNTIL(answered);
        double after = plenum_global_time();
        slack = MAX(slack, plenum_clock_query().error);
        CHECK_THAT(before - slack <= told && told <= after + slack,
                   "rank 0 read %.9f between %.9f and %.9f, with a bound of %.9f", told, before,
                   after, slack);
    }
}

static void *watch_for_steps_back(void *unused)
{
    for (double last = 0; !finished; gasnett_sched_yield()) {
        double now = plenum_global_time();
        CHECK_THAT(now >= last, "the global clock went from %.9f to %.9f", last, now);
        last = now;
    }
    return unused;
}

int main(int argc, char **argv)
{
    check_local_clock();
    CHECK(!plenum_clock_is_global());
    test_start(&argc, &argv, 1);
    gex_AM_Entry_t handlers[] = {HANDLER(ASK, on_ask, REQUEST, SHORT, 0),
                                 HANDLER(TELL, on_tell, REPLY, MEDIUM, 0)};
    test_register(handlers, COUNT(handlers));

    CHECK(plenum_clock_sync(0) >= 0);
    CHECK(plenum_clock_is_global());
    check_against_rank_0();

    pthread_t watcher;
    CHECK_EQ(pthread_create(&watcher, NULL, watch_for_steps_back, NULL), 0);
    plenum_clock_sync(test.rank == 0 ? 0.02 : 0); /* the longest time counts */
    finished = true;
    pthread_join(watcher, NULL);
    check_against_rank_0();

    gex_Rank_t nbrhd;
    gex_System_QueryMyPosition(NULL, &nbrhd, NULL, NULL);
    plenum_clock_info_t info = plenum_clock_query();
    CHECK_EQ(info.round_trip == 0, nbrhd == 0);
    if (test.rank == 0)
        CHECK(info.offset == 0 && info.drift == 0 && info.error == 0);
    return test_finish();
}
