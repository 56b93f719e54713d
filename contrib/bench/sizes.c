/* The time of one blocking operation, at every power of two from 1 byte to 16 MiB.
 * Usage: sizes [OPERATION]...    Prints as slices.h says, under the names OPERATION/BYTES. */
#include "client.h"

#include <gasnet_vis.h>

enum { LARGEST = 16 * MIB, ELEMENT = 8 };
enum { SLOWEST_NS = 100000000 }; /* a sweep that has become this slow ends early */
enum { H_DATA = 200, H_SEEN };

static size_t size;
static char *source, *dest;
static volatile long answers;

static void on_data(gex_Token_t token, void *data, size_t length)
{
    gex_AM_ReplyShort1(token, H_SEEN, 0, ((char *)data)[length - 1]);
}

static void on_seen(gex_Token_t token, gex_AM_Arg_t last_byte)
{
    (void)token;
    CHECK(last_byte == source[size - 1]);
    answers++;
}

static void reset(void)
{
    answers = 0;
    source[size - 1]++;
}

static char remote_byte(size_t offset)
{
    char byte;
    gex_RMA_GetBlocking(world, &byte, 1, base_of[1] + offset, 1, 0);
    return byte;
}

/* No communication: it shows the sizes at which the machine's caches run out. */
static void copy(long n)
{
    for (long i = 0; me == 0 && i < n; i++) {
        memcpy(dest, source, size);
        __asm__ volatile("" : : "r"(dest) : "memory");
    }
}

static void medium(long n)
{
    for (long i = 1; me == 0 && i <= n; i++) {
        gex_AM_RequestMedium0(world, 1, H_DATA, source, size, GEX_EVENT_NOW, 0);
        GASNET_BLOCKUNTIL(answers == i);
    }
}

static void long_message(long n)
{
    for (long i = 1; me == 0 && i <= n; i++) {
        gex_AM_RequestLong0(world, 1, H_DATA, source, size, base_of[1], GEX_EVENT_NOW, 0);
        GASNET_BLOCKUNTIL(answers == i);
    }
}

static void put(long n)
{
    for (long i = 0; me == 0 && i < n; i++)
        gex_RMA_PutBlocking(world, 1, base_of[1], source, size, 0);
    CHECK(me != 0 || remote_byte(size - 1) == source[size - 1]);
}

static void get(long n)
{
    if (me != 0)
        return;
    gex_RMA_PutBlocking(world, 1, base_of[1] + size - 1, source + size - 1, 1, 0);
    for (long i = 0; i < n; i++)
        gex_RMA_GetBlocking(world, dest, 1, base_of[1], size, 0);
    CHECK(dest[size - 1] == source[size - 1]);
}

/* Into every second element. */
static void strided(long n)
{
    const ptrdiff_t packed = ELEMENT, spread = 2 * ELEMENT;
    const size_t count = size / ELEMENT;
    for (long i = 0; me == 0 && i < n; i++)
        gex_VIS_StridedPutBlocking(world, 1, base_of[1], &spread, source, &packed, ELEMENT, &count,
                                   1, 0);
    CHECK(me != 0 || remote_byte(2 * size - ELEMENT - 1) == source[size - 1]);
}

static void broadcast(long n)
{
    for (long i = 0; i < n; i++)
        gex_Event_Wait(gex_Coll_BroadcastNB(world, 0, dest, source, size, 0));
    CHECK(dest[size - 1] == source[size - 1]);
}

static void allreduce(long n)
{
    size_t count = size / ELEMENT;
    for (long i = 0; i < n; i++)
        gex_Event_Wait(gex_Coll_ReduceToAllNB(world, dest, source, GEX_DT_U64, ELEMENT, count,
                                              GEX_OP_ADD, NULL, NULL, 0));
    CHECK(((uint64_t *)dest)[count - 1] == ranks * ((uint64_t *)source)[count - 1]);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(H_DATA, on_data, GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REQUEST, 0),
        HANDLER(H_SEEN, on_seen, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REPLY, 1),
    };
    join_job(&argc, &argv, handlers, sizeof handlers / sizeof *handlers, 2 * LARGEST, 1);
    memset(mine, 0, 2 * LARGEST);
    source = memset(aligned_alloc(4 * KIB, LARGEST), 1, LARGEST);
    dest = memset(aligned_alloc(4 * KIB, LARGEST), 1, LARGEST);

    const struct {
        const char *name;
        void (*run)(long);
        size_t min, max;
    } operations[] = {
        {"copy", copy, 1, LARGEST},
        {"medium", medium, 1, gex_AM_LUBRequestMedium()},
        {"long", long_message, 1, gex_AM_LUBRequestLong()},
        {"put", put, 1, LARGEST},
        {"get", get, 1, LARGEST},
        {"strided", strided, ELEMENT, LARGEST},
        {"broadcast", broadcast, 1, LARGEST},
        {"allreduce", allreduce, ELEMENT, LARGEST},
    };
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        double ns = selected(operations[i].name, argc, argv) ? 0 : SLOWEST_NS;
        for (size = operations[i].min;
             size <= operations[i].max && size <= LARGEST && ns < SLOWEST_NS; size *= 2) {
            char name[64];
            snprintf(name, sizeof name, "%s/%zu", operations[i].name, size);
            ns = measure((struct work){name, operations[i].run, 2, reset, NULL});
        }
    }
    barrier();
    gasnet_exit(0);
}
