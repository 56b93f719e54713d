/* The heap, against a map of which units are taken. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "../heap.h"

enum { UNIT = CAF_OWN_ALIGNMENT, UNITS = 4096, BLOCKS = 96 };

struct block {
    bool is_taken;
    size_t offset, size;
};

static size_t units_of(enum caf_side side, size_t size)
{
    size_t alignment = side == CAF_SYMMETRIC ? CAF_SYMMETRIC_ALIGNMENT : CAF_OWN_ALIGNMENT;
    return (size ? (size + alignment - 1) / alignment : 1) * alignment / UNIT;
}

/* Counts from the side's own end. Returns -1 if the other side comes first. */
static long first_fit(const char *map, enum caf_side side, size_t units)
{
    size_t run = 0;
    for (size_t i = 0; i < UNITS; i++) {
        size_t unit = side == CAF_SYMMETRIC ? i : UNITS - 1 - i;
        if (map[unit] && map[unit] != 1 + (char)side)
            return -1;
        run = map[unit] ? 0 : run + 1;
        if (run == units)
            return (long)(side == CAF_SYMMETRIC ? unit + 1 - units : unit) * UNIT;
    }
    return -1;
}

static void toggle(struct caf_heap *heap, char *map, enum caf_side side, struct block *block,
                   size_t size)
{
    if (block->is_taken) {
        assert_true(caf_heap_return(heap, side, block->size, block->offset));
        memset(map + block->offset / UNIT, 0, units_of(side, block->size));
        block->is_taken = false;
        return;
    }
    long expected = first_fit(map, side, units_of(side, size));
    assert_int_equal(caf_heap_room(heap, side) >= (size ? size : 1), expected >= 0);
    block->size = size;
    block->is_taken = caf_heap_take(heap, side, size, &block->offset);
    assert_int_equal(block->is_taken, expected >= 0);
    if (block->is_taken) {
        assert_int_equal(block->offset, expected);
        memset(map + block->offset / UNIT, 1 + (char)side, units_of(side, size));
    }
}

/* The map has no history, so neither has the heap. The sizes are such that it often fills up. */
static void places_depend_only_on_what_is_taken(void **state)
{
    (void)state;
    static char map[UNITS];
    static struct block blocks[BLOCKS];
    struct caf_heap heap = {.size = UNITS * UNIT};
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        int i = rand_r(&seed) % BLOCKS;
        toggle(&heap, map, (enum caf_side)(i % 2), &blocks[i], (size_t)rand_r(&seed) % 2500);
    }
    for (int i = 0; i < BLOCKS; i++)
        if (blocks[i].is_taken)
            toggle(&heap, map, (enum caf_side)(i % 2), &blocks[i], 0);
    assert_int_equal(caf_heap_room(&heap, CAF_SYMMETRIC), heap.size);
    assert_null(heap.sides[CAF_SYMMETRIC].holes);
    assert_null(heap.sides[CAF_OWN].holes);
}

static void refuses_sizes_that_would_wrap(void **state)
{
    (void)state;
    struct caf_heap heap = {.size = 4096};
    size_t offset;
    assert_false(caf_heap_take(&heap, CAF_SYMMETRIC, SIZE_MAX, &offset));
    assert_false(caf_heap_take(&heap, CAF_OWN, 4097, &offset));
    assert_true(caf_heap_take(&heap, CAF_OWN, 4096, &offset));
    assert_false(caf_heap_take(&heap, CAF_SYMMETRIC, 0, &offset));
}

/* In order of address, an unbalanced tree would overflow the stack. */
static void holds_many_holes(void **state)
{
    (void)state;
    enum { COUNT = 400000 };
    struct caf_heap heap = {.size = (size_t)COUNT * CAF_SYMMETRIC_ALIGNMENT};
    size_t offset;
    for (size_t i = 0; i < COUNT; i++)
        assert_true(caf_heap_take(&heap, CAF_SYMMETRIC, 1, &offset));
    for (size_t first = 0; first < 2; first++) {
        for (size_t i = first; i < COUNT; i += 2)
            assert_true(caf_heap_return(&heap, CAF_SYMMETRIC, 1, i * CAF_SYMMETRIC_ALIGNMENT));
        assert_int_equal(caf_heap_room(&heap, CAF_SYMMETRIC),
                         first ? heap.size : CAF_SYMMETRIC_ALIGNMENT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(places_depend_only_on_what_is_taken),
                                       cmocka_unit_test(refuses_sizes_that_would_wrap),
                                       cmocka_unit_test(holds_many_holes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
