/* The protocol asks the job for nothing but memory, so its tests need no job. */
#include "world.h"

#include <stdlib.h>

size_t bytes_ever_allocated;

void *pl_calloc(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        abort();
    bytes_ever_allocated += count * size;
    return memory;
}

void *pl_malloc(size_t size)
{
    return pl_calloc(1, size);
}
