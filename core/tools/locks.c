/* Mutexes, conditions and read-write locks that know who holds them. */
#include <gasnet_tools.h>

#include "tools/fatal.h"

/* Its address stands for the calling thread. */
static _Thread_local char self;

#define REQUIRE(condition, complaint) \
    (pl_likely(condition) ? (void)0 : pl_tools_fatal("%s: %s", __func__, complaint))

/* Only a mutex's holder stores its own address there, so no order is needed. */
static bool holds_mutex(gasnett_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->pli_holder, __ATOMIC_RELAXED) == &self;
}

static void set_holder(gasnett_mutex_t *mutex, const void *holder)
{
    __atomic_store_n(&mutex->pli_holder, holder, __ATOMIC_RELAXED);
}

void gasnett_mutex_init(gasnett_mutex_t *mutex)
{
    pthread_mutex_init(&mutex->pli_mutex, NULL);
    set_holder(mutex, NULL);
}

int gasnett_mutex_destroy_ignoreerr(gasnett_mutex_t *mutex)
{
    if (__atomic_load_n(&mutex->pli_holder, __ATOMIC_RELAXED))
        return EBUSY;
    return pthread_mutex_destroy(&mutex->pli_mutex);
}

void gasnett_mutex_destroy(gasnett_mutex_t *mutex)
{
    REQUIRE(gasnett_mutex_destroy_ignoreerr(mutex) == 0, "the mutex is in use");
}

void gasnett_mutex_lock(gasnett_mutex_t *mutex)
{
    REQUIRE(!holds_mutex(mutex), "this thread holds the mutex already");
    REQUIRE(pthread_mutex_lock(&mutex->pli_mutex) == 0, "the mutex is not initialised");
    set_holder(mutex, &self);
}

int gasnett_mutex_trylock(gasnett_mutex_t *mutex)
{
    int error = pthread_mutex_trylock(&mutex->pli_mutex);
    if (!error)
        set_holder(mutex, &self);
    return error;
}

void gasnett_mutex_unlock(gasnett_mutex_t *mutex)
{
    REQUIRE(holds_mutex(mutex), "this thread does not hold the mutex");
    set_holder(mutex, NULL);
    pthread_mutex_unlock(&mutex->pli_mutex);
}

void gasnett_mutex_assertlocked(gasnett_mutex_t *mutex)
{
    REQUIRE(holds_mutex(mutex), "this thread does not hold the mutex");
}

void gasnett_mutex_assertunlocked(gasnett_mutex_t *mutex)
{
    REQUIRE(!holds_mutex(mutex), "this thread holds the mutex");
}

void gasnett_cond_init(gasnett_cond_t *condition)
{
    pthread_cond_init(&condition->pli_condition, NULL);
}

void gasnett_cond_destroy(gasnett_cond_t *condition)
{
    pthread_cond_destroy(&condition->pli_condition);
}

void gasnett_cond_signal(gasnett_cond_t *condition)
{
    pthread_cond_signal(&condition->pli_condition);
}

void gasnett_cond_broadcast(gasnett_cond_t *condition)
{
    pthread_cond_broadcast(&condition->pli_condition);
}

void gasnett_cond_wait(gasnett_cond_t *condition, gasnett_mutex_t *mutex)
{
    REQUIRE(holds_mutex(mutex), "this thread does not hold the mutex");
    set_holder(mutex, NULL);
    pthread_cond_wait(&condition->pli_condition, &mutex->pli_mutex);
    set_holder(mutex, &self);
}

enum hold { NOT_HELD, READING, WRITING };

/* This thread's place among the holders, or their count. Needs the guard. */
static unsigned find_self(const gasnett_rwlock_t *lock)
{
    unsigned at = 0;
    while (at < lock->pli_count && lock->pli_holders[at] != &self)
        at++;
    return at;
}

static enum hold my_hold(gasnett_rwlock_t *lock)
{
    gasnett_mutex_lock(&lock->pli_guard);
    enum hold hold = lock->pli_exclusive ? WRITING : READING;
    if (find_self(lock) == lock->pli_count)
        hold = NOT_HELD;
    gasnett_mutex_unlock(&lock->pli_guard);
    return hold;
}

