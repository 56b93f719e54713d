/* A section's callbacks and the calls that they interrupt; what ends the blocking poll.
 *
 * Every rank has a section of its own, so a callback runs at the next poll after its multicast. */
#include <errno.h>
#include <gasnet_coll.h>
#include <gasnet_vis.h>
#include <plenum.h>
#include <pthread.h>
#include <stdatomic.h>

#include "spmd.h"

enum { NOTICE = TEST_FIRST_HANDLER, COUNTED = 1, WORD = 42 };

typedef void action_fn(void);

static plenum_section_t section;
static atomic_int callbacks_run, notices, requests;
static uint64_t *remote, fetched;

static void on_multicast(plenum_section_t id, uint32_t element, const void *data, size_t size,
                         void *cdata)
{
    (void)id, (void)element, (void)size, (void)cdata;
    (*(action_fn *const *)data)();
    callbacks_run++;
}

static void post(action_fn *action)
{
    plenum_section_multicast(section, 0, &action, sizeof action);
}

static void call_back(action_fn *action)
{
    int before = callbacks_run;
    post(action);
    GASNET_BLOCKUNTIL(callbacks_run > before);
}

static void do_nothing(void) {}

static void in_another_thread(void *(*work)(void *))
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, work, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

/* Implicit operations. On another rank's own memory, they stay incomplete until this rank polls. */

static gex_TM_t pair;

static void start_get(void)
{
    fetched = 0;
    gex_RMA_GetNBI(pair, &fetched, test.next, remote, sizeof fetched, 0);
}

static void get_and_wait(void)
{
    start_get();
    gex_NBI_Wait(GEX_EC_GET, 0);
    CHECK_EQ(fetched, WORD);
}

static void get_in_a_region(void)
{
    gex_NBI_BeginAccessRegion(0);
    start_get();
    gex_Event_Wait(gex_NBI_EndAccessRegion(0));
    CHECK_EQ(fetched, WORD);
}

static void regions_are_apart(void)
{
    gex_NBI_BeginAccessRegion(0);
    call_back(get_and_wait);
    call_back(get_in_a_region);
    start_get();
    CHECK_OK(gex_NBI_Test(GEX_EC_ALL, 0));
    gex_Event_Wait(gex_NBI_EndAccessRegion(0));
    CHECK_EQ(fetched, WORD);
}

static void find_nothing_outstanding(void)
{
    CHECK_OK(gex_NBI_Test(GEX_EC_ALL, 0));
}

static void callbacks_do_not_see_the_threads_operations(void)
{
    for (int round = 0; round < 10; round++) {
        post(find_nothing_outstanding);
        start_get();
        call_back(do_nothing);
        gex_NBI_Wait(GEX_EC_GET, 0);
    }
}

static void the_thread_awaits_what_callbacks_leave(void)
{
    for (int round = 0; round < 3; round++) {
        call_back(start_get);
        CHECK(gex_NBI_Test(GEX_EC_GET, 0) != GASNET_OK || fetched == WORD);
        gex_NBI_Wait(GEX_EC_GET, 0);
        CHECK_EQ(fetched, WORD);
    }
}

/* Every poll of a flood ends with operations that have only just been started. */
static atomic_bool flooding;

static void flood(void)
{
    static uint64_t sink;
    if (!flooding)
        return;
    gex_RMA_GetNBI(pair, &sink, test.next, remote, sizeof sink, 0);
    post(flood);
}

static void waits_end_in_a_flood(void)
{
    flooding = true;
    call_back(flood);
    get_and_wait();
    gex_RMA_PutBlocking(pair, test.next, remote + 1, &fetched, sizeof fetched, 0);
    flooding = false;
    call_back(do_nothing);
    gex_NBI_Wait(GEX_EC_ALL, 0);
}

/* Nothing would await the operations of a callback that ran in a thread's last wait. */
static _Thread_local bool is_ending;

static void find_the_thread_alive(void)
{
    CHECK(!is_ending);
}

static void *end_before_a_callback(void *unused)
{
    gex_RMA_PutNBIVal(pair, test.next, remote + 1, 0, sizeof *remote, 0);
    post(find_the_thread_alive);
    is_ending = true;
    return unused;
}

