/* The life of a section, and the callbacks.
 *
 * Destruction sends PL_CLOSE down the stream. A rank that has delivered it joins every further
 * reduction with whatever it has. The first reduction that no member has joined tells the creator
 * that all ranks have closed and nothing is left, and PL_FORGET then frees their state. */
#include "section/section.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

enum { BUCKETS = 1024, DEFAULT_RADIX = 4, DELIVERIES_PER_POLL = 64 };

static struct pl_section *buckets[BUCKETS];
static uint64_t sections_created;

static struct callback {
    plenum_multicast_fn_t function;
    void *cdata;
} callbacks[PLENUM_SECTION_CALLBACKS];

static struct pl_parcels deliveries;
static struct pl_thread *deliverer; /* the thread that is running callbacks */

static struct pl_section **link_to(plenum_section_t id)
{
    struct pl_section **link = &buckets[(id + UINT64_C(31) * pl_creator_of(id)) % BUCKETS];
    while (*link && (*link)->id != id)
        link = &(*link)->next_in_bucket;
    return link;
}

struct pl_section *pl_section_find(plenum_section_t id)
{
    return *link_to(id);
}

struct pl_section *pl_section_add(plenum_section_t id)
{
    struct pl_section *section = *link_to(id) = pl_calloc(1, sizeof *section);
    section->id = id;
    return section;
}

void pl_section_learn_members(struct pl_section *section, const struct pl_parcel *parcel)
{
    const plenum_member_t *members = (const void *)parcel->data;
    size_t count = parcel->label.size / sizeof *members, mine = 0;
    pl_roster_open(&section->roster, pl_creator_of(section->id), members, count);
    for (size_t i = 0; i < count; i++)
        mine += members[i].rank == pl_job.rank;
    section->elements = pl_calloc(mine + 1, sizeof *section->elements);
    for (size_t i = 0; i < count; i++)
        if (members[i].rank == pl_job.rank)
            section->elements[section->element_count++].element = members[i].element;
}

static void forget(struct pl_section *section)
{
    *link_to(section->id) = section->next_in_bucket;
    for (struct pl_parcel *parcel = section->unsettled, *next; parcel; parcel = next) {
        next = parcel->next_unsettled;
        free(parcel);
    }
    pl_reductions_free(section);
    pl_roster_close(&section->roster);
    free(section->elements);
    free(section);
}

static void signal_members(struct pl_section *section, enum pl_parcel_kind kind)
{
    pl_stream_submit(section, pl_parcel_new((struct pl_label){.kind = kind}, NULL));
}

/* Gives up the progress lock meanwhile. Only the deliverer frees a section, and the fields that it
 * reads here never change. */
static void call_back(const struct pl_parcel *parcel)
{
    const struct pl_section *section = parcel->section;
    const struct pl_label *label = &parcel->label;
    struct callback callback = callbacks[label->kind == PL_MULTICAST ? label->detail : 0];
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
    if (label->kind == PL_FROM_ALL) {
        if (!section->on_result)
            pl_fatal("plenum_section_create: on_result was null, but the members contribute.");
        section->on_result(section->id, label->number, parcel->data, label->size, section->cdata);
    } else if (section->element_count && !callback.function) {
        pl_fatal(
            "plenum_section_multicast from rank %u names callback %u, which is not registered. "
            "Call plenum_section_register, and pass a barrier before any rank multicasts.",
            pl_creator_of(section->id), label->detail);
    } else {
        for (uint32_t i = 0; i < section->element_count; i++)
            callback.function(section->id, section->elements[i].element, parcel->data, label->size,
                              callback.cdata);
    }
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
}

static void deliver(struct pl_parcel *parcel)
{
    struct pl_section *section = parcel->section;
    enum pl_parcel_kind kind = parcel->label.kind;
    if (kind == PL_MULTICAST || kind == PL_FROM_ALL)
        call_back(parcel);

    pl_self.restricted++; /* a user's reduction may run */
    if (kind == PL_CLOSE) {
        section->closed = true;
        pl_reductions_advance(section);
    } else if (kind == PL_FROM_NONE) {
        pl_counter_finish(&section->destruction->counter, 1);
        signal_members(section, PL_FORGET);
    } else if (kind >= PL_FROM_ALL && (parcel->label.number + 1) % PL_GRANT_BLOCK == 0) {
        signal_members(section, PL_GRANT);
    }
    pl_stream_delivered(parcel);
    if (kind == PL_FORGET)
        forget(section);
    pl_self.restricted--;
}

static bool run_deliveries(void);
static struct pl_hook delivery_hook = {.run = run_deliveries};

static void announce_deliveries(void)
{
    static bool added;
    if (!added)
        pl_add_hook(&delivery_hook);
    added = true;
    delivery_hook.active = deliveries.first && !deliverer;
}

