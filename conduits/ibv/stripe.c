/* A large put or get, cut into one part for each rail that both ranks have.
 *
 * Rails keep no order among themselves, and an adapter acknowledges a write that may still be on
 * its way to memory. Only a read through that adapter shows that it has arrived. So, to keep the
 * order that one queue pair would:
 *   1. The first rail reads the region's keys, which shows that all earlier puts are in place, and
 *      goes on with its own part.
 *   2. Once the keys are here, the other rails start theirs. A put's part ends with a read.
 *   3. Nothing else goes to that peer until all parts have ended. */
#include "ibv.h"

enum { REQUESTS = 2 }; /* on each rail, at most */

struct part {
    struct pl_channel *channel;
    struct pl_ibv_connection *connection;
    struct ibv_sge piece;
    uint64_t remote;
    struct ibv_mr *pinned;
};

struct stripe {
    enum ibv_wr_opcode opcode;
    void *cookie;
    struct pl_ibv_keys keys;
    bool has_keys;
    unsigned count, unfinished;
    struct part parts[PL_IBV_MAX_RAILS];
};

static bool are_paired(unsigned rail, pl_rank peer)
{
    const struct pl_ibv_peer *ours = &pl_ibv.rails[rail].peers[pl_job.rank];
    const struct pl_ibv_peer *theirs = &pl_ibv.rails[rail].peers[peer];
    return rail < pl_ibv.rails[0].peers[peer].rails && ours->network == theirs->network &&
           strcmp(pl_ibv_kind_of_network(ours), pl_ibv_kind_of_network(theirs)) == 0;
}

static void choose_rails(struct stripe *stripe, struct pl_channel *channel, pl_rank peer,
                         uint32_t size)
{
    for (unsigned rail = 0; rail < pl_ibv.rail_count && stripe->count < size / PL_IBV_LEAST_STRIPE;
         rail++)
        if (are_paired(rail, peer))
            stripe->parts[stripe->count++].channel = pl_ibv_twin(channel, rail);
}

/* A twin's requests start later, so each transfer under way keeps its places there. */
static bool find_room(struct stripe *stripe, pl_rank peer)
{
    const struct pl_channel *first = stripe->parts[0].channel;
    bool ready = true;
    for (struct part *part = stripe->parts; part < stripe->parts + stripe->count; part++) {
        unsigned signals = part->channel == first ? first->signalled : first->stripes * REQUESTS;
        part->connection = pl_ibv_ready(part->channel, peer);
        ready &= part->connection && signals + REQUESTS <= part->channel->max.signals &&
                 part->connection->posted - part->connection->retired + REQUESTS <=
                     part->connection->depth;
    }
    return ready && first->slots.count;
}

static unsigned rail_of(const struct part *part)
{
    return (unsigned)(part->channel->rail - pl_ibv.rails);
}

/* Returns false, with nothing registered, if the local memory cannot be. */
static bool cut(struct stripe *stripe, const struct pl_transfer *transfer, uint32_t size)
{
    const struct pl_ibv_region *own =
        transfer->local_region ? transfer->local_region->handle : NULL;
    uint32_t each = (uint32_t)pl_round_up(size / stripe->count, 4096), offset = 0;
    for (unsigned i = 0; i < stripe->count; i++, offset += each) {
        struct part *part = &stripe->parts[i];
        char *local = (char *)transfer->local + offset;
        uint32_t length = i + 1 < stripe->count ? each : size - offset;
        if (!own)
            part->pinned =
                ibv_reg_mr(part->channel->rail->pd, local, length,
                           stripe->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0);
        if (!own && !part->pinned) {
            while (part-- > stripe->parts)
                pl_ibv_check(part->channel->rail, ibv_dereg_mr(part->pinned), "ibv_dereg_mr");
            return false;
        }
        part->piece = (struct ibv_sge){(uintptr_t)local, length,
                                       own ? own->lkeys[rail_of(part)] : part->pinned->lkey};
        part->remote = transfer->remote + offset;
    }
    return true;
}

