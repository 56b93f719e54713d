/* Puts, gets and atomics. They name memory by region and offset, and never by a remote address. */
#include "late.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REGIONS = 1024 };

/* A key is a slot's number plus a multiple of MAX_REGIONS, and is never used twice. */
static struct slot {
    _Atomic uint64_t key; /* 0 while free; publishes the rest to other channels */
    uint8_t *base;
    size_t size;
} slots[MAX_REGIONS];

bool late_register(void *base, size_t size, struct pl_region *region)
{
    static uint64_t registered;
    for (struct slot *slot = slots; slot < slots + MAX_REGIONS; slot++)
        if (!slot->key) {
            slot->base = base;
            slot->size = size;
            /* The rank is in it, so that one rank's key fits no other. */
            slot->key = (++registered * PL_MAX_RANKS + pl_job.rank) * MAX_REGIONS +
                        (uint64_t)(slot - slots);
            *region = (struct pl_region){.key = slot->key, .handle = slot};
            return true;
        }
    pl_warn("the late conduit has no room for more than %d regions.", MAX_REGIONS);
    return false;
}

static uint8_t *locate(uint64_t key, uint64_t offset, size_t size, const char *side)
{
    const struct slot *slot = &slots[key % MAX_REGIONS];
    if (!key || slot->key != key)
        pl_fatal("the late conduit was given the %s key %#" PRIx64 ", which names no region.", side,
                 key);
    if (offset > slot->size || size > slot->size - offset)
        pl_fatal("the late conduit was given %zu bytes at the %s offset %" PRIu64
                 ", in a region of %zu.",
                 size, side, offset, slot->size);
    return (uint8_t *)((uintptr_t)slot->base + offset); /* the base may be null */
}

void late_deregister(struct pl_region *region)
{
    locate(region->key, 0, 0, "local");
    ((struct slot *)region->handle)->key = 0;
}

static uint64_t random_below(struct pl_channel *channel, uint64_t bound)
{
    channel->random = channel->random * UINT64_C(6364136223846793005) + 1;
    return (channel->random >> 33) % bound;
}

/* The operation waits at least for the next poll or tend, so a message that follows overtakes it.
 */
static struct operation *delay(struct pl_channel *channel, enum kind kind, pl_rank peer,
                               size_t payload_size, void *cookie)
{
    for (uint32_t i = 0; i < MAX_OPERATIONS; i++) {
        struct operation *operation = &channel->operations[i];
        if (operation->state != FREE)
            continue;
        uint64_t longest = random_below(channel, 16) ? 30 * PL_US : 1000 * PL_US;
        *operation = (struct operation){.state = DELAYED,
                                        .due = pl_now_ns() + random_below(channel, longest),
                                        .peer = peer,
                                        .packet = late_packet(kind, payload_size),
                                        .kind = kind,
                                        .cookie = cookie};
        operation->packet->header.operation = i;
        return operation;
    }
    return NULL;
}

size_t late_start_transfer(struct pl_channel *channel, enum kind kind,
                           const struct pl_transfer *transfer)
{
    const struct pl_region *region = transfer->local_region;
    if (!transfer->size || pl_job.nbrhd.of[transfer->peer] == pl_job.nbrhd.of[pl_job.rank])
        pl_fatal("the late conduit was given a transfer of %zu bytes with rank %u, which it need "
                 "not carry.",
                 transfer->size, transfer->peer);
    if (region &&
        locate(region->key, transfer->local_offset, transfer->size, "local") != transfer->local)
        pl_fatal("the late conduit was given the local offset %" PRIu64
                 ", which does not lead to the local address %p.",
                 transfer->local_offset, transfer->local);

    size_t size = PL_MIN(transfer->size, MAX_PAYLOAD);
    if (random_below(channel, 3) == 0)
        size = 1 + random_below(channel, size);
    struct operation *operation =
        delay(channel, kind, transfer->peer, kind == PUT ? size : 0, transfer->cookie);
    if (!operation)
        return 0;
    struct packet *packet = operation->packet;
    packet->header.key = transfer->key;
    packet->header.offset = transfer->remote_offset;
    packet->header.size = (uint32_t)size;
    if (kind == PUT && transfer->copy) {
        memcpy(packet->payload, transfer->local, size);
    } else {
        operation->local = transfer->local;
        operation->local_key = region ? region->key : 0;
    }
    return size;
}

