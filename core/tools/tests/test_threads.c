/* Atomics, locks, conditions and thread keys. */
#include "child.h"

enum { THREADS = 4, ROUNDS = 20000 };

static void run_threads(void *(*run)(void *))
{
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* What a client without threads gets. */
PLI_COUNTER_FAMILY(plain, uint32_t, 0)

#define CHECK_FAMILY(family, max)                                                   \
    do {                                                                            \
        family##_t counter = {5};                                                   \
        assert_int_equal(family##_add(&counter, 3, 0), 8);                          \
        assert_int_equal(family##_subtract(&counter, 6, GASNETT_ATOMIC_MB_PRE), 2); \
        assert_false(family##_decrement_and_test(&counter, 0));                     \
        assert_true(family##_decrement_and_test(&counter, GASNETT_ATOMIC_ACQ));     \
        family##_decrement(&counter, 0);                                            \
        assert_int_equal(family##_swap(&counter, 7, 0), max);                       \
        assert_false(family##_compare_and_swap(&counter, 6, 1, 0));                 \
        assert_true(family##_compare_and_swap(&counter, 7, 9, 0));                  \
        assert_int_equal(family##_read(&counter, 0), 9);                            \
        family##_set(&counter, max, GASNETT_ATOMIC_REL);                            \
        family##_increment(&counter, 0);                                            \
        assert_int_equal(family##_read(&counter, 0), 0);                            \
    } while (0)

TEST(every_family_counts_and_wraps)
{
    CHECK_FAMILY(plain, UINT32_MAX);
    CHECK_FAMILY(gasnett_atomic, GASNETT_ATOMIC_MAX);
    CHECK_FAMILY(gasnett_atomic32, UINT32_MAX);
    CHECK_FAMILY(gasnett_atomic64, UINT64_MAX);
    CHECK_FAMILY(gasnett_strongatomic, UINT32_MAX);
    CHECK_FAMILY(gasnett_strongatomic32, UINT32_MAX);
    CHECK_FAMILY(gasnett_strongatomic64, UINT64_MAX);
    assert_true(gasnett_atomic_signed(GASNETT_ATOMIC_MAX) == -1);
}

static gasnett_atomic64_t total = gasnett_atomic64_init(0);
static gasnett_atomic_t spinlock = gasnett_atomic_init(0), torn_reads = gasnett_atomic_init(0);
static gasnett_mutex_t mutex = GASNETT_MUTEX_INITIALIZER;
static gasnett_cond_t turn_passed = GASNETT_COND_INITIALIZER;
static gasnett_rwlock_t rwlock = GASNETT_RWLOCK_INITIALIZER;
static volatile long under_spinlock, under_mutex, under_rwlock[2];

static void *contend(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        gasnett_atomic64_add(&total, UINT64_C(1) << 32 | 1, 0);

        while (!gasnett_atomic_compare_and_swap(&spinlock, 0, 1, GASNETT_ATOMIC_ACQ_IF_TRUE))
            gasnett_sched_yield();
        under_spinlock++;
        gasnett_atomic_set(&spinlock, 0, GASNETT_ATOMIC_REL);

        if (gasnett_mutex_trylock(&mutex) == EBUSY)
            gasnett_mutex_lock(&mutex);
        under_mutex++;
        gasnett_mutex_unlock(&mutex);

        if (round % 100 == 0) {
            gasnett_rwlock_wrlock(&rwlock);
            under_rwlock[0]++;
            gasnett_nsleep(1); /* lets the others in, if the lock would */
            under_rwlock[1]++;
        } else {
            gasnett_rwlock_rdlock(&rwlock);
            gasnett_atomic_add(&torn_reads, under_rwlock[0] != under_rwlock[1], 0);
        }
        gasnett_rwlock_unlock(&rwlock);
    }
    return unused;
}

TEST(nothing_is_lost_under_contention)
{
    run_threads(contend);
    assert_int_equal(gasnett_atomic64_read(&total, 0), (UINT64_C(1) << 32 | 1) * THREADS * ROUNDS);
    assert_int_equal(under_spinlock, THREADS * ROUNDS);
    assert_int_equal(under_mutex, THREADS * ROUNDS);
    assert_int_equal(under_rwlock[1], THREADS * ROUNDS / 100);
    assert_int_equal(gasnett_atomic_read(&torn_reads, 0), 0);
}

static GASNETT_THREADKEY_DEFINE(key);
static int turn = THREADS - 1, readers, own_keys;

/* All hold the read lock together, and go on in reverse order. */
static void *take_turns(void *number)
{
    bool fresh = gasnett_threadkey_get(key) == NULL;
    gasnett_threadkey_set(key, &fresh);
    gasnett_rwlock_rdlock(&rwlock);
    gasnett_rwlock_assertrdlocked(&rwlock);
    gasnett_mutex_lock(&mutex);
    readers++;
    gasnett_cond_broadcast(&turn_passed);
    while (readers < THREADS || turn != (intptr_t)number)
        gasnett_cond_wait(&turn_passed, &mutex);
    gasnett_mutex_assertlocked(&mutex);
    own_keys += fresh && gasnett_threadkey_get(key) == &fresh;
    gasnett_threadkey_set(key, NULL);
    turn--;
    gasnett_cond_broadcast(&turn_passed);
    gasnett_mutex_unlock(&mutex);
    gasnett_rwlock_unlock(&rwlock);
    return NULL;
}

TEST(readers_overlap_and_keys_are_private)
{
    gasnett_threadkey_set(key, &turn);
    run_threads(take_turns);
    assert_int_equal(own_keys, THREADS);
    assert_ptr_equal(gasnett_threadkey_get(key), &turn);
}

static gasnett_atomic_t refusals = gasnett_atomic_init(0);

static void *try_both(void *lock)
{
    gasnett_atomic_add(&refusals, gasnett_rwlock_trywrlock(lock) == EBUSY, 0);
    if (gasnett_rwlock_tryrdlock(lock) == EBUSY)
        gasnett_atomic_add(&refusals, 10, 0);
    else
        gasnett_rwlock_unlock(lock);
    return NULL;
}

static unsigned refusals_of_another_thread(gasnett_rwlock_t *lock)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, try_both, lock), 0);
    pthread_join(thread, NULL);
    return gasnett_atomic_swap(&refusals, 0, 0);
}

TEST(a_try_is_refused_only_by_a_conflict)
{
    gasnett_rwlock_t lock;
    gasnett_rwlock_init(&lock);
    assert_int_equal(gasnett_rwlock_tryrdlock(&lock), 0);
    assert_int_equal(refusals_of_another_thread(&lock), 1);
    gasnett_rwlock_unlock(&lock);
    assert_int_equal(gasnett_rwlock_trywrlock(&lock), 0);
    assert_int_equal(refusals_of_another_thread(&lock), 11);
    gasnett_rwlock_unlock(&lock);
    gasnett_rwlock_destroy(&lock);
}

static void lock_twice(void)
{
    gasnett_mutex_lock(&mutex);
    gasnett_mutex_lock(&mutex);
}

static void unlock_free_mutex(void)
{
    gasnett_mutex_unlock(&mutex);
}

static void destroy_held_mutex(void)
{
    gasnett_mutex_lock(&mutex);
    gasnett_mutex_destroy(&mutex);
}

static void wait_without_mutex(void)
{
    gasnett_cond_wait(&turn_passed, &mutex);
}

static void upgrade(void)
{
    gasnett_rwlock_rdlock(&rwlock);
    gasnett_rwlock_wrlock(&rwlock);
}

static void claim_to_write(void)
{
    gasnett_rwlock_rdlock(&rwlock);
    gasnett_rwlock_assertwrlocked(&rwlock);
}

TEST(misuse_is_named)
{
    assert_fatal(lock_twice, "gasnett_mutex_lock: this thread holds the mutex already");
    assert_fatal(unlock_free_mutex, "gasnett_mutex_unlock: this thread does not hold");
    assert_fatal(destroy_held_mutex, "gasnett_mutex_destroy: the mutex is in use");
    assert_fatal(wait_without_mutex, "gasnett_cond_wait: this thread does not hold");
    assert_fatal(upgrade, "gasnett_rwlock_wrlock: this thread holds the lock already");
    assert_fatal(claim_to_write, "does not hold the lock for writing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(misuse_is_named),
        cmocka_unit_test(every_family_counts_and_wraps),
        cmocka_unit_test(nothing_is_lost_under_contention),
        cmocka_unit_test(readers_overlap_and_keys_are_private),
        cmocka_unit_test(a_try_is_refused_only_by_a_conflict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
