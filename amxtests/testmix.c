/* A random mix of operations, sizes, alignments and threads, against a model. Every thread has
 * slots of its own in every segment, and a copy of what each must hold. A slot has at most one
 * operation in flight, so the copy is exact. */
#include "harness.h"

#include <gasnet.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 3, SLOTS = 8, SLOT_SIZE = 1 << 16, COUNTER_SIZE = 64 };
enum { STORE = TEST_FIRST_HANDLER, PLACED, FINISHED };
enum sync { BLOCKING, EXPLICIT, IMPLICIT, REGION, SYNCS };

struct slot {
    gex_Rank_t rank;
    char *remote;
    char model[SLOT_SIZE];
    _Alignas(8) char buffer[SLOT_SIZE];
    char expected[SLOT_SIZE]; /* in the buffer, after an operation that fetches */

    /* The operation in flight. */
    size_t offset, size; /* in the slot */
    char *local;         /* in the buffer */
    size_t expected_size;
    gex_Memvec_t runs[2], whole;
    gex_Event_t event;
    gex_EC_t category;
    atomic_bool unanswered;
};

static struct worker {
    struct random random;
    struct slot slots[SLOTS];
} workers[THREADS];

static gex_AD_t domain;

static void on_finished(gex_Token_t token, gex_AM_Arg_t slot)
{
    (void)token;
    workers[slot / SLOTS].slots[slot % SLOTS].unanswered = false;
}

static void on_store(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t slot,
                     gex_AM_Arg_t offset)
{
    memcpy(test.base + offset, data, size);
    gex_AM_ReplyShort1(token, FINISHED, 0, slot);
}

static void on_placed(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t slot)
{
    (void)data, (void)size;
    gex_AM_ReplyShort1(token, FINISHED, 0, slot);
}

static void finish(struct slot *slot)
{
    gex_Event_Wait(slot->event);
    if (slot->category)
        gex_NBI_Wait(slot->category, 0);
    GASNET_BLOCKUNTIL(!slot->unanswered);
    CHECK_THAT(!slot->expected_size || !memcmp(slot->local, slot->expected, slot->expected_size),
               "%zu bytes from offset %zu on rank %u are wrong", slot->expected_size, slot->offset,
               slot->rank);
    slot->event = GEX_EVENT_INVALID;
    slot->category = 0;
    slot->expected_size = 0;
}

/* Calls the form of an operation that suits sync. */
#define START(name, slot, sync, kind, ...)                     \
    do {                                                       \
        if ((sync) == BLOCKING) {                              \
            name##Blocking(test.tm, __VA_ARGS__, 0);           \
        } else if ((sync) == EXPLICIT) {                       \
            (slot)->event = name##NB(test.tm, __VA_ARGS__, 0); \
        } else {                                               \
            name##NBI(test.tm, __VA_ARGS__, 0);                \
            (slot)->category = (kind);                         \
        }                                                      \
    } while (0)

static void will_store(struct slot *slot)
{
    memcpy(slot->model + slot->offset, slot->local, slot->size);
}

static void will_fetch(struct slot *slot)
{
    memcpy(slot->expected, slot->model + slot->offset, slot->expected_size = slot->size);
}

static void put(struct slot *slot, enum sync sync, struct random *random)
{
    gex_Event_t leaf = GEX_EVENT_INVALID;
    gex_Event_t *const options[] = {GEX_EVENT_NOW, GEX_EVENT_DEFER,
                                    sync == EXPLICIT ? &leaf : GEX_EVENT_GROUP};
    gex_Event_t *lc_opt = options[random_below(random, sync == REGION ? 2 : 3)];
    char *dest = slot->remote + slot->offset;
    will_store(slot);
    if (sync == BLOCKING) {
        gex_RMA_PutBlocking(test.tm, slot->rank, dest, slot->local, slot->size, 0);
    } else if (sync == EXPLICIT) {
        slot->event = gex_RMA_PutNB(test.tm, slot->rank, dest, slot->local, slot->size, lc_opt, 0);
    } else {
        gex_RMA_PutNBI(test.tm, slot->rank, dest, slot->local, slot->size, lc_opt, 0);
        slot->category = GEX_EC_PUT;
    }
    gex_Event_Wait(leaf);
    if (lc_opt == GEX_EVENT_GROUP)
        gex_NBI_Wait(GEX_EC_LC, 0);
    if (lc_opt != GEX_EVENT_DEFER)
        memset(slot->local, 0, slot->size);
}

