#include "am/onesided.h"

#include "am/backlog.h"
#include "am/wait.h"

static const struct pl_conduit_limits *const network = &pl_transports[PL_NETWORK].limits;

unsigned pl_network_atomics(size_t size)
{
    if (!pl_one_sided)
        return 0;
    return size == sizeof(uint64_t) ? network->atomics_64 : network->atomics_32;
}

static struct pl_link *enter_network(void)
{
    struct pl_worker *worker = pl_choose_worker();
    pl_lock_channels(worker);
    return &worker->links[PL_NETWORK];
}

static void leave_network(struct pl_link *link, bool started, struct pl_counter *counter)
{
    if (started && counter)
        counter->started++;
    if (started)
        pl_link_used(link);
    pl_unlock_channels(pl_self.worker);
}

static bool transfer(bool put, const struct pl_target *target, struct pl_transfer *rest,
                     enum pl_when_full when_full)
{
    struct pl_wait wait = {.call = "a put or get, which the network has no room for",
                           .unannounced = true};
    const struct pli_segment *own = pl_own_segment_holding(rest->local, rest->size);
    rest->peer = target->peer;
    rest->key = target->key;
    rest->local_region = own ? &own->region : NULL;
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    while (rest->size) {
        rest->remote_offset = rest->remote - target->base;
        rest->local_offset = own ? (uint64_t)((char *)rest->local - own->base) : 0;
        struct pl_link *link = enter_network();
        size_t taken = (put ? link->ops.put : link->ops.get)(link->channel, rest);
        leave_network(link, taken, rest->cookie);

        if (taken) {
            rest->local = (char *)rest->local + taken;
            rest->remote += taken;
            rest->size -= taken;
            /* What has begun cannot be refused. */
            when_full = PL_POLL;
            wait.patience = (struct pli_patience){0};
        } else if (when_full == PL_REFUSE) {
            return false;
        } else {
            pl_wait_step(&wait);
        }
    }
    return true;
}

bool pl_network_put(const struct pl_target *target, void *dest, const void *source, size_t size,
                    bool copy, struct pl_counter *counter, enum pl_when_full when_full)
{
    struct pl_transfer put = {.local = (void *)source,
                              .remote = (uintptr_t)dest,
                              .size = size,
                              .copy = copy,
                              .cookie = counter};
    return transfer(true, target, &put, when_full);
}

bool pl_network_get(const struct pl_target *target, void *dest, const void *source, size_t size,
                    struct pl_counter *counter, enum pl_when_full when_full)
{
    struct pl_transfer get = {
        .local = dest, .remote = (uintptr_t)source, .size = size, .cookie = counter};
    return transfer(false, target, &get, when_full);
}

bool pl_network_atomic(const struct pl_atomic *atomic, enum pl_when_full when_full)
{
    struct pl_wait wait = {.call = "an atomic operation, which the network has no room for",
                           .unannounced = true};
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    for (;; pl_wait_step(&wait)) {
        struct pl_link *link = enter_network();
        bool started = link->ops.atomic(link->channel, atomic);
        leave_network(link, started, atomic->cookie);
        if (started || when_full == PL_REFUSE)
            return started;
    }
}

void pl_order_after_puts(const struct pl_counter *counter, const char *call)
{
    PL_WAIT_WHILE (network->ordering == PL_PUTS_UNORDERED && !pl_counter_done(counter), call)
        continue;
}

static void send_long_by_put(struct pl_outgoing *message, const struct pl_target *target,
                             const char *call)
{
    struct pl_counter counter = {0};
    bool copy = message->size <= PL_COPY_PUTS_UP_TO && network->ordering == PL_PUTS_ORDERED;
    pl_network_put(target, (void *)message->tail.where, message->data, message->size, copy,
                   copy ? NULL : &counter, PL_POLL);
    pl_order_after_puts(&counter, call);
    message->size = 0;
    pl_send(message, PL_POLL);
    PL_WAIT_WHILE (!pl_counter_done(&counter), call)
        continue;
}

bool pl_send_long(struct pl_outgoing *message, enum pl_when_full when_full, const char *call)
{
    if (!message->size)
        return pl_send(message, when_full);

    gex_EP_Location_t owner = {message->peer, message->header.endpoint};
    struct pl_target target = pl_resolve(owner, (void *)message->tail.where, message->size, call);
    if (target.local) {
        /* A refusal must leave the destination untouched, so decide before the copy. */
        if (when_full == PL_REFUSE &&
            !pl_nothing_waits_before(message->peer, pl_lane_of(message->header)))
            return false;
        memmove(target.local, message->data, message->size);
        message->size = 0;
        return pl_send(message, when_full == PL_REFUSE ? PL_QUEUE : when_full);
    }
    if (target.one_sided && when_full == PL_POLL && message->size > network->max_message) {
        send_long_by_put(message, &target, call);
        return true;
    }
    return pl_send(message, when_full);
}
