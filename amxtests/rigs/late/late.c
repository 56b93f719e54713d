/* Channels and messages. The credit layer is the only flow control. */
#include "late.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFERS = 32 };
#define RETRY (200 * PL_US) /* when a socket is full */

static size_t max_message;

static void late_open(struct pl_conduit_limits *limits)
{
    static const size_t sizes[] = {8000, 3001, 20000, PL_LEAST_MAX_MESSAGE};
    late_listen();
    max_message = sizes[pl_job.rank % PL_COUNT(sizes)];
    *limits = (struct pl_conduit_limits){.max_message = max_message,
                                         .one_sided = true,
                                         .atomics_32 = (1U << PL_ATOMIC_OPS) - 1,
                                         .atomics_64 = (1U << PL_ATOMIC_OPS) - 1,
                                         .ordering = PL_PUTS_UNORDERED,
                                         .paging = PL_PAGES_ALL};
}

static struct pl_channel *open_channel(unsigned index)
{
    static uint64_t opened;
    if (index >= pl_channel_limit || opened >> index & 1 || (!opened && index))
        pl_fatal("the late conduit was asked for channel %u out of turn.", index);
    opened |= UINT64_C(1) << index;

    const char *seed = getenv("AMXTEST_SEED");
    struct pl_channel *channel = pl_calloc(1, sizeof *channel);
    channel->index = index;
    channel->random = (seed ? strtoull(seed, NULL, 10) : 1) << 32 | pl_job.rank << 8 | index;
    channel->credits = pl_credit_pool(BUFFERS, pl_job.size);
    channel->peers = pl_calloc(pl_job.size, sizeof *channel->peers);
    for (struct peer *peer = channel->peers; peer < channel->peers + pl_job.size; peer++) {
        pl_credit_open(&channel->credits, &peer->account, channel->credits.first_window);
        peer->socket = -1;
    }
    late_open_sockets(channel);
    return channel;
}

/* When the channel next needs a call, if nothing arrives. */
static uint64_t next_duty(const struct pl_channel *channel)
{
    if (channel->to_serve.first || channel->credits.owed.first)
        return 0;
    return PL_MIN(late_next_due(channel), channel->unsent ? pl_now_ns() + RETRY : PL_NEVER);
}

/* Relaxed, so that ThreadSanitizer sees only the order that the caller provides. */
static void enter(struct pl_channel *channel, bool is_commit)
{
    if (atomic_exchange_explicit(&channel->entered, true, memory_order_relaxed))
        pl_fatal("two threads are inside channel %u of the late conduit.", channel->index);
    if (is_commit != (channel->reserved != NULL))
        pl_fatal("on the late conduit, reserve and commit did not come as a pair.");
    atomic_store_explicit(&channel->has_work, true, memory_order_relaxed);
}

static void leave(struct pl_channel *channel)
{
    atomic_store_explicit(&channel->has_work,
                          channel->arrivals.first || next_duty(channel) != PL_NEVER,
                          memory_order_relaxed);
    atomic_store_explicit(&channel->entered, false, memory_order_relaxed);
}

static bool late_peek(struct pl_channel *channel)
{
    return poll(&(struct pollfd){.fd = channel->events, .events = POLLIN}, 1, 0) != 0 ||
           atomic_load_explicit(&channel->has_work, memory_order_relaxed);
}

static void *late_reserve(struct pl_channel *channel, pl_rank peer, enum pl_lane lane, size_t size)
{
    enter(channel, false);
    if (size == 0 || size > max_message || pl_job.nbrhd.of[peer] == pl_job.nbrhd.of[pl_job.rank])
        pl_fatal("the late conduit was given a message of %zu bytes for rank %u, which it need not "
                 "carry.",
                 size, peer);
    struct packet *packet = NULL;
    if (pl_credit_available(&channel->peers[peer].account, lane)) {
        packet = channel->reserved = late_packet(MESSAGE, size);
        packet->header.detail = lane;
        channel->reserved_for = peer;
    }
    leave(channel);
    return packet ? packet->payload : NULL;
}

static void late_commit(struct pl_channel *channel, size_t size, bool more)
{
    enter(channel, true);
    struct packet *packet = channel->reserved;
    struct pl_credit_account *account = &channel->peers[channel->reserved_for].account;
    channel->reserved = NULL;
    if (size > packet->payload_size)
        pl_fatal("the late conduit was given %zu bytes in room for %zu.", size,
                 packet->payload_size);
    if (size) {
        packet->payload_size = size;
        packet->header.grant = pl_credit_grant(account);
        pl_credit_spend(account, packet->header.detail);
        late_post(channel, channel->reserved_for, packet);
    } else {
        free(packet);
    }
    if (!more && !channel->dispatching)
        late_send_posted(channel);
    leave(channel);
}

static bool post_grant(void *context, struct pl_credit_account *account)
{
    struct pl_channel *channel = context;
    struct packet *packet = late_packet(GRANT, 0);
    packet->header.grant = pl_credit_grant(account);
    late_post(channel, (pl_rank)((struct peer *)account - channel->peers), packet);
    return true;
}

