/* The protocol asks the job for nothing but memory, so its tests need no job. */
#include "job/fatal.h"

#include <stdlib.h>

#include "world.h"

size_t bytes_ever_allocated;

void *pl_calloc(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        abort();
    bytes_ever_allocated += count * size;
    return memory;
}

/* Counts the whole new size, so the total errs on the high side. */
void *pl_realloc(void *memory, size_t size)
{
    memory = realloc(memory, size);
    if (!memory)
        abort();
    bytes_ever_allocated += size;
    return memory;
}
