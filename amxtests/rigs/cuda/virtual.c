/* Virtual memory management. A reservation has a hidden twin, where its pieces really are mapped,
 * so that a copy can run from one piece into the next. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "double.h"

struct backing {
    int file;
    size_t size;
    CUdevice device;
    bool exportable, imported;
    unsigned references, mappings;
};

/* Follows the bytes in the file of exportable memory, so that a descriptor says it all. */
struct trailer {
    unsigned magic;
    CUdevice device;
};
enum { MAGIC = 0x564d4d21 };

static CUmemGenericAllocationHandle add_backing(struct backing backing)
{
    struct backing *copy = zeroed(sizeof *copy);
    *copy = backing;
    copy->references = 1;
    return add_object(BACKING, copy);
}

static struct backing *find_held(CUmemGenericAllocationHandle handle)
{
    struct backing *backing = find_object(BACKING, handle);
    return backing && backing->references ? backing : NULL;
}

static void free_if_unused(CUmemGenericAllocationHandle handle)
{
    const struct backing *backing = find_object(BACKING, handle);
    if (backing->references || backing->mappings)
        return;
    if (!backing->imported)
        return_memory(backing->device, backing->size);
    close(backing->file);
    free_object(handle);
}

bool is_mapped(CUdeviceptr address, size_t size, CUdevice device, unsigned access)
{
    for (size_t covered = 0; covered < size;) {
        const struct region *piece = region_at(address + covered);
        if (!piece || piece->origin != PIECE || (piece->access[device] & access) != access)
            return false;
        covered = piece->base + piece->size - address;
    }
    return true;
}

static bool is_whole_pieces(CUdeviceptr address, size_t size)
{
    if (!size || !region_from(address, PIECE) ||
        !is_mapped(address, size, 0, CU_MEM_ACCESS_FLAGS_PROT_NONE))
        return false;
    const struct region *last = region_at(address + size - 1);
    return last->base + last->size == address + size;
}

static bool has_pieces(CUdeviceptr address, size_t size)
{
    for (const struct region *region = regions; region; region = region->next)
        if (region->origin == PIECE && region->base < address + size &&
            address < region->base + region->size)
            return true;
    return false;
}

