/* Simulated clocks and networks, whose truth the estimates are compared with. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "clock/lead.h"

enum { BURST = 64, TRIPS = 2 * BURST, SEEDS = 200 };
#define RESOLUTION 2e-9

struct clock {
    double offset, drift;
};

/* Each way takes its fixed time, some jitter, and now and then a time slice. */
struct network {
    double out, back, jitter;
};

static const struct clock right = {0, 0};
static const struct network ethernet = {10e-6, 10e-6, 5e-6};

static double reading(struct clock clock, double time)
{
    return clock.offset + time * (1 + clock.drift);
}

static double delay(double fixed, double jitter)
{
    return fixed - jitter * log(1 - drand48()) + (drand48() < 0.02 ? 4e-3 : 0);
}

/* Two bursts that many seconds apart. Returns the true time at their end. */
static double simulate(struct clock here, struct clock there, struct network network,
                       double seconds, struct pl_trip trips[TRIPS])
{
    double time = 1000;
    for (size_t i = 0; i < TRIPS; i++) {
        time += i == BURST ? seconds : 1e-7;
        trips[i].sent = reading(here, time);
        time += delay(network.out, network.jitter);
        trips[i].remote = reading(there, time);
        time += delay(network.back, network.jitter);
        trips[i].received = reading(here, time);
    }
    return time;
}

static struct pl_lead fit(struct clock here, struct clock there, struct network network,
                          double seconds, double *end)
{
    struct pl_trip trips[TRIPS];
    struct pl_lead lead;
    *end = simulate(here, there, network, seconds, trips);
    assert_true(pl_lead_fit(trips, TRIPS, RESOLUTION, &lead));
    return lead;
}

static void assert_bounds_hold(struct pl_lead lead, struct clock here, double time)
{
    lead = pl_lead_at(lead, reading(here, time));
    assert_true(fabs(lead.at - lead.offset - time) <= lead.error);
    assert_true(fabs(lead.drift - here.drift / (1 + here.drift)) <= lead.drift_error);
}

static void recovers_100_ppm_within_1_ppm(void **state)
{
    (void)state;
    for (long seed = 0; seed < SEEDS; seed++) {
        srand48(seed);
        struct clock here = {3 * 3600, seed % 2 ? 100e-6 : -100e-6};
        double end;
        struct pl_lead lead = fit(here, right, ethernet, 1, &end);
        assert_true(fabs(lead.drift - here.drift) < 1e-6);
        assert_true(lead.error < 0.6 * lead.round_trip);
        assert_bounds_hold(lead, here, end);
    }
}

static void bounds_hold_on_any_network(void **state)
{
    (void)state;
    for (long seed = 0; seed < SEEDS; seed++) {
        srand48(seed);
        struct clock here = {1e5 * drand48(), 1.8e-3 * (drand48() - 0.5)};
        struct network lopsided = {seed % 2 * 1e-3 * drand48(), 1e-4 * drand48(), 1e-7};
        double end;
        struct pl_lead lead = fit(here, right, lopsided, seed % 3 * 0.05, &end);
        assert_bounds_hold(lead, here, end);
        assert_bounds_hold(lead, here, end + 60);
    }
}

static void bounds_hold_down_a_chain(void **state)
{
    (void)state;
    const struct network one_sided = {0, 50e-6, 1e-7}; /* so that the errors all add up */
    for (long seed = 0; seed < SEEDS; seed++) {
        srand48(seed);
        struct clock above = right;
        struct pl_lead total = {0};
        for (int level = 0; level < 3; level++) {
            struct clock here = {1e5 * drand48(), 5e-4 * (drand48() - 0.5)};
            double end;
            total = pl_lead_chain(fit(here, above, one_sided, 1 + level, &end), total);
            assert_bounds_hold(total, here, end);
            assert_bounds_hold(total, here, end + 60);
            assert_true(fabs(total.drift - here.drift) < 1e-6);
            above = here;
        }
    }
}

static void follows_a_clock_beyond_the_assumed_drift(void **state)
{
    (void)state;
    struct clock here = {5, 0.02};
    double end;
    struct pl_lead lead = fit(here, right, ethernet, 0.5, &end);
    assert_bounds_hold(lead, here, end);
}

static void notices_a_jump_and_fits_a_single_trip(void **state)
{
    (void)state;
    struct pl_trip trips[TRIPS];
    struct pl_lead lead;
    simulate(right, right, ethernet, 0.1, trips);
    trips[TRIPS - 1].remote += 10;
    assert_false(pl_lead_fit(trips, TRIPS, RESOLUTION, &lead));
    assert_true(pl_lead_fit(&trips[TRIPS - 1], 1, RESOLUTION, &lead));
    assert_true(fabs(lead.offset + 10) <= lead.error);

    /* A coarse clock may not move during a trip. */
    assert_true(pl_lead_fit(&(struct pl_trip){7, 7, 3}, 1, 4e-3, &lead));
    assert_true(fabs(lead.offset - 4) < 1e-9 && fabs(lead.error - 4e-3) < 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recovers_100_ppm_within_1_ppm),
        cmocka_unit_test(bounds_hold_on_any_network),
        cmocka_unit_test(bounds_hold_down_a_chain),
        cmocka_unit_test(follows_a_clock_beyond_the_assumed_drift),
        cmocka_unit_test(notices_a_jump_and_fits_a_single_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
