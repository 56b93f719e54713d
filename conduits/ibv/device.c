/* The device's resources: how large each may be, and what it means when one is refused. */
#include "ibv.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

static const char locked_remedy[] =
    "Set \"ulimit -l unlimited\" where the ranks start: memlock in /etc/security/limits.conf, "
    "LimitMEMLOCK for a batch system's daemon, or --ulimit memlock=-1 for a container.";

rlim_t pl_ibv_locked_limit(void)
{
    struct rlimit limit;
    if (prlimit(0, RLIMIT_MEMLOCK, NULL, &limit) != 0)
        return RLIM_INFINITY;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return prlimit(0, RLIMIT_MEMLOCK, &raised, NULL) == 0 ? limit.rlim_max : limit.rlim_cur;
}

/* The kernel answers EPERM where the limit is 0. */
static bool may_be_locked_limit(int error)
{
    return (error == ENOMEM || error == EPERM) && pl_ibv_locked_limit() != RLIM_INFINITY;
}

void pl_ibv_check(int error, const char *call)
{
    if (pl_likely(!error))
        return;
    /* An adapter's queues are locked memory too. */
    if (may_be_locked_limit(error))
        pl_fatal("%s failed on %s: %s. The queues and the %zu registered bytes may exceed the %ju "
                 "that ulimit -l allows. %s",
                 call, pl_ibv.port.device_name, strerror(error), pl_ibv.registered,
                 (uintmax_t)pl_ibv_locked_limit(), locked_remedy);
    pl_fatal("%s failed on %s: %s. The kernel's log (dmesg) may say why.", call,
             pl_ibv.port.device_name, strerror(error));
}

static void *created(void *resource, const char *call)
{
    if (!resource)
        pl_ibv_check(errno ? errno : EIO, call);
    return resource;
}

struct ibv_mr *pl_ibv_register(void *base, size_t size, unsigned access, char why[PL_IBV_WHY_SIZE])
{
    struct ibv_mr *region = ibv_reg_mr(pl_ibv.pd, base, size, access);
    int error = errno;
    if (region)
        pl_ibv.registered += size;
    else if (may_be_locked_limit(error))
        snprintf(why, PL_IBV_WHY_SIZE,
                 "%s needs %zu bytes of locked memory, besides its queues, and ulimit -l allows "
                 "%ju. %s",
                 pl_ibv.port.device_name, pl_ibv.registered + size,
                 (uintmax_t)pl_ibv_locked_limit(), locked_remedy);
    else
        snprintf(why, PL_IBV_WHY_SIZE, "%s cannot register %zu bytes at %p: %s. %s",
                 pl_ibv.port.device_name, size, base, strerror(error),
                 error == EFAULT ? "The memory must be writable, and not mapped from a disk."
                                 : "Ask for less, or see the kernel's log (dmesg).");
    return region;
}

void pl_ibv_deregister(struct ibv_mr *region)
{
    pl_ibv.registered -= region->length;
    pl_ibv_check(ibv_dereg_mr(region), "ibv_dereg_mr");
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
    pl_ibv.most.completions = completions;
    pl_ibv.most.receives = receives;
    pl_ibv.most.batch = PL_MIN(receives / 8, PL_IBV_BATCH);
    pl_ibv.most.greetings = PL_MIN(datagrams, PL_IBV_GREETINGS);
    pl_ibv.most.hello_receives = PL_MIN(datagrams, PL_IBV_HELLO_RECEIVES);
    pl_ibv.most.signals =
        completions - receives - pl_ibv.most.greetings - pl_ibv.most.hello_receives;
    pl_ibv.most.depth = 2 * PL_IBV_MAX_WINDOW;
    while (pl_ibv.most.depth > (unsigned)device->max_qp_wr)
        pl_ibv.most.depth /= 2;
}

static char *fill_pool(struct pl_ibv_pool *pool, char *memory, unsigned count, size_t size)
{
    for (pool->count = 0; pool->count < count; memory += size)
        pool->free[pool->count++] = memory;
    return memory;
}

