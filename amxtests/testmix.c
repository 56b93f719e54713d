/* A random mix of every feature, with random sizes and alignments, from several threads, against a
 * model. Every thread has slots of its own in every segment, and a copy of what each must hold. A
 * slot has at most one operation in flight, so the copy is exact. A thread also has a team and a
 * section. Meanwhile the main thread watches that each of them moves on, and the heap. */
#include "harness.h"

#include <gasnet.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>
#include <plenum.h>

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 3, SLOTS = 8, SLOT_SIZE = 1 << 16, WORDS_SIZE = 256 };
enum { STEPS_A_COLLECTIVE = 10, TERMS = 2000, ECHOES = 20, BURST = 120 };
enum { STORE = TEST_FIRST_HANDLER, PLACED, FINISHED, CALL, ECHO };
/* The budget, its overdrafts, and a held copy of every slot's message. A burst of echoes is more.
 */
#define BUDGET "300KB"
enum { MAX_WAITING = 4 << 20, MAX_KEPT = 1 << 20, MAX_KEPT_A_PEER = 16 << 10 };

enum sync { BLOCKING, EXPLICIT, IMPLICIT, REGION, SYNCS };

struct slot {
    gex_Rank_t rank;
    char *remote;
    uint64_t *flag, signals;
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
    bool signalled;
};

static struct worker {
    struct random random;
    struct slot slots[SLOTS];

    gex_TM_t team;
    gex_Event_t collective;
    uint64_t terms[TERMS], sums[TERMS];
    size_t term_count;

    plenum_section_t section;
    uint64_t multicasts, members;
    _Atomic uint64_t results;

    size_t calls;
    atomic_size_t echoes, steps;
    atomic_bool done;
} workers[THREADS];

static gex_AD_t domain;
static atomic_size_t heap_peak;

/* The start of each segment. */
struct words {
    uint64_t steps, owner, flags[THREADS * SLOTS];
};
_Static_assert(sizeof(struct words) <= WORDS_SIZE, "the slots follow");

static struct words *words_of(gex_Rank_t rank)
{
    return (struct words *)test_segment_of(rank);
}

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

static void look_at_heap(void)
{
    for (size_t heap = test_heap_bytes(), peak = heap_peak;
         heap > peak && !atomic_compare_exchange_weak(&heap_peak, &peak, heap);)
        continue;
}

static void on_call(gex_Token_t token, gex_AM_Arg_t worker)
{
    static const char silence[SLOT_SIZE];
    gex_AM_ReplyMedium1(token, ECHO, silence, sizeof silence, GEX_EVENT_NOW, 0, worker);
    look_at_heap();
}

static void on_echo(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t worker)
{
    (void)token, (void)data;
    CHECK_EQ(size, SLOT_SIZE);
    workers[worker].echoes++;
}

