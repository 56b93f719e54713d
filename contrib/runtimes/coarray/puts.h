/* A put over a network returns before it is complete. It is awaited when the image next touches
 * those bytes, or does anything by which another image could learn of it. */
#ifndef CAF_PUTS_H
#define CAF_PUTS_H

#include "call.h"

/* Of the owner's addresses, in a segment that is not mapped. */
void caf_put(gex_Rank_t rank, char *to, const void *from, size_t size);
void caf_get(gex_Rank_t rank, void *to, const char *from, size_t size);

/* Adds 1 to a word there, after the puts. Other posts need not wait for it. */
void caf_post(gex_Rank_t rank, uint64_t *word);

extern atomic_size_t caf_puts_under_way; /* posts too */
void caf_await_puts(void);

static inline void caf_complete_puts(void)
{
    if (caf_unlikely(atomic_load_explicit(&caf_puts_under_way, memory_order_acquire)))
        caf_await_puts();
}

#endif
