/* Each rank sends a greeting from its GPU to the next rank's GPU, and reads what it has been sent.
 * Where there is no GPU, the same code runs on host memory. See docs/gpu.md.
 *
 *   cc gpu.c $(pkg-config --cflags --libs gasnet-smp-seq) && plenum-run -n 2 ./a.out */
#include <gasnet_coll.h>
#include <gasnet_mk.h>
#include <plenum.h>

#include <stdio.h>

enum { SIZE = 64 };

int main(int argc, char **argv)
{
    gex_Client_t client;
    gex_EP_t host, gpu;
    gex_TM_t team;
    gex_Client_Init(&client, &host, &team, "GPU", &argc, &argv, 0);
    gex_Rank_t rank = gex_TM_QueryRank(team), size = gex_TM_QuerySize(team);
    gex_Rank_t next = (rank + 1) % size;

    gex_MK_t kind;
    gex_MK_Create_args_t args = {.gex_class = GEX_MK_CLASS_CUDA_UVA,
                                 .gex_args.gex_class_cuda_uva.gex_CUdevice = 0};
    if (gex_MK_Create(&kind, client, &args, 0) != GASNET_OK) /* it has said why */
        kind = GEX_MK_HOST;

    /* In place of NULL, the address may be one from cudaMalloc. */
    gex_Segment_t segment;
    if (gex_Segment_Create(&segment, client, NULL, (size_t)2 * SIZE, kind, 0) != GASNET_OK)
        gasnet_exit(1);
    gex_EP_Create(&gpu, client, GEX_EP_CAPABILITY_RMA, 0);
    gex_EP_BindSegment(gpu, segment, 0);
    gex_EP_PublishBoundSegment(team, &gpu, 1, 0);

    /* A pair says which memory each side of a transfer has. */
    gex_TM_t host_and_gpu = gex_TM_Pair(host, gex_EP_QueryIndex(gpu));
    gex_TM_t gpu_and_gpu = gex_TM_Pair(gpu, gex_EP_QueryIndex(gpu));
    void *own = gex_Segment_QueryAddr(segment), *theirs;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(gpu_and_gpu, next, &theirs, NULL, NULL, 0));

    char text[SIZE] = "", expected[SIZE];
    snprintf(text, SIZE, "hello from rank %u", rank);
    gex_RMA_PutBlocking(host_and_gpu, rank, own, text, SIZE, 0);
    gex_RMA_PutBlocking(gpu_and_gpu, next, (char *)theirs + SIZE, own, SIZE, 0);
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    gex_RMA_GetBlocking(host_and_gpu, text, rank, (char *)own + SIZE, SIZE, 0);

    static const char *const routes[] = {[PLENUM_ROUTE_HOST] = "no GPU",
                                         [PLENUM_ROUTE_COPY] = "one device copy",
                                         [PLENUM_ROUTE_RDMA] = "RDMA",
                                         [PLENUM_ROUTE_STAGED] = "staging"};
    printf("rank %u heard \"%s\", and sent by %s\n", rank, text,
           routes[plenum_device_route(gpu_and_gpu, next, NULL)]);
    snprintf(expected, SIZE, "hello from rank %u", (rank + size - 1) % size);
    if (strcmp(text, expected) != 0)
        gasnet_exit(1);

    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    gasnet_exit(0);
}
