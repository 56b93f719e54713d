/* Binding on machines that hwloc makes up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../spread.h"

#include <cmocka.h>

/* Two sockets of two nodes of 16 cores. Core N has the processors N and N + 64. */
#define BIG "pack:2 l3:2 [numa] core:16 pu:2(indexes=2*64:1*2)"

/* The ranks' processors, with spaces between. Null allows all. */
static const char *spread(const char *machine, const char *allowed_list, enum pl_binding binding,
                          pl_rank count)
{
    static char lists[8192];
    hwloc_topology_t topology;
    assert_int_equal(hwloc_topology_init(&topology), 0);
    assert_int_equal(hwloc_topology_set_synthetic(topology, machine), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc_full();
    if (allowed_list)
        assert_int_equal(hwloc_bitmap_list_sscanf(allowed, allowed_list), 0);

    size_t used = 0;
    for (pl_rank index = 0; index < count; index++) {
        hwloc_cpuset_t processors = processors_of_rank(topology, allowed, binding, index, count);
        used += (size_t)hwloc_bitmap_list_snprintf(lists + used, sizeof lists - used, processors);
        assert_in_range(used, 1, sizeof lists - 2);
        lists[used++] = index + 1 < count ? ' ' : '\0';
        hwloc_bitmap_free(processors);
    }
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(topology);
    return lists;
}

static void few_ranks_use_every_node(void **state)
{
    (void)state;
    assert_string_equal(spread(BIG, NULL, PL_BIND_TO_CORE, 1), "0,64");
    assert_string_equal(spread(BIG, NULL, PL_BIND_TO_CORE, 4), "0,64 16,80 32,96 48,112");
    assert_string_equal(spread(BIG, NULL, PL_BIND_TO_NUMA, 2), "0-15,64-79 32-47,96-111");
    assert_string_equal(spread("pack:2 [numa] core:4 pu:1", NULL, PL_BIND_TO_NUMA, 5),
                        "0-3 0-3 0-3 4-7 4-7");
}

static void ranks_share_a_core_only_if_they_outnumber_the_cores(void **state)
{
    (void)state;
    for (pl_rank count = 1; count <= 130; count++) {
        unsigned on_core[64] = {0}, core;
        const char *next = spread(BIG, NULL, PL_BIND_TO_CORE, count);
        for (; next; next = strchr(next + 1, ' ')) {
            assert_int_equal(sscanf(next, "%u", &core), 1);
            on_core[core]++;
        }
        for (core = 0; core < 64; core++)
            assert_in_range(on_core[core], count / 64, (count + 63) / 64);
    }
}

static void ranks_keep_to_the_allowed_processors(void **state)
{
    (void)state;
    assert_string_equal(spread(BIG, "5,20,84,127", PL_BIND_TO_CORE, 3), "5 20,84 127");
    assert_string_equal(spread(BIG, "70", PL_BIND_TO_CORE, 2), "70 70");
    /* A node gets ranks in proportion to its allowed cores. */
    assert_string_equal(spread(BIG, "13-16", PL_BIND_TO_NUMA, 4), "13-15 13-15 13-15 16");
}

static void odd_machines_are_understood(void **state)
{
    (void)state;
    assert_string_equal(spread("pu:4", NULL, PL_BIND_TO_CORE, 2), "0 2");
    assert_string_equal(spread("pu:4", NULL, PL_BIND_TO_NUMA, 2), "0-3 0-3");
    /* Two kinds of memory on each socket, and an expander for the whole machine. */
    assert_string_equal(spread("[numa] pack:2 [numa] [numa] core:2 pu:1", NULL, PL_BIND_TO_NUMA, 2),
                        "0-1 2-3");
    assert_string_equal(spread("pack:16 [numa] core:128 pu:1", NULL, PL_BIND_TO_NUMA, 2),
                        "0-127 1024-1151");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_ranks_use_every_node),
        cmocka_unit_test(ranks_share_a_core_only_if_they_outnumber_the_cores),
        cmocka_unit_test(ranks_keep_to_the_allowed_processors),
        cmocka_unit_test(odd_machines_are_understood),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
