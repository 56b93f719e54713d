/* Vector, indexed and strided transfers of random shapes, against a copy made run by run. */
#include "harness.h"

#include <gasnet_vis.h>

enum { AREA = 1 << 20, MOST_RUNS = 4096, MOST_LEVELS = 5, NOTICE = TEST_FIRST_HANDLER };
enum shape { VECTOR, INDEXED, STRIDED };
enum sync { BLOCKING, EXPLICIT, IMPLICIT };

/* One side of a transfer in all three forms, of which "runs" is always filled in. */
struct side {
    char *area, *start;
    size_t extent; /* how much of the area is involved */
    size_t count, run_size;
    gex_Memvec_t runs[MOST_RUNS];
    void *addresses[MOST_RUNS];
    ptrdiff_t strides[MOST_LEVELS];
};

static struct transfer {
    enum shape shape;
    struct side local, remote;
    size_t counts[MOST_LEVELS], levels;
} transfer;

static struct random stream;
static char *local_area, *expected, *fetched, *remote_model;
static size_t notices;

static size_t below(size_t bound)
{
    return (size_t)random_below(&stream, bound);
}

static void shuffle_runs(struct side *side)
{
    for (size_t i = side->count; i > 1; i--) {
        size_t j = below(i);
        gex_Memvec_t run = side->runs[j];
        side->runs[j] = side->runs[i - 1];
        side->runs[i - 1] = run;
    }
    for (size_t i = 0; i < side->count; i++)
        side->addresses[i] = side->runs[i].gex_addr;
}

/* Runs of run_size bytes, or if that is 0 of uneven sizes, some of them empty and nowhere. */
static void make_list(struct side *side, size_t size, size_t run_size)
{
    const size_t most = 1 + 8 * size / MOST_RUNS + random_size(&stream, size);
    side->run_size = run_size;
    side->count = side->extent = 0;
    while (size) {
        size_t part = run_size ? run_size : below(most + 1);
        part = side->count == MOST_RUNS - 1 ? size : MIN(part, size);
        side->extent += below(2) * below(17);
        side->runs[side->count++] = (gex_Memvec_t){part ? side->area + side->extent : NULL, part};
        side->extent += part;
        size -= part;
    }
    shuffle_runs(side);
}

/* Lays the levels out in a random order, some padded and some backward. */
static void make_strides(struct side *side, size_t element_size)
{
    size_t order[MOST_LEVELS] = {0};
    const bool transpose = below(2);
    for (size_t i = 0; i < transfer.levels; i++) {
        size_t j = transpose ? below(i + 1) : i;
        order[i] = order[j];
        order[j] = i;
    }
    side->run_size = side->extent = element_size;
    side->start = side->area;
    side->count = 1;
    for (size_t i = 0; i < transfer.levels; i++) {
        size_t level = order[i], count = transfer.counts[level];
        size_t stride = side->extent + (below(2) ? 0 : below(9));
        bool backward = count && !below(4);
        side->strides[level] = backward ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
        side->start += backward ? stride * (count - 1) : 0;
        side->extent = stride * MAX(count, 1);
        side->count *= count;
    }
    for (size_t run = 0; run < side->count; run++) {
        side->runs[run] = (gex_Memvec_t){side->start, element_size};
        for (size_t level = 0, rest = run; level < transfer.levels; level++) {
            ptrdiff_t index = (ptrdiff_t)(rest % transfer.counts[level]);
            side->runs[run].gex_addr =
                (char *)side->runs[run].gex_addr + index * side->strides[level];
            rest /= transfer.counts[level];
        }
    }
}

static size_t any_run_size(size_t most)
{
    return below(2) ? (size_t)4 << below(3) : 1 + random_size(&stream, most);
}

