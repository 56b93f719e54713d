/* A thread is cancelled in a poll or in a wait for the client's own condition, and nowhere else:
 * not under a lock, in a handler or halfway through an operation. Each thread here has its
 * cancellation pending from its start, so any cancellation point that it meets shows. */
#include "harness.h"

#include <plenum.h>

#include <pthread.h>
#include <stdatomic.h>

enum { PING = TEST_FIRST_HANDLER, PONG };
enum { SIZE = 300000, REQUESTS = 300, ROUNDS = 10 };

static atomic_size_t pongs;
static size_t pings;
static bool reached_its_wait;
static char source[SIZE], fetched[SIZE];

static void on_ping(gex_Token_t token)
{
    pthread_testcancel();
    gex_AM_ReplyShort0(token, PONG, 0);
}

static void on_pong(gex_Token_t token)
{
    (void)token;
    pthread_testcancel();
    pongs++;
}

/* Each round has its own range. Rounds use different workers, which the target sees in order only
 * through this process, and ThreadSanitizer cannot follow that. */
static void communicate(void)
{
    static size_t round;
    CHECK(round < ROUNDS);
    char *remote = test_segment_of(test.next) + sizeof(uint64_t) + round++ * SIZE;
    for (size_t i = 0; i < test_scaled(REQUESTS); i++, pings++)
        gex_AM_RequestShort0(test.tm, (gex_Rank_t)(i % test.size), PING, 0);
    test_fill(source, SIZE, pings);
    gex_RMA_PutBlocking(test.tm, test.next, remote, source, SIZE, 0);
    gex_RMA_GetBlocking(test.tm, fetched, test.next, remote, SIZE, 0);
    CHECK_PATTERN(fetched, SIZE, pings);
    plenum_poll_wake();
}

enum wait { POLL, BLOCK_UNTIL, POLL_WAIT, SIGNAL_WAIT, EVENT_WAIT };

static gex_Event_t barrier;

static void *wait_for_ever(void *wait)
{
    CHECK_OK(pthread_cancel(pthread_self()));
    communicate();
    reached_its_wait = true;
    for (double start = test_seconds(); test_seconds() - start < TEST_PATIENCE_SECONDS;) {
        switch (*(enum wait *)wait) {
        case POLL:
            gasnet_AMPoll();
            break;
        case BLOCK_UNTIL:
            GASNET_BLOCKUNTIL(!reached_its_wait);
            break;
        case POLL_WAIT:
            plenum_poll_wait(-1);
            break;
        case SIGNAL_WAIT:
            plenum_signal_wait((uint64_t *)test.base, PLENUM_SIGNAL_NOT_EQUAL, 0);
            break;
        default:
            gex_Event_Wait(barrier = gex_Coll_BarrierNB(test.tm, 0));
        }
    }
    return NULL;
}

static void cancel_in(enum wait wait)
{
    pthread_t thread;
    void *result;
    reached_its_wait = false;
    CHECK_OK(pthread_create(&thread, NULL, wait_for_ever, &wait));
    CHECK_OK(pthread_join(thread, &result));
    CHECK_THAT(reached_its_wait, "a thread was cancelled in the middle of an operation");
    CHECK_THAT(result == PTHREAD_CANCELED, "wait %d is no cancellation point", wait);
    communicate();
    GASNET_BLOCKUNTIL(pongs == pings);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(PING, on_ping, REQUEST, SHORT, 0),
        HANDLER(PONG, on_pong, REPLY, SHORT, 0),
    };
    test_start(&argc, &argv, sizeof(uint64_t) + (size_t)ROUNDS * SIZE);
    test_register(handlers, COUNT(handlers));
    for (enum wait wait = 0; wait < EVENT_WAIT; wait++)
        cancel_in(wait);

    /* The others join the barrier only after the thread has ended, and its event stays valid. */
    if (test.rank == 0 && test.size > 1)
        cancel_in(EVENT_WAIT);
    test_barrier();
    gex_Event_Wait(barrier ? barrier : gex_Coll_BarrierNB(test.tm, 0));
    return test_finish();
}
