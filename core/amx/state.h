/* AM-2's bundles and endpoints. One lock guards all their state, and is let go while a handler
 * runs. Neither is ever given back to malloc, so a handle that has been freed is recognised until
 * it is reused. */
#ifndef PL_AMX_STATE_H
#define PL_AMX_STATE_H

#include <amx.h>

#include "am/dispatch.h"
#include "am/progress.h"
#include "am/sleep.h"
#include "am/thread.h"
#include "am/worker.h"
#include "amx/translation.h"
#include "util/queue.h"

struct pli_amx_bundle {
    struct pli_amx_bundle *next, *next_free;
    atomic_bool live;
    bool shared; /* AM_PAR */
    int event_mask;
    atomic_bool signalled; /* the semaphore */
    struct pl_amx_list endpoints;
    struct pl_amx_list behind; /* those of them that have set messages aside */
    atomic_size_t behind_count;
};

/* An id is an index in the rank's table of endpoints, below a generation that starts at 1. */
enum { PL_AMX_INDEX_BITS = 16, PL_AMX_ENDPOINTS = 1 << PL_AMX_INDEX_BITS };

struct pli_amx_endpoint {
    struct pli_amx_bundle *bundle; /* null while it is free */
    struct pl_amx_item in_bundle, among_behind;
    struct pli_amx_endpoint *next_free;
    uint32_t id;
    tag_t tag;
    char *segment;
    uintptr_t segment_size;
    struct pl_translations translations;
    int translation_count; /* that the client may use */
    struct pl_queue set_aside;
    struct pl_queue postponed; /* earlier requests, for whose replies a poll found no room */
    uint64_t unpolled_since;   /* while either has any */
    amx_stats_t stats;
    amx_handler_fn_t handlers[AM_MaxNumHandlers()];
};

extern struct pl_lock pl_amx_state_lock;
extern pl_handler_id pl_amx_handler;
extern atomic_uint pl_amx_users; /* calls of AM_Init less those of AM_Terminate */
extern struct pli_amx_bundle *pl_amx_bundles;

/* The token of the handler that this thread is in. */
extern _Thread_local struct pl_amx_token *pl_amx_running __attribute__((tls_model("initial-exec")));

/* AM_Init, with the command line. */
int pl_amx_init(int *argc, char ***argv);

extern struct pli_amx_endpoint **pl_amx_by_index;
extern uint32_t pl_amx_indices_used;

/* Null unless this rank has that endpoint now. */
struct pli_amx_endpoint *pl_amx_find(uint32_t id);
void pl_amx_free_endpoint(struct pli_amx_endpoint *endpoint);

/* Notes that a message has come, for AM_WaitSema. */
static inline void pl_amx_signal(struct pli_amx_bundle *bundle)
{
    if (bundle->event_mask == AM_NOTEMPTY) {
        bundle->event_mask = AM_NOEVENTS;
        atomic_store_explicit(&bundle->signalled, true, memory_order_release);
        pl_wake_threads();
    }
}

static inline bool pl_amx_has_waiting(const struct pli_amx_endpoint *endpoint)
{
    return endpoint->set_aside.first || endpoint->postponed.first;
}

/* Lists an endpoint among those of its bundle that have set messages aside, or takes it off. */
static inline void pl_amx_set_behind(struct pli_amx_endpoint *endpoint, bool behind)
{
    if (behind == pl_amx_is_listed(&endpoint->among_behind))
        return;
    if (behind)
        pl_amx_enlist(&endpoint->bundle->behind, &endpoint->among_behind);
    else
        pl_amx_delist(&endpoint->among_behind);
    pl_count_up(&endpoint->bundle->behind_count, behind ? 1 : (size_t)-1);
}

void pl_amx_receiving_start(void);

/* Delivers what the endpoint has set aside and need not postpone, or with a status sends it all
 * back. */
void pl_amx_empty_queue(struct pli_amx_endpoint *endpoint, int status);

/* Says why if AMX_VerboseErrors is set, and returns the code. */
PL_COLD int pl_amx_error(int code, const char *call, const char *format, ...) PL_PRINTF(3, 4);

