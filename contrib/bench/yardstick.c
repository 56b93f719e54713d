/* One set of workloads for any implementation of the GASNet-EX API.
 *
 * Usage: yardstick [WORKLOAD...]     (default: all of them; at least 2 ranks)
 * Prints as slices.h says. YARDSTICK_SECONDS sets the least length of a slice (0.02).
 * Every workload checks the data that it moved, and a wrong result ends the job with status 1. */
#include "client.h"

#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

enum { SEGMENT = 16 * MIB, TABLE_WORDS = 128 * KIB, FACE = 64 };
enum { H_PING = 200, H_PONG, H_PING_DATA, H_PONG_DATA, H_COUNT, H_COUNT_DATA, H_ACK };

static char *heap;
static gex_AD_t counters;
static volatile long pongs, counted;

static void on_ping(gex_Token_t token, gex_AM_Arg_t n)
{
    gex_AM_ReplyShort1(token, H_PONG, 0, n);
}
static void on_pong(gex_Token_t token, gex_AM_Arg_t n)
{
    (void)token, pongs = n;
}
static void on_count(gex_Token_t token, gex_AM_Arg_t n)
{
    (void)token, counted += n;
}

static void on_ping_data(gex_Token_t token, void *data, size_t size)
{
    gex_AM_ReplyMedium0(token, H_PONG_DATA, data, size, GEX_EVENT_NOW, 0);
}

static void on_pong_data(gex_Token_t token, void *data, size_t size)
{
    (void)token;
    pongs = ((long *)data)[size / sizeof(long) - 1];
}

static void on_count_data(gex_Token_t token, void *data, size_t size)
{
    (void)token;
    counted += ((long *)data)[size / sizeof(long) - 1];
}

static void on_ack(gex_Token_t token)
{
    gex_AM_ReplyShort1(token, H_COUNT, 0, 1);
}

/* Each workload runs n operations on every rank that takes part; a barrier follows it. */

static void am_round_trip(long n)
{
    for (long i = 1; me == 0 && i <= n; i++) {
        gex_AM_RequestShort1(world, 1, H_PING, 0, i);
        GASNET_BLOCKUNTIL(pongs == i);
    }
}

static void am_round_trip_512(long n)
{
    for (long i = 1; me == 0 && i <= n; i++) {
        ((long *)heap)[512 / sizeof(long) - 1] = i;
        gex_AM_RequestMedium0(world, 1, H_PING_DATA, heap, 512, GEX_EVENT_NOW, 0);
        GASNET_BLOCKUNTIL(pongs == i);
    }
}

static void am_flood(long n)
{
    for (long i = 0; me == 0 && i < n; i++)
        gex_AM_RequestShort1(world, 1, H_COUNT, 0, 1);
    if (me == 1)
        GASNET_BLOCKUNTIL(counted == n);
}

static void am_flood_512(long n)
{
    ((long *)heap)[512 / sizeof(long) - 1] = 1;
    for (long i = 0; me == 0 && i < n; i++)
        gex_AM_RequestMedium0(world, 1, H_COUNT_DATA, heap, 512, GEX_EVENT_NOW, 0);
    if (me == 1)
        GASNET_BLOCKUNTIL(counted == n);
}

/* Remote calls as runtimes make them: both ranks send, each call is answered, 16 are in flight. */
static void am_calls(long n)
{
    for (long i = 0; i < n; i++) {
        gex_AM_RequestShort0(world, (me + 1) % ranks, H_ACK, 0);
        GASNET_BLOCKUNTIL(counted > i - 16);
    }
    GASNET_BLOCKUNTIL(counted == n);
}

static void am_flood_16k(long n)
{
    size_t most = gex_AM_LUBRequestMedium() & ~(size_t)7, size = 16 * KIB,
           piece = most < size ? 4 * KIB : size;
    for (size_t end = piece; end <= size; end += piece)
        ((long *)(heap + end))[-1] = end == size;
    for (long i = 0; me == 0 && i < n; i++)
        for (size_t at = 0; at < size; at += piece)
            gex_AM_RequestMedium0(world, 1, H_COUNT_DATA, heap + at, piece, GEX_EVENT_NOW, 0);
    if (me == 1)
        GASNET_BLOCKUNTIL(counted == n);
}

static void am_to_self(long n)
{
    for (long i = 1; me == 0 && i <= n; i++) {
        gex_AM_RequestShort1(world, 0, H_PING, 0, i);
        GASNET_BLOCKUNTIL(pongs == i);
    }
}

