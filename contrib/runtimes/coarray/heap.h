/* A symmetric heap with room for each process's own blocks, in one range of offsets.
 *
 * Symmetric blocks grow up from the start, and own blocks down from the end. Where a block goes
 * depends only on which blocks of its side are in use, and not on their history. So processes that
 * hold the same symmetric blocks get the same offsets, with no communication.
 *
 * It never touches the memory, depends on nothing but the C library, and has no lock. */
#ifndef CAF_HEAP_H
#define CAF_HEAP_H

#include <stdbool.h>
#include <stddef.h>

enum caf_side { CAF_SYMMETRIC, CAF_OWN };

/* Symmetric blocks share no cache line, and own ones are aligned as by malloc. */
enum { CAF_SYMMETRIC_ALIGNMENT = 64, CAF_OWN_ALIGNMENT = 16 };

/* Starts as zeroes and a size, which is a multiple of the alignments. */
struct caf_heap {
    size_t size;
    struct caf_arena {
        size_t top; /* like the holes, measured from its own end */
        struct caf_hole *holes;
    } sides[2];
};

/* Takes the first fit. Returns false if there is none. */
bool caf_heap_take(struct caf_heap *heap, enum caf_side side, size_t size, size_t *offset);

/* With the size that was asked for. Returns false if there is no memory to note the hole. */
bool caf_heap_return(struct caf_heap *heap, enum caf_side side, size_t size, size_t offset);

/* The largest size that caf_heap_take would grant. */
size_t caf_heap_room(const struct caf_heap *heap, enum caf_side side);

#endif
