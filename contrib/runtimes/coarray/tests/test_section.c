/* Sections against lists of their elements' places, and conversions between all numeric types. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "../section.h"

enum { SIDE = 5, RANK = 3, CELLS = SIDE * SIDE * SIDE };

static const struct caf_type integer = {CAF_INTEGER, sizeof(int), sizeof(int)};
static unsigned seed = 1;

/* A section of a cube with these extents, in which dimensions run both ways or by a vector. */
static void make_section(struct caf_section *section, int *cube, const size_t *counts, int **places)
{
    size_t listed = 1;
    caf_section_start(section, cube, integer, 1);
    places[0] = cube;
    for (ptrdiff_t d = 0, unit = 1; d < RANK; d++, unit *= SIDE) {
        int way = rand_r(&seed) % 4;
        ptrdiff_t stride = way == 0 ? -1 : way == 1 && counts[d] <= 3 ? 2 : 1;
        ptrdiff_t first = stride < 0 ? SIDE - 1 : 0, bytes = unit * (ptrdiff_t)sizeof(int);
        ptrdiff_t *offsets = way == 2 ? calloc(SIDE, sizeof *offsets) : NULL;
        for (size_t i = counts[d]; i--;) {
            ptrdiff_t index =
                offsets ? (ptrdiff_t)(i * 3 + 1) % SIDE : first + (ptrdiff_t)i * stride;
            if (offsets)
                offsets[i] = index * bytes;
            for (size_t k = 0; k < listed; k++)
                places[i * listed + k] = places[k] + index * unit;
        }
        listed *= counts[d];
        section->base += first * bytes;
        caf_section_extend(section, (struct caf_dimension){counts[d], stride * bytes, offsets});
    }
    assert_int_equal(section->count, listed);
}

static void check_reach(const struct caf_section *section, int *const *places)
{
    int *least = places[0], *most = places[0];
    for (size_t i = 0; i < section->count; i++) {
        least = places[i] < least ? places[i] : least;
        most = places[i] > most ? places[i] : most;
    }
    struct caf_reach reach = caf_section_reach(section);
    assert_ptr_equal(section->base + reach.start, least);
    assert_ptr_equal(section->base + reach.end, most + 1);
}

static void assigns_in_order_of_elements(void **state)
{
    (void)state;
    for (int round = 0; round < 3000; round++) {
        int source[CELLS], target[CELLS] = {0}, model[CELLS] = {0}, *from[CELLS], *to[CELLS];
        size_t counts[RANK], turned[RANK];
        for (int i = 0; i < CELLS; i++)
            source[i] = i + 1;
        for (int d = 0; d < RANK; d++)
            turned[(d + round) % RANK] = counts[d] = (size_t)rand_r(&seed) % (SIDE + 1);
        struct caf_section read, written;
        make_section(&read, source, counts, from);
        make_section(&written, target, turned, to);
        for (size_t i = 0; i < read.count; i++)
            model[to[i] - target] = *from[i];
        caf_section_assign(&written, &read);
        assert_memory_equal(target, model, sizeof model);
        if (read.count)
            check_reach(&read, from);
        caf_section_release(&read);
        caf_section_release(&written);
    }
}

static void convert(void *to, const struct caf_type *to_type, void *from,
                    const struct caf_type *from_type)
{
    caf_convert((struct caf_row){to, 0, to_type}, (struct caf_row){from, 0, from_type}, 1);
}

static void converts_between_all_numbers(void **state)
{
    (void)state;
    static const struct caf_type types[] = {
        {CAF_INTEGER, 1, 1},   {CAF_INTEGER, 2, 2}, {CAF_INTEGER, 4, 4},  {CAF_INTEGER, 8, 8},
        {CAF_INTEGER, 16, 16}, {CAF_REAL, 4, 4},    {CAF_REAL, 8, 8},     {CAF_REAL, 10, 16},
        {CAF_REAL, 16, 16},    {CAF_COMPLEX, 4, 8}, {CAF_COMPLEX, 8, 16}, {CAF_COMPLEX, 10, 32},
        {CAF_COMPLEX, 16, 32}};
    const struct caf_type *pair = &types[10], *end = types + sizeof types / sizeof *types;
    for (const struct caf_type *one = types; one < end; one++)
        for (const struct caf_type *other = types; other < end; other++) {
            double given[2] = {-100.75, 3}, result[2];
            char first[33], second[33]; /* used unaligned, as messages may be */
            convert(first + 1, one, given, pair);
            convert(second + 1, other, first + 1, one);
            convert(result, pair, second + 1, other);
            bool is_whole = one->basic == CAF_INTEGER || other->basic == CAF_INTEGER;
            assert_true(result[0] == (is_whole ? -100 : -100.75));
            assert_true(result[1] ==
                        (one->basic == CAF_COMPLEX && other->basic == CAF_COMPLEX ? 3 : 0));
        }
}

static void pads_and_cuts_strings(void **state)
{
    (void)state;
    uint32_t wide[4], greek[] = {0x3b1, 'b'};
    char narrow[4] = "";
    convert(wide, &(struct caf_type){CAF_CHARACTER, 4, 16}, "\xe9z",
            &(struct caf_type){CAF_CHARACTER, 1, 2});
    assert_memory_equal(wide, ((uint32_t[]){0xe9, 'z', ' ', ' '}), sizeof wide);
    convert(narrow, &(struct caf_type){CAF_CHARACTER, 1, 3}, greek,
            &(struct caf_type){CAF_CHARACTER, 4, 8});
    assert_string_equal(narrow, "?b ");
    convert(narrow, &(struct caf_type){CAF_CHARACTER, 1, 1}, "xyz",
            &(struct caf_type){CAF_CHARACTER, 1, 3});
    assert_string_equal(narrow, "xb ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(assigns_in_order_of_elements),
                                       cmocka_unit_test(converts_between_all_numbers),
                                       cmocka_unit_test(pads_and_cuts_strings)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
