/* Puts, gets and atomics. They name memory by region and offset, and never by a remote address. */
#include "late.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

static void check_side(const char *side, bool said_to_be_device, bool is_device)
{
    if (said_to_be_device != is_device)
        pl_fatal("the late conduit was given a transfer %s %s_is_device, whose %s side is %s "
                 "device region.",
                 said_to_be_device ? "with" : "without", side, side, is_device ? "a" : "no");
}

static uint8_t *local_bytes(const struct pl_transfer *transfer)
{
    const struct pl_region *region = transfer->local_region;
    struct place place = {.address = transfer->local, .bytes = transfer->local};
    if (region)
        place = late_locate(region->key, transfer->local_offset, transfer->size, "local");
    if (place.address != transfer->local)
        pl_fatal("the late conduit was given the local offset %" PRIu64
                 ", which does not lead to the local address %p.",
                 transfer->local_offset, transfer->local);
    check_side("local", transfer->local_is_device, place.is_device);
    if (place.is_device && transfer->copy)
        pl_fatal("the late conduit was asked to copy a device's memory.");
    return place.bytes;
}

size_t late_start_transfer(struct pl_channel *channel, enum kind kind,
                           const struct pl_transfer *transfer)
{
    const struct pl_region *region = transfer->local_region;
    if (!transfer->size || pl_job.nbrhd.of[transfer->peer] == pl_job.nbrhd.of[pl_job.rank])
        pl_fatal("the late conduit was given a transfer of %zu bytes with rank %u, which it need "
                 "not carry.",
                 transfer->size, transfer->peer);
    uint8_t *local = local_bytes(transfer);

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
    packet->header.detail = transfer->remote_is_device;
    if (kind == PUT && transfer->copy) {
        memcpy(packet->payload, local, size);
    } else {
        operation->local = local;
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
        late_locate(operation->local_key, 0, 0, "local");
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
    struct place place = late_locate(header->key, header->offset, header->size, "remote");
    if (header->kind != ATOMIC)
        check_side("remote", header->detail, place.is_device);
    else if (place.is_device)
        pl_fatal("the late conduit was given an atomic on a device region.");
    uint8_t *memory = place.bytes;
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
