/* Locked memory: registering it, and living within ulimit -l. */
#include "ibv.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

/* Estimates of what an adapter's driver locks for a channel's queues, and for each connection's. */
enum { CHANNEL_QUEUE_BYTES = 256 << 10, CONNECTION_QUEUE_BYTES = 64 << 10 };

const char pl_ibv_locked_remedy[] =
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
bool pl_ibv_may_be_locked_limit(int error)
{
    return (error == ENOMEM || error == EPERM) && pl_ibv_locked_limit() != RLIM_INFINITY;
}

struct ibv_mr *pl_ibv_register(void *base, size_t size, unsigned access, char why[PL_IBV_WHY_SIZE])
{
    struct ibv_mr *region = ibv_reg_mr(pl_ibv.pd, base, size, access);
    int error = errno;
    if (region)
        pl_ibv.registered += size;
    else if (pl_ibv_may_be_locked_limit(error))
        snprintf(why, PL_IBV_WHY_SIZE,
                 "%s needs %zu bytes of locked memory, besides its queues, and ulimit -l allows "
                 "%ju. %s",
                 pl_ibv.port.device_name, pl_ibv.registered + size,
                 (uintmax_t)pl_ibv_locked_limit(), pl_ibv_locked_remedy);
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

/* CAP_IPC_LOCK lifts the limit, but not from within a user namespace: so ask the kernel to lock
 * more than the limit, of pages that will never exist. */
static bool is_exempt_from(rlim_t limit)
{
    size_t size = limit + (1 << 20);
    void *memory = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    bool exempt = mlock2(memory, size, MLOCK_ONFAULT) == 0;
    munmap(memory, size);
    return exempt;
}

/* Segments come first. A channel opens when a peer asks, and cannot then be refused, so further
 * channels get only what the largest segments would leave. */
unsigned pl_ibv_budget_locked_memory(void)
{
    rlim_t limit = pl_ibv_locked_limit();
    /* With one neighbourhood, core uses no channel of the network. */
    if (limit == RLIM_INFINITY || pl_job.nbrhd.count == 1 || is_exempt_from(limit))
        return PL_MAX_CHANNELS;

    const char *source;
    size_t room = limit - PL_MIN(limit, pl_ibv_buffer_bytes());
    size_t queues = CHANNEL_QUEUE_BYTES + (size_t)pl_job.size * CONNECTION_QUEUE_BYTES;
    size_t spare = room - PL_MIN(room, queues + pl_share_max_host_total(&source));
    /* Most ranks of a large job connect to few others, so little is kept back for queues. */
    pl_share_limit_segment(room - PL_MIN(queues, room / 16),
                           "what is left of the locked memory limit, ulimit -l");
    return (unsigned)PL_MIN(1 + spare / (pl_ibv_buffer_bytes() + queues), PL_MAX_CHANNELS);
}
