/* Receiving: puts large messages together, and calls handlers. */
#include <stdlib.h>

#include "am/hold.h"
#include "am/message.h"
#include "am/onesided.h"
#include "job/fatal.h"

/* A Medium that is arriving in pieces. A peer's threads may each have one under way. */
struct pl_assembly {
    struct pl_assembly *next;
    uint32_t number;
    _Alignas(PL_FRAME_ALIGN) char data[PLI_MAX_MEDIUM];
};

enum { CLIENT_KINDS = GEX_FLAG_AM_SHORT | GEX_FLAG_AM_MEDLONG | GEX_FLAG_AM_REQREP };

static pl_handler *internal_handlers[PL_HANDLER_IDS];
static struct pl_assembly *spare_assembly;

void pl_am_register(enum pl_handler_id id, pl_handler *handler)
{
    internal_handlers[id] = handler;
}

static _Noreturn PL_COLD void refuse_malformed(pl_rank source)
{
    pl_fatal(
        "a malformed message came from rank %u. Build all ranks against one release of Plenum.",
        source);
}

static const char *category_name(unsigned kind)
{
    return kind & GEX_FLAG_AM_SHORT ? "Short" : kind & GEX_FLAG_AM_MEDIUM ? "Medium" : "Long";
}

/* Where a further endpoint has no handler of its own, it uses the first endpoint's. */
PL_INLINE const gex_AM_Entry_t *entry_of(const struct pli_endpoint *endpoint, unsigned handler)
{
    const gex_AM_Entry_t *entry = &endpoint->handlers[handler - GEX_AM_INDEX_BASE];
    return pl_likely(entry->gex_fnptr) ? entry
                                       : &pl_world.endpoint->handlers[handler - GEX_AM_INDEX_BASE];
}

static _Noreturn PL_COLD void refuse_client_message(const struct pli_token *token)
{
    const struct pl_header *header = token->header;
    const struct pli_endpoint *endpoint = pl_endpoints[header->endpoint];
    const char *direction = header->kind & GEX_FLAG_AM_REPLY ? "Reply" : "Request";
    if (!endpoint)
        pl_fatal("gex_AM_%s%s from rank %u names endpoint %u, which this rank has not created.",
                 direction, category_name(header->kind), token->source, header->endpoint);
    if (header->handler < GEX_AM_INDEX_BASE || !entry_of(endpoint, header->handler)->gex_fnptr)
        pl_fatal("gex_AM_%s%s from rank %u names handler %u, which is not registered. Register it "
                 "at an index from %d to 255, and then pass a barrier before any rank sends.",
                 direction, category_name(header->kind), token->source, header->handler,
                 GEX_AM_INDEX_BASE);
    const gex_AM_Entry_t *entry = entry_of(endpoint, header->handler);
    pl_fatal("gex_AM_%s%s%u from rank %u does not match handler %u (%s), which was registered with "
             "flags %#x and %u arguments. Make the call and the entry agree.",
             direction, category_name(header->kind), header->nargs, token->source, header->handler,
             entry->gex_name ? entry->gex_name : "unnamed", entry->gex_flags, entry->gex_nargs);
}