static void get(struct slot *slot, enum sync sync, struct random *random)
{
    (void)random;
    will_fetch(slot);
    START(gex_RMA_Get, slot, sync, GEX_EC_GET, slot->local, slot->rank, slot->remote + slot->offset,
          slot->size);
}

static void fill(struct slot *slot, enum sync sync, struct random *random)
{
    const int value = (int)random_below(random, 256);
    memset(slot->model + slot->offset, value, slot->size);
    if (sync == EXPLICIT) {
        slot->event = gasnet_memset_nb(slot->rank, slot->remote + slot->offset, value, slot->size);
    } else {
        gasnet_memset_nbi(slot->rank, slot->remote + slot->offset, value, slot->size);
        slot->category = GEX_EC_PUT;
    }
}

/* Every other element of the range, to or from a packed buffer. */
static void strided(struct slot *slot, enum sync sync, struct random *random)
{
    const size_t element = 1 + random_size(random, 5000), count = slot->size / (2 * element);
    const ptrdiff_t packed = (ptrdiff_t)element, apart = 2 * packed;
    char *remote = slot->remote + slot->offset, *model = slot->model + slot->offset;
    if (random_below(random, 2)) {
        for (size_t i = 0; i < count; i++)
            memcpy(model + 2 * i * element, slot->local + i * element, element);
        START(gex_VIS_StridedPut, slot, sync, GEX_EC_PUT, slot->rank, remote, &apart, slot->local,
              &packed, element, &count, 1);
    } else {
        for (size_t i = 0; i < count; i++)
            memcpy(slot->expected + i * element, model + 2 * i * element, element);
        slot->expected_size = count * element;
        START(gex_VIS_StridedGet, slot, sync, GEX_EC_GET, slot->local, &packed, slot->rank, remote,
              &apart, element, &count, 1);
    }
}

static void vector(struct slot *slot, enum sync sync, struct random *random)
{
    const size_t cut = random_size(random, slot->size);
    slot->whole = (gex_Memvec_t){slot->local, slot->size};
    slot->runs[0] = (gex_Memvec_t){slot->remote + slot->offset, cut};
    slot->runs[1] = (gex_Memvec_t){slot->remote + slot->offset + cut, slot->size - cut};
    if (random_below(random, 2)) {
        will_store(slot);
        START(gex_VIS_VectorPut, slot, sync, GEX_EC_PUT, slot->rank, 2, slot->runs, 1,
              &slot->whole);
    } else {
        will_fetch(slot);
        START(gex_VIS_VectorGet, slot, sync, GEX_EC_GET, 1, &slot->whole, slot->rank, 2,
              slot->runs);
    }
}

static void fetch_add(struct slot *slot, enum sync sync, struct random *random)
{
    uint64_t operand = random_next(random), word, *result = (uint64_t *)slot->buffer;
    slot->offset -= slot->offset % sizeof word;
    slot->size = sizeof word;
    slot->local = slot->buffer;
    will_fetch(slot);
    memcpy(&word, slot->expected, sizeof word);
    word += operand;
    memcpy(slot->model + slot->offset, &word, sizeof word);
    char *target = slot->remote + slot->offset;
    if (sync == EXPLICIT) {
        slot->event =
            gex_AD_OpNB_U64(domain, result, slot->rank, target, GEX_OP_FADD, operand, 0, 0);
    } else {
        gex_AD_OpNBI_U64(domain, result, slot->rank, target, GEX_OP_FADD, operand, 0, 0);
        slot->category = GEX_EC_RMW;
    }
}

