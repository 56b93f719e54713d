/* GASNET_SEGMENT_EVERYTHING: every kind of operation on a peer's heap, stack and static data. */
#include "harness.h"

#include <gasnet.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>
#include <plenum.h>

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

enum { ARRIVED = TEST_FIRST_HANDLER, ANSWERED, SIZE = 70000, PLACES = 3 };

struct place {
    uint64_t word, flag;
    char bytes[SIZE];
};

static struct place *own[PLACES], *remote[PLACES];
static char buffer[PLACES * SIZE];
static unsigned arrivals, answers;

static void *address_at_next(const void *mine)
{
    char **all = test_addresses_of(mine), *theirs = all[test.next];
    free(all);
    return theirs;
}

/* The segment stays bound, and must not narrow what the other trials reach. */
static void try_queries_and_binding(void)
{
    gasnet_seginfo_t first;
    gex_Segment_t segment;
    CHECK_EQ(gasnet_getMaxLocalSegmentSize(), UINTPTR_MAX);
    CHECK_EQ(gasnet_getMaxGlobalSegmentSize(), UINTPTR_MAX);
    CHECK_EQ(gex_EP_QuerySegment(test.ep), GEX_SEGMENT_INVALID);
    CHECK_OK(gasnet_getSegmentInfo(&first, 1));
    CHECK(!first.addr && first.size == UINTPTR_MAX);

    CHECK_OK(gex_Segment_Create(&segment, test.client, buffer, 8, GEX_MK_HOST, 0));
    CHECK_OK(gex_EP_BindSegment(test.ep, segment, 0));
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, &test.ep, 1, 0));
    uintptr_t size = 0;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(test.tm, test.next, NULL, NULL, &size, 0));
    CHECK_EQ(size, 8);
    CHECK_OK(gasnet_getSegmentInfo(&first, 1));
    CHECK(!first.addr && first.size == UINTPTR_MAX);
}

static void on_arrival(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t high,
                       gex_AM_Arg_t low)
{
    CHECK_PATTERN(data, size, 2);
    gex_AM_ReplyLong0(token, ANSWERED, data, size,
                      (void *)(uintptr_t)((uint64_t)(uint32_t)high << 32 | (uint32_t)low),
                      GEX_EVENT_NOW, 0);
    arrivals++;
}

static void on_answer(gex_Token_t token, void *data, size_t size)
{
    (void)token;
    CHECK_PATTERN(data, size, 2);
    answers++;
}

static void try_place(struct place *mine, struct place *theirs, gex_AD_t domain)
{
    test_fill(buffer, SIZE, 1);
    gex_RMA_PutBlocking(test.tm, test.next, theirs->bytes, buffer, SIZE, 0);
    memset(buffer, 0, SIZE);
    gex_Event_Wait(gex_RMA_GetNB(test.tm, buffer, test.next, theirs->bytes, SIZE, 0));
    CHECK_PATTERN(buffer, SIZE, 1);
    gex_RMA_PutBlockingVal(test.tm, test.next, &theirs->word, 40, sizeof theirs->word, 0);
    uint64_t old = 0;
    gex_Event_Wait(gex_AD_OpNB_U64(domain, &old, test.next, &theirs->word, GEX_OP_FADD, 2, 0, 0));
    CHECK_EQ(old, 40);
    test_barrier();
    CHECK_PATTERN(mine->bytes, SIZE, 1);
    CHECK_EQ(mine->word, 42);
    test_barrier();

    char answer[SIZE];
    uint64_t to = (uintptr_t)answer;
    unsigned before = answers;
    test_fill(buffer, SIZE, 2);
    gex_AM_RequestLong2(test.tm, test.next, ARRIVED, buffer, SIZE, theirs->bytes, GEX_EVENT_NOW, 0,
                        (gex_AM_Arg_t)(to >> 32), (gex_AM_Arg_t)to);
    GASNET_BLOCKUNTIL(answers > before && arrivals > before);
    CHECK_PATTERN(answer, SIZE, 2);
    CHECK_PATTERN(mine->bytes, SIZE, 2);
    test_barrier();

    test_fill(buffer, SIZE, 3);
    plenum_put_signal(test.tm, test.next, theirs->bytes, buffer, SIZE, &theirs->flag,
                      PLENUM_SIGNAL_SET, 1, 0);
    plenum_signal_wait(&mine->flag, PLENUM_SIGNAL_EQUAL, 1);
    CHECK_PATTERN(mine->bytes, SIZE, 3);
    test_barrier();
    gasnet_memset(test.next, theirs->bytes, 7, SIZE);
    test_barrier();
    CHECK_BYTES(mine->bytes, SIZE, 7);
    test_barrier();
}

