/* A process chooses its timer once, so every case runs in a child. */
#include "child.h"

#include "tools/ticks.h"
#include "util/clock.h"

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * PL_SECOND + (uint64_t)now.tv_nsec;
}

/* The kernel's readings bracket ours, so that load cannot fail this. */
static void compare_with_kernel(void)
{
    gasnett_ticks_now();
    uint64_t outer = clock_ns(CLOCK_MONOTONIC_RAW);
    gasnett_tick_t start = pl_ticks_in_order();
    uint64_t inner = clock_ns(CLOCK_MONOTONIC_RAW);
    REQUIRE(gasnett_nsleep(50 * PL_MS) == 0);
    inner = clock_ns(CLOCK_MONOTONIC_RAW) - inner;
    uint64_t ns = gasnett_ticks_to_ns(pl_ticks_in_order() - start);
    outer = clock_ns(CLOCK_MONOTONIC_RAW) - outer;
    REQUIRE(ns > inner - inner / 5000 && ns < outer + outer / 5000);

    double step_us = (double)pl_ticks()->step * pl_ticks()->seconds_per_tick * 1e6;
    REQUIRE(step_us > 0 && step_us <= gasnett_tick_granularityus());
    REQUIRE(gasnett_tick_overheadus() > 0);
}

static void compare_without_counter(void)
{
    gasnett_setenv("PLENUM_CYCLE_COUNTER", "off");
    uint64_t before = clock_ns(CLOCK_MONOTONIC_RAW), ticks = gasnett_ticks_now();
    REQUIRE(before <= ticks && ticks <= clock_ns(CLOCK_MONOTONIC_RAW));
    REQUIRE(gasnett_ticks_to_ns(ticks) == ticks);
    compare_with_kernel();
}

TEST(both_sources_keep_the_kernels_time)
{
    assert_passes(compare_with_kernel);
    assert_passes(compare_without_counter);
}

static void convert_years(void)
{
    for (gasnett_tick_t ticks = 12345; ticks < UINT64_C(1) << 56; ticks = 3 * ticks + 1) {
        double wanted = (double)ticks * pl_ticks()->seconds_per_tick * 1e9;
        double ns = (double)gasnett_ticks_to_ns(ticks), slack = 1 + wanted * 1e-14;
        REQUIRE(ns >= wanted - slack && ns <= wanted + slack);
        REQUIRE(gasnett_ticks_to_ns(2 * ticks) - 2 * gasnett_ticks_to_ns(ticks) <= 1);
    }
}

TEST(conversion_is_linear_and_does_not_overflow)
{
    assert_passes(convert_years);
}

enum { THREADS = 8 };
static pthread_barrier_t start_line;

static void *convert_first(void *result)
{
    pthread_barrier_wait(&start_line);
    *(uint64_t *)result = gasnett_ticks_to_ns(UINT64_C(1) << 40);
    return NULL;
}

static void race_to_first_use(void)
{
    pthread_t threads[THREADS];
    uint64_t results[THREADS];
    pthread_barrier_init(&start_line, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, convert_first, &results[i]) == 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        REQUIRE(results[i] > 0 && results[i] == results[0]);
    }
}

TEST(threads_share_one_calibration)
{
    assert_passes(race_to_first_use);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_sources_keep_the_kernels_time),
        cmocka_unit_test(conversion_is_linear_and_does_not_overflow),
        cmocka_unit_test(threads_share_one_calibration),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
