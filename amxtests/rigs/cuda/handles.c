/* The objects behind handles. */
#include <stdlib.h>

#include "double.h"

/* Above the values that name the driver's special streams. */
enum { FIRST_HANDLE = 0x1000 };

static struct entry {
    enum object type;
    void *object;
} * entries;
static size_t used, capacity;

uintptr_t add_object(enum object type, void *object)
{
    if (used == capacity) {
        capacity = 2 * capacity + 64;
        struct entry *larger = zeroed(capacity * sizeof *larger);
        if (used)
            memcpy(larger, entries, used * sizeof *larger);
        free(entries);
        entries = larger;
    }
    entries[used] = (struct entry){type, object};
    return FIRST_HANDLE + used++;
}

void *find_object(enum object type, uintptr_t handle)
{
    size_t index = handle - FIRST_HANDLE;
    return index < used && entries[index].type == type ? entries[index].object : NULL;
}

void free_object(uintptr_t handle)
{
    free(entries[handle - FIRST_HANDLE].object);
    entries[handle - FIRST_HANDLE].object = NULL;
}

uintptr_t next_object(enum object type, uintptr_t handle)
{
    for (handle = handle ? handle + 1 : FIRST_HANDLE; handle < FIRST_HANDLE + used; handle++)
        if (find_object(type, handle))
            return handle;
    return 0;
}
