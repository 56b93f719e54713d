/* The device: how large its queues may be, and what it means when it refuses one. */
#include "ibv.h"

#include <errno.h>
#include <stdio.h>

void pl_ibv_explain(int error, const char *call, char why[PL_IBV_WHY_SIZE])
{
    /* An adapter's queues are locked memory too. */
    if (pl_ibv_may_be_locked_limit(error))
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
static void choose_sizes(const struct ibv_device_attr *device)
{
    unsigned wanted = (unsigned)pl_ibv_setting(PL_IBV_RECEIVE_BUFFERS);
    unsigned completions = PL_MIN((unsigned)device->max_cqe, 2 * wanted + 1023);
    unsigned datagrams = PL_MIN((unsigned)device->max_qp_wr, completions / 8);
    unsigned receives = PL_MIN(wanted, PL_MIN((unsigned)device->max_srq_wr, completions / 2));
    if (datagrams < 2 || receives < 8)
        pl_fatal_once("the queues of %s are too small: %d requests, %d shared receives and %d "
                      "completions, where 2, 8 and 16 are needed. Choose another device with "
                      "GASNET_IBV_PORTS.",
                      pl_ibv.port.device_name, device->max_qp_wr, device->max_srq_wr,
                      device->max_cqe);
    pl_ibv.max.completions = completions;
    pl_ibv.max.receives = receives;
    pl_ibv.max.batch = PL_MIN(receives / 8, PL_IBV_BATCH);
    pl_ibv.max.hello_sends = PL_MIN(datagrams, PL_IBV_HELLO_SENDS);
    pl_ibv.max.hello_receives = PL_MIN(datagrams, PL_IBV_HELLO_RECEIVES);
    pl_ibv.max.signals =
        completions - receives - pl_ibv.max.hello_sends - pl_ibv.max.hello_receives;
    pl_ibv.max.depth = 2 * PL_CREDIT_MAX_WINDOW;
    while (pl_ibv.max.depth > (unsigned)device->max_qp_wr)
        pl_ibv.max.depth /= 2;
}

static struct ibv_qp *try_qp(struct pl_channel *channel, enum ibv_qp_type type)
{
    struct ibv_qp_init_attr wanted = {
        .qp_type = type, .send_cq = channel->cq, .recv_cq = channel->cq, .cap.max_send_sge = 1};
    if (type == IBV_QPT_RC) {
        wanted.srq = channel->srq;
        wanted.cap.max_send_wr = pl_ibv.max.depth;
        wanted.cap.max_inline_data = pl_ibv.max.inline_bytes;
    } else {
        wanted.cap.max_send_wr = pl_ibv.max.hello_sends;
        wanted.cap.max_recv_wr = pl_ibv.max.hello_receives;
        wanted.cap.max_recv_sge = 1;
    }
    errno = EIO;
    return ibv_create_qp(pl_ibv.pd, &wanted);
}

/* No attribute tells how much inline data a device takes: one can only try. With mlx5's headers,
 * the first guess makes a request of 256 bytes. */
void pl_ibv_probe_inline_size(struct pl_channel *channel)
{
    static const uint32_t guesses[] = {220, 128, 96, 64, 32, 0};
    struct ibv_qp *qp = NULL;
    for (size_t i = 0; !qp && i < PL_COUNT(guesses); i++) {
        pl_ibv.max.inline_bytes = guesses[i];
        qp = try_qp(channel, IBV_QPT_RC);
    }
    if (!qp)
        fail(errno, "ibv_create_qp");
    pl_ibv_check(ibv_destroy_qp(qp), "ibv_destroy_qp");
}

unsigned pl_ibv_remote_access(void)
{
    unsigned access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    if (pl_ibv.port.device.atomic_cap != IBV_ATOMIC_NONE)
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    return access;
}

struct ibv_qp *pl_ibv_create_qp(struct pl_channel *channel, enum ibv_qp_type type)
{
    struct ibv_qp *qp = try_qp(channel, type);
    if (!qp)
        return NULL;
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
