/* What every CUDA driver must do, the double included. */
#ifndef AMXTEST_CUDA_TEST_DRIVER_CASES_H
#define AMXTEST_CUDA_TEST_DRIVER_CASES_H

#include <pthread.h>

#include "test_support.h"

static void calls_need_init_and_a_context(void)
{
    int count;
    const char *name;
    GIVES(CUDA_ERROR_NOT_INITIALIZED, cuDeviceGetCount(&count));
    OK(cuGetErrorName(CUDA_ERROR_OUT_OF_MEMORY, &name));
    CHECK(!strcmp(name, "CUDA_ERROR_OUT_OF_MEMORY"));
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    GIVES(CUDA_ERROR_INVALID_DEVICE, cuDevicePrimaryCtxRetain(&context, count));
    GIVES(CUDA_ERROR_INVALID_CONTEXT, cuMemAlloc_v2(&memory, SMALL));
    GIVES(CUDA_ERROR_INVALID_CONTEXT, cuDevicePrimaryCtxRelease_v2(0));
}

static void *copy_in_thread(void *address)
{
    CUcontext current;
    CUstream own;
    CUevent done;
    unsigned char *buffer;
    OK(cuCtxGetCurrent(&current));
    CHECK(!current);
    GIVES(CUDA_ERROR_INVALID_CONTEXT, cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
    OK(cuCtxPushCurrent_v2(context));
    OK(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&done, CU_EVENT_DISABLE_TIMING));
    OK(cuMemHostAlloc((void **)&buffer, 2 * SMALL, 0));
    for (int round = 1; round < 100; round++) {
        OK(cuMemcpyHtoDAsync_v2((uintptr_t)address, memset(buffer, round, SMALL), SMALL, own));
        OK(cuMemcpyDtoHAsync_v2(buffer + SMALL, (uintptr_t)address, SMALL, own));
        OK(cuEventRecord(done, own));
        await(done);
        CHECK(all_are(buffer + SMALL, SMALL, round));
    }
    OK(cuCtxPopCurrent_v2(&current));
    CHECK(current == context);
    return NULL;
}

static void each_thread_has_its_own_context(void)
{
    enum { THREADS = 4 };
    pthread_t threads[THREADS];
    start();
    for (size_t i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, copy_in_thread, (void *)(memory + i * SMALL)));
    for (size_t i = 0; i < THREADS; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

static void contexts_stack(void)
{
    CUcontext other, current;
    CUevent foreign;
    start();
    OK(cuCtxCreate_v2(&other, 0, 0));
    OK(cuCtxGetCurrent(&current));
    CHECK(current == other && other != context);
    OK(cuEventCreate(&foreign, CU_EVENT_DISABLE_TIMING));
    GIVES(CUDA_ERROR_INVALID_HANDLE, cuEventRecord(foreign, stream));
    OK(cuCtxDestroy_v2(other));
    OK(cuCtxGetCurrent(&current));
    CHECK(current == context);
    OK(cuCtxSetCurrent(NULL));
    OK(cuCtxGetCurrent(&current));
    CHECK(!current);
}

static void the_last_release_frees_memory(void)
{
    CUcontext again;
    start();
    OK(cuDevicePrimaryCtxRetain(&again, 0));
    CHECK(again == context);
    OK(cuDevicePrimaryCtxRelease_v2(0));
    CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory) == CU_MEMORYTYPE_DEVICE);
    OK(cuCtxPopCurrent_v2(&again));
    OK(cuDevicePrimaryCtxRelease_v2(0));
    unsigned type;
    REFUSED(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory));
}

static void a_forked_child_cannot_go_on(void)
{
    start();
    pid_t child = fork();
    if (!child) {
        REFUSED(cuMemAlloc_v2(&memory, SMALL));
        _exit(0);
    }
    join(child);
}

static void a_stream_keeps_its_order(void)
{
    start();
    OK(cuEventQuery(event));
    memset(pinned, 1, SMALL);
    memset(pinned + SMALL, 2, 2 * SMALL);
    OK(cuMemcpyHtoDAsync_v2(memory, pinned, SMALL, stream));
    OK(cuMemcpyDtoDAsync_v2(memory + SMALL, memory, SMALL, stream));
    OK(cuMemcpyHtoDAsync_v2(memory, pinned + SMALL, SMALL, stream));
    OK(cuMemcpyDtoHAsync_v2(pinned + 2 * SMALL, memory + SMALL, SMALL, stream));
    OK(cuEventRecord(event, stream));
    OK(cuStreamDestroy_v2(stream));
    await(event);
    CHECK(all_are(pinned + 2 * SMALL, SMALL, 1));
}

