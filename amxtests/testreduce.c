/* AM-2: a sum over a tree of one-way requests, checked against AMX's all-gather and barrier. */
#include "spmd.h"

enum { PARTIAL_SUM = 1 };

static int32_t sum;
static int reports;

static void on_partial_sum(void *token, int32_t partial)
{
    (void)token;
    sum += partial;
    reports++;
}

static void reduce(int32_t mine)
{
    int children = (2 * spmd.rank + 1 < spmd.size) + (2 * spmd.rank + 2 < spmd.size);
    SERVE_UNTIL(spmd.bundle, reports == children);
    sum += mine;
    if (spmd.rank > 0)
        AM_Safe(AM_Request1(spmd.ep, (spmd.rank - 1) / 2, PARTIAL_SUM, sum));
}

static void gather(size_t size)
{
    char *mine = test_alloc(size), *all = test_alloc(size * spmd.size);
    test_fill(mine, size, spmd.rank);
    AM_Safe(AMX_SPMDAllGather(mine, all, size));
    for (int rank = 0; rank < spmd.size; rank++)
        CHECK_PATTERN(all + rank * size, size, rank);
    free(mine);
    free(all);
}

int main(int argc, char **argv)
{
    spmd_start(&argc, &argv);
    struct random random = test_random(spmd.rank);
    int32_t *terms = test_alloc(spmd.size * sizeof *terms);
    AM_Safe(AM_SetHandler(spmd.ep, PARTIAL_SUM, on_partial_sum));
    for (size_t round = 0; round < test_scaled(40); round++) {
        sum = reports = 0;
        spmd_barrier();

        int32_t mine = (int32_t)random_below(&random, 20001) - 10000, wanted = 0;
        reduce(mine);
        AM_Safe(AMX_SPMDAllGather(&mine, terms, sizeof mine));
        for (int rank = 0; rank < spmd.size; rank++)
            wanted += terms[rank];
        if (spmd.rank == 0)
            CHECK_EQ(sum, wanted);
    }
    free(terms);
    gather(0);
    gather(1);
    gather(70001);
    return spmd_finish();
}
