/* Regions, puts, gets and atomics.
 *
 * Where the provider pins memory, what lies outside the regions is injected, goes through a bounce
 * buffer, or is registered for one transfer. A provider that registers the source of a put by
 * itself may do so for writing, which fails on read-only pages: those are bounced too. */
#include "ofi.h"

#include <stdlib.h>

#include "gpu.h"
#include "util/hash.h"

/* From this size on, a transfer is registered rather than copied. */
enum { PIN_SIZE = 256 << 10 };

/* Keys count up, since cxi's first hundred are its fastest. Wide ones are also hard to guess. */
uint64_t pl_ofi_next_key(uint64_t access)
{
    static atomic_uint remote_keys, local_keys;
    size_t bytes = pl_ofi.info->domain_attr->mr_key_size;
    uint32_t half = UINT32_C(1) << (bytes >= sizeof(uint32_t) || !bytes ? 31 : 8 * bytes - 1);
    uint64_t key =
        access & FI_REMOTE_WRITE ? remote_keys++ % half : half + local_keys++ % (half - 1);
    return bytes >= sizeof(uint64_t) ? key | pl_mix(pl_job.key) << 33 >> 1 : key;
}

int pl_ofi_enable_region(struct pl_channel *channel, struct fid_mr *made, struct fid_mr **region)
{
    int error = 0;
    if (pl_ofi.mr_mode & FI_MR_ENDPOINT &&
        ((error = fi_mr_bind(made, &channel->endpoint->fid, 0)) || (error = fi_mr_enable(made))))
        fi_close(&made->fid);
    else
        *region = made;
    return error;
}

int pl_ofi_register(struct pl_channel *channel, void *base, size_t size, uint64_t access,
                    struct fid_mr **region)
{
    struct fid_mr *made;
    int error =
        fi_mr_reg(pl_ofi.domain, base, size, access, 0, pl_ofi_next_key(access), 0, &made, NULL);
    return error ? error : pl_ofi_enable_region(channel, made, region);
}

struct pl_region pl_ofi_new_region(struct fid_mr *registered, struct pl_ofi_gpu_region *gpu)
{
    struct pl_ofi_region *own = pl_malloc(sizeof *own);
    *own = (struct pl_ofi_region){registered, gpu};
    return (struct pl_region){.key = fi_mr_key(registered), .handle = own};
}

bool pl_ofi_register_memory(void *base, size_t size, struct pl_region *region)
{
    struct fid_mr *made;
    int error = pl_ofi_register(pl_ofi.channels[0], base, size, PL_OFI_SEGMENT_ACCESS, &made);
    if (error) {
        char why[PL_OFI_WHY_SIZE];
        pl_ofi_explain(error, "fi_mr_reg", why);
        pl_warn("cannot register a segment of %zu bytes: %s", size, why);
        return false;
    }
    *region = pl_ofi_new_region(made, NULL);
    return true;
}

void pl_ofi_deregister_memory(struct pl_region *region)
{
    struct pl_ofi_region *own = region->handle;
    pl_ofi_check(fi_close(&own->registered->fid), "fi_close");
    if (own->gpu)
        pl_ofi_forget_gpu_region(own->gpu);
    free(own);
}

/* Returns null if the peer or the channel cannot take one more now. */
static struct pl_ofi_transfer *begin(struct pl_channel *channel, pl_rank rank, void *cookie)
{
    struct pl_ofi_peer *peer = pl_ofi_peer(channel, rank);
    if (!peer->welcomed || peer->moving >= pl_ofi.window || !channel->free_transfers.first)
        return NULL;
    struct pl_ofi_transfer *transfer =
        PL_ENTRY(pl_queue_pop(&channel->free_transfers), struct pl_ofi_transfer, work.node);
    transfer->work.peer = peer;
    transfer->cookie = cookie;
    transfer->dest = NULL;
    transfer->descriptor = channel->descriptor;
    return transfer;
}

void pl_ofi_end_transfer(struct pl_channel *channel, struct pl_ofi_transfer *transfer)
{
    if (transfer->dest)
        memcpy(transfer->dest, transfer->local.iov_base, transfer->local.iov_len);
    if (transfer->bounce)
        pl_ofi_free_buffer(channel, transfer->bounce);
    if (transfer->pinned)
        pl_ofi_check(fi_close(&transfer->pinned->fid), "fi_close");
    transfer->bounce = NULL;
    transfer->pinned = NULL;
}

