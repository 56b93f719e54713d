/* A thread must not be cancelled under a lock, or halfway through an operation. */
#ifndef PL_CANCEL_H
#define PL_CANCEL_H

#include <pthread.h>

/* Returns the former state. */
static inline int pl_forbid_cancellation(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void pl_restore_cancellation(const int *state)
{
    int disabled;
    pthread_setcancelstate(*state, &disabled);
}

/* Until the end of the block. */
#define PL_NO_CANCELLATION                                                              \
    __attribute__((cleanup(pl_restore_cancellation), unused)) const int cancel_state_ = \
        pl_forbid_cancellation()

#endif
