/* Memory barriers. */
#ifndef PLENUM_TOOLS_FENCE_H
#define PLENUM_TOOLS_FENCE_H

#include <plenum/base.h>

#define gasnett_compiler_fence() __asm__ __volatile__("" ::: "memory")

/* The write barrier is specified to hold back later loads too, which takes a full fence.
 * GASNETT_ATOMIC_REL is the cheaper way to publish data. */
#define gasnett_local_wmb() PLI_FENCE(__ATOMIC_SEQ_CST)
#define gasnett_local_rmb() PLI_FENCE(__ATOMIC_ACQUIRE)
#define gasnett_local_mb() PLI_FENCE(__ATOMIC_SEQ_CST)

#ifdef GASNETT_THREAD_SAFE
#define gasnett_weak_wmb() gasnett_local_wmb()
#define gasnett_weak_rmb() gasnett_local_rmb()
#define gasnett_weak_mb() gasnett_local_mb()
#else
#define gasnett_weak_wmb() ((void)0)
#define gasnett_weak_rmb() ((void)0)
#define gasnett_weak_mb() ((void)0)
#endif

#if defined(__x86_64__) || defined(__i386__)
#define gasnett_spinloop_hint() __asm__ __volatile__("pause" ::: "memory")
#elif defined(__aarch64__)
#define gasnett_spinloop_hint() __asm__ __volatile__("isb" ::: "memory")
#else
#define gasnett_spinloop_hint() gasnett_compiler_fence()
#endif

#endif