/* Takes the provider's answer. */
static bool has_started(struct pl_channel *channel, struct pl_ofi_transfer *transfer, ssize_t error)
{
    struct pl_ofi_peer *peer = transfer->work.peer;
    pl_ofi_note_use(channel, peer);
    if (pl_likely(!error)) {
        peer->under_way++;
        peer->moving += transfer->local.iov_len;
        return true;
    }
    if (error != -FI_EAGAIN)
        pl_ofi_fail(channel, peer, (int)-error, NULL);
    transfer->dest = NULL;
    pl_ofi_end_transfer(channel, transfer);
    pl_queue_push_front(&channel->free_transfers, &transfer->work.node);
    return false;
}

static const char *end_of(const struct pl_transfer *wanted)
{
    return (const char *)wanted->local + wanted->size;
}

/* Lets the provider use the client's memory itself, if it can. After a failure to register it, the
 * rest of that transfer is not tried again. */
static bool use_in_place(struct pl_channel *channel, const struct pl_transfer *wanted,
                         struct pl_ofi_transfer *transfer, uint64_t access)
{
    const struct pl_ofi_region *own = wanted->local_region ? wanted->local_region->handle : NULL;
    struct fid_mr *region = own ? own->registered : NULL;
    bool may_pin = end_of(wanted) != channel->unpinnable_end;
    transfer->descriptor = NULL;
    if (!pl_ofi_pins())
        return true;
    /* cxi ignores descriptors, and keeps a cache of its own. */
    if ((pl_ofi.mr_mode & (FI_MR_ENDPOINT | FI_MR_LOCAL)) == FI_MR_ENDPOINT)
        return may_pin;
    /* A segment's descriptor is then for channel 0 alone. */
    if (channel->index && pl_ofi.mr_mode & FI_MR_ENDPOINT)
        region = NULL;
    if (!region && may_pin && transfer->local.iov_len >= PIN_SIZE) {
        if (pl_ofi_register(channel, wanted->local, transfer->local.iov_len, access, &region))
            channel->unpinnable_end = end_of(wanted);
        transfer->pinned = region;
        channel->counts.pinned += region != NULL;
    }
    if (region)
        transfer->descriptor = fi_mr_desc(region);
    return region;
}

/* Points the transfer at a buffer instead, and shortens it to fit. Returns false if none is free.
 */
static bool use_buffer(struct pl_channel *channel, struct pl_ofi_transfer *transfer)
{
    transfer->descriptor = channel->descriptor;
    transfer->local.iov_base = transfer->words;
    if (transfer->local.iov_len > sizeof transfer->words) {
        if (!(transfer->bounce = pl_ofi_take_buffer(channel, transfer->work.peer)))
            return false;
        transfer->local = (struct iovec){pl_ofi_bytes(transfer->bounce),
                                         PL_MIN(transfer->local.iov_len, pl_ofi.packet_size)};
    }
    channel->counts.bounced++;
    return true;
}

static uint64_t remote_place(uint64_t address, uint64_t offset)
{
    return pl_ofi.mr_mode & FI_MR_VIRT_ADDR ? address : offset;
}

static size_t start(struct pl_channel *channel, const struct pl_transfer *wanted, bool is_put)
{
    struct pl_ofi_transfer *transfer = begin(channel, wanted->peer, wanted->cookie);
    if (!transfer)
        return 0;
    transfer->local = (struct iovec){wanted->local, PL_MIN(wanted->size, pl_ofi.max_transfer)};
    /* efa-direct, which is known by FI_MR_LOCAL, injects messages but no puts. */
    bool injects = is_put && wanted->size <= pl_ofi.inject_size &&
                   !(pl_ofi.mr_mode & FI_MR_LOCAL) && !wanted->local_is_device;
    if (injects) {
        transfer->descriptor = NULL;
    } else if (pl_unlikely(wanted->local_is_device)) {
        transfer->descriptor = pl_ofi_gpu_descriptor(channel, wanted->local_region->handle);
    } else if ((is_put && wanted->copy) ||
               !use_in_place(channel, wanted, transfer, is_put ? FI_WRITE : FI_READ)) {
        if (!use_buffer(channel, transfer))
            return has_started(channel, transfer, -FI_EAGAIN);
        if (is_put)
            memcpy(transfer->local.iov_base, wanted->local, transfer->local.iov_len);
        else
            transfer->dest = wanted->local;
    }

    size_t size = transfer->local.iov_len;
    struct fi_rma_iov remote = {remote_place(wanted->remote, wanted->remote_offset), size,
                                wanted->key};
    struct fi_msg_rma request = {.msg_iov = &transfer->local,
                                 .desc = &transfer->descriptor,
                                 .iov_count = 1,
                                 .addr = transfer->work.peer->region_address,
                                 .rma_iov = &remote,
                                 .rma_iov_count = 1,
                                 .context = &transfer->work.context};
    ssize_t error = is_put
                        ? fi_writemsg(channel->endpoint, &request,
                                      FI_COMPLETION | FI_DELIVERY_COMPLETE | (injects * FI_INJECT))
                        : fi_readmsg(channel->endpoint, &request, FI_COMPLETION);
    if (error == -FI_EFAULT && transfer->local.iov_base == wanted->local && !injects &&
        !wanted->local_is_device) {
        channel->unpinnable_end = end_of(wanted);
        error = -FI_EAGAIN;
    }
    if (!has_started(channel, transfer, error))
        return 0;
    if (pl_unlikely(is_put && wanted->remote_is_device)) {
        transfer->needs_confirming = true;
        transfer->last_byte = remote.addr + size - 1;
        transfer->key = remote.key;
    }
    if (size == wanted->size && end_of(wanted) == channel->unpinnable_end)
        channel->unpinnable_end = NULL;
    ++*(is_put ? &channel->counts.puts : &channel->counts.gets);
    return size;
}

