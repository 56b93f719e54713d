/* Sleeping on a word that only this process's threads change. */
#ifndef PL_FUTEX_H
#define PL_FUTEX_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Sleeps while the word is as expected, for at most the limit, if any. May return early. */
static inline void pl_futex_wait(atomic_uint *word, unsigned expected, const struct timespec *limit)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, limit, NULL, 0);
}

static inline void pl_futex_wake(atomic_uint *word, int threads)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads, NULL, NULL, 0);
}

#endif
