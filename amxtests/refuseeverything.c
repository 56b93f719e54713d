/* Under GASNET_SEGMENT_EVERYTHING, a bad address ends the job with the rank of the call. */
#include "harness.h"

#include <gasnet.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LONG = TEST_FIRST_HANDLER, SIZE = 4 << 20 };

/* Rank 1's: SIZE bytes to read only, and then a page that cannot be touched. */
static char *read_only, *forbidden;
static char *past_end_of_file, local[SIZE + 8];
static gex_AD_t domain;

static void on_long(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
    FAIL("the handler ran");
}

static char *address_at_1(const void *mine)
{
    CHECK(mine != MAP_FAILED);
    char **all = test_addresses_of(mine), *theirs = all[1];
    free(all);
    return theirs;
}

static void prepare(void)
{
    gex_AM_Entry_t handlers[] = {HANDLER(LONG, on_long, REQUEST, LONG, 0)};
    test_register(handlers, COUNT(handlers));
    gex_AD_Create(&domain, test.tm, GEX_DT_U64, GEX_OP_ADD, 0);
    /* As a client that has had a handler of its own for a while. */
    signal(SIGBUS, signal(SIGBUS, SIG_IGN));
    char *memory =
        mmap(NULL, SIZE + GASNET_PAGESIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    read_only = address_at_1(memory);
    forbidden = read_only + SIZE;
    CHECK(mprotect(memory, SIZE, PROT_READ) == 0);
    past_end_of_file = address_at_1(mmap(NULL, GASNET_PAGESIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
                                         memfd_create("empty", 0), 0));
}

static void put_to_read_only(void)
{
    gex_RMA_PutBlocking(test.tm, 1, read_only, local, SIZE, 0);
}

static void put_past_end_of_file(void)
{
    gex_RMA_PutBlocking(test.tm, 1, past_end_of_file, local, 8, 0);
}

/* The processor reports no address for this fault. */
static void put_to_no_address(void)
{
    gex_RMA_PutBlocking(test.tm, 1, (void *)(UINTPTR_MAX / 3), local, 8, 0);
}

static void put_to_null(void)
{
    gex_RMA_PutBlocking(test.tm, 1, NULL, local, 8, 0);
}

/* Its end is read long after its handler has returned, perhaps by the progress thread. */
static void get_over_the_end(void)
{
    gex_RMA_GetBlocking(test.tm, local, 1, read_only, sizeof local, 0);
}

static void long_message(void)
{
    gex_AM_RequestLong0(test.tm, 1, LONG, local, 8, forbidden, GEX_EVENT_NOW, 0);
}

static void atomic(void)
{
    gex_Event_Wait(gex_AD_OpNB_U64(domain, NULL, 1, read_only, GEX_OP_ADD, 1, 0, 0));
}

static void indexed_get(void)
{
    gex_VIS_IndexedGetBlocking(test.tm, 1, (void *[]){local}, 16, 1, 2,
                               (void *[]){read_only, forbidden}, 8, 0);
}

#define BAD " from rank 0 names [0-9]+ bytes at 0x[0-9a-f]+, not all of which this rank has mapped"
/* With on-demand paging, the initiator hears of it. */
#define OR_BY_NETWORK "|rank 0 .*remote access error"

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {
        {"read_only", put_to_read_only, "a put" BAD OR_BY_NETWORK},
        {"past_end_of_file", put_past_end_of_file, "a put" BAD ".*SIGBUS" OR_BY_NETWORK},
        {"no_address", put_to_no_address, "a put" BAD OR_BY_NETWORK},
        {"null", put_to_null, "gex_RMA_PutBlocking: 8 bytes at .* cannot be memory of rank 1"},
        {"get", get_over_the_end, "a get" BAD OR_BY_NETWORK},
        {"long", long_message, "a Long message" BAD OR_BY_NETWORK},
        {"atomic", atomic, "an atomic operation" BAD},
        {"indexed_get", indexed_get, "a non-contiguous get" BAD},
    };
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGSEGV);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    test_use_everything();
    return test_refusals(argc, argv, prepare, cases, COUNT(cases));
}
