/* What Plenum uses of the CUDA driver's interface, so that it builds without the toolkit. After
 * <cuda.h>, this file declares nothing twice, and asserts that the two agree. */
#ifndef PL_CUDA_DRIVER_H
#define PL_CUDA_DRIVER_H

#include <stddef.h>

#define PL_CUDA_CONSTANTS(X)                               \
    X(CUDA_SUCCESS, 0)                                     \
    X(CUDA_ERROR_INVALID_VALUE, 1)                         \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                         \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                       \
    X(CUDA_ERROR_DEINITIALIZED, 4)                         \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                         \
    X(CUDA_ERROR_NO_DEVICE, 100)                           \
    X(CUDA_ERROR_NOT_READY, 600)                           \
    X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)          \
    X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 116)  \
    X(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 124)          \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                     \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                 \
    X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6)                 \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                  \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)              \
    X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10) \
    X(CU_MEMORYTYPE_DEVICE, 2)                             \
    X(CU_STREAM_NON_BLOCKING, 1)                           \
    X(CU_EVENT_DISABLE_TIMING, 2)                          \
    X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)               \
    X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)         \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                      \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)               \
    X(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 1)

/* By their symbols. The driver keeps older meanings under the names without a version. Each returns
 * a CUresult. */
#define PL_CUDA_CALLS(X)                                                                       \
    X(cuInit, unsigned)                                                                        \
    X(cuGetErrorName, CUresult, const char **)                                                 \
    X(cuGetErrorString, CUresult, const char **)                                               \
    X(cuDeviceGetCount, int *)                                                                 \
    X(cuDeviceGetName, char *, int, CUdevice)                                                  \
    X(cuDeviceGetPCIBusId, char *, int, CUdevice)                                              \
    X(cuDeviceTotalMem_v2, size_t *, CUdevice)                                                 \
    X(cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice)                               \
    X(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice)                                         \
    X(cuDevicePrimaryCtxRelease_v2, CUdevice)                                                  \
    X(cuCtxPushCurrent_v2, CUcontext)                                                          \
    X(cuCtxPopCurrent_v2, CUcontext *)                                                         \
    X(cuMemGetInfo_v2, size_t *, size_t *)                                                     \
    X(cuMemAlloc_v2, CUdeviceptr *, size_t)                                                    \
    X(cuMemFree_v2, CUdeviceptr)                                                               \
    X(cuMemHostAlloc, void **, size_t, unsigned)                                               \
    X(cuMemFreeHost, void *)                                                                   \
    X(cuMemGetAddressRange_v2, CUdeviceptr *, size_t *, CUdeviceptr)                           \
    X(cuPointerGetAttributes, unsigned, CUpointer_attribute *, void **, CUdeviceptr)           \
    X(cuPointerSetAttribute, const void *, CUpointer_attribute, CUdeviceptr)                   \
    X(cuStreamCreate, CUstream *, unsigned)                                                    \
    X(cuStreamDestroy_v2, CUstream)                                                            \
    X(cuEventCreate, CUevent *, unsigned)                                                      \
    X(cuEventDestroy_v2, CUevent)                                                              \
    X(cuEventRecord, CUevent, CUstream)                                                        \
    X(cuEventQuery, CUevent)                                                                   \
    X(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream)                       \
    X(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream)                             \
    X(cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)                        \
    X(cuIpcGetMemHandle, CUipcMemHandle *, CUdeviceptr)                                        \
    X(cuIpcOpenMemHandle_v2, CUdeviceptr *, CUipcMemHandle, unsigned)                          \
    X(cuIpcCloseMemHandle, CUdeviceptr)                                                        \
    X(cuMemRetainAllocationHandle, CUmemGenericAllocationHandle *, void *)                     \
    X(cuMemExportToShareableHandle, void *, CUmemGenericAllocationHandle,                      \
      CUmemAllocationHandleType, unsigned long long)                                           \
    X(cuMemImportFromShareableHandle, CUmemGenericAllocationHandle *, void *,                  \
      CUmemAllocationHandleType)                                                               \
    X(cuMemRelease, CUmemGenericAllocationHandle)                                              \
    X(cuMemAddressReserve, CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long)     \
    X(cuMemAddressFree, CUdeviceptr, size_t)                                                   \
    X(cuMemMap, CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) \
    X(cuMemUnmap, CUdeviceptr, size_t)                                                         \
    X(cuMemSetAccess, CUdeviceptr, size_t, const CUmemAccessDesc *, size_t)

/* Drivers before CUDA 11.7 lack this. All of the others came by 11.1. */
#define PL_CUDA_OPTIONAL_CALLS(X)                                                       \
    X(cuMemGetHandleForAddressRange, void *, CUdeviceptr, size_t, CUmemRangeHandleType, \
      unsigned long long)

#ifdef CUDA_VERSION

#define PL_CUDA_CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define PL_CUDA_CALL(name, ...) \
    _Static_assert(_Generic(name, CUresult(*)(__VA_ARGS__) : 1, default : 0), #name);
PL_CUDA_CONSTANTS(PL_CUDA_CONSTANT)
PL_CUDA_CALLS(PL_CUDA_CALL)
PL_CUDA_OPTIONAL_CALLS(PL_CUDA_CALL)
#undef PL_CUDA_CALL

#else

#define PL_CUDA_CONSTANT(name, value) name = (value),
enum { PL_CUDA_CONSTANTS(PL_CUDA_CONSTANT) };

typedef unsigned CUresult, CUdevice_attribute, CUpointer_attribute, CUmemAllocationHandleType,
    CUmemRangeHandleType;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;

typedef struct {
    char reserved[64];
} CUipcMemHandle;

typedef struct {
    unsigned type;
    int id;
} CUmemLocation;

typedef struct {
    CUmemLocation location;
    unsigned flags;
} CUmemAccessDesc;

#endif
#undef PL_CUDA_CONSTANT

_Static_assert(sizeof(CUipcMemHandle) == 64 && sizeof(CUmemAccessDesc) == 12 &&
                   offsetof(CUmemAccessDesc, location.id) == 4 && sizeof(CUdeviceptr) == 8,
               "the layouts that cross into the driver");

#endif
