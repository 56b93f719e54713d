#include "harness.h"

#include <gasnet_coll.h>

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { BARRIER_HANDLER = GEX_AM_INDEX_BASE, SKIP_STATUS = 77, REFUSAL_SEGMENT = 1 << 20 };

struct test test;

/* How often each round of the dissemination barrier has been signalled. */
static atomic_uint signals[32];

/* Under GASNET_SEGMENT_EVERYTHING: where each rank's private memory stands in for a segment. */
static char **bases;

static uint64_t number_from(const char *variable, uint64_t fallback)
{
    const char *text = getenv(variable);
    if (!text || !*text)
        return fallback;
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    CHECK_THAT(!errno && !*end && *text != '-', "%s=%s is not a whole number", variable, text);
    return number;
}

void test_use_everything(void)
{
    test.everything = true;
    pli_compiled_for(PLI_SEGMENT_EVERYTHING, __FILE__);
}

static void choose_segment_mode(void)
{
    const char *mode = getenv("AMXTEST_SEGMENT");
    if (!mode || test.everything)
        return;
    if (strcmp(mode, "everything") == 0)
        test_use_everything();
    else if (strcmp(mode, "large") == 0)
        pli_compiled_for(PLI_SEGMENT_LARGE, __FILE__);
    else
        FAIL("AMXTEST_SEGMENT=%s is neither large nor everything", mode);
}

static void on_barrier(gex_Token_t token, gex_AM_Arg_t round)
{
    (void)token;
    signals[round]++;
}

void test_barrier(void)
{
    static unsigned barriers;
    barriers++;
    for (gex_Rank_t round = 0, distance = 1; distance < test.size; round++, distance *= 2) {
        gex_AM_RequestShort1(test.tm, (test.rank + distance) % test.size, BARRIER_HANDLER, 0,
                             (gex_AM_Arg_t)round);
        GASNET_BLOCKUNTIL(signals[round] >= barriers);
    }
}

void test_identify(void)
{
    test.rank = gex_System_QueryJobRank();
    test.size = gex_System_QueryJobSize();
    test.next = (test.rank + 1) % test.size;
    test.previous = (test.rank + test.size - 1) % test.size;
    test.seed = number_from("AMXTEST_SEED", 1);
    CHECK_EQ(test.size, number_from("AMXTEST_RANKS", test.size));
}

void test_adopt(gex_TM_t world)
{
    test.tm = world;
    test.client = gex_TM_QueryClient(world);
    test.ep = gex_TM_QueryEP(world);
    test_identify();

    gex_AM_Entry_t barrier = HANDLER(BARRIER_HANDLER, on_barrier, REQUEST, SHORT, 1);
    CHECK_OK(gex_EP_RegisterHandlers(test.ep, &barrier, 1));
}

char **test_addresses_of(const void *mine)
{
    uint64_t *words = test_alloc(test.size * sizeof *words);
    char **all = test_alloc(test.size * sizeof *all);
    words[test.rank] = (uintptr_t)mine;
    gex_Event_Wait(gex_Coll_ReduceToAllNB(test.tm, words, words, GEX_DT_U64, sizeof *words,
                                          test.size, GEX_OP_OR, NULL, NULL, 0));
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        all[rank] = (char *)(uintptr_t)words[rank];
    free(words);
    return all;
}

void test_attach(size_t segment_size)
{
    size_t page = GASNET_PAGESIZE;
    test.segment_size = segment_size ? (segment_size + page - 1) / page * page : page;
    CHECK_OK(gex_Segment_Attach(&test.segment, test.tm, test.segment_size));
    if (test.everything) {
        CHECK_EQ(test.segment, GEX_SEGMENT_INVALID);
        test.base = mmap(NULL, test.segment_size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        CHECK(test.base != MAP_FAILED);
        bases = test_addresses_of(test.base);
    } else {
        test.base = gex_Segment_QueryAddr(test.segment);
    }
}

void test_start(int *argc, char ***argv, size_t segment_size)
{
    choose_segment_mode();
    CHECK_OK(gex_Client_Init(&test.client, &test.ep, &test.tm, "AMXTEST", argc, argv, 0));
    test_adopt(test.tm);
    test_attach(segment_size);
}

int test_finish(void)
{
    test_barrier();
    if (test.rank == 0)
        puts("PASSED");
    fflush(stdout);
    return 0;
}

void test_skip(const char *reason)
{
    if (test.rank == 0)
        printf("SKIPPED: %s\n", reason);
    fflush(stdout);
    test_barrier();
    gasnet_exit(SKIP_STATUS);
}

void test_register(gex_AM_Entry_t *table, size_t count)
{
    CHECK_OK(gex_EP_RegisterHandlers(test.ep, table, count));
    test_barrier();
}

gex_Rank_t test_source(gex_Token_t token)
{
    gex_Token_Info_t info;
    CHECK(gex_Token_Info(token, &info, GEX_TI_SRCRANK) & GEX_TI_SRCRANK);
    return info.gex_srcrank;
}

char *test_segment_of(gex_Rank_t rank)
{
    if (test.everything)
        return bases[rank];
    void *base = NULL;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(test.tm, rank, &base, NULL, NULL, 0));
    CHECK(base);
    return base;
}

