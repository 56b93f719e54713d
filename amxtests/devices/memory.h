/* What the tests of device memory share. They reach it through the driver, as a client's kernel
 * would, and leave no context current, so that Plenum has to find its own. */
#ifndef AMXTESTS_DEVICE_MEMORY_H
#define AMXTESTS_DEVICE_MEMORY_H

#include "../harness.h"
#include "../rigs/cuda/calls.h"

#include <plenum.h>

#define CHECK_CUDA(call) CHECK_EQ(cuda.call, CUDA_SUCCESS)

enum origin {
    ATTACHED,     /* host memory */
    PRIVATE,      /* host memory that no neighbour maps */
    ALLOCATED,    /* by Plenum */
    BORROWED,     /* from cuMemAlloc, deep inside the allocation */
    MAPPED,       /* from cuMemCreate, across two pieces */
    UNEXPORTABLE, /* from cuMemCreate, with no handle type */
    ORIGINS
};

struct memory {
    enum origin origin;
    int device; /* -1 for the host */
    gex_MK_t kind;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    char *base;
    CUdeviceptr allocation; /* the test's own */
    size_t piece_size;
};

static int device_count;

static inline void start_driver(void)
{
    CHECK(cuda_load());
    CHECK_CUDA(cuInit(0));
    CHECK_CUDA(cuDeviceGetCount(&device_count));
}

/* Only while a kind keeps the context alive. */
static inline void enter_device(int device)
{
    CUcontext context;
    CHECK_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CHECK_CUDA(cuCtxPushCurrent_v2(context));
}

static inline void leave_device(int device)
{
    CUcontext context;
    CHECK_CUDA(cuCtxPopCurrent_v2(&context));
    CHECK_CUDA(cuDevicePrimaryCtxRelease_v2(device));
    CHECK_CUDA(cuCtxGetCurrent(&context));
    CHECK_THAT(!context, "Plenum has left a context current");
}

static inline int try_kind(int device, gex_MK_t *kind_p)
{
    gex_MK_Create_args_t args = {.gex_class = GEX_MK_CLASS_CUDA_UVA,
                                 .gex_args.gex_class_cuda_uva.gex_CUdevice = device};
    return gex_MK_Create(kind_p, test.client, &args, 0);
}

static inline struct cuda_double_counts counts(void)
{
    struct cuda_double_counts now = {0};
    if (cuda.cuda_double_counts)
        cuda.cuda_double_counts(&now);
    return now;
}