static _Noreturn PL_COLD void refuse_return(const struct pli_token *token)
{
    pl_fatal("handler %u returned with a handler-safe lock held, or with a prepared reply. Unlock, "
             "and commit or cancel, before returning.",
             token->header->handler);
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

PL_INLINE void run_client_handler(struct pli_token *token, struct pl_header header)
{
    const struct pli_endpoint *endpoint =
        atomic_load_explicit(&pl_endpoints[header.endpoint], memory_order_acquire);
    if (pl_unlikely(!endpoint || header.handler < GEX_AM_INDEX_BASE))
        refuse_client_message(token);
    const gex_AM_Entry_t *entry = entry_of(endpoint, header.handler);
    if (pl_unlikely(header.kind & CLIENT_KINDS & ~entry->gex_flags ||
                    (entry->gex_nargs != header.nargs && entry->gex_nargs != PL_ANY_ARITY)))
        refuse_client_message(token);

    void (*function)(void) = (void (*)(void))entry->gex_fnptr;
    const gex_AM_Arg_t *args = token->head;
    if (header.kind & GEX_FLAG_AM_SHORT) {
        switch (header.nargs) {
            PLI_EACH_ARITY(CALL_SHORT)
        default:
            refuse_malformed(token->source);
        }
    } else {
        switch (header.nargs) {
            PLI_EACH_ARITY(CALL_WITH_PAYLOAD)
        default:
            refuse_malformed(token->source);
        }
    }
    if (pl_unlikely(pl_self.restricted > 1))
        refuse_return(token);
}

void pl_am_run_client_handler(const struct pli_token *token, gex_EP_Index_t endpoint,
                              gex_AM_Index_t handler, void *data, size_t size)
{
    struct pl_header header = {.handler = handler,
                               .kind = GEX_FLAG_AM_MEDIUM | GEX_FLAG_AM_REPLY,
                               .endpoint = (uint8_t)endpoint};
    struct pli_token inner = {
        .source = token->source, .head = &header, .data = data, .size = size, .header = &header};
    run_client_handler(&inner, header);
}

PL_INLINE void run_handler(struct pli_token *token, struct pl_header header)
{
    token->may_reply = header.kind & GEX_FLAG_AM_REQUEST;
    if (!(header.kind & PL_INTERNAL))
        run_client_handler(token, header);
    else if (pl_likely(header.handler < PL_HANDLER_IDS && internal_handlers[header.handler]))
        internal_handlers[header.handler](token);
    else
        refuse_malformed(token->source);
}

/* The link in the peer's list that points to the assembly, which is made if need be. */
static struct pl_assembly **find_assembly(pl_rank source, uint64_t where, size_t size)
{
    if ((uint32_t)where + size > PLI_MAX_MEDIUM)
        refuse_malformed(source);
    struct pl_assembly **at = &pl_peers[source].assemblies;
    while (*at && (*at)->number != where >> 32)
        at = &(*at)->next;
    if (!*at) {
        *at = spare_assembly ? spare_assembly : pl_malloc(sizeof **at);
        spare_assembly = NULL;
        (*at)->next = NULL;
        (*at)->number = (uint32_t)(where >> 32);
    }
    return at;
}

static void place_piece(const struct pl_arrival *arrival, struct pl_header header)
{
    uint64_t where;
    if (arrival->size < PL_PIECE_DATA_AT)
        refuse_malformed(arrival->peer);
    memcpy(&where, (char *)arrival->data + sizeof header, sizeof where);
    size_t size = arrival->size - PL_PIECE_DATA_AT;
    char *dest = header.kind & GEX_FLAG_AM_LONG
                     ? (char *)where
                     : (*find_assembly(arrival->peer, where, size))->data + (uint32_t)where;
    memcpy(dest, (char *)arrival->data + PL_PIECE_DATA_AT, size);
}

static void finish_with_tail(struct pli_token *token, const struct pl_arrival *arrival,
                             struct pl_header header)
{
    struct pl_tail tail;
    size_t data_at = pl_tail_at(header.nargs) + sizeof tail;
    if (arrival->size < data_at)
        refuse_malformed(arrival->peer);
    memcpy(&tail, (char *)arrival->data + pl_tail_at(header.nargs), sizeof tail);
    size_t size = arrival->size - data_at;
    if (size > tail.total)
        refuse_malformed(arrival->peer);

    struct pl_assembly *assembly = NULL;
    token->data = (void *)tail.where;
    token->size = tail.total;
    if (header.kind & GEX_FLAG_AM_MEDIUM) {
        struct pl_assembly **at = find_assembly(arrival->peer, tail.where, tail.total);
        assembly = *at;
        *at = assembly->next;
        token->data = assembly->data;
    }
    if (size)
        memcpy((char *)token->data + tail.total - size, (char *)arrival->data + data_at, size);
    run_handler(token, header);
    if (assembly) {
        free(spare_assembly);
        spare_assembly = assembly;
    }
}

void pl_dispatch(const struct pl_arrival *arrivals, size_t count)
{
    for (const struct pl_arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
        if (pl_unlikely(arrival->size < sizeof(struct pl_header))) {
            if (arrival->size)
                refuse_malformed(arrival->peer);
            if (arrival->data)
                pl_counter_finish(arrival->data, 1);
            continue;
        }
        if (pl_unlikely(atomic_load_explicit(&pl_holding, memory_order_relaxed)) &&
            pl_hold_back(arrival))
            continue;
        struct pli_token token;
        token.source = arrival->peer;
        token.header = arrival->data;
        token.head = token.header + 1;
        struct pl_header header = *token.header;
        if (header.kind & PL_PIECE) {
            place_piece(arrival, header);
        } else if (header.kind & PL_TAIL) {
            finish_with_tail(&token, arrival, header);
        } else {
            if (pl_unlikely(arrival->size < pl_short_size(header.nargs)))
                refuse_malformed(arrival->peer);
            if (!(header.kind & GEX_FLAG_AM_SHORT)) {
                size_t data_at = pl_medium_data_at(header.nargs);
                token.data = (char *)arrival->data + data_at;
                token.size = arrival->size > data_at ? arrival->size - data_at : 0;
            }
            run_handler(&token, header);
        }
    }
}

gex_TI_t gex_Token_Info(gex_Token_t token, gex_Token_Info_t *info, gex_TI_t mask)
{
    (void)mask;
    if (!token || !info)
        pl_fatal("%s: the token or the result pointer is null.", __func__);
    const struct pl_header *header = token->header;
    info->gex_srcrank = token->source;
    info->gex_ep = pl_endpoints[header->endpoint];
    info->gex_entry = entry_of(info->gex_ep, header->handler);
    info->gex_is_req = (header->kind & GEX_FLAG_AM_REQUEST) != 0;
    info->gex_is_long = (header->kind & GEX_FLAG_AM_LONG) != 0;
    return GEX_TI_ALL;
}
