/* Atomic operations that are not inline. The owner's CPU does those that arrive as messages, with
 * the same instructions that its neighbours use directly, so the two mix on one word. */
#include "domain.h"

#include "core.h"
#include "extended.h"
#include "names.h"
#include "rma/event.h"

static pl_handler_id atomic_id, atomic_answer_id;

/* An operation that neither fetches nor compares sends only the part before "padding". */
struct request {
    void *word;
    struct pl_counter *counter;
    uint64_t first;
    uint8_t type_bit, op_bit;
    uint16_t ordered;
    uint32_t padding;
    uint64_t second;
    void *result;
};

struct answer {
    struct pl_counter *counter;
    void *result;
    uint64_t value;
    uint64_t type;
};

static const gex_OP_t long_operations = PLI_FETCHING_OPS | GEX_OP_CAS;

static uint64_t apply(gex_DT_t type, void *word, gex_OP_t op, uint64_t first, uint64_t second,
                      gex_Flags_t flags)
{
    return pli_word_apply(type, word, op, first, second, flags);
}

static void on_request(struct pli_token *token)
{
    const struct request *request = token->head;
    gex_DT_t type = 1U << request->type_bit;
    gex_OP_t op = 1U << request->op_bit;
    pl_check_own_range(token->source, request->word, pli_word_size(type), "an atomic operation");
    uint64_t old =
        apply(type, request->word, op, request->first, op & long_operations ? request->second : 0,
              request->ordered ? GEX_FLAG_AD_ACQ | GEX_FLAG_AD_REL : 0);
    if (!(op & PLI_FETCHING_OPS)) {
        pl_am_acknowledge(token, request->counter);
        return;
    }
    struct answer answer = {request->counter, request->result, old, type};
    pl_am_reply(token->source, &(struct pl_message){.handler = atomic_answer_id,
                                                    .head = &answer,
                                                    .head_size = sizeof answer});
}

static void on_answer(struct pli_token *token)
{
    const struct answer *answer = token->head;
    pli_word_write((gex_DT_t)answer->type, answer->result, answer->value);
    pl_counter_finish(answer->counter, 1);
}

void pl_atomics_start(void)
{
    atomic_id = pl_am_register(on_request, PL_CONCURRENT);
    atomic_answer_id = pl_am_register(on_answer, PL_CONCURRENT);
}

static bool ask_network(const struct pl_target *target, const struct request *request, gex_OP_t op,
                        enum pl_when_full when_full)
{
    struct pl_atomic atomic = {
        .peer = target->peer,
        .remote = (uintptr_t)request->word,
        .key = target->key,
        .remote_offset = (uintptr_t)request->word - target->base,
        .size = pli_word_size(1U << request->type_bit),
        .op = pl_network_op_for(op),
        .operand = request->first,
        .swap = request->second,
        .fetched = op & PLI_FETCHING_OPS ? request->result : NULL,
        .cookie = request->counter,
    };
    if (op == GEX_OP_GET)
        atomic.operand = 0;
    if (op & (GEX_OP_INC | GEX_OP_FINC | GEX_OP_DEC | GEX_OP_FDEC))
        atomic.operand = 1;
    if (op & (GEX_OP_SUB | GEX_OP_FSUB | GEX_OP_DEC | GEX_OP_FDEC))
        atomic.operand = -atomic.operand;
    return pl_network_atomic(&atomic, when_full);
}

static bool ask_owner(pl_rank owner, const struct request *request, gex_OP_t op,
                      enum pl_when_full when_full)
{
    struct pl_message message = {
        .handler = atomic_id,
        .head = request,
        .head_size = op & long_operations ? sizeof *request : offsetof(struct request, padding),
    };
    bool sent = pl_am_request(owner, &message, when_full);
    request->counter->started += sent;
    return sent;
}