static CUresult check_properties(const CUmemAllocationProp *properties)
{
    REQUIRE(settings.uva, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE_VALID(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                  properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    REQUIRE(is_device(properties->location.id), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(properties->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            CUDA_ERROR_NOT_SUPPORTED);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALID(granularity && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *granularity = GRANULE;
    return check_properties(properties);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    CUresult error = check_properties(properties);
    REQUIRE(!error, error);
    REQUIRE_VALID(handle && size && !(size % GRANULE) && !flags);
    const struct trailer trailer = {MAGIC, properties->location.id};
    bool exportable = properties->requestedHandleTypes;
    REQUIRE(take_memory(trailer.device, size), CUDA_ERROR_OUT_OF_MEMORY);
    int file = create_file(size);
    if (file < 0 || (exportable && pwrite(file, &trailer, sizeof trailer, (off_t)size) < 0)) {
        if (file >= 0)
            close(file);
        return_memory(trailer.device, size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *handle = add_backing((struct backing){
        .file = file, .size = size, .device = trailer.device, .exportable = exportable});
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER(NEEDS_INIT);
    struct backing *backing = find_held(handle);
    if (!backing)
        undefined("cuMemRelease was given a handle that is not held");
    backing->references--;
    free_if_unused(handle);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    ENTER(NEEDS_INIT);
    const struct region *piece = region_at((uintptr_t)address);
    REQUIRE_VALID(handle && piece && piece->origin == PIECE);
    struct backing *backing = find_object(BACKING, piece->backing);
    backing->references++;
    *handle = piece->backing;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    const struct backing *backing = find_held(handle);
    REQUIRE_VALID(descriptor && backing && backing->exportable && !flags &&
                  type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    int file = fcntl(backing->file, F_DUPFD_CLOEXEC, 0);
    REQUIRE(file >= 0, CUDA_ERROR_OUT_OF_MEMORY);
    *(int *)descriptor = file;
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *descriptor,
                                        CUmemAllocationHandleType type)
{
    ENTER(NEEDS_INIT);
    REQUIRE(settings.uva, CUDA_ERROR_NOT_SUPPORTED);
    int file = (int)(intptr_t)descriptor;
    struct stat status;
    struct trailer trailer;
    REQUIRE_VALID(handle && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    REQUIRE_VALID(!fstat(file, &status) && status.st_size % GRANULE == sizeof trailer);
    size_t size = (size_t)status.st_size - sizeof trailer;
    REQUIRE_VALID(pread(file, &trailer, sizeof trailer, (off_t)size) == sizeof trailer &&
                  trailer.magic == MAGIC && is_device(trailer.device));
    file = fcntl(file, F_DUPFD_CLOEXEC, 0);
    REQUIRE(file >= 0, CUDA_ERROR_OUT_OF_MEMORY);
    *handle = add_backing(
        (struct backing){.file = file, .size = size, .device = trailer.device, .imported = true});
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *result, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE(settings.uva, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE_VALID(result && size && !(size % settings.page) && !(hint % settings.page) &&
                  !(alignment & (alignment - 1)) && !flags);
    CUdeviceptr base = reserve_addresses(size, alignment > GRANULE ? alignment : GRANULE),
                twin = reserve_addresses(size, settings.page);
    if (!base || !twin) {
        free_addresses(base, size);
        free_addresses(twin, size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    add_region((struct region){
        .origin = RESERVED, .base = base, .size = size, .view = (char *)twin, .file = -1});
    *result = base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr base, size_t size)
{
    ENTER(NEEDS_INIT);
    struct region *reservation = region_from(base, RESERVED);
    REQUIRE_VALID(reservation && reservation->size == size && !has_pieces(base, size));
    free_addresses(base, size);
    free_addresses((uintptr_t)reservation->view, size);
    remove_region(reservation);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER(NEEDS_INIT);
    struct backing *backing = find_held(handle);
    const struct region *reservation = region_at(address);
    REQUIRE_VALID(backing && size && size <= backing->size && !offset && !flags);
    REQUIRE_VALID(!(address % GRANULE) && !(size % GRANULE) && !has_pieces(address, size));
    REQUIRE_VALID(reservation && reservation->origin == RESERVED &&
                  size <= reservation->base + reservation->size - address);
    char *view = mmap(reservation->view + (address - reservation->base), size,
                      PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, backing->file, 0);
    REQUIRE(view != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    add_region((struct region){.origin = PIECE,
                               .base = address,
                               .size = size,
                               .view = view,
                               .file = backing->file,
                               .device = backing->device,
                               .backing = handle});
    backing->mappings++;
    counts.imports += backing->imported;
    return CUDA_SUCCESS;
}

static void unmap(struct region *piece)
{
    settle_memory(piece->view, piece->size, "memory was unmapped with a copy pending");
    if (mmap(piece->view, piece->size, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
        undefined("the host is out of mappings");
    struct backing *backing = find_object(BACKING, piece->backing);
    backing->mappings--;
    counts.imports -= backing->imported;
    free_if_unused(piece->backing);
    remove_region(piece);
}

static bool is_piece_of(const struct region *region, CUdeviceptr address, size_t size)
{
    return region->origin == PIECE && region->base - address < size;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALID(is_whole_pieces(address, size));
    for (struct region *region = regions, *next; region; region = next) {
        next = region->next;
        if (is_piece_of(region, address, size))
            unmap(region);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *grants,
                        size_t count)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALID(grants && count && is_whole_pieces(address, size));
    for (const CUmemAccessDesc *grant = grants; grant < grants + count; grant++) {
        CUdevice device = grant->location.id;
        REQUIRE_VALID(grant->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                      (grant->flags <= CU_MEM_ACCESS_FLAGS_PROT_READ ||
                       grant->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
        REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
        for (struct region *region = regions; region; region = region->next)
            if (is_piece_of(region, address, size)) {
                REQUIRE(can_reach(device, region->device), CUDA_ERROR_INVALID_DEVICE);
                region->access[device] = (unsigned char)grant->flags;
            }
    }
    return CUDA_SUCCESS;
}
