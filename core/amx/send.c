/* AM-2's requests and replies. */
#include <string.h>

#include "amx/message.h"
#include "amx/pressure.h"
#include "job/job.h"

const char *pl_amx_call_name(op_t opcode)
{
    static const char *const names[] = {"AM_Request", "AM_RequestI",  "AM_RequestXfer", "AM_Reply",
                                        "AM_ReplyI",  "AM_ReplyXfer", "AM_GetXfer"};
    return names[opcode];
}

PL_INLINE int check_message(const struct pli_amx_send *message, const char *call)
{
    _Static_assert(AM_MaxMedium() == AM_MaxLong(), "one limit serves both");
    PL_AMX_REQUIRE_IN(call, message->size <= AM_MaxLong(), AM_ERR_BAD_ARG,
                      "%zu bytes are too many. Send at most %d at a time.", message->size,
                      AM_MaxLong());
    PL_AMX_REQUIRE_IN(call, message->data || !message->size || message->opcode == AM_GET_XFER_M,
                      AM_ERR_BAD_ARG, "the source of %zu bytes is null.", message->size);
    return AM_OK;
}

PL_INLINE void fill_envelope(struct pl_amx_envelope *envelope, const struct pli_amx_send *message,
                             const struct pli_amx_endpoint *from, uint32_t to, tag_t tag)
{
    envelope->tag = tag;
    envelope->dest_offset = message->dest_offset;
    envelope->to = to;
    envelope->from = from->id;
    envelope->opcode = (uint8_t)message->opcode;
    envelope->handler = message->handler;
    envelope->nargs = (uint8_t)message->nargs;
    envelope->out_of_patience = false;
    envelope->status = 0;
    for (int i = 0; i < message->nargs; i++)
        envelope->args[i] = message->args[i];
}

/* "times" is 1, or -1 to take a message back. */
PL_INLINE void count_sent(amx_stats_t *stats, const struct pli_amx_send *message, uint64_t times)
{
    amx_category_t category = pl_amx_category(message->opcode);
    bool request = pl_amx_is_request(message->opcode);
    uint64_t data = message->nargs * sizeof(int32_t) + (message->data ? message->size : 0);
    uint64_t total = data + offsetof(struct pl_amx_envelope, args);
    (request ? stats->RequestsSent : stats->RepliesSent)[category] += times;
    (request ? stats->RequestDataBytesSent : stats->ReplyDataBytesSent)[category] += times * data;
    (request ? stats->RequestTotalBytesSent : stats->ReplyTotalBytesSent)[category] +=
        times * total;
    stats->TotalBytesSent += times * total;
}

struct request {
    struct pl_amx_envelope envelope;
    pl_rank peer;
    struct pli_amx_bundle *bundle;
    bool catches_returns;
};

PL_INLINE int address_request(struct request *request, ep_t endpoint, int index,
                              const struct pli_amx_send *message, const char *call)
{
    PL_AMX_REQUIRE_NO_HANDLER(call);
    PL_AMX_ENTER_ENDPOINT_IN(call, endpoint);
    PL_AMX_REQUIRE_MAPPED(call, endpoint, index);
    if (message->opcode == AM_GET_XFER_M) {
        uintptr_t room = endpoint->segment_size;
        PL_AMX_REQUIRE_IN(
            call,
            !message->size ||
                (message->dest_offset < room && message->size <= room - message->dest_offset),
            AM_ERR_BAD_ARG,
            "%zu bytes at offset %zu leave this endpoint's segment of %zu. See AM_SetSeg.",
            message->size, (size_t)message->dest_offset, (size_t)room);
        PL_AMX_REQUIRE_IN(call, message->handler && endpoint->handlers[message->handler],
                          AM_ERR_BAD_ARG, "this endpoint has no handler %u. See AM_SetHandler.",
                          message->handler);
    }
    const struct pl_translation *to = &endpoint->translations.entries[index];
    fill_envelope(&request->envelope, message, endpoint, to->name.pli_id, to->tag);
    request->peer = to->name.pli_rank;
    request->bundle = endpoint->bundle;
    request->catches_returns = endpoint->handlers[0];
    count_sent(&endpoint->stats, message, 1);
    return AM_OK;
}

int pli_amx_request(ep_t endpoint, int index, const struct pli_amx_send *message, int may_wait)
{
    const char *call = pl_amx_call_name(message->opcode);
    struct request request;
    int error = check_message(message, call);
    if (!error)
        error = address_request(&request, endpoint, index, message, call);
    if (error)
        return error;

    struct pl_amx_range range = {message->source_offset, message->size};
    bool get = message->opcode == AM_GET_XFER_M;
    struct pl_message carrier = {pl_amx_handler,
                                 &request.envelope,
                                 pl_amx_envelope_size(&request.envelope),
                                 .data = get ? &range : message->data,
                                 .size = get ? sizeof range : message->size,
                                 .topic = message->handler};
    pl_amx_call.serving = request.bundle;
    pl_poll_occasionally(message->size); /* so that little is sent before a "stop" is heard */
    enum pl_amx_clearance clearance = pl_amx_await_clearance(
        (en_t){request.peer, request.envelope.to}, request.catches_returns, may_wait, call);
    request.envelope.out_of_patience = clearance == PL_AMX_OUT_OF_PATIENCE;
    bool sent = clearance != PL_AMX_STOPPED &&
                pl_am_request(request.peer, &carrier, may_wait ? PL_POLL : PL_REFUSE);
    pl_amx_call.serving = NULL;
    if (sent)
        return AM_OK;

    PL_AMX_LOCK;
    count_sent(&endpoint->stats, message, (uint64_t)-1);
    return AM_ERR_IN_USE;
}

void pl_amx_send_reply(pl_rank peer, const struct pl_amx_envelope *envelope, const void *data,
                       size_t size)
{
    pl_am_reply(peer, &(struct pl_message){pl_amx_handler, envelope, pl_amx_envelope_size(envelope),
                                           .data = data, .size = size});
    if (peer == pl_job.rank && pl_amx_call.own_replies)
        pl_mark_own_lane(PL_REPLY_LANE, pl_amx_call.own_replies);
}

void pl_amx_answer(struct pl_amx_token *token, const struct pli_amx_send *reply)
{
    struct pl_amx_envelope envelope;
    fill_envelope(&envelope, reply, token->endpoint, token->envelope->from, token->envelope->tag);
    count_sent(&token->endpoint->stats, reply, 1);
    token->may_reply = false;
    pl_amx_send_reply(token->source, &envelope, reply->data, reply->size);
}

int pli_amx_reply(void *token, const struct pli_amx_send *message)
{
    const char *call = pl_amx_call_name(message->opcode);
    struct pl_amx_token *running = pl_amx_running;
    PL_AMX_REQUIRE_IN(call, running && token == running, AM_ERR_BAD_ARG,
                      "the token is not that of the running handler. Reply before it returns.");
    PL_AMX_REQUIRE_IN(call, running->may_reply, AM_ERR_BAD_ARG,
                      "only a request's handler may reply, and only once.");
    int error = check_message(message, call);
    PL_AMX_LOCK;
    if (!error)
        pl_amx_answer(running, message);
    return error;
}