static void message(struct slot *slot, gex_AM_Arg_t number, bool is_long)
{
    char *dest = slot->remote + slot->offset;
    will_store(slot);
    slot->unanswered = true;
    if (is_long)
        gex_AM_RequestLong1(test.tm, slot->rank, PLACED, slot->local, slot->size, dest,
                            GEX_EVENT_NOW, 0, number);
    else
        gex_AM_RequestMedium2(test.tm, slot->rank, STORE, slot->local, slot->size, GEX_EVENT_NOW, 0,
                              number, (gex_AM_Arg_t)(dest - test_segment_of(slot->rank)));
    memset(slot->local, 0, slot->size);
}

static void start_any(struct worker *worker, size_t index)
{
    static void (*const operations[])(struct slot *, enum sync, struct random *) = {
        put, put, get, get, fill, strided, vector, fetch_add};
    struct random *random = &worker->random;
    struct slot *slot = &worker->slots[index];
    slot->size = random_size(random, SLOT_SIZE - 1);
    slot->offset = random_below(random, SLOT_SIZE - slot->size);
    slot->local = slot->buffer + random_below(random, SLOT_SIZE - slot->size);
    test_fill(slot->local, slot->size, random_next(random));

    size_t choice = random_below(random, COUNT(operations) + 2);
    if (choice >= COUNT(operations)) {
        message(slot, (gex_AM_Arg_t)((worker - workers) * SLOTS + index), choice % 2);
        return;
    }
    enum sync sync = (enum sync)random_below(random, SYNCS);
    if (sync == REGION)
        gex_NBI_BeginAccessRegion(0);
    operations[choice](slot, sync, random);
    if (sync == REGION) {
        slot->event = gex_NBI_EndAccessRegion(0);
        slot->category = 0;
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    void *counter = test_segment_of(0);
    for (size_t i = 0; i < test_scaled(300); i++) {
        size_t index = random_below(&worker->random, SLOTS);
        finish(&worker->slots[index]);
        start_any(worker, index);
        gex_AD_OpNBI_U64(domain, NULL, 0, counter, GEX_OP_INC, 0, 0, 0);
    }
    for (struct slot *slot = worker->slots; slot < worker->slots + SLOTS; slot++) {
        finish(slot);
        slot->offset = 0;
        slot->size = SLOT_SIZE;
        slot->local = slot->buffer;
        get(slot, BLOCKING, NULL);
        finish(slot);
    }
    gex_NBI_Wait(GEX_EC_RMW, 0);
    return NULL;
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(STORE, on_store, REQUEST, MEDIUM, 2),
        HANDLER(PLACED, on_placed, REQUEST, LONG, 1),
        HANDLER(FINISHED, on_finished, REPLY, SHORT, 1),
    };
    pthread_t threads[THREADS];
    CHECK_OK(gex_Client_Init(&test.client, &test.ep, &test.tm, "AMXTEST", &argc, &argv,
                             GEX_FLAG_USES_GASNET1));
    test_adopt(test.tm);
    /* The slots with one number all live on different ranks, and so can share an offset. */
    test_attach(COUNTER_SIZE + (size_t)THREADS * SLOTS * SLOT_SIZE);
    memset(test.base, 0, test.segment_size);
    gex_AD_Create(&domain, test.tm, GEX_DT_U64, GEX_OP_FADD | GEX_OP_INC, 0);
    test_register(handlers, COUNT(handlers));

    for (size_t number = 0; number < (size_t)THREADS * SLOTS; number++) {
        struct slot *slot = &workers[number / SLOTS].slots[number % SLOTS];
        slot->rank = (gex_Rank_t)((test.rank + number) % test.size);
        slot->remote = test_segment_of(slot->rank) + COUNTER_SIZE + number * SLOT_SIZE;
    }
    for (size_t i = 0; i < THREADS; i++) {
        workers[i].random = test_random(test.rank * THREADS + i);
        CHECK_OK(pthread_create(&threads[i], NULL, work, &workers[i]));
    }
    for (size_t i = 0; i < THREADS; i++)
        CHECK_OK(pthread_join(threads[i], NULL));
    test_barrier();
    if (test.rank == 0)
        CHECK_EQ(*(uint64_t *)test.base, test_scaled(300) * THREADS * test.size);
    gex_AD_Destroy(domain);
    return test_finish();
}