/* Returns an address from which "size" bytes lie in both pieces. */
static inline char *map_two_pieces(struct memory *memory, size_t size)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = memory->origin == MAPPED ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                                                         : CU_MEM_HANDLE_TYPE_NONE,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = memory->device}};
    size_t unit;
    CHECK_CUDA(cuMemGetAllocationGranularity(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    size_t piece = memory->piece_size = (size + unit - 1) / unit * unit;
    CHECK_CUDA(cuMemAddressReserve(&memory->allocation, 2 * piece, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        CHECK_CUDA(cuMemCreate(&handle, piece, &properties, 0));
        CHECK_CUDA(cuMemMap(memory->allocation + i * piece, piece, 0, handle, 0));
        CHECK_CUDA(cuMemRelease(handle));
    }
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECK_CUDA(cuMemSetAccess(memory->allocation, 2 * piece, &access, 1));
    return (char *)memory->allocation + piece - size / 4 * 3;
}

/* Makes a kind and a segment, and binds that to the memory's endpoint, or to a new one. */
static inline void create_memory(struct memory *memory, enum origin origin, int device, size_t size)
{
    enum { DEPTH = 3 * 4096 + 24 };
    *memory = (struct memory){
        .origin = origin, .device = -1, .kind = GEX_MK_HOST, .endpoint = memory->endpoint};
    if (origin == ATTACHED) {
        memory->endpoint = test.ep;
        memory->base = test.base;
        return;
    }
    if (origin != PRIVATE) {
        memory->device = device % device_count;
        CHECK_OK(try_kind(memory->device, &memory->kind));
        enter_device(memory->device);
        if (origin == BORROWED) {
            CHECK_CUDA(cuMemAlloc_v2(&memory->allocation, DEPTH + size));
            memory->base = (char *)memory->allocation + DEPTH;
        } else if (origin != ALLOCATED) {
            memory->base = map_two_pieces(memory, size);
        }
        leave_device(memory->device);
    }
    CHECK_OK(
        gex_Segment_Create(&memory->segment, test.client, memory->base, size, memory->kind, 0));
    CHECK(!memory->base || gex_Segment_QueryAddr(memory->segment) == memory->base);
    CHECK(gex_Segment_QuerySize(memory->segment) >= size);
    memory->base = gex_Segment_QueryAddr(memory->segment);
    if (!memory->endpoint)
        CHECK_OK(gex_EP_Create(&memory->endpoint, test.client, GEX_EP_CAPABILITY_RMA, 0));
    CHECK_OK(gex_EP_BindSegment(memory->endpoint, memory->segment, 0));
}

static inline void publish_memory(struct memory *memory)
{
    CHECK_OK(gex_EP_PublishBoundSegment(test.tm, &memory->endpoint, 1, 0));
}

static inline void destroy_memory(const struct memory *memory)
{
    if (memory->segment)
        gex_Segment_Destroy(memory->segment, 0);
    if (memory->allocation) {
        enter_device(memory->device);
        if (memory->piece_size) {
            CHECK_CUDA(cuMemUnmap(memory->allocation, memory->piece_size));
            CHECK_CUDA(cuMemUnmap(memory->allocation + memory->piece_size, memory->piece_size));
            CHECK_CUDA(cuMemAddressFree(memory->allocation, 2 * memory->piece_size));
        } else {
            CHECK_CUDA(cuMemFree_v2(memory->allocation));
        }
        leave_device(memory->device);
    }
    gex_MK_Destroy(memory->kind, 0);
}

static inline gex_TM_t pair_of(const struct memory *local, const struct memory *remote)
{
    return gex_TM_Pair(local->endpoint, gex_EP_QueryIndex(remote->endpoint));
}

/* Where a rank has what is this memory here. */
static inline char *base_at(const struct memory *memory, gex_Rank_t rank)
{
    if (memory->origin == ATTACHED)
        return test_segment_of(rank);
    void *base, *mapped;
    CHECK_OK(gex_Segment_QueryBound(pair_of(memory, memory), rank, &base, &mapped, NULL));
    CHECK_THAT(memory->device < 0 || !mapped, "device memory is offered for loads and stores");
    return base;
}

/* These two use the default stream, which waits for none of Plenum's copies. */

static inline void fill_memory(const struct memory *memory, size_t offset, size_t size,
                               uint64_t seed)
{
    if (memory->device < 0) {
        test_fill(memory->base + offset, size, seed);
        return;
    }
    char *bytes = test_alloc(size);
    test_fill(bytes, size, seed);
    enter_device(memory->device);
    CHECK_CUDA(cuMemcpyHtoD_v2((CUdeviceptr)memory->base + offset, bytes, size));
    if (memory->piece_size) /* Plenum makes the copy synchronous for other memory */
        CHECK_CUDA(cuStreamSynchronize(NULL));
    leave_device(memory->device);
    free(bytes);
}

static inline void check_memory(const struct memory *memory, size_t offset, size_t size,
                                uint64_t seed)
{
    if (memory->device < 0) {
        CHECK_PATTERN(memory->base + offset, size, seed);
        return;
    }
    char *bytes = test_alloc(size);
    enter_device(memory->device);
    CHECK_CUDA(cuMemcpyDtoH_v2(bytes, (CUdeviceptr)memory->base + offset, size));
    leave_device(memory->device);
    CHECK_PATTERN(bytes, size, seed);
    free(bytes);
}

#endif
