/* Finding out whether the provider reaches a GPU's memory, registering that, and making sure that
 * a put has reached it. */
#include "gpu.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gasnet_config.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* FI_OPT_CUDA_API_PERMITTED, which headers before 1.18 lack. */
enum { CUDA_API_PERMITTED = FI_OPT_XPU_TRIGGER + 1 };

/* Under FI_MR_ENDPOINT, each further channel registers the memory when it first needs it. */
struct pl_ofi_gpu_region {
    struct pl_device_memory memory; /* with a dmabuf of its own, or none */
    struct fid_mr *of_channel[PL_MAX_CHANNELS];
};

static const char *reason_not_to_ask(void)
{
#ifdef GASNET_HAVE_MK_CLASS_CUDA_UVA
    if (!pl_setting_value(&pl_settings[PL_PLENUM_GPU_RDMA]))
        return "is not asked for device memory, since PLENUM_GPU_RDMA is off";
    if (pl_ofi.traits.over_ip || pl_ofi.traits.one_host || !(pl_ofi.info->caps & FI_RMA))
        return "has no RDMA";
    if (pl_job.nbrhd.count == 1)
        return "is not in use, since all ranks share memory";
    return dlopen("libcuda.so.1", RTLD_LAZY) ? NULL : "was opened without a CUDA driver";
#else
    return "is not asked for device memory by a build without kinds";
#endif
}

/* FI_HMEM is not free: a provider may then ask the driver about each buffer. */
bool pl_ofi_wants_gpus(void)
{
    pl_ofi.gpu_obstacle = reason_not_to_ask();
    return !pl_ofi.gpu_obstacle;
}

static bool takes_dmabuf(void)
{
#ifdef FI_MR_DMABUF
    return pl_ofi_library.version() >= FI_VERSION(1, 20);
#else
    return false;
#endif
}

uint32_t pl_ofi_gpu_version(void)
{
    return takes_dmabuf() ? FI_VERSION(1, 20) : FI_VERSION(1, 17);
}

/* Without CUDA, cxi still grants FI_HMEM, and takes a GPU's memory for the host's. This option then
 * fails, and otherwise changes nothing. The providers of 1.17 lack it, but refuse to register. */
static bool knows_cuda(struct fid_ep *endpoint)
{
    bool permitted = true;
    int error = fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, CUDA_API_PERMITTED, &permitted,
                          sizeof permitted);
    return !error || (error == -FI_ENOPROTOOPT && pl_ofi_library.version() < FI_VERSION(1, 18));
}

void pl_ofi_prepare_for_gpus(struct fid_ep *endpoint)
{
    if (pl_ofi.gpu_obstacle)
        return;
    if (!knows_cuda(endpoint))
        pl_ofi.gpu_obstacle = "does not confirm CUDA; use a libfabric that is built with it";
    /* verbs signals every request, so mlx5 would have the processor copy small reads into place. */
    else if (!strncmp(pl_ofi.info->fabric_attr->prov_name, "verbs", strlen("verbs")))
        setenv("MLX5_SCATTER_TO_CQE", "0", 1);
}

static int register_for(struct pl_channel *channel, const struct pl_device_memory *memory,
                        uint64_t access, struct fid_mr **region)
{
    struct iovec range = {memory->base, memory->size};
    struct fi_mr_attr wanted = {.mr_iov = &range,
                                .iov_count = 1,
                                .access = access,
                                .requested_key = pl_ofi_next_key(access),
                                .iface = FI_HMEM_CUDA,
                                .device.cuda = memory->device};
    uint64_t flags = 0;
#ifdef FI_MR_DMABUF
    struct fi_mr_dmabuf dmabuf = {.fd = memory->dmabuf,
                                  .offset = memory->dmabuf_offset,
                                  .len = memory->size,
                                  .base_addr = (char *)memory->base - memory->dmabuf_offset};
    if (memory->dmabuf >= 0) {
        wanted.dmabuf = &dmabuf;
        flags = FI_MR_DMABUF;
    }
#endif
    struct fid_mr *made;
    int error = fi_mr_regattr(pl_ofi.domain, &wanted, flags, &made);
    return error ? error : pl_ofi_enable_region(channel, made, region);
}

