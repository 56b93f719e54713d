/* What the cases of test_rules.c share. Each case has a process of its own, and starts before
 * cuInit. */
#ifndef AMXTEST_CUDA_TEST_SUPPORT_H
#define AMXTEST_CUDA_TEST_SUPPORT_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calls.h"

#define CHECK(condition)   \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(1)))
#define GIVES(error, call) expect(cuda.call, error, #call, __FILE__, __LINE__)
#define OK(call) expect(cuda.call, CUDA_SUCCESS, #call, __FILE__, __LINE__)
#define REFUSED(call) CHECK(cuda.call != CUDA_SUCCESS)

/* A real driver may serve smaller allocations from a shared block. */
enum { SIZE = 4 << 20, SMALL = 4096, SECONDS = 60 };

static CUcontext context;
static CUstream stream;
static CUevent event;
static CUdeviceptr memory;    /* SIZE bytes */
static unsigned char *pinned; /* as many */

static void expect(CUresult actual, CUresult expected, const char *call, const char *file, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: %s gave %u, not %u\n", file, line, call, actual, expected);
    _exit(1);
}

static void start_on(CUdevice device)
{
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxPushCurrent_v2(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuMemAlloc_v2(&memory, SIZE));
    OK(cuMemHostAlloc((void **)&pinned, SIZE, 0));
}

static void start(void)
{
    start_on(0);
}

/* Returns how many queries said "not yet". */
static unsigned await(CUevent awaited)
{
    unsigned refusals = 0;
    while (cuda.cuEventQuery(awaited) == CUDA_ERROR_NOT_READY)
        refusals++;
    OK(cuEventQuery(awaited));
    return refusals;
}

static bool all_are(const unsigned char *bytes, size_t size, int value)
{
    return bytes[0] == value && !memcmp(bytes, bytes + 1, size - 1);
}

/* These two use "stream", and so do not wait for the default stream. */

static void fill(CUdeviceptr address, size_t size, int value)
{
    OK(cuMemcpyHtoDAsync_v2(address, memset(pinned, value, size), size, stream));
    OK(cuStreamSynchronize(stream));
}

static bool holds(CUdeviceptr address, size_t size, int value)
{
    OK(cuMemcpyDtoHAsync_v2(memset(pinned, ~value, size), address, size, stream));
    OK(cuStreamSynchronize(stream));
    return all_are(pinned, size, value);
}

static unsigned pointer_attribute(CUpointer_attribute attribute, CUdeviceptr address)
{
    unsigned value = 0;
    OK(cuPointerGetAttributes(1, &attribute, (void *[]){&value}, address));
    return value;
}

static int device_attribute(CUdevice_attribute attribute)
{
    int value;
    OK(cuDeviceGetAttribute(&value, attribute, 0));
    return value;
}

static CUmemAllocationProp properties(CUmemAllocationHandleType types)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = types,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
}

static size_t granule(void)
{
    size_t size;
    CUmemAllocationProp wanted = properties(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    OK(cuMemGetAllocationGranularity(&size, &wanted, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    return size;
}

static CUresult grant(CUdeviceptr base, size_t size, CUdevice device)
{
    const CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cuda.cuMemSetAccess(base, size, &access, 1);
}

/* Reserves three granules and maps the first two, as a piece each. Gives no access. */
static CUdeviceptr map_two_pieces(CUmemAllocationHandleType types)
{
    CUdeviceptr base;
    CUmemAllocationProp wanted = properties(types);
    OK(cuMemAddressReserve(&base, 3 * granule(), 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        OK(cuMemCreate(&handle, granule(), &wanted, 0));
        OK(cuMemMap(base + i * granule(), granule(), 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    return base;
}

static void join(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
}

static int partner_socket;

/* A second process, forked before cuInit. */
static pid_t start_partner(void (*run)(void))
{
    int sockets[2];
    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
    pid_t child = fork();
    CHECK(child >= 0);
    partner_socket = sockets[!child];
    close(sockets[!!child]);
    if (!child) {
        alarm(SECONDS);
        run();
        exit(0);
    }
    return child;
}

static void tell(const void *message, size_t size)
{
    CHECK(write(partner_socket, message, size) == (ssize_t)size);
}

static void hear(void *message, size_t size)
{
    CHECK(read(partner_socket, message, size) == (ssize_t)size);
}

static void meet(void)
{
    char byte = 0;
    tell(&byte, 1);
    hear(&byte, 1);
}

/* Sends the descriptor, or with -1 receives one. */
static int pass_descriptor(int descriptor)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = "";
    char byte = 0;
    struct iovec part = {&byte, 1};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    if (descriptor < 0) {
        CHECK(recvmsg(partner_socket, &message, 0) == 1 && header->cmsg_type == SCM_RIGHTS);
        memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
        return descriptor;
    }
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    CHECK(sendmsg(partner_socket, &message, 0) == 1);
    return descriptor;
}

static void send_handle(CUdeviceptr address)
{
    CUipcMemHandle handle = {{0}};
    OK(cuIpcGetMemHandle(&handle, address));
    tell(&handle, sizeof handle);
}

static CUipcMemHandle receive_handle(void)
{
    CUipcMemHandle handle;
    hear(&handle, sizeof handle);
    return handle;
}

static CUdeviceptr open_handle(CUipcMemHandle handle)
{
    CUdeviceptr base;
    OK(cuIpcOpenMemHandle_v2(&base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    return base;
}

#endif
