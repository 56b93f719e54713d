#include "walk.h"

#include <string.h>

static void copy_runs(size_t run_size, char *to, ptrdiff_t to_stride, const char *from,
                      ptrdiff_t from_stride, size_t count)
{
    PL_WITH_CONSTANT_SIZE(pl_copy_row_of, run_size, to, to_stride, from, from_stride, count);
}

/* At some strides all stores fall into a few sets of the cache. On AMD Zen 5 an unbroken stream of
 * such stores takes up to twice as long as bursts of them, gathered in a buffer. */
static void copy_row(size_t run_size, char *to, ptrdiff_t to_stride, const char *from,
                     ptrdiff_t from_stride, size_t count)
{
    enum { CONFLICTING_STRIDE = 512, BURST = 128, MAX_RUN = 16 };
    char buffer[BURST * MAX_RUN];
    if (to_stride % CONFLICTING_STRIDE == 0 && run_size <= MAX_RUN) {
        for (; count > BURST;
             count -= BURST, to += BURST * to_stride, from += BURST * from_stride) {
            copy_runs(run_size, buffer, (ptrdiff_t)run_size, from, from_stride, BURST);
            copy_runs(run_size, to, to_stride, buffer, (ptrdiff_t)run_size, BURST);
        }
    }
    copy_runs(run_size, to, to_stride, from, from_stride, count);
}

/* Moves a strided walk forward by whole runs. Past the last, it returns to the first. */
static void step(struct pl_walk *walk, size_t runs)
{
    for (unsigned i = 0; runs && i < walk->levels; i++) {
        struct pl_level *level = &walk->level[i];
        size_t index = level->index + runs;
        runs = 0;
        if (index >= level->count) {
            runs = index / level->count;
            index %= level->count;
        }
        walk->strided += ((ptrdiff_t)index - (ptrdiff_t)level->index) * level->stride;
        level->index = index;
    }
}

PL_INLINE gex_Memvec_t peek(struct pl_walk *walk)
{
    if (walk->shape == PL_VECTOR) {
        while (!walk->vector->gex_len)
            walk->vector++;
        return (gex_Memvec_t){(char *)walk->vector->gex_addr + walk->shift + walk->passed,
                              walk->vector->gex_len - walk->passed};
    }
    char *run = walk->shape == PL_INDEXED ? *walk->indexed + walk->shift : walk->strided;
    return (gex_Memvec_t){run + walk->passed, walk->run_size - walk->passed};
}

/* Passes some or all of what peek has returned. */
PL_INLINE void pass(struct pl_walk *walk, gex_Memvec_t peeked, size_t size)
{
    walk->passed = size < peeked.gex_len ? walk->passed + size : 0;
    if (walk->passed)
        return;
    if (walk->shape == PL_VECTOR)
        walk->vector++;
    else if (walk->shape == PL_INDEXED)
        walk->indexed++;
    else
        step(walk, 1);
}

gex_Memvec_t pl_walk_peek(struct pl_walk *walk)
{
    return peek(walk);
}

static gex_Memvec_t strided_extent(const struct pl_walk *walk)
{
    uintptr_t low = (uintptr_t)walk->strided, length = walk->run_size;
    for (const struct pl_level *level = walk->level; level < walk->level + walk->levels; level++) {
        size_t step = level->stride < 0 ? -(size_t)level->stride : (size_t)level->stride;
        low -= step * (level->stride < 0 ? level->count - 1 - level->index : level->index);
        length += step * (level->count - 1);
    }
    return (gex_Memvec_t){(void *)low, length};
}

gex_Memvec_t pl_walk_extent(const struct pl_walk *walk, size_t size)
{
    if (walk->shape == PL_STRIDED)
        return strided_extent(walk);
    uintptr_t low = UINTPTR_MAX, high = 0;
    for (size_t i = 0, covered = 0; covered < walk->passed + size; i++) {
        gex_Memvec_t run = walk->shape == PL_VECTOR
                               ? walk->vector[i]
                               : (gex_Memvec_t){walk->indexed[i], walk->run_size};
        if (run.gex_len) {
            low = PL_MIN(low, (uintptr_t)run.gex_addr);
            high = PL_MAX(high, (uintptr_t)run.gex_addr + run.gex_len);
        }
        covered += run.gex_len;
    }
    return (gex_Memvec_t){(void *)(low + walk->shift), high - low};
}