bool late_start_atomic(struct pl_channel *channel, const struct pl_atomic *atomic)
{
    if ((atomic->size != 4 && atomic->size != 8) || atomic->op >= PL_ATOMIC_OPS)
        pl_fatal("the late conduit was given atomic operation %d on %zu bytes.", (int)atomic->op,
                 atomic->size);
    struct operation *operation = delay(channel, ATOMIC, atomic->peer, 0, atomic->cookie);
    if (!operation)
        return false;
    struct header *header = &operation->packet->header;
    header->key = atomic->key;
    header->offset = atomic->remote_offset;
    header->size = (uint32_t)atomic->size;
    header->detail = atomic->op;
    header->operand = atomic->operand;
    header->swap = atomic->swap;
    operation->local = atomic->fetched;
    return true;
}

uint64_t late_next_due(const struct pl_channel *channel)
{
    uint64_t due = PL_NEVER;
    for (size_t i = 0; i < MAX_OPERATIONS; i++)
        if (channel->operations[i].state == DELAYED)
            due = PL_MIN(due, channel->operations[i].due);
    return due;
}

/* Ends the job if the memory's region has gone meanwhile. */
static void *local_memory(const struct operation *operation)
{
    if (operation->local_key)
        locate(operation->local_key, 0, 0, "local");
    return operation->local;
}

/* From the last slot down, so that operations that are due together leave in reverse. */
void late_post_due(struct pl_channel *channel)
{
    uint64_t now = pl_now_ns();
    for (size_t i = MAX_OPERATIONS; i--;) {
        struct operation *operation = &channel->operations[i];
        if (operation->state != DELAYED || operation->due > now)
            continue;
        if (operation->kind == PUT && operation->local)
            memcpy(operation->packet->payload, local_memory(operation),
                   operation->packet->payload_size);
        late_post(channel, operation->peer, operation->packet);
        operation->state = SENT;
    }
}

#define APPLY(type, word, header, fetched)                                      \
    do {                                                                        \
        _Atomic(type) *target = (_Atomic(type) *)(word);                        \
        type operand = (type)(header)->operand, old = operand;                  \
        switch ((enum pl_atomic_op)(header)->detail) {                          \
        case PL_FETCH_ADD:                                                      \
            old = atomic_fetch_add(target, operand);                            \
            break;                                                              \
        case PL_SWAP:                                                           \
            old = atomic_exchange(target, operand);                             \
            break;                                                              \
        case PL_FETCH_AND:                                                      \
            old = atomic_fetch_and(target, operand);                            \
            break;                                                              \
        case PL_FETCH_OR:                                                       \
            old = atomic_fetch_or(target, operand);                             \
            break;                                                              \
        case PL_FETCH_XOR:                                                      \
            old = atomic_fetch_xor(target, operand);                            \
            break;                                                              \
        default:                                                                \
            atomic_compare_exchange_strong(target, &old, (type)(header)->swap); \
        }                                                                       \
        memcpy(fetched, &old, sizeof old);                                      \
    } while (0)

/* A get may poll a flag that its owner is changing, and this conduit may cut even that in parts. */
static void read_memory(uint8_t *dest, const uint8_t *memory, size_t size)
{
    if (size > sizeof(uint64_t)) {
        memcpy(dest, memory, size);
        return;
    }
    for (size_t i = 0; i < size; i++)
        dest[i] = __atomic_load_n(&memory[i], __ATOMIC_ACQUIRE);
}

void late_serve(struct pl_channel *channel, struct packet *packet)
{
    const struct header *header = &packet->header;
    uint8_t *memory = locate(header->key, header->offset, header->size, "remote");
    struct packet *answer = late_packet(ANSWER, header->kind == PUT ? 0 : header->size);
    answer->header.operation = header->operation;
    if (header->kind == PUT)
        memcpy(memory, packet->payload, header->size);
    else if (header->kind == GET)
        read_memory(answer->payload, memory, header->size);
    else if ((uintptr_t)memory % header->size)
        pl_fatal("the late conduit was given a word at %p, which is not aligned.", (void *)memory);
    else if (header->size == 4)
        APPLY(uint32_t, memory, header, answer->payload);
    else
        APPLY(uint64_t, memory, header, answer->payload);
    late_post(channel, header->sender, answer);
    free(packet);
}

void late_end(struct pl_channel *channel, struct packet *answer)
{
    struct operation *operation = &channel->operations[answer->header.operation];
    if (operation->kind != PUT && operation->local)
        memcpy(local_memory(operation), answer->payload, answer->payload_size);
    answer->cookie = operation->cookie;
    operation->state = FREE;
}
