/* The entry points. Matching pieces of a mapped segment are checked and copied here in one pass,
 * since describing them as walks would take longer than that. Anything else, errors too, goes to
 * shapes.c, which may copy the first pieces again. */
#include "transfer.h"

#include "core.h"

/* Beyond these, a strided transfer gains by having its levels sorted and joined. */
enum { MAX_STRIDED_COUNT = 128, MAX_STRIDED_PIECES = 1024 };

/* Returns false unless the transfer may be direct. The copy stays in registers. */
PL_INLINE bool find_window(const struct pli_vis_call *call, struct pli_window *window)
{
    if (pl_unlikely(!call->tm || call->rank >= call->tm->window_count || pl_vis_completion.handler))
        return false;
    /* There a later piece may lie outside the window, and a refusal must have moved nothing. */
    if (pl_unlikely(call->flags & GEX_FLAG_IMMEDIATE) && pl_segment_mode == PLI_SEGMENT_EVERYTHING)
        return false;
    *window = call->tm->windows[call->rank];
    return true;
}

PL_INLINE bool copy_piece(struct pli_window window, bool put, void *dest, const void *source,
                          size_t size)
{
    size_t offset = (uintptr_t)(put ? dest : source) - window.base;
    if (pl_unlikely(offset >= window.size || size > window.size - offset))
        return false;
    pl_copy(put ? window.local + offset : dest, put ? source : window.local + offset, size);
    return true;
}

static inline gex_Event_t complete(void)
{
    PLI_FENCE(__ATOMIC_ACQ_REL);
    return GEX_EVENT_INVALID;
}

/* Gives an inline loop its direction as a constant. */
#define EITHER_WAY(call, loop, ...) \
    ((call)->direction == PLI_PUT ? loop(__VA_ARGS__, true) : loop(__VA_ARGS__, false))

PL_INLINE bool copy_vector(struct pli_window window, const gex_Memvec_t *dest,
                           const gex_Memvec_t *source, size_t count, bool put)
{
    for (const gex_Memvec_t *end = dest + count; dest < end; dest++, source++)
        if (pl_unlikely(dest->gex_len != source->gex_len) ||
            !copy_piece(window, put, dest->gex_addr, source->gex_addr, dest->gex_len))
            return false;
    return true;
}

gex_Event_t pli_vis_vector(const struct pli_vis_call *call, size_t dest_count,
                           const gex_Memvec_t *dest, size_t source_count,
                           const gex_Memvec_t *source)
{
    struct pli_window window;
    if (pl_likely(dest_count == source_count && dest && source && find_window(call, &window) &&
                  EITHER_WAY(call, copy_vector, window, dest, source, dest_count)))
        return complete();
    return pl_vis_vector(call, dest_count, dest, source_count, source);
}

PL_INLINE bool copy_indexed(size_t size, struct pli_window window, void *const *dest,
                            void *const *source, size_t count, bool put)
{
    if (pl_unlikely(size > window.size))
        return false;
    for (size_t i = 0, last = window.size - size; i < count; i++) {
        size_t offset = (uintptr_t)(put ? dest : source)[i] - window.base;
        if (pl_unlikely(offset > last))
            return false;
        pl_copy(put ? window.local + offset : dest[i], put ? source[i] : window.local + offset,
                size);
    }
    return true;
}

PL_INLINE bool copy_indexed_of(size_t size, struct pli_window window, void *const *dest,
                               void *const *source, size_t count, bool put)
{
    return PL_WITH_CONSTANT_SIZE(copy_indexed, size, window, dest, source, count, put);
}

gex_Event_t pli_vis_indexed(const struct pli_vis_call *call, size_t dest_count, void *const *dest,
                            size_t dest_size, size_t source_count, void *const *source,
                            size_t source_size)
{
    struct pli_window window;
    if (pl_likely(dest_count == source_count && dest_size == source_size && dest && source &&
                  find_window(call, &window) &&
                  EITHER_WAY(call, copy_indexed_of, dest_size, window, dest, source, dest_count)))
        return complete();
    return pl_vis_indexed(call, dest_count, dest, dest_size, source_count, source, source_size);
}

struct level {
    size_t count;
    ptrdiff_t dest_stride, source_stride;
};

/* If its first and last pieces lie in the window, all do. */
PL_INLINE bool copy_row(struct pli_window window, bool put, char *dest, const char *source,
                        size_t size, struct level row)
{
    size_t first = (uintptr_t)(put ? dest : source) - window.base;
    ptrdiff_t stride = put ? row.dest_stride : row.source_stride, reach;
    if (pl_unlikely(size > window.size || __builtin_mul_overflow(stride, row.count - 1, &reach) ||
                    PL_MAX(first, first + (size_t)reach) > window.size - size))
        return false;
    PL_WITH_CONSTANT_SIZE(pl_copy_row_of, size, put ? window.local + first : dest, row.dest_stride,
                          put ? source : window.local + first, row.source_stride, row.count);
    return true;
}

static PL_NOINLINE bool copy_plane(const struct pli_vis_call *call, char *dest, const char *source,
                                   size_t size, const struct level *row, const struct level *column)
{
    struct pli_window window;
    if (!find_window(call, &window))
        return false;
    for (size_t i = 0; i < column->count; i++)
        if (!copy_row(window, call->direction == PLI_PUT,
                      (char *)((uintptr_t)dest + i * (uintptr_t)column->dest_stride),
                      (const char *)((uintptr_t)source + i * (uintptr_t)column->source_stride),
                      size, *row))
            return false;
    return true;
}

/* A lone piece needs no loop, and so saves no registers. */
PL_INLINE bool copy_lone_piece(const struct pli_vis_call *call, void *dest, const void *source,
                               size_t size)
{
    struct pli_window window;
    return find_window(call, &window) &&
           copy_piece(window, call->direction == PLI_PUT, dest, source, size);
}

gex_Event_t pli_vis_strided(const struct pli_vis_call *call, void *dest,
                            const ptrdiff_t *dest_strides, const void *source,
                            const ptrdiff_t *source_strides, size_t element_size,
                            const size_t *counts, size_t levels)
{
    /* A level that is dense on both sides makes a larger piece. At most two others may count other
     * than 1. */
    struct level kept[2] = {{.count = 1}, {.count = 1}};
    size_t size = element_size, kept_count = 0;
    bool fits = !levels || (dest_strides && source_strides && counts);
    for (size_t i = 0; fits && i < levels; i++) {
        if (counts[i] == 1)
            continue;
        if ((size_t)dest_strides[i] == size && (size_t)source_strides[i] == size)
            fits = !__builtin_mul_overflow(size, counts[i], &size) && size;
        else if ((fits = counts[i] - 1 < MAX_STRIDED_COUNT && kept_count < PL_COUNT(kept)))
            kept[kept_count++] = (struct level){counts[i], dest_strides[i], source_strides[i]};
    }
    fits &= kept[0].count * kept[1].count <= MAX_STRIDED_PIECES;
    if (pl_likely(fits) && (kept_count ? copy_plane(call, dest, source, size, &kept[0], &kept[1])
                                       : copy_lone_piece(call, dest, source, size)))
        return complete();
    return pl_vis_strided(call, dest, dest_strides, source, source_strides, element_size, counts,
                          levels);
}