void pl_walk_skip(struct pl_walk *walk, size_t size)
{
    if (walk->shape == PL_VECTOR) {
        for (size_t part; size; size -= part) {
            gex_Memvec_t run = peek(walk);
            part = PL_MIN(run.gex_len, size);
            pass(walk, run, part);
        }
        return;
    }
    size_t runs = (walk->passed + size) / walk->run_size;
    walk->passed = (walk->passed + size) % walk->run_size;
    if (walk->shape == PL_INDEXED)
        walk->indexed += runs;
    else
        step(walk, runs);
}

PL_INLINE void move_listed(size_t size, char *const *list, ptrdiff_t shift, char *buffer,
                           size_t count, bool gather)
{
    for (size_t i = 0; i < count; i++, buffer += size)
        pl_copy(gather ? buffer : list[i] + shift, gather ? list[i] + shift : buffer, size);
}

/* Moves up to max whole runs of an indexed or strided walk, and returns how many. */
PL_INLINE size_t move_runs(struct pl_walk *walk, char *buffer, size_t max, bool gather)
{
    if (walk->shape == PL_INDEXED) {
        PL_WITH_CONSTANT_SIZE(move_listed, walk->run_size, walk->indexed, walk->shift, buffer, max,
                              gather);
        walk->indexed += max;
        return max;
    }
    const struct pl_level *row = &walk->level[0];
    const ptrdiff_t packed = (ptrdiff_t)walk->run_size;
    size_t count = PL_MIN(max, row->count - row->index);
    if (gather)
        copy_row(walk->run_size, buffer, packed, walk->strided, row->stride, count);
    else
        copy_row(walk->run_size, walk->strided, row->stride, buffer, packed, count);
    step(walk, count);
    return count;
}

PL_INLINE void move(struct pl_walk *walk, char *buffer, size_t size, bool gather)
{
    for (size_t part; size; buffer += part, size -= part) {
        if (walk->shape != PL_VECTOR && !walk->passed && size / 2 >= walk->run_size) {
            part = walk->run_size * move_runs(walk, buffer, size / walk->run_size, gather);
            continue;
        }
        gex_Memvec_t run = peek(walk);
        part = PL_MIN(run.gex_len, size);
        pl_copy(gather ? buffer : run.gex_addr, gather ? run.gex_addr : buffer, part);
        pass(walk, run, part);
    }
}

void pl_walk_gather(struct pl_walk *from, char *buffer, size_t size)
{
    move(from, buffer, size, true);
}

void pl_walk_scatter(struct pl_walk *to, const char *buffer, size_t size)
{
    move(to, (char *)buffer, size, false);
}

PL_INLINE void copy_pairs(size_t run_size, const struct pl_walk *to, const struct pl_walk *from,
                          size_t size)
{
    char *const *dests = to->indexed, *const *sources = from->indexed;
    const ptrdiff_t to_shift = to->shift, from_shift = from->shift;
    for (; size; size -= run_size)
        pl_copy(*dests++ + to_shift, *sources++ + from_shift, run_size);
}

static void copy_vectors(const struct pl_walk *to, const struct pl_walk *from, size_t size)
{
    const gex_Memvec_t *dests = to->vector, *sources = from->vector;
    char *dest = NULL, *source = NULL;
    for (size_t dest_left = 0, source_left = 0, part; size; size -= part) {
        for (; !dest_left; dest_left = dests++->gex_len)
            dest = dests->gex_addr;
        for (; !source_left; source_left = sources++->gex_len)
            source = sources->gex_addr;
        part = PL_MIN(dest_left, source_left);
        pl_copy(dest + to->shift, source + from->shift, part);
        dest += part;
        source += part;
        dest_left -= part;
        source_left -= part;
    }
}

