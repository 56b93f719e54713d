/* The biased lock, while threads win the bias, lose it, and end with it. */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "am/lock.h"
#include "job/fatal.h"
#include "util/clock.h"
#include "util/futex.h"

enum { THREADS = 4, ROUNDS = 8, STREAK = 10000 };

static struct pl_lock lock;
static size_t guarded;

void pl_fatal(const char *format, ...)
{
    print_error("%s\n", format);
    abort();
}

void *pl_calloc(size_t count, size_t size)
{
    return calloc(count, size);
}

static void *count_up(void *try_first)
{
    for (int i = 0; i < STREAK; i++) {
        if (!try_first || !pl_trylock(&lock, PL_CHANNEL_LEVEL))
            pl_lock(&lock, PL_CHANNEL_LEVEL);
        size_t seen = guarded;
        if (i == STREAK - 1)
            sched_yield();
        guarded = seen + 1;
        pl_unlock(&lock, PL_CHANNEL_LEVEL);
    }
    return NULL;
}

static void no_update_is_lost(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, count_up, i % 2 ? state : NULL), 0);
        count_up(NULL);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    assert_int_equal(guarded, ROUNDS * (THREADS + 1) * STREAK);
}

static void *try_once(void *got)
{
    *(bool *)got = pl_trylock(&lock, PL_CHANNEL_LEVEL);
    if (*(bool *)got)
        pl_unlock(&lock, PL_CHANNEL_LEVEL);
    return NULL;
}

static bool another_thread_gets_it(void)
{
    pthread_t thread;
    bool got = false;
    assert_int_equal(pthread_create(&thread, NULL, try_once, &got), 0);
    pthread_join(thread, NULL);
    return got;
}

static void trylock_respects_the_bias_and_then_ends_it(void **state)
{
    (void)state;
    count_up(NULL);
    if (!lock.biased_to)
        skip(); /* this kernel or emulator has no membarrier */
    pl_lock(&lock, PL_CHANNEL_LEVEL);
    assert_false(another_thread_gets_it());
    pl_unlock(&lock, PL_CHANNEL_LEVEL);
    assert_true(another_thread_gets_it());
    assert_null(lock.biased_to);
}

static void the_bias_of_a_thread_that_has_ended_is_revoked(void **state)
{
    (void)state;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, count_up, NULL), 0);
    pthread_join(thread, NULL);
    assert_true(pl_trylock(&lock, PL_CHANNEL_LEVEL));
    assert_null(lock.favourite);
    assert_false(another_thread_gets_it());
    pl_unlock(&lock, PL_CHANNEL_LEVEL);
}

static void a_bias_on_one_lock_does_not_hold_another(void **state)
{
    (void)state;
    static struct pl_lock other;
    count_up(NULL);
    for (int i = 0; i < STREAK; i++) {
        pl_lock(&other, PL_CHANNEL_LEVEL);
        pl_unlock(&other, PL_CHANNEL_LEVEL);
    }
    pl_lock(&other, PL_CHANNEL_LEVEL);
    assert_true(pl_lock_looks_held(&other, PL_CHANNEL_LEVEL));
    assert_true(another_thread_gets_it());
    pl_unlock(&other, PL_CHANNEL_LEVEL);
}

static struct pl_lock hogged;
static atomic_bool waiter_was_in;

static void *wait_for_hog(void *unused)
{
    pl_lock(&hogged, PL_HANDLER_LEVEL);
    waiter_was_in = true;
    pl_unlock(&hogged, PL_HANDLER_LEVEL);
    return unused;
}

/* The hog lets go for a moment only, as a poller does between batches of slow handlers. */
static void a_hog_cannot_pass_a_waiter_that_is_overdue(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t waiter;
        waiter_was_in = false;
        pl_lock(&hogged, PL_HANDLER_LEVEL);
        assert_int_equal(pthread_create(&waiter, NULL, wait_for_hog, NULL), 0);
        /* As if it had been woken, and had lost the race. */
        for (int naps = 0; !hogged.overdue; naps++) {
            assert_in_range(naps, 0, 30000);
            pl_nap(PL_MS);
            pl_futex_wake(&hogged.word, 1);
        }
        pl_nap(PL_MS);
        pl_unlock(&hogged, PL_HANDLER_LEVEL);
        if (round % 2 || !pl_trylock(&hogged, PL_HANDLER_LEVEL))
            pl_lock(&hogged, PL_HANDLER_LEVEL);
        assert_true(waiter_was_in);
        pl_unlock(&hogged, PL_HANDLER_LEVEL);
        pthread_join(waiter, NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_update_is_lost),
        cmocka_unit_test(trylock_respects_the_bias_and_then_ends_it),
        cmocka_unit_test(the_bias_of_a_thread_that_has_ended_is_revoked),
        cmocka_unit_test(a_bias_on_one_lock_does_not_hold_another),
        cmocka_unit_test(a_hog_cannot_pass_a_waiter_that_is_overdue),
    };
    pl_locks_start();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
