/* Copies. Each waits in one queue, untouched, until something must show that it has finished. */
#include <stdlib.h>

#include "double.h"

enum { READ = CU_MEM_ACCESS_FLAGS_PROT_READ, WRITE = CU_MEM_ACCESS_FLAGS_PROT_READWRITE };

struct copy {
    struct copy *next;
    struct lane lane;
    uint64_t ticket;
    char *to;
    const char *from;
    size_t size;
    bool plain; /* not one of the asynchronous calls */
    char staged[];
};

static struct copy *queue, **queue_end = &queue;
static uint64_t tickets;

uint64_t last_ticket(void)
{
    return tickets;
}

static void land(struct copy **link)
{
    struct copy *copy = *link;
    memmove(copy->to, copy->from, copy->size);
    *link = copy->next;
    if (!*link)
        queue_end = link;
    free(copy);
}

/* Whether later work in the lane waits for the copy. */
static bool waits_for(struct lane lane, const struct copy *copy)
{
    if (lane.context != copy->lane.context)
        return false;
    return lane.stream == copy->lane.stream ||
           (lane.blocking && copy->lane.blocking && (!lane.stream || !copy->lane.stream));
}

bool is_pending(struct lane lane, uint64_t ticket)
{
    for (const struct copy *copy = queue; copy && copy->ticket <= ticket; copy = copy->next)
        if (waits_for(lane, copy))
            return true;
    return false;
}

void finish_lane(struct lane lane, uint64_t ticket)
{
    /* A copy in the default stream brings with it those of every blocking stream before it. */
    uint64_t barrier = 0;
    for (const struct copy *copy = queue; copy && copy->ticket <= ticket; copy = copy->next)
        if (!copy->lane.stream && waits_for(lane, copy))
            barrier = copy->ticket;
    const struct lane default_stream = {lane.context, NULL, true};
    for (struct copy **link = &queue; *link && (*link)->ticket <= ticket;)
        if (waits_for((*link)->ticket <= barrier ? default_stream : lane, *link))
            land(link);
        else
            link = &(*link)->next;
}

void finish_context(const struct context *context)
{
    for (struct copy **link = &queue; *link;)
        if ((*link)->lane.context == context)
            land(link);
        else
            link = &(*link)->next;
}

static bool overlap(const char *a, size_t a_size, const char *b, size_t b_size)
{
    return (uintptr_t)a < (uintptr_t)b + b_size && (uintptr_t)b < (uintptr_t)a + a_size;
}

static const struct copy *first_copy_on(const char *view, size_t size)
{
    const struct copy *copy = queue;
    while (copy && !overlap(view, size, copy->to, copy->size) &&
           !overlap(view, size, copy->from, copy->size))
        copy = copy->next;
    return copy;
}

/* The manual says that freeing may synchronise, not that it does. */
void settle_memory(const char *view, size_t size, const char *complaint)
{
    for (const struct copy *copy; (copy = first_copy_on(view, size));) {
        if (!copy->plain)
            undefined(complaint);
        finish_lane(copy->lane, copy->ticket);
    }
}

void settle_context(const struct context *context)
{
    for (const struct copy *copy = queue; copy; copy = copy->next)
        if (copy->lane.context == context && !copy->plain)
            undefined("a context was destroyed with a copy pending");
    finish_context(context);
}

/* These two give where the processor reaches a side of a copy, or null if that side is invalid. */

static char *device_side(CUdeviceptr address, size_t size, unsigned access)
{
    const struct region *region = region_at(address);
    if (!region || region->origin == PINNED || region->origin == RESERVED)
        return NULL;
    size_t offset = address - region->base;
    bool valid = region->origin == PIECE
                     ? is_mapped(address, size, current_context()->device, access)
                     : size <= region->size - offset;
    return valid ? region->view + offset : NULL;
}

static char *host_side(const void *pointer, size_t size)
{
    const struct region *region = region_at((uintptr_t)pointer);
    bool valid = !region || ((region->origin == PINNED || region->origin == MANAGED) &&
                             size <= region->base + region->size - (uintptr_t)pointer);
    return valid ? (char *)pointer : NULL;
}

static struct copy *enqueue(struct lane lane, char *to, const char *from, size_t size, bool stage)
{
    struct copy *copy = zeroed(sizeof *copy + (stage ? size : 0));
    copy->lane = lane;
    copy->ticket = ++tickets;
    copy->to = to;
    copy->from = stage ? memcpy(copy->staged, from, size) : from;
    copy->size = size;
    *queue_end = copy;
    queue_end = &copy->next;
    return copy;
}

static CUresult copy_async(char *to, const char *from, size_t size, CUstream stream)
{
    struct lane lane;
    REQUIRE(find_lane(stream, &lane), CUDA_ERROR_INVALID_HANDLE);
    if (!size)
        return CUDA_SUCCESS;
    REQUIRE_VALID(to && from);
    enqueue(lane, to, from, size, false);
    counts.copies++;
    counts.copied_bytes += size;
    return CUDA_SUCCESS;
}

enum timing { AT_ONCE, STAGED, LATER };

static CUresult copy_plain(char *to, const char *from, size_t size, enum timing timing)
{
    if (!size)
        return CUDA_SUCCESS;
    REQUIRE_VALID(to && from);
    finish_lane(default_lane(), tickets);
    if (timing == AT_ONCE)
        memmove(to, from, size);
    else
        enqueue(default_lane(), to, from, size, timing == STAGED)->plain = true;
    return CUDA_SUCCESS;
}

static bool is_synchronous(CUdeviceptr address)
{
    const struct region *region = region_at(address);
    return region && region->sync_memops;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_async(device_side(to, size, WRITE), host_side(from, size), size, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_async(host_side(to, size), device_side(from, size, READ), size, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_async(device_side(to, size, WRITE), device_side(from, size, READ), size, stream);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    ENTER(NEEDS_CONTEXT);
    bool pageable = !region_at((uintptr_t)from);
    return copy_plain(device_side(to, size, WRITE), host_side(from, size), size,
                      pageable && !is_synchronous(to) ? STAGED : AT_ONCE);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    ENTER(NEEDS_CONTEXT);
    return copy_plain(host_side(to, size), device_side(from, size, READ), size, AT_ONCE);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    ENTER(NEEDS_CONTEXT);
    return copy_plain(device_side(to, size, WRITE), device_side(from, size, READ), size,
                      is_synchronous(to) || is_synchronous(from) ? AT_ONCE : LATER);
}
