/* The entry points. A few pieces of a mapped segment are copied here, one by one, since describing
 * them as walks would take several times as long. Anything else, errors too, goes to shapes.c,
 * which may copy the first pieces again. */
#include "transfer.h"

#include <string.h>

enum { MAX_PIECES = 8 };

PL_INLINE bool is_small(size_t pieces)
{
    return pieces > 0 && pieces <= MAX_PIECES && !pl_vis_completion.handler;
}

PL_INLINE bool copy_piece(const struct pli_vis_call *call, void *dest, const void *source,
                          size_t size)
{
    const bool put = call->direction == PLI_PUT;
    void *local;
    if (!pli_mapped(call->tm, call->rank, put ? dest : source, size, &local))
        return false;
    pl_copy(put ? local : dest, put ? source : local, size);
    PLI_FENCE(__ATOMIC_ACQ_REL);
    return true;
}

gex_Event_t pli_vis_vector(const struct pli_vis_call *call, size_t dest_count,
                           const gex_Memvec_t *dest, size_t source_count,
                           const gex_Memvec_t *source)
{
    bool copied = dest_count == source_count && dest && source && is_small(dest_count);
    for (size_t i = 0; copied && i < dest_count; i++)
        copied = dest[i].gex_len == source[i].gex_len &&
                 copy_piece(call, dest[i].gex_addr, source[i].gex_addr, dest[i].gex_len);
    return copied ? GEX_EVENT_INVALID : pl_vis_vector(call, dest_count, dest, source_count, source);
}

gex_Event_t pli_vis_indexed(const struct pli_vis_call *call, size_t dest_count, void *const *dest,
                            size_t dest_size, size_t source_count, void *const *source,
                            size_t source_size)
{
    bool copied = dest_count == source_count && dest_size == source_size && dest && source &&
                  is_small(dest_count);
    for (size_t i = 0; copied && i < dest_count; i++)
        copied = copy_piece(call, dest[i], source[i], dest_size);
    return copied ? GEX_EVENT_INVALID
                  : pl_vis_indexed(call, dest_count, dest, dest_size, source_count, source,
                                   source_size);
}

gex_Event_t pli_vis_strided(const struct pli_vis_call *call, void *dest,
                            const ptrdiff_t *dest_strides, const void *source,
                            const ptrdiff_t *source_strides, size_t element_size,
                            const size_t *counts, size_t levels)
{
    /* The first levels may be dense on both sides, and so make a larger piece. The pieces must form
     * one row: at most one further level may count other than 1. */
    size_t pieces = !levels || (dest_strides && source_strides && counts), size = element_size;
    uintptr_t dest_stride = 0, source_stride = 0;
    for (size_t i = 0; pieces && i < levels; i++) {
        if (counts[i] == 1)
            continue;
        dest_stride = (uintptr_t)dest_strides[i];
        source_stride = (uintptr_t)source_strides[i];
        if (pieces > 1)
            pieces = 0;
        else if (dest_stride == size && source_stride == size)
            pieces = !__builtin_mul_overflow(size, counts[i], &size);
        else
            pieces = counts[i];
    }
    bool copied = is_small(pieces);
    for (size_t i = 0; copied && i < pieces; i++)
        copied = copy_piece(call, (void *)((uintptr_t)dest + i * dest_stride),
                            (const void *)((uintptr_t)source + i * source_stride), size);
    return copied ? GEX_EVENT_INVALID
                  : pl_vis_strided(call, dest, dest_strides, source, source_strides, element_size,
                                   counts, levels);
}
