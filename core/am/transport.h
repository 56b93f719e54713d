/* A transport is a conduit that has been opened, in the one form that core uses: with channels. */
#ifndef PL_TRANSPORT_H
#define PL_TRANSPORT_H

#include <stdatomic.h>

#include "conduit.h"

struct pl_transport {
    const struct pl_conduit *conduit;
    struct pl_channel_ops ops;
    struct pl_conduit_limits limits; /* with "atomics" and an unstated ordering spelt out */
};

static inline bool pl_puts_precede(const struct pl_conduit_limits *limits, enum pl_lane lane)
{
    return limits->ordering == PL_ALL_ORDERED ||
           (limits->ordering == PL_PUTS_ORDERED && lane == PL_REQUEST_LANE);
}

/* Collective. pl_channel_limit must be 1 for a conduit without channels. */
void pl_transport_open(struct pl_transport *transport, const struct pl_conduit *conduit,
                       const char *name);

/* A bit for every index that pl_channel_wanted was given, and what it calls for a new one. */
extern _Atomic uint64_t pl_channels_wanted;
extern void (*pl_on_channel_wanted)(void);

#endif
