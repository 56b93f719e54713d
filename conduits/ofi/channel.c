/* Making a channel: its endpoint and its buffers, all or none. */
#include "ofi.h"

#include <errno.h>

#include "gpu.h"
#include "util/sparse.h"

static size_t channel_bytes(void)
{
    return sizeof(struct pl_channel) + pl_job.size * sizeof(void *);
}

static size_t packet_bytes(void)
{
    return pl_round_up(offsetof(struct pl_ofi_packet, header) + pl_ofi.packet_size, PL_CACHE_LINE);
}

static size_t memory_bytes(void)
{
    return (PL_OFI_BUFFERS + pl_ofi.receives) * packet_bytes() +
           PL_OFI_TRANSFERS * sizeof(struct pl_ofi_transfer);
}

static void divide_memory(struct pl_channel *channel)
{
    char *next = channel->memory;
    for (unsigned i = 0; i < PL_OFI_BUFFERS + pl_ofi.receives; i++, next += packet_bytes()) {
        struct pl_ofi_work *work = (struct pl_ofi_work *)next;
        work->role = i < PL_OFI_BUFFERS ? PL_OFI_SEND : PL_OFI_RECEIVE;
        pl_queue_push(i < PL_OFI_BUFFERS ? &channel->free_packets : &channel->unposted,
                      &work->node);
    }
    for (unsigned i = 0; i < PL_OFI_TRANSFERS; i++) {
        struct pl_ofi_work *work = &((struct pl_ofi_transfer *)next)[i].work;
        work->role = PL_OFI_TRANSFER;
        pl_queue_push(&channel->free_transfers, &work->node);
    }
}

/* Without a descriptor to sleep on, the channel takes naps. */
static int open_completions(struct pl_channel *channel)
{
    struct fi_cq_attr wanted = {.size = PL_OFI_BUFFERS + PL_OFI_TRANSFERS + pl_ofi.receives,
                                .format = FI_CQ_FORMAT_MSG,
                                .wait_obj = FI_WAIT_FD};
    struct fi_cq_attr plain = {.size = wanted.size, .format = wanted.format};
    if (!pl_ofi.traits.naps &&
        fi_cq_open(pl_ofi.domain, &wanted, &channel->completions, NULL) == 0) {
        if (fi_control(&channel->completions->fid, FI_GETWAIT, &channel->alarm_fd) == 0)
            return 0;
        fi_close(&channel->completions->fid);
    }
    channel->completions = NULL;
    channel->alarm_fd = -1;
    return fi_cq_open(pl_ofi.domain, &plain, &channel->completions, NULL);
}

/* Returns null, or the name of the call that failed with that error. */
static const char *set_up(struct pl_channel *channel, int *error)
{
    struct fi_av_attr table = {.type = FI_AV_TABLE, .count = pl_job.size};
    size_t name_size = sizeof channel->name;
    if ((*error = fi_av_open(pl_ofi.domain, &table, &channel->addresses, NULL)))
        return "fi_av_open";
    if ((*error = open_completions(channel)))
        return "fi_cq_open";
    if ((*error = fi_endpoint(pl_ofi.domain, pl_ofi.info, &channel->endpoint, NULL)))
        return "fi_endpoint";
    if ((*error = fi_ep_bind(channel->endpoint, &channel->addresses->fid, 0)) ||
        (*error = fi_ep_bind(channel->endpoint, &channel->completions->fid, FI_TRANSMIT | FI_RECV)))
        return "fi_ep_bind";
    if (!channel->index)
        pl_ofi_prepare_for_gpus(channel->endpoint);
    if ((*error = fi_enable(channel->endpoint)))
        return "fi_enable";
    if ((*error = fi_getname(&channel->endpoint->fid, &channel->name, &name_size)))
        return "fi_getname";

    if (pl_ofi_pins()) {
        uint64_t access = pl_ofi.info->caps & (FI_SEND | FI_RECV | FI_READ | FI_WRITE);
        if ((*error = pl_ofi_register(channel, channel->memory, memory_bytes(), access,
                                      &channel->region)))
            return "fi_mr_reg";
        channel->descriptor = fi_mr_desc(channel->region);
    }
    divide_memory(channel);
    return (*error = pl_ofi_post_receives(channel)) ? "fi_recv" : NULL;
}

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

static void discard(struct pl_channel *channel)
{
    /* A region that is bound to the endpoint must go first, and one that it uses afterwards. */
    bool region_stays = CLOSE(channel->region);
    CLOSE(channel->endpoint);
    if (region_stays)
        CLOSE(channel->region);
    CLOSE(channel->completions);
    CLOSE(channel->addresses);
    pl_sparse_free(channel->memory, memory_bytes());
    pl_free_unshared(channel);
}

struct pl_channel *pl_ofi_create_channel(unsigned index, char why[PL_OFI_WHY_SIZE])
{
    struct pl_channel *channel = pl_alloc_unshared(channel_bytes());
    channel->index = index;
    channel->credits = pl_credit_pool(pl_ofi.receives, pl_job.size);
    channel->memory = pl_sparse_try_alloc(memory_bytes());
    int error = -FI_ENOMEM;
    const char *failed = channel->memory ? set_up(channel, &error) : "mmap";
    if (!failed) {
        pl_ofi.channels[index] = channel;
        return channel;
    }
    pl_ofi_explain(error, failed, why);
    discard(channel);
    return NULL;
}