static void make_transfer(enum shape shape, size_t most)
{
    transfer.shape = shape;
    if (shape == VECTOR) {
        size_t size = most - random_size(&stream, most);
        make_list(&transfer.local, size, 0);
        make_list(&transfer.remote, size, 0);
    } else if (shape == INDEXED) {
        size_t unit = any_run_size(most / 32), one = 1 + below(4), other = 1 + below(4);
        size_t groups = MIN(most / (unit * one * other), (size_t)MOST_RUNS / 4);
        size_t size = unit * one * other * below(groups + 1);
        make_list(&transfer.local, size, below(4) || !size ? unit * one : size);
        make_list(&transfer.remote, size, below(4) || !size ? unit * other : size);
    } else {
        size_t element_size = any_run_size(most / 4);
        size_t runs = MAX(1, MIN(most / element_size, (size_t)MOST_RUNS));
        transfer.levels = below(MOST_LEVELS + 1);
        for (size_t i = 0; i < transfer.levels; i++) {
            transfer.counts[i] = below(50) ? 1 + random_size(&stream, runs - 1) : 0;
            runs /= MAX(transfer.counts[i], 1);
        }
        make_strides(&transfer.local, element_size);
        make_strides(&transfer.remote, element_size);
    }
}

/* The model. Each side's area has a stand-in. */
static void copy_runs(const struct side *to, char *to_area, const struct side *from,
                      const char *from_area)
{
    const gex_Memvec_t *source = from->runs;
    size_t used = 0;
    for (const gex_Memvec_t *dest = to->runs; dest < to->runs + to->count; dest++) {
        for (size_t done = 0, part; done < dest->gex_len; done += part, used += part) {
            for (; used == source->gex_len; used = 0)
                source++;
            part = MIN(dest->gex_len - done, source->gex_len - used);
            memcpy(to_area + ((char *)dest->gex_addr - to->area) + done,
                   from_area + ((char *)source->gex_addr - from->area) + used, part);
        }
    }
}

#define DEFINE_START(Sync, Result)                                                                 \
    static Result start_##Sync(bool put, gex_Flags_t flags)                                        \
    {                                                                                              \
        const struct side *to = put ? &transfer.remote : &transfer.local;                          \
        const struct side *from = put ? &transfer.local : &transfer.remote;                        \
        if (transfer.shape == VECTOR)                                                              \
            return put ? gex_VIS_VectorPut##Sync(test.tm, test.next, to->count, to->runs,          \
                                                 from->count, from->runs, flags)                   \
                       : gex_VIS_VectorGet##Sync(test.tm, to->count, to->runs, test.next,          \
                                                 from->count, from->runs, flags);                  \
        if (transfer.shape == INDEXED)                                                             \
            return put ? gex_VIS_IndexedPut##Sync(test.tm, test.next, to->count, to->addresses,    \
                                                  to->run_size, from->count, from->addresses,      \
                                                  from->run_size, flags)                           \
                       : gex_VIS_IndexedGet##Sync(test.tm, to->count, to->addresses, to->run_size, \
                                                  test.next, from->count, from->addresses,         \
                                                  from->run_size, flags);                          \
        return put ? gex_VIS_StridedPut##Sync(test.tm, test.next, to->start, to->strides,          \
                                              from->start, from->strides, to->run_size,            \
                                              transfer.counts, transfer.levels, flags)             \
                   : gex_VIS_StridedGet##Sync(test.tm, to->start, to->strides, test.next,          \
                                              from->start, from->strides, to->run_size,            \
                                              transfer.counts, transfer.levels, flags);            \
    }
DEFINE_START(Blocking, int)
DEFINE_START(NB, gex_Event_t)
DEFINE_START(NBI, int)

/* Spoils the strides at once, and a put's source as soon as that is allowed. */
static void run_transfer(bool put, enum sync sync, bool immediate)
{
    gex_Flags_t flags = (immediate ? GEX_FLAG_IMMEDIATE : 0) |
                        (put && sync != BLOCKING ? GEX_FLAG_ENABLE_LEAF_LC : 0);
    gex_Event_t event = GEX_EVENT_INVALID;
    while (sync == BLOCKING   ? start_Blocking(put, flags)
           : sync == IMPLICIT ? start_NBI(put, flags)
                              : (event = start_NB(put, flags)) == GEX_EVENT_NO_OP) {
        CHECK(flags & GEX_FLAG_IMMEDIATE);
        flags &= ~GEX_FLAG_IMMEDIATE;
    }
    memset(transfer.local.strides, 1, sizeof transfer.local.strides);
    memset(transfer.remote.strides, 1, sizeof transfer.remote.strides);
    memset(transfer.counts, 1, sizeof transfer.counts);
    if (put) {
        gex_Event_Wait(gex_Event_QueryLeaf(event, GEX_EC_LC));
        gex_NBI_Wait(GEX_EC_LC, 0);
        memset(local_area, 0, transfer.local.extent);
    }
    gex_Event_Wait(event);
    gex_NBI_Wait(put ? GEX_EC_PUT : GEX_EC_GET, 0);
}