static void send_what_is_due(struct pl_channel *channel)
{
    channel->dispatching = false;
    late_post_due(channel);
    pl_credit_settle(&channel->credits, post_grant, channel);
    late_send_posted(channel);
}

static void take(struct pl_channel *channel, struct packet *packet)
{
    const struct header *header = &packet->header;
    struct peer *peer = &channel->peers[header->sender];
    if (header->kind == MESSAGE || header->kind == GRANT)
        pl_credit_accept(&peer->account, header->grant);
    if (header->kind == MESSAGE &&
        peer->arrived[header->detail]++ == peer->account.flows[header->detail].granted)
        pl_fatal("rank %u has overrun its credit on the late conduit.", header->sender);

    if (header->kind == GRANT)
        free(packet);
    else if (header->kind == MESSAGE || header->kind == ANSWER)
        pl_queue_push(&channel->arrivals, &packet->node);
    else
        pl_queue_push(&channel->to_serve, &packet->node);
}

/* An operation is served one call after it came, so that a message beside it is handled first. */
static void make_progress(struct pl_channel *channel)
{
    for (struct pl_node *node; (node = pl_queue_pop(&channel->to_serve));)
        late_serve(channel, PL_ENTRY(node, struct packet, node));
    late_receive(channel, take);
    send_what_is_due(channel);
}

static size_t late_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    enter(channel, false);
    for (struct pl_node *node; (node = pl_queue_pop(&channel->lent));) {
        struct packet *packet = PL_ENTRY(node, struct packet, node);
        explicit_bzero(packet->payload, packet->payload_size);
        free(packet);
    }
    make_progress(channel);

    size_t count = 0;
    for (struct pl_node *node; count < max && (node = pl_queue_pop(&channel->arrivals)); count++) {
        struct packet *packet = PL_ENTRY(node, struct packet, node);
        pl_rank peer = packet->header.sender;
        if (packet->header.kind == MESSAGE) {
            pl_credit_deliver(&channel->credits, &channel->peers[peer].account,
                              packet->header.detail);
            arrivals[count] = (struct pl_arrival){
                .data = packet->payload, .size = (uint32_t)packet->payload_size, .peer = peer};
        } else {
            late_end(channel, packet);
            arrivals[count] = (struct pl_arrival){.data = packet->cookie, .peer = peer};
        }
        pl_queue_push(&channel->lent, node);
    }
    channel->dispatching = count != 0;
    leave(channel);
    return count;
}

static void late_flush(struct pl_channel *channel)
{
    enter(channel, false);
    send_what_is_due(channel);
    leave(channel);
}

static struct pl_alarm late_tend(struct pl_channel *channel)
{
    enter(channel, false);
    make_progress(channel);
    struct pl_alarm alarm = {.fd = channel->events, .deadline = next_duty(channel)};
    leave(channel);
    return alarm;
}

static struct pl_alarm late_arm(struct pl_channel *channel)
{
    enter(channel, false);
    send_what_is_due(channel);
    struct pl_alarm alarm = {.fd = channel->events,
                             .deadline = channel->arrivals.first ? 0 : next_duty(channel)};
    leave(channel);
    return alarm;
}

static void late_pause(struct pl_channel *channel, pl_rank peer, bool paused)
{
    enter(channel, false);
    pl_credit_pause(&channel->credits, &channel->peers[peer].account, paused);
    leave(channel);
}

static size_t late_put(struct pl_channel *channel, const struct pl_transfer *transfer)
{
    enter(channel, false);
    size_t taken = late_start_transfer(channel, PUT, transfer);
    leave(channel);
    return taken;
}

static size_t late_get(struct pl_channel *channel, const struct pl_transfer *transfer)
{
    enter(channel, false);
    size_t taken = late_start_transfer(channel, GET, transfer);
    leave(channel);
    return taken;
}

static bool late_atomic(struct pl_channel *channel, const struct pl_atomic *atomic)
{
    enter(channel, false);
    bool started = late_start_atomic(channel, atomic);
    leave(channel);
    return started;
}

static const struct pl_channel_ops channel_ops = {
    .open = open_channel,
    .reserve = late_reserve,
    .commit = late_commit,
    .poll = late_poll,
    .flush = late_flush,
    .tend = late_tend,
    .arm = late_arm,
    .pause = late_pause,
    .put = late_put,
    .get = late_get,
    .atomic = late_atomic,
    .peek = late_peek,
};

static bool register_on_demand(void *base, size_t size, struct pl_region *region)
{
    return !(pl_job.rank == 1 && getenv("LATE_REFUSES_PAGING")) &&
           late_register(base, size, region);
}

static bool register_device_memory(const struct pl_device_memory *memory, struct pl_region *region,
                                   char *why, size_t why_size)
{
    if (!getenv("LATE_REFUSES_DEVICES"))
        return late_register_device(memory, region, why, why_size);
    snprintf(why, why_size, "LATE_REFUSES_DEVICES is set");
    return false;
}

const struct pl_conduit pl_conduit_late = {
    .open = late_open,
    .wake = late_wake,
    .register_memory = late_register,
    .register_on_demand = register_on_demand,
    .register_device_memory = register_device_memory,
    .deregister_memory = late_deregister,
    .channels = &channel_ops,
};
