/* Put and get where the inline path does not reach: by a copy between processes, by the network's
 * own transfers, or by active messages, which any conduit has. */
#include "rma/rma.h"

#include "core.h"
#include "extended.h"
#include "kinds/transfer.h"
#include "util/copy.h"

static pl_handler_id put_id, small_put_id, get_id, notice_id;

/* A put that fits a packet is a Medium, which takes the direct path and needs no size. */
enum { MAX_SMALL_PUT = 1024 };

struct small_put {
    struct pl_counter *counter;
    void *dest;
};

struct get_request {
    struct pl_counter *counter;
    void *dest;
    const void *source;
    size_t size;
};

static void on_put(struct pli_token *token)
{
    pl_am_acknowledge(token, *(struct pl_counter *const *)token->head);
}

static void on_small_put(struct pli_token *token)
{
    const struct small_put *put = token->head;
    pl_check_own_range(token->source, put->dest, token->size, "a put");
    pl_copy(put->dest, token->data, token->size);
    pl_am_acknowledge(token, put->counter);
}

static void on_get(struct pli_token *token)
{
    const struct get_request *request = token->head;
    pl_check_own_range(token->source, request->source, request->size, "a get");
    pl_am_answer_with(token, request->counter, request->dest, request->source, request->size);
}

static void on_notice(struct pli_token *token)
{
    (void)token;
    pl_cross_note_put(pl_job.rank, false);
}

/* A put to private memory ends its target's plenum_poll_wait, however it travels. One notice serves
 * all puts until it is handled, so they never fill a queue. */
static void give_notice(pl_rank peer)
{
    if (!pl_cross_note_put(peer, true))
        pl_am_request(peer, &(struct pl_message){.handler = notice_id}, PL_QUEUE);
}

/* As a message would, a copy keeps this rank responsive while it spins on a peer's memory. */
static bool crosses(const struct pl_target *target, enum pl_when_full when_full)
{
    if (target->crosses && when_full == PL_POLL)
        pl_poll();
    return target->crosses;
}

void pl_rma_start(void)
{
    notice_id = pl_am_register(on_notice, PL_CONCURRENT);
    put_id = pl_am_register(on_put, PL_CONCURRENT);
    small_put_id = pl_am_register(on_small_put, PL_CONCURRENT);
    get_id = pl_am_register(on_get, PL_CONCURRENT);
}

static bool request(pl_rank peer, const struct pl_message *message, struct pl_counter *counter,
                    enum pl_when_full when_full)
{
    bool sent = pl_am_request(peer, message, when_full);
    counter->started += sent;
    return sent;
}

PL_INLINE bool put_by_message(pl_rank peer, void *dest, const void *source, size_t size,
                              bool may_borrow, struct pl_counter *counter,
                              enum pl_when_full when_full)
{
    struct small_put head = {counter, dest};
    bool is_small = size <= MAX_SMALL_PUT;
    struct pl_message message = {.handler = is_small ? small_put_id : put_id,
                                 .head = &head,
                                 .head_size =
                                     is_small ? sizeof head : offsetof(struct small_put, dest),
                                 .data = source,
                                 .size = size,
                                 .dest = is_small ? NULL : dest,
                                 .borrowed = may_borrow};
    return request(peer, &message, counter, when_full);
}

bool pl_start_put(const struct pl_target *target, void *dest, const void *source, size_t size,
                  bool may_borrow, struct pl_counter *counter, enum pl_when_full when_full,
                  const char *call)
{
    if (crosses(target, when_full) && pl_cross_put(target, dest, source, size)) {
        give_notice(target->peer);
        return true;
    }
    if (!target->one_sided)
        return put_by_message(target->peer, dest, source, size, may_borrow, counter, when_full);
    struct pli_event own = {0};
    bool must_wait = !may_borrow && size > PL_COPY_PUTS_UP_TO && when_full == PL_POLL;
    bool accepted = pl_network_put(target, dest, source, size, !may_borrow && !must_wait,
                                   must_wait ? &own.counter : counter, when_full);
    if (must_wait)
        pl_event_wait(&own, call);
    return accepted;
}

/* A caller that asks when its source is free is told at once, unless waiting saves a large copy. */
static bool is_worth_borrowing(const struct pl_target *target, size_t size, gex_Flags_t flags)
{
    if (target->one_sided)
        return size > PL_COPY_PUTS_UP_TO;
    return flags & GEX_FLAG_IMMEDIATE && size > PL_SMALL_CHANGE &&
           (int64_t)size > pl_budget_room(PL_WAITING_REQUESTS);
}

/* A caller that blocks has nothing to share a packet with. */
static bool travels_better_packed(size_t size, enum pli_sync sync)
{
    return size < pl_min_transfer && sync != PLI_BLOCKING;
}

