/* Each side's holes are a treap in the order of their places, in which a node knows the largest
 * hole below it. So every operation takes logarithmic time. */
#include "heap.h"

#include <stdint.h>
#include <stdlib.h>

struct caf_hole {
    size_t start, size, largest;
    uint64_t priority;
    struct caf_hole *before, *after;
};

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static size_t largest(const struct caf_hole *tree)
{
    return tree ? tree->largest : 0;
}

static struct caf_hole *recount(struct caf_hole *tree)
{
    tree->largest = larger(tree->size, larger(largest(tree->before), largest(tree->after)));
    return tree;
}

static struct caf_hole *join(struct caf_hole *low, struct caf_hole *high)
{
    if (!low || !high)
        return low ? low : high;
    if (low->priority > high->priority) {
        low->after = join(low->after, high);
        return recount(low);
    }
    high->before = join(low, high->before);
    return recount(high);
}

static void split(struct caf_hole *tree, size_t at, struct caf_hole **low, struct caf_hole **high)
{
    if (!tree) {
        *low = *high = NULL;
    } else if (tree->start < at) {
        split(tree->after, at, &tree->after, high);
        *low = recount(tree);
    } else {
        split(tree->before, at, low, &tree->before);
        *high = recount(tree);
    }
}

/* Cuts the front off the first hole that is large enough. The tree has one. */
static struct caf_hole *carve(struct caf_hole *tree, size_t size, size_t *start)
{
    if (tree->before && tree->before->largest >= size) {
        tree->before = carve(tree->before, size, start);
    } else if (tree->after && tree->size < size) {
        tree->after = carve(tree->after, size, start);
    } else {
        *start = tree->start;
        tree->start += size;
        tree->size -= size;
    }
    if (tree->size)
        return recount(tree);
    struct caf_hole *rest = join(tree->before, tree->after);
    free(tree);
    return rest;
}

/* Moves into the gap the tree's hole that borders on it, if any. */
static struct caf_hole *absorb(struct caf_hole *tree, struct caf_hole *gap)
{
    if (!tree)
        return NULL;
    bool is_below = tree->start < gap->start;
    if (is_below ? tree->start + tree->size != gap->start : gap->start + gap->size != tree->start) {
        struct caf_hole **nearer = is_below ? &tree->after : &tree->before;
        *nearer = absorb(*nearer, gap);
        return recount(tree);
    }
    gap->start = is_below ? tree->start : gap->start;
    gap->size += tree->size;
    struct caf_hole *rest = join(tree->before, tree->after);
    free(tree);
    return rest;
}

static size_t alignment(enum caf_side side)
{
    return side == CAF_SYMMETRIC ? CAF_SYMMETRIC_ALIGNMENT : CAF_OWN_ALIGNMENT;
}

static size_t rounded(enum caf_side side, size_t size)
{
    return (larger(size, 1) + alignment(side) - 1) & -alignment(side);
}

/* Turns a block's place in its side into its offset, or back. */
static size_t mirror(const struct caf_heap *heap, enum caf_side side, size_t size, size_t place)
{
    return side == CAF_SYMMETRIC ? place : heap->size - place - size;
}

size_t caf_heap_room(const struct caf_heap *heap, enum caf_side side)
{
    size_t between = heap->size - heap->sides[CAF_SYMMETRIC].top - heap->sides[CAF_OWN].top;
    return larger(between & -alignment(side), largest(heap->sides[side].holes));
}

bool caf_heap_take(struct caf_heap *heap, enum caf_side side, size_t size, size_t *offset)
{
    if (larger(size, 1) > caf_heap_room(heap, side))
        return false;
    struct caf_arena *arena = &heap->sides[side];
    size_t start = arena->top;
    size = rounded(side, size);
    if (arena->holes && arena->holes->largest >= size)
        arena->holes = carve(arena->holes, size, &start);
    else
        arena->top += size;
    *offset = mirror(heap, side, size, start);
    return true;
}

/* The finaliser of SplitMix64, so that priorities look random. */
static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    return (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
}

bool caf_heap_return(struct caf_heap *heap, enum caf_side side, size_t size, size_t offset)
{
    struct caf_arena *arena = &heap->sides[side];
    struct caf_hole *gap = malloc(sizeof *gap), *low, *high;
    if (!gap)
        return false;
    size = rounded(side, size);
    *gap = (struct caf_hole){
        .start = mirror(heap, side, size, offset), .size = size, .priority = scramble(offset)};
    split(arena->holes, gap->start, &low, &high);
    low = absorb(low, gap);
    high = absorb(high, gap);
    if (gap->start + gap->size == arena->top) {
        arena->top = gap->start;
        arena->holes = low;
        free(gap);
    } else {
        arena->holes = join(join(low, recount(gap)), high);
    }
    return true;
}
