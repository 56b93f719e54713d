/* The CUDA driver as the tests see it, be it the double in this folder or a real one: what Plenum
 * calls, and what a client would add. After <cuda.h>, this file asserts that the two agree. */
#ifndef AMXTEST_CUDA_CALLS_H
#define AMXTEST_CUDA_CALLS_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "../../../extended/kinds/cuda_driver.h"

#define TEST_CUDA_CONSTANTS(X)                                              \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                          \
    X(CUDA_ERROR_DEINITIALIZED, 4)                                          \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                                       \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                      \
    X(CUDA_ERROR_MAP_FAILED, 205)                                           \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)                                    \
    X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)                              \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                                       \
    X(CUDA_ERROR_NOT_FOUND, 500)                                            \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                      \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                 \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                                        \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                                        \
    X(CUDA_ERROR_UNKNOWN, 999)                                              \
    X(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 83)                               \
    X(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)         \
    X(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 103) \
    X(CU_MEMORYTYPE_HOST, 1)                                                \
    X(CU_MEM_ATTACH_GLOBAL, 1)                                              \
    X(CU_MEM_ATTACH_HOST, 2)                                                \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                     \
    X(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0)                                  \
    X(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, 1)                              \
    X(CU_MEM_HANDLE_TYPE_NONE, 0)                                           \
    X(CU_MEM_ACCESS_FLAGS_PROT_NONE, 0)                                     \
    X(CU_MEM_ACCESS_FLAGS_PROT_READ, 1)

#define TEST_CUDA_DECLARED_CALLS(X)                                                     \
    X(cuDriverGetVersion, int *)                                                        \
    X(cuDeviceGet, CUdevice *, int)                                                     \
    X(cuCtxGetCurrent, CUcontext *)                                                     \
    X(cuCtxSetCurrent, CUcontext)                                                       \
    X(cuCtxGetDevice, CUdevice *)                                                       \
    X(cuCtxDestroy_v2, CUcontext)                                                       \
    X(cuCtxSynchronize, void)                                                           \
    X(cuStreamSynchronize, CUstream)                                                    \
    X(cuStreamQuery, CUstream)                                                          \
    X(cuEventSynchronize, CUevent)                                                      \
    X(cuMemcpyHtoD_v2, CUdeviceptr, const void *, size_t)                               \
    X(cuMemcpyDtoH_v2, void *, CUdeviceptr, size_t)                                     \
    X(cuMemcpyDtoD_v2, CUdeviceptr, CUdeviceptr, size_t)                                \
    X(cuMemAllocManaged, CUdeviceptr *, size_t, unsigned)                               \
    X(cuPointerGetAttribute, void *, CUpointer_attribute, CUdeviceptr)                  \
    X(cuMemCreate, CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, \
      unsigned long long)                                                               \
    X(cuMemGetAllocationGranularity, size_t *, const CUmemAllocationProp *,             \
      CUmemAllocationGranularity_flags)

/* CUDA 13 still exports cuCtxCreate_v2, but its header no longer declares it. */
#define TEST_CUDA_REQUIRED_CALLS(X) \
    PL_CUDA_CALLS(X) TEST_CUDA_DECLARED_CALLS(X) X(cuCtxCreate_v2, CUcontext *, unsigned, CUdevice)
#define TEST_CUDA_CALLS(X) TEST_CUDA_REQUIRED_CALLS(X) PL_CUDA_OPTIONAL_CALLS(X)

#ifdef CUDA_VERSION

#define TEST_CUDA_CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define TEST_CUDA_CALL(name, ...) \
    _Static_assert(_Generic(name, CUresult(*)(__VA_ARGS__) : 1, default : 0), #name);
TEST_CUDA_CONSTANTS(TEST_CUDA_CONSTANT)
TEST_CUDA_DECLARED_CALLS(TEST_CUDA_CALL)
#undef TEST_CUDA_CALL

#else

#define TEST_CUDA_CONSTANT(name, value) name = (value),
enum { TEST_CUDA_CONSTANTS(TEST_CUDA_CONSTANT) };

typedef unsigned CUmemAllocationGranularity_flags;

typedef struct {
    unsigned type;
    CUmemAllocationHandleType requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    struct {
        unsigned char compressionType, gpuDirectRDMACapable;
        unsigned short usage;
        unsigned char reserved[4];
    } allocFlags;
} CUmemAllocationProp;

#endif
#undef TEST_CUDA_CONSTANT

_Static_assert(sizeof(CUmemAllocationProp) == 32 &&
                   offsetof(CUmemAllocationProp, requestedHandleTypes) == 4 &&
                   offsetof(CUmemAllocationProp, location) == 8 &&
                   offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable) == 25,
               "the layout that crosses into the driver");

/* Of this process. The first two only grow; the others say what exists now. */
struct cuda_double_counts {
    size_t copies, copied_bytes; /* asynchronous copies issued */
    size_t pinned_bytes, device_bytes;
    size_t imports;  /* IPC opens, and mappings of imported VMM memory */
    size_t contexts; /* primary ones */
    size_t streams, events;
};

static struct {
#define TEST_CUDA_CALL(name, ...) CUresult (*(name))(__VA_ARGS__);
    TEST_CUDA_CALLS(TEST_CUDA_CALL)
#undef TEST_CUDA_CALL

    /* Both are null on a real driver. The first makes every later call of a symbol in this process
     * fail with the error; error 0 undoes that. */
    void (*cuda_double_fail)(const char *symbol, CUresult error);
    void (*cuda_double_counts)(struct cuda_double_counts *);
} cuda;

static inline bool cuda_find(void *library, const char *symbol, void *function_pointer)
{
    void *address = dlsym(library, symbol);
    memcpy(function_pointer, &address, sizeof address);
    return address;
}

/* Fills "cuda". False if there is no driver, or it lacks a call that is not optional. */
static inline bool cuda_load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return false;
    bool complete = true;
#define TEST_CUDA_CALL(name, ...) complete &= cuda_find(library, #name, &cuda.name);
    TEST_CUDA_REQUIRED_CALLS(TEST_CUDA_CALL)
#undef TEST_CUDA_CALL
#define TEST_CUDA_CALL(name, ...) cuda_find(library, #name, &cuda.name);
    PL_CUDA_OPTIONAL_CALLS(TEST_CUDA_CALL)
#undef TEST_CUDA_CALL
    cuda_find(library, "cuda_double_fail", &cuda.cuda_double_fail);
    cuda_find(library, "cuda_double_counts", &cuda.cuda_double_counts);
    return complete;
}

#endif
