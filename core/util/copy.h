/* Copies of a few bytes, for which a call of memcpy would be most of the cost. */
#ifndef PL_COPY_H
#define PL_COPY_H

#include <string.h>

#include "util/base.h"

/* From one unit to two, as two moves that may overlap. */
PL_INLINE void pl_copy_ends(void *to, const void *from, size_t size, size_t unit)
{
    memcpy(to, from, unit);
    memcpy((char *)to + size - unit, (const char *)from + size - unit, unit);
}

/* An empty copy may name null pointers. */
PL_INLINE void pl_copy(void *to, const void *from, size_t size)
{
    if (__builtin_constant_p(size) ? size : size > 64)
        memcpy(to, from, size);
    else if (size > 32)
        pl_copy_ends(to, from, size, 32);
    else if (size >= 8)
        size > 16 ? pl_copy_ends(to, from, size, 16) : pl_copy_ends(to, from, size, 8);
    else if (size >= 2)
        size >= 4 ? pl_copy_ends(to, from, size, 4) : pl_copy_ends(to, from, size, 2);
    else if (size)
        memcpy(to, from, 1);
}

#endif
