/* One side of a non-contiguous transfer, as a position in a sequence of contiguous runs. The three
 * shapes differ only here: everything else moves a stream of bytes between two walks. */
#ifndef PL_WALK_H
#define PL_WALK_H

#include <plenum/objects.h>
#include <string.h>

#include "util/copy.h"

/* Every level counts at least 2, and the product fits a size_t. */
enum { PL_MAX_LEVELS = 64 };

struct pl_level {
    ptrdiff_t stride;
    size_t count, index;
};

struct pl_walk {
    enum { PL_VECTOR, PL_INDEXED, PL_STRIDED } shape;
    unsigned levels; /* strided: at least 1 */
    size_t run_size; /* indexed and strided */
    size_t passed;   /* bytes of the current run */
    union {          /* the current run */
        const gex_Memvec_t *vector;
        char *const *indexed;
        char *strided;
    };
    ptrdiff_t shift;                      /* lists: added to each address */
    struct pl_level level[PL_MAX_LEVELS]; /* the fastest first */
};

/* Gives an inline loop its size as a constant if it is a common one, so that a copy has no branch.
 */
#define PL_WITH_CONSTANT_SIZE(loop, size, ...) \
    ((size) == 8    ? loop(8, __VA_ARGS__)     \
     : (size) == 4  ? loop(4, __VA_ARGS__)     \
     : (size) == 16 ? loop(16, __VA_ARGS__)    \
     : (size) == 32 ? loop(32, __VA_ARGS__)    \
     : (size) == 64 ? loop(64, __VA_ARGS__)    \
                    : loop(size, __VA_ARGS__))

PL_INLINE void pl_copy_row_of(size_t size, char *to, ptrdiff_t to_stride, const char *from,
                              ptrdiff_t from_stride, size_t count)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        pl_copy(to + i * to_stride, from + i * from_stride, size);
}

/* The bytes of a walk that are in use. A copy of these is a whole walk. */
static inline size_t pl_walk_size(const struct pl_walk *walk)
{
    return offsetof(struct pl_walk, level) + walk->levels * sizeof *walk->level;
}

/* All that follow need a walk with that many bytes left, and at least one. */

/* What is left of the current run. */
gex_Memvec_t pl_walk_peek(struct pl_walk *walk);
void pl_walk_skip(struct pl_walk *walk, size_t size);

/* A range that holds the next bytes, and lies within the extent of the whole walk. */
gex_Memvec_t pl_walk_extent(const struct pl_walk *walk, size_t size);

void pl_walk_gather(struct pl_walk *from, char *buffer, size_t size);
void pl_walk_scatter(struct pl_walk *to, const char *buffer, size_t size);

/* Copies between two whole walks, both vector or both indexed, and leaves them spent. */
void pl_walk_copy_lists(struct pl_walk *to, struct pl_walk *from, size_t size);

/* The same for two whole strided walks of equal counts and run size. */
void pl_walk_copy_alike(const struct pl_walk *to, const struct pl_walk *from);

/* The least room for pl_walk_describe, of which at most half goes to a strided description. */
static inline size_t pl_walk_least_room(const struct pl_walk *walk)
{
    return PL_MAX(2 * pl_walk_size(walk), (size_t)256);
}

/* Writes a description of the walk's next bytes for the rank whose memory they are, and skips
 * them. *size is the most on entry, and how many on return. With data_follows they fit in the room
 * too. Returns the size of the description. The buffer is aligned to 8. */
size_t pl_walk_describe(struct pl_walk *walk, void *buffer, size_t room, bool data_follows,
                        size_t *size);

/* Makes a walk from a description, which must outlive it. */
void pl_walk_open(struct pl_walk *walk, const void *description);

#endif
