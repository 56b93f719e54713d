/* AM-2: a large array goes to the next rank in transfers of random sizes, and is fetched back. */
#include "spmd.h"

enum { STORED = 1, ACKNOWLEDGED, FETCHED };

static char *segment;
static size_t acknowledged, fetched;

static void on_stored(void *token, void *data, size_t size, int32_t offset)
{
    CHECK_EQ(data, segment + offset);
    AM_Safe(AM_Reply1(token, ACKNOWLEDGED, (int32_t)size));
}

static void on_acknowledged(void *token, int32_t size)
{
    (void)token;
    acknowledged += size;
}

static void on_fetched(void *token, void *data, size_t size, int32_t offset)
{
    (void)token;
    CHECK_EQ(data, segment + offset);
    fetched += size;
}

static size_t next_size(struct random *random, size_t left)
{
    size_t size = random_below(random, 4) ? random_size(random, AM_MaxLong()) : AM_MaxLong();
    return size < left ? size : left;
}

static void store(const char *source, size_t offset, size_t size, bool async)
{
    int result = async ? AM_RequestXferAsync1(spmd.ep, spmd.next, offset, STORED, source + offset,
                                              size, (int32_t)offset)
                       : AM_ERR_IN_USE;
    if (result == AM_ERR_IN_USE)
        result = AM_RequestXfer1(spmd.ep, spmd.next, offset, STORED, source + offset, size,
                                 (int32_t)offset);
    CHECK_EQ(result, AM_OK);
}

int main(int argc, char **argv)
{
    spmd_start(&argc, &argv);
    struct random random = test_random(spmd.rank);
    size_t total = test_scaled(2 << 20);
    char *source = test_alloc(total);
    segment = test_alloc(2 * total);
    test_fill(source, total, spmd.rank);
    AM_Safe(AM_SetSeg(spmd.ep, segment, 2 * total));
    AM_Safe(AM_SetHandler(spmd.ep, STORED, on_stored));
    AM_Safe(AM_SetHandler(spmd.ep, ACKNOWLEDGED, on_acknowledged));
    AM_Safe(AM_SetHandler(spmd.ep, FETCHED, on_fetched));
    spmd_barrier();

    for (size_t offset = 0, size; offset < total; offset += size) {
        size = next_size(&random, total - offset);
        store(source, offset, size, random_below(&random, 2));
    }
    SERVE_UNTIL(spmd.bundle, acknowledged == total);
    spmd_barrier();
    CHECK_PATTERN(segment, total, spmd.previous);
    CHECK_BYTES(segment + total, total, 0);

    for (size_t offset = 0, size; offset < total; offset += size) {
        size = next_size(&random, total - offset);
        AM_Safe(AM_GetXfer1(spmd.ep, spmd.next, offset, FETCHED, total + offset, size,
                            (int32_t)(total + offset)));
    }
    SERVE_UNTIL(spmd.bundle, fetched == total);
    CHECK_PATTERN(segment + total, total, spmd.rank);
    free(source);
    return spmd_finish();
}
