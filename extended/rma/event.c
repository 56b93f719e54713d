/* Explicit events, implicit ones, and access regions. */
#include "rma/event.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"
#include "extended.h"

/* A leaf is its root's address with this bit set. */
enum { LEAF = 2 };

/* GEX_EC_GET, GEX_EC_PUT and GEX_EC_RMW are the lowest bits. */
enum { CATEGORIES = 3 };

struct implicit_set {
    struct pl_counter counters[CATEGORIES];
    bool source_in_use;
};

/* A thread's wait also covers what its callbacks have left. They use two sets in turn, so that it
 * can wait for one to drain while further callbacks fill the other. */
enum set_index { OWN, EVEN_CALLBACKS, ODD_CALLBACKS, SETS };

static _Thread_local struct implicit {
    struct implicit_set sets[SETS];
    enum set_index current; /* takes new operations; OWN except in a callback */
    bool had_callbacks, odd_turn;
    struct pli_event *region, *interrupted_region;
    bool registered, ending;
    /* Plain events that have served. malloc keeps too few at hand for a window of operations. */
    union spare {
        struct pli_event event;
        union spare *next;
    } * spares;
    unsigned spare_count;
} implicit __attribute__((tls_model("initial-exec")));

static pthread_key_t implicit_key;

static void register_thread(void)
{
    if (pl_unlikely(!implicit.registered))
        implicit.registered = !pthread_setspecific(implicit_key, &implicit);
}

static struct pli_event *new_event(void)
{
    union spare *spare = implicit.spares;
    if (spare) {
        implicit.spares = spare->next;
        implicit.spare_count--;
    } else {
        register_thread();
        spare = pl_malloc(sizeof *spare);
    }
    spare->event = (struct pli_event){.source_free = true, .is_plain = true};
    return &spare->event;
}

static void free_event(struct pli_event *event)
{
    enum { MAX_SPARES = 1024 };
    if (!event->is_plain || !implicit.registered || implicit.spare_count == MAX_SPARES) {
        free(event);
        return;
    }
    union spare *spare = (union spare *)event;
    spare->next = implicit.spares;
    implicit.spares = spare;
    implicit.spare_count++;
}

static bool is_leaf(gex_Event_t event)
{
    return (uintptr_t)event & LEAF;
}

static struct pli_event *root_of(gex_Event_t event, const char *call)
{
    if (pl_unlikely(event == GEX_EVENT_NO_OP))
        pl_fatal("%s: GEX_EVENT_NO_OP means that nothing was started. Start the operation again.",
                 call);
    return (struct pli_event *)((uintptr_t)event & ~(uintptr_t)LEAF);
}

/* A leaf has happened already, or happens with its root. It frees nothing. */
gex_Event_t gex_Event_QueryLeaf(gex_Event_t root, gex_EC_t category)
{
    struct pli_event *event = root_of(root, __func__);
    if (!event || category == GEX_EC_AM || (category == GEX_EC_LC && event->source_free))
        return GEX_EVENT_INVALID;
    return (gex_Event_t)((uintptr_t)event | LEAF);
}

static size_t outstanding(const struct pl_counter *counter)
{
    return counter->started - counter->finished;
}

static void describe_event(void *context, char *text, size_t size)
{
    struct pli_event *event = context;
    if (event->stalled)
        event->stalled(event, text, size);
    else
        snprintf(text, size, "%zu outstanding operations", outstanding(&event->counter));
}

PL_INLINE void await(struct pli_event *event, const char *call, bool is_the_clients)
{
    struct pl_wait wait = {
        .call = call, .stalled = describe_event, .context = event, .cancellable = is_the_clients};
    while (!pl_counter_done(&event->counter))
        pl_wait_step(&wait);
}

void pl_event_wait(struct pli_event *event, const char *call)
{
    await(event, call, false);
}

int pli_event_test(gex_Event_t event)
{
    if (!pl_counter_done(&root_of(event, "gex_Event_Test")->counter))
        return GASNET_ERR_NOT_READY;
    if (!is_leaf(event))
        free_event(event);
    return GASNET_OK;
}

void pli_event_wait(gex_Event_t event)
{
    static const char call[] = "gex_Event_Wait";
    pl_check_may_block(call);
    await(root_of(event, call), call, true);
    if (!is_leaf(event))
        free_event(event);
}

struct sweep {
    size_t finished, remaining;
};