PL_INLINE void pl_amx_lock(void)
{
    pl_lock(&pl_amx_state_lock, PL_OBJECT_LEVEL);
}

PL_INLINE void pl_amx_unlock(void)
{
    pl_unlock(&pl_amx_state_lock, PL_OBJECT_LEVEL);
}

PL_INLINE void pl_amx_leave(const bool *unused)
{
    (void)unused;
    pl_amx_unlock();
}

/* A worker may have been parked meanwhile, and its threads have gone to sleep. */
PL_INLINE void pl_amx_admit_handlers(const bool *unused)
{
    (void)unused;
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
    pl_wake_threads();
}

/* The public calls are mostly checks, each of which returns an error code. The code is repeated so
 * that an analyser sees that it is not 0. */

#define PL_AMX_REQUIRE_IN(call, condition, code, ...)             \
    do {                                                          \
        if (pl_unlikely(!(condition)))                            \
            return pl_amx_error(code, call, __VA_ARGS__), (code); \
    } while (0)
#define PL_AMX_REQUIRE(condition, ...) \
    PL_AMX_REQUIRE_IN(__func__, condition, AM_ERR_BAD_ARG, __VA_ARGS__)
#define PL_AMX_REQUIRE_RESULT(pointer) \
    PL_AMX_REQUIRE(pointer, "the pointer for the result is null.")
#define PL_AMX_REQUIRE_INIT(call)                                                      \
    PL_AMX_REQUIRE_IN(call, atomic_load_explicit(&pl_amx_users, memory_order_relaxed), \
                      AM_ERR_NOT_INIT, "call AM_Init or AMX_SPMDStartup first.")
#define PL_AMX_REQUIRE_NO_HANDLER(call)                     \
    PL_AMX_REQUIRE_IN(call, !pl_amx_running, AM_ERR_IN_USE, \
                      "not allowed in a handler. Call it after the poll has returned.")
#define PL_AMX_REQUIRE_BUNDLE(bundle) \
    PL_AMX_REQUIRE((bundle) && (bundle)->live, "the bundle is null or has been freed.")

/* These hold the lock until the function returns. */
#define PL_AMX_LOCK \
    pl_amx_lock();  \
    __attribute__((cleanup(pl_amx_leave), unused)) const bool locked_ = true
#define PL_AMX_ENTER(call)        \
    PL_AMX_REQUIRE_INIT(call);    \
    if (!pl_amx_running)          \
        pl_check_may_block(call); \
    PL_AMX_LOCK
/* Before that, in a call that takes an endpoint from its bundle: none of its handlers may be
 * running when the call returns, so it alone waits for them. */
#define PL_AMX_EXCLUDE_HANDLERS                  \
    PL_AMX_REQUIRE_NO_HANDLER(__func__);         \
    PL_AMX_REQUIRE_INIT(__func__);               \
    pl_check_may_block(__func__);                \
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL); \
    __attribute__((cleanup(pl_amx_admit_handlers), unused)) const bool excluded_ = true
#define PL_AMX_ENTER_ENDPOINT_IN(call, endpoint)                              \
    PL_AMX_ENTER(call);                                                       \
    PL_AMX_REQUIRE_IN(call, (endpoint) && (endpoint)->bundle, AM_ERR_BAD_ARG, \
                      "the endpoint is null or has been freed.")
#define PL_AMX_ENTER_ENDPOINT(endpoint) PL_AMX_ENTER_ENDPOINT_IN(__func__, endpoint)

static inline bool pl_amx_mapped(const struct pli_amx_endpoint *endpoint, int index)
{
    return pl_translation_is_used(&endpoint->translations, index);
}

#define PL_AMX_REQUIRE_MAPPED(call, endpoint, index)                        \
    PL_AMX_REQUIRE_IN(call, pl_amx_mapped(endpoint, index), AM_ERR_BAD_ARG, \
                      "translation %d is not in use. Fill it with AM_Map.", index)

#endif
