/* Small helpers that every layer may use. */
#ifndef PL_BASE_H
#define PL_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define pl_likely(condition) __builtin_expect(!!(condition), 1)
#define pl_unlikely(condition) __builtin_expect(!!(condition), 0)
/* Without optimisation, gcc would warn of overflows in the branches that inlining makes dead. */
#ifdef __OPTIMIZE__
#define PL_INLINE static inline __attribute__((always_inline))
#else
#define PL_INLINE static inline
#endif
#define PL_NOINLINE __attribute__((noinline))
#define PL_COLD __attribute__((cold, noinline))
#define PL_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define PL_COUNT(array) (sizeof(array) / sizeof *(array))
#define PL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PL_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Data that different cores write stays this far apart: processors fetch lines in pairs. */
enum { PL_CACHE_LINE = 64, PL_NO_SHARING = 128 };

/* A position in the job. */
typedef uint32_t pl_rank;
#define PL_NO_RANK ((pl_rank)-1)

static inline size_t pl_round_up(size_t size, size_t power_of_two)
{
    return (size + power_of_two - 1) & ~(power_of_two - 1);
}

static inline void pl_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
