/* The steps of a transfer with a segment that is not mapped, and the notice of its end. */
#include "transfer.h"

#include "rma/rma.h"

static pl_handler_id notice_id;

struct notice {
    gex_EP_Index_t endpoint;
    uint16_t handler;
};

void pl_vis_send_next(struct pl_vis_rest *rest, struct pl_counter *counter,
                      enum pl_when_full when_full)
{
    if (rest->is_packed) {
        pl_packed_put_next(rest, counter, when_full);
        return;
    }
    gex_Memvec_t to = pl_walk_peek(rest->dest), from = pl_walk_peek(rest->source);
    size_t part = PL_MIN(to.gex_len, from.gex_len);
    if (rest->is_put)
        pl_start_put(&rest->target, to.gex_addr, from.gex_addr, part, true, counter, when_full,
                     rest->call);
    else
        pl_start_get(&rest->target, to.gex_addr, from.gex_addr, part, counter, when_full);
    pl_walk_skip(rest->dest, part);
    pl_walk_skip(rest->source, part);
    rest->size -= part;
}

void pl_vis_notify(gex_EP_Location_t peer, const struct pl_vis_completion *completion,
                   enum pl_when_full when_full)
{
    struct notice notice = {peer.gex_ep_index, completion->handler};
    struct pl_message message = {.handler = notice_id,
                                 .head = &notice,
                                 .head_size = sizeof notice,
                                 .data = completion->source,
                                 .size = completion->size};
    pl_am_request(peer.gex_rank, &message, when_full);
}

static void on_notice(struct pli_token *token)
{
    const struct notice *notice = token->head;
    pl_am_run_client_handler(token, notice->endpoint, (gex_AM_Index_t)notice->handler, token->data,
                             token->size);
}

void pl_vis_notices_start(void)
{
    notice_id = pl_am_register(on_notice, PL_LIKE_A_CLIENTS);
}