static void ending_threads_run_no_callbacks(void)
{
    int before = callbacks_run;
    in_another_thread(end_before_a_callback);
    GASNET_BLOCKUNTIL(callbacks_run > before);
}

/* The rest of a thread's state. */

static void on_notice(gex_Token_t token, void *data, size_t size)
{
    (void)token;
    CHECK(size == 1 && *(char *)data == 't');
    notices++;
}

static void put_a_vector(void)
{
    gex_Memvec_t to = {test.base, sizeof fetched}, from = {&fetched, sizeof fetched};
    gex_VIS_VectorPutBlocking(test.tm, test.rank, 1, &to, 1, &from, 0);
}

static void put_and_arm(void)
{
    put_a_vector();
    gex_VIS_SetPeerCompletionHandler(NOTICE, "c", 1, 0);
}

static void the_completion_handler_stays_armed(void)
{
    gex_VIS_SetPeerCompletionHandler(NOTICE, "t", 1, 0);
    post(put_and_arm);
    call_back(put_and_arm);
    put_a_vector();
    GASNET_BLOCKUNTIL(notices);
    CHECK_EQ(notices, 1);
}

static void spoil_errno(void)
{
    errno = EDOM;
}

static void errno_is_kept(void)
{
    call_back(spoil_errno);
    CHECK(errno != EDOM);
}

static int cancel_state(void)
{
    int state, unused;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_setcancelstate(state, &unused);
    return state;
}

static void find_cancellation_disabled(void)
{
    CHECK_EQ(cancel_state(), PTHREAD_CANCEL_DISABLE);
}

static void callbacks_cannot_be_cancelled(void)
{
    call_back(find_cancellation_disabled);
    CHECK_EQ(cancel_state(), PTHREAD_CANCEL_ENABLE);
}

static void use_up_news(void)
{
    plenum_poll_wait(0);
}

static void the_threads_news_is_kept(void)
{
    plenum_poll_wake();
    call_back(use_up_news);
    CHECK(plenum_poll_wait(0) & PLENUM_POLL_WOKEN);
}

/* AM-2. */

static eb_t empty_bundle;

static void on_counted(void *token)
{
    (void)token;
    find_cancellation_disabled();
    requests++;
}

static void set_a_request_aside(void)
{
    requests = 0;
    AM_Safe(AM_Request0(spmd.ep, spmd.rank, COUNTED));
    AM_Safe(AM_SetEventMask(spmd.bundle, AM_NOTEMPTY));
    AM_Safe(AM_WaitSema(spmd.bundle));
    CHECK_EQ(requests, 0);
}

static void poll_other_things(void)
{
    gasnet_AMPoll();
    CHECK_EQ(requests, 0);
    AM_Safe(AM_Poll(empty_bundle));
}

static void the_polled_bundle_is_kept(void)
{
    set_a_request_aside();
    post(poll_other_things);
    AM_Safe(AM_Poll(spmd.bundle));
    CHECK_EQ(requests, 1);
}

/* The blocking poll, after work that came with no message. Any other rank's would hide a fault. */

static void expect_news(void)
{
    CHECK(plenum_poll_wait(0) & PLENUM_POLL_ARRIVED);
}

static void *run_a_callback(void *unused)
{
    call_back(do_nothing);
    return unused;
}

static void *poll_the_bundle(void *unused)
{
    AM_Safe(AM_Poll(spmd.bundle));
    return unused;
}

static void finished_work_is_news(void)
{
    use_up_news();
    post(do_nothing);
    expect_news();

    /* More threads than have a count of their own. */
    for (int i = 0; i < (test.rank == 0 ? 70 : 1); i++) {
        in_another_thread(run_a_callback);
        expect_news();
    }

    set_a_request_aside();
    use_up_news();
    in_another_thread(poll_the_bundle);
    CHECK_EQ(requests, 1);
    expect_news();
}

static atomic_bool first_has_run;
static pthread_t sleeper;

