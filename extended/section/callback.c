/* The client's callbacks. Those of all sections run one at a time, from a poll's hook, with no lock
 * held and outside any actor. */
#include "section/section.h"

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
    atomic_store_explicit(&hook.active, deliveries.first && !deliverer, memory_order_relaxed);
    pl_unlock(&lock, PL_INNER_LEVEL);
}

void pl_section_deliver(struct pl_parcel *parcel)
{
    pl_lock(&lock, PL_INNER_LEVEL);
    pl_queue_push(&deliveries, &parcel->mail.node);
    update_hook_and_unlock();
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
    } else if (label->kind == PL_MULTICAST) {
        if (!callback.function)
            pl_fatal(
                "plenum_section_multicast from rank %u names callback %u, which is not registered. "
                "Call plenum_section_register, and pass a barrier before any rank multicasts.",
                pl_creator_of(section->id), label->detail);
        for (uint32_t i = 0; i < section->element_count; i++)
            callback.function(section->id, section->elements[i].element, parcel->data, label->size,
                              callback.cdata);
    }
}

static bool run_deliveries(void)
{
    pl_lock(&lock, PL_INNER_LEVEL);
    bool any = deliveries.first && !deliverer;
    if (any) {
        atomic_store_explicit(&deliverer, &pl_self, memory_order_relaxed);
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
    }
    update_hook_and_unlock();
    return any;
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
