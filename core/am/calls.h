/* The checks that a client's requests and replies share, whether fixed or prepared. */
#ifndef PL_CALLS_H
#define PL_CALLS_H

#include "am/dispatch.h"
#include "am/objects.h"
#include "am/thread.h"

_Noreturn PL_COLD void pl_fail_reply(gex_Token_t token, const char *call);
_Noreturn PL_COLD void pl_fail_payload(size_t size, size_t limit, const char *call);

/* A message's header and peer: small enough to stay in registers. */
struct pl_addressed {
    struct pl_header header;
    pl_rank peer;
};

/* These check the caller and address the message. "handler_and_nargs" is from PLI_CALL. */
PL_INLINE struct pl_addressed pl_address_request(gex_TM_t tm, gex_Rank_t rank,
                                                 unsigned handler_and_nargs, unsigned category,
                                                 const char *call)
{
    gex_EP_Location_t to = pl_locate(tm, rank, call);
    if (pl_unlikely(pl_self.restricted))
        pl_fail_context(call);
    return (struct pl_addressed){pl_make_header(handler_and_nargs, category | GEX_FLAG_AM_REQUEST,
                                                to.gex_ep_index, pl_team_of(tm)->endpoint->index),
                                 to.gex_rank};
}

PL_INLINE struct pl_addressed pl_address_reply(gex_Token_t token, unsigned handler_and_nargs,
                                               unsigned category, const char *call)
{
    if (pl_unlikely(!token || !token->may_reply))
        pl_fail_reply(token, call);
    return (struct pl_addressed){pl_make_header(handler_and_nargs, category | GEX_FLAG_AM_REPLY,
                                                token->header->source_endpoint,
                                                token->header->endpoint),
                                 token->source};
}

PL_INLINE void pl_check_payload(size_t size, size_t limit, const char *call)
{
    if (pl_unlikely(size > limit))
        pl_fail_payload(size, limit, call);
}

#endif
