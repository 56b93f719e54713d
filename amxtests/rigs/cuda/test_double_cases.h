/* What only the double promises: its strictness, its lateness and its controls. */
#ifndef AMXTEST_CUDA_TEST_DOUBLE_CASES_H
#define AMXTEST_CUDA_TEST_DOUBLE_CASES_H

#include <sys/mman.h>

#include "test_driver_cases.h"

static void check_counts(struct cuda_double_counts expected)
{
    struct cuda_double_counts actual;
    cuda.cuda_double_counts(&actual);
    CHECK(!memcmp(&actual, &expected, sizeof actual));
}

static void an_event_finishes_only_what_it_follows(void)
{
    CUstream other;
    unsigned at_once = 0, soon = 0, slow = 0;
    start();
    OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    for (int round = 0; round < 2000; round++) {
        memset(pinned, 1, 3);
        OK(cuMemcpyDtoHAsync_v2(pinned, memory, 1, other));
        OK(cuMemcpyDtoHAsync_v2(pinned + 1, memory, 1, stream));
        OK(cuEventRecord(event, stream));
        OK(cuMemcpyDtoHAsync_v2(pinned + 2, memory, 1, stream));
        OK(cuStreamSynchronize(NULL));
        CHECK(all_are(pinned, 3, 1));
        unsigned refusals = await(event);
        ++*(!refusals ? &at_once : refusals <= 3 ? &soon : &slow);
        CHECK(!memcmp(pinned, "\1\0\1", 3));
        while (cuda.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
            CHECK(pinned[2]);
        CHECK(!memcmp(pinned, "\1\0\0", 3));
        OK(cuCtxSynchronize());
        CHECK(all_are(pinned, 3, 0));
    }
    CHECK(soon > at_once && at_once > slow && slow);
}

static void a_copy_reads_its_source_late(void)
{
    start();
    OK(cuMemcpyHtoDAsync_v2(memory, memset(pinned, 1, SMALL), SMALL, stream));
    OK(cuEventRecord(event, stream));
    memset(pinned, 2, SMALL);
    OK(cuEventSynchronize(event));
    CHECK(holds(memory, SMALL, 2));
}

static void plain_copies_land_late(void)
{
    start();
    OK(cuMemcpyHtoD_v2(memory, "\1", 1));
    CHECK(holds(memory, 1, 0));
    OK(cuMemcpyDtoD_v2(memory + 1, memory, 1));
    CHECK(holds(memory, 1, 1) && holds(memory + 1, 1, 0));
    OK(cuCtxSynchronize());
    CHECK(holds(memory, 2, 1));
}

static void bad_ranges_are_refused(void)
{
    start();
    CUdeviceptr base = map_two_pieces(CU_MEM_HANDLE_TYPE_NONE);
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoDAsync_v2(memory + 1, pinned, SIZE, stream));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemcpyDtoHAsync_v2(pinned + 1, memory, SIZE, stream));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoDAsync_v2(memory, (void *)memory, 1, stream));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemcpyDtoDAsync_v2(memory, (uintptr_t)pinned, 1, stream));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemFree_v2(memory + 1));
    CHECK(!grant(base, 2 * granule(), 1));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemcpyDtoH_v2(pinned, base, 1));
    CHECK(!grant(base, granule(), 0));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemcpyDtoH_v2(pinned, base + granule() - 1, 2));
    CHECK(!grant(base, 2 * granule(), 0));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemcpyDtoH_v2(pinned, base + 2 * granule() - 1, 2));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemUnmap(base, granule() / 2));
    GIVES(CUDA_ERROR_INVALID_VALUE, cuMemAddressFree(base, 3 * granule()));
}