static void *sleep_until_the_first_has_run(void *unused)
{
    while (!first_has_run)
        plenum_poll_wait(-1);
    return unused;
}

static void be_first(void)
{
    CHECK_EQ(pthread_create(&sleeper, NULL, sleep_until_the_first_has_run, NULL), 0);
    test_sleep_ms(2);
    first_has_run = true;
}

static void await_the_sleeper(void)
{
    CHECK_EQ(pthread_join(sleeper, NULL), 0);
}

static void each_callback_is_news_at_once(void)
{
    post(be_first);
    call_back(await_the_sleeper);
}

/* Starting a collective may finish the one before it, outside any poll. */
static void a_collective_that_a_call_finishes_is_news(void)
{
    test_barrier();
    test_sleep_ms(test.rank == 0 ? 0 : 1);
    gex_Event_t first = gex_Coll_BarrierNB(test.tm, 0);
    use_up_news();
    bool was_pending = gex_Event_Test(first) != GASNET_OK;
    test_sleep_ms(test.rank == 0 ? 4 : 8);
    gex_Event_t second = gex_Coll_BarrierNB(test.tm, 0);
    if (was_pending && gex_Event_Test(first) == GASNET_OK)
        expect_news();
    else if (was_pending)
        gex_Event_Wait(first);
    gex_Event_Wait(second);
}

static void add_uncancellably(const void *left, void *right, size_t count, const void *cdata)
{
    (void)count, (void)cdata;
    find_cancellation_disabled();
    *(int *)right += *(const int *)left;
}

static void operators_cannot_be_cancelled(void)
{
    int one = 1, sum = 0;
    gex_Event_Wait(gex_Coll_ReduceToAllNB(test.tm, &sum, &one, GEX_DT_I32, sizeof one, 1,
                                          GEX_OP_USER, add_uncancellably, NULL, 0));
    CHECK_EQ(sum, test.size);
}

static void events_end_the_blocking_poll(void)
{
    for (size_t round = 0; round < test_scaled(20); round++) {
        gex_Event_t barrier = gex_Coll_BarrierNB(test.tm, 0);
        while (gex_Event_Test(barrier) != GASNET_OK)
            plenum_poll_wait(-1);
    }
    start_get();
    while (gex_NBI_Test(GEX_EC_GET, 0) != GASNET_OK)
        plenum_poll_wait(-1);
    gex_Event_t destruction = plenum_section_destroy(section);
    while (gex_Event_Test(destruction) != GASNET_OK)
        plenum_poll_wait(-1);
}

static void publish_own_memory(void)
{
    static uint64_t memory[2] = {WORD};
    void *base = NULL;
    pair = test_private_segment(memory, sizeof memory, GEX_EP_CAPABILITY_RMA, &base);
    remote = base;
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t table[] = {HANDLER(NOTICE, on_notice, REPLY, MEDIUM, 0)};
    setenv("PLENUM_CROSS_PROCESS_COPY", "no", 1); /* a get must have to wait */
    test_start(&argc, &argv, sizeof fetched);
    test_register(table, COUNT(table));
    spmd_start(&argc, &argv);
    AM_Safe(AM_SetHandler(spmd.ep, COUNTED, on_counted));
    AM_Safe(AM_AllocateBundle(AM_SEQ, &empty_bundle));
    publish_own_memory();
    plenum_section_register(0, on_multicast, NULL);
    section = plenum_section_create(test.tm, &(plenum_member_t){test.rank, 0}, 1, NULL, NULL);
    test_barrier();

    regions_are_apart();
    callbacks_do_not_see_the_threads_operations();
    the_thread_awaits_what_callbacks_leave();
    waits_end_in_a_flood();
    ending_threads_run_no_callbacks();
    the_completion_handler_stays_armed();
    errno_is_kept();
    callbacks_cannot_be_cancelled();
    the_threads_news_is_kept();
    the_polled_bundle_is_kept();
    finished_work_is_news();
    each_callback_is_news_at_once();
    a_collective_that_a_call_finishes_is_news();
    operators_cannot_be_cancelled();
    events_end_the_blocking_poll();
    return test_finish();
}
