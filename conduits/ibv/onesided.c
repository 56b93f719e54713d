/* Puts, gets and atomics: RDMA that needs nothing from the target's processor.
 *
 * The adapter reaches only registered memory. Other local memory goes inline, through a bounce
 * buffer, or is registered for one transfer; no registration is cached, so munmap can stale none.
 */
#include "ibv.h"

/* From this size on, a transfer is registered rather than copied. */
enum { PIN_SIZE = 1 << 20 };

bool pl_ibv_expose(void *base, size_t size, struct pl_region *region)
{
    char why[PL_IBV_WHY_SIZE];
    struct ibv_mr *registered =
        pl_ibv_register(base, size, IBV_ACCESS_LOCAL_WRITE | pl_ibv_remote_access(), why);
    if (!registered) {
        pl_warn("cannot expose a segment of %zu bytes: %s", size, why);
        return false;
    }
    pl_ibv.regions = pl_realloc(pl_ibv.regions, (pl_ibv.region_count + 1) * sizeof(void *));
    pl_ibv.regions[pl_ibv.region_count++] = registered;
    *region = (struct pl_region){.key = registered->rkey, .handle = registered};
    return true;
}

void pl_ibv_conceal(struct pl_region *region)
{
    struct ibv_mr **entry = pl_ibv.regions;
    while (*entry != region->handle)
        entry++;
    *entry = pl_ibv.regions[--pl_ibv.region_count];
    pl_ibv_deregister(region->handle);
}

static const struct ibv_mr *region_around(const struct ibv_sge *piece)
{
    for (size_t i = 0; i < pl_ibv.region_count; i++) {
        const struct ibv_mr *region = pl_ibv.regions[i];
        uint64_t offset = piece->addr - (uintptr_t)region->addr;
        if (offset < region->length && piece->length <= region->length - offset)
            return region;
    }
    return NULL;
}

/* Lets the adapter use the client's memory itself, if it can. Access 0 suits read-only pages. */
static bool use_in_place(struct ibv_sge *piece, struct pl_ibv_work *work, unsigned access)
{
    const struct ibv_mr *region = region_around(piece);
    if (!region && piece->length >= PIN_SIZE && pl_ibv.may_pin) {
        char why[PL_IBV_WHY_SIZE];
        region = work->pinned =
            pl_ibv_register((void *)(uintptr_t)piece->addr, piece->length, access, why);
        pl_ibv.counts.pinned += region != NULL;
    }
    if (region)
        piece->lkey = region->lkey;
    return region;
}

/* Points the piece at a buffer instead, and shortens it to fit. Returns false if none is free. */
static bool use_buffer(struct ibv_sge *piece, struct pl_ibv_work *work)
{
    work->pool = piece->length <= PL_IBV_SLOT_SIZE ? &pl_ibv.slots : &pl_ibv.chunks;
    if (!work->pool->count)
        return false;
    work->buffer = pl_ibv_take(work->pool);
    work->size = PL_MIN(piece->length, PL_IBV_CHUNK_SIZE);
    *piece = (struct ibv_sge){(uintptr_t)work->buffer, work->size, pl_ibv.lkey};
    return true;
}

static size_t start(const struct pl_transfer *transfer, enum ibv_wr_opcode opcode)
{
    struct pl_ibv_link *link = pl_ibv_ready_link(transfer->peer);
    if (!link)
        return 0;
    bool put = opcode == IBV_WR_RDMA_WRITE;
    struct ibv_sge piece = {.addr = (uintptr_t)transfer->local,
                            .length = PL_MIN(transfer->size, pl_ibv.most.transfer)};
    struct pl_ibv_work work = {.reported = true, .cookie = transfer->cookie};
    bool inlined = put && piece.length <= pl_ibv.most.inline_bytes;
    bool bounced = !inlined && ((put && transfer->copy) ||
                                !use_in_place(&piece, &work, put ? 0 : IBV_ACCESS_LOCAL_WRITE));
    if (bounced) {
        if (!use_buffer(&piece, &work))
            return 0;
        if (put)
            memcpy(work.buffer, transfer->local, piece.length);
        else
            work.dest = transfer->local;
        pl_ibv.counts.bounced++;
    }
    struct ibv_send_wr *request = pl_ibv_add(link, opcode, piece, &work);
    request->send_flags |= inlined ? IBV_SEND_INLINE : 0;
    request->wr.rdma.remote_addr = transfer->remote;
    request->wr.rdma.rkey = (uint32_t)transfer->key;
    pl_ibv_flush();
    ++*(put ? &pl_ibv.counts.puts : &pl_ibv.counts.gets);
    return piece.length;
}

size_t pl_ibv_put(const struct pl_transfer *transfer)
{
    return start(transfer, IBV_WR_RDMA_WRITE);
}

size_t pl_ibv_get(const struct pl_transfer *transfer)
{
    return start(transfer, IBV_WR_RDMA_READ);
}

bool pl_ibv_atomic(const struct pl_atomic *atomic)
{
    struct pl_ibv_link *link = pl_ibv_ready_link(atomic->peer);
    struct ibv_sge piece = {.length = sizeof(uint64_t)};
    struct pl_ibv_work work = {.dest = atomic->fetched, .reported = true, .cookie = atomic->cookie};
    if (!link || !use_buffer(&piece, &work))
        return false;
    enum ibv_wr_opcode opcode =
        atomic->op == PL_FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
    struct ibv_send_wr *request = pl_ibv_add(link, opcode, piece, &work);
    request->wr.atomic.remote_addr = atomic->remote;
    request->wr.atomic.rkey = (uint32_t)atomic->key;
    request->wr.atomic.compare_add = atomic->operand;
    request->wr.atomic.swap = atomic->swap;
    pl_ibv_flush();
    pl_ibv.counts.atomics++;
    return true;
}