static bool run_deliveries(void)
{
    if (!pl_trylock(&pl_handler_lock, PL_HANDLER_LEVEL))
        return false;
    bool any = deliveries.first && !deliverer;
    if (any) {
        deliverer = &pl_self;
        announce_deliveries();
        for (int i = 0; i < DELIVERIES_PER_POLL && deliveries.first; i++) {
            struct pl_parcel *parcel = deliveries.first;
            deliveries.first = parcel->next;
            deliver(parcel);
        }
        deliverer = NULL;
        announce_deliveries();
    }
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
    if (any)
        pl_wake_threads();
    return any;
}

void pl_section_deliver(struct pl_parcel *parcel)
{
    pl_parcels_append(&deliveries, parcel);
    announce_deliveries();
}

static void check_index(unsigned index, const char *call)
{
    if (index >= PLENUM_SECTION_CALLBACKS)
        pl_fatal("%s: callback index %u is out of range. It may be 0 to %d.", call, index,
                 PLENUM_SECTION_CALLBACKS - 1);
}

void plenum_section_register(unsigned index, plenum_multicast_fn_t callback, void *cdata)
{
    pl_check_may_block(__func__);
    check_index(index, __func__);
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    callbacks[index] = (struct callback){callback, cdata};
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
}

plenum_section_t plenum_section_create(gex_TM_t tm, const plenum_member_t *members, size_t count,
                                       plenum_result_fn_t on_result, void *cdata)
{
    pl_check_may_block(__func__);
    if (!members || !count || count > UINT32_MAX)
        pl_fatal("%s: the list at %p has %zu members. It needs 1 to %u.", __func__,
                 (const void *)members, count, UINT32_MAX);
    struct pl_label label = {.kind = PL_MEMBERS, .size = count * sizeof *members};
    struct pl_parcel *parcel = pl_parcel_new(label, members);
    plenum_member_t *list = (void *)parcel->data;
    for (size_t i = 0; i < count; i++)
        list[i].rank = pl_locate(tm, list[i].rank, __func__).gex_rank;
    pl_sort_members(list, count);
    for (size_t i = 1; i < count; i++)
        if (list[i].rank == list[i - 1].rank && list[i].element == list[i - 1].element)
            pl_fatal("%s: element %u of rank %u is listed twice. Name each member once.", __func__,
                     list[i].element, list[i].rank);

    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    plenum_section_t id = (uint64_t)pl_job.rank << 40 | ++sections_created;
    struct pl_section *section = pl_section_add(id);
    section->shape.radix = DEFAULT_RADIX;
    section->on_result = on_result;
    section->cdata = cdata;
    pl_stream_submit(section, parcel);
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
    return id;
}

/* Returns with the progress lock held. */
static struct pl_section *lock_own(plenum_section_t id, const char *call)
{
    pl_check_may_block(call);
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    struct pl_section *section = pl_section_find(id);
    if (section && pl_creator_of(id) != pl_job.rank)
        pl_fatal("%s: only the section's creator, rank %u, may call this.", call,
                 pl_creator_of(id));
    if (!section || section->destruction)
        pl_fatal("%s: %#" PRIx64 " is no section that this rank has created, or it has been "
                 "destroyed.",
                 call, id);
    return section;
}

static void describe_backlog(void *unused, char *text, size_t size)
{
    (void)unused;
    snprintf(text, size, "the section's members to run the callbacks of earlier multicasts");
}

void plenum_section_multicast(plenum_section_t id, unsigned index, const void *data, size_t size)
{
    check_index(index, __func__);
    if ((size && !data) || size > PTRDIFF_MAX / 2)
        pl_fatal("%s: there cannot be %zu bytes at %p.", __func__, size, data);
    struct pl_label label = {.kind = PL_MULTICAST, .size = size, .detail = index};
    struct pl_parcel *parcel = pl_parcel_new(label, data);

    /* A callback must not wait: the room that it needs may depend on the callbacks behind it. */
    struct pl_wait wait = {.call = __func__, .stalled = describe_backlog};
    struct pl_section *section;
    while ((section = lock_own(id, __func__))->waiting.first && deliverer != &pl_self) {
        pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
        pl_wait_step(&wait);
    }
    pl_stream_submit(section, parcel);
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
}

void plenum_section_rebuild(plenum_section_t id, unsigned radix)
{
    if (radix > PLENUM_SECTION_MAX_RADIX)
        pl_fatal("%s: the radix is %u. It may be 1 to %d, or 0 for the default.", __func__, radix,
                 PLENUM_SECTION_MAX_RADIX);
    struct pl_section *section = lock_own(id, __func__);
    section->shape = (struct pl_shape){radix ? radix : DEFAULT_RADIX, section->shape.turn + 1};
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
}

static void describe_destruction(void *event, char *text, size_t size)
{
    (void)event;
    snprintf(text, size, "the members of a destroyed section to run their last callbacks");
}

gex_Event_t plenum_section_destroy(plenum_section_t id)
{
    struct pli_event *event = pl_malloc(sizeof *event);
    *event = (struct pli_event){.counter.started = 1, .stalled = describe_destruction};
    struct pl_section *section = lock_own(id, __func__);
    section->destruction = event;
    signal_members(section, PL_CLOSE);
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
    return event;
}