static void empty_poll(long n)
{
    for (long i = 0; me == 0 && i < n; i++)
        gasnet_AMPoll();
}

static void am_all_to_all(long n)
{
    for (long i = 1; i <= n; i++) {
        for (gex_Rank_t step = 1; step < ranks; step++)
            gex_AM_RequestShort1(world, (me + step) % ranks, H_COUNT, 0, 1);
        GASNET_BLOCKUNTIL(counted >= i * (long)(ranks - 1));
    }
}

static long remote_word(size_t offset)
{
    long word;
    gex_RMA_GetBlocking(world, &word, 1, base_of[1] + offset, sizeof word, 0);
    return word;
}

static void put_8(long n)
{
    if (me != 0)
        return;
    for (long i = 1; i <= n; i++)
        gex_RMA_PutBlocking(world, 1, base_of[1] + 8 * (i & 511), &i, 8, 0);
    CHECK(remote_word(8 * (n & 511)) == n);
}

/* Follows a remote linked list, so that each get waits for the one before it. */
static void get_8(long n)
{
    long links[512], at = 0;
    if (me != 0)
        return;
    for (long i = 0; i < 512; i++)
        links[i] = 8 * ((i + 9) % 512);
    gex_RMA_PutBlocking(world, 1, base_of[1], links, sizeof links, 0);
    for (long i = 0; i < n; i++)
        at = remote_word(at);
    CHECK(at == 8 * (9 * n % 512));
}

static void put_8_flood(long n)
{
    if (me != 0)
        return;
    for (long i = 0; i < n; i++)
        gex_RMA_PutNBI(world, 1, base_of[1] + 8 * (i & 511), &n, 8, GEX_EVENT_NOW, 0);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    CHECK(remote_word(8 * ((n - 1) & 511)) == n);
}

static void put_1m(long n)
{
    if (me != 0)
        return;
    ((long *)(heap + MIB))[-1] = n;
    for (long i = 0; i < n; i++)
        gex_RMA_PutNBI(world, 1, base_of[1] + (i & 3) * MIB, heap, MIB, GEX_EVENT_DEFER, 0);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    CHECK(remote_word(MIB - 8) == n);
}

static void get_1m(long n)
{
    if (me != 0)
        return;
    gex_RMA_PutBlocking(world, 1, base_of[1] + MIB - 8, &n, 8, 0);
    for (long i = 0; i < n; i++)
        gex_RMA_GetNBI(world, heap + (i & 3) * MIB, 1, base_of[1], MIB, 0);
    gex_NBI_Wait(GEX_EC_GET, 0);
    CHECK(((long *)(heap + MIB))[-1] == n);
}

/* The least contiguous face of a FACE^3 block of doubles, as a halo exchange sends it. */
static void put_halo_face(long n)
{
    const ptrdiff_t strides[] = {8 * FACE, 8 * FACE * FACE};
    const size_t counts[] = {FACE, FACE}, last = (FACE - 1) * (strides[0] + strides[1]);
    if (me != 0)
        return;
    *(long *)(heap + last) = n;
    for (long i = 0; i < n; i++)
        gex_VIS_StridedPutBlocking(world, 1, base_of[1], strides, heap, strides, 8, counts, 2, 0);
    CHECK(remote_word(last) == n);
}

/* 64 scattered pieces of 64 bytes, as a sparse solver's halo. */
static void put_indexed(long n)
{
    enum { PIECES = 64, PIECE = 64 };
    void *to[PIECES], *from[PIECES];
    if (me != 0)
        return;
    for (long i = 0; i < PIECES; i++)
        to[i] = base_of[1] + i * 5 * PIECE, from[i] = heap + i * 3 * PIECE;
    *(long *)from[PIECES - 1] = n;
    for (long i = 0; i < n; i++)
        gex_VIS_IndexedPutBlocking(world, 1, PIECES, to, PIECE, PIECES, from, PIECE, 0);
    CHECK(remote_word((PIECES - 1) * 5 * PIECE) == n);
}

static void fetch_add(long n)
{
    uint64_t first = 0, old = 0;
    for (long i = 0; me == 0 && i < n; i++) {
        gex_Event_Wait(
            gex_AD_OpNB_U64(counters, &old, 1, base_of[1] + 8 * MIB, GEX_OP_FADD, 1, 0, 0));
        if (i == 0)
            first = old;
        CHECK(old == first + i);
    }
}

/* GUPS: all ranks add 1 to random words of a table spread over all ranks. */
static uint64_t updates_sent;

