/* The address ranges that the driver knows, and what they are asked about. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "double.h"

struct region *regions;

size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

int create_file(size_t size)
{
    int file = memfd_create("cuda-double", MFD_CLOEXEC);
    if (file >= 0 && ftruncate(file, (off_t)round_up(size, settings.page))) {
        close(file);
        return -1;
    }
    return file;
}

CUdeviceptr reserve_addresses(size_t size, size_t alignment)
{
    if (size > SIZE_MAX / 4)
        return 0;
    size_t length = round_up(size, settings.page) + settings.page;
    char *start = mmap(NULL, length + alignment, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return 0;
    size_t before = round_up((uintptr_t)start, alignment) - (uintptr_t)start;
    if (before)
        munmap(start, before);
    munmap(start + before + length, alignment - before);
    return (uintptr_t)start + before;
}

void free_addresses(CUdeviceptr base, size_t size)
{
    if (base)
        munmap((void *)base, round_up(size, settings.page) + settings.page);
}

struct region *add_region(struct region region)
{
    region.next = regions;
    regions = zeroed(sizeof region);
    *regions = region;
    return regions;
}

struct region *add_file_region(enum origin origin, int file, size_t size, CUdevice device)
{
    CUdeviceptr base = reserve_addresses(size, settings.page);
    if (!base)
        return NULL;
    bool visible = origin == PINNED || origin == MANAGED;
    char *view = mmap(visible ? (void *)base : NULL, size, PROT_READ | PROT_WRITE,
                      MAP_SHARED | (visible ? MAP_FIXED : 0), file, 0);
    if (view == MAP_FAILED) {
        free_addresses(base, size);
        return NULL;
    }
    return add_region((struct region){.origin = origin,
                                      .base = base,
                                      .size = size,
                                      .view = view,
                                      .file = file,
                                      .device = device,
                                      .context = current_context()});
}

void remove_region(struct region *region)
{
    struct region **link = &regions;
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    free(region);
}

void remove_file_region(struct region *region)
{
    if ((uintptr_t)region->view != region->base)
        munmap(region->view, region->size);
    free_addresses(region->base, region->size);
    close(region->file);
    remove_region(region);
}

struct region *region_at(CUdeviceptr address)
{
    struct region *region = regions;
    while (region && address - region->base >= region->size)
        region = region->next;
    return region;
}

struct region *region_from(CUdeviceptr base, enum origin origin)
{
    struct region *region = regions;
    while (region && (region->base != base || region->origin != origin))
        region = region->next;
    return region;
}

static struct region *memory_at(CUdeviceptr address)
{
    struct region *region = region_at(address);
    return region && region->origin != RESERVED ? region : NULL;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    const struct region *region = memory_at(address);
    REQUIRE(region, CUDA_ERROR_NOT_FOUND);
    if (base)
        *base = region->base;
    if (size)
        *size = region->size;
    return CUDA_SUCCESS;
}

/* Without a region, each attribute is zero. */
static CUresult get_attribute(void *result, CUpointer_attribute attribute,
                              const struct region *region)
{
    REQUIRE_VALID(result);
    unsigned value;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)result = region && region->context ? region->context->handle : NULL;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        value = !region ? 0 : region->origin == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        value = region && region->sync_memops;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        value = region && region->origin == MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        value = region ? (unsigned)region->device : 0;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        value = region && region->origin == ALLOCATED && settings.uva;
        break;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
    memcpy(result, &value, sizeof value);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *result, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    const struct region *region = memory_at(address);
    REQUIRE_VALID(region);
    return get_attribute(result, attribute, region);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **results,
                                CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALID(count && attributes && results);
    CUresult error = CUDA_SUCCESS;
    for (unsigned i = 0; i < count && !error; i++)
        error = get_attribute(results[i], attributes[i], memory_at(address));
    return error;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    struct region *region = memory_at(address);
    REQUIRE_VALID(region && value && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    REQUIRE(region->origin != PIECE, CUDA_ERROR_NOT_SUPPORTED);
    region->sync_memops = *(const unsigned *)value;
    return CUDA_SUCCESS;
}

/* The descriptor is the memory's own file, so a range must start where that does. */
CUresult cuMemGetHandleForAddressRange(void *descriptor, CUdeviceptr address, size_t size,
                                       CUmemRangeHandleType type, unsigned long long flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(settings.rdma, CUDA_ERROR_NOT_SUPPORTED);
    const struct region *region = memory_at(address);
    REQUIRE_VALID(descriptor && type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && !flags);
    REQUIRE_VALID(region && size && !(address % settings.page) && !(size % settings.page));
    size_t room = round_up(region->size, settings.page) - (address - region->base);
    if (region->origin == PIECE)
        REQUIRE_VALID(is_mapped(address, size, region->device, CU_MEM_ACCESS_FLAGS_PROT_NONE));
    else
        REQUIRE_VALID(region->origin == ALLOCATED && size <= room);
    REQUIRE(address == region->base && size <= room, CUDA_ERROR_NOT_SUPPORTED);
    int file = fcntl(region->file, F_DUPFD_CLOEXEC, 0);
    REQUIRE(file >= 0, CUDA_ERROR_OUT_OF_MEMORY);
    *(int *)descriptor = file;
    return CUDA_SUCCESS;
}
