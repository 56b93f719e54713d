/* Checks a client's description of a transfer, and turns each side of it into a walk. */
#include "transfer.h"

#include "core.h"

static _Noreturn PL_COLD void refuse_extent(const struct pli_vis_call *call)
{
    pl_fatal("%s: the sizes, counts or strides reach past the end of the address space",
             call->name);
}

static void begin_side(struct pl_side *side, int shape, size_t run_size)
{
    side->size = side->runs = 0;
    side->low = UINTPTR_MAX;
    side->high = 0;
    side->walk.shape = shape;
    side->walk.levels = 0;
    side->walk.run_size = run_size;
    side->walk.passed = 0;
    side->walk.shift = 0;
}

static void check_list(const struct pli_vis_call *call, size_t count, const void *list)
{
    if (count && !list)
        pl_fatal("%s: a list of %zu entries is null", call->name, count);
}

static void read_vector(const struct pli_vis_call *call, struct pl_side *side, size_t count,
                        const gex_Memvec_t *list)
{
    uintptr_t low = UINTPTR_MAX, high = 0, end;
    size_t size = 0;
    check_list(call, count, list);
    for (size_t i = 0; i < count; i++) {
        if (!list[i].gex_len)
            continue;
        if (__builtin_add_overflow((uintptr_t)list[i].gex_addr, list[i].gex_len, &end) ||
            __builtin_add_overflow(size, list[i].gex_len, &size))
            refuse_extent(call);
        low = PL_MIN(low, (uintptr_t)list[i].gex_addr);
        high = PL_MAX(high, end);
    }
    begin_side(side, PL_VECTOR, 0);
    side->size = size;
    side->runs = count;
    side->low = low;
    side->high = high;
    side->walk.vector = list;
}

gex_Event_t pl_vis_vector(const struct pli_vis_call *call, size_t dest_count,
                          const gex_Memvec_t *dest, size_t source_count, const gex_Memvec_t *source)
{
    struct pl_side to, from;
    read_vector(call, &to, dest_count, dest);
    read_vector(call, &from, source_count, source);
    return pl_vis_transfer(call, &to, &from);
}

static void read_indexed(const struct pli_vis_call *call, struct pl_side *side, size_t count,
                         void *const *list, size_t run_size, bool remote)
{
    begin_side(side, PL_INDEXED, run_size);
    if (__builtin_mul_overflow(count, run_size, &side->size))
        refuse_extent(call);
    if (!side->size)
        return;
    check_list(call, count, list);
    side->runs = count;
    side->walk.indexed = (char *const *)list;
    if (!remote)
        return;
    uintptr_t low = UINTPTR_MAX, last = 0;
    for (size_t i = 0; i < count; i++) {
        low = PL_MIN(low, (uintptr_t)list[i]);
        last = PL_MAX(last, (uintptr_t)list[i]);
    }
    side->low = low;
    if (__builtin_add_overflow(last, run_size, &side->high))
        refuse_extent(call);
}

gex_Event_t pl_vis_indexed(const struct pli_vis_call *call, size_t dest_count, void *const *dest,
                           size_t dest_size, size_t source_count, void *const *source,
                           size_t source_size)
{
    struct pl_side to, from;
    read_indexed(call, &to, dest_count, dest, dest_size, call->direction == PLI_PUT);
    read_indexed(call, &from, source_count, source, source_size, call->direction == PLI_GET);
    return pl_vis_transfer(call, &to, &from);
}

static size_t magnitude(ptrdiff_t stride)
{
    return stride < 0 ? -(size_t)stride : (size_t)stride;
}

static void widen(const struct pli_vis_call *call, struct pl_side *side, ptrdiff_t stride,
                  size_t count)
{
    size_t reach;
    if (__builtin_mul_overflow(magnitude(stride), count - 1, &reach) ||
        __builtin_mul_overflow(side->size, count, &side->size) ||
        (stride < 0 ? __builtin_sub_overflow(side->low, reach, &side->low)
                    : __builtin_add_overflow(side->high, reach, &side->high)))
        refuse_extent(call);
}

