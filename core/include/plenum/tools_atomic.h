/* Atomic counters between threads. The strong families are always atomic and safe in signal
 * handlers; the others use plain loads and stores unless GASNETT_THREAD_SAFE is defined. */
#ifndef PLENUM_TOOLS_ATOMIC_H
#define PLENUM_TOOLS_ATOMIC_H

#include <plenum/base.h>

#define GASNETT_HAVE_ATOMIC_ADD_SUB 1
#define GASNETT_HAVE_ATOMIC_CAS 1
#define GASNETT_HAVE_STRONGATOMIC_ADD_SUB 1
#define GASNETT_HAVE_STRONGATOMIC_CAS 1

typedef uint32_t gasnett_atomic_val_t;
typedef int32_t gasnett_atomic_sval_t;
typedef uint32_t gasnett_strongatomic_val_t;
typedef int32_t gasnett_strongatomic_sval_t;
#define GASNETT_ATOMIC_MAX 0xffffffffU
#define GASNETT_ATOMIC_SIGNED_MAX 0x7fffffff
#define GASNETT_ATOMIC_SIGNED_MIN (-GASNETT_ATOMIC_SIGNED_MAX - 1)
#define gasnett_atomic_signed(value) ((gasnett_atomic_sval_t)(value))
#define gasnett_strongatomic_signed gasnett_atomic_signed

#define GASNETT_ATOMIC_NONE 0
#define GASNETT_ATOMIC_RMB_PRE 0x01
#define GASNETT_ATOMIC_WMB_PRE 0x02
#define GASNETT_ATOMIC_RMB_POST 0x04
#define GASNETT_ATOMIC_WMB_POST 0x08
#define GASNETT_ATOMIC_RMB_POST_IF_TRUE 0x10
#define GASNETT_ATOMIC_RMB_POST_IF_FALSE 0x20
#define GASNETT_ATOMIC_MB_PRE (GASNETT_ATOMIC_RMB_PRE | GASNETT_ATOMIC_WMB_PRE)
#define GASNETT_ATOMIC_MB_POST (GASNETT_ATOMIC_RMB_POST | GASNETT_ATOMIC_WMB_POST)
#define GASNETT_ATOMIC_REL GASNETT_ATOMIC_WMB_PRE
#define GASNETT_ATOMIC_ACQ GASNETT_ATOMIC_RMB_POST
#define GASNETT_ATOMIC_ACQ_IF_TRUE GASNETT_ATOMIC_RMB_POST_IF_TRUE
#define GASNETT_ATOMIC_ACQ_IF_FALSE GASNETT_ATOMIC_RMB_POST_IF_FALSE

/* Fences do the ordering, except under ThreadSanitizer, which sees only the operations. */
#if defined(__SANITIZE_THREAD__)
#define PLI_COUNTER_ORDER __ATOMIC_SEQ_CST
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define PLI_COUNTER_ORDER __ATOMIC_SEQ_CST
#endif
#endif
#ifndef PLI_COUNTER_ORDER
#define PLI_COUNTER_ORDER __ATOMIC_RELAXED
#endif

PLI_INLINE void pli_fence_before(int strong, int flags, int operation_stores)
{
    if (!strong)
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    else if ((flags & GASNETT_ATOMIC_MB_PRE) == GASNETT_ATOMIC_WMB_PRE && operation_stores)
        PLI_FENCE(__ATOMIC_RELEASE);
    else if (flags & GASNETT_ATOMIC_WMB_PRE)
        PLI_FENCE(__ATOMIC_SEQ_CST);
    else if (flags & GASNETT_ATOMIC_RMB_PRE)
        PLI_FENCE(__ATOMIC_ACQUIRE);
}

PLI_INLINE int pli_fence_after(int strong, int flags, int outcome)
{
    int conditional = outcome ? GASNETT_ATOMIC_ACQ_IF_TRUE : GASNETT_ATOMIC_ACQ_IF_FALSE;
    if (!strong)
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    else if (flags & GASNETT_ATOMIC_WMB_POST)
        PLI_FENCE(__ATOMIC_SEQ_CST);
    else if (flags & (GASNETT_ATOMIC_RMB_POST | conditional))
        PLI_FENCE(__ATOMIC_ACQUIRE);
    return outcome;
}

