/* Non-contiguous puts and gets: vector, indexed and strided. */
#ifndef PLENUM_GASNET_VIS_H
#define PLENUM_GASNET_VIS_H

#include <gasnetex.h>
#include <plenum/gasnet1_types.h>

PLI_BEGIN_C

#define GEX_VIS_MAX_PEERCOMPLETION ((size_t)1024)
void gex_VIS_SetPeerCompletionHandler(gex_AM_Index_t handler, const void *source, size_t size,
                                      gex_Flags_t flags);

enum pli_direction { PLI_PUT, PLI_GET };

/* What the three shapes have in common. */
struct pli_vis_call {
    const char *name;
    gex_TM_t tm;
    gex_Rank_t rank;
    gex_Flags_t flags;
    enum pli_direction direction;
    enum pli_sync sync;
};

PLI_QUICK gex_Event_t pli_vis_vector(const struct pli_vis_call *call, size_t dest_count,
                                     const gex_Memvec_t *dest, size_t source_count,
                                     const gex_Memvec_t *source);
PLI_QUICK gex_Event_t pli_vis_indexed(const struct pli_vis_call *call, size_t dest_count,
                                      void *const *dest, size_t dest_size, size_t source_count,
                                      void *const *source, size_t source_size);
PLI_QUICK gex_Event_t pli_vis_strided(const struct pli_vis_call *call, void *dest,
                                      const ptrdiff_t *dest_strides, const void *source,
                                      const ptrdiff_t *source_strides, size_t element_size,
                                      const size_t *counts, size_t levels);

/* Some thread has set a peer-completion handler, now or earlier. */
extern int pli_vis_notifies;

/* A list of one piece in a mapped segment is a plain copy. Returns whether it was done. */
PLI_INLINE int pli_vis_copy_piece(gex_TM_t tm, gex_Rank_t rank, enum pli_direction direction,
                                  void *dest, const void *source, size_t size)
{
    void *local;
    if (__atomic_load_n(&pli_vis_notifies, __ATOMIC_RELAXED) ||
        !pli_mapped(tm, rank, direction == PLI_PUT ? dest : source, size, &local))
        return 0;
    pli_copy(direction == PLI_PUT ? local : dest, direction == PLI_PUT ? source : local, size);
    PLI_FENCE(__ATOMIC_ACQ_REL);
    return 1;
}

PLI_INLINE gex_Event_t pli_vis_vector_inline(struct pli_vis_call call, size_t dest_count,
                                             const gex_Memvec_t *dest, size_t source_count,
                                             const gex_Memvec_t *source)
{
    struct pli_vis_call escaping;
    if (dest_count == 1 && source_count == 1 && dest && source &&
        dest->gex_len == source->gex_len &&
        pli_vis_copy_piece(call.tm, call.rank, call.direction, dest->gex_addr, source->gex_addr,
                           dest->gex_len))
        return GEX_EVENT_INVALID;
    escaping = call;
    return pli_vis_vector(&escaping, dest_count, dest, source_count, source);
}

PLI_INLINE gex_Event_t pli_vis_indexed_inline(struct pli_vis_call call, size_t dest_count,
                                              void *const *dest, size_t dest_size,
                                              size_t source_count, void *const *source,
                                              size_t source_size)
{
    struct pli_vis_call escaping;
    if (dest_count == 1 && source_count == 1 && dest && source && dest_size == source_size &&
        pli_vis_copy_piece(call.tm, call.rank, call.direction, *dest, *source, dest_size))
        return GEX_EVENT_INVALID;
    escaping = call;
    return pli_vis_indexed(&escaping, dest_count, dest, dest_size, source_count, source,
                           source_size);
}

/* gex_VIS_{Vector,Indexed,Strided}{Put,Get}{Blocking,NB,NBI} */
#define PLI_DEFINE_VIS(Sync, sync, Result, RESULT)                                             \
    PLI_INLINE Result gex_VIS_VectorPut##Sync(gex_TM_t tm, gex_Rank_t rank, size_t dest_count, \
                                              const gex_Memvec_t dest[], size_t source_count,  \
                                              const gex_Memvec_t source[], gex_Flags_t flags)  \
    {                                                                                          \
        const struct pli_vis_call call = {__func__, tm, rank, flags, PLI_PUT, sync};           \
        return RESULT(pli_vis_vector_inline(call, dest_count, dest, source_count, source));    \
    }                                                                                          \
    PLI_INLINE Result gex_VIS_VectorGet##Sync(                                                 \
        gex_TM_t tm, size_t dest_count, const gex_Memvec_t dest[], gex_Rank_t rank,            \
        size_t source_count, const gex_Memvec_t source[], gex_Flags_t flags)                   \
    {                                                                                          \
        const struct pli_vis_call call = {__func__, tm, rank, flags, PLI_GET, sync};           \
        return RESULT(pli_vis_vector_inline(call, dest_count, dest, source_count, source));    \
    }                                                                                          \
    PLI_INLINE Result gex_VIS_IndexedPut##Sync(                                                \
        gex_TM_t tm, gex_Rank_t rank, size_t dest_count, void *const dest[], size_t dest_size, \
        size_t source_count, void *const source[], size_t source_size, gex_Flags_t flags)      \
    {                                                                                          \
        const struct pli_vis_call call = {__func__, tm, rank, flags, PLI_PUT, sync};           \
        return RESULT(pli_vis_indexed_inline(call, dest_count, dest, dest_size, source_count,  \
                                             source, source_size));                            \
    }                                                                                          \
    PLI_INLINE Result gex_VIS_IndexedGet##Sync(                                                \
        gex_TM_t tm, size_t dest_count, void *const dest[], size_t dest_size, gex_Rank_t rank, \
        size_t source_count, void *const source[], size_t source_size, gex_Flags_t flags)      \
    {                                                                                          \
        const struct pli_vis_call call = {__func__, tm, rank, flags, PLI_GET, sync};           \
        return RESULT(pli_vis_indexed_inline(call, dest_count, dest, dest_size, source_count,  \
                                             source, source_size));                            \
    }                                                                                          \
    PLI_INLINE Result gex_VIS_StridedPut##Sync(                                                \
        gex_TM_t tm, gex_Rank_t rank, void *dest, const ptrdiff_t dest_strides[],              \
        const void *source, const ptrdiff_t source_strides[], size_t element_size,             \
        const size_t counts[], size_t levels, gex_Flags_t flags)                               \
    {                                                                                          \
        const struct pli_vis_call call = {__func__, tm, rank, flags, PLI_PUT, sync};           \
        return RESULT(pli_vis_strided(&call, dest, dest_strides, source, source_strides,       \
                                      element_size, counts, levels));                          \
    }                                                                                          \
    PLI_INLINE Result gex_VIS_StridedGet##Sync(                                                \
        gex_TM_t tm, void *dest, const ptrdiff_t dest_strides[], gex_Rank_t rank,              \
        const void *source, const ptrdiff_t source_strides[], size_t element_size,             \
        const size_t counts[], size_t levels, gex_Flags_t flags)                               \
    {                                                                                          \
        const struct pli_vis_call call = {__func__, tm, rank, flags, PLI_GET, sync};           \
        return RESULT(pli_vis_strided(&call, dest, dest_strides, source, source_strides,       \
                                      element_size, counts, levels));                          \
    }

