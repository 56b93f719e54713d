/* Arriving AM-2 messages: run at once, set aside until their bundle is polled, or sent back. */
#include <stdlib.h>
#include <string.h>

#include "am/budget.h"
#include "amx/message.h"
#include "amx/pressure.h"
#include "job/fatal.h"
#include "job/job.h"
#include "util/cancel.h"

struct arrival {
    pl_rank source;
    const struct pl_amx_envelope *envelope;
    void *data;
    size_t size;
};

struct pl_set_aside {
    struct pl_node node;
    struct pl_worker *worker; /* that it came through; a reply through another could overtake */
    struct pl_amx_stop *stop; /* null unless it came beyond the budget */
    pl_rank source;
    uint32_t size;
    struct pl_amx_envelope envelope;
    _Alignas(PL_FRAME_ALIGN) char data[];
};

static bool serve_waiting(void);
static struct pl_hook hook = {.run = serve_waiting};
static size_t messages_waiting;

static void send_back(const struct arrival *arrival, int status)
{
    if (arrival->envelope->status)
        return; /* its sender has gone too */
    struct pl_amx_envelope envelope = {0};
    memcpy(&envelope, arrival->envelope, pl_amx_envelope_size(arrival->envelope));
    envelope.to = arrival->envelope->from;
    envelope.from = arrival->envelope->to;
    bool rejected = status == EBADENDPOINT && !pl_amx_is_request(envelope.opcode);
    envelope.status = (uint8_t)(rejected ? EREPLYREJECTED : status);
    pl_amx_send_reply(arrival->source, &envelope, arrival->data, arrival->size);
}

static _Noreturn PL_COLD void fail_returned(const struct pl_amx_token *token)
{
    static const char *const causes[] = {
        [EBADTAG] = "EBADTAG: the tag is not the endpoint's. Make AM_Map and AM_SetTag agree",
        [EBADHANDLER] = "EBADHANDLER: it has no such handler. Pass a barrier after AM_SetHandler",
        [EBADSEGOFF] = "EBADSEGOFF: the offset lies outside its segment. See AM_SetSeg",
        [EBADLENGTH] = "EBADLENGTH: the bytes run past the end of its segment. See AM_SetSeg",
        [EBADENDPOINT] = "EBADENDPOINT: the endpoint has been freed. Free it after a barrier",
        [ECONGESTION] = "ECONGESTION: too much waits there. Poll every bundle that gets messages",
        [EUNREACHABLE] = "EUNREACHABLE: it has finished. Pass a barrier before returning from main",
        [EREPLYREJECTED] = "EREPLYREJECTED: the endpoint has been freed. Await its replies first",
    };
    const struct pl_amx_envelope *envelope = token->envelope;
    pl_fatal("%s%u to handler %u came back from rank %u with %s, or set handler 0 to catch this.",
             pl_amx_call_name(envelope->opcode), envelope->nargs, envelope->handler, token->source,
             causes[envelope->status]);
}