/* Whether a level carries on where the one below it, or the run itself, ends. */
static bool continues(const struct pl_walk *walk, const struct pl_level *level)
{
    if (!walk->levels)
        return (size_t)level->stride == walk->run_size;
    const struct pl_level *below = &walk->level[walk->levels - 1];
    return (size_t)level->stride == (size_t)below->stride * below->count;
}

static void append(struct pl_walk *walk, struct pl_level level, bool joined)
{
    if (!joined)
        walk->level[walk->levels++] = level;
    else if (walk->levels)
        walk->level[walk->levels - 1].count *= level.count;
    else
        walk->run_size *= level.count;
}

/* Joins the levels that continue on both sides, which may be one and the same. */
static void join_levels(struct pl_side *one, struct pl_side *other)
{
    const unsigned levels = one->walk.levels;
    one->walk.levels = other->walk.levels = 0;
    for (unsigned i = 0; i < levels; i++) {
        struct pl_level first = one->walk.level[i], second = other->walk.level[i];
        bool joined = continues(&one->walk, &first) && continues(&other->walk, &second);
        append(&one->walk, first, joined);
        if (other != one)
            append(&other->walk, second, joined);
    }
    if (!one->walk.levels) {
        one->walk.level[0] = (struct pl_level){.count = 1};
        other->walk.level[0] = (struct pl_level){.count = 1};
        one->walk.levels = other->walk.levels = 1;
    }
}

void pl_side_simplify(struct pl_side *side)
{
    if (side->walk.shape != PL_STRIDED)
        return;
    join_levels(side, side);
    side->runs = side->size / side->walk.run_size;
}

static void begin_strided(const struct pli_vis_call *call, struct pl_side *side, const void *base,
                          size_t element_size)
{
    begin_side(side, PL_STRIDED, element_size);
    side->size = element_size;
    side->walk.strided = (char *)base;
    side->low = (uintptr_t)base;
    if (__builtin_add_overflow(side->low, element_size, &side->high))
        refuse_extent(call);
}

gex_Event_t pl_vis_strided(const struct pli_vis_call *call, void *dest,
                           const ptrdiff_t *dest_strides, const void *source,
                           const ptrdiff_t *source_strides, size_t element_size,
                           const size_t *counts, size_t levels)
{
    struct pl_side to, from;
    bool empty = !element_size;
    if (!empty && levels && !(dest_strides && source_strides && counts))
        pl_fatal("%s: there are %zu stride levels, but the strides or counts are null", call->name,
                 levels);
    for (size_t i = 0; i < levels && !empty; i++)
        empty = !counts[i];
    if (empty) {
        to.size = from.size = 0;
        return pl_vis_transfer(call, &to, &from);
    }

    begin_strided(call, &to, dest, element_size);
    begin_strided(call, &from, source, element_size);
    /* Sorted by the destination's strides, so that stores are as close together as they can be. */
    for (size_t i = 0; i < levels; i++) {
        if (counts[i] == 1)
            continue;
        widen(call, &to, dest_strides[i], counts[i]);
        widen(call, &from, source_strides[i], counts[i]);
        unsigned at = to.walk.levels;
        from.walk.levels = ++to.walk.levels;
        for (; at && magnitude(to.walk.level[at - 1].stride) > magnitude(dest_strides[i]); at--) {
            to.walk.level[at] = to.walk.level[at - 1];
            from.walk.level[at] = from.walk.level[at - 1];
        }
        to.walk.level[at] = (struct pl_level){.stride = dest_strides[i], .count = counts[i]};
        from.walk.level[at] = (struct pl_level){.stride = source_strides[i], .count = counts[i]};
    }
    join_levels(&to, &from);
    return pl_vis_transfer(call, &to, &from);
}
