/* Choosing how a transfer travels. */
#ifndef PL_KINDS_ROUTE_H
#define PL_KINDS_ROUTE_H

#include "kinds/class.h"

/* A put or get with device memory on at least one side. */
struct pl_device_transfer {
    bool is_put;
    char *local, *remote;
    size_t size;
    struct pl_device *local_device; /* null for host memory */
    bool remote_is_device;
    gex_EP_Index_t remote_endpoint;
    struct pl_target target;
};

/* Fills in all but the direction and the local address. Ends the job as pl_resolve does. */
struct pl_device_transfer pl_device_transfer_with(gex_EP_Index_t initiator, gex_EP_Location_t owner,
                                                  const void *remote, size_t size,
                                                  const char *call);

struct pl_route {
    plenum_route_t kind;
    const char *why_staged;
    struct pl_device *copier;
    char *mapped; /* the remote range, as the copier sees it */
    bool holds_copier;
};

/* The route serves until it is left, which may be as soon as the transfer has started. */
struct pl_route pl_route_find(const struct pl_device_transfer *transfer);
void pl_route_leave(const struct pl_route *route, const char *call);

#endif
