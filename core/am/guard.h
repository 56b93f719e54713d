/* Under GASNET_SEGMENT_EVERYTHING no table says which addresses a message may name. The access is
 * simply made, and a fault in it is blamed on the message's sender. */
#ifndef PL_GUARD_H
#define PL_GUARD_H

#include "am/thread.h"

/* Puts a handler of faults in front of the present one. */
void pl_guard_start(void);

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
