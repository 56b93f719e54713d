/* What the devices say of themselves, and how much of their memory is taken. */
#include <stdio.h>

#include "double.h"

#define REQUIRE_DEVICE(device) REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE)

static size_t taken[MAX_DEVICES];

bool is_device(CUdevice device)
{
    return device >= 0 && device < settings.devices;
}

bool can_reach(CUdevice device, CUdevice owner)
{
    return device == owner || settings.peers;
}

bool take_memory(CUdevice device, size_t size)
{
    if (size > settings.memory - taken[device])
        return false;
    taken[device] += size;
    counts.device_bytes += size;
    return true;
}

void return_memory(CUdevice device, size_t size)
{
    taken[device] -= size;
    counts.device_bytes -= size;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_VALID(available && total);
    *available = settings.memory - taken[current_context()->device];
    *total = settings.memory;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(NEEDS_INIT);
    REQUIRE_VALID(count);
    *count = settings.devices;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER(NEEDS_INIT);
    REQUIRE_DEVICE(ordinal);
    REQUIRE_VALID(device);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE_DEVICE(device);
    REQUIRE_VALID(name && size > 0);
    snprintf(name, (size_t)size, "CUDA double");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE_DEVICE(device);
    REQUIRE_VALID(id && size > 0);
    snprintf(id, (size_t)size, "0000:%02X:00.0", 0xD0 + device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *size, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE_DEVICE(device);
    REQUIRE_VALID(size);
    *size = settings.memory;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER(NEEDS_INIT);
    REQUIRE_DEVICE(device);
    REQUIRE_VALID(value);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        *value = settings.uva;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
        *value = settings.rdma;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}
