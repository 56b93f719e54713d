/* A section's trees, on jobs of many hosts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "core.h"
#include "section/route.h"

#include <cmocka.h>

enum { RANKS = 100 };

struct pl_job pl_job;

void *pl_calloc(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        abort();
    return memory;
}

static pl_rank hosts[RANKS];
static bool holds_members[RANKS];
static struct pl_route routes[RANKS];

static void find_routes(pl_rank creator, struct pl_shape shape)
{
    plenum_member_t members[2 * RANKS];
    size_t count = 0;
    for (uint32_t element = 0; element < 2; element++)
        for (pl_rank rank = RANKS; rank-- > 0;)
            if (holds_members[rank])
                members[count++] = (plenum_member_t){rank, element};
    pl_job = (struct pl_job){.rank = creator, .size = RANKS, .host.of = hosts};
    pl_sort_members(members, count);
    for (pl_job.rank = 0; pl_job.rank < RANKS; pl_job.rank++) {
        if (holds_members[pl_job.rank] || pl_job.rank == creator) {
            struct pl_roster roster;
            pl_roster_open(&roster, creator, members, count);
            pl_find_route(&roster, shape, &routes[pl_job.rank]);
            pl_roster_close(&roster);
        }
    }
}

static void descend(pl_rank rank, unsigned *visits, unsigned *host_entries)
{
    assert_int_equal(++visits[rank], 1);
    for (uint32_t i = 0; i < routes[rank].child_count; i++) {
        pl_rank child = routes[rank].children[i];
        assert_int_equal(routes[child].parent, rank);
        if (hosts[child] != hosts[rank])
            assert_int_equal(++host_entries[hosts[child]], 1);
        descend(child, visits, host_entries);
    }
}

static void every_tree_reaches_each_rank_and_enters_each_host_once(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 300; seed++) {
        unsigned random = seed, host_count = 1 + seed % 40;
        pl_rank creator = rand_r(&random) % RANKS;
        for (pl_rank rank = 0; rank < RANKS; rank++) {
            hosts[rank] = rand_r(&random) % host_count;
            holds_members[rank] = rank == seed % RANKS || rand_r(&random) % (1 + seed % 7) == 0;
        }
        find_routes(creator, (struct pl_shape){1 + seed % PLENUM_SECTION_MAX_RADIX, seed * seed});

        unsigned visits[RANKS] = {0}, host_entries[RANKS] = {0};
        host_entries[hosts[creator]] = 1;
        assert_int_equal(routes[creator].parent, PL_NO_RANK);
        assert_in_range(routes[creator].child_count, 0, 1);
        descend(creator, visits, host_entries);
        for (pl_rank rank = 0; rank < RANKS; rank++)
            assert_int_equal(visits[rank], holds_members[rank] || rank == creator);
    }
}

static void another_turn_makes_another_rank_forward(void **state)
{
    (void)state;
    for (pl_rank rank = 0; rank < RANKS; rank++) {
        hosts[rank] = rank / 10;
        holds_members[rank] = true;
    }
    for (uint32_t turn = 0; turn < 9; turn++) {
        find_routes(0, (struct pl_shape){4, turn});
        assert_int_equal(routes[0].children[0], 1 + turn);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tree_reaches_each_rank_and_enters_each_host_once),
        cmocka_unit_test(another_turn_makes_another_rank_forward),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
