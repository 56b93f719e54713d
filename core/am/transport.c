#include "am/transport.h"

unsigned pl_channel_limit = 1;
_Atomic uint64_t pl_channels_wanted;
void (*pl_on_channel_wanted)(void);

void pl_channel_wanted(unsigned index)
{
    uint64_t bit = UINT64_C(1) << index;
    if (!(atomic_load_explicit(&pl_channels_wanted, memory_order_relaxed) & bit) &&
        !(atomic_fetch_or(&pl_channels_wanted, bit) & bit) && pl_on_channel_wanted)
        pl_on_channel_wanted();
}

/* A conduit without channels serves as its own only channel. */

static const struct pl_conduit *opening;

static const struct pl_conduit *conduit_of(const struct pl_channel *channel)
{
    return (const struct pl_conduit *)channel;
}

static struct pl_channel *only_open(unsigned index)
{
    (void)index;
    return (struct pl_channel *)opening;
}

static void *only_reserve(struct pl_channel *channel, pl_rank peer, enum pl_lane lane, size_t size)
{
    return conduit_of(channel)->reserve(peer, lane, size);
}

static void only_commit(struct pl_channel *channel, size_t size, bool more)
{
    conduit_of(channel)->commit(size, more);
}

static size_t only_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    return conduit_of(channel)->poll(arrivals, max);
}

static void only_flush(struct pl_channel *channel)
{
    conduit_of(channel)->flush();
}

static struct pl_alarm only_tend(struct pl_channel *channel)
{
    return conduit_of(channel)->tend();
}

static struct pl_alarm only_arm(struct pl_channel *channel)
{
    return conduit_of(channel)->arm();
}

static void only_disarm(struct pl_channel *channel)
{
    conduit_of(channel)->disarm();
}

static void only_pause(struct pl_channel *channel, pl_rank peer, bool paused)
{
    conduit_of(channel)->pause(peer, paused);
}

static size_t only_put(struct pl_channel *channel, const struct pl_transfer *transfer)
{
    return conduit_of(channel)->put(transfer);
}

static size_t only_get(struct pl_channel *channel, const struct pl_transfer *transfer)
{
    return conduit_of(channel)->get(transfer);
}

static bool only_atomic(struct pl_channel *channel, const struct pl_atomic *atomic)
{
    return conduit_of(channel)->atomic(atomic);
}

static struct pl_channel_ops as_only_channel(const struct pl_conduit *conduit)
{
#define IF_OFFERED(operation) .operation = conduit->operation ? only_##operation : NULL
    opening = conduit;
    return (struct pl_channel_ops){
        .open = only_open,
        IF_OFFERED(reserve),
        IF_OFFERED(commit),
        IF_OFFERED(poll),
        IF_OFFERED(flush),
        IF_OFFERED(tend),
        IF_OFFERED(arm),
        IF_OFFERED(disarm),
        IF_OFFERED(pause),
        IF_OFFERED(put),
        IF_OFFERED(get),
        IF_OFFERED(atomic),
    };
}

void pl_transport_open(struct pl_transport *transport, const struct pl_conduit *conduit,
                       const char *name)
{
    struct pl_conduit_limits *limits = &transport->limits;
    *transport = (struct pl_transport){.conduit = conduit};
    conduit->open(limits);
    transport->ops = conduit->channels ? *conduit->channels : as_only_channel(conduit);

    if (limits->max_message < PL_LEAST_MAX_MESSAGE)
        pl_fatal_once("the %s conduit carries messages of %zu bytes, and must carry at least %d.",
                      name, limits->max_message, PL_LEAST_MAX_MESSAGE);
    if (limits->atomics)
        limits->atomics_64 |= 1U << PL_FETCH_ADD | 1U << PL_COMPARE_SWAP;
    limits->atomics = limits->atomics_32 || limits->atomics_64;
    if (limits->ordering == PL_ORDERING_UNSTATED)
        limits->ordering = PL_PUTS_ORDERED;
}
