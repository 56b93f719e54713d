/* Copies of a few bytes, for which a call of memcpy would be most of the cost. */
#ifndef PL_COPY_H
#define PL_COPY_H

#include <string.h>

#include "util/base.h"

enum { PL_SMALL_COPY = 64 };

/* From one unit to two, as two moves that may overlap. */
PL_INLINE void pl_copy_ends(void *to, const void *from, size_t size, size_t unit)
{
    memcpy(to, from, unit);
    memcpy((char *)to + size - unit, (const char *)from + size - unit, unit);
}

/* Of 0 to PL_SMALL_COPY bytes. */
PL_INLINE void pl_copy_small(void *to, const void *from, size_t size)
{
    if (size > 32)
        pl_copy_ends(to, from, size, 32);
    else if (size > 16)
        pl_copy_ends(to, from, size, 16);
    else if (size >= 8)
        pl_copy_ends(to, from, size, 8);
    else if (size >= 4)
        pl_copy_ends(to, from, size, 4);
    else if (size >= 2)
        pl_copy_ends(to, from, size, 2);
    else if (size)
        memcpy(to, from, 1);
}

/* Of any size. An empty copy may name null pointers. */
PL_INLINE void pl_copy(void *to, const void *from, size_t size)
{
    if (size <= PL_SMALL_COPY)
        pl_copy_small(to, from, size);
    else
        memcpy(to, from, size);
}

#endif
