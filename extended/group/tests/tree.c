/* Groups and two-level trees, of more members than one small machine can run. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "core.h"
#include "group/tree.h"

#include <cmocka.h>

enum { MAX_SIZE = 100 };

void *pl_calloc(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        abort();
    return memory;
}

static uint32_t keys[MAX_SIZE];
static struct pl_hierarchy hierarchy;

static uint32_t open_random(unsigned seed)
{
    unsigned size = 1 + rand_r(&seed) % MAX_SIZE, key_count = 1 + rand_r(&seed) % 60;
    for (uint32_t member = 0; member < size; member++)
        keys[member] = rand_r(&seed) % key_count;
    pl_hierarchy_open(&hierarchy, keys, size, key_count);
    return size;
}

static void equal_keys_form_a_group_that_its_lowest_member_leads(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 100; seed++) {
        uint32_t size = open_random(seed), groups = 0;
        for (uint32_t member = 0; member < size; member++) {
            struct pl_membership mine = hierarchy.of[member];
            uint32_t before = 0, all = 0;
            for (uint32_t other = 0; other < size; other++) {
                bool together = keys[other] == keys[member];
                assert_int_equal(hierarchy.of[other].group == mine.group, together);
                before += together && other < member;
                all += together;
            }
            assert_int_equal(mine.index, before);
            assert_int_equal(pl_group_size(&hierarchy, mine.group), all);
            assert_int_equal(pl_group_members(&hierarchy, mine.group)[before], member);
            if (!before)
                assert_int_equal(hierarchy.leaders[groups++], member);
        }
        assert_int_equal(hierarchy.group_count, groups);
        pl_hierarchy_close(&hierarchy);
    }
}

static void only_ranges_are_contiguous(void **state)
{
    (void)state;
    pl_hierarchy_open(&hierarchy, (uint32_t[]){2, 2, 0, 1, 1}, 5, 3);
    assert_true(hierarchy.contiguous);
    pl_hierarchy_close(&hierarchy);
    pl_hierarchy_open(&hierarchy, (uint32_t[]){2, 2, 0, 2, 1}, 5, 3);
    assert_false(hierarchy.contiguous);
    pl_hierarchy_close(&hierarchy);
}

static void descend(struct pl_tree_shape shape, uint32_t member, uint32_t parent, unsigned *visits,
                    unsigned *entries)
{
    struct pl_tree_edges route;
    pl_tree_edges_of(&hierarchy, shape, member, &route);
    assert_int_equal(route.parent, parent);
    assert_in_range(route.child_count, 0, 2 * shape.radix);
    assert_int_equal(++visits[member], 1);
    if (parent == PL_NO_RANK || keys[parent] != keys[member])
        assert_int_equal(++entries[keys[member]], 1);
    for (uint32_t i = 0; i < route.child_count; i++)
        descend(shape, route.children[i], member, visits, entries);
}

static void every_tree_reaches_each_member_and_enters_each_group_once(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 300; seed++) {
        uint32_t size = open_random(seed);
        struct pl_tree_shape shape = {1 + seed % PL_MAX_RADIX, seed * seed};
        unsigned visits[MAX_SIZE] = {0}, entries[MAX_SIZE] = {0};
        uint32_t root = pl_tree_root(&hierarchy, shape);
        assert_int_equal(keys[root], keys[0]);
        descend(shape, root, PL_NO_RANK, visits, entries);
        for (uint32_t member = 0; member < size; member++)
            assert_int_equal(visits[member], 1);
        pl_hierarchy_close(&hierarchy);
    }
}

static void another_turn_makes_another_member_forward(void **state)
{
    (void)state;
    for (uint32_t member = 0; member < MAX_SIZE; member++)
        keys[member] = member / 10;
    pl_hierarchy_open(&hierarchy, keys, MAX_SIZE, MAX_SIZE / 10);
    for (uint32_t turn = 0; turn < 10; turn++)
        assert_int_equal(pl_tree_root(&hierarchy, (struct pl_tree_shape){4, turn}), turn);
    pl_hierarchy_close(&hierarchy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_keys_form_a_group_that_its_lowest_member_leads),
        cmocka_unit_test(only_ranges_are_contiguous),
        cmocka_unit_test(every_tree_reaches_each_member_and_enters_each_group_once),
        cmocka_unit_test(another_turn_makes_another_member_forward),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
