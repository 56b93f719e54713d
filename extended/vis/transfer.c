/* Chooses the route of a non-contiguous transfer, and tells the peer of its end if asked to. */
#include "transfer.h"

#include "core.h"
#include "extended.h"
#include "rma/rma.h"

static pl_handler_id notice_id;

/* Runs of this average size are worth a put or get each. Shorter ones are packed. */
enum { LONG_FOR_NETWORK = 1024, LONG_FOR_MESSAGES = 16 * 1024 };

struct notice {
    gex_EP_Index_t endpoint;
    uint16_t handler;
};

_Thread_local struct pl_vis_completion pl_vis_completion;

void gex_VIS_SetPeerCompletionHandler(gex_AM_Index_t handler, const void *source, size_t size,
                                      gex_Flags_t flags)
{
    (void)flags;
    if (handler && size > GEX_VIS_MAX_PEERCOMPLETION)
        pl_fatal("%s: the payload of %zu bytes is over GEX_VIS_MAX_PEERCOMPLETION, %zu", __func__,
                 size, GEX_VIS_MAX_PEERCOMPLETION);
    pl_vis_completion.handler = handler;
    pl_vis_completion.source = source;
    pl_vis_completion.size = size;
}

static void notify(const struct pli_vis_call *call)
{
    gex_EP_Location_t peer = pl_locate(call->tm, call->rank, call->name);
    struct notice notice = {peer.gex_ep_index, pl_vis_completion.handler};
    struct pl_message message = {.handler = notice_id,
                                 .head = &notice,
                                 .head_size = sizeof notice,
                                 .data = pl_vis_completion.source,
                                 .size = pl_vis_completion.size};
    pl_check_may_block(call->name);
    pl_vis_completion.handler = 0;
    pl_am_request(peer.gex_rank, &message, PL_POLL);
}

static void on_notice(struct pli_token *token)
{
    const struct notice *notice = token->head;
    pl_am_run_client_handler(token, notice->endpoint, (gex_AM_Index_t)notice->handler, token->data,
                             token->size);
}

void pl_vis_start(void)
{
    pl_packed_start();
    notice_id = pl_am_register(on_notice, PL_LIKE_A_CLIENTS);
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

static bool send_runs(const struct pli_vis_call *call, struct pl_target target,
                      struct pl_side *dest, struct pl_side *source, struct pl_counter *counter)
{
    gex_Flags_t flags = call->flags;
    for (size_t left = dest->size, part; left; left -= part, flags = 0) {
        gex_Memvec_t to = pl_walk_peek(&dest->walk), from = pl_walk_peek(&source->walk);
        part = PL_MIN(to.gex_len, from.gex_len);
        if (call->direction == PLI_PUT
                ? !pl_start_put(target, to.gex_addr, from.gex_addr, part, true, counter, flags,
                                call->name)
                : !pl_start_get(target, to.gex_addr, from.gex_addr, part, counter, flags))
            return false;
        pl_walk_skip(&dest->walk, part);
        pl_walk_skip(&source->walk, part);
    }
    return true;
}

static bool send(const struct pli_vis_call *call, struct pl_target target, struct pl_side *dest,
                 struct pl_side *source, struct pl_operation *operation, struct pl_counter *counter)
{
    pl_side_simplify(dest);
    pl_side_simplify(source);
    size_t runs = PL_MAX(dest->runs, source->runs);
    if (runs == 1 ||
        dest->size / runs >= (target.one_sided ? LONG_FOR_NETWORK : LONG_FOR_MESSAGES)) {
        if (call->direction == PLI_PUT)
            pl_operation_keeps_source(operation);
        return send_runs(call, target, dest, source, counter);
    }
    enum pl_when_full when_full = pl_when_full_for(call->flags);
    if (call->direction == PLI_PUT)
        return pl_packed_put(target.peer, &dest->walk, &source->walk, dest->size, counter,
                             when_full);
    return pl_packed_get(target.peer, &source->walk, &dest->walk, dest->size, counter, when_full);
}

static PL_NOINLINE gex_Event_t transfer_remotely(const struct pli_vis_call *call,
                                                 struct pl_target target, struct pl_side *dest,
                                                 struct pl_side *source)
{
    struct pl_operation operation;
    struct pl_counter *counter = pl_operation_begin(
        &operation, call->sync, call->direction == PLI_PUT ? GEX_EC_PUT : GEX_EC_GET, call->name);
    bool accepted = send(call, target, dest, source, &operation, counter);
    if (accepted && pl_vis_completion.handler) {
        if (target.one_sided)
            pl_order_after_puts(counter, call->name);
        notify(call);
    }
    return pl_operation_end(&operation, accepted);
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

    if (dest->size) {
        struct pl_side *remote = put ? dest : source;
        void *low = (void *)remote->low, *local;
        size_t extent = remote->high - remote->low;
        if (!pli_mapped(call->tm, call->rank, low, extent, &local)) {
            struct pl_target target =
                pl_resolve(pl_locate(call->tm, call->rank, call->name), low, extent, call->name);
            if (!target.local)
                return transfer_remotely(call, target, dest, source);
            local = target.local;
        }
        copy_directly(dest, source, remote, local);
    }
    if (pl_vis_completion.handler)
        notify(call);
    return GEX_EVENT_INVALID;
}
