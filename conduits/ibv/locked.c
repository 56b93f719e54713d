/* Locked memory: registering it, and living within ulimit -l. */
#include "ibv.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Estimates of what an adapter's driver locks. An entry counts twice, as queues are rounded up. */
enum {
    COMPLETION_BYTES = 2 * 64,
    RECEIVE_BYTES = 2 * 32,
    QUEUE_PAIR_BYTES = 64 << 10,
};

/* Enough for the trees of a large job's collectives, which attaching a segment uses. */
enum { LEAST_PEERS = 16 };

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
    if (region == pl_ibv.on_demand)
        pl_ibv.on_demand = NULL;
    else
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

/* By the kernel's account, which includes what another library, such as MPI, has pinned. */
static size_t pinned_bytes(void)
{
    static const char name[] = "VmPin:";
    size_t kib = 0;
    FILE *status = fopen("/proc/thread-self/status", "re");
    if (!status)
        return 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, name, strlen(name)) == 0)
            kib = strtoull(line + strlen(name), NULL, 10);
    fclose(status);
    return kib << 10;
}

static size_t less(size_t bytes, size_t taken)
{
    return bytes - PL_MIN(bytes, taken);
}

/* Segments come first. A channel opens when a peer asks, and cannot then be refused, so further
 * channels get only what the largest segments would leave; or half, if only created ones pin. */
unsigned pl_ibv_budget_locked_memory(void)
{
    if (pl_ibv.port.device.max_mr_size)
        pl_share_limit_segment(PL_MIN(pl_ibv.port.device.max_mr_size, SIZE_MAX),
                               "the largest region that the adapter registers");
    rlim_t limit = pl_ibv_locked_limit();
    /* With one neighbourhood, core uses no channel of the network. */
    if (limit == RLIM_INFINITY || pl_job.nbrhd.count == 1 || is_exempt_from(limit))
        return PL_MAX_CHANNELS;

    const struct pl_ibv_sizes *sizes = &pl_ibv.wanted.channel;
    size_t channel = pl_ibv_buffer_bytes() + (size_t)sizes->completions * COMPLETION_BYTES +
                     (size_t)sizes->receives * RECEIVE_BYTES + QUEUE_PAIR_BYTES;
    size_t pinned = pinned_bytes(), room = less(limit, PL_MAX(pinned, channel));
    size_t all_peers = (size_t)pl_job.size * QUEUE_PAIR_BYTES;
    size_t segments = pl_attaching_pins ? pl_share_max_host_total(NULL) : room / 2;
    size_t spare = less(less(room, all_peers), segments);

    /* Most ranks of a large job connect to few others, so not all peers have their room kept. */
    size_t kept = PL_MIN(all_peers, PL_MAX(room / 16, LEAST_PEERS * QUEUE_PAIR_BYTES));
    pl_share_limit_segment(less(room, kept), "what is left of the locked memory limit, ulimit -l");
    return (unsigned)PL_MIN(1 + spare / (channel + all_peers), PL_MAX_CHANNELS);
}
