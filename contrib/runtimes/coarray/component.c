#include "component.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "segment.h"

/* An array's token says only how far behind its descriptor it lies, and so never goes stale. */
#define ARRAY_TOKEN UINT64_C(0xcafa77a700000000)
/* A scalar's token has its block's offset, below a serial number that the block must still bear. */
enum { OFFSET_BITS = 48 };
#define OFFSET_MASK ((UINT64_C(1) << OFFSET_BITS) - 1)

struct block {
    size_t size;
    uint64_t token;
    void **slot; /* the token's place, unless the component may be polymorphic */
    _Alignas(CAF_OWN_ALIGNMENT) char data[];
};

void __real_free(void *memory);
void *__real_realloc(void *memory, size_t size);

static struct block *block_of(void *data)
{
    return (struct block *)((char *)data - sizeof(struct block));
}

static void *take(size_t size)
{
    static _Atomic uint16_t serial;
    struct block *block =
        size < caf_job.segment_size ? caf_take(CAF_OWN, sizeof *block + size) : NULL;
    if (!block)
        return NULL;
    *block = (struct block){size, (uint64_t)serial++ << OFFSET_BITS | caf_offset(block), NULL};
    return block->data;
}

/* Some versions free a coarray itself where they mean its first component. Those bytes are not
 * behind a header that names its own place. */
static bool is_live(const struct block *block)
{
    return caf_offset(block) == (block->token & OFFSET_MASK);
}

static void release(void *memory)
{
    if (!memory || !caf_is_in_segment(memory)) {
        __real_free(memory);
    } else if (is_live(block_of(memory))) {
        struct block *block = block_of(memory);
        block->token = 0;
        caf_return(CAF_OWN, sizeof *block + block->size, block);
    }
}

__attribute__((visibility("default"))) void __wrap_free(void *memory)
{
    release(memory);
}

__attribute__((visibility("default"))) void *__wrap_realloc(void *memory, size_t size)
{
    if (!caf_is_in_segment(memory))
        return __real_realloc(memory, size);
    size_t old_size = block_of(memory)->size;
    void *moved = take(size);
    if (!moved && !(moved = malloc(size)))
        return NULL;
    memcpy(moved, memory, size < old_size ? size : old_size);
    release(memory);
    return moved;
}

static size_t distance(void *const *token, const struct caf_descriptor *descriptor)
{
    return (uintptr_t)token - (uintptr_t)descriptor;
}

/* Null for a scalar. Some types keep room for one codimension before the token. */
static void *array_token(void *const *token, const struct caf_descriptor *descriptor)
{
    size_t bytes = distance(token, descriptor);
    bool is_array = descriptor->rank > 0 && (bytes == caf_descriptor_size(descriptor->rank) ||
                                             bytes == caf_descriptor_size(descriptor->rank + 1));
    return is_array ? (void *)(ARRAY_TOKEN | bytes) : NULL;
}

/* No coarray lies inside another, or lacks a codimension. */
bool caf_is_component(void *const *token, const struct caf_descriptor *descriptor)
{
    return caf_is_in_segment(token) ||
           (descriptor->rank > 0 &&
            distance(token, descriptor) == caf_descriptor_size(descriptor->rank));
}

void caf_component_declare(void **token, struct caf_descriptor *descriptor)
{
    *token = array_token(token, descriptor);
    if (*token)
        descriptor->span = 0; /* not every way of allocating sets it */
}

void caf_component_allocate(void **token, struct caf_descriptor *descriptor, size_t size,
                            bool is_monomorphic, const struct caf_status *status)
{
    void *memory = take(size);
    *token = array_token(token, descriptor);
    if (memory && is_monomorphic)
        block_of(memory)->slot = token;
    if (memory && !*token)
        *token = (void *)block_of(memory)->token;
    /* One image may need more than its share of the host. Others then reach it by messages. */
    if (!memory && *token && size / (size_t)sysconf(_SC_PAGESIZE) < (size_t)sysconf(_SC_PHYS_PAGES))
        memory = malloc(size ? size : 1);
    if (memory)
        descriptor->data = memory;
    else
        caf_fail_for_memory("a component", size, status);
}