static void make_buffers(void)
{
    size_t receive_bytes = (size_t)pl_ibv.most.receives * PL_IBV_SLOT_SIZE;
    size_t size = PL_IBV_CHUNKS * PL_IBV_CHUNK_SIZE + PL_IBV_SLOTS * PL_IBV_SLOT_SIZE +
                  receive_bytes + (PL_IBV_GREETINGS + PL_IBV_HELLO_RECEIVES) * PL_IBV_HELLO_SIZE;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        pl_fatal("cannot allocate %zu bytes for the ibv conduit's buffers: %s. Lower "
                 "PLENUM_IBV_RECEIVE_BUFFERS.",
                 size, strerror(errno));
    /* A child has no use for them, and fork would copy every registered page. */
    madvise(memory, size, MADV_DONTFORK);

    char why[PL_IBV_WHY_SIZE];
    struct ibv_mr *region = pl_ibv_register(memory, size, IBV_ACCESS_LOCAL_WRITE, why);
    if (!region)
        pl_fatal_once("the ibv conduit cannot register its buffers: %s", why);
    pl_ibv.lkey = region->lkey;
    memory = fill_pool(&pl_ibv.chunks, memory, PL_IBV_CHUNKS, PL_IBV_CHUNK_SIZE);
    pl_ibv.receive_buffers = fill_pool(&pl_ibv.slots, memory, PL_IBV_SLOTS, PL_IBV_SLOT_SIZE);
    pl_ibv.hello_buffers = pl_ibv.receive_buffers + receive_bytes;
}

static struct ibv_qp *try_qp(enum ibv_qp_type type)
{
    struct ibv_qp_init_attr wanted = {
        .qp_type = type, .send_cq = pl_ibv.cq, .recv_cq = pl_ibv.cq, .cap.max_send_sge = 1};
    if (type == IBV_QPT_RC) {
        wanted.srq = pl_ibv.srq;
        wanted.cap.max_send_wr = pl_ibv.most.depth;
        wanted.cap.max_inline_data = pl_ibv.most.inline_bytes;
    } else {
        wanted.cap.max_send_wr = pl_ibv.most.greetings;
        wanted.cap.max_recv_wr = pl_ibv.most.hello_receives;
        wanted.cap.max_recv_sge = 1;
    }
    return ibv_create_qp(pl_ibv.pd, &wanted);
}

/* No attribute tells how much inline data a device takes: one can only try. With mlx5's headers,
 * the first guess makes a request of 256 bytes. */
static void probe_inline_size(void)
{
    static const uint32_t guesses[] = {220, 128, 96, 64, 32, 0};
    struct ibv_qp *qp = NULL;
    for (size_t i = 0; !qp && i < PL_COUNT(guesses); i++) {
        pl_ibv.most.inline_bytes = guesses[i];
        qp = try_qp(IBV_QPT_RC);
    }
    pl_ibv_check(ibv_destroy_qp(created(qp, "ibv_create_qp")), "ibv_destroy_qp");
}

unsigned pl_ibv_remote_access(void)
{
    unsigned access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    if (pl_ibv.port.device.atomic_cap != IBV_ATOMIC_NONE)
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    return access;
}

struct ibv_qp *pl_ibv_create_qp(enum ibv_qp_type type)
{
    struct ibv_qp *qp = created(try_qp(type), "ibv_create_qp");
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
    struct ibv_context *context = pl_ibv.port.context;
    choose_sizes(&pl_ibv.port.device);
    pl_ibv.pd = created(ibv_alloc_pd(context), "ibv_alloc_pd");
    make_buffers();

    pl_ibv.channel = created(ibv_create_comp_channel(context), "ibv_create_comp_channel");
    int vector = (int)(pl_job.host.index % (unsigned)PL_MAX(context->num_comp_vectors, 1));
    pl_ibv.cq =
        created(ibv_create_cq(context, (int)pl_ibv.most.completions, NULL, pl_ibv.channel, vector),
                "ibv_create_cq");
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = pl_ibv.most.receives, .max_sge = 1}};
    pl_ibv.srq = created(ibv_create_srq(pl_ibv.pd, &shared), "ibv_create_srq");
    probe_inline_size();
}
