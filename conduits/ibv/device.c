/* A rail's device: opening it, making queue pairs, and what it means when it refuses. */
#include "ibv.h"

#include <errno.h>
#include <stdio.h>

/* No error tells that max_qp is reached. A host's ranks share it, and this one knows only its own
 * count, so it takes the others' to be within a factor of two. */
static bool may_lack_queue_pairs(const struct pl_ibv_rail *rail, int error, const char *call)
{
    uint64_t by_host = (uint64_t)(rail->queue_pairs + 1) * pl_job.host.size;
    return strcmp(call, "ibv_create_qp") == 0 && rail->port.device.max_qp > 0 &&
           2 * by_host > (uint64_t)rail->port.device.max_qp &&
           (error == ENOMEM || error == ENOSPC || error == EINVAL || error == EBUSY);
}

void pl_ibv_explain(const struct pl_ibv_rail *rail, int error, const char *call,
                    char why[PL_IBV_WHY_SIZE])
{
    const char *device = rail->port.device_name;
    bool locked = pl_may_be_locked_limit(error); /* an adapter's queues are locked memory too */
    if (error == PL_IBV_TOO_SMALL)
        snprintf(why, PL_IBV_WHY_SIZE,
                 "%s on %s has granted a queue that is too small to use. Choose another device "
                 "with GASNET_IBV_PORTS.",
                 call, device);
    else if (may_lack_queue_pairs(rail, error, call))
        snprintf(why, PL_IBV_WHY_SIZE,
                 "%s failed on %s: %s. The device has %d queue pairs (max_qp) for the %u ranks of "
                 "this host, and "
                 "this rank holds %u: one for each peer, worker and rail. Start fewer ranks on a "
                 "host, or lower "
                 "PLENUM_WORKERS or PLENUM_IBV_RAILS.%s",
                 call, device, strerror(error), rail->port.device.max_qp, pl_job.host.size,
                 (unsigned)rail->queue_pairs, locked ? " Or else ulimit -l is too low." : "");
    else if (locked)
        snprintf(why, PL_IBV_WHY_SIZE,
                 "%s failed on %s: %s. The queues and the %zu registered bytes may exceed the %ju "
                 "that ulimit -l allows. %s",
                 call, device, strerror(error), (size_t)pl_ibv.registered,
                 (uintmax_t)pl_locked_limit(), PL_LOCKED_REMEDY);
    else
        snprintf(why, PL_IBV_WHY_SIZE, "%s failed on %s: %s. %s", call, device, strerror(error),
                 error == EMFILE ? "Raise ulimit -n." : "The kernel's log (dmesg) may say why.");
}

void pl_ibv_fail(const struct pl_ibv_rail *rail, int error, const char *call)
{
    char why[PL_IBV_WHY_SIZE];
    pl_ibv_explain(rail, error, call, why);
    pl_fatal("%s", why);
}

static struct ibv_qp_cap wanted_capacity(const struct pl_channel *channel, enum ibv_qp_type type)
{
    const struct pl_ibv_rail *rail = channel->rail;
    if (type != IBV_QPT_RC)
        return (struct ibv_qp_cap){.max_send_wr = channel->max.hello_sends,
                                   .max_recv_wr = channel->max.hello_receives,
                                   .max_send_sge = 1,
                                   .max_recv_sge = 1};
    bool deep = channel->counts.connections < rail->wanted.deep_connections;
    /* A twin receives nothing, but not every driver takes a queue of no entries. */
    return (struct ibv_qp_cap){.max_send_wr = deep ? rail->wanted.depth : rail->wanted.lesser_depth,
                               .max_recv_wr = channel->srq ? 0 : PL_MAX(channel->max.receives, 1),
                               .max_send_sge = 1,
                               .max_recv_sge = !channel->srq,
                               .max_inline_data = rail->wanted.inline_bytes};
}

/* Omni-Path's drivers, for one, succeed without the inline data that was asked for. */
static bool lower_to_grant(struct ibv_qp_cap *cap, const struct ibv_qp_cap *grant,
                           enum ibv_qp_type type)
{
    uint32_t least_receives = type == IBV_QPT_RC ? cap->max_recv_wr : 2;
    bool usable = grant->max_send_sge >= cap->max_send_sge &&
                  grant->max_recv_sge >= cap->max_recv_sge && grant->max_send_wr >= 2 &&
                  grant->max_recv_wr >= least_receives;
    cap->max_send_wr = PL_MIN(cap->max_send_wr, grant->max_send_wr);
    cap->max_recv_wr = PL_MIN(cap->max_recv_wr, grant->max_recv_wr);
    cap->max_inline_data = PL_MIN(cap->max_inline_data, grant->max_inline_data);
    return usable;
}

unsigned pl_ibv_remote_access(const struct pl_ibv_rail *rail)
{
    unsigned access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    /* Two adapters' atomics would not exclude each other. */
    if (rail == pl_ibv.rails && rail->port.device.atomic_cap != IBV_ATOMIC_NONE)
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    return access;
}

struct ibv_qp *pl_ibv_create_qp(struct pl_channel *channel, enum ibv_qp_type type,
                                struct ibv_qp_cap *granted)
{
    struct pl_ibv_rail *rail = channel->rail;
    *granted = wanted_capacity(channel, type);
    /* Never sq_sig_all: mlx5 would then put a small read in its completion, and have the processor
     * copy it to the destination, which may be a GPU's memory. */
    struct ibv_qp_init_attr request = {.qp_type = type,
                                       .send_cq = channel->cq,
                                       .recv_cq = channel->cq,
                                       .srq = type == IBV_QPT_RC ? channel->srq : NULL,
                                       .cap = *granted};
    errno = EIO;
    struct ibv_qp *qp = ibv_create_qp(rail->pd, &request);
    if (!qp)
        return NULL;
    rail->queue_pairs++;
    if (!lower_to_grant(granted, &request.cap, type)) {
        pl_ibv_destroy_qp(rail, qp);
        errno = PL_IBV_TOO_SMALL;
        return NULL;
    }
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .pkey_index = rail->port.pkey_index,
                                  .port_num = rail->port.number,
                                  .qkey = pl_ibv_queue_key(),
                                  .qp_access_flags = pl_ibv_remote_access(rail)};
    int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
               (type == IBV_QPT_RC ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    pl_ibv_check(rail, ibv_modify_qp(qp, &initial, mask), "ibv_modify_qp");
    return qp;
}

void pl_ibv_destroy_qp(struct pl_ibv_rail *rail, struct ibv_qp *qp)
{
    pl_ibv_check(rail, ibv_destroy_qp(qp), "ibv_destroy_qp");
    rail->queue_pairs--;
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

void pl_ibv_open_rails(void)
{
    bool unlimited = pl_locked_limit() == RLIM_INFINITY;
    /* Otherwise a transfer might hide the client's heap from a child, or use up the locked memory
     * that a connection needs. */
    pl_ibv.may_pin = fork_copies_registered_pages() && unlimited;

    pl_ibv_choose_rails();
    for (struct pl_ibv_rail *rail = pl_ibv.rails; rail < pl_ibv.rails + pl_ibv.rail_count; rail++) {
        pl_ibv_choose_sizes(rail);
        errno = EIO;
        rail->pd = ibv_alloc_pd(rail->port.context);
        if (!rail->pd)
            pl_ibv_fail(rail, errno, "ibv_alloc_pd");
    }
}
