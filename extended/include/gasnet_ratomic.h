/* Remote atomics. A constant operation on a mapped segment is inline: a few compares and, for most
 * integer operations, one instruction. */
#ifndef PLENUM_GASNET_RATOMIC_H
#define PLENUM_GASNET_RATOMIC_H

#include <gasnetex.h>
#include <plenum/word.h>

PLI_BEGIN_C

/* Programs inline this layout, so it never changes. */
struct pli_domain {
    gex_OP_t direct_ops[6];              /* by type: what this process may do with its own CPU */
    struct pli_team by_rank, by_jobrank; /* where the targets are mapped */
};

typedef struct pli_domain *gex_AD_t;
#define GEX_AD_INVALID ((gex_AD_t)0)

void gex_AD_Create(gex_AD_t *ad_p, gex_TM_t tm, gex_DT_t type, gex_OP_t ops, gex_Flags_t flags);
void gex_AD_Destroy(gex_AD_t ad);
gex_Flags_t gex_AD_QueryFlags(gex_AD_t ad);
gex_TM_t gex_AD_QueryTM(gex_AD_t ad);
gex_DT_t gex_AD_QueryDT(gex_AD_t ad);
gex_OP_t gex_AD_QueryOps(gex_AD_t ad);
void gex_AD_SetCData(gex_AD_t ad, const void *value);
void *gex_AD_QueryCData(gex_AD_t ad);

/* Does the operation and returns 1, if it is valid and its target is mapped. */
PLI_INLINE int pli_atomic_direct(gex_AD_t ad, gex_DT_t type, void *result, gex_Rank_t rank,
                                 void *address, gex_OP_t op, uint64_t first, uint64_t second,
                                 gex_Flags_t flags)
{
    void *word;
    if (!PLI_LIKELY(ad && (ad->direct_ops[__builtin_ctz(type)] & op) && !(op & (op - 1)) &&
                    (result || !(op & PLI_FETCHING_OPS)) &&
                    !((uintptr_t)address & (pli_word_size(type) - 1))))
        return 0;
    if (!pli_mapped(flags & GEX_FLAG_RANK_IS_JOBRANK ? &ad->by_jobrank : &ad->by_rank, rank,
                    address, pli_word_size(type), &word))
        return 0;
    uint64_t old = pli_word_apply(type, word, op, first, second, flags);
    if (op & PLI_FETCHING_OPS)
        pli_word_write(type, result, old);
    return 1;
}

/* gex_AD_Op{NB,NBI}_{I32,U32,I64,U64,FLT,DBL} */
#define PLI_DEFINE_ATOMIC(DT, Type)                                                               \
    gex_Event_t pli_atomic_##DT(gex_AD_t ad, void *result, gex_Rank_t rank, void *address,        \
                                gex_OP_t op, uint64_t first, uint64_t second, gex_Flags_t flags,  \
                                enum pli_sync sync);                                              \
    PLI_INLINE gex_Event_t pli_atomic_inline_##DT(                                                \
        gex_AD_t ad, void *result, gex_Rank_t rank, void *address, gex_OP_t op, Type first,       \
        Type second, gex_Flags_t flags, enum pli_sync sync)                                       \
    {                                                                                             \
        uint64_t a = pli_word_read(GEX_DT_##DT, &first), b = pli_word_read(GEX_DT_##DT, &second); \
        if (PLI_IS_CONSTANT(op) &&                                                                \
            pli_atomic_direct(ad, GEX_DT_##DT, result, rank, address, op, a, b, flags))           \
            return GEX_EVENT_INVALID;                                                             \
        return pli_atomic_##DT(ad, result, rank, address, op, a, b, flags, sync);                 \
    }                                                                                             \
    PLI_INLINE gex_Event_t gex_AD_OpNB_##DT(gex_AD_t ad, Type result[], gex_Rank_t rank,          \
                                            void *address, gex_OP_t op, Type first, Type second,  \
                                            gex_Flags_t flags)                                    \
    {                                                                                             \
        return pli_atomic_inline_##DT(ad, result, rank, address, op, first, second, flags,        \
                                      PLI_EXPLICIT);                                              \
    }                                                                                             \
    PLI_INLINE int gex_AD_OpNBI_##DT(gex_AD_t ad, Type result[], gex_Rank_t rank, void *address,  \
                                     gex_OP_t op, Type first, Type second, gex_Flags_t flags)     \
    {                                                                                             \
        return pli_atomic_inline_##DT(ad, result, rank, address, op, first, second, flags,        \
                                      PLI_IMPLICIT) != GEX_EVENT_INVALID;                         \
    }

PLI_DEFINE_ATOMIC(I32, int32_t)
PLI_DEFINE_ATOMIC(U32, uint32_t)
PLI_DEFINE_ATOMIC(I64, int64_t)
PLI_DEFINE_ATOMIC(U64, uint64_t)
PLI_DEFINE_ATOMIC(FLT, float)
PLI_DEFINE_ATOMIC(DBL, double)

PLI_END_C

#endif
