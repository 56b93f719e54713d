/* FNV-1a, for tables and identities that no adversary chooses. */
#ifndef PL_HASH_H
#define PL_HASH_H

#include "util/base.h"

static inline uint64_t pl_hash(const void *bytes, size_t size)
{
    uint64_t value = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        value = (value ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return value;
}

#endif
