/* Zeroed tables whose pages take no memory until they are written. calloc promises no such thing.
 * LeakSanitizer does not look into them. */
#ifndef PL_SPARSE_H
#define PL_SPARSE_H

#include <stdlib.h>
#include <sys/mman.h>

#include "util/fatal.h"

/* Up to this size a table comes from the heap, since a page of its own would be a waste. */
enum { PL_SMALL_TABLE = 256 };

static inline void *pl_sparse_try_alloc(size_t size)
{
    if (size <= PL_SMALL_TABLE)
        return calloc(PL_MAX(size, 1), 1);
    void *table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return NULL;
    madvise(table, size, MADV_NOHUGEPAGE);
    return table;
}

static inline void *pl_sparse_alloc(size_t size)
{
    void *table = pl_sparse_try_alloc(size);
    if (!table)
        pl_fatal("out of memory: cannot allocate a table of %zu bytes. Check ulimit -v.", size);
    return table;
}

static inline void pl_sparse_free(const void *table, size_t size)
{
    if (size <= PL_SMALL_TABLE)
        free((void *)table);
    else if (table)
        munmap((void *)table, size);
}

#endif