static void blocking_streams_and_the_default_wait_for_each_other(void)
{
    CUstream first, second;
    start();
    OK(cuStreamCreate(&first, 0));
    OK(cuStreamCreate(&second, 0));
    memset(pinned + SMALL, 0, SMALL);
    OK(cuMemcpyHtoDAsync_v2(memory, memset(pinned, 3, SMALL), SMALL, first));
    OK(cuMemcpyDtoDAsync_v2(memory + SMALL, memory, SMALL, NULL));
    OK(cuMemcpyDtoHAsync_v2(pinned + SMALL, memory + SMALL, SMALL, second));
    OK(cuStreamSynchronize(second));
    CHECK(all_are(pinned + SMALL, SMALL, 3));
}

static void plain_copies_keep_their_order(void)
{
    unsigned char pageable[SMALL];
    start();
    OK(cuMemcpyHtoD_v2(memory, memset(pageable, 4, SMALL), SMALL));
    memset(pageable, 0, SMALL);
    OK(cuMemcpyDtoD_v2(memory + SMALL, memory, SMALL));
    OK(cuMemcpyDtoH_v2(pageable, memory + SMALL, SMALL));
    CHECK(all_are(pageable, SMALL, 4));
    OK(cuMemcpyHtoD_v2(memory, pageable, SMALL));
    OK(cuMemFree_v2(memory));
}

static void sync_memops_makes_plain_copies_wait(void)
{
    unsigned char pageable[SMALL];
    start();
    OK(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, memory));
    CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, memory + SMALL));
    OK(cuMemcpyHtoD_v2(memory, memset(pageable, 5, SMALL), SMALL));
    CHECK(holds(memory, SMALL, 5));
    OK(cuMemcpyDtoD_v2(memory + SMALL, memory, SMALL));
    CHECK(holds(memory + SMALL, SMALL, 5));
}

static void pointers_tell_what_they_are(void)
{
    CUdeviceptr base, managed, host = (uintptr_t)&base;
    CUcontext owner;
    size_t size;
    unsigned type;
    start();
    OK(cuMemGetAddressRange_v2(&base, &size, memory + SIZE - 1));
    CHECK(base == memory && size == SIZE);
    OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, memory + 1));
    CHECK(owner == context);
    CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory) == CU_MEMORYTYPE_DEVICE);
    CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, memory));
    CHECK(!pointer_attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, memory));
    CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)pinned) ==
          CU_MEMORYTYPE_HOST);
    CHECK(!pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, host));
    GIVES(CUDA_ERROR_INVALID_VALUE,
          cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, host));
    if (device_attribute(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)) {
        OK(cuMemAllocManaged(&managed, SMALL, CU_MEM_ATTACH_GLOBAL));
        CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, managed));
        OK(cuMemFree_v2(managed));
    }
}

static void import_by_ipc(void)
{
    start();
    CUipcMemHandle handle = receive_handle();
    CUdeviceptr base = open_handle(handle);
    CHECK(open_handle(handle) == base);
    OK(cuIpcCloseMemHandle(base));
    CHECK(holds(base, SMALL, 6) && holds(base + SMALL, SIZE - SMALL, 7));
    fill(base, SIZE, 8);
    OK(cuIpcCloseMemHandle(base));
    REFUSED(cuIpcCloseMemHandle(base));
    meet();
}

static void an_ipc_handle_names_a_whole_allocation(void)
{
    pid_t partner = start_partner(import_by_ipc);
    CUipcMemHandle whole = {{0}}, inner = {{0}};
    start();
    OK(cuIpcGetMemHandle(&whole, memory));
    OK(cuIpcGetMemHandle(&inner, memory + SMALL));
    CHECK(!memcmp(&whole, &inner, sizeof whole));
    fill(memory, SIZE, 7);
    fill(memory, SMALL, 6);
    send_handle(memory + SMALL);
    meet();
    CHECK(holds(memory, SIZE, 8));
    OK(cuMemFree_v2(memory));
    join(partner);
    OK(cuMemAlloc_v2(&memory, SIZE));
    OK(cuIpcGetMemHandle(&inner, memory));
    CHECK(memcmp(&whole, &inner, sizeof whole) != 0);
}