gex_TM_t test_private_segment(void *memory, size_t size, gex_EP_Capabilities_t capabilities,
                              void **at_next)
{
    gex_EP_t endpoint;
    gex_Segment_t segment;
    CHECK_OK(gex_EP_Create(&endpoint, test.client, capabilities, 0));
    CHECK_OK(gex_Segment_Create(&segment, test.client, memory, size, GEX_MK_HOST, 0));
    CHECK_OK(gex_EP_BindSegment(endpoint, segment, 0));
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, &endpoint, 1, 0));
    gex_TM_t pair = gex_TM_Pair(test.ep, gex_EP_QueryIndex(endpoint));
    *at_next = NULL;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(pair, test.next, at_next, NULL, NULL, 0));
    CHECK(*at_next);
    return pair;
}

char *test_shared_segment(gex_Rank_t rank, gex_Rank_t last)
{
    void *base = NULL;
    gex_RankInfo_t *neighbours;
    gex_Rank_t count;
    gex_System_QueryNbrhdInfo(&neighbours, &count, NULL);
    if (!test.everything && last < count && neighbours[last].gex_jobrank == last)
        CHECK_OK(gex_Segment_QueryBound(test.tm, rank, NULL, &base, NULL));
    return base;
}

/* Asks the kernel and the settings, not the library. */
static bool may_copy_across(void)
{
    static const char word = 1;
    char **pids = test_addresses_of((void *)(intptr_t)getpid()), **words = test_addresses_of(&word);
    gex_RankInfo_t *neighbours;
    gex_Rank_t count;
    gex_System_QueryNbrhdInfo(&neighbours, &count, NULL);
    char copy;
    bool may = count > 1 && neighbours[0].gex_jobrank == 0 && neighbours[1].gex_jobrank == 1 &&
               !gasnett_getenv_yesno_withdefault("PLENUM_REFERENCE", 0) &&
               gasnett_getenv_yesno_withdefault("PLENUM_CROSS_PROCESS_COPY", 1) &&
               process_vm_readv((pid_t)(intptr_t)pids[!test.rank], &(struct iovec){&copy, 1}, 1,
                                &(struct iovec){words[!test.rank], 1}, 1, 0) == 1;
    free(pids);
    free(words);
    return may;
}

void test_needs_no_poll(gex_TM_t tm, uint64_t *own, uint64_t *at_next)
{
    enum { BUSY = 1, DONE };
    *own = 0;
    bool may = may_copy_across();
    double start = test_seconds();
    if (test.rank == 0)
        printf("the kernel allows %scopies\n", may ? "" : "no ");
    if (may && test.rank == 1) {
        __atomic_store_n(own, BUSY, __ATOMIC_RELEASE);
        for (; __atomic_load_n(own, __ATOMIC_ACQUIRE) != DONE; test_sleep_ms(1))
            CHECK_PATIENCE(start, "a put to a neighbour that does not poll");
    } else if (may && test.rank == 0) {
        while (gex_RMA_GetBlockingVal(tm, 1, at_next, sizeof *own, 0) != BUSY)
            gasnet_AMPoll();
        gex_RMA_PutBlockingVal(tm, 1, at_next, DONE, sizeof *own, 0);
    }
    test_barrier();
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "FAILED on rank %u of %u with seed %" PRIu64 ": %s:%d: %s\n", test.rank,
            test.size, test.seed, file, line, text);
    if (!test.size)
        exit(1);
    gasnet_exit(1);
}