static void stale_and_foreign_handles_are_refused(void)
{
    CUcontext other;
    start();
    OK(cuDevicePrimaryCtxRetain(&other, 1));
    OK(cuCtxPushCurrent_v2(other));
    GIVES(CUDA_ERROR_INVALID_HANDLE, cuMemcpyHtoDAsync_v2(memory, pinned, 1, stream));
    OK(cuStreamDestroy_v2(stream)); /* as UPC++ does, in any context */
    GIVES(CUDA_ERROR_INVALID_HANDLE, cuStreamDestroy_v2(stream));
    OK(cuDevicePrimaryCtxRelease_v2(1));
    GIVES(CUDA_ERROR_CONTEXT_IS_DESTROYED, cuCtxSynchronize());
    OK(cuCtxPopCurrent_v2(&other));
    GIVES(CUDA_ERROR_INVALID_HANDLE, cuEventRecord(event, stream));
    OK(cuEventDestroy_v2(event));
    GIVES(CUDA_ERROR_INVALID_HANDLE, cuEventQuery(event));
}

static void a_dmabuf_maps_the_memory(void)
{
    int descriptor;
    start();
    CUdeviceptr base = map_two_pieces(CU_MEM_HANDLE_TYPE_NONE),
                starts[] = {memory, base + granule()};
    CHECK(!grant(base, 2 * granule(), 0));
    for (size_t i = 0; i < 2; i++) {
        CHECK(!get_dmabuf(&descriptor, starts[i], granule()));
        char *view = mmap(NULL, granule(), PROT_WRITE, MAP_SHARED, descriptor, 0);
        CHECK(view != MAP_FAILED);
        memset(view, 1, SMALL);
        CHECK(holds(starts[i], SMALL, 1));
    }
    CHECK(get_dmabuf(&descriptor, memory + SIZE / 2, SIZE / 2) == CUDA_ERROR_NOT_SUPPORTED);
    CHECK(get_dmabuf(&descriptor, base, 2 * granule()) == CUDA_ERROR_NOT_SUPPORTED);
}

static void counts_follow_what_exists(void)
{
    start();
    fill(memory, SMALL, 1);
    CUdeviceptr base = map_two_pieces(CU_MEM_HANDLE_TYPE_NONE);
    size_t mapped = 2 * granule();
    check_counts((struct cuda_double_counts){1, SMALL, SIZE, SIZE + mapped, 0, 1, 1, 1});
    OK(cuDevicePrimaryCtxRelease_v2(0));
    check_counts(
        (struct cuda_double_counts){.copies = 1, .copied_bytes = SMALL, .device_bytes = mapped});
    OK(cuMemUnmap(base, mapped));
    check_counts((struct cuda_double_counts){.copies = 1, .copied_bytes = SMALL});
}

static void a_call_can_be_made_to_fail(void)
{
    start();
    cuda.cuda_double_fail("cuEventQuery", CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuEventRecord(event, stream));
    GIVES(CUDA_ERROR_ILLEGAL_ADDRESS, cuEventQuery(event));
    GIVES(CUDA_ERROR_ILLEGAL_ADDRESS, cuEventQuery(event));
    cuda.cuda_double_fail("cuEventQuery", CUDA_SUCCESS);
    OK(cuEventQuery(event));
}

static void settings_take_abilities_away(void)
{
    CUipcMemHandle handle;
    CUdeviceptr more;
    int descriptor;
    setenv("CUDA_DOUBLE_DEVICES", "0", 1);
    GIVES(CUDA_ERROR_NO_DEVICE, cuInit(0));
    setenv("CUDA_DOUBLE_DEVICES", "1", 1);
    setenv("CUDA_DOUBLE_MEMORY", "0x400001", 1);
    setenv("CUDA_DOUBLE_RDMA", "0", 1);
    setenv("CUDA_DOUBLE_UVA", "0", 1);
    start();
    GIVES(CUDA_ERROR_INVALID_DEVICE, cuDevicePrimaryCtxRetain(&context, 1));
    GIVES(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc_v2(&more, 2));
    OK(cuMemAlloc_v2(&more, 1));
    CHECK(!device_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED));
    CHECK(!device_attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED));
    CHECK(get_dmabuf(&descriptor, memory, SIZE) == CUDA_ERROR_NOT_SUPPORTED);
    CHECK(!device_attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING));
    GIVES(CUDA_ERROR_NOT_SUPPORTED, cuIpcGetMemHandle(&handle, memory));
}