/* For a value it changes the initiator to the first endpoint, whose memory is the host's. */
PL_INLINE bool is_for_device(gex_EP_Index_t *initiator, gex_EP_Location_t owner, gex_Flags_t flags)
{
    if (!PL_HAS_DEVICES || pl_likely(!(*initiator | owner.gex_ep_index)))
        return false;
    if (flags & PLI_FLAG_VALUE)
        *initiator = 0;
    return pl_involves_device(*initiator, owner);
}

gex_Event_t pli_put(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source, size_t size,
                    gex_Event_t *lc_opt, gex_Flags_t flags, enum pli_sync sync)
{
    static const char *const names[] = {"gex_RMA_PutBlocking", "gex_RMA_PutNB", "gex_RMA_PutNBI"};
    const char *call = names[sync];
    gex_EP_Location_t owner = pl_locate(tm, rank, call);
    pli_locally_complete(lc_opt);
    if (!size)
        return GEX_EVENT_INVALID;
    gex_EP_Index_t initiator = pl_initiator(tm);
    if (is_for_device(&initiator, owner, flags))
        return pl_device_put(initiator, owner, dest, source, size, lc_opt, flags, sync, call);
    struct pl_target target = pl_resolve(initiator, owner, dest, size, call);
    if (target.local) {
        memmove(target.local, source, size);
        PLI_FENCE(__ATOMIC_RELEASE);
        return GEX_EVENT_INVALID;
    }

    target.one_sided &= !travels_better_packed(size, sync);
    bool may_borrow = lc_opt == GEX_EVENT_DEFER ||
                      (lc_opt != GEX_EVENT_NOW && is_worth_borrowing(&target, size, flags));
    struct pl_operation operation;
    struct pl_counter *counter = pl_operation_begin(&operation, sync, GEX_EC_PUT, call);
    enum pl_when_full when_full = pl_when_full_for(flags);
    bool accepted =
        target.crosses || target.one_sided
            ? pl_start_put(&target, dest, source, size, may_borrow, counter, when_full, call)
            : put_by_message(target.peer, dest, source, size, may_borrow, counter, when_full);
    if (accepted && may_borrow)
        pl_operation_keeps_source(&operation);
    gex_Event_t event = pl_operation_end(&operation, accepted);
    if (accepted && (uintptr_t)lc_opt > (uintptr_t)GEX_EVENT_GROUP)
        *lc_opt = gex_Event_QueryLeaf(event, GEX_EC_LC);
    return event;
}

bool pl_start_get(const struct pl_target *target, void *dest, const void *source, size_t size,
                  struct pl_counter *counter, enum pl_when_full when_full)
{
    if (crosses(target, when_full) && pl_cross_get(target, dest, source, size))
        return true;
    if (target->one_sided)
        return pl_network_get(target, dest, source, size, counter, when_full);
    struct get_request head = {counter, dest, source, size};
    struct pl_message message = {get_id, &head, .head_size = sizeof head};
    return request(target->peer, &message, counter, when_full);
}

gex_Event_t pli_get(gex_TM_t tm, void *dest, gex_Rank_t rank, const void *source, size_t size,
                    gex_Flags_t flags, enum pli_sync sync)
{
    static const char *const names[] = {"gex_RMA_GetBlocking", "gex_RMA_GetNB", "gex_RMA_GetNBI"};
    const char *call = names[sync];
    gex_EP_Location_t owner = pl_locate(tm, rank, call);
    if (!size)
        return GEX_EVENT_INVALID;
    if (!dest)
        pl_fatal("%s: the destination of %zu bytes is null.", call, size);
    gex_EP_Index_t initiator = pl_initiator(tm);
    if (is_for_device(&initiator, owner, flags))
        return pl_device_get(initiator, owner, dest, source, size, flags, sync, call);
    struct pl_target target = pl_resolve(initiator, owner, source, size, call);
    if (target.local) {
        memmove(dest, target.local, size);
        PLI_FENCE(__ATOMIC_ACQUIRE);
        return GEX_EVENT_INVALID;
    }

    target.one_sided &= !travels_better_packed(size, sync);
    struct pl_operation operation;
    struct pl_counter *counter = pl_operation_begin(&operation, sync, GEX_EC_GET, call);
    bool accepted = pl_start_get(&target, dest, source, size, counter, pl_when_full_for(flags));
    return pl_operation_end(&operation, accepted);
}

void pli_refuse_value_size(size_t size)
{
    pl_fatal("a value put or get of %zu bytes. A gex_RMA_Value_t holds 1 to %zu.", size,
             sizeof(gex_RMA_Value_t));
}
