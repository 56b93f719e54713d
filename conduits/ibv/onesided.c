/* Puts, gets and atomics: RDMA that needs nothing from the target's processor.
 *
 * The adapter reaches only registered memory. Other local memory goes inline, through a bounce
 * buffer, or is registered for one transfer; no registration is cached, so munmap is harmless. */
#include "gpu.h"
#include "ibv.h"

/* Lets the adapter use the client's memory itself, if it can. Access 0 suits read-only pages. */
static bool use_in_place(struct pl_channel *channel, const struct pl_transfer *transfer,
                         struct ibv_sge *piece, struct pl_ibv_work *work, unsigned access)
{
    if (transfer->local_region) {
        piece->lkey = ((const struct pl_ibv_region *)transfer->local_region->handle)->lkeys[0];
        return true;
    }
    if (!pl_ibv_pins(piece->length))
        return false;
    work->pinned = ibv_reg_mr(channel->rail->pd, transfer->local, piece->length, access);
    if (!work->pinned)
        return false;
    piece->lkey = work->pinned->lkey;
    channel->counts.pinned++;
    return true;
}

/* Points the piece at a buffer instead, and shortens it to fit. Returns false if none is free. */
static bool use_buffer(struct pl_channel *channel, struct ibv_sge *piece, struct pl_ibv_work *work)
{
    work->pool = piece->length <= PL_IBV_SLOT_SIZE ? &channel->slots : &channel->chunks;
    if (!work->pool->count)
        return false;
    work->buffer = pl_ibv_take(work->pool);
    work->size = PL_MIN(piece->length, PL_IBV_CHUNK_SIZE);
    *piece = (struct ibv_sge){(uintptr_t)work->buffer, work->size, channel->lkey};
    return true;
}

static size_t start(struct pl_channel *channel, const struct pl_transfer *transfer,
                    enum ibv_wr_opcode opcode)
{
    struct pl_ibv_connection *connection = pl_ibv_ready(channel, transfer->peer);
    bool put = opcode == IBV_WR_RDMA_WRITE, confirmed = put && transfer->remote_is_device;
    if (!connection || (pl_unlikely(confirmed) && !pl_ibv_has_room_to_confirm(channel, connection)))
        return 0;
    struct ibv_sge piece = {.addr = (uintptr_t)transfer->local,
                            .length = PL_MIN(transfer->size, pl_ibv.max_transfer)};
    if (pl_unlikely(piece.length >= 2 * PL_IBV_LEAST_STRIPE)) {
        enum pl_ibv_striping outcome = pl_ibv_stripe(channel, transfer, piece.length, opcode);
        if (outcome != PL_IBV_NOT_STRIPED)
            return outcome == PL_IBV_STRIPED ? piece.length : 0;
    }
    struct pl_ibv_work work = {.reported = true, .cookie = transfer->cookie};
    bool inlined = put && piece.length <= connection->inline_bytes && !transfer->local_is_device;
    bool bounced =
        !inlined && ((put && transfer->copy) || !use_in_place(channel, transfer, &piece, &work,
                                                              put ? 0 : IBV_ACCESS_LOCAL_WRITE));
    if (bounced) {
        if (!use_buffer(channel, &piece, &work))
            return 0;
        if (put)
            memcpy(work.buffer, transfer->local, piece.length);
        else
            work.dest = transfer->local;
        channel->counts.bounced++;
    }
    struct ibv_send_wr *request = pl_ibv_add(
        channel, connection, opcode, piece,
        confirmed ? &(struct pl_ibv_work){.pool = work.pool, .buffer = work.buffer} : &work);
    request->send_flags |= inlined ? IBV_SEND_INLINE : 0;
    request->wr.rdma.remote_addr = transfer->remote;
    request->wr.rdma.rkey = (uint32_t)transfer->key;
    if (pl_unlikely(confirmed))
        pl_ibv_confirm_write(channel, connection, transfer->remote + piece.length - 1,
                             (uint32_t)transfer->key, &work);
    pl_ibv_flush(channel);
    ++*(put ? &channel->counts.puts : &channel->counts.gets);
    return piece.length;
}

size_t pl_ibv_put(struct pl_channel *channel, const struct pl_transfer *transfer)
{
    return start(channel, transfer, IBV_WR_RDMA_WRITE);
}

size_t pl_ibv_get(struct pl_channel *channel, const struct pl_transfer *transfer)
{
    return start(channel, transfer, IBV_WR_RDMA_READ);
}

bool pl_ibv_atomic(struct pl_channel *channel, const struct pl_atomic *atomic)
{
    struct pl_ibv_connection *connection = pl_ibv_ready(channel, atomic->peer);
    struct ibv_sge piece = {.length = sizeof(uint64_t)};
    struct pl_ibv_work work = {.dest = atomic->fetched, .reported = true, .cookie = atomic->cookie};
    if (!connection || !use_buffer(channel, &piece, &work))
        return false;
    enum ibv_wr_opcode opcode =
        atomic->op == PL_FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
    struct ibv_send_wr *request = pl_ibv_add(channel, connection, opcode, piece, &work);
    request->wr.atomic.remote_addr = atomic->remote;
    request->wr.atomic.rkey = (uint32_t)atomic->key;
    request->wr.atomic.compare_add = atomic->operand;
    request->wr.atomic.swap = atomic->swap;
    pl_ibv_flush(channel);
    channel->counts.atomics++;
    return true;
}
