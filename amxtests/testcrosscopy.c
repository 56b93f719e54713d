/* What holds for messages to a neighbour's private memory holds for the kernel's copies too. */
#include "harness.h"

#include <gasnet.h>
#include <plenum.h>

#include <sys/mman.h>

enum { ARRIVED = TEST_FIRST_HANDLER, SIZE = 2 * GASNET_PAGESIZE };

static gex_TM_t pair;
static char *own, *remote;
static unsigned arrivals;
static unsigned *shared_step; /* in rank 1's attached segment */

static void on_arrival(gex_Token_t token, void *data, size_t size)
{
    (void)token, (void)data, (void)size;
    arrivals++;
}

static void reach_step(unsigned step)
{
    __atomic_store_n(shared_step, step, __ATOMIC_RELEASE);
}

static void await_step(unsigned step)
{
    for (double start = test_seconds(); __atomic_load_n(shared_step, __ATOMIC_ACQUIRE) != step;
         test_sleep_ms(1))
        CHECK_PATIENCE(start, "a step of the neighbour");
}

/* Rank 0 only gets, and must still answer the message that rank 1 waits for. */
static void spin_on_a_remote_word(void)
{
    if (test.rank == 1) {
        await_step(1);
        gex_AM_RequestMedium0(test.tm, 0, ARRIVED, NULL, 0, GEX_EVENT_NOW, 0);
    } else if (test.rank == 0) {
        reach_step(1);
        for (double start = test_seconds(); !arrivals;
             gex_RMA_GetBlockingVal(pair, 1, remote, 1, 0))
            CHECK_PATIENCE(start, "a message to a rank that only gets");
    }
    test_barrier();
}

static void wake_by_puts(void)
{
    for (char round = 1; round <= 3; round++)
        if (test.rank == 1) {
            reach_step(10 + round);
            while (__atomic_load_n(own, __ATOMIC_ACQUIRE) != round)
                CHECK(plenum_poll_wait(TEST_PATIENCE_SECONDS));
        } else if (test.rank == 0) {
            await_step(10 + round);
            test_sleep_ms(5);
            gex_RMA_PutBlockingVal(pair, 1, remote, round, 1, 0);
        }
    /* Until then nothing else may wake rank 1. */
    if (test.rank == 1)
        reach_step(20);
    else if (test.rank == 0)
        await_step(20);
    test_barrier();
}

/* The kernel cannot copy the first Long, which touches a page that is protected for a moment. */
static void keep_longs_in_order(void)
{
    const size_t at = GASNET_PAGESIZE - 1;
    if (test.rank == 1) {
        CHECK(mprotect(own + GASNET_PAGESIZE, GASNET_PAGESIZE, PROT_READ) == 0);
        reach_step(30);
        await_step(31);
        CHECK(mprotect(own + GASNET_PAGESIZE, GASNET_PAGESIZE, PROT_READ | PROT_WRITE) == 0);
        GASNET_BLOCKUNTIL(arrivals == 2);
        CHECK(memcmp(own + at, "ba", 2) == 0);
    } else if (test.rank == 0) {
        await_step(30);
        gex_AM_RequestLong0(pair, 1, ARRIVED, "aa", 2, remote + at, GEX_EVENT_NOW, 0);
        gex_AM_RequestLong0(pair, 1, ARRIVED, "b", 1, remote + at, GEX_EVENT_NOW, 0);
        reach_step(31);
    }
    test_barrier();
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handler = HANDLER(ARRIVED, on_arrival, REQUEST, MEDLONG, 0);
    test_start(&argc, &argv, sizeof *shared_step);
    test_register(&handler, 1);
    if (test.size < 2 || !(shared_step = (unsigned *)test_shared_segment(1, test.size - 1)))
        test_skip("it needs ranks that all share memory");

    own = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(own != MAP_FAILED);
    pair = test_private_segment(own, SIZE, GEX_EP_CAPABILITY_ALL, (void **)&remote);

    spin_on_a_remote_word();
    wake_by_puts();
    keep_longs_in_order();
    return test_finish();
}
