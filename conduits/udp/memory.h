/* Memory that shares no cache line with any other, since each channel has a thread of its own. */
#ifndef PL_UDP_MEMORY_H
#define PL_UDP_MEMORY_H

#include "conduit.h"

#include <stdlib.h>

/* Zeroed by calloc, which leaves large blocks untouched. The byte before it says where that began.
 */
static inline void *pl_udp_allocate(size_t size)
{
    unsigned char *block = pl_calloc(1, pl_round_up(size, PL_NO_SHARING) + PL_NO_SHARING);
    unsigned char *memory = block + (PL_NO_SHARING - (uintptr_t)block % PL_NO_SHARING);
    memory[-1] = memory - block;
    return memory;
}

static inline void pl_udp_free(void *memory)
{
    unsigned char *bytes = memory;
    if (bytes)
        free(bytes - bytes[-1]);
}

#endif