/* The type may alias, because clients are allowed to cast a double's address to it. */
#define PLI_COUNTER_FAMILY(family, type, strong)                                                  \
    typedef struct __attribute__((__may_alias__)) {                                               \
        type pli_value __attribute__((__aligned__(sizeof(type))));                                \
    } family##_t;                                                                                 \
    PLI_INLINE type family##_read(const family##_t *counter, int flags)                           \
    {                                                                                             \
        pli_fence_before(strong, flags, 0);                                                       \
        type value = __atomic_load_n(&counter->pli_value, PLI_COUNTER_ORDER);                     \
        pli_fence_after(strong, flags, 0);                                                        \
        return value;                                                                             \
    }                                                                                             \
    PLI_INLINE void family##_set(family##_t *counter, type value, int flags)                      \
    {                                                                                             \
        pli_fence_before(strong, flags, 1);                                                       \
        __atomic_store_n(&counter->pli_value, value, PLI_COUNTER_ORDER);                          \
        pli_fence_after(strong, flags, 0);                                                        \
    }                                                                                             \
    PLI_INLINE type family##_add(family##_t *counter, type operand, int flags)                    \
    {                                                                                             \
        pli_fence_before(strong, flags, 1);                                                       \
        type sum = (strong) ? __atomic_add_fetch(&counter->pli_value, operand, PLI_COUNTER_ORDER) \
                            : (counter->pli_value += operand);                                    \
        pli_fence_after(strong, flags, sum == 0);                                                 \
        return sum;                                                                               \
    }                                                                                             \
    PLI_INLINE type family##_swap(family##_t *counter, type value, int flags)                     \
    {                                                                                             \
        type old;                                                                                 \
        pli_fence_before(strong, flags, 1);                                                       \
        if (strong)                                                                               \
            old = __atomic_exchange_n(&counter->pli_value, value, PLI_COUNTER_ORDER);             \
        else                                                                                      \
            old = counter->pli_value, counter->pli_value = value;                                 \
        pli_fence_after(strong, flags, 0);                                                        \
        return old;                                                                               \
    }                                                                                             \
    PLI_INLINE int family##_compare_and_swap(family##_t *counter, type expected, type value,      \
                                             int flags)                                           \
    {                                                                                             \
        int swapped = 0;                                                                          \
        pli_fence_before(strong, flags, 1);                                                       \
        if (strong)                                                                               \
            swapped = __atomic_compare_exchange_n(&counter->pli_value, &expected, value, 0,       \
                                                  PLI_COUNTER_ORDER, PLI_COUNTER_ORDER);          \
        else if (counter->pli_value == expected)                                                  \
            swapped = 1, counter->pli_value = value;                                              \
        return pli_fence_after(strong, flags, swapped);                                           \
    }                                                                                             \
    PLI_INLINE type family##_subtract(family##_t *counter, type operand, int flags)               \
    {                                                                                             \
        return family##_add(counter, 0 - operand, flags);                                         \
    }                                                                                             \
    PLI_INLINE void family##_increment(family##_t *counter, int flags)                            \
    {                                                                                             \
        family##_add(counter, 1, flags);                                                          \
    }                                                                                             \
    PLI_INLINE void family##_decrement(family##_t *counter, int flags)                            \
    {                                                                                             \
        family##_subtract(counter, 1, flags);                                                     \
    }                                                                                             \
    PLI_INLINE int family##_decrement_and_test(family##_t *counter, int flags)                    \
    {                                                                                             \
        return family##_subtract(counter, 1, flags) == 0;                                         \
    }

#ifdef GASNETT_THREAD_SAFE
#define PLI_THREADS_SHARE_COUNTERS 1
#else
#define PLI_THREADS_SHARE_COUNTERS 0
#endif

PLI_COUNTER_FAMILY(gasnett_atomic, uint32_t, PLI_THREADS_SHARE_COUNTERS)
PLI_COUNTER_FAMILY(gasnett_atomic32, uint32_t, PLI_THREADS_SHARE_COUNTERS)
PLI_COUNTER_FAMILY(gasnett_atomic64, uint64_t, PLI_THREADS_SHARE_COUNTERS)
PLI_COUNTER_FAMILY(gasnett_strongatomic, uint32_t, 1)
PLI_COUNTER_FAMILY(gasnett_strongatomic32, uint32_t, 1)
PLI_COUNTER_FAMILY(gasnett_strongatomic64, uint64_t, 1)

/* clang-format off */
#define gasnett_atomic32_init(value) {(uint32_t)(value)}
#define gasnett_atomic64_init(value) {(uint64_t)(value)}
/* clang-format on */
#define gasnett_atomic_init gasnett_atomic32_init
#define gasnett_strongatomic_init gasnett_atomic32_init
#define gasnett_strongatomic32_init gasnett_atomic32_init
#define gasnett_strongatomic64_init gasnett_atomic64_init

#endif
