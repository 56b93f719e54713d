/* The entry points. Matching pieces of a mapped segment are checked and copied here in one pass,
 * since describing them as walks would take longer than that. Anything else, errors too, goes to
 * shapes.c, which may copy the first pieces again. */
#include "transfer.h"

/* Beyond this, a strided transfer gains by having its levels sorted and joined, and one check. */
enum { MAX_STRIDED_PIECES = 64 };

/* Returns false unless the transfer may be direct. The copy stays in registers. */
PL_INLINE bool find_window(const struct pli_vis_call *call, struct pli_window *window)
{
    if (pl_unlikely(!call->tm || call->rank >= call->tm->window_count || pl_vis_completion.handler))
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

static PL_NOINLINE gex_Event_t move_vector(const struct pli_vis_call *call, size_t dest_count,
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

static PL_NOINLINE gex_Event_t move_indexed(const struct pli_vis_call *call, size_t dest_count,
                                            void *const *dest, size_t dest_size,
                                            size_t source_count, void *const *source,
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
    uintptr_t dest_stride, source_stride;
};

PL_INLINE bool copy_plane(struct pli_window window, uintptr_t dest, uintptr_t source, size_t size,
                          struct level row, struct level column, bool put)
{
    for (; column.count; column.count--, dest += column.dest_stride, source += column.source_stride)
        for (size_t i = 0; i < row.count; i++)
            if (!copy_piece(window, put, (void *)(dest + i * row.dest_stride),
                            (const void *)(source + i * row.source_stride), size))
                return false;
    return true;
}

static PL_NOINLINE gex_Event_t move_strided(const struct pli_vis_call *call, void *dest,
                                            const ptrdiff_t *dest_strides, const void *source,
                                            const ptrdiff_t *source_strides, size_t element_size,
                                            const size_t *counts, size_t levels)
{
    /* A level that is dense on both sides makes a larger piece. At most two others may count other
     * than 1. */
    struct pli_window window;
    struct level row = {.count = 1}, column = {.count = 1};
    size_t size = element_size;
    bool fits =
        (!levels || (dest_strides && source_strides && counts)) && find_window(call, &window);
    for (size_t i = 0; fits && i < levels; i++) {
        struct level level = {counts[i], (uintptr_t)dest_strides[i], (uintptr_t)source_strides[i]};
        if (level.count == 1)
            continue;
        if (level.dest_stride == size && level.source_stride == size)
            fits = !__builtin_mul_overflow(size, level.count, &size);
        else if (level.count > MAX_STRIDED_PIECES || column.count != 1)
            fits = false;
        else if (row.count == 1)
            row = level;
        else
            column = level;
    }
    if (fits && row.count * column.count <= MAX_STRIDED_PIECES &&
        EITHER_WAY(call, copy_plane, window, (uintptr_t)dest, (uintptr_t)source, size, row, column))
        return complete();
    return pl_vis_strided(call, dest, dest_strides, source, source_strides, element_size, counts,
                          levels);
}

/* A lone piece needs no loop, and so saves no registers. */
PL_INLINE bool copy_lone_piece(const struct pli_vis_call *call, void *dest, const void *source,
                               size_t size)
{
    struct pli_window window;
    return find_window(call, &window) &&
           copy_piece(window, call->direction == PLI_PUT, dest, source, size);
}

gex_Event_t pli_vis_vector(const struct pli_vis_call *call, size_t dest_count,
                           const gex_Memvec_t *dest, size_t source_count,
                           const gex_Memvec_t *source)
{
    if (dest_count == 1 && source_count == 1 && dest && source &&
        dest->gex_len == source->gex_len &&
        copy_lone_piece(call, dest->gex_addr, source->gex_addr, dest->gex_len))
        return complete();
    return move_vector(call, dest_count, dest, source_count, source);
}

gex_Event_t pli_vis_indexed(const struct pli_vis_call *call, size_t dest_count, void *const *dest,
                            size_t dest_size, size_t source_count, void *const *source,
                            size_t source_size)
{
    if (dest_count == 1 && source_count == 1 && dest && source && dest_size == source_size &&
        copy_lone_piece(call, *dest, *source, dest_size))
        return complete();
    return move_indexed(call, dest_count, dest, dest_size, source_count, source, source_size);
}

gex_Event_t pli_vis_strided(const struct pli_vis_call *call, void *dest,
                            const ptrdiff_t *dest_strides, const void *source,
                            const ptrdiff_t *source_strides, size_t element_size,
                            const size_t *counts, size_t levels)
{
    size_t level = 0;
    while (level < levels && dest_strides && source_strides && counts && counts[level] == 1)
        level++;
    if (level == levels && copy_lone_piece(call, dest, source, element_size))
        return complete();
    return move_strided(call, dest, dest_strides, source, source_strides, element_size, counts,
                        levels);
}
