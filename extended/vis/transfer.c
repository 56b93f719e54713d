/* Chooses the route of a non-contiguous transfer, and tells the peer of its end if asked to. */
#include "transfer.h"

#include "core.h"
#include "extended.h"

/* Runs of this average size are worth a put or get each. Shorter ones are packed. */
enum { LONG_FOR_NETWORK = 1024, LONG_FOR_KERNEL = 4096, LONG_FOR_MESSAGES = 16 * 1024 };

_Thread_local struct pl_vis_completion pl_vis_completion;
int pli_vis_notifies;

void gex_VIS_SetPeerCompletionHandler(gex_AM_Index_t handler, const void *source, size_t size,
                                      gex_Flags_t flags)
{
    (void)flags;
    if (handler && size > GEX_VIS_MAX_PEERCOMPLETION)
        pl_fatal("%s: the payload of %zu bytes is over GEX_VIS_MAX_PEERCOMPLETION, %zu", __func__,
                 size, GEX_VIS_MAX_PEERCOMPLETION);
    if (!__atomic_load_n(&pli_vis_notifies, __ATOMIC_RELAXED))
        __atomic_store_n(&pli_vis_notifies, 1, __ATOMIC_RELAXED);
    pl_vis_completion.handler = handler;
    pl_vis_completion.source = source;
    pl_vis_completion.size = size;
}

void pl_vis_start(void)
{
    pl_packed_start();
    pl_vis_notices_start();
    pl_vis_immediate_start();
}

static void copy_directly(struct pl_side *dest, struct pl_side *source, struct pl_side *remote,
                          const char *local)
{
    ptrdiff_t shift = (ptrdiff_t)((uintptr_t)local - remote->low);
    if (remote->walk.shape == PL_STRIDED) {
        remote->walk.strided += shift;
        pl_walk_copy_alike(&dest->walk, &source->walk);
    } else {
        remote->walk.shift = shift;
        pl_walk_copy_lists(&dest->walk, &source->walk, dest->size);
    }
    PLI_FENCE(__ATOMIC_ACQ_REL);
}

static bool send(const struct pli_vis_call *call, struct pl_vis_rest *rest,
                 struct pl_counter *counter)
{
    enum pl_when_full when_full = pl_when_full_for(call->flags);
    if (rest->is_packed && !rest->is_put)
        return pl_packed_get(rest->target.peer, rest->source, rest->dest, rest->size, counter,
                             when_full);
    gex_EP_Location_t peer = pl_locate(call->tm, call->rank, call->name);
    if (when_full == PL_REFUSE)
        return pl_vis_send_immediately(rest, peer, &pl_vis_completion, counter);
    while (rest->size)
        pl_vis_send_next(rest, counter, PL_POLL);
    if (pl_vis_completion.handler) {
        if (rest->target.one_sided)
            pl_order_after_puts(counter, call->name);
        pl_vis_notify(peer, &pl_vis_completion, PL_POLL);
    }
    return true;
}

static PL_NOINLINE gex_Event_t transfer_remotely(const struct pli_vis_call *call,
                                                 struct pl_target target, struct pl_side *dest,
                                                 struct pl_side *source)
{
    pl_side_simplify(dest);
    pl_side_simplify(source);
    size_t runs = PL_MAX(dest->runs, source->runs);
    target.one_sided &= dest->size >= runs * pl_min_transfer;
    size_t long_run = target.one_sided ? LONG_FOR_NETWORK
                      : target.crosses ? LONG_FOR_KERNEL
                                       : LONG_FOR_MESSAGES;
    struct pl_vis_rest rest = {.target = target,
                               .dest = &dest->walk,
                               .source = &source->walk,
                               .size = dest->size,
                               .is_put = call->direction == PLI_PUT,
                               .is_packed = runs > 1 && dest->size / runs < long_run,
                               .call = call->name};

    struct pl_operation operation;
    struct pl_counter *counter = pl_operation_begin(
        &operation, call->sync, rest.is_put ? GEX_EC_PUT : GEX_EC_GET, call->name);
    bool accepted = send(call, &rest, counter);
    /* A packed put has read its source, unless it has left some to later polls. */
    if (accepted && rest.is_put && (!rest.is_packed || rest.size))
        pl_operation_keeps_source(&operation);
    if (accepted)
        pl_vis_completion.handler = 0;
    return pl_operation_end(&operation, accepted);
}

/* For a transfer that needs no other message. A refusal must come before any byte moves. */
static bool may_notify(const struct pli_vis_call *call)
{
    pl_check_may_block(call->name);
    return !(call->flags & GEX_FLAG_IMMEDIATE) ||
           pl_may_queue(pl_locate(call->tm, call->rank, call->name).gex_rank, PL_REQUEST_LANE, 0);
}

gex_Event_t pl_vis_transfer(const struct pli_vis_call *call, struct pl_side *dest,
                            struct pl_side *source)
{
    const bool put = call->direction == PLI_PUT;
    if (dest->size != source->size)
        pl_fatal("%s: the destination holds %zu bytes and the source %zu; they must be equal",
                 call->name, dest->size, source->size);
    if (pl_vis_completion.handler && !put)
        pl_fatal("%s: a peer-completion handler is set, and only a put can take one", call->name);

    struct pl_side *remote = put ? dest : source;
    void *local = NULL;
    if (dest->size) {
        void *low = (void *)remote->low;
        size_t extent = remote->high - remote->low;
        if (!pli_mapped(call->tm, call->rank, low, extent, &local)) {
            gex_EP_Location_t owner = pl_locate(call->tm, call->rank, call->name);
            struct pl_target target =
                pl_resolve(pl_initiator(call->tm), owner, low, extent, call->name);
            if (!target.local)
                return transfer_remotely(call, target, dest, source);
            local = target.local;
        }
    }
    if (pl_vis_completion.handler && !may_notify(call))
        return GEX_EVENT_NO_OP;
    if (dest->size)
        copy_directly(dest, source, remote, local);
    if (pl_vis_completion.handler) {
        pl_vis_notify(pl_locate(call->tm, call->rank, call->name), &pl_vis_completion,
                      call->flags & GEX_FLAG_IMMEDIATE ? PL_QUEUE : PL_POLL);
        pl_vis_completion.handler = 0;
    }
    return GEX_EVENT_INVALID;
}
