#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "../fabric.h"

static void every_two_players_meet_once(void **state)
{
    (void)state;
    for (gex_Rank_t count = 2; count <= 65; count++) {
        int meetings[65][65] = {{0}};
        for (gex_Rank_t round = 0; round < tournament_rounds(count); round++) {
            for (gex_Rank_t player = 0; player < count; player++) {
                gex_Rank_t other = opponent(player, round, count);
                assert_in_range(other, 0, count - 1);
                assert_int_equal(opponent(other, round, count), player);
                meetings[player][other]++;
            }
        }
        for (gex_Rank_t a = 0; a < count; a++)
            for (gex_Rank_t b = 0; b < count; b++)
                assert_int_equal(meetings[a][b], a != b || count % 2);
    }
}

static void percentiles_are_within_3_percent(void **state)
{
    (void)state;
    static struct histogram halves[2], sum;
    assert_true(isnan(percentile(&sum, 50)));
    for (int us = 1; us <= 1000; us++)
        histogram_add(&halves[us % 2], us * 1e-6);
    histogram_merge(&sum, &halves[0]);
    histogram_merge(&sum, &halves[1]);
    for (int percent = 1; percent <= 100; percent++)
        assert_true(fabs(percentile(&sum, percent) / (percent * 1e-5) - 1) < 0.03);

    histogram_add(&sum, -1e-6);
    histogram_add(&sum, 1e9);
    assert_int_equal(sum.bins[0], 1);
    assert_int_equal(sum.bins[BINS - 1], 1);
    assert_true(sum.largest == 1e9);
}

static void the_median_ignores_extremes(void **state)
{
    (void)state;
    assert_true(median((double[]){9e9, 1, 3}, 3) == 3);
    assert_true(median((double[]){4, 9e9, 1, 2}, 4) == 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_two_players_meet_once),
        cmocka_unit_test(percentiles_are_within_3_percent),
        cmocka_unit_test(the_median_ignores_extremes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
