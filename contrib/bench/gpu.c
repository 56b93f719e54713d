/* What a blocking put of 16 MiB to a neighbour's GPU costs, over the driver's bare copy. It needs
 * CUDA's header and driver, two ranks on one host, and a Plenum with --enable-kind-cuda-uva:
 *
 *   cc -O2 -o gpu gpu.c -I$CUDA_HOME/include $(pkg-config --cflags --libs gasnet-smp-seq) -lcuda
 *   plenum-run -n 2 ./gpu [GPU_OF_RANK_0 [GPU_OF_RANK_1]]
 *
 * Both use GPU 0 by default. The status is 1 if a target is missed or the data is wrong. */
#include "client.h"

#include <cuda.h>
#include <plenum.h>

enum { SIZE = 16 * MIB, WARM_UPS = 5, ROUNDS = 101 };
enum source { DEVICE, PAGEABLE, PINNED, SOURCES };

static const char *const source_names[SOURCES] = {"device", "pageable host", "pinned host"};
static const double targets[SOURCES] = {1.1, 1.25, 1.25};

static void *sources[SOURCES], *put_target;
static CUdeviceptr bare_target;
static CUstream stream;
static gex_EP_t host_ep, device_ep;

#define CUDA(call) check_cuda(call, #call)

static void check_cuda(CUresult result, const char *call)
{
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorName(result, &name);
    fprintf(stderr, "rank %u: %s: %s\n", (unsigned)me, call, name);
    gasnet_exit(1);
}

static void *open_segment(int gpu)
{
    gex_Client_t client = gex_TM_QueryClient(world);
    gex_MK_Create_args_t arguments = {.gex_class = GEX_MK_CLASS_CUDA_UVA,
                                      .gex_args.gex_class_cuda_uva = {gpu}};
    gex_MK_t kind;
    gex_Segment_t segment;
    CHECK(gex_MK_Create(&kind, client, &arguments, 0) == GASNET_OK);
    CHECK(gex_Segment_Create(&segment, client, NULL, SIZE, kind, 0) == GASNET_OK);
    CHECK(gex_EP_Create(&device_ep, client, GEX_EP_CAPABILITY_RMA, 0) == GASNET_OK);
    CHECK(gex_EP_BindSegment(device_ep, segment, 0) == GASNET_OK);
    CHECK(gex_EP_PublishBoundSegment(world, &device_ep, 1, 0) == GASNET_OK);
    return gex_Segment_QueryAddr(segment);
}

static gex_TM_t pair_for(enum source source)
{
    return gex_TM_Pair(source == DEVICE ? device_ep : host_ep, gex_EP_QueryIndex(device_ep));
}

/* The bare copy goes to the neighbour's memory too, so that both cross the same link. */
static void share_bare_target(int gpu)
{
    CUcontext context;
    CUipcMemHandle handle = {{0}};
    CUDA(cuInit(0));
    CUDA(cuDevicePrimaryCtxRetain(&context, gpu));
    CUDA(cuCtxSetCurrent(context));
    if (me == 1) {
        CUDA(cuMemAlloc(&bare_target, SIZE));
        CUDA(cuIpcGetMemHandle(&handle, bare_target));
    }
    gex_Event_Wait(gex_Coll_BroadcastNB(world, 1, &handle, &handle, sizeof handle, 0));
    if (me == 0)
        CUDA(cuIpcOpenMemHandle(&bare_target, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
}

static void prepare_rank_0(void)
{
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuMemHostAlloc(&sources[PINNED], SIZE, CU_MEMHOSTALLOC_PORTABLE));
    CHECK((sources[PAGEABLE] = malloc(SIZE)) != NULL);
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(pair_for(DEVICE), 1, &put_target, NULL, NULL, 0));
}

static double time_put(enum source source)
{
    double start = clock_ns(CLOCK_MONOTONIC);
    gex_RMA_PutBlocking(pair_for(source), 1, put_target, sources[source], SIZE, 0);
    return clock_ns(CLOCK_MONOTONIC) - start;
}

static double time_bare_copy(enum source source)
{
    double start = clock_ns(CLOCK_MONOTONIC);
    if (source == DEVICE)
        CUDA(cuMemcpyDtoDAsync(bare_target, (CUdeviceptr)sources[source], SIZE, stream));
    else
        CUDA(cuMemcpyHtoDAsync(bare_target, sources[source], SIZE, stream));
    CUDA(cuStreamSynchronize(stream));
    return clock_ns(CLOCK_MONOTONIC) - start;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times)
{
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

static int meets_target(enum source source)
{
    static uint32_t sent[SIZE / sizeof(uint32_t)], arrived[SIZE / sizeof(uint32_t)];
    for (uint32_t i = 0; i < SIZE / sizeof *sent; i++)
        sent[i] = i * SOURCES + source;
    if (source == DEVICE)
        gex_RMA_PutBlocking(pair_for(PAGEABLE), 0, sources[source], sent, SIZE, 0);
    else
        memcpy(sources[source], sent, SIZE);

    double put_times[ROUNDS], bare_times[ROUNDS];
    for (int round = -WARM_UPS; round < ROUNDS; round++) {
        put_times[round < 0 ? 0 : round] = time_put(source);
        bare_times[round < 0 ? 0 : round] = time_bare_copy(source);
    }
    gex_RMA_GetBlocking(pair_for(PAGEABLE), arrived, 1, put_target, SIZE, 0);
    CHECK(memcmp(arrived, sent, SIZE) == 0);

    const char *why;
    plenum_device_route(pair_for(source), 1, &why);
    double put = median(put_times), bare = median(bare_times);
    int is_met = put / bare <= targets[source];
    printf("from %-13s  put %8.1f us  bare copy %8.1f us  ratio %.3f  at most %.2f: %s%s%s\n",
           source_names[source], put / 1e3, bare / 1e3, put / bare, targets[source],
           is_met ? "met" : "MISSED", why ? "; staged: " : "", why ? why : "");
    return is_met;
}

int main(int argc, char **argv)
{
    gex_Client_t client;
    gex_Rank_t ranks_here;
    CHECK(gex_Client_Init(&client, &host_ep, &world, "GPU_BENCH", &argc, &argv, 0) == GASNET_OK);
    me = gex_TM_QueryRank(world);
    ranks = gex_TM_QuerySize(world);
    gex_System_QueryHostInfo(NULL, &ranks_here, NULL);
    CHECK(ranks == 2 && ranks_here == 2);
    int gpus[2] = {argc > 1 ? atoi(argv[1]) : 0, argc > 2 ? atoi(argv[2]) : 0}, missed = 0;
    sources[DEVICE] = open_segment(gpus[me]);
    share_bare_target(gpus[me]);
    if (me == 0) {
        prepare_rank_0();
        printf("16 MiB from GPU %d or the host to GPU %d, medians of %d alternating rounds\n",
               gpus[0], gpus[1], ROUNDS);
        for (enum source source = 0; source < SOURCES; source++)
            missed |= !meets_target(source);
        fflush(stdout);
        CUDA(cuIpcCloseMemHandle(bare_target));
    }
    missed = from_rank_0(missed) != 0;
    barrier();
    gasnet_exit(missed);
}