static void export_until_told(void)
{
    start();
    send_handle(memory);
    meet();
    OK(cuMemFree_v2(memory));
    OK(cuMemAlloc_v2(&memory, SIZE));
    meet();
    meet();
}

static void imports_end_with_their_context_and_handles_with_their_memory(void)
{
    pid_t partner = start_partner(export_until_told);
    CUdeviceptr base;
    start_on(1);
    CUipcMemHandle handle = receive_handle();
    open_handle(handle);
    open_handle(handle);
    check_counts((struct cuda_double_counts){0, 0, SIZE, SIZE, 2, 1, 1, 1});
    OK(cuDevicePrimaryCtxRelease_v2(1));
    check_counts((struct cuda_double_counts){0});
    meet();
    meet();
    start();
    GIVES(CUDA_ERROR_INVALID_HANDLE, cuIpcOpenMemHandle_v2(&base, handle, 0));
    meet();
    join(partner);
}

static void export_and_wait(void)
{
    char byte;
    start();
    send_handle(memory);
    CHECK(!read(partner_socket, &byte, 1));
}

static void without_peers_other_devices_are_out_of_reach(void)
{
    CUdeviceptr base;
    setenv("CUDA_DOUBLE_PEERS", "0", 1);
    pid_t partner = start_partner(export_and_wait);
    start_on(1);
    GIVES(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
          cuIpcOpenMemHandle_v2(&base, receive_handle(), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    base = map_two_pieces(CU_MEM_HANDLE_TYPE_NONE);
    CHECK(grant(base, granule(), 1) && !grant(base, granule(), 0));
    close(partner_socket);
    join(partner);
}

/* The rest must not return. */

static void reading_device_memory(void)
{
    start();
    (void)*(volatile char *)memory;
}

static void writing_virtual_memory(void)
{
    start();
    CUdeviceptr base = map_two_pieces(CU_MEM_HANDLE_TYPE_NONE);
    CHECK(!grant(base, granule(), 0));
    *(volatile char *)base = 1;
}

static void freeing_a_destination(void)
{
    start();
    OK(cuMemcpyHtoDAsync_v2(memory, pinned, 1, stream));
    OK(cuMemFree_v2(memory));
}

static void freeing_a_source(void)
{
    start();
    OK(cuMemcpyHtoDAsync_v2(memory, pinned, 1, stream));
    OK(cuMemFreeHost(pinned));
}

static void releasing_a_busy_context(void)
{
    start();
    OK(cuMemcpyHtoDAsync_v2(memory, pinned, 1, stream));
    OK(cuDevicePrimaryCtxRelease_v2(0));
}

static void unmapping_a_busy_piece(void)
{
    start();
    CUdeviceptr base = map_two_pieces(CU_MEM_HANDLE_TYPE_NONE);
    CHECK(!grant(base, 2 * granule(), 0));
    OK(cuMemcpyHtoDAsync_v2(base + granule() - 1, pinned, 2, stream));
    OK(cuMemUnmap(base + granule(), granule()));
}

static void closing_a_busy_import(void)
{
    start_partner(export_and_wait);
    start();
    CUdeviceptr base = open_handle(receive_handle());
    OK(cuMemcpyHtoDAsync_v2(base, pinned, 1, stream));
    OK(cuIpcCloseMemHandle(base));
}

static void import_and_wait(void)
{
    char byte;
    start();
    open_handle(receive_handle());
    meet();
    CHECK(!read(partner_socket, &byte, 1));
}

static void freeing_what_another_has_open(void)
{
    start_partner(import_and_wait);
    start();
    send_handle(memory);
    meet();
    OK(cuMemFree_v2(memory));
}

#endif