void test_check_equal(const char *file, int line, const char *text, int64_t got, int64_t wanted)
{
    if (got != wanted)
        test_fail(file, line, "%s is %" PRId64 " (%#" PRIx64 "), not %" PRId64 " (%#" PRIx64 ")",
                  text, got, (uint64_t)got, wanted, (uint64_t)wanted);
}

/* A bijection that spreads every bit over the whole word. */
static uint64_t scramble(uint64_t word)
{
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

static const uint64_t STRIDE = 0x9e3779b97f4a7c15;

void test_fill(void *data, size_t size, uint64_t seed)
{
    char *bytes = data;
    uint64_t word = scramble(seed + STRIDE);
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word, word += STRIDE)
        memcpy(bytes + at, &word, sizeof word);
    if (at < size)
        memcpy(bytes + at, &word, size - at);
}

void test_check_pattern(const char *file, int line, const void *data, size_t size, uint64_t seed)
{
    const unsigned char *bytes = data;
    uint64_t word = scramble(seed + STRIDE);
    size_t at = 0;
    for (; at + sizeof word <= size && memcmp(bytes + at, &word, sizeof word) == 0;
         at += sizeof word)
        word += STRIDE;

    const unsigned char *wanted = (const unsigned char *)&word;
    for (size_t i = 0; i < sizeof word && at + i < size; i++)
        if (bytes[at + i] != wanted[i])
            test_fail(file, line, "byte %zu of %zu in pattern %" PRIu64 " is 0x%02x, not 0x%02x",
                      at + i, size, seed, bytes[at + i], wanted[i]);
}

void test_check_bytes(const char *file, int line, const void *data, size_t size, int byte)
{
    const unsigned char *bytes = data;
    for (size_t at = 0; at < size; at++)
        if (bytes[at] != (unsigned char)byte)
            test_fail(file, line, "byte %zu of %zu is 0x%02x, not 0x%02x", at, size, bytes[at],
                      (unsigned char)byte);
}

void *test_alloc(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    CHECK_THAT(memory, "cannot allocate %zu bytes", size);
    return memory;
}

struct random test_random(uint64_t stream)
{
    return (struct random){scramble(scramble(test.seed) + stream)};
}

uint64_t random_next(struct random *random)
{
    return scramble(random->state += STRIDE);
}

uint64_t random_below(struct random *random, uint64_t bound)
{
    return random_next(random) % bound;
}

size_t random_size(struct random *random, size_t most)
{
    unsigned bits = most ? 64 - (unsigned)__builtin_clzll(most) : 1;
    return random_below(random, (most >> random_below(random, bits)) + 1);
}

size_t test_scaled(size_t count)
{
    size_t scaled = count * number_from("AMXTEST_SCALE", 100) / 100;
    return scaled ? scaled : 1;
}

void test_sleep_ms(unsigned milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

double test_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* A sanitizer has its own malloc. */
size_t sanitized_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes")
    __attribute__((weak));

size_t test_heap_bytes(void)
{
    if (sanitized_bytes)
        return sanitized_bytes();
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    return (size_t)heap.uordblks + (size_t)heap.hblkhd;
}

int test_refusals(int argc, char **argv, void (*prepare)(void), const struct refusal *cases,
                  size_t count)
{
    const struct refusal *chosen = NULL;
    for (size_t i = 0; i < count; i++) {
        if (argc < 2)
            printf("%s %s\n", cases[i].name, cases[i].message);
        else if (strcmp(argv[1], cases[i].name) == 0)
            chosen = &cases[i];
    }
    if (argc < 2)
        return 0;
    CHECK_THAT(chosen, "there is no case %s; run without arguments for the list", argv[1]);

    test_start(&argc, &argv, REFUSAL_SEGMENT);
    if (prepare)
        prepare();
    test_barrier();
    if (test.rank == 0)
        chosen->provoke();
    test_barrier();

    /* Some misuse is found by its target, and some in a reply, which any barrier may overtake. Only
     * a case that fails has to wait this long. */
    uint64_t until = gasnett_ticks_to_ns(gasnett_ticks_now()) + UINT64_C(20000000000);
    while (gasnett_ticks_to_ns(gasnett_ticks_now()) < until) {
        gasnet_AMPoll();
        gasnett_sched_yield();
    }
    FAIL("%s was accepted", chosen->name);
}