size_t pl_ofi_put(struct pl_channel *channel, const struct pl_transfer *wanted)
{
    size_t taken = pl_ofi_enter(channel) ? start(channel, wanted, true) : 0;
    pl_ofi_leave(channel);
    return taken;
}

size_t pl_ofi_get(struct pl_channel *channel, const struct pl_transfer *wanted)
{
    size_t taken = pl_ofi_enter(channel) ? start(channel, wanted, false) : 0;
    pl_ofi_leave(channel);
    return taken;
}

static const enum fi_op operations[PL_ATOMIC_OPS] = {
    [PL_FETCH_ADD] = FI_SUM,  [PL_COMPARE_SWAP] = FI_CSWAP, [PL_SWAP] = FI_ATOMIC_WRITE,
    [PL_FETCH_AND] = FI_BAND, [PL_FETCH_OR] = FI_BOR,       [PL_FETCH_XOR] = FI_BXOR,
};

static enum fi_datatype type_of(size_t size)
{
    return size == sizeof(uint64_t) ? FI_UINT64 : FI_UINT32;
}

bool pl_ofi_has_atomic(const struct pl_channel *channel, enum pl_atomic_op op, size_t size)
{
    size_t count = 0;
    int error = (op == PL_COMPARE_SWAP ? fi_compare_atomicvalid : fi_fetch_atomicvalid)(
        channel->endpoint, type_of(size), operations[op], &count);
    return !error && count;
}

static bool start_atomic(struct pl_channel *channel, const struct pl_atomic *atomic)
{
    enum { OPERAND, EXPECTED, FETCHED };
    struct pl_ofi_transfer *transfer = begin(channel, atomic->peer, atomic->cookie);
    if (!transfer)
        return false;
    bool compares = atomic->op == PL_COMPARE_SWAP;
    uint64_t values[] = {[OPERAND] = compares ? atomic->swap : atomic->operand,
                         [EXPECTED] = atomic->operand,
                         [FETCHED] = 0};
    struct fi_ioc words[PL_COUNT(values)];
    for (size_t i = 0; i < PL_COUNT(values); i++) {
        uint32_t half = (uint32_t)values[i];
        memcpy(&transfer->words[i], atomic->size == sizeof half ? (void *)&half : &values[i],
               atomic->size);
        words[i] = (struct fi_ioc){&transfer->words[i], 1};
    }
    transfer->dest = atomic->fetched;
    transfer->local = (struct iovec){&transfer->words[FETCHED], atomic->size};
    struct fi_rma_ioc remote = {remote_place(atomic->remote, atomic->remote_offset), 1,
                                atomic->key};

    void **descriptor = &transfer->descriptor;
    struct fi_msg_atomic request = {.msg_iov = &words[OPERAND],
                                    .desc = descriptor,
                                    .iov_count = 1,
                                    .addr = transfer->work.peer->region_address,
                                    .rma_iov = &remote,
                                    .rma_iov_count = 1,
                                    .datatype = type_of(atomic->size),
                                    .op = operations[atomic->op],
                                    .context = &transfer->work.context};
    uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    ssize_t error = compares
                        ? fi_compare_atomicmsg(channel->endpoint, &request, &words[EXPECTED],
                                               descriptor, 1, &words[FETCHED], descriptor, 1, flags)
                        : fi_fetch_atomicmsg(channel->endpoint, &request, &words[FETCHED],
                                             descriptor, 1, flags);
    channel->counts.atomics += !error;
    return has_started(channel, transfer, error);
}

bool pl_ofi_atomic(struct pl_channel *channel, const struct pl_atomic *atomic)
{
    bool started = pl_ofi_enter(channel) && start_atomic(channel, atomic);
    pl_ofi_leave(channel);
    return started;
}
