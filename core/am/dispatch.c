/* Receiving: puts large messages together, and calls handlers. */
#include "am/dispatch.h"

#include <stdlib.h>

#include "am/backlog.h"
#include "am/directory.h"
#include "am/guard.h"
#include "am/handler.h"
#include "am/hold.h"

/* A Medium that is arriving in pieces. A peer's threads may each have one under way. */
struct pl_assembly {
    struct pl_assembly *next;
    uint32_t number;
    _Alignas(PL_FRAME_ALIGN) char data[PLI_MAX_MEDIUM];
};

enum { MAX_INTERNAL_HANDLERS = 32, ACKNOWLEDGEMENT = 0 };

bool pl_serial_handlers;

static struct internal_handler {
    pl_handler *run;
    bool needs_lock;
} internal_handlers[MAX_INTERNAL_HANDLERS];

pl_handler_id pl_am_register(pl_handler *handler, enum pl_exclusion exclusion)
{
    static pl_handler_id count;
    if (count == MAX_INTERNAL_HANDLERS)
        pl_fatal("the library has more than %d handlers. Raise MAX_INTERNAL_HANDLERS.", count);
    internal_handlers[count] = (struct internal_handler){
        handler, exclusion == PL_SERIAL || (exclusion == PL_LIKE_A_CLIENTS && pl_serial_handlers)};
    return count++;
}

static void on_acknowledgement(struct pli_token *token)
{
    const struct pl_acknowledgement *acknowledgement = token->head;
    pl_counter_finish(acknowledgement->counter, acknowledgement->parts);
}

void pl_dispatch_start(void)
{
    pl_serial_handlers = !pl_setting_value(&pl_settings[PL_PLENUM_CONCURRENT_HANDLERS]);
    pl_am_register(on_acknowledgement, PL_CONCURRENT);
}

static void send_acknowledgement(pl_rank peer, enum pl_lane lane,
                                 const struct pl_acknowledgement *head)
{
    unsigned direction = lane == PL_REPLY_LANE ? GEX_FLAG_AM_REPLY : GEX_FLAG_AM_REQUEST;
    struct pl_outgoing message = {
        .header = pl_internal_header(ACKNOWLEDGEMENT, sizeof *head, direction | GEX_FLAG_AM_MEDIUM),
        .peer = peer,
        .args = head};
    pl_try_send(&message, PL_ALWAYS_QUEUE);
}

void pl_mark_own_lane(enum pl_lane lane, struct pl_counter *counter)
{
    counter->started++;
    send_acknowledgement(pl_job.rank, lane, &(struct pl_acknowledgement){counter, 1});
}

void pl_send_owed(struct pl_worker *worker)
{
    send_acknowledgement(worker->owed_to, PL_REPLY_LANE, &worker->owed);
    worker->owed.parts = 0;
}

void pl_am_acknowledge(const struct pli_token *token, struct pl_counter *remote_counter)
{
    struct pl_worker *worker = pl_self.worker;
    if (worker->owed.parts &&
        (worker->owed_to != token->source || worker->owed.counter != remote_counter))
        pl_send_owed(worker);
    worker->owed_to = token->source;
    worker->owed.counter = remote_counter;
    worker->owed.parts++;
}

void pl_am_is_no_news(void)
{
    pl_self.worker->no_news++;
}

void pl_am_answer_with(const struct pli_token *token, struct pl_counter *remote_counter, void *dest,
                       const void *source, size_t size)
{
    struct pl_acknowledgement head = {remote_counter, 1};
    struct pl_outgoing message = {
        .header =
            pl_internal_header(ACKNOWLEDGEMENT, sizeof head, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_LONG),
        .peer = token->source,
        .borrowed = true,
        .args = &head,
        .data = source,
        .size = size,
        .tail = {(uintptr_t)dest, size}};
    pl_try_send(&message, PL_ALWAYS_QUEUE);
}

void pl_fail_malformed(pl_rank source)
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
    if (pl_likely(__atomic_load_n(&entry->gex_fnptr, __ATOMIC_ACQUIRE)))
        return entry;
    static const gex_AM_Entry_t none;
    entry = &pl_world.endpoint->handlers[handler - GEX_AM_INDEX_BASE];
    return __atomic_load_n(&entry->gex_fnptr, __ATOMIC_ACQUIRE) ? entry : &none;
}