/* Clears the events that are done. A leaf may stand anywhere beside its root and must not outlive
 * it, so roots are marked first, then leaves are cleared, and only then are the roots freed. */
static struct sweep sweep(gex_Event_t *events, size_t count, const char *call)
{
    enum { MARKED = 4 };
    struct sweep result = {0};
    /* Operations on mapped memory leave no events, so whole arrays may be empty. */
    for (; count && !*events; count--)
        events++;
    for (gex_Event_t *at = events; at < events + count; at++)
        if (*at && !is_leaf(*at) && pl_counter_done(&root_of(*at, call)->counter))
            *at = (gex_Event_t)((uintptr_t)*at | MARKED);
    for (gex_Event_t *at = events; at < events + count; at++) {
        if (is_leaf(*at) && pl_counter_done(&root_of(*at, call)->counter)) {
            *at = GEX_EVENT_INVALID;
            result.finished++;
        }
    }
    for (gex_Event_t *at = events; at < events + count; at++) {
        if ((uintptr_t)*at & MARKED) {
            free_event((void *)((uintptr_t)*at & ~(uintptr_t)MARKED));
            *at = GEX_EVENT_INVALID;
            result.finished++;
        }
        result.remaining += *at != GEX_EVENT_INVALID;
    }
    return result;
}

static bool some_done(gex_Event_t *events, size_t count, const char *call)
{
    struct sweep result = sweep(events, count, call);
    return result.finished || !result.remaining;
}

int gex_Event_TestSome(gex_Event_t *events, size_t count, gex_Flags_t flags)
{
    (void)flags;
    return some_done(events, count, __func__) ? GASNET_OK : GASNET_ERR_NOT_READY;
}

int gex_Event_TestAll(gex_Event_t *events, size_t count, gex_Flags_t flags)
{
    (void)flags;
    return sweep(events, count, __func__).remaining ? GASNET_ERR_NOT_READY : GASNET_OK;
}

static void describe_first_event(void *events, char *text, size_t size)
{
    const gex_Event_t *event = events;
    while (!*event)
        event++;
    describe_event(root_of(*event, __func__), text, size);
}

/* A wait for nothing is allowed even where nothing may block: osss-gasnet has one in a handler. */
static void check_may_await(const gex_Event_t *events, size_t count, const char *call)
{
    bool idle = pl_self.restricted;
    for (size_t i = 0; idle && i < count; i++)
        idle = !events[i];
    if (!idle)
        pl_check_may_block(call);
}

void gex_Event_WaitSome(gex_Event_t *events, size_t count, gex_Flags_t flags)
{
    (void)flags;
    struct pl_wait wait = {
        .call = __func__, .stalled = describe_first_event, .context = events, .cancellable = true};
    check_may_await(events, count, __func__);
    while (!some_done(events, count, __func__))
        pl_wait_step(&wait);
}

void gex_Event_WaitAll(gex_Event_t *events, size_t count, gex_Flags_t flags)
{
    (void)flags;
    check_may_await(events, count, __func__);
    size_t first = count;
    for (size_t i = 0; i < count; i++) {
        if (pl_unlikely(events[i])) {
            first = PL_MIN(first, i);
            await(root_of(events[i], __func__), __func__, true);
        }
    }
    if (first < count)
        sweep(events + first, count - first, __func__);
}

/* A message's source is free when its call returns, so GEX_EC_AM never has anything to wait for. */
static size_t outstanding_in(struct implicit_set *set, gex_EC_t categories)
{
    if (categories & GEX_EC_LC && set->source_in_use)
        categories |= GEX_EC_PUT;
    size_t total = 0;
    for (unsigned i = 0; i < CATEGORIES; i++)
        if (categories >> i & 1)
            total += outstanding(&set->counters[i]);
    if (!total && categories & GEX_EC_PUT)
        set->source_in_use = false;
    return total;
}

static size_t implicit_outstanding(gex_EC_t categories)
{
    size_t total = implicit.current == OWN ? outstanding_in(&implicit.sets[OWN], categories) : 0;
    if (pl_unlikely(implicit.had_callbacks))
        total += outstanding_in(&implicit.sets[EVEN_CALLBACKS], categories) +
                 outstanding_in(&implicit.sets[ODD_CALLBACKS], categories);
    return total;
}

static void describe_implicit(void *categories, char *text, size_t size)
{
    snprintf(text, size, "%zu outstanding operations",
             implicit_outstanding(*(gex_EC_t *)categories));
}

