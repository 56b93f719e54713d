#include "kinds/route.h"

#include "kinds/kinds.h"
#include "kinds/neighbours.h"
#include "kinds/segment.h"

static struct pl_route staged(const char *why)
{
    return (struct pl_route){.kind = PLENUM_ROUTE_STAGED, .why_staged = why};
}

/* The remote side is this rank's, or a neighbour's host memory that this process has mapped. */
static struct pl_route route_within_process(const struct pl_device_transfer *transfer)
{
    struct pl_route route = {.kind = PLENUM_ROUTE_COPY,
                             .copier = transfer->local_device,
                             .mapped = transfer->target.local};
    if (!transfer->remote_is_device)
        return route;
    const struct pli_segment *remote = pl_endpoints[transfer->remote_endpoint]->segment;
    if (route.copier && route.copier != pl_device_of(remote->kind) &&
        pl_is_guarded(pl_endpoints[transfer->target.initiator]->segment))
        return pl_is_guarded(remote) ? staged("two GPUs' memory from cuMemMap may be out of each "
                                              "other's reach")
                                     : route;
    route.copier = pl_device_of(remote->kind);
    return route;
}

static struct pl_route route_to_neighbours_device(const struct pl_device_transfer *transfer,
                                                  gex_EP_Location_t owner)
{
    struct pl_route route = {.copier = transfer->local_device};
    if (!route.copier)
        route.holds_copier = (route.copier = pl_hold_device_near(owner, &route.why_staged));
    char *base = route.copier ? pl_map_neighbour(route.copier, owner, &route.why_staged) : NULL;
    route.kind = base ? PLENUM_ROUTE_COPY : PLENUM_ROUTE_STAGED;
    route.mapped = base ? base + ((uintptr_t)transfer->remote - transfer->target.base) : NULL;
    return route;
}

static struct pl_route route_between_hosts(const struct pl_device_transfer *transfer)
{
    const struct pli_segment *own = pl_endpoints[transfer->target.initiator]->segment;
    if (transfer->local_device && !own->is_registered)
        return staged(pl_why_unregistered(own));
    if (transfer->target.one_sided)
        return (struct pl_route){.kind = PLENUM_ROUTE_RDMA};
    return staged(pl_network_takes_devices()
                      ? "the peer's segment is not registered with the network"
                      : "this network cannot register device memory");
}

struct pl_route pl_route_find(const struct pl_device_transfer *transfer)
{
    gex_EP_Location_t owner = {transfer->target.peer, transfer->remote_endpoint};
    if (pl_reference_only)
        return staged("PLENUM_REFERENCE is on");
    if (transfer->target.local)
        return route_within_process(transfer);
    if (!pl_is_neighbour(owner.gex_rank))
        return route_between_hosts(transfer);
    if (!transfer->remote_is_device)
        return staged("the neighbour's host memory is not shared, as an attached segment is");
    return route_to_neighbours_device(transfer, owner);
}

void pl_route_leave(const struct pl_route *route, const char *call)
{
    if (route->holds_copier)
        pl_device_release(route->copier, call);
}

struct pl_device_transfer pl_device_transfer_with(gex_EP_Index_t initiator, gex_EP_Location_t owner,
                                                  const void *remote, size_t size, const char *call)
{
    return (struct pl_device_transfer){
        .remote = (char *)remote,
        .size = size,
        .local_device = pl_device_of(pl_endpoints[initiator]->kind),
        .remote_is_device = pl_memory_at(owner) != PL_HOST_MEMORY,
        .remote_endpoint = owner.gex_ep_index,
        .target = pl_resolve_any_memory(initiator, owner, remote, size, call)};
}

plenum_route_t plenum_device_route(gex_TM_t tm, gex_Rank_t rank, const char **why_p)
{
    pl_check_may_block(__func__);
    gex_EP_Location_t owner = pl_locate(tm, rank, __func__);
    struct pl_route route = {.kind = PLENUM_ROUTE_HOST};
    if (pl_involves_device(pl_initiator(tm), owner)) {
        /* Under GASNET_SEGMENT_EVERYTHING a first endpoint has no base, and any address will do. */
        uintptr_t base = PL_MAX(pl_segment_at(owner).base, 1);
        struct pl_device_transfer transfer =
            pl_device_transfer_with(pl_initiator(tm), owner, (void *)base, 1, __func__);
        route = pl_route_find(&transfer);
        pl_route_leave(&route, __func__);
    }
    if (why_p)
        *why_p = route.kind == PLENUM_ROUTE_STAGED ? route.why_staged : NULL;
    return route.kind;
}