static void drop_dmabuf(struct pl_device_memory *memory)
{
    if (memory->dmabuf >= 0)
        close(memory->dmabuf);
    memory->dmabuf = -1;
}

bool pl_ofi_register_device_memory(const struct pl_device_memory *memory, struct pl_region *region,
                                   char *why, size_t why_size)
{
    const char *provider = pl_ofi.info->fabric_attr->prov_name;
    if (pl_ofi.gpu_obstacle) {
        snprintf(why, why_size, "libfabric's provider %s %s", provider, pl_ofi.gpu_obstacle);
        return false;
    }
    struct pl_device_memory kept = *memory;
    kept.dmabuf = takes_dmabuf() ? fcntl(memory->dmabuf, F_DUPFD_CLOEXEC, 0) : -1;
    struct fid_mr *made = NULL;
    int error = register_for(pl_ofi.channels[0], &kept, PL_OFI_SEGMENT_ACCESS, &made);
    if (error && kept.dmabuf >= 0) {
        drop_dmabuf(&kept);
        error = register_for(pl_ofi.channels[0], &kept, PL_OFI_SEGMENT_ACCESS, &made);
    }
    if (error) {
        snprintf(why, why_size, "libfabric's provider %s refuses it (%s); %s", provider,
                 pl_ofi_library.strerror(-error),
                 error == -FI_ENOMEM ? "segments must fit the free BAR1 space that nvidia-smi -q "
                                       "shows"
                                     : "it needs CUDA in libfabric, and NVIDIA's open driver or "
                                       "the module nvidia-peermem");
        return false;
    }
    struct pl_ofi_gpu_region *gpu = pl_calloc(1, sizeof *gpu);
    gpu->memory = kept;
    *region = pl_ofi_new_region(made, gpu);
    return true;
}

void pl_ofi_forget_gpu_region(struct pl_ofi_gpu_region *gpu)
{
    for (unsigned index = 1; index < PL_MAX_CHANNELS; index++)
        if (gpu->of_channel[index])
            pl_ofi_check(fi_close(&gpu->of_channel[index]->fid), "fi_close");
    drop_dmabuf(&gpu->memory);
    free(gpu);
}

void *pl_ofi_gpu_descriptor(struct pl_channel *channel, const struct pl_ofi_region *region)
{
    if (!channel->index || !(pl_ofi.mr_mode & FI_MR_ENDPOINT))
        return fi_mr_desc(region->registered);
    struct fid_mr **own = &region->gpu->of_channel[channel->index];
    if (!*own)
        pl_ofi_check(register_for(channel, &region->gpu->memory, FI_READ | FI_WRITE, own),
                     "fi_mr_regattr of a GPU's segment");
    return fi_mr_desc(*own);
}

/* FI_DELIVERY_COMPLETE does not promise that a device has the bytes, and verbs takes the adapter's
 * acknowledgement for it. A read cannot pass a write on the PCIe bus. */
void pl_ofi_confirm_puts(struct pl_channel *channel)
{
    struct pl_queue waiting = pl_queue_take(&channel->unconfirmed);
    for (struct pl_node *node; (node = pl_queue_pop(&waiting));) {
        struct pl_ofi_transfer *transfer = PL_ENTRY(node, struct pl_ofi_transfer, work.node);
        struct pl_ofi_peer *peer = transfer->work.peer;
        transfer->local = (struct iovec){transfer->words, 1};
        ssize_t error = fi_read(channel->endpoint, transfer->words, 1, channel->descriptor,
                                peer->region_address, transfer->last_byte, transfer->key,
                                &transfer->work.context);
        pl_ofi_note_use(channel, peer);
        if (error == -FI_EAGAIN) {
            pl_queue_push(&channel->unconfirmed, node);
        } else if (error) {
            pl_ofi_fail(channel, peer, (int)-error, NULL);
        } else {
            transfer->needs_confirming = false;
            peer->under_way++;
            peer->moving += transfer->local.iov_len;
        }
    }
}
