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

/* A bijection in which every bit of the word affects every bit of the result. */
static inline uint64_t pl_mix(uint64_t word)
{
    for (int round = 0; round < 3; round++)
        word = (word ^ word >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return word ^ word >> 32;
}

#endif
