#include "am/onesided.h"

#include "am/backlog.h"
#include "am/crosscopy.h"
#include "am/wait.h"

static const struct pl_conduit_limits *const network = &pl_transports[PL_NETWORK].limits;

unsigned pl_network_atomics(size_t size)
{
    if (!pl_one_sided || !pl_attaching_pins)
        return 0;
    return size == sizeof(uint64_t) ? network->atomics_64 : network->atomics_32;
}

static bool try_transfer(void *transfer, enum pl_queueing queueing)
{
    return pl_try_transfer(transfer, queueing);
}

static bool start(const struct pl_target *target, struct pl_outgoing_transfer *transfer,
                  enum pl_when_full when_full)
{
    struct pl_transfer *rest = &transfer->rest;
    const struct pli_segment *own =
        pl_own_segment_holding(target->initiator, rest->local, rest->size);
    rest->peer = target->peer;
    rest->key = target->key;
    rest->remote_offset = rest->remote - target->base;
    rest->local_region = own ? &own->region : NULL;
    rest->local_offset = own ? (uint64_t)((char *)rest->local - own->base) : 0;
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    bool sent = pl_try_transfer(transfer, pl_queueing_for(when_full));
    if (pl_likely(sent) || when_full != PL_POLL)
        return sent;
    pl_send_as_room_comes(&(struct pl_sender){rest->peer, transfer->lane, try_transfer, transfer,
                                              &rest->size, &transfer->borrowed});
    return true;
}

static bool put(const struct pl_target *target, uintptr_t dest, const void *source, size_t size,
                bool copy, struct pl_counter *counter, enum pl_when_full when_full, unsigned lane)
{
    struct pl_outgoing_transfer transfer = {
        {.local = (void *)source, .remote = dest, .size = size, .copy = copy, .cookie = counter},
        .is_put = true,
        .lane = lane};
    return start(target, &transfer, when_full);
}

bool pl_network_put(const struct pl_target *target, void *dest, const void *source, size_t size,
                    bool copy, struct pl_counter *counter, enum pl_when_full when_full)
{
    return put(target, (uintptr_t)dest, source, size, copy, counter, when_full, PL_TRANSFER_LANE);
}

bool pl_network_get(const struct pl_target *target, void *dest, const void *source, size_t size,
                    struct pl_counter *counter, enum pl_when_full when_full)
{
    struct pl_outgoing_transfer transfer = {
        {.local = dest, .remote = (uintptr_t)source, .size = size, .cookie = counter},
        .lane = PL_TRANSFER_LANE};
    return start(target, &transfer, when_full);
}

bool pl_network_transfer(const struct pl_target *target, bool is_put,
                         const struct pl_transfer *transfer, enum pl_when_full when_full)
{
    struct pl_outgoing_transfer outgoing = {*transfer, .is_put = is_put, .lane = PL_TRANSFER_LANE};
    return start(target, &outgoing, when_full);
}

static bool try_atomic(const struct pl_atomic *atomic)
{
    struct pl_worker *worker = pl_choose_worker();
    struct pl_link *link = &worker->links[PL_NETWORK];
    pl_lock_channels(worker);
    bool started = link->ops.atomic(link->channel, atomic);
    if (started && atomic->cookie)
        ((struct pl_counter *)atomic->cookie)->started++;
    if (started)
        pl_link_used(link);
    pl_unlock_channels(worker);
    return started;
}

bool pl_network_atomic(const struct pl_atomic *atomic, enum pl_when_full when_full)
{
    if (when_full == PL_REFUSE)
        return try_atomic(atomic);
    struct pl_wait wait = {.call = "an atomic operation, which the network has no room for",
                           .unannounced = true};
    pl_poll_occasionally(0);
    while (!try_atomic(atomic))
        pl_wait_step(&wait);
    return true;
}

void pl_order_after_puts(const struct pl_counter *counter, const char *call)
{
    PL_WAIT_WHILE (network->ordering == PL_PUTS_UNORDERED && !pl_counter_done(counter), call)
        continue;
}

/* A put lands at once, and data in a message only when the target polls. So the way must not depend
 * on the size, or older data would be copied over newer. */
static bool send_with_data(struct pl_outgoing *message, const struct pl_target *target,
                           enum pl_when_full when_full, const char *call)
{
    if (target->local || target->crosses) {
        /* A refusal must leave the destination untouched, so decide before the copy. */
        if (when_full == PL_REFUSE && !pl_may_queue(message->peer, pl_lane_of(message->header), 0))
            return false;
        if (target->local)
            memmove(target->local, message->data, message->size);
        if (target->local ||
            pl_cross_put(target, (void *)message->tail.where, message->data, message->size))
            message->size = 0;
        return pl_send(message, when_full == PL_REFUSE ? PL_QUEUE : when_full);
    }
    enum pl_lane lane = pl_lane_of(message->header);
    if (!target->one_sided || !pl_puts_precede(network, lane))
        return pl_send(message, when_full);

    struct pl_counter counter = {0};
    bool copy = message->size <= PL_COPY_PUTS_UP_TO || when_full != PL_POLL;
    if (!put(target, message->tail.where, message->data, message->size, copy,
             copy ? NULL : &counter, when_full, lane))
        return false;
    message->size = 0;
    pl_send(message, when_full == PL_REFUSE ? PL_QUEUE : when_full);
    PL_WAIT_WHILE (!pl_counter_done(&counter), call)
        continue;
    return true;
}

bool pl_am_request_long(const struct pl_target *target, const struct pl_message *message,
                        enum pl_when_full when_full, const char *call)
{
    if (!message->size || !(target->one_sided || target->crosses))
        return pl_am_request(target->peer, message, when_full);
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    struct pl_outgoing outgoing = pl_outgoing_of(target->peer, message, GEX_FLAG_AM_REQUEST);
    return send_with_data(&outgoing, target, when_full, call);
}

bool pl_send_long(struct pl_outgoing *message, enum pl_when_full when_full, const char *call)
{
    if (!message->size)
        return pl_send(message, when_full);

    gex_EP_Location_t owner = {message->peer, message->header.endpoint};
    struct pl_target target = pl_resolve(message->header.source_endpoint, owner,
                                         (void *)message->tail.where, message->size, call);
    return send_with_data(message, &target, when_full, call);
}
