/* Locks, conditions and thread-specific data. They are real in every thread mode, and misuse, such
 * as taking a lock twice, is always a fatal error. */
#ifndef PLENUM_TOOLS_THREADS_H
#define PLENUM_TOOLS_THREADS_H

#include <pthread.h>

#include <plenum/base.h>

PLI_BEGIN_C

typedef struct {
    pthread_mutex_t pli_mutex;
    const void *pli_holder;
} gasnett_mutex_t;

typedef struct {
    pthread_cond_t pli_condition;
} gasnett_cond_t;

/* Not a pthread_rwlock_t, which a strict C99 client cannot name. */
typedef struct {
    gasnett_mutex_t pli_guard;
    gasnett_cond_t pli_released;
    const void **pli_holders;
    unsigned pli_count, pli_room, pli_waiting_writers;
    int pli_exclusive;
} gasnett_rwlock_t;

/* clang-format off */
#define GASNETT_MUTEX_INITIALIZER {PTHREAD_MUTEX_INITIALIZER, NULL}
#define GASNETT_COND_INITIALIZER {PTHREAD_COND_INITIALIZER}
#define GASNETT_RWLOCK_INITIALIZER \
    {GASNETT_MUTEX_INITIALIZER, GASNETT_COND_INITIALIZER, NULL, 0, 0, 0, 0}
/* clang-format on */

void gasnett_mutex_init(gasnett_mutex_t *mutex);
void gasnett_mutex_destroy(gasnett_mutex_t *mutex);
int gasnett_mutex_destroy_ignoreerr(gasnett_mutex_t *mutex);
void gasnett_mutex_lock(gasnett_mutex_t *mutex);
int gasnett_mutex_trylock(gasnett_mutex_t *mutex); /* 0 or EBUSY, as for the other try calls */
void gasnett_mutex_unlock(gasnett_mutex_t *mutex);
void gasnett_mutex_assertlocked(gasnett_mutex_t *mutex);
void gasnett_mutex_assertunlocked(gasnett_mutex_t *mutex);

void gasnett_cond_init(gasnett_cond_t *condition);
void gasnett_cond_destroy(gasnett_cond_t *condition);
void gasnett_cond_signal(gasnett_cond_t *condition);
void gasnett_cond_broadcast(gasnett_cond_t *condition);
void gasnett_cond_wait(gasnett_cond_t *condition, gasnett_mutex_t *mutex); /* does not poll */

void gasnett_rwlock_init(gasnett_rwlock_t *lock);
void gasnett_rwlock_destroy(gasnett_rwlock_t *lock);
void gasnett_rwlock_rdlock(gasnett_rwlock_t *lock);
void gasnett_rwlock_wrlock(gasnett_rwlock_t *lock);
int gasnett_rwlock_tryrdlock(gasnett_rwlock_t *lock);
int gasnett_rwlock_trywrlock(gasnett_rwlock_t *lock);
void gasnett_rwlock_unlock(gasnett_rwlock_t *lock);
void gasnett_rwlock_assertrdlocked(gasnett_rwlock_t *lock);
void gasnett_rwlock_assertwrlocked(gasnett_rwlock_t *lock);
void gasnett_rwlock_assertlocked(gasnett_rwlock_t *lock);
void gasnett_rwlock_assertunlocked(gasnett_rwlock_t *lock);

PLI_END_C

/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations */
#define GASNETT_THREADKEY_DEFINE(key) __thread void *key
#define GASNETT_THREADKEY_DECLARE(key) extern __thread void *key
/* NOLINTEND(bugprone-macro-parentheses) */
#define gasnett_threadkey_init(key) ((void)(key))
#define gasnett_threadkey_get(key) ((void *)(key))
#define gasnett_threadkey_set(key, value) ((void)((key) = (value)))
#define gasnett_threadkey_get_noinit gasnett_threadkey_get
#define gasnett_threadkey_set_noinit gasnett_threadkey_set

#endif
