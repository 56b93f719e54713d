/* Chooses a transfer's route, and starts it. */
#include "kinds/transfer.h"

#include "kinds/copies.h"
#include "kinds/kinds.h"
#include "kinds/neighbours.h"
#include "kinds/segment.h"
#include "kinds/staging.h"
#include "rma/event.h"

/* A driver's own queue is about as long, and blocks its caller when it is full. */
enum { MAX_COPIES = 512 };

struct route {
    plenum_route_t kind;
    const char *why_staged;
    struct pl_device *copier;
    char *mapped; /* the remote range, as the copier sees it */
    bool holds_copier;
};

static struct route staged(const char *why)
{
    return (struct route){.kind = PLENUM_ROUTE_STAGED, .why_staged = why};
}

/* The remote side is this rank's, or a neighbour's host memory that this process has mapped. */
static struct route route_within_process(const struct pl_device_transfer *transfer)
{
    struct route route = {.kind = PLENUM_ROUTE_COPY,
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

static struct route route_to_neighbours_device(const struct pl_device_transfer *transfer,
                                               gex_EP_Location_t owner)
{
    struct route route = {.copier = transfer->local_device};
    if (!route.copier)
        route.holds_copier = (route.copier = pl_hold_device_near(owner, &route.why_staged));
    char *base = route.copier ? pl_map_neighbour(route.copier, owner, &route.why_staged) : NULL;
    route.kind = base ? PLENUM_ROUTE_COPY : PLENUM_ROUTE_STAGED;
    route.mapped = base ? base + ((uintptr_t)transfer->remote - transfer->target.base) : NULL;
    return route;
}

static struct route route_between_hosts(const struct pl_device_transfer *transfer)
{
    const struct pli_segment *own = pl_endpoints[transfer->target.initiator]->segment;
    if (transfer->local_device && !own->is_registered)
        return staged(pl_why_unregistered(own));
    if (transfer->target.one_sided)
        return (struct route){.kind = PLENUM_ROUTE_RDMA};
    return staged(pl_network_takes_devices()
                      ? "the peer's segment is not registered with the network"
                      : "this network cannot register device memory");
}

static struct route find_route(const struct pl_device_transfer *transfer)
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

static void leave_route(const struct route *route, const char *call)
{
    if (route->holds_copier)
        pl_device_release(route->copier, call);
}

static struct pl_device_transfer describe(gex_EP_Index_t initiator, gex_EP_Location_t owner,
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
    struct route route = {.kind = PLENUM_ROUTE_HOST};
    if (pl_involves_device(pl_initiator(tm), owner)) {
        /* Under GASNET_SEGMENT_EVERYTHING a first endpoint has no base, and any address will do. */
        uintptr_t base = PL_MAX(pl_segment_at(owner).base, 1);
        struct pl_device_transfer transfer =
            describe(pl_initiator(tm), owner, (void *)base, 1, __func__);
        route = find_route(&transfer);
        leave_route(&route, __func__);
    }
    if (why_p)
        *why_p = route.kind == PLENUM_ROUTE_STAGED ? route.why_staged : NULL;
    return route.kind;
}

struct whole_copy {
    struct pl_copy copy;
    struct pl_counter *counter;
};

static void end_whole_copy(struct pl_copy *copy)
{
    struct whole_copy *whole = (struct whole_copy *)copy;
    pl_counter_finish(whole->counter, 1);
    free(whole);
}

static void start_whole_copy(const struct pl_device_transfer *transfer, const struct route *route,
                             struct pl_counter *counter)
{
    bool is_put = transfer->is_put;
    bool from_device = is_put ? transfer->local_device != NULL : transfer->remote_is_device;
    bool to_device = is_put ? transfer->remote_is_device : transfer->local_device != NULL;
    struct whole_copy *whole = pl_malloc(sizeof *whole);
    *whole = (struct whole_copy){.copy.ended = end_whole_copy, .counter = counter};
    counter->started++;
    pl_copy_start(&whole->copy, route->copier,
                  !from_device ? PL_TO_DEVICE
                  : to_device  ? PL_BETWEEN_DEVICES
                               : PL_TO_HOST,
                  is_put ? route->mapped : transfer->local,
                  is_put ? transfer->local : route->mapped, transfer->size);
}

static bool has_room(const struct pl_device_transfer *transfer, plenum_route_t route, bool at_once)
{
    if (route == PLENUM_ROUTE_STAGED)
        return pl_staging_has_room(transfer, at_once);
    return route == PLENUM_ROUTE_RDMA || pl_copies_under_way() < MAX_COPIES;
}

/* Returns false for a refusal. With "frees_source", a put waits until it has no more use for it. */
static bool start(const struct pl_device_transfer *transfer, const struct route *route,
                  bool frees_source, struct pl_counter *counter, enum pl_when_full when_full,
                  const char *call)
{
    if (when_full == PL_REFUSE && !has_room(transfer, route->kind, true))
        return false;
    if (when_full == PL_POLL) {
        pl_poll_occasionally(transfer->size);
        PL_WAIT_WHILE (!has_room(transfer, route->kind, false), call)
            continue;
    }
    struct pli_event source_use = {0};
    struct pl_counter *until_source_is_free = frees_source ? &source_use.counter : counter;
    bool accepted = true;
    if (route->kind == PLENUM_ROUTE_STAGED) {
        pl_stage(transfer, counter, frees_source ? &source_use.counter : NULL);
    } else if (route->kind == PLENUM_ROUTE_COPY) {
        start_whole_copy(transfer, route, until_source_is_free);
    } else {
        bool copy = frees_source && !transfer->local_device && transfer->size <= PL_COPY_PUTS_UP_TO;
        accepted = pl_network_transfer(
            &transfer->target, transfer->is_put,
            &(struct pl_transfer){.local = transfer->local,
                                  .remote = (uintptr_t)transfer->remote,
                                  .size = transfer->size,
                                  .copy = copy,
                                  .local_is_device = transfer->local_device != NULL,
                                  .remote_is_device = transfer->remote_is_device,
                                  .cookie = copy ? counter : until_source_is_free},
            when_full);
    }
    pl_event_wait(&source_use, call);
    return accepted;
}

static void set_local_side(struct pl_device_transfer *transfer, const void *local, const char *call)
{
    const struct pli_endpoint *own = pl_endpoints[transfer->target.initiator];
    transfer->local = (char *)local;
    if (transfer->local_device && !pl_own_device_holding(own->index, local, transfer->size))
        pl_fatal(
            "%s: %zu bytes at %p lie outside the device segment of this rank's endpoint %u, "
            "which has %zu bytes from %p. For host memory, make the pair with an endpoint that "
            "has no device segment.",
            call, transfer->size, local, own->index, (size_t)own->size, (void *)own->base);
}

/* For a get, lc_opt is GEX_EVENT_DEFER. */
static gex_Event_t run(const struct pl_device_transfer *transfer, gex_Event_t *lc_opt,
                       gex_Flags_t flags, enum pli_sync sync, const char *call)
{
    struct pl_operation operation;
    struct pl_counter *counter =
        pl_operation_begin(&operation, sync, transfer->is_put ? GEX_EC_PUT : GEX_EC_GET, call);
    struct route route = find_route(transfer);
    bool accepted =
        start(transfer, &route, lc_opt == GEX_EVENT_NOW, counter, pl_when_full_for(flags), call);
    leave_route(&route, call);
    if (accepted && transfer->is_put && lc_opt != GEX_EVENT_NOW)
        pl_operation_keeps_source(&operation);
    gex_Event_t event = pl_operation_end(&operation, accepted);
    if (accepted && (uintptr_t)lc_opt > (uintptr_t)GEX_EVENT_GROUP)
        *lc_opt = gex_Event_QueryLeaf(event, GEX_EC_LC);
    return event;
}

gex_Event_t pl_device_put(gex_EP_Index_t initiator, gex_EP_Location_t owner, void *dest,
                          const void *source, size_t size, gex_Event_t *lc_opt, gex_Flags_t flags,
                          enum pli_sync sync, const char *call)
{
    struct pl_device_transfer transfer = describe(initiator, owner, dest, size, call);
    transfer.is_put = true;
    set_local_side(&transfer, source, call);
    return run(&transfer, lc_opt, flags, sync, call);
}

gex_Event_t pl_device_get(gex_EP_Index_t initiator, gex_EP_Location_t owner, void *dest,
                          const void *source, size_t size, gex_Flags_t flags, enum pli_sync sync,
                          const char *call)
{
    struct pl_device_transfer transfer = describe(initiator, owner, source, size, call);
    set_local_side(&transfer, dest, call);
    return run(&transfer, GEX_EVENT_DEFER, flags, sync, call);
}