void pl_walk_copy_lists(struct pl_walk *to, struct pl_walk *from, size_t size)
{
    if (to->shape == PL_VECTOR) {
        copy_vectors(to, from, size);
        return;
    }
    if (to->run_size == from->run_size) {
        PL_WITH_CONSTANT_SIZE(copy_pairs, to->run_size, to, from, size);
        return;
    }
    /* Each of the longer runs serves as the other side's buffer. */
    bool gather = to->run_size > from->run_size;
    const struct pl_walk *longer = gather ? to : from;
    for (char *const *run = longer->indexed; size; run++, size -= longer->run_size) {
        if (gather)
            pl_walk_gather(from, *run + longer->shift, longer->run_size);
        else
            pl_walk_scatter(to, *run + longer->shift, longer->run_size);
    }
}

static void copy_block(const struct pl_walk *to, char *dest, const struct pl_walk *from,
                       const char *source, unsigned level)
{
    const ptrdiff_t to_stride = to->level[level].stride, from_stride = from->level[level].stride;
    const size_t count = to->level[level].count;
    if (level == 0) {
        copy_row(to->run_size, dest, to_stride, source, from_stride, count);
        return;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        copy_block(to, dest + i * to_stride, from, source + i * from_stride, level - 1);
}

void pl_walk_copy_alike(const struct pl_walk *to, const struct pl_walk *from)
{
    copy_block(to, to->strided, from, from->strided, to->levels - 1);
}

/* Each copies the entries that cover the next bytes, settles *size, and returns their size. */

static size_t list_vector(struct pl_walk *walk, gex_Memvec_t *list, size_t room, bool data_follows,
                          size_t *size)
{
    size_t count = 0, covered = 0;
    while (covered < *size && room > sizeof *list) {
        gex_Memvec_t run = peek(walk);
        size_t part = PL_MIN(run.gex_len, *size - covered);
        room -= sizeof *list;
        if (data_follows) {
            part = PL_MIN(part, room);
            room -= part;
        }
        list[count++] = *walk->vector;
        covered += part;
        pass(walk, run, part);
    }
    *size = covered;
    return count * sizeof *list;
}

static size_t list_indexed(struct pl_walk *walk, char **list, size_t room, bool data_follows,
                           size_t *size)
{
    const size_t run_size = walk->run_size;
    size_t count = room / sizeof *list, reach;
    if (data_follows) {
        count = room / (sizeof *list + run_size) + 2; /* a part of a run at either end */
        *size = PL_MIN(*size, room - count * sizeof *list);
    }
    if (!__builtin_mul_overflow(count, run_size, &reach))
        *size = PL_MIN(*size, reach - walk->passed);
    count = (walk->passed + *size - 1) / run_size + 1;
    memcpy(list, walk->indexed, count * sizeof *list);
    pl_walk_skip(walk, *size);
    return count * sizeof *list;
}

size_t pl_walk_describe(struct pl_walk *walk, void *buffer, size_t room, bool data_follows,
                        size_t *size)
{
    const size_t own = pl_walk_size(walk);
    void *list = (char *)memcpy(buffer, walk, own) + own;
    if (walk->shape == PL_VECTOR)
        return own + list_vector(walk, list, room - own, data_follows, size);
    if (walk->shape == PL_INDEXED)
        return own + list_indexed(walk, list, room - own, data_follows, size);
    if (data_follows)
        *size = PL_MIN(*size, room - own);
    pl_walk_skip(walk, *size);
    return own;
}

void pl_walk_open(struct pl_walk *walk, const void *description)
{
    const size_t fixed = offsetof(struct pl_walk, level);
    const void *rest = (const char *)description + fixed;
    memcpy(walk, description, fixed);
    if (walk->shape == PL_VECTOR)
        walk->vector = rest;
    else if (walk->shape == PL_INDEXED)
        walk->indexed = rest;
    else
        memcpy(walk->level, rest, walk->levels * sizeof *walk->level);
}
