#include "am/shield.h"

#include "util/cancel.h"

static struct pl_channel_ops inner;

static void *shielded_reserve(struct pl_channel *channel, pl_rank peer, enum pl_lane lane,
                              size_t size)
{
    PL_NO_CANCELLATION;
    return inner.reserve(channel, peer, lane, size);
}

static void shielded_commit(struct pl_channel *channel, size_t size, bool more)
{
    PL_NO_CANCELLATION;
    inner.commit(channel, size, more);
}

static size_t shielded_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    PL_NO_CANCELLATION;
    return inner.poll(channel, arrivals, max);
}

static void shielded_flush(struct pl_channel *channel)
{
    PL_NO_CANCELLATION;
    inner.flush(channel);
}

static void shielded_pause(struct pl_channel *channel, pl_rank peer, bool paused)
{
    PL_NO_CANCELLATION;
    inner.pause(channel, peer, paused);
}

static size_t shielded_put(struct pl_channel *channel, const struct pl_transfer *transfer)
{
    PL_NO_CANCELLATION;
    return inner.put(channel, transfer);
}

static size_t shielded_get(struct pl_channel *channel, const struct pl_transfer *transfer)
{
    PL_NO_CANCELLATION;
    return inner.get(channel, transfer);
}

static bool shielded_atomic(struct pl_channel *channel, const struct pl_atomic *atomic)
{
    PL_NO_CANCELLATION;
    return inner.atomic(channel, atomic);
}

static size_t shielded_send_run(struct pl_channel *channel, pl_rank peer, enum pl_lane lane,
                                const struct pl_run *run)
{
    PL_NO_CANCELLATION;
    return inner.send_run(channel, peer, lane, run);
}

static bool shielded_peek(struct pl_channel *channel)
{
    PL_NO_CANCELLATION;
    return inner.peek(channel);
}

void pl_shield_from_cancellation(struct pl_channel_ops *ops)
{
    if (ops->never_cancels)
        return;
    inner = *ops;
#define SHIELD(operation) ops->operation = inner.operation ? shielded_##operation : NULL
    SHIELD(reserve);
    SHIELD(commit);
    SHIELD(poll);
    SHIELD(flush);
    SHIELD(pause);
    SHIELD(put);
    SHIELD(get);
    SHIELD(atomic);
    SHIELD(peek);
    SHIELD(send_run);
}