/* Most of what lies between its pieces is not mapped. */
static void try_transfer_across_places(size_t piece)
{
    void *pieces[PLACES], *whole[] = {buffer};
    for (size_t i = 0; i < PLACES; i++)
        pieces[i] = remote[i]->bytes;
    test_fill(buffer, PLACES * piece, piece);
    gex_VIS_IndexedPutBlocking(test.tm, test.next, PLACES, pieces, piece, 1, whole, PLACES * piece,
                               0);
    test_barrier();
    for (size_t i = 0; i < PLACES; i++)
        CHECK(memcmp(own[i]->bytes, buffer + i * piece, piece) == 0);
    memset(buffer, 0, sizeof buffer);
    gex_VIS_IndexedGetBlocking(test.tm, 1, whole, PLACES * piece, test.next, PLACES, pieces, piece,
                               0);
    CHECK_PATTERN(buffer, PLACES * piece, piece);
    test_barrier();
}

/* A cached registration would still lead to the old pages. */
static void try_remapping(void)
{
    enum { LARGE = 2 << 20 };
    char *mine = NULL, *theirs = NULL, *source = test_alloc(LARGE);
    for (unsigned round = 0; round < 2; round++) {
        mine = mmap(mine, LARGE, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | (round ? MAP_FIXED : 0), -1, 0);
        CHECK(mine != MAP_FAILED);
        theirs = address_at_next(mine);
        test_fill(source, LARGE, round);
        gex_RMA_PutBlocking(test.tm, test.next, theirs, source, LARGE, 0);
        test_barrier();
        CHECK_PATTERN(mine, LARGE, round);
        test_barrier();
    }
    CHECK(mprotect(mine, LARGE, PROT_READ) == 0);
    memset(source, 0, LARGE);
    gex_RMA_GetBlocking(test.tm, source, test.next, theirs, LARGE, 0);
    CHECK_PATTERN(source, LARGE, 1);
    test_barrier();
    munmap(mine, LARGE);
    free(source);
}

static sigjmp_buf recovery;
static volatile char *forbidden;

static void on_own_fault(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    CHECK_EQ(info->si_addr, forbidden);
    siglongjmp(recovery, 1);
}

/* The client's own faults still reach its handler, even where a peer has just written. */
static void try_own_fault(void)
{
    forbidden =
        mmap(NULL, GASNET_PAGESIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(forbidden != MAP_FAILED);
    gasnet_memset(test.next, address_at_next((char *)forbidden), 1, 8);
    test_barrier();
    CHECK(mprotect((char *)forbidden, GASNET_PAGESIZE, PROT_NONE) == 0);
    if (!sigsetjmp(recovery, 1)) {
        *forbidden = 0;
        FAIL("a store to a protected page has succeeded");
    }
}

int main(int argc, char **argv)
{
    static struct place in_static_data;
    struct place on_stack = {0};
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_own_fault, .sa_flags = SA_SIGINFO},
              NULL);
    test_use_everything();
    test_start(&argc, &argv, 0);
    gex_AM_Entry_t handlers[] = {HANDLER(ARRIVED, on_arrival, REQUEST, LONG, 2),
                                 HANDLER(ANSWERED, on_answer, REPLY, LONG, 0)};
    test_register(handlers, COUNT(handlers));
    try_queries_and_binding();

    gex_AD_t domain;
    gex_AD_Create(&domain, test.tm, GEX_DT_U64, GEX_OP_FADD, 0);
    own[0] = test_alloc(sizeof *own[0]), own[1] = &on_stack, own[2] = &in_static_data;
    for (size_t i = 0; i < PLACES; i++) {
        remote[i] = address_at_next(own[i]);
        try_place(own[i], remote[i], domain);
    }
    gex_AD_Destroy(domain);
    try_transfer_across_places(24);
    try_transfer_across_places(SIZE);
    test_needs_no_poll(test.tm, &on_stack.word, &remote[1]->word);
    try_remapping();
    try_own_fault();
    free(own[0]);
    own[1] = remote[1] = NULL;
    return test_finish();
}
