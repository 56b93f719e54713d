/* How large a rail's queues are to be, and how many its device has room for. */
#include "ibv.h"

enum {
    LEAST_RECEIVES = 8,
    LEAST_OWN_RECEIVES = 16, /* of a connection without a shared queue, if the device allows */
    LEAST_DEPTH = 8,         /* a page of entries: a shorter queue would pin as much */
};

/* An overrun would destroy the completion queue, so it has a place for every receive and every
 * signalled request that can be outstanding. */
bool pl_ibv_fit_sizes(struct pl_ibv_sizes *sizes)
{
    if (sizes->queues)
        sizes->receives = PL_MIN(sizes->receives, sizes->completions / 2 / sizes->queues);
    sizes->hello_sends = PL_MIN(sizes->hello_sends, sizes->completions / 8);
    sizes->hello_receives = PL_MIN(sizes->hello_receives, sizes->completions / 8);
    sizes->signals = sizes->completions - sizes->queues * sizes->receives - sizes->hello_sends -
                     sizes->hello_receives;
    sizes->batch = sizes->queues ? PL_MIN(sizes->receives / 8, PL_IBV_BATCH) : PL_IBV_BATCH;
    return (!sizes->queues || sizes->receives >= LEAST_RECEIVES) && sizes->hello_sends >= 2 &&
           sizes->hello_receives >= 2;
}

static struct pl_ibv_sizes buffers_of(const struct pl_ibv_rail *rail)
{
    const struct ibv_device_attr *device = &rail->port.device;
    if (rail != pl_ibv.rails)
        return (struct pl_ibv_sizes){.slots = 1};
    struct pl_ibv_sizes sizes = {.slots = PL_IBV_SLOTS, .chunks = PL_IBV_CHUNKS, .queues = 1};
    unsigned buffers = (unsigned)pl_ibv_setting(PL_IBV_RECEIVE_BUFFERS);
    if (rail->shares_receives) {
        sizes.receives = PL_MIN(buffers, (unsigned)device->max_srq_wr);
    } else {
        sizes.queues = pl_job.size;
        sizes.receives =
            PL_MIN(PL_MAX(buffers / pl_job.size, LEAST_OWN_RECEIVES), (unsigned)device->max_qp_wr);
    }
    return sizes;
}

/* Half of the memory is divided among all ranks. The rest gives the full depth to those that a
 * channel talks to first, which in most large jobs are all that it ever will. */
static void choose_depths(struct pl_ibv_rail *rail)
{
    uint32_t most = rail == pl_ibv.rails ? 2 * PL_CREDIT_MAX_WINDOW : LEAST_DEPTH;
    uint32_t depth =
        pl_ibv_power_of_two_within(PL_MIN((uint32_t)rail->port.device.max_qp_wr, most));
    uint64_t entries = (uint64_t)pl_ibv_setting(PL_IBV_QUEUE_MEMORY) / PL_IBV_SEND_ENTRY_BYTES;
    uint32_t lesser =
        pl_ibv_power_of_two_within(PL_MIN(PL_MAX(entries / 2 / pl_job.size, LEAST_DEPTH), depth));
    uint64_t left = entries - PL_MIN(entries / 2, (uint64_t)lesser * pl_job.size);
    rail->wanted.depth = depth;
    rail->wanted.lesser_depth = lesser;
    rail->wanted.deep_connections =
        lesser < depth ? PL_MIN(left / (depth - lesser), pl_job.size) : 0;
}

size_t pl_ibv_most_send_entries(const struct pl_ibv_rail *rail)
{
    size_t deep = rail->wanted.deep_connections;
    return deep * rail->wanted.depth + (pl_job.size - deep) * rail->wanted.lesser_depth;
}

void pl_ibv_choose_sizes(struct pl_ibv_rail *rail)
{
    const struct ibv_device_attr *device = &rail->port.device;
    rail->shares_receives = rail == pl_ibv.rails && device->max_srq > 0;
    struct pl_ibv_sizes *sizes = &rail->wanted.channel;
    *sizes = buffers_of(rail);
    sizes->completions =
        PL_MIN((unsigned)device->max_cqe, 2 * sizes->queues * sizes->receives + 1023);
    sizes->hello_sends = PL_MIN((unsigned)device->max_qp_wr, PL_IBV_HELLO_SENDS);
    sizes->hello_receives = PL_MIN((unsigned)device->max_qp_wr, PL_IBV_HELLO_RECEIVES);
    if (!pl_ibv_fit_sizes(sizes))
        pl_fatal_once("the queues of %s are too small: %d requests, %d receives and %d "
                      "completions, where 2, %d and %u are needed. Choose another device with "
                      "GASNET_IBV_PORTS.",
                      rail->port.device_name, device->max_qp_wr,
                      rail->shares_receives ? device->max_srq_wr : device->max_qp_wr,
                      device->max_cqe, LEAST_RECEIVES,
                      2 * LEAST_RECEIVES * PL_MAX(sizes->queues, 1));
    choose_depths(rail);
    /* Drivers round other counts, some up and some down. */
    rail->port.reads = pl_ibv_power_of_two_within(PL_MIN(device->max_qp_rd_atom, 16));
}

/* Channel 0 is never refused, since most ranks of a large job connect to few others. */
unsigned pl_ibv_budget_queue_pairs(void)
{
    const struct pl_ibv_port *first = &pl_ibv.rails[0].port;
    if (pl_job.nbrhd.count == 1 || first->device.max_qp <= 0)
        return PL_MAX_CHANNELS;
    /* The rails' devices are alike, and each serves at most all of the host's ranks. */
    unsigned ports = PL_MIN(pl_ibv.rail_count, first->device.phys_port_cnt);
    uint64_t each = (uint64_t)pl_job.host.size * ports * (pl_job.size + 1);
    return (unsigned)PL_MAX(PL_MIN((uint64_t)first->device.max_qp / each, PL_MAX_CHANNELS), 1);
}