static void try_transfer(enum shape shape, size_t most, bool put)
{
    enum { MARGIN = 64 };
    make_transfer(shape, most);
    const size_t local_size = transfer.local.extent + MARGIN;
    const size_t remote_size = transfer.remote.extent + MARGIN;
    CHECK(local_size <= AREA && remote_size <= AREA);
    test_fill(local_area, local_size, random_next(&stream));
    memcpy(expected, local_area, local_size);
    if (put)
        copy_runs(&transfer.remote, remote_model, &transfer.local, local_area);
    else
        copy_runs(&transfer.local, expected, &transfer.remote, remote_model);

    run_transfer(put, (enum sync)below(3), below(2));

    if (put)
        gex_RMA_GetBlocking(test.tm, fetched, test.next, transfer.remote.area, remote_size, 0);
    CHECK_THAT(put ? !memcmp(fetched, remote_model, remote_size)
                   : !memcmp(local_area, expected, local_size),
               "a %s of shape %d, between %zu and %zu runs, went wrong", put ? "put" : "get", shape,
               transfer.local.count, transfer.remote.count);
}

/* The payload says where the put's rows are; they must be there already. */
struct rows {
    size_t count, size;
    uint64_t seed;
    char filler[GEX_VIS_MAX_PEERCOMPLETION - 3 * 8];
};

static void on_notice(gex_Token_t token, void *payload, size_t size)
{
    const struct rows *rows = payload;
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_ALL);
    CHECK_EQ(info.gex_srcrank, test.previous);
    CHECK(!info.gex_is_req && !info.gex_is_long);
    CHECK_EQ(size, sizeof *rows);
    CHECK_PATTERN(rows->filler, sizeof rows->filler, rows->seed);
    for (size_t i = rows->count; i--;)
        CHECK_PATTERN(test.base + 2 * i * rows->size, rows->size, rows->seed);
    notices++;
}

static void try_peer_completion(size_t count, size_t size)
{
    static size_t sent;
    struct rows rows = {count, size, random_next(&stream), {0}};
    const ptrdiff_t apart = 2 * (ptrdiff_t)size, same = 0;
    test_fill(rows.filler, sizeof rows.filler, rows.seed);
    test_fill(local_area, size, rows.seed);
    for (int kind = 0; kind < 3; kind++) {
        /* Only the first put has a handler: the second follows one, and the third's is cancelled.
         */
        if (kind != 1)
            gex_VIS_SetPeerCompletionHandler(NOTICE, &rows, sizeof rows, 0);
        if (kind == 2)
            gex_VIS_SetPeerCompletionHandler(0, NULL, 0, 0);
        gex_VIS_StridedPutBlocking(test.tm, test.next, transfer.remote.area + (kind ? size : 0),
                                   &apart, local_area, &same, size, &count, 1, 0);
    }
    sent++;
    GASNET_BLOCKUNTIL(notices >= sent);
    test_barrier();
    CHECK_EQ(notices, sent);
    test_barrier();
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handler = HANDLER(NOTICE, on_notice, REPLY, MEDIUM, 0);
    test_start(&argc, &argv, AREA);
    stream = test_random(test.rank);
    local_area = transfer.local.area = test_alloc(AREA);
    transfer.remote.area = test_segment_of(test.next);
    expected = test_alloc(AREA);
    fetched = test_alloc(AREA);
    remote_model = test_alloc(AREA);
    test_fill(test.base, AREA, test.rank);
    test_fill(remote_model, AREA, test.next);
    test_register(&handler, 1);

    /* The large ones outgrow what a get asks for at once. */
    for (size_t i = 0; i < 6 * test_scaled(30); i++)
        try_transfer((enum shape)(i % 3), i / 6 % 8 ? 20000 : 700000, i / 3 % 2);
    gex_VIS_StridedPutBlocking(GEX_TM_INVALID, GEX_RANK_INVALID, NULL, NULL, NULL, NULL, 0, NULL, 9,
                               0);
    test_barrier();

    try_peer_completion(0, 8);
    try_peer_completion(5000, 8);
    try_peer_completion(4, 40000);
    return test_finish();
}