static void check_operation(const struct pl_domain *domain, gex_DT_t type, const void *result,
                            const void *address, gex_OP_t op, const char *call)
{
    if (pl_unlikely(type != domain->type))
        pl_fatal("%s: the domain was made for %s; use the call of that type", call,
                 pl_type_name(domain->type));
    if (pl_unlikely(!op || op & (op - 1)))
        pl_fatal("%s: the operation 0x%x must be a single GEX_OP_ value", call, op);
    if (pl_unlikely(!(op & domain->ops)))
        pl_fatal("%s: the domain was made without %s; name it in gex_AD_Create", call,
                 pl_operation_name(op));
    if (pl_unlikely((uintptr_t)address & (pli_word_size(type) - 1)))
        pl_fatal("%s: the target %p is not aligned to %zu bytes", call, address,
                 pli_word_size(type));
    if (pl_unlikely(op & PLI_FETCHING_OPS && !result))
        pl_fatal("%s: %s fetches a value, but the place for it is null", call,
                 pl_operation_name(op));
}

static gex_Event_t start(gex_AD_t ad, gex_DT_t type, void *result, gex_Rank_t rank, void *address,
                         gex_OP_t op, uint64_t first, uint64_t second, gex_Flags_t flags,
                         enum pli_sync sync, const char *call)
{
    const struct pl_domain *domain = pl_domain_of(ad);
    if (pl_unlikely(!domain))
        pl_fail_null("ad", call);
    check_operation(domain, type, result, address, op, call);
    gex_TM_t tm = flags & GEX_FLAG_RANK_IS_JOBRANK ? &pl_world.inlined : domain->tm;
    gex_EP_Location_t owner = pl_locate(tm, rank, call);
    struct pl_target target =
        pl_resolve(pl_initiator(tm), owner, address, pli_word_size(type), call);

    if (target.local && !domain->by_network) {
        uint64_t old = apply(type, target.local, op, first, second, flags);
        if (op & PLI_FETCHING_OPS)
            pli_word_write(type, result, old);
        return GEX_EVENT_INVALID;
    }

    if (flags & GEX_FLAG_AD_REL)
        PLI_FENCE(__ATOMIC_RELEASE);
    gex_EC_t category = op == GEX_OP_SET ? GEX_EC_PUT : op == GEX_OP_GET ? GEX_EC_GET : GEX_EC_RMW;
    struct pl_operation operation;
    struct request request = {
        .word = address,
        .counter = pl_operation_begin(&operation, sync, category, call),
        .first = first,
        .type_bit = (uint8_t)__builtin_ctz(type),
        .op_bit = (uint8_t)__builtin_ctz(op),
        .ordered = !!(flags & (GEX_FLAG_AD_ACQ | GEX_FLAG_AD_REL)),
        .second = second,
        .result = result,
    };
    bool accepted = domain->by_network
                        ? ask_network(&target, &request, op, pl_when_full_for(flags))
                        : ask_owner(target.peer, &request, op, pl_when_full_for(flags));
    return pl_operation_end(&operation, accepted);
}

/* Runtimes such as UPC++ choose the operation at run time, so the direct path is here too. */
#define DEFINE_ATOMIC(DT)                                                                        \
    gex_Event_t pli_atomic_##DT(gex_AD_t ad, void *result, gex_Rank_t rank, void *address,       \
                                gex_OP_t op, uint64_t first, uint64_t second, gex_Flags_t flags, \
                                enum pli_sync sync)                                              \
    {                                                                                            \
        if (pli_atomic_direct(ad, GEX_DT_##DT, result, rank, address, op, first, second, flags)) \
            return GEX_EVENT_INVALID;                                                            \
        return start(ad, GEX_DT_##DT, result, rank, address, op, first, second, flags, sync,     \
                     sync == PLI_EXPLICIT ? "gex_AD_OpNB_" #DT : "gex_AD_OpNBI_" #DT);           \
    }
DEFINE_ATOMIC(I32)
DEFINE_ATOMIC(U32)
DEFINE_ATOMIC(I64)
DEFINE_ATOMIC(U64)
DEFINE_ATOMIC(FLT)
DEFINE_ATOMIC(DBL)
