/* The signalled put: two stores on a mapped segment, and otherwise a Long that nobody answers.
 */
#include <plenum/signal.h>

#include <inttypes.h>
#include <stdio.h>

#include "core.h"
#include "extended.h"
#include "rma/event.h"

static pl_handler_id signal_id;

struct signal {
    uint64_t *flag;
    uint64_t value;
    plenum_signal_op_t op;
};

PL_INLINE void raise_flag(uint64_t *flag, plenum_signal_op_t op, uint64_t value)
{
    if (op == PLENUM_SIGNAL_SET)
        __atomic_store_n(flag, value, __ATOMIC_RELEASE);
    else
        __atomic_fetch_add(flag, value, __ATOMIC_RELEASE);
}

static void on_signal(struct pli_token *token)
{
    const struct signal *signal = token->head;
    pl_check_own_range(token->source, signal->flag, sizeof *signal->flag, "a signalled put");
    raise_flag(signal->flag, signal->op, signal->value);
}

void pl_signals_start(void)
{
    signal_id = pl_am_register(on_signal, PL_CONCURRENT);
}

static bool send(struct pl_target target, void *dest, const void *source, size_t size,
                 const struct signal *signal, gex_Flags_t flags, const char *call)
{
    struct pl_message message = {.handler = signal_id,
                                 .head = signal,
                                 .head_size = offsetof(struct signal, op) + sizeof signal->op,
                                 .data = source,
                                 .size = size,
                                 .dest = size ? dest : NULL};
    pl_check_may_block(call);
    return pl_am_request_long(&target, &message, pl_when_full_for(flags), call);
}

int plenum_put_signal(gex_TM_t tm, gex_Rank_t rank, void *dest, const void *source, size_t size,
                      uint64_t *flag, plenum_signal_op_t op, uint64_t value, gex_Flags_t flags)
{
    if (pl_unlikely(op != PLENUM_SIGNAL_SET && op != PLENUM_SIGNAL_ADD))
        pl_fatal("%s: there is no operation %d. Use PLENUM_SIGNAL_SET or _ADD.", __func__, op);
    if (pl_unlikely((uintptr_t)flag % sizeof *flag))
        pl_fatal("%s: the flag at %p is not aligned to 8 bytes.", __func__, (void *)flag);
    gex_EP_Location_t owner = pl_locate(tm, rank, __func__);
    void *local_flag, *local_dest = NULL;
    if (!pli_mapped(tm, rank, flag, sizeof *flag, &local_flag) ||
        (size && !pli_mapped(tm, rank, dest, size, &local_dest))) {
        struct pl_target target = pl_resolve(pl_initiator(tm), owner, flag, sizeof *flag, __func__);
        if (size)
            local_dest = pl_resolve(pl_initiator(tm), owner, dest, size, __func__).local;
        if (!(local_flag = target.local))
            return !send(target, dest, source, size, &(struct signal){flag, value, op}, flags,
                         __func__);
    }
    if (size)
        memmove(local_dest, source, size);
    raise_flag(local_flag, op, value);
    if (owner.gex_rank == pl_job.rank)
        pl_wake_threads();
    else
        pl_wake(owner.gex_rank);
    return 0;
}

struct awaited {
    const uint64_t *flag;
    plenum_signal_condition_t condition;
    uint64_t value;
};

static void describe_awaited(void *context, char *text, size_t size)
{
    static const char *const relations[] = {"equal", "differ from", "reach"};
    const struct awaited *awaited = context;
    snprintf(text, size, "the flag at %p, which holds %" PRIu64 ", to %s %" PRIu64,
             (const void *)awaited->flag, plenum_signal_read(awaited->flag),
             relations[awaited->condition], awaited->value);
}

uint64_t plenum_signal_wait(const uint64_t *flag, plenum_signal_condition_t condition,
                            uint64_t value)
{
    struct awaited awaited = {PL_VALID(flag), condition, value};
    pl_check_may_block(__func__);
    if ((unsigned)condition > PLENUM_SIGNAL_AT_LEAST)
        pl_fatal("%s: there is no condition %d. Use PLENUM_SIGNAL_EQUAL, _NOT_EQUAL or _AT_LEAST.",
                 __func__, condition);
    for (struct pl_wait wait = {.call = __func__, describe_awaited, &awaited, .cancellable = true};;
         pl_wait_step(&wait)) {
        uint64_t held = plenum_signal_read(flag);
        if (condition == PLENUM_SIGNAL_AT_LEAST
                ? held >= value
                : (held == value) == (condition == PLENUM_SIGNAL_EQUAL))
            return held;
    }
}