/* Readers let a waiting writer go first, so that a stream of them cannot starve it. */
static bool is_open(const gasnett_rwlock_t *lock, enum hold hold)
{
    return hold == WRITING ? lock->pli_count == 0
                           : !lock->pli_exclusive && lock->pli_waiting_writers == 0;
}

static int acquire(gasnett_rwlock_t *lock, enum hold hold, bool wait)
{
    gasnett_mutex_lock(&lock->pli_guard);
    bool held_already = find_self(lock) < lock->pli_count;
    if (held_already && wait)
        pl_tools_fatal("gasnett_rwlock_%slock: this thread holds the lock already",
                       hold == WRITING ? "wr" : "rd");
    while (wait && !is_open(lock, hold)) {
        lock->pli_waiting_writers += hold == WRITING;
        gasnett_cond_wait(&lock->pli_released, &lock->pli_guard);
        lock->pli_waiting_writers -= hold == WRITING;
    }
    bool acquired = !held_already && is_open(lock, hold);
    if (acquired) {
        if (lock->pli_count == lock->pli_room) {
            lock->pli_room = 2 * lock->pli_room + 4;
            lock->pli_holders = pl_realloc(lock->pli_holders, lock->pli_room * sizeof(void *));
        }
        lock->pli_holders[lock->pli_count++] = &self;
        lock->pli_exclusive = hold == WRITING;
    }
    gasnett_mutex_unlock(&lock->pli_guard);
    return acquired ? 0 : EBUSY;
}

void gasnett_rwlock_init(gasnett_rwlock_t *lock)
{
    *lock = (gasnett_rwlock_t){0};
    gasnett_mutex_init(&lock->pli_guard);
    gasnett_cond_init(&lock->pli_released);
}

void gasnett_rwlock_destroy(gasnett_rwlock_t *lock)
{
    REQUIRE(lock->pli_count == 0, "the lock is in use");
    free(lock->pli_holders);
    gasnett_cond_destroy(&lock->pli_released);
    gasnett_mutex_destroy(&lock->pli_guard);
}

void gasnett_rwlock_rdlock(gasnett_rwlock_t *lock)
{
    acquire(lock, READING, true);
}

void gasnett_rwlock_wrlock(gasnett_rwlock_t *lock)
{
    acquire(lock, WRITING, true);
}

int gasnett_rwlock_tryrdlock(gasnett_rwlock_t *lock)
{
    return acquire(lock, READING, false);
}

int gasnett_rwlock_trywrlock(gasnett_rwlock_t *lock)
{
    return acquire(lock, WRITING, false);
}

void gasnett_rwlock_unlock(gasnett_rwlock_t *lock)
{
    gasnett_mutex_lock(&lock->pli_guard);
    unsigned at = find_self(lock);
    REQUIRE(at < lock->pli_count, "this thread does not hold the lock");
    lock->pli_holders[at] = lock->pli_holders[--lock->pli_count];
    lock->pli_exclusive = false;
    if (lock->pli_count == 0)
        gasnett_cond_broadcast(&lock->pli_released);
    gasnett_mutex_unlock(&lock->pli_guard);
}

void gasnett_rwlock_assertrdlocked(gasnett_rwlock_t *lock)
{
    REQUIRE(my_hold(lock) == READING, "this thread does not hold the lock for reading");
}

void gasnett_rwlock_assertwrlocked(gasnett_rwlock_t *lock)
{
    REQUIRE(my_hold(lock) == WRITING, "this thread does not hold the lock for writing");
}

void gasnett_rwlock_assertlocked(gasnett_rwlock_t *lock)
{
    REQUIRE(my_hold(lock) != NOT_HELD, "this thread does not hold the lock");
}

void gasnett_rwlock_assertunlocked(gasnett_rwlock_t *lock)
{
    REQUIRE(my_hold(lock) == NOT_HELD, "this thread holds the lock");
}
