/* Registering a GPU's memory, and making sure that a put has reached it. */
#include "gpu.h"

#include <errno.h>
#include <stdio.h>

/* Never relaxed, since a read must push the writes before it. */
enum { ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };

/* If it fails, "cause" says why. */
static struct ibv_mr *register_dmabuf(const struct pl_device_memory *memory, const char **cause)
{
#ifdef HAVE_IBV_REG_DMABUF_MR
    *cause = "the GPU's driver gives none";
    if (memory->dmabuf < 0)
        return NULL;
    struct ibv_mr *registered =
        ibv_reg_dmabuf_mr(pl_ibv.rails[0].pd, memory->dmabuf_offset, memory->size,
                          (uintptr_t)memory->base, memory->dmabuf, ACCESS);
    if (!registered)
        *cause = strerror(errno);
    return registered;
#else
    (void)memory;
    *cause = "Plenum was built with rdma-core before 34";
    return NULL;
#endif
}

/* Neither way counts against ulimit -l. */
bool pl_ibv_register_device_memory(const struct pl_device_memory *memory, struct pl_region *region,
                                   char *why, size_t why_size)
{
    const char *cause;
    errno = 0;
    struct ibv_mr *registered = register_dmabuf(memory, &cause);
    bool lacks_room = errno == ENOMEM;
    if (!registered)
        registered = ibv_reg_mr(pl_ibv.rails[0].pd, memory->base, memory->size, ACCESS);
    if (!registered) {
        int error = errno;
        snprintf(why, why_size, "%s takes neither a dmabuf (%s) nor peer memory (%s); %s",
                 pl_ibv.rails[0].port.device_name, cause, strerror(error),
                 lacks_room || error == ENOMEM
                     ? "segments must fit the free BAR1 space that nvidia-smi -q shows"
                     : "GPUDirect needs NVIDIA's open driver or the module nvidia-peermem");
        return false;
    }
    struct pl_ibv_region *own = pl_malloc(sizeof *own);
    *own = (struct pl_ibv_region){.lkeys = {registered->lkey}, .registered = {registered}};
    *region = (struct pl_region){.key = registered->rkey, .handle = own};
    return true;
}

/* The write may be bounced, and signalled. */
bool pl_ibv_has_room_to_confirm(const struct pl_channel *channel,
                                const struct pl_ibv_connection *connection)
{
    return connection->posted - connection->retired + 2 <= connection->room &&
           channel->signalled + 2 <= channel->max.signals && channel->slots.count >= 2;
}

/* An adapter acknowledges a write that is still on the PCIe bus. A read cannot pass it there. */
void pl_ibv_confirm_write(struct pl_channel *channel, struct pl_ibv_connection *connection,
                          uint64_t last_byte, uint32_t rkey, const struct pl_ibv_work *end)
{
    struct pl_ibv_work work = {.pool = &channel->slots,
                               .buffer = pl_ibv_take(&channel->slots),
                               .reported = true,
                               .cookie = end->cookie,
                               .pinned = end->pinned};
    struct ibv_sge byte = {(uintptr_t)work.buffer, 1, channel->lkey};
    struct ibv_send_wr *request = pl_ibv_add(channel, connection, IBV_WR_RDMA_READ, byte, &work);
    request->wr.rdma.remote_addr = last_byte;
    request->wr.rdma.rkey = rkey;
}
