/* Locked memory: registering it, and living within ulimit -l. */
#include "ibv.h"

#include <errno.h>
#include <stdio.h>

/* Estimates of what an adapter's driver locks. An entry counts twice, as queues are rounded up. */
enum {
    COMPLETION_BYTES = 2 * 64,
    RECEIVE_BYTES = 2 * 32,
    HELLO_QUEUE_BYTES = 64 << 10,
};

/* Enough for the trees of a large job's collectives, which attaching a segment uses. */
enum { LEAST_PEERS = 16 };

struct ibv_mr *pl_ibv_register(const struct pl_ibv_rail *rail, void *base, size_t size,
                               unsigned access, char why[PL_IBV_WHY_SIZE])
{
    struct ibv_mr *region = ibv_reg_mr(rail->pd, base, size, access);
    int error = errno;
    if (region)
        pl_ibv.registered += size;
    else if (pl_may_be_locked_limit(error))
        snprintf(why, PL_IBV_WHY_SIZE,
                 "%s needs %zu bytes of locked memory, besides its queues, and ulimit -l allows "
                 "%ju. %s",
                 rail->port.device_name, pl_ibv.registered + size, (uintmax_t)pl_locked_limit(),
                 PL_LOCKED_REMEDY);
    else
        snprintf(why, PL_IBV_WHY_SIZE, "%s cannot register %zu bytes at %p: %s. %s",
                 rail->port.device_name, size, base, strerror(error),
                 error == EFAULT ? "The memory must be writable, and not mapped from a disk."
                                 : "Ask for less, or see the kernel's log (dmesg).");
    return region;
}

void pl_ibv_deregister(const struct pl_ibv_rail *rail, struct ibv_mr *region)
{
    pl_ibv.registered -= region->length;
    pl_ibv_check(rail, ibv_dereg_mr(region), "ibv_dereg_mr");
}

static size_t less(size_t bytes, size_t taken)
{
    return bytes - PL_MIN(bytes, taken);
}

/* What a channel locks, on all rails together. */
struct cost {
    size_t channel;   /* when it opens */
    size_t peer;      /* at most, for one connection */
    size_t all_peers; /* for a connection to every rank */
};

static struct cost cost_of_channel(void)
{
    struct cost cost = {0};
    for (struct pl_ibv_rail *rail = pl_ibv.rails; rail < pl_ibv.rails + pl_ibv.rail_count; rail++) {
        const struct pl_ibv_sizes *sizes = &rail->wanted.channel;
        size_t queue = (size_t)sizes->receives * RECEIVE_BYTES;
        size_t own_receives =
            rail->shares_receives
                ? 0
                : pl_round_up(queue + 1, 4096) + (size_t)sizes->receives * PL_IBV_SLOT_SIZE;
        cost.channel += pl_ibv_buffer_bytes(rail) + (size_t)sizes->completions * COMPLETION_BYTES +
                        (rail->shares_receives ? queue : 0) + HELLO_QUEUE_BYTES;
        cost.peer += (size_t)rail->wanted.depth * PL_IBV_SEND_ENTRY_BYTES + own_receives;
        cost.all_peers +=
            pl_ibv_most_send_entries(rail) * PL_IBV_SEND_ENTRY_BYTES + pl_job.size * own_receives;
    }
    return cost;
}

/* Segments come first. A channel opens when a peer asks, and cannot then be refused, so further
 * channels get only what the largest segments would leave; or half, if only created ones pin. */
unsigned pl_ibv_budget_locked_memory(void)
{
    for (struct pl_ibv_rail *rail = pl_ibv.rails; rail < pl_ibv.rails + pl_ibv.rail_count; rail++)
        if (rail->port.device.max_mr_size)
            pl_share_limit_segment(PL_MIN(rail->port.device.max_mr_size, SIZE_MAX),
                                   "the largest region that the adapter registers");
    /* With one neighbourhood, core uses no channel of the network. */
    if (pl_job.nbrhd.count == 1 || !pl_locked_limit_applies())
        return PL_MAX_CHANNELS;

    /* The kernel counts a segment once for each rail that registers it. */
    unsigned rails = PL_MAX(pl_ibv.rail_count, 1);
    struct cost cost = cost_of_channel();
    size_t pinned = pl_pinned_bytes(), room = less(pl_locked_limit(), PL_MAX(pinned, cost.channel));
    size_t segments = pl_attaching_pins
                          ? PL_MIN(pl_share_max_host_total(NULL), SIZE_MAX / rails) * rails
                          : room / 2;
    size_t spare = less(less(room, cost.all_peers), segments);

    /* Most ranks of a large job connect to few others, so not all peers have their room kept. */
    size_t kept = PL_MIN(cost.all_peers, PL_MAX(room / 16, LEAST_PEERS * cost.peer));
    pl_share_limit_segment(
        less(room, kept) / rails,
        rails > 1
            ? "what is left of the locked memory limit, ulimit -l, divided by PLENUM_IBV_RAILS"
            : "what is left of the locked memory limit, ulimit -l");
    return (unsigned)PL_MIN(1 + spare / PL_MAX(cost.channel + cost.all_peers, 1), PL_MAX_CHANNELS);
}