static _Noreturn PL_COLD void fail_client_message(const struct pli_token *token)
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

void pl_fail_return(const struct pli_token *token)
{
    pl_fatal("handler %u returned with a handler-safe lock held, or with a prepared reply. Unlock, "
             "and commit or cancel, before returning.",
             token->header->handler);
}

PL_INLINE void run_client_handler(struct pli_token *token, struct pl_header header)
{
    const struct pli_endpoint *endpoint =
        atomic_load_explicit(&pl_endpoints[header.endpoint], memory_order_acquire);
    if (pl_unlikely(!endpoint || header.handler < GEX_AM_INDEX_BASE))
        fail_client_message(token);
    const gex_AM_Entry_t *entry = entry_of(endpoint, header.handler);
    if (!pl_entry_matches(entry, header))
        fail_client_message(token);
    pl_call_client(entry, token, header);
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
    if (!(header.kind & PL_INTERNAL)) {
        run_client_handler(token, header);
        return;
    }
    if (pl_unlikely(header.handler >= MAX_INTERNAL_HANDLERS ||
                    !internal_handlers[header.handler].run))
        pl_fail_malformed(token->source);
    internal_handlers[header.handler].run(token);
    pl_guard_end();
}

/* The pointer to the assembly in its peer's list. It is made if need be. */
static struct pl_assembly **find_assembly(struct pl_worker *worker, pl_rank source, uint64_t where,
                                          size_t size)
{
    if ((uint32_t)where + size > PLI_MAX_MEDIUM)
        pl_fail_malformed(source);
    struct pl_assembly **at = &pl_peer_of(worker, source)->assemblies;
    while (*at && (*at)->number != where >> 32)
        at = &(*at)->next;
    if (!*at) {
        *at = worker->spare_assembly ? worker->spare_assembly : pl_malloc(sizeof **at);
        worker->spare_assembly = NULL;
        (*at)->next = NULL;
        (*at)->number = (uint32_t)(where >> 32);
    }
    return at;
}

/* The library's own Long replies go where this rank's request said, which may be any memory. */
static void check_long(pl_rank source, struct pl_header header, uint64_t where, size_t size)
{
    if (!(header.kind & PL_INTERNAL))
        pl_check_own_range(source, (void *)where, size, "a Long message");
    else if (header.kind & GEX_FLAG_AM_REQUEST)
        pl_check_own_range(source, (void *)where, size, "a put");
}

static void place_piece(struct pl_worker *worker, const struct pl_arrival *arrival,
                        struct pl_header header)
{
    uint64_t where;
    if (arrival->size < PL_PIECE_DATA_AT)
        pl_fail_malformed(arrival->peer);
    memcpy(&where, (char *)arrival->data + sizeof header, sizeof where);
    size_t size = arrival->size - PL_PIECE_DATA_AT;
    if (header.kind & GEX_FLAG_AM_LONG)
        check_long(arrival->peer, header, where, size);
    char *dest = header.kind & GEX_FLAG_AM_LONG
                     ? (char *)where
                     : (*find_assembly(worker, arrival->peer, where, size))->data + (uint32_t)where;
    memcpy(dest, (char *)arrival->data + PL_PIECE_DATA_AT, size);
    pl_guard_end();
}

static void finish_with_tail(struct pl_worker *worker, struct pli_token *token,
                             const struct pl_arrival *arrival, struct pl_header header)
{
    struct pl_tail tail;
    size_t data_at = pl_tail_at(header.nargs) + sizeof tail;
    if (arrival->size < data_at)
        pl_fail_malformed(arrival->peer);
    memcpy(&tail, (char *)arrival->data + pl_tail_at(header.nargs), sizeof tail);
    size_t size = arrival->size - data_at;
    if (size > tail.total)
        pl_fail_malformed(arrival->peer);

    struct pl_assembly *assembly = NULL;
    token->data = (void *)tail.where;
    token->size = tail.total;
    if (header.kind & GEX_FLAG_AM_MEDIUM) {
        struct pl_assembly **at = find_assembly(worker, arrival->peer, tail.where, tail.total);
        assembly = *at;
        *at = assembly->next;
        token->data = assembly->data;
    } else {
        check_long(arrival->peer, header, tail.where, tail.total);
    }
    if (size)
        memcpy((char *)token->data + tail.total - size, (char *)arrival->data + data_at, size);
    pl_guard_end();
    run_handler(token, header);
    if (assembly) {
        free(worker->spare_assembly);
        worker->spare_assembly = assembly;
    }
}