#define PLI_AS_EVENT(event) (event)
#define PLI_AS_REFUSAL(event) ((event) != GEX_EVENT_INVALID)
PLI_DEFINE_VIS(Blocking, PLI_BLOCKING, int, PLI_AS_REFUSAL)
PLI_DEFINE_VIS(NBI, PLI_IMPLICIT, int, PLI_AS_REFUSAL)
PLI_DEFINE_VIS(NB, PLI_EXPLICIT, gex_Event_t, PLI_AS_EVENT)

/* GASNet-1's forms, gasnet_{put,get}{v,i,s}{,_nb,_nbi}_bulk. Its counts[0] is the element size. */
#define PLI_DEFINE_VIS_1(suffix, Sync, Result, PASS)                                               \
    PLI_INLINE Result gasnet_putv##suffix(gex_Rank_t node, size_t dest_count,                      \
                                          const gasnet_memvec_t dest[], size_t source_count,       \
                                          const gasnet_memvec_t source[])                          \
    {                                                                                              \
        PASS gex_VIS_VectorPut##Sync(pli_world, node, dest_count, (const gex_Memvec_t *)dest,      \
                                     source_count, (const gex_Memvec_t *)source, 0);               \
    }                                                                                              \
    PLI_INLINE Result gasnet_getv##suffix(size_t dest_count, const gasnet_memvec_t dest[],         \
                                          gex_Rank_t node, size_t source_count,                    \
                                          const gasnet_memvec_t source[])                          \
    {                                                                                              \
        PASS gex_VIS_VectorGet##Sync(pli_world, dest_count, (const gex_Memvec_t *)dest, node,      \
                                     source_count, (const gex_Memvec_t *)source, 0);               \
    }                                                                                              \
    PLI_INLINE Result gasnet_puti##suffix(gex_Rank_t node, size_t dest_count, void *const dest[],  \
                                          size_t dest_size, size_t source_count,                   \
                                          void *const source[], size_t source_size)                \
    {                                                                                              \
        PASS gex_VIS_IndexedPut##Sync(pli_world, node, dest_count, dest, dest_size, source_count,  \
                                      source, source_size, 0);                                     \
    }                                                                                              \
    PLI_INLINE Result gasnet_geti##suffix(size_t dest_count, void *const dest[], size_t dest_size, \
                                          gex_Rank_t node, size_t source_count,                    \
                                          void *const source[], size_t source_size)                \
    {                                                                                              \
        PASS gex_VIS_IndexedGet##Sync(pli_world, dest_count, dest, dest_size, node, source_count,  \
                                      source, source_size, 0);                                     \
    }                                                                                              \
    PLI_INLINE Result gasnet_puts##suffix(                                                         \
        gex_Rank_t node, void *dest, const size_t dest_strides[], const void *source,              \
        const size_t source_strides[], const size_t counts[], size_t levels)                       \
    {                                                                                              \
        PASS gex_VIS_StridedPut##Sync(pli_world, node, dest, (const ptrdiff_t *)dest_strides,      \
                                      source, (const ptrdiff_t *)source_strides, counts[0],        \
                                      counts + 1, levels, 0);                                      \
    }                                                                                              \
    PLI_INLINE Result gasnet_gets##suffix(                                                         \
        void *dest, const size_t dest_strides[], gex_Rank_t node, const void *source,              \
        const size_t source_strides[], const size_t counts[], size_t levels)                       \
    {                                                                                              \
        PASS gex_VIS_StridedGet##Sync(pli_world, dest, (const ptrdiff_t *)dest_strides, node,      \
                                      source, (const ptrdiff_t *)source_strides, counts[0],        \
                                      counts + 1, levels, 0);                                      \
    }

PLI_DEFINE_VIS_1(_bulk, Blocking, void, (void))
PLI_DEFINE_VIS_1(_nbi_bulk, NBI, void, (void))
PLI_DEFINE_VIS_1(_nb_bulk, NB, gex_Event_t, return )

PLI_END_C

#endif