static void random_updates(long n)
{
    uint64_t x = 88172645463325252ull + me;
    for (long i = 0; i < n; i++) {
        x ^= x << 13, x ^= x >> 7, x ^= x << 17;
        gex_Rank_t owner = ((x >> 32) * ranks) >> 32;
        gex_AD_OpNBI_U64(counters, NULL, owner, base_of[owner] + 12 * MIB + 8 * (x % TABLE_WORDS),
                         GEX_OP_ADD, 1, 0, 0);
    }
    gex_NBI_Wait(GEX_EC_ALL, 0);
    updates_sent += n;
}

static void check_random_updates(void)
{
    uint64_t local = 0, total;
    for (size_t i = 0; i < TABLE_WORDS; i++)
        local += ((uint64_t *)(mine + 12 * MIB))[i];
    gex_Event_Wait(
        gex_Coll_ReduceToAllNB(world, &total, &local, GEX_DT_U64, 8, 1, GEX_OP_ADD, NULL, NULL, 0));
    CHECK(total == updates_sent * ranks);
}

static void barriers(long n)
{
    for (long i = 0; i < n; i++)
        barrier();
}

static void sum_doubles(long n, size_t count)
{
    double *in = (double *)heap, *out = (double *)(heap + MIB);
    memset(in, 0, 8 * count);
    for (long i = 0; i < n; i++) {
        in[count - 1] = i + me;
        gex_Event_Wait(gex_Coll_ReduceToAllNB(world, out, in, GEX_DT_DBL, 8, count, GEX_OP_ADD,
                                              NULL, NULL, 0));
        CHECK(out[count - 1] == (double)i * ranks + ranks * (ranks - 1.0) / 2);
    }
}

static void allreduce_8(long n)
{
    sum_doubles(n, 1);
}
static void allreduce_16k(long n)
{
    sum_doubles(n, 2 * KIB);
}

static void broadcast_1m(long n)
{
    for (long i = 0; i < n; i++) {
        ((long *)(heap + MIB))[-1] = me == 0 ? i : -1;
        gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, heap + MIB, heap, MIB, 0));
        CHECK(((long *)(heap + 2 * MIB))[-1] == i);
    }
}

#define WORKLOAD(run) \
    {                 \
#run, run     \
    }
static const struct workload {
    const char *name;
    void (*run)(long);
} workloads[] = {
    WORKLOAD(am_round_trip),  WORKLOAD(am_round_trip_512), WORKLOAD(am_flood),
    WORKLOAD(am_flood_512),   WORKLOAD(am_all_to_all),     WORKLOAD(put_8),
    WORKLOAD(get_8),          WORKLOAD(put_8_flood),       WORKLOAD(put_1m),
    WORKLOAD(get_1m),         WORKLOAD(put_halo_face),     WORKLOAD(fetch_add),
    WORKLOAD(random_updates), WORKLOAD(barriers),          WORKLOAD(allreduce_8),
    WORKLOAD(allreduce_16k),  WORKLOAD(broadcast_1m),      WORKLOAD(am_calls),
    WORKLOAD(am_flood_16k),   WORKLOAD(am_to_self),        WORKLOAD(empty_poll),
    WORKLOAD(put_indexed),
};

static void reset(void)
{
    pongs = counted = 0;
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(H_PING, on_ping, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 1),
        HANDLER(H_PONG, on_pong, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REPLY, 1),
        HANDLER(H_PING_DATA, on_ping_data, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REQUEST, 0),
        HANDLER(H_PONG_DATA, on_pong_data, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REPLY, 0),
        HANDLER(H_COUNT, on_count, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQREP, 1),
        HANDLER(H_ACK, on_ack, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 0),
        HANDLER(H_COUNT_DATA, on_count_data, GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REQUEST, 0),
    };
    join_job(&argc, &argv, handlers, sizeof handlers / sizeof *handlers, SEGMENT, 1);
    gex_AD_Create(&counters, world, GEX_DT_U64, GEX_OP_FADD | GEX_OP_ADD, 0);
    memset(mine, 0, SEGMENT);
    heap = memset(aligned_alloc(4 * KIB, 4 * MIB), 1, 4 * MIB);

    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++) {
        const struct workload *w = &workloads[i];
        void (*check)(void) = w->run == random_updates ? check_random_updates : NULL;
        if (selected(w->name, argc, argv))
            measure((struct work){w->name, w->run, 4, reset, check});
    }
    barrier();
    gasnet_exit(0);
}
