/* These bite where GASNET_PAGESIZE exceeds the kernel's page, as on most of Arm. */
#include <gasnet_tools.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "job/job.h"
#include "job/pages.h"
#include "job/resources.h"
#include "job/share.h"

#include <cmocka.h>

static int be_first_of_three(void **state)
{
    (void)state;
    static const pl_rank ranks[] = {0, 1, 2};
    pl_job.size = 3;
    pl_job.host = (struct pl_group){.members = ranks, .size = 3};
    pl_job.nbrhd = (struct pl_group){.members = ranks, .size = 1, .count = 3, .of = ranks};
    return 0;
}

static void offered_sizes_are_whole_pages(void **state)
{
    (void)state;
    for (uint64_t memory = 64 << 20; memory < 65 << 20; memory += 12345) {
        pl_share_start(&(struct pl_resources){.physical_memory = memory,
                                              .cgroup_memory = UINT64_MAX,
                                              .address_space = UINT64_MAX,
                                              .file_size = UINT64_MAX});
        size_t each = pl_share_max_segment(NULL), all = pl_share_max_host_total(NULL);
        assert_in_range(3 * each, memory / 2, all);
        assert_int_equal(each % GASNETT_PAGESIZE, 0);
        assert_int_equal(all % GASNETT_PAGESIZE, 0);
    }
}

/* They stay mapped, so that each pushes the next off the boundary. */
static void mappings_start_on_a_page(void **state)
{
    (void)state;
    for (size_t size = 1; size < 100000; size += 4999) {
        char *both[] = {pl_map_pages(size, -1), pl_share(size, "a test")};
        for (size_t i = 0; i < PL_COUNT(both); i++) {
            assert_non_null(both[i]);
            assert_int_equal((uintptr_t)both[i] % GASNETT_PAGESIZE, 0);
            assert_int_equal(both[i][0] | both[i][size - 1], 0);
            both[i][0] = both[i][size - 1] = 1;
        }
    }
    assert_null(pl_map_pages(SIZE_MAX - 1, -1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(offered_sizes_are_whole_pages),
        cmocka_unit_test(mappings_start_on_a_page),
    };
    return cmocka_run_group_tests(tests, be_first_of_three, NULL);
}
