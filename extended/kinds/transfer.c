/* Starting a transfer on its route, and the completion options. */
#include "kinds/transfer.h"

#include "kinds/copies.h"
#include "kinds/staging.h"
#include "rma/event.h"

/* A driver's own queue is about as long, and blocks its caller when it is full. */
enum { MAX_COPIES = 512 };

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

/* Returns false if the driver will not do it in one. */
static bool try_whole_copy(const struct pl_device_transfer *transfer, const struct pl_route *route,
                           struct pl_counter *counter)
{
    bool is_put = transfer->is_put;
    enum pl_direction direction = PL_BETWEEN_DEVICES;
    if (!transfer->local_device || !transfer->remote_is_device)
        direction = is_put == transfer->remote_is_device ? PL_TO_DEVICE : PL_TO_HOST;
    struct whole_copy *whole = pl_malloc(sizeof *whole);
    *whole = (struct whole_copy){.copy.ended = end_whole_copy, .counter = counter};
    counter->started++;
    if (pl_copy_try(&whole->copy, route->copier, direction,
                    is_put ? route->mapped : transfer->local,
                    is_put ? transfer->local : route->mapped, transfer->size))
        return true;
    end_whole_copy(&whole->copy);
    return false;
}

static void await_device_alone(const struct pl_counter *counter)
{
    while (!pl_counter_done(counter))
        pl_copies_wait_step();
}

static bool start_rdma(const struct pl_device_transfer *transfer, bool copy,
                       struct pl_counter *counter, enum pl_when_full when_full)
{
    return pl_network_transfer(
        &transfer->target, transfer->is_put,
        &(struct pl_transfer){.local = transfer->local,
                              .remote = (uintptr_t)transfer->remote,
                              .size = transfer->size,
                              .copy = copy,
                              .local_is_device = transfer->local_device != NULL,
                              .remote_is_device = transfer->remote_is_device,
                              .cookie = counter},
        when_full);
}

/* A put that must free its source, and may neither poll nor wait for its peer, sends a copy. */
static bool put_snapshot(struct pl_device_transfer put, struct pl_counter *counter)
{
    if (!put.local_device && put.target.one_sided)
        return start_rdma(&put, true, counter, PL_REFUSE);
    if (!pl_can_afford(PL_REQUEST_LANE, put.size))
        return false;
    char *snapshot = pl_malloc(put.size);
    if (put.local_device) {
        struct pl_counter taken = {.started = 1};
        struct whole_copy *whole = pl_malloc(sizeof *whole);
        *whole = (struct whole_copy){.copy.ended = end_whole_copy, .counter = &taken};
        pl_copy_start(&whole->copy, put.local_device, PL_TO_HOST, snapshot, put.local, put.size);
        await_device_alone(&taken);
    } else {
        memcpy(snapshot, put.local, put.size);
    }
    put.local = snapshot;
    put.local_device = NULL;
    if (!put.target.one_sided) {
        pl_stage_snapshot(&put, counter);
        return true;
    }
    bool accepted = start_rdma(&put, true, counter, PL_REFUSE);
    free(snapshot);
    return accepted;
}

static bool has_room(const struct pl_device_transfer *transfer, plenum_route_t route, bool at_once)
{
    if (route == PLENUM_ROUTE_STAGED)
        return pl_staging_has_room(transfer, at_once);
    return route == PLENUM_ROUTE_RDMA || pl_copies_under_way() < MAX_COPIES;
}

static bool find_room(const struct pl_device_transfer *transfer, plenum_route_t route,
                      enum pl_when_full when_full, const char *call)
{
    if (when_full == PL_REFUSE)
        return has_room(transfer, route, true);
    pl_poll_occasionally(transfer->size);
    PL_WAIT_WHILE (!has_room(transfer, route, false), call)
        continue;
    return true;
}

/* Returns false for a refusal. With "frees_source", a put waits until it has no more use for it. */
static bool start(const struct pl_device_transfer *transfer, struct pl_route *route,
                  bool frees_source, struct pl_counter *counter, enum pl_when_full when_full,
                  const char *call)
{
    struct pli_event source_use = {0};
    struct pl_counter *while_source_is_used = frees_source ? &source_use.counter : counter;
    if (route->kind == PLENUM_ROUTE_COPY) {
        if (!find_room(transfer, route->kind, when_full, call))
            return false;
        if (try_whole_copy(transfer, route, while_source_is_used)) {
            if (when_full == PL_REFUSE)
                await_device_alone(&source_use.counter);
            pl_event_wait(&source_use, call);
            return true;
        }
        route->kind = PLENUM_ROUTE_STAGED;
    }
    if (!find_room(transfer, route->kind, when_full, call))
        return false;
    if (frees_source && when_full == PL_REFUSE)
        return put_snapshot(*transfer, counter);
    bool accepted = true;
    if (route->kind == PLENUM_ROUTE_STAGED)
        pl_stage(transfer, counter, frees_source ? &source_use.counter : NULL);
    else if (frees_source && !transfer->local_device && transfer->size <= PL_COPY_PUTS_UP_TO)
        accepted = start_rdma(transfer, true, counter, when_full);
    else
        accepted = start_rdma(transfer, false, while_source_is_used, when_full);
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
    struct pl_route route = pl_route_find(transfer);
    bool accepted = start(transfer, &route, lc_opt == GEX_EVENT_NOW && sync != PLI_BLOCKING,
                          counter, pl_when_full_for(flags), call);
    pl_route_leave(&route, call);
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
    struct pl_device_transfer transfer =
        pl_device_transfer_with(initiator, owner, dest, size, call);
    transfer.is_put = true;
    set_local_side(&transfer, source, call);
    return run(&transfer, lc_opt, flags, sync, call);
}

gex_Event_t pl_device_get(gex_EP_Index_t initiator, gex_EP_Location_t owner, void *dest,
                          const void *source, size_t size, gex_Flags_t flags, enum pli_sync sync,
                          const char *call)
{
    struct pl_device_transfer transfer =
        pl_device_transfer_with(initiator, owner, source, size, call);
    set_local_side(&transfer, dest, call);
    return run(&transfer, GEX_EVENT_DEFER, flags, sync, call);
}
