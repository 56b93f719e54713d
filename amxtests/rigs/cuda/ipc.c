/* IPC handles. An importer opens the owner's file through /proc, and holds a shared lock on it. So
 * the owner can tell that it is in use, and an importer that dies lets go. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "double.h"

union name {
    CUipcMemHandle handle;
    struct {
        uint64_t process, file, filesystem, inode, size, device;
    };
};
_Static_assert(sizeof(union name) == sizeof(CUipcMemHandle), "a name fits in a handle");

bool is_open_elsewhere(const struct region *region)
{
    return flock(region->file, LOCK_EX | LOCK_NB);
}

void close_import(struct region *region)
{
    settle_memory(region->view, region->size, "an IPC handle was closed with a copy pending");
    /* Closing would not unlock it while a forked child shares the descriptor. */
    flock(region->file, LOCK_UN);
    counts.imports -= region->opens;
    remove_file_region(region);
}

static bool is_named(const struct stat *status, const union name *name)
{
    return status->st_dev == name->filesystem && status->st_ino == name->inode;
}

/* The owner may have freed the memory, and its descriptor may be anything by now. */
static int open_named(const union name *name)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)name->process, (int)name->file);
    if (stat(path, &status) || !is_named(&status, name))
        return -1;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file >= 0 &&
        (fstat(file, &status) || !is_named(&status, name) || flock(file, LOCK_SH | LOCK_NB))) {
        close(file);
        return -1;
    }
    return file;
}

static struct region *opened_on(CUdevice device, const CUipcMemHandle *handle)
{
    for (struct region *region = regions; region; region = region->next)
        if (region->origin == OPENED && region->context->device == device &&
            !memcmp(&region->opened_by, handle, sizeof *handle))
            return region;
    return NULL;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(settings.uva, CUDA_ERROR_NOT_SUPPORTED);
    const struct region *region = region_at(address);
    struct stat status;
    REQUIRE_VALID(handle && region && region->origin == ALLOCATED);
    REQUIRE(!fstat(region->file, &status), CUDA_ERROR_MAP_FAILED);
    union name name = {{{0}}};
    name.process = (uint64_t)getpid();
    name.file = (uint64_t)region->file;
    name.filesystem = status.st_dev;
    name.inode = status.st_ino;
    name.size = region->size;
    name.device = (uint64_t)region->device;
    *handle = name.handle;
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *base, CUipcMemHandle handle, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(settings.uva, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE_VALID(base && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    const union name name = {handle};
    CUdevice device = current_context()->device, owner = (CUdevice)name.device;
    REQUIRE(name.process != (uint64_t)getpid(), CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(name.size && is_device(owner), CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(owner == device || (flags && can_reach(device, owner)),
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    struct region *region = opened_on(device, &handle);
    if (!region) {
        int file = open_named(&name);
        REQUIRE(file >= 0, CUDA_ERROR_INVALID_HANDLE);
        region = add_file_region(OPENED, file, name.size, owner);
        if (!region) {
            close(file);
            return CUDA_ERROR_MAP_FAILED;
        }
        region->opened_by = handle;
    }
    /* Of a process's contexts on one device, only one may open a handle. */
    REQUIRE(region->context == current_context(), CUDA_ERROR_INVALID_CONTEXT);
    region->opens++;
    counts.imports++;
    *base = region->base;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr base)
{
    ENTER(NEEDS_CONTEXT);
    struct region *region = region_from(base, OPENED);
    REQUIRE_VALID(region);
    REQUIRE(region->context == current_context(), CUDA_ERROR_INVALID_CONTEXT);
    counts.imports--;
    if (!--region->opens)
        close_import(region);
    return CUDA_SUCCESS;
}