static void a_process_cannot_open_its_own_handle(void)
{
    CUipcMemHandle handle;
    CUdeviceptr base;
    start();
    OK(cuIpcGetMemHandle(&handle, memory));
    REFUSED(cuIpcOpenMemHandle_v2(&base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
}

static void virtual_memory_comes_in_pieces(void)
{
    CUdeviceptr piece;
    CUipcMemHandle ipc;
    CUmemGenericAllocationHandle handle;
    CUcontext owner = NULL;
    size_t size;
    int descriptor;
    start();
    CUdeviceptr base = map_two_pieces(CU_MEM_HANDLE_TYPE_NONE), seam = base + granule();
    CHECK(!grant(base, 2 * granule(), 0));
    fill(seam - SMALL, 2 * SMALL, 9);
    CHECK(holds(seam - SMALL, SMALL, 9) && holds(seam, SMALL, 9));
    OK(cuMemGetAddressRange_v2(&piece, &size, seam + 1));
    CHECK(piece == seam && size == granule());
    OK(cuPointerGetAttributes(1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_CONTEXT},
                              (void *[]){&owner}, base));
    CHECK(!owner);
    CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, base) == CU_MEMORYTYPE_DEVICE);
    CHECK(!pointer_attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, base));
    REFUSED(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, base));
    REFUSED(cuIpcGetMemHandle(&ipc, base));
    REFUSED(cuMemRetainAllocationHandle(&handle, (void *)(seam + granule())));
    OK(cuMemRetainAllocationHandle(&handle, (void *)(base + 1)));
    REFUSED(cuMemExportToShareableHandle(&descriptor, handle,
                                         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    REFUSED(cuMemMap(seam, granule(), 0, handle, 0));
    OK(cuMemRelease(handle));
    OK(cuMemUnmap(base, granule()));
    OK(cuMemUnmap(seam, granule()));
    OK(cuMemAddressFree(base, 3 * granule()));
}

static void import_by_descriptors(void)
{
    CUdeviceptr base;
    start();
    OK(cuMemAddressReserve(&base, 2 * granule(), 0, 0, 0));
    CUdeviceptr seam = base + granule();
    for (CUdeviceptr piece = base; piece <= seam; piece += granule()) {
        CUmemGenericAllocationHandle handle;
        int descriptor = pass_descriptor(-1);
        OK(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)descriptor,
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
        close(descriptor);
        OK(cuMemMap(piece, granule(), 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    CHECK(!grant(base, 2 * granule(), 0));
    CHECK(holds(seam - SMALL, 2 * SMALL, 10));
    fill(seam - SMALL, 2 * SMALL, 11);
    meet();
}

static void virtual_memory_travels_by_descriptor(void)
{
    pid_t partner = start_partner(import_by_descriptors);
    start();
    CUdeviceptr base = map_two_pieces(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
                seam = base + granule();
    CHECK(!grant(base, 2 * granule(), 0));
    fill(seam - SMALL, 2 * SMALL, 10);
    for (CUdeviceptr piece = base; piece <= seam; piece += granule()) {
        CUmemGenericAllocationHandle handle;
        int descriptor;
        OK(cuMemRetainAllocationHandle(&handle, (void *)piece));
        OK(cuMemExportToShareableHandle(&descriptor, handle,
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
        close(pass_descriptor(descriptor));
        OK(cuMemRelease(handle));
    }
    meet();
    CHECK(holds(seam - SMALL, 2 * SMALL, 11));
    join(partner);
}

static CUresult get_dmabuf(int *descriptor, CUdeviceptr address, size_t size)
{
    return cuda.cuMemGetHandleForAddressRange(descriptor, address, size,
                                              CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
}

static void dmabuf_needs_whole_mapped_pages(void)
{
    int descriptor;
    start();
    if (!cuda.cuMemGetHandleForAddressRange)
        return;
    CHECK(get_dmabuf(&descriptor, memory + 1, SIZE / 2));
    CHECK(get_dmabuf(&descriptor, memory, SIZE - 1));
    CHECK(get_dmabuf(&descriptor, map_two_pieces(CU_MEM_HANDLE_TYPE_NONE), 3 * granule()));
    if (device_attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED))
        CHECK(!get_dmabuf(&descriptor, memory, SIZE) && !close(descriptor));
}

#endif
