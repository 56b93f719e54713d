/* The atomic operations of GASNet-EX on one word of this process's memory. Values of every type
 * travel as their bits in a uint64_t. With a constant type and operation, all choices fold away. */
#ifndef PLENUM_WORD_H
#define PLENUM_WORD_H

#include <string.h>

#include <plenum/base.h>

#define PLI_PLAIN_OPS (GEX_OP_CAS | (GEX_OP_CAS - 1))
#define PLI_FETCHING_OPS (GEX_OP_TO_FETCHING(PLI_PLAIN_OPS) | GEX_OP_GET)
#define PLI_REAL_TYPES (GEX_DT_FLT | GEX_DT_DBL)

PLI_INLINE size_t pli_word_size(gex_DT_t type)
{
    return type & (GEX_DT_I32 | GEX_DT_U32 | GEX_DT_FLT) ? 4 : 8;
}

PLI_INLINE uint64_t pli_word_read(gex_DT_t type, const void *value)
{
    uint32_t narrow;
    uint64_t wide;
    if (pli_word_size(type) == 4) {
        memcpy(&narrow, value, 4);
        return narrow;
    }
    memcpy(&wide, value, pli_word_size(type));
    return wide;
}

PLI_INLINE void pli_word_write(gex_DT_t type, void *value, uint64_t wide)
{
    uint32_t narrow = (uint32_t)wide;
    if (pli_word_size(type) == 4)
        memcpy(value, &narrow, 4);
    else
        memcpy(value, &wide, pli_word_size(type));
}

/* The operations for which processors have no instruction. Signed products are computed as
 * unsigned ones, which have the same bits and may wrap. */
#define PLI_DEFINE_COMBINE(DT, Type, Arithmetic)                                      \
    PLI_INLINE uint64_t pli_combine_##DT(gex_OP_t op, uint64_t old, uint64_t operand) \
    {                                                                                 \
        Type a, b;                                                                    \
        Arithmetic result;                                                            \
        pli_word_write(GEX_DT_##DT, &a, old);                                         \
        pli_word_write(GEX_DT_##DT, &b, operand);                                     \
        if (op == GEX_OP_MIN)                                                         \
            return a < b ? old : operand;                                             \
        if (op == GEX_OP_MAX)                                                         \
            return a > b ? old : operand;                                             \
        if (op & (GEX_OP_INC | GEX_OP_DEC))                                           \
            b = 1;                                                                    \
        if (op == GEX_OP_MULT)                                                        \
            result = (Arithmetic)a * (Arithmetic)b;                                   \
        else if (op & (GEX_OP_ADD | GEX_OP_INC))                                      \
            result = (Arithmetic)a + (Arithmetic)b;                                   \
        else                                                                          \
            result = (Arithmetic)a - (Arithmetic)b;                                   \
        return pli_word_read(GEX_DT_##DT, &result);                                   \
    }
PLI_DEFINE_COMBINE(I32, int32_t, uint32_t)
PLI_DEFINE_COMBINE(U32, uint32_t, uint32_t)
PLI_DEFINE_COMBINE(I64, int64_t, uint64_t)
PLI_DEFINE_COMBINE(U64, uint64_t, uint64_t)
PLI_DEFINE_COMBINE(FLT, float, float)
PLI_DEFINE_COMBINE(DBL, double, double)

PLI_INLINE uint64_t pli_combine(gex_DT_t type, gex_OP_t op, uint64_t old, uint64_t operand)
{
    return type == GEX_DT_I32   ? pli_combine_I32(op, old, operand)
           : type == GEX_DT_U32 ? pli_combine_U32(op, old, operand)
           : type == GEX_DT_I64 ? pli_combine_I64(op, old, operand)
           : type == GEX_DT_U64 ? pli_combine_U64(op, old, operand)
           : type == GEX_DT_FLT ? pli_combine_FLT(op, old, operand)
                                : pli_combine_DBL(op, old, operand);
}

#define PLI_DEFINE_APPLY(Word)                                                                   \
    PLI_INLINE Word pli_apply_##Word(gex_DT_t type, Word word[], gex_OP_t op, Word first,        \
                                     Word second, gex_Flags_t flags)                             \
    {                                                                                            \
        const int acquire = !!(flags & GEX_FLAG_AD_ACQ), release = !!(flags & GEX_FLAG_AD_REL);  \
        const int order = acquire || release ? __ATOMIC_SEQ_CST : __ATOMIC_RELAXED;              \
        /* A load that releases, or a store that acquires, must keep a store before a load. */   \
        if (op == GEX_OP_GET) {                                                                  \
            if (release)                                                                         \
                PLI_FENCE(__ATOMIC_SEQ_CST);                                                     \
            return __atomic_load_n(word, __ATOMIC_ACQUIRE);                                      \
        }                                                                                        \
        if (op == GEX_OP_SET) {                                                                  \
            __atomic_store_n(word, first, __ATOMIC_RELEASE);                                     \
            if (acquire)                                                                         \
                PLI_FENCE(__ATOMIC_SEQ_CST);                                                     \
            return 0;                                                                            \
        }                                                                                        \
        if (op & PLI_FETCHING_OPS)                                                               \
            op = GEX_OP_TO_NONFETCHING(op);                                                      \
        if (!(type & PLI_REAL_TYPES)) {                                                          \
            if (op & (GEX_OP_ADD | GEX_OP_INC))                                                  \
                return __atomic_fetch_add(word, op == GEX_OP_INC ? 1 : first, order);            \
            if (op & (GEX_OP_SUB | GEX_OP_DEC))                                                  \
                return __atomic_fetch_sub(word, op == GEX_OP_DEC ? 1 : first, order);            \
            if (op == GEX_OP_AND)                                                                \
                return __atomic_fetch_and(word, first, order);                                   \
            if (op == GEX_OP_OR)                                                                 \
                return __atomic_fetch_or(word, first, order);                                    \
            if (op == GEX_OP_XOR)                                                                \
                return __atomic_fetch_xor(word, first, order);                                   \
        }                                                                                        \
        if (op == GEX_OP_SET)                                                                    \
            return __atomic_exchange_n(word, first, order);                                      \
        if (op == GEX_OP_CAS) {                                                                  \
            __atomic_compare_exchange_n(word, &first, second, 0, order, order);                  \
            return first;                                                                        \
        }                                                                                        \
        Word old = __atomic_load_n(word, __ATOMIC_RELAXED);                                      \
        while (!__atomic_compare_exchange_n(word, &old, (Word)pli_combine(type, op, old, first), \
                                            1, order, __ATOMIC_RELAXED))                         \
            continue;                                                                            \
        return old;                                                                              \
    }
PLI_DEFINE_APPLY(uint32_t)
PLI_DEFINE_APPLY(uint64_t)

/* Does one valid operation atomically. Returns the word's old value, if the operation fetches. */
PLI_INLINE uint64_t pli_word_apply(gex_DT_t type, void *word, gex_OP_t op, uint64_t first,
                                   uint64_t second, gex_Flags_t flags)
{
    if (pli_word_size(type) == 4)
        return pli_apply_uint32_t(type, (uint32_t *)word, op, (uint32_t)first, (uint32_t)second,
                                  flags);
    return pli_apply_uint64_t(type, (uint64_t *)word, op, first, second, flags);
}

#endif