PL_INLINE bool needs_lock(struct pl_header header)
{
    return header.kind & PL_INTERNAL
               ? internal_handlers[header.handler % MAX_INTERNAL_HANDLERS].needs_lock
               : pl_serial_handlers;
}

PL_INLINE void open_token(struct pli_token *token, const struct pl_arrival *arrival)
{
    token->source = arrival->peer;
    token->header = arrival->data;
    token->head = token->header + 1;
}

/* For a message in one piece. */
PL_INLINE void find_payload(struct pli_token *token, const struct pl_arrival *arrival,
                            struct pl_header header)
{
    if (pl_unlikely(arrival->size < pl_short_size(header.nargs)))
        pl_fail_malformed(arrival->peer);
    if (pl_unlikely(!(header.kind & GEX_FLAG_AM_SHORT))) {
        size_t data_at = pl_medium_data_at(header.nargs);
        token->data = (char *)arrival->data + data_at;
        token->size = arrival->size > data_at ? arrival->size - data_at : 0;
    }
}

/* Returns false if the message must wait for its turn. */
static PL_NOINLINE bool dispatch_any(struct pl_worker *worker, const struct pl_arrival *arrival)
{
    struct pli_token token;
    open_token(&token, arrival);
    struct pl_header header = *token.header;
    if (header.kind & PL_PIECE) {
        place_piece(worker, arrival, header);
    } else if (!pl_may_run(worker, needs_lock(header))) {
        return false;
    } else if (header.kind & PL_TAIL) {
        finish_with_tail(worker, &token, arrival, header);
    } else {
        find_payload(&token, arrival, header);
        run_handler(&token, header);
    }
    return true;
}

/* While requests may be held back: learns which handlers reply in bulk. */
static PL_NOINLINE bool dispatch_watchfully(struct pl_worker *worker,
                                            const struct pl_arrival *arrival)
{
    struct pl_header header = *(const struct pl_header *)arrival->data;
    size_t before = pl_self.queued_reply_bytes;
    bool handled = dispatch_any(worker, arrival);
    if (pl_self.queued_reply_bytes - before > PL_SMALL_CHANGE)
        pl_note_bulky_reply(&header);
    return handled;
}

/* Returns false if the arrival must wait for its turn. */
static PL_NOINLINE bool dispatch_unusual(struct pl_worker *worker, const struct pl_arrival *arrival)
{
    if (pl_unlikely(arrival->size < sizeof(struct pl_header))) {
        if (arrival->size)
            pl_fail_malformed(arrival->peer);
        if (arrival->data)
            pl_counter_finish(arrival->data, 1);
        return true;
    }
    if (pl_likely(!pl_may_hold_back(worker)))
        return dispatch_any(worker, arrival);
    if (!pl_hold_back(worker, arrival))
        return dispatch_watchfully(worker, arrival);
    worker->no_news++;
    return true;
}

size_t pl_dispatch(struct pl_worker *worker, const struct pl_arrival *arrivals, size_t count)
{
    const gex_AM_Entry_t *handlers = pl_world.endpoint->handlers, *entry;
    const struct pl_arrival *arrival = arrivals;
    for (; arrival < arrivals + count; arrival++) {
        struct pl_header header;
        if (pl_unlikely(arrival->size < sizeof header) || pl_unlikely(pl_may_hold_back(worker)) ||
            !(entry =
                  pl_usual_entry(handlers, header = *(const struct pl_header *)arrival->data))) {
            if (!dispatch_unusual(worker, arrival))
                break;
            continue;
        }
        if (pl_unlikely(!pl_may_run(worker, pl_serial_handlers)))
            break;
        struct pli_token token;
        open_token(&token, arrival);
        find_payload(&token, arrival, header);
        token.may_reply = header.kind & GEX_FLAG_AM_REQUEST;
        pl_call_client(entry, &token, header);
    }
    return (size_t)(arrival - arrivals);
}

bool pl_dispatch_held(struct pl_worker *worker, const struct pl_arrival *arrival)
{
    bool handled = dispatch_watchfully(worker, arrival);
    pl_count_handled(worker, handled);
    return handled;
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
