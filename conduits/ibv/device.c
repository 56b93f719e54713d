/* The device: how large its queues may be, and what it means when it refuses one. */
#include "ibv.h"

#include <errno.h>
#include <stdio.h>

void pl_ibv_explain(int error, const char *call, char why[PL_IBV_WHY_SIZE])
{
    if (error == PL_IBV_TOO_SMALL)
        snprintf(why, PL_IBV_WHY_SIZE,
                 "%s on %s has granted a queue that is too small to use. Choose another device "
                 "with GASNET_IBV_PORTS.",
                 call, pl_ibv.port.device_name);
    else if (pl_ibv_may_be_locked_limit(error)) /* an adapter's queues are locked memory too */
        snprintf(why, PL_IBV_WHY_SIZE,
                 "%s failed on %s: %s. The queues and the %zu registered bytes may exceed the %ju "
                 "that ulimit -l allows. %s",
                 call, pl_ibv.port.device_name, strerror(error), (size_t)pl_ibv.registered,
                 (uintmax_t)pl_ibv_locked_limit(), pl_ibv_locked_remedy);
    else
        snprintf(why, PL_IBV_WHY_SIZE, "%s failed on %s: %s. %s", call, pl_ibv.port.device_name,
                 strerror(error),
                 error == EMFILE ? "Raise ulimit -n." : "The kernel's log (dmesg) may say why.");
}

static _Noreturn PL_COLD void fail(int error, const char *call)
{
    char why[PL_IBV_WHY_SIZE];
    pl_ibv_explain(error, call, why);
    pl_fatal("%s", why);
}

void pl_ibv_check(int error, const char *call)
{
    if (pl_unlikely(error))
        fail(error, call);
}

/* An overrun would destroy the completion queue, so it has a place for every receive and every
 * signalled request that can be outstanding. */
bool pl_ibv_fit_sizes(struct pl_ibv_sizes *sizes)
{
    sizes->receives = PL_MIN(sizes->receives, sizes->completions / 2);
    sizes->hello_sends = PL_MIN(sizes->hello_sends, sizes->completions / 8);
    sizes->hello_receives = PL_MIN(sizes->hello_receives, sizes->completions / 8);
    sizes->signals =
        sizes->completions - sizes->receives - sizes->hello_sends - sizes->hello_receives;
    sizes->batch = PL_MIN(sizes->receives / 8, PL_IBV_BATCH);
    return sizes->receives >= 8 && sizes->hello_sends >= 2 && sizes->hello_receives >= 2;
}

static void choose_sizes(const struct ibv_device_attr *device)
{
    unsigned buffers = (unsigned)pl_ibv_setting(PL_IBV_RECEIVE_BUFFERS);
    unsigned requests = (unsigned)device->max_qp_wr;
    pl_ibv.wanted.channel =
        (struct pl_ibv_sizes){.completions = PL_MIN((unsigned)device->max_cqe, 2 * buffers + 1023),
                              .receives = PL_MIN((unsigned)device->max_srq_wr, buffers),
                              .hello_sends = PL_MIN(requests, PL_IBV_HELLO_SENDS),
                              .hello_receives = PL_MIN(requests, PL_IBV_HELLO_RECEIVES)};
    if (!pl_ibv_fit_sizes(&pl_ibv.wanted.channel))
        pl_fatal_once("the queues of %s are too small: %d requests, %d shared receives and %d "
                      "completions, where 2, 8 and 16 are needed. Choose another device with "
                      "GASNET_IBV_PORTS.",
                      pl_ibv.port.device_name, device->max_qp_wr, device->max_srq_wr,
                      device->max_cqe);
    pl_ibv.wanted.depth = pl_ibv_power_of_two_within(PL_MIN(requests, 2 * PL_CREDIT_MAX_WINDOW));
    /* Drivers round other counts, some up and some down. */
    pl_ibv.port.reads = pl_ibv_power_of_two_within(PL_MIN(device->max_qp_rd_atom, 16));
}

