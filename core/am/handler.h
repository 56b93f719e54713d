/* Calling one of the client's handlers, with the worker's serving lock. */
#ifndef PL_HANDLER_H
#define PL_HANDLER_H

#include "am/dispatch.h"
#include "am/objects.h"
#include "am/thread.h"
#include "am/worker.h"

/* They run one at a time, under pl_handler_lock. */
extern bool pl_serial_handlers;

_Noreturn PL_COLD void pl_fail_malformed(pl_rank source);
_Noreturn PL_COLD void pl_fail_return(const struct pli_token *token);

/* Returns false if another thread is running handlers. */
PL_INLINE bool pl_may_run(struct pl_worker *worker, bool needs_lock)
{
    return pl_likely(worker->has_handler_lock) || !needs_lock ||
           (worker->has_handler_lock = pl_trylock(&pl_handler_lock, PL_HANDLER_LEVEL));
}

/* Never true of an entry without a function. */
PL_INLINE bool pl_entry_matches(const gex_AM_Entry_t *entry, struct pl_header header)
{
    enum { CLIENT_KINDS = GEX_FLAG_AM_SHORT | GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REQREP };
    return pl_likely(__atomic_load_n(&entry->gex_fnptr, __ATOMIC_ACQUIRE)) &&
           pl_likely(!(header.kind & CLIENT_KINDS & ~entry->gex_flags)) &&
           (pl_likely(entry->gex_nargs == header.nargs) || entry->gex_nargs == PL_ANY_ARITY);
}

#define ARG_TYPE(i) , gex_AM_Arg_t
#define ARG(i) , args[i]
#define CALL_SHORT(n)                                                                          \
    case n:                                                                                    \
        ((void (*)(gex_Token_t PLI_REPEAT_##n(ARG_TYPE)))function)(token PLI_REPEAT_##n(ARG)); \
        break;
#define CALL_WITH_PAYLOAD(n)                                                        \
    case n:                                                                         \
        ((void (*)(gex_Token_t, void *, size_t PLI_REPEAT_##n(ARG_TYPE)))function)( \
            token, token->data, token->size PLI_REPEAT_##n(ARG));                   \
        break;

PL_INLINE void pl_call_client(const gex_AM_Entry_t *entry, struct pli_token *token,
                              struct pl_header header)
{
    void (*function)(void) = (void (*)(void))entry->gex_fnptr;
    const gex_AM_Arg_t *args = token->head;
    if (pl_likely(header.kind & GEX_FLAG_AM_SHORT)) {
        switch (header.nargs) {
            PLI_EACH_ARITY(CALL_SHORT)
        default:
            pl_fail_malformed(token->source);
        }
    } else {
        switch (header.nargs) {
            PLI_EACH_ARITY(CALL_WITH_PAYLOAD)
        default:
            pl_fail_malformed(token->source);
        }
    }
    if (pl_unlikely(pl_self.restricted > 1))
        pl_fail_return(token);
}

#undef ARG_TYPE
#undef ARG
#undef CALL_SHORT
#undef CALL_WITH_PAYLOAD

/* The entry for a client's Short or whole Medium to the first endpoint, if all is well. */
PL_INLINE const gex_AM_Entry_t *pl_usual_entry(const gex_AM_Entry_t *handlers,
                                               struct pl_header header)
{
    const uint64_t client_index = pl_header_bits(pl_make_header(GEX_AM_INDEX_BASE, 0, 0, 0));
    const uint64_t unusual =
        pl_header_bits(pl_make_header(0, PL_INTERNAL | PL_PIECE | PL_TAIL, UINT8_MAX, 0));
    if (pl_unlikely((pl_header_bits(header) & (unusual | client_index)) != client_index))
        return NULL;
    const gex_AM_Entry_t *entry = &handlers[(size_t)header.handler - GEX_AM_INDEX_BASE];
    return pl_entry_matches(entry, header) ? entry : NULL;
}

#endif
