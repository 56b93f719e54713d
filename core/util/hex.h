/* Bytes as text, for the places that take nothing else. */
#ifndef PL_HEX_H
#define PL_HEX_H

#include <stdio.h>

/* The text needs room for two digits a byte, and a terminator. */
static inline void pl_to_hex(char *text, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
}

/* Returns how many bytes it has read. */
static inline size_t pl_from_hex(void *bytes, size_t max, const char *text)
{
    size_t size = 0;
    while (size < max && text[2 * size] && text[2 * size + 1] &&
           sscanf(text + 2 * size, "%2hhx", (unsigned char *)bytes + size) == 1)
        size++;
    return size;
}

#endif