static struct caf_descriptor *array_of(void **token)
{
    uint64_t bytes = (uintptr_t)*token ^ ARRAY_TOKEN;
    return bytes <= caf_descriptor_size(CAF_MAX_RANK + 1) ? (void *)((char *)token - bytes) : NULL;
}

static bool is_allocated_array(const struct caf_descriptor *array, int rank)
{
    size_t stride = 1, offset = 0;
    if (array->rank != rank || array->version || !array->type || !array->data)
        return false;
    for (int i = 0; i < rank; i++) {
        const struct caf_bounds *bounds = &array->dims[i];
        if ((size_t)bounds->stride != stride)
            return false;
        offset -= stride * (size_t)bounds->lower;
        stride *= (size_t)bounds->upper - (size_t)bounds->lower + 1;
    }
    return (size_t)array->offset == offset;
}

/* MOVE_ALLOC to a component overwrites its token too. The descriptor is then known by its looks. */
static struct caf_descriptor *array_before(void **token)
{
    for (int room = 1; room <= CAF_MAX_RANK + 1 && caf_is_in_segment(token); room++) {
        struct caf_descriptor *array = (void *)((char *)token - caf_descriptor_size(room));
        if ((room <= CAF_MAX_RANK && is_allocated_array(array, room)) ||
            (room > 1 && is_allocated_array(array, room - 1) &&
             !array_of((void **)&array->dims[room - 1])))
            return array;
    }
    return NULL;
}

static struct block *scalar_of(void *const *token)
{
    uint64_t value = (uintptr_t)*token, offset = value & OFFSET_MASK;
    if (!offset || offset >= caf_job.segment_size || offset % CAF_OWN_ALIGNMENT)
        return NULL;
    struct block *block = (struct block *)(caf_job.segment + offset);
    return block->token == value ? block : NULL;
}

/* A scalar's pointer lies somewhere before its token. Its block may since have moved to another
 * component, so it is released only once the compiler has cleared the pointer that holds it. */
static _Thread_local struct doomed {
    void *data, *const *pointer;
} doomed __attribute__((tls_model("initial-exec")));

static void doom(void *const *token, void *data)
{
    enum { MOST_WORDS = 1 << 17 };
    size_t words = caf_offset(token) / sizeof *token;
    for (size_t back = 1; back <= words && back <= MOST_WORDS && !doomed.data; back++)
        if (*(token - back) == data)
            doomed = (struct doomed){data, token - back};
}

void caf_component_settle(void)
{
    if (doomed.data && !*doomed.pointer)
        release(doomed.data);
    doomed.data = NULL;
}

void caf_component_deallocate(void **token)
{
    struct caf_descriptor *array = array_of(token);
    struct block *scalar = array ? NULL : scalar_of(token);
    if (!array && !scalar)
        array = array_before(token);
    if (array) {
        release(array->data);
        array->data = NULL;
    } else if (scalar && caf_is_in_segment(token)) {
        doom(token, scalar->data);
    } else if (scalar) {
        release(scalar->data);
    }
}

static bool holds(const struct block *block, void *const *slot)
{
    return is_live(block) && (uintptr_t)slot - (uintptr_t)block->data < block->size;
}

/* Neighbouring components share a block, so the last answer saves most searches. */
static const struct block *block_around(void *const *slot, const char *lowest)
{
    static const struct block *last;
    if (last && holds(last, slot))
        return last;
    const char *place = (const char *)slot - (uintptr_t)slot % CAF_OWN_ALIGNMENT;
    for (; place >= lowest; place -= CAF_OWN_ALIGNMENT)
        if (holds((const struct block *)place, slot))
            return last = (const struct block *)place;
    return NULL;
}

void **caf_component_outermost(void **token)
{
    const struct caf_descriptor *array = array_of(token);
    const struct block *block = !array                           ? scalar_of(token)
                                : caf_is_in_segment(array->data) ? block_of(array->data)
                                                                 : NULL;
    if (!block || block->slot != token)
        return NULL;
    /* After MOVE_ALLOC a slot may be stale, and lead anywhere. */
    enum { DEEPEST = 64 };
    const char *lowest = caf_lowest_own();
    for (int depth = 0; token && caf_is_in_segment(token) && (char *)token >= lowest; depth++) {
        block = depth < DEEPEST ? block_around(token, lowest) : NULL;
        token = block ? block->slot : NULL;
    }
    return token;
}
