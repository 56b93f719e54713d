/* An AM-2 message is one of core's Mediums. A transfer's bytes travel in it too, and the receiver
 * copies them once it has checked the tag and the bounds. */
#ifndef PL_AMX_MESSAGE_H
#define PL_AMX_MESSAGE_H

#include "am/send.h"
#include "amx/state.h"

struct pl_amx_envelope {
    tag_t tag;
    uint64_t dest_offset;
    uint32_t to, from; /* endpoints' ids */
    uint8_t opcode, handler;
    uint8_t nargs : 7;
    bool out_of_patience : 1;    /* it was sent in spite of a "stop" (pressure.h) */
    uint8_t status;              /* 0, or why the message has come back */
    int32_t args[AM_MaxShort()]; /* only nargs of them travel */
};

_Static_assert(sizeof(struct pl_amx_envelope) <= PL_MAX_HEAD && AM_MaxMedium() <= PLI_MAX_MEDIUM,
               "an AM-2 message fits into one of core's");

/* The payload of AM_GET_XFER_M. */
struct pl_amx_range {
    uint64_t offset, size;
};

struct pl_amx_token {
    amx_argblock_t argblock; /* first, so that handler 0's argblock is a token too */
    struct pli_amx_endpoint *endpoint;
    pl_rank source;
    const struct pl_amx_envelope *envelope;
    bool may_reply;
};

static inline size_t pl_amx_envelope_size(const struct pl_amx_envelope *envelope)
{
    return offsetof(struct pl_amx_envelope, args) + envelope->nargs * sizeof *envelope->args;
}

static inline bool pl_amx_is_request(op_t opcode)
{
    return opcode < AM_REPLY_M || opcode == AM_GET_XFER_M;
}

/* A get's request carries no data, and counts as a Short. */
static inline amx_category_t pl_amx_category(op_t opcode)
{
    return (amx_category_t)(opcode % amx_NumCategories);
}

/* The name of the family of calls that sends it. */
const char *pl_amx_call_name(op_t opcode);

/* Every reply and returned message leaves by this. */
void pl_amx_send_reply(pl_rank peer, const struct pl_amx_envelope *envelope, const void *data,
                       size_t size);

/* Sends the reply to a request whose handler is running, or to a get. */
void pl_amx_answer(struct pl_amx_token *token, const struct pli_amx_send *reply);

#endif
