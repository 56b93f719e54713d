/* Each row of "how a job ends", on simulated jobs of up to 4,500 hosts. */
#include "cluster.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { SEEDS = 100 };
static unsigned seed;

#define FOR_SEEDS() for (seed = 0; seed < SEEDS && (cluster_build(seed), true); seed++)
#define FOR_RANKS(name) \
    for (struct rank * (name) = cluster.ranks; (name) < cluster.ranks + cluster.size; (name)++)
#define CHECK(condition)                               \
    do {                                               \
        if (!(condition))                              \
            fail_msg("seed %u: %s", seed, #condition); \
    } while (0)

/* News crosses the deepest tree a few times within this. */
#define TRAVEL_TIME (400 * PL_MS)

/* Often one that houses a supervisor near the root. */
static struct rank *any_rank(void)
{
    return &cluster.ranks[random_below(random_below(2) ? cluster.size : PL_MIN(cluster.size, 3))];
}

static uint64_t duration(void)
{
    return cluster.ended_at - cluster.started_at;
}

static void check_end(int status, const char *message)
{
    CHECK(cluster.outcome.status == status);
    CHECK(cluster.messages == (message != NULL));
    CHECK(!message || strstr(cluster.message, message));
    CHECK(!cluster.aborts);
    FOR_RANKS (rank)
        CHECK(rank->has_ended &&
              (rank->status == status || (rank->is_stubborn && rank->status == 128 + SIGKILL)));
}

static void finished_ranks_stay_until_all_have_finished(void **state)
{
    (void)state;
    FOR_SEEDS () {
        uint64_t last = 0;
        FOR_RANKS (rank) {
            rank->deed = FINISH;
            rank->moment = random_below(1000) * PL_SECOND;
            last = PL_MAX(last, rank->moment);
        }
        cluster_run();
        check_end(0, NULL);
        FOR_RANKS (rank)
            CHECK(rank->ended_at >= cluster.started_at + last && !rank->was_told_to_quit);
        CHECK(duration() < last + TRAVEL_TIME);
    }
}

static void an_exit_gives_the_others_time_and_then_ends_them(void **state)
{
    (void)state;
    FOR_SEEDS () {
        int code = seed % 3 ? 5 : 0;
        any_rank()->is_stubborn = seed % 2;
        struct rank *leaver = any_rank();
        leaver->deed = EXIT;
        leaver->code = code;
        cluster_run();
        check_end(code, NULL);
        FOR_RANKS (rank)
            CHECK(rank == leaver ||
                  (rank->was_told_to_quit && rank->ended_at >= cluster.started_at + EXIT_TIME));
        CHECK(duration() < EXIT_TIME + PL_QUIT_TIME + TRAVEL_TIME);
    }
}

static void a_failing_status_beats_a_zero(void **state)
{
    (void)state;
    FOR_SEEDS () {
        FOR_RANKS (rank) {
            rank->deed = random_below(2) ? EXIT : FINISH;
            rank->moment = random_below(100 * PL_MS);
        }
        struct rank *failing = any_rank();
        failing->deed = EXIT;
        failing->code = 9;
        cluster_run();
        check_end(9, NULL);
        FOR_RANKS (rank)
            CHECK(!rank->was_told_to_quit);
    }
}

static void many_failures_at_once_give_one_message_and_one_status(void **state)
{
    (void)state;
    FOR_SEEDS () {
        any_rank()->is_stubborn = seed % 2;
        for (uint64_t count = 1 + random_below(cluster.size); count; count--) {
            struct rank *rank = any_rank();
            rank->deed = CRASH;
            rank->code = 129 + (int)random_below(8);
            rank->moment = random_below(30 * PL_MS);
        }
        cluster_run();
        CHECK(cluster.outcome.status > 128);
        check_end(cluster.outcome.status, "has crashed");
        CHECK(duration() < PL_QUIT_TIME + TRAVEL_TIME);
    }
}

static void a_rank_that_vanishes_is_named_once_even_if_it_houses_a_supervisor(void **state)
{
    (void)state;
    FOR_SEEDS () {
        FOR_RANKS (rank)
            rank->deed = random_below(3) ? WAIT : FINISH;
        struct rank *victim = any_rank();
        victim->deed = VANISH;
        victim->moment = random_below(200 * PL_MS);
        cluster_run();

        char named[64];
        snprintf(named, sizeof named, "rank %d on h was killed", (int)(victim - cluster.ranks));
        CHECK(cluster.messages == 1 && strstr(cluster.message, named) && !cluster.aborts);
        FOR_RANKS (rank)
            CHECK(rank->has_ended && rank->status);
        CHECK(duration() < victim->moment + PL_QUIT_TIME + TRAVEL_TIME);
    }
}

static void any_mix_of_deeds_ends_the_job_with_a_failure(void **state)
{
    (void)state;
    FOR_SEEDS () {
        FOR_RANKS (rank) {
            rank->deed = (enum deed)random_below(VANISH + 1);
            rank->code = rank->deed == CRASH ? 139 : (int)random_below(3);
            rank->moment = random_below(PL_SECOND);
            rank->is_stubborn = !random_below(8);
        }
        struct rank *first = any_rank();
        first->deed = seed % 2 ? VANISH : CRASH;
        first->code = 139;
        first->moment = 0;
        cluster_run();
        CHECK(!cluster.aborts);
        FOR_RANKS (rank)
            CHECK(rank->has_ended && rank->status);
        CHECK(duration() < 4 * PL_QUIT_TIME + TRAVEL_TIME);
    }
}

static void a_host_that_never_answers_is_left_to_the_launcher(void **state)
{
    (void)state;
    FOR_SEEDS () {
        struct rank *culprit = any_rank();
        culprit->deed = CRASH;
        culprit->code = 139;
        size_t frozen = any_rank()->host;
        if (frozen != culprit->host)
            cluster.frozen_host = frozen;
        cluster_run();
        CHECK(culprit->has_ended && cluster.messages == 1);
        CHECK((cluster.aborts > 0) == (frozen != culprit->host));
        CHECK(duration() < PL_QUIT_TIME + 2 * PL_ROOT_TIME + PL_LEAVE_TIME + TRAVEL_TIME);
    }
}

static void sigterm_leaves_time_for_a_checkpoint_only_if_a_rank_handles_it(void **state)
{
    (void)state;
    FOR_SEEDS () {
        bool is_handled = seed / 10 % 2;
        FOR_RANKS (rank) {
            rank->handles = is_handled && (seed % 3 || random_below(2));
            rank->deed = !rank->handles ? WAIT : random_below(2) ? FINISH : EXIT;
            rank->moment = random_below(20 * PL_SECOND);
        }
        struct rank *saver = any_rank();
        saver->handles = is_handled;
        saver->deed = is_handled ? FINISH : WAIT;
        cluster.signal = SIGTERM;
        cluster_run();
        check_end(128 + SIGTERM, "on SIGTERM");
        CHECK(cluster.outcome.signal == SIGTERM);
        FOR_RANKS (rank)
            CHECK(rank->signals == rank->handles && rank->was_told_to_quit == !rank->handles);
        CHECK(duration() < (is_handled ? CHECKPOINT_TIME : 0) + 2 * TRAVEL_TIME);
    }
}

static void sigusr2_ends_only_a_job_without_a_handler(void **state)
{
    (void)state;
    FOR_SEEDS () {
        struct rank *handler = any_rank();
        handler->handles = seed / 10 % 2;
        cluster.signal = SIGUSR2;
        cluster_run();
        if (handler->handles)
            CHECK(handler->signals == 1 && !cluster.ended_at && !cluster.messages);
        else
            check_end(128 + SIGUSR2, "on SIGUSR2");
    }
}

static void the_time_limit_brings_every_report(void **state)
{
    (void)state;
    FOR_SEEDS () {
        cluster.time_limit = 60 * PL_SECOND;
        cluster_run();
        check_end(PL_TIME_LIMIT_STATUS, "time limit (soon)");
        FOR_RANKS (rank)
            CHECK(rank->reports == 1 && rank->ended_at >= cluster.time_limit);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finished_ranks_stay_until_all_have_finished),
        cmocka_unit_test(an_exit_gives_the_others_time_and_then_ends_them),
        cmocka_unit_test(a_failing_status_beats_a_zero),
        cmocka_unit_test(many_failures_at_once_give_one_message_and_one_status),
        cmocka_unit_test(a_rank_that_vanishes_is_named_once_even_if_it_houses_a_supervisor),
        cmocka_unit_test(any_mix_of_deeds_ends_the_job_with_a_failure),
        cmocka_unit_test(a_host_that_never_answers_is_left_to_the_launcher),
        cmocka_unit_test(sigterm_leaves_time_for_a_checkpoint_only_if_a_rank_handles_it),
        cmocka_unit_test(sigusr2_ends_only_a_job_without_a_handler),
        cmocka_unit_test(the_time_limit_brings_every_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