static struct ibv_qp_cap wanted_capacity(const struct pl_channel *channel, enum ibv_qp_type type)
{
    if (type == IBV_QPT_RC)
        return (struct ibv_qp_cap){.max_send_wr = pl_ibv.wanted.depth,
                                   .max_send_sge = 1,
                                   .max_inline_data = pl_ibv.wanted.inline_bytes};
    return (struct ibv_qp_cap){.max_send_wr = channel->max.hello_sends,
                               .max_recv_wr = channel->max.hello_receives,
                               .max_send_sge = 1,
                               .max_recv_sge = 1};
}

/* Omni-Path's drivers, for one, succeed without the inline data that was asked for. */
static bool lower_to_grant(struct ibv_qp_cap *cap, const struct ibv_qp_cap *grant)
{
    bool usable = grant->max_send_sge >= cap->max_send_sge &&
                  grant->max_recv_sge >= cap->max_recv_sge && grant->max_send_wr >= 2 &&
                  grant->max_recv_wr >= PL_MIN(cap->max_recv_wr, 2);
    cap->max_send_wr = PL_MIN(cap->max_send_wr, grant->max_send_wr);
    cap->max_recv_wr = PL_MIN(cap->max_recv_wr, grant->max_recv_wr);
    cap->max_inline_data = PL_MIN(cap->max_inline_data, grant->max_inline_data);
    return usable;
}

unsigned pl_ibv_remote_access(void)
{
    unsigned access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    if (pl_ibv.port.device.atomic_cap != IBV_ATOMIC_NONE)
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    return access;
}

struct ibv_qp *pl_ibv_create_qp(struct pl_channel *channel, enum ibv_qp_type type,
                                struct ibv_qp_cap *granted)
{
    *granted = wanted_capacity(channel, type);
    struct ibv_qp_init_attr request = {.qp_type = type,
                                       .send_cq = channel->cq,
                                       .recv_cq = channel->cq,
                                       .srq = type == IBV_QPT_RC ? channel->srq : NULL,
                                       .cap = *granted};
    errno = EIO;
    struct ibv_qp *qp = ibv_create_qp(pl_ibv.pd, &request);
    if (!qp)
        return NULL;
    if (!lower_to_grant(granted, &request.cap)) {
        pl_ibv_check(ibv_destroy_qp(qp), "ibv_destroy_qp");
        errno = PL_IBV_TOO_SMALL;
        return NULL;
    }
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .pkey_index = pl_ibv.port.pkey_index,
                                  .port_num = pl_ibv.port.number,
                                  .qkey = pl_ibv_queue_key(),
                                  .qp_access_flags = pl_ibv_remote_access()};
    int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
               (type == IBV_QPT_RC ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    pl_ibv_check(ibv_modify_qp(qp, &initial, mask), "ibv_modify_qp");
    return qp;
}

/* Since Linux 5.9 fork copies registered pages. Before, they must be kept from the child, or the
 * parent's next store would part it from the pages that the adapter uses. Returns which holds. */
static bool fork_copies_registered_pages(void)
{
    if (CAN_ASK_ABOUT_FORK && ibv_is_fork_initialized() == IBV_FORK_UNNEEDED)
        return true;
    int error = ibv_fork_init();
    if (error && pl_job.rank == 0)
        pl_warn("ibv_fork_init failed: %s. On this kernel fork may then corrupt transfers. "
                "RDMAV_FORK_SAFE=1 takes effect before another library uses the adapter.",
                strerror(error));
    return false;
}

void pl_ibv_open_device(void)
{
    bool unlimited = pl_ibv_locked_limit() == RLIM_INFINITY;
    /* Otherwise a transfer might hide the client's heap from a child, or use up the locked memory
     * that a connection needs. */
    pl_ibv.may_pin = fork_copies_registered_pages() && unlimited;

    pl_ibv_choose_port(&pl_ibv.port);
    choose_sizes(&pl_ibv.port.device);
    errno = EIO;
    pl_ibv.pd = ibv_alloc_pd(pl_ibv.port.context);
    if (!pl_ibv.pd)
        fail(errno, "ibv_alloc_pd");
}