int gex_NBI_Test(gex_EC_t categories, gex_Flags_t flags)
{
    (void)flags;
    return implicit_outstanding(categories) ? GASNET_ERR_NOT_READY : GASNET_OK;
}

static void drain(enum set_index set, gex_EC_t categories)
{
    struct pl_wait wait = {.call = "gex_NBI_Wait",
                           .stalled = describe_implicit,
                           .context = &categories,
                           .cancellable = !implicit.ending};
    while (outstanding_in(&implicit.sets[set], categories))
        pl_wait_step(&wait);
}

void gex_NBI_Wait(gex_EC_t categories, gex_Flags_t flags)
{
    (void)flags;
    if (pl_unlikely(pl_self.restricted) && !implicit_outstanding(categories))
        return; /* as in check_may_await */
    pl_check_may_block(__func__);
    if (!implicit.registered)
        return;
    if (implicit.current == OWN)
        drain(OWN, categories);
    for (int turns = 0; pl_unlikely(implicit.had_callbacks) && turns < 2; turns++) {
        drain(implicit.odd_turn ? EVEN_CALLBACKS : ODD_CALLBACKS, categories);
        implicit.odd_turn = !implicit.odd_turn;
    }
}

void pl_implicit_enter_callbacks(void)
{
    implicit.current = implicit.odd_turn ? ODD_CALLBACKS : EVEN_CALLBACKS;
    implicit.had_callbacks = true;
    implicit.interrupted_region = implicit.region;
    implicit.region = NULL;
}

void pl_implicit_leave_callbacks(void)
{
    implicit.current = OWN;
    implicit.region = implicit.interrupted_region;
}

bool pl_in_access_region(void)
{
    return implicit.region;
}

bool pl_thread_is_ending(void)
{
    return implicit.ending;
}

void pl_operation_keeps_source(struct pl_operation *operation)
{
    if (operation->sync == PLI_IMPLICIT && !implicit.region)
        implicit.sets[implicit.current].source_in_use = true;
    else
        operation->event->source_free = false;
}

static gex_Event_t hand_over(struct pli_event *event)
{
    if (!pl_counter_done(&event->counter))
        return event;
    free_event(event);
    return GEX_EVENT_INVALID;
}

void gex_NBI_BeginAccessRegion(gex_Flags_t flags)
{
    (void)flags;
    pl_check_may_block(__func__);
    if (implicit.region)
        pl_fatal("%s: this thread is in an access region. End that one first.", __func__);
    implicit.region = new_event();
}

gex_Event_t gex_NBI_EndAccessRegion(gex_Flags_t flags)
{
    (void)flags;
    struct pli_event *region = implicit.region;
    if (!region)
        pl_fatal("%s: this thread has begun no access region.", __func__);
    implicit.region = NULL;
    return hand_over(region);
}

struct pl_counter *pl_operation_begin(struct pl_operation *operation, enum pli_sync sync,
                                      gex_EC_t category, const char *call)
{
    pl_check_may_block(call);
    operation->sync = sync;
    operation->call = call;
    if (sync == PLI_BLOCKING) {
        operation->blocking = (struct pli_event){0};
        operation->event = &operation->blocking;
    } else if (sync == PLI_EXPLICIT) {
        operation->event = new_event();
    } else if (implicit.region) {
        operation->event = implicit.region;
    } else {
        register_thread();
        return &implicit.sets[implicit.current].counters[__builtin_ctz(category)];
    }
    return &operation->event->counter;
}

gex_Event_t pl_operation_end(struct pl_operation *operation, bool accepted)
{
    gex_Event_t event = GEX_EVENT_INVALID;
    if (operation->sync == PLI_BLOCKING)
        pl_event_wait(operation->event, operation->call);
    else if (operation->sync == PLI_EXPLICIT)
        event = hand_over(operation->event);
    return accepted ? event : GEX_EVENT_NO_OP;
}

/* Acknowledgements are addressed to the thread's counters, which end with it. */
static void finish_thread(void *unused)
{
    (void)unused;
    implicit.ending = true;
    gex_NBI_Wait(GEX_EC_ALL, 0);
    implicit.registered = implicit.ending = false;
    while (implicit.spares)
        free(new_event());
}

void pl_events_start(void)
{
    if (pthread_key_create(&implicit_key, finish_thread))
        pl_fatal("no thread-specific key is left. Make fewer before starting Plenum.");
}
