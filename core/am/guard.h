/* Under GASNET_SEGMENT_EVERYTHING no table says which addresses a message may name. The access is
 * simply made, and a fault in it is blamed on the message's sender. */
#ifndef PL_GUARD_H
#define PL_GUARD_H

#include "am/thread.h"

/* Puts a handler of faults in front of the present one. Further calls do nothing. */
void pl_guard_start(void);

/* In any mode: starts the guard, and has it show other faults to that function, which ends the job
 * if it knows the cause. It runs in the signal handler, so it must look without a lock. */
void pl_guard_explain_by(void (*explain)(const void *address));

/* Between these two, the thread runs none of the client's code. */
PL_INLINE void pl_guard_begin(pl_rank source, const void *address, size_t size, const char *what)
{
    pl_self.guarded = (struct pl_access){what, address, size, source};
    atomic_signal_fence(memory_order_seq_cst);
}

PL_INLINE void pl_guard_end(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    pl_self.guarded.what = NULL;
}

#endif
