/* The client's callbacks. Those of all sections run one at a time, from a poll's hook, with no lock
 * held and outside any actor. They neither see nor change the state of the call that polled. */
#include <errno.h>

#include "section/section.h"
#include "util/cancel.h"
#include "vis/transfer.h"

enum { DELIVERIES_PER_POLL = 64 };

static struct pl_lock lock;
static struct callback {
    plenum_multicast_fn_t function;
    void *cdata;
} callbacks[PLENUM_SECTION_CALLBACKS];
static struct pl_queue deliveries;
static const struct pl_thread *_Atomic deliverer; /* the thread that is running callbacks */

static bool run_deliveries(void);
static struct pl_hook hook = {.run = run_deliveries};

void pl_callbacks_start(void)
{
    pl_add_hook(&hook);
}

bool pl_in_callback(void)
{
    return deliverer == &pl_self;
}

static void update_hook_and_unlock(void)
{
    pl_activate_hook(&hook, deliveries.first && !deliverer);
    pl_unlock(&lock, PL_INNER_LEVEL);
}

void pl_section_deliver(struct pl_parcel *parcel)
{
    pl_lock(&lock, PL_INNER_LEVEL);
    pl_queue_push(&deliveries, &parcel->mail.node);
    update_hook_and_unlock();
}

struct interrupted_call {
    struct pl_vis_completion vis_completion;
    struct pl_amx_call amx_call;
    int error_number, cancel_state;
};

/* A thread that was cancelled in a callback would keep the turn to run them for ever. */
static struct interrupted_call interrupt_call(void)
{
    struct interrupted_call call = {pl_vis_completion, pl_amx_call, .error_number = errno};
    call.cancel_state = pl_forbid_cancellation();
    pl_vis_completion.handler = 0;
    pl_amx_call = (struct pl_amx_call){0};
    pl_implicit_enter_callbacks();
    return call;
}

static void resume_call(struct interrupted_call *call)
{
    pl_implicit_leave_callbacks();
    pl_amx_call = call->amx_call;
    pl_vis_completion = call->vis_completion;
    pl_restore_cancellation(&call->cancel_state);
    errno = call->error_number;
}

static void end_callback(void)
{
    if (pl_in_access_region())
        pl_fatal("a section's callback returned inside its access region. Call "
                 "gex_NBI_EndAccessRegion before returning.");
    pl_vis_completion.handler = 0;
    pl_announce_work(); /* now, since the next may take long */
}

/* The section lasts until the parcel is back, and what is read of it here never changes. */
static void call_back(const struct pl_parcel *parcel, struct callback callback)
{
    const struct pl_section *section = parcel->section;
    const struct pl_label *label = &parcel->label;
    if (label->kind == PL_FROM_ALL) {
        if (!section->on_result)
            pl_fatal("plenum_section_create: on_result was null, but the members contribute.");
        section->on_result(section->id, label->number, parcel->data, label->size, section->cdata);
        end_callback();
    } else if (label->kind == PL_MULTICAST) {
        if (!callback.function)
            pl_fatal(
                "plenum_section_multicast from rank %u names callback %u, which is not registered. "
                "Call plenum_section_register, and pass a barrier before any rank multicasts.",
                pl_creator_of(section->id), label->detail);
        for (uint32_t i = 0; i < section->element_count; i++) {
            callback.function(section->id, section->elements[i].element, parcel->data, label->size,
                              callback.cdata);
            end_callback();
        }
    }
}

static bool run_deliveries(void)
{
    if (pl_thread_is_ending())
        return false;
    pl_lock(&lock, PL_INNER_LEVEL);
    if (!deliveries.first || deliverer) {
        update_hook_and_unlock();
        return false;
    }
    atomic_store_explicit(&deliverer, &pl_self, memory_order_relaxed);
    struct interrupted_call call = interrupt_call();
    for (int i = 0; i < DELIVERIES_PER_POLL && deliveries.first; i++) {
        struct pl_parcel *parcel = pl_parcel_of(pl_queue_pop(&deliveries));
        const struct pl_label *label = &parcel->label;
        struct callback callback = callbacks[label->kind == PL_MULTICAST ? label->detail : 0];
        update_hook_and_unlock();
        call_back(parcel, callback);
        pl_section_delivered(parcel);
        pl_lock(&lock, PL_INNER_LEVEL);
    }
    atomic_store_explicit(&deliverer, NULL, memory_order_relaxed);
    update_hook_and_unlock();
    resume_call(&call);
    return true;
}

void pl_check_callback(unsigned index, const char *call)
{
    if (index >= PLENUM_SECTION_CALLBACKS)
        pl_fatal("%s: callback index %u is out of range. It may be 0 to %d.", call, index,
                 PLENUM_SECTION_CALLBACKS - 1);
}

void plenum_section_register(unsigned index, plenum_multicast_fn_t callback, void *cdata)
{
    pl_check_may_block(__func__);
    pl_check_callback(index, __func__);
    pl_lock(&lock, PL_INNER_LEVEL);
    callbacks[index] = (struct callback){callback, cdata};
    pl_unlock(&lock, PL_INNER_LEVEL);
}