static void add(const struct part *part, enum ibv_wr_opcode opcode, struct ibv_sge piece,
                uint64_t remote, uint32_t rkey, const struct pl_ibv_work *work)
{
    struct ibv_send_wr *request = pl_ibv_add(part->channel, part->connection, opcode, piece, work);
    request->wr.rdma.remote_addr = remote;
    request->wr.rdma.rkey = rkey;
}

static struct pl_ibv_work step_of(struct stripe *stripe)
{
    return (struct pl_ibv_work){.reported = true, .striped = true, .cookie = stripe};
}

static void read_keys(struct stripe *stripe, pl_rank peer, uint32_t entry)
{
    struct pl_channel *channel = stripe->parts[0].channel;
    const struct pl_ibv_directory *directory = &pl_ibv.directories[peer];
    struct pl_ibv_work work = step_of(stripe);
    work.pool = &channel->slots;
    work.buffer = pl_ibv_take(work.pool);
    work.dest = &stripe->keys;
    work.size = sizeof stripe->keys;
    add(stripe->parts, IBV_WR_RDMA_READ,
        (struct ibv_sge){(uintptr_t)work.buffer, work.size, channel->lkey},
        directory->address + entry * sizeof stripe->keys, (uint32_t)directory->rkey, &work);
}

static void start_part(struct stripe *stripe, const struct part *part, uint32_t rkey)
{
    struct pl_channel *channel = part->channel;
    struct pl_ibv_work last = step_of(stripe);
    last.pinned = part->pinned;
    if (stripe->opcode == IBV_WR_RDMA_READ || part == stripe->parts) {
        add(part, stripe->opcode, part->piece, part->remote, rkey, &last);
    } else {
        /* Nobody looks at the byte, so all such reads share a twin's one slot. */
        struct ibv_sge byte = {(uintptr_t)channel->slots.free[0], 1, channel->lkey};
        add(part, IBV_WR_RDMA_WRITE, part->piece, part->remote, rkey, &(struct pl_ibv_work){0});
        add(part, IBV_WR_RDMA_READ, byte, part->remote + part->piece.length - 1, rkey, &last);
    }
    pl_ibv_flush(channel);
}

enum pl_ibv_striping pl_ibv_stripe(struct pl_channel *channel, const struct pl_transfer *transfer,
                                   uint32_t size, enum ibv_wr_opcode opcode)
{
    uint32_t entry = (uint32_t)(transfer->key >> 32);
    bool put = opcode == IBV_WR_RDMA_WRITE;
    bool in_place = !(put && transfer->copy) && (transfer->local_region || pl_ibv_pins(size));
    if (!entry || !in_place || transfer->local_is_device)
        return PL_IBV_NOT_STRIPED;
    struct stripe plan = {.opcode = opcode, .cookie = transfer->cookie};
    choose_rails(&plan, channel, transfer->peer, size);
    if (plan.count < 2)
        return PL_IBV_NOT_STRIPED;
    if (!find_room(&plan, transfer->peer))
        return PL_IBV_STRIPE_LATER;
    if (!cut(&plan, transfer, size))
        return PL_IBV_NOT_STRIPED;

    struct stripe *stripe = memcpy(pl_malloc(sizeof plan), &plan, sizeof plan);
    stripe->unfinished = stripe->count;
    stripe->parts[0].connection->room = 0;
    read_keys(stripe, transfer->peer, entry);
    start_part(stripe, stripe->parts, (uint32_t)transfer->key);
    channel->stripes++;
    channel->counts.striped++;
    channel->counts.pinned += !transfer->local_region;
    ++*(put ? &channel->counts.puts : &channel->counts.gets);
    return PL_IBV_STRIPED;
}

bool pl_ibv_advance_stripe(void *transfer, struct pl_arrival *arrival)
{
    struct stripe *stripe = transfer;
    const struct part *first = stripe->parts;
    if (!stripe->has_keys) {
        stripe->has_keys = true;
        for (const struct part *part = first + 1; part < first + stripe->count; part++)
            start_part(stripe, part, stripe->keys.rkeys[rail_of(part)]);
        return false;
    }
    if (--stripe->unfinished)
        return false;
    first->connection->room = first->connection->depth;
    first->channel->stripes--;
    *arrival = (struct pl_arrival){.data = stripe->cookie, .peer = first->connection->peer};
    free(stripe);
    return true;
}
