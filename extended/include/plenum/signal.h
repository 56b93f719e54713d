/* A put that tells its target, and a poll that sleeps. docs/signals.md has an example. */
#ifndef PLENUM_SIGNAL_H
#define PLENUM_SIGNAL_H

#include <plenum/objects.h>

PLI_BEGIN_C

typedef enum { PLENUM_SIGNAL_SET, PLENUM_SIGNAL_ADD } plenum_signal_op_t;

/* Copies size bytes, perhaps none, to dest, and then sets or adds to the aligned word at flag. Both
 * lie in the target's segment. The source is free on return. Only the target learns of the end.
 * Returns non-zero only if flags has GEX_FLAG_IMMEDIATE and nothing was sent. */
int plenum_put_signal(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source, size_t size,
                      uint64_t *flag, plenum_signal_op_t op, uint64_t value, gex_Flags_t flags);

/* Reads one of this rank's flags without polling. The data of the puts that it shows is visible. */
PLI_INLINE uint64_t plenum_signal_read(const uint64_t *flag)
{
    return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}

typedef enum {
    PLENUM_SIGNAL_EQUAL,
    PLENUM_SIGNAL_NOT_EQUAL,
    PLENUM_SIGNAL_AT_LEAST
} plenum_signal_condition_t;

/* Polls until the flag compares so with the value, and returns what it then held. */
uint64_t plenum_signal_wait(const uint64_t *flag, plenum_signal_condition_t condition,
                            uint64_t value);

#define PLENUM_POLL_ARRIVED 1
#define PLENUM_POLL_WOKEN 2

/* Polls, and sleeps for at most that many seconds; without limit if they are negative. Returns the
 * PLENUM_POLL_ bits of what has happened since this thread's last call returned, whichever thread
 * saw it happen, or 0 when the time is up. */
int plenum_poll_wait(double seconds);

/* Ends every thread's current or next plenum_poll_wait. Any thread, handler or signal handler may
 * call it, in SEQ too. */
void plenum_poll_wake(void);

/* For a thread that serves peers while the others compute, in PAR. It polls only while no other
 * thread does, and returns once something has arrived, whichever thread saw it. From its first call
 * on, the thread does not slow the others by counting as one of them. */
void plenum_poll_standby(void);

PLI_END_C

#endif