#define ARG_TYPE(i) , int32_t
#define ARG(i) , message->args[i]
#define CALL_HANDLER(n)                                                                      \
    case n:                                                                                  \
        if (category == amx_Short)                                                           \
            ((void (*)(void *PLI_REPEAT_##n(ARG_TYPE)))function)(token PLI_REPEAT_##n(ARG)); \
        else                                                                                 \
            ((void (*)(void *, void *, size_t PLI_REPEAT_##n(ARG_TYPE)))function)(           \
                token, message->data, message->nbytes PLI_REPEAT_##n(ARG));                  \
        break;

static void call_handler(struct pl_amx_token *token, amx_category_t category)
{
    const amx_argblock_t *message = &token->argblock;
    amx_handler_fn_t function = token->endpoint->handlers[message->handler];
    pl_amx_running = token;
    pl_amx_unlock();
    switch (message->nargs) {
        PLI_EACH_ARITY(CALL_HANDLER)
    default:
        break;
    }
    pl_amx_lock();
    pl_amx_running = NULL;
}

static void call_handler_0(struct pl_amx_token *token)
{
    amx_handler_fn_t function = token->endpoint->handlers[0];
    const struct pl_amx_envelope *envelope = token->envelope;
    if (!function)
        fail_returned(token);
    if (envelope->opcode == AM_GET_XFER_M) {
        token->argblock.nbytes = ((const struct pl_amx_range *)token->argblock.data)->size;
        token->argblock.data = NULL;
    }
    token->endpoint->stats.ReturnedMessages++;
    pl_amx_running = token;
    pl_amx_unlock();
    ((void (*)(int, op_t, void *))function)(envelope->status, envelope->opcode, token);
    pl_amx_lock();
    pl_amx_running = NULL;
}

/* Returns 0 and the range's address, or what is wrong with it. An empty range is never wrong. */
static int locate(const struct pli_amx_endpoint *endpoint, struct pl_amx_range range,
                  void **address)
{
    *address = (void *)((uintptr_t)endpoint->segment + range.offset);
    if (!range.size)
        return 0;
    if (range.offset >= endpoint->segment_size)
        return EBADSEGOFF;
    return range.size > endpoint->segment_size - range.offset ? EBADLENGTH : 0;
}

static int answer_get(struct pl_amx_token *token)
{
    const amx_argblock_t *get = &token->argblock;
    const struct pl_amx_range *range = get->data;
    void *source;
    int status = locate(token->endpoint, *range, &source);
    if (!status)
        pl_amx_answer(token,
                      &(struct pli_amx_send){AM_REPLY_XFER_M, get->handler, get->nargs, get->args,
                                             source, range->size, get->dest_offset, 0});
    return status;
}

/* Returns 0, or why the endpoint refuses the message. */
static int admit(struct pl_amx_token *token)
{
    struct pli_amx_endpoint *endpoint = token->endpoint;
    const struct pl_amx_envelope *envelope = token->envelope;
    amx_category_t category = pl_amx_category(envelope->opcode);
    bool request = token->may_reply = pl_amx_is_request(envelope->opcode);
    if (request && endpoint->tag != AM_ALL &&
        (endpoint->tag == AM_NONE || endpoint->tag != envelope->tag))
        return EBADTAG;
    (request ? endpoint->stats.RequestsReceived : endpoint->stats.RepliesReceived)[category]++;
    if (envelope->opcode == AM_GET_XFER_M)
        return answer_get(token);
    if (!envelope->handler || !endpoint->handlers[envelope->handler])
        return EBADHANDLER;

    if (category == amx_Long) {
        amx_argblock_t *message = &token->argblock;
        const void *bytes = message->data;
        int status = locate(endpoint, (struct pl_amx_range){message->dest_offset, message->nbytes},
                            &message->data);
        if (status)
            return status;
        if (message->nbytes)
            memcpy(message->data, bytes, message->nbytes);
    }
    call_handler(token, category);
    return 0;
}

static void deliver(struct pli_amx_endpoint *endpoint, const struct arrival *arrival)
{
    const struct pl_amx_envelope *envelope = arrival->envelope;
    struct pl_amx_token token = {.argblock = {envelope->handler, envelope->nargs, envelope->args,
                                              arrival->data, arrival->size, envelope->dest_offset},
                                 .endpoint = endpoint,
                                 .source = arrival->source,
                                 .envelope = envelope};
    if (envelope->status) {
        call_handler_0(&token);
        return;
    }
    int status = admit(&token);
    if (status)
        send_back(arrival, status);
}

static bool is_request(const struct pl_amx_envelope *envelope)
{
    return !envelope->status && pl_amx_is_request(envelope->opcode);
}

static bool is_beyond_budget(const struct arrival *arrival)
{
    return is_request(arrival->envelope) && pl_budget_is_spent(PL_WAITING_ARRIVALS);
}

static bool nobody_polls(const struct pli_amx_endpoint *endpoint, pl_rank sender)
{
    return pl_amx_has_waiting(endpoint) &&
           pl_now_ns() - endpoint->unpolled_since >= pl_amx_patience_with(sender);
}

static void set_aside(struct pli_amx_endpoint *endpoint, const struct arrival *arrival)
{
    struct pl_set_aside *entry = pl_malloc(sizeof *entry + arrival->size);
    entry->worker = pl_self.worker;
    entry->stop =
        is_beyond_budget(arrival) ? pl_amx_stop_sender(arrival->source, endpoint->id) : NULL;
    entry->source = arrival->source;
    entry->size = (uint32_t)arrival->size;
    memcpy(&entry->envelope, arrival->envelope, pl_amx_envelope_size(arrival->envelope));
    memcpy(entry->data, arrival->data, arrival->size);
    pl_budget_charge(PL_WAITING_ARRIVALS, sizeof *entry + arrival->size);
    if (!pl_amx_has_waiting(endpoint))
        endpoint->unpolled_since = pl_now_ns();
    pl_queue_push(&endpoint->set_aside, &entry->node);
    pl_amx_set_behind(endpoint, true);
    messages_waiting++;
    pl_activate_hook(&hook, true);
}

/* For an entry that has left its queue. */
static void take(struct pli_amx_endpoint *endpoint, struct pl_set_aside *entry, int status)
{
    struct arrival arrival = {entry->source, &entry->envelope, entry->data, entry->size};
    pl_amx_set_behind(endpoint, pl_amx_has_waiting(endpoint));
    pl_activate_hook(&hook, --messages_waiting != 0);
    if (entry->stop)
        pl_amx_end_stop(entry->stop);
    struct pl_worker *own = pl_self.worker;
    size_t queued = pl_self.queued_reply_bytes; /* by the message that core is dispatching */
    pl_self.worker = entry->worker;
    if (status)
        send_back(&arrival, status);
    else
        deliver(endpoint, &arrival);
    pl_self.worker = own;
    pl_self.queued_reply_bytes = queued;
    pl_budget_refund(PL_WAITING_ARRIVALS, sizeof *entry + entry->size);
    free(entry);
}

/* Small requests may have large replies. Core holds back only those that have yet to arrive. */
static bool lacks_room_to_reply(const struct pl_set_aside *request)
{
    return pl_budget_is_spent(PL_WAITING_REPLIES) &&
           pl_peer_of(request->worker, request->source)->reply_bytes;
}

static struct pl_set_aside *entry_of(const struct pl_node *node)
{
    return PL_ENTRY(node, struct pl_set_aside, node);
}

void pl_amx_empty_queue(struct pli_amx_endpoint *endpoint, int status)
{
    struct pl_queue *postponed = &endpoint->postponed;
    while (postponed->first && (status || !lacks_room_to_reply(entry_of(postponed->first))))
        take(endpoint, entry_of(pl_queue_pop(postponed)), status);
    for (struct pl_set_aside *entry; (entry = entry_of(pl_queue_pop(&endpoint->set_aside)));) {
        if (!status && is_request(&entry->envelope) &&
            (postponed->first || lacks_room_to_reply(entry)))
            pl_queue_push(postponed, &entry->node);
        else
            take(endpoint, entry, status);
    }
    if (postponed->first)
        endpoint->unpolled_since = pl_now_ns();
}

static void empty_bundle(struct pli_amx_bundle *bundle, int status)
{
    for (struct pl_amx_item *item = bundle->behind.first, *next; item; item = next) {
        next = item->next;
        pl_amx_empty_queue(PL_AMX_OWNER(item, struct pli_amx_endpoint, among_behind), status);
    }
}

static bool serve_waiting(void)
{
    struct pli_amx_bundle *serving = pl_amx_call.serving;
    if (!(pl_finished || (serving && serving->behind_count)) ||
        !pl_trylock(&pl_handler_lock, PL_HANDLER_LEVEL))
        return false;
    PL_NO_CANCELLATION;
    pl_self.restricted++;
    pl_amx_lock();
    /* No poll will come, and the senders should learn that rather than wait for ever. */
    if (pl_finished)
        for (struct pli_amx_bundle *bundle = pl_amx_bundles; bundle; bundle = bundle->next)
            empty_bundle(bundle, EUNREACHABLE);
    size_t before = messages_waiting;
    if (serving)
        empty_bundle(serving, 0);
    bool worked = messages_waiting != before;
    pl_amx_unlock();
    pl_self.restricted--;
    pl_amx_admit_handlers(NULL);
    return worked;
}

static void on_message(struct pli_token *token)
{
    struct arrival arrival = {token->source, token->head, token->data, token->size};
    PL_AMX_LOCK;
    struct pli_amx_endpoint *endpoint = pl_amx_find(arrival.envelope->to);
    if (!endpoint) {
        send_back(&arrival, EBADENDPOINT);
        return;
    }
    pl_amx_signal(endpoint->bundle);
    bool served = endpoint->bundle == pl_amx_call.serving;
    if (served && pl_unlikely(pl_amx_has_waiting(endpoint)))
        pl_amx_empty_queue(endpoint, 0);
    if (served && !(endpoint->postponed.first && is_request(arrival.envelope))) {
        deliver(endpoint, &arrival);
    } else if (pl_finished) {
        pl_amx_empty_queue(endpoint, EUNREACHABLE);
        send_back(&arrival, EUNREACHABLE);
    } else if (arrival.envelope->out_of_patience && is_beyond_budget(&arrival) && !served &&
               nobody_polls(endpoint, arrival.source)) {
        send_back(&arrival, ECONGESTION);
    } else {
        set_aside(endpoint, &arrival);
    }
}

void pl_amx_receiving_start(void)
{
    pl_amx_handler = pl_am_register(on_message, PL_SERIAL);
    pl_add_hook(&hook);
    pl_amx_pressure_start();
}

#define REQUIRE_TOKEN(token, result)                                 \
    PL_AMX_REQUIRE((token) && (token) == pl_amx_running,             \
                   "the token is not that of the running handler."); \
    PL_AMX_REQUIRE_RESULT(result)

static en_t source_name(const struct pl_amx_token *token)
{
    return (en_t){token->source, token->envelope->from};
}

int AM_GetSourceEndpoint(void *token, en_t *name)
{
    REQUIRE_TOKEN(token, name);
    *name = source_name(token);
    return AM_OK;
}

int AM_GetDestEndpoint(void *token, ep_t *endpoint)
{
    REQUIRE_TOKEN(token, endpoint);
    *endpoint = pl_amx_running->endpoint;
    return AM_OK;
}

int AM_GetMsgTag(void *token, tag_t *tag)
{
    REQUIRE_TOKEN(token, tag);
    *tag = pl_amx_running->envelope->tag;
    return AM_OK;
}

int AMX_GetSourceId(void *token, int *index)
{
    REQUIRE_TOKEN(token, index);
    PL_AMX_LOCK;
    en_t source = source_name(token);
    int found = pl_translation_find(&pl_amx_running->endpoint->translations, source);
    if (found >= 0) {
        *index = found;
        return AM_OK;
    }
    return pl_amx_error(
        AM_ERR_RESOURCE, __func__,
        "no translation names the sender, an endpoint of rank %u. Use AM_GetSourceEndpoint.",
        source.pli_rank);
}

int AMX_GetTokenInfo(void *token, handler_t *handler, amx_category_t *category, int *is_request)
{
    REQUIRE_TOKEN(token, handler && category && is_request);
    const struct pl_amx_envelope *envelope = pl_amx_running->envelope;
    *handler = envelope->handler;
    *category = pl_amx_category(envelope->opcode);
    *is_request = pl_amx_is_request(envelope->opcode);
    return AM_OK;
}
