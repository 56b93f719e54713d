/* Memory that belongs to a context: on the device, managed, or pinned on the host. */
#include <unistd.h>

#include "double.h"

static CUresult allocate(CUdeviceptr *base, size_t size, enum origin origin)
{
    CUdevice device = current_context()->device;
    size_t device_bytes = origin == PINNED ? 0 : size;
    REQUIRE_VALID(base && size);
    REQUIRE(take_memory(device, device_bytes), CUDA_ERROR_OUT_OF_MEMORY);
    int file = create_file(size);
    const struct region *region = file < 0 ? NULL : add_file_region(origin, file, size, device);
    if (!region) {
        if (file >= 0)
            close(file);
        return_memory(device, device_bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    counts.pinned_bytes += size - device_bytes;
    *base = region->base;
    return CUDA_SUCCESS;
}

static void release(struct region *region)
{
    if (region->origin == PINNED) {
        settle_memory(region->view, region->size, "pinned memory was freed with a copy pending");
        counts.pinned_bytes -= region->size;
    } else {
        settle_memory(region->view, region->size, "device memory was freed with a copy pending");
        if (is_open_elsewhere(region))
            undefined("device memory was freed while another process has its IPC handle open");
        return_memory(region->device, region->size);
    }
    remove_file_region(region);
}

void destroy_memory(const struct context *context)
{
    for (struct region *region = regions, *next; region; region = next) {
        next = region->next;
        if (region->context == context)
            (region->origin == OPENED ? close_import : release)(region);
    }
}

CUresult cuMemAlloc_v2(CUdeviceptr *base, size_t size)
{
    ENTER(NEEDS_CONTEXT);
    return allocate(base, size, ALLOCATED);
}

CUresult cuMemAllocManaged(CUdeviceptr *base, size_t size, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(settings.uva, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE_VALID(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return allocate(base, size, MANAGED);
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    enum { KNOWN_FLAGS = 7 };
    REQUIRE_VALID(pointer && flags <= KNOWN_FLAGS);
    CUdeviceptr base;
    CUresult error = allocate(&base, size, PINNED);
    if (!error)
        *pointer = (void *)base;
    return error;
}

CUresult cuMemFree_v2(CUdeviceptr base)
{
    ENTER(NEEDS_CONTEXT);
    struct region *region = region_from(base, ALLOCATED);
    if (!region)
        region = region_from(base, MANAGED);
    REQUIRE_VALID(region);
    release(region);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer)
{
    ENTER(NEEDS_CONTEXT);
    struct region *region = region_from((uintptr_t)pointer, PINNED);
    REQUIRE_VALID(region);
    release(region);
    return CUDA_SUCCESS;
}