static void finish(struct slot *slot)
{
    while (slot->signalled &&
           gex_RMA_GetBlockingVal(test.tm, slot->rank, slot->flag, 8, 0) != slot->signals)
        gasnet_AMPoll();
    slot->signalled = false;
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

/* Makes the call, which uses "flags" and is true for a refusal. Half the time it tries IMMEDIATE.
 */
#define UNTIL_ACCEPTED(random, call)                                                            \
    for (gex_Flags_t flags = random_below(random, 2) ? GEX_FLAG_IMMEDIATE : 0; call; flags = 0) \
    CHECK(flags)

/* Calls the form of an operation that suits sync. */
#define START(name, slot, sync, kind, ...)                                                      \
    do {                                                                                        \
        UNTIL_ACCEPTED(random, (sync) == BLOCKING ? name##Blocking(test.tm, __VA_ARGS__, flags) \
                               : (sync) == EXPLICIT                                             \
                                   ? ((slot)->event = name##NB(test.tm, __VA_ARGS__, flags)) == \
                                         GEX_EVENT_NO_OP                                        \
                                   : name##NBI(test.tm, __VA_ARGS__, flags));                   \
        (slot)->category = (sync) >= IMPLICIT ? (kind) : 0;                                     \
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
        UNTIL_ACCEPTED(random,
                       (slot->event = gex_RMA_PutNB(test.tm, slot->rank, dest, slot->local,
                                                    slot->size, lc_opt, flags)) == GEX_EVENT_NO_OP);
    } else {
        UNTIL_ACCEPTED(random, gex_RMA_PutNBI(test.tm, slot->rank, dest, slot->local, slot->size,
                                              lc_opt, flags));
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

/* Two in a row, of which the second overwrites part of the first. */
static void signalled_puts(struct slot *slot, enum sync sync, struct random *random)
{
    (void)sync;
    for (int i = 0; i < 2; i++) {
        will_store(slot);
        UNTIL_ACCEPTED(random, plenum_put_signal(test.tm, slot->rank, slot->remote + slot->offset,
                                                 slot->local, slot->size, slot->flag,
                                                 PLENUM_SIGNAL_ADD, 1, flags));
        slot->size = random_size(random, SLOT_SIZE - 1 - slot->offset);
        test_fill(slot->local = slot->buffer, slot->size, random_next(random));
    }
    slot->signals += 2;
    slot->signalled = true;
}

static void message(struct slot *slot, gex_AM_Arg_t number, bool is_long, struct random *random)
{
    char *dest = slot->remote + slot->offset;
    gex_AM_Arg_t offset = (gex_AM_Arg_t)(dest - test_segment_of(slot->rank));
    will_store(slot);
    slot->unanswered = true;
    UNTIL_ACCEPTED(
        random, is_long ? gex_AM_RequestLong1(test.tm, slot->rank, PLACED, slot->local, slot->size,
                                              dest, GEX_EVENT_NOW, flags, number)
                        : gex_AM_RequestMedium2(test.tm, slot->rank, STORE, slot->local, slot->size,
                                                GEX_EVENT_NOW, flags, number, offset));
    memset(slot->local, 0, slot->size);
}

static void start_any(struct worker *worker, size_t index)
{
    static void (*const operations[])(struct slot *, enum sync, struct random *) = {
        put, put, get, get, fill, strided, vector, fetch_add, signalled_puts};
    struct random *random = &worker->random;
    struct slot *slot = &worker->slots[index];
    slot->size = random_size(random, SLOT_SIZE - 1);
    slot->offset = random_below(random, SLOT_SIZE - slot->size);
    slot->local = slot->buffer + random_below(random, SLOT_SIZE - slot->size);
    test_fill(slot->local, slot->size, random_next(random));

    size_t choice = random_below(random, COUNT(operations) + 2);
    if (choice >= COUNT(operations)) {
        message(slot, (gex_AM_Arg_t)((worker - workers) * SLOTS + index), choice % 2, random);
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

/* Small requests with large replies. */
static void call_for_echoes(struct worker *worker, size_t count)
{
    gex_Rank_t rank = (gex_Rank_t)random_below(&worker->random, test.size);
    for (size_t i = 0; i < count; i++, worker->calls++)
        gex_AM_RequestShort1(test.tm, rank, CALL, 0, (gex_AM_Arg_t)(worker - workers));
}

static void finish_collective(struct worker *worker)
{
    gex_Event_Wait(worker->collective);
    for (size_t i = 0; i < worker->term_count; i++)
        CHECK_EQ(worker->sums[i],
                 worker->terms[i] / (test.rank + 1) * test.size * (test.size + 1) / 2);
}

static void next_collective(struct worker *worker, size_t step)
{
    struct random common = test_random((step * THREADS + (size_t)(worker - workers)) << 32);
    finish_collective(worker);
    worker->term_count = random_size(&common, TERMS);
    for (size_t i = 0; i < worker->term_count; i++)
        worker->terms[i] = random_below(&common, UINT32_MAX) * (test.rank + 1);
    worker->collective = worker->term_count
                             ? gex_Coll_ReduceToAllNB(worker->team, worker->sums, worker->terms,
                                                      GEX_DT_U64, sizeof(uint64_t),
                                                      worker->term_count, GEX_OP_ADD, NULL, NULL, 0)
                             : gex_Coll_BarrierNB(worker->team, 0);
}

/* It may have interrupted any of the other operations, inside an access region too. */
static void on_multicast(plenum_section_t section, uint32_t element, const void *data, size_t size,
                         void *unused)
{
    (void)unused;
    uint64_t number = *(const uint64_t *)data, owner = 0;
    CHECK_PATTERN((const char *)data + sizeof number, size - sizeof number, number);
    gex_RMA_GetNBI(test.tm, &owner, test.next, &words_of(test.next)->owner, sizeof owner, 0);
    gex_NBI_Wait(GEX_EC_GET, 0);
    CHECK_EQ(owner, test.next + 1);
    CHECK_OK(plenum_section_contribute(section, element, &number, GEX_DT_U64, sizeof number, 1,
                                       GEX_OP_ADD, NULL, NULL));
}

static void on_result(plenum_section_t section, uint64_t number, const void *data, size_t size,
                      void *creator)
{
    (void)section, (void)size;
    struct worker *worker = creator;
    CHECK_EQ(number, worker->results++);
    CHECK_EQ(*(const uint64_t *)data, number * worker->members);
}

static void create_section(struct worker *worker)
{
    plenum_member_t members[5];
    worker->members = 1 + random_below(&worker->random, COUNT(members));
    for (uint32_t i = 0; i < worker->members; i++)
        members[i] = (plenum_member_t){(gex_Rank_t)random_below(&worker->random, test.size), i};
    worker->section = plenum_section_create(test.tm, members, worker->members, on_result, worker);
}

static void multicast(struct worker *worker)
{
    size_t size = random_size(&worker->random, 2 * SLOT_SIZE);
    uint64_t *data = test_alloc(sizeof *data + size);
    test_fill(data + 1, size, *data = worker->multicasts++);
    plenum_section_multicast(worker->section, 0, data, sizeof *data + size);
    free(data);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    create_section(worker);
    for (size_t i = 0; i < test_scaled(300); i++, worker->steps++) {
        size_t index = random_below(&worker->random, SLOTS);
        finish(&worker->slots[index]);
        start_any(worker, index);
        gex_AD_OpNBI_U64(domain, NULL, 0, &words_of(0)->steps, GEX_OP_INC, 0, 0, 0);
        if (i % STEPS_A_COLLECTIVE == 0)
            next_collective(worker, i);
        if (random_below(&worker->random, 10) == 0)
            multicast(worker);
        if (random_below(&worker->random, 50) == 0)
            call_for_echoes(worker, test_scaled(ECHOES));
        if (test.rank == 0 && worker == workers && i == test_scaled(100))
            call_for_echoes(worker, BURST);
    }
    finish_collective(worker);
    gex_Event_Wait(plenum_section_destroy(worker->section));
    CHECK_EQ(worker->results, worker->multicasts);
    GASNET_BLOCKUNTIL(worker->echoes == worker->calls);
    for (struct slot *slot = worker->slots; slot < worker->slots + SLOTS; slot++) {
        finish(slot);
        slot->offset = 0;
        slot->size = SLOT_SIZE;
        slot->local = slot->buffer;
        get(slot, BLOCKING, &worker->random);
        finish(slot);
    }
    gex_NBI_Wait(GEX_EC_RMW, 0);
    /* Others' sections and operations may still need this rank. */
    gex_Event_Wait(gex_Coll_BarrierNB(worker->team, 0));
    worker->done = true;
    return NULL;
}

static void watch_until_done(void)
{
    size_t steps[THREADS] = {0};
    double moved_at[THREADS] = {0};
    for (size_t done = 0; done < THREADS; test_sleep_ms(3)) {
        look_at_heap();
        done = 0;
        for (size_t i = 0; i < THREADS; i++) {
            done += workers[i].done;
            if (!moved_at[i] || workers[i].done || workers[i].steps != steps[i])
                moved_at[i] = test_seconds();
            steps[i] = workers[i].steps;
            CHECK_THAT(test_seconds() - moved_at[i] < TEST_PATIENCE_SECONDS,
                       "step %zu of thread %zu does not end", steps[i], i);
        }
    }
}

/* A network's conduit keeps the buffers that it has needed. */
static void check_heap(size_t before)
{
    size_t after = test_heap_bytes();
    gex_Rank_t neighbours;
    gex_System_QueryNbrhdInfo(NULL, &neighbours, NULL);
    CHECK_THAT(heap_peak <= after + MAX_WAITING, "%zu KiB were waiting, with a budget of " BUDGET,
               (heap_peak - after) >> 10);
    CHECK_THAT(neighbours < test.size ||
                   after <= before + MAX_KEPT + (size_t)test.size * MAX_KEPT_A_PEER,
               "%zu KiB were never freed", (after - before) >> 10);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(STORE, on_store, REQUEST, MEDIUM, 2),
        HANDLER(PLACED, on_placed, REQUEST, LONG, 1),
        HANDLER(FINISHED, on_finished, REPLY, SHORT, 1),
        HANDLER(CALL, on_call, REQUEST, SHORT, 1),
        HANDLER(ECHO, on_echo, REPLY, MEDIUM, 1),
    };
    pthread_t threads[THREADS];
    setenv("PLENUM_BUFFER_BUDGET", BUDGET, 1);
    CHECK_OK(gex_Client_Init(&test.client, &test.ep, &test.tm, "AMXTEST", &argc, &argv,
                             GEX_FLAG_USES_GASNET1));
    test_adopt(test.tm);
    /* The slots with one number all live on different ranks, and so can share an offset. */
    test_attach(WORDS_SIZE + (size_t)THREADS * SLOTS * SLOT_SIZE);
    memset(test.base, 0, test.segment_size);
    gex_AD_Create(&domain, test.tm, GEX_DT_U64, GEX_OP_FADD | GEX_OP_INC, 0);
    words_of(test.rank)->owner = test.rank + 1;
    plenum_section_register(0, on_multicast, NULL);
    for (size_t i = 0; i < THREADS; i++)
        gex_TM_Split(&workers[i].team, test.tm, 0, (int)test.rank, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    test_register(handlers, COUNT(handlers));

    for (size_t number = 0; number < (size_t)THREADS * SLOTS; number++) {
        struct slot *slot = &workers[number / SLOTS].slots[number % SLOTS];
        slot->rank = (gex_Rank_t)((test.rank + number) % test.size);
        slot->remote = test_segment_of(slot->rank) + WORDS_SIZE + number * SLOT_SIZE;
        slot->flag = &words_of(slot->rank)->flags[number];
    }
    size_t heap_before = test_heap_bytes();
    for (size_t i = 0; i < THREADS; i++) {
        workers[i].random = test_random(test.rank * THREADS + i);
        CHECK_OK(pthread_create(&threads[i], NULL, work, &workers[i]));
    }
    watch_until_done();
    for (size_t i = 0; i < THREADS; i++)
        CHECK_OK(pthread_join(threads[i], NULL));
    test_barrier();
    check_heap(heap_before);
    if (test.rank == 0)
        CHECK_EQ(words_of(0)->steps, test_scaled(300) * THREADS * test.size);
    gex_AD_Destroy(domain);
    return test_finish();
}
