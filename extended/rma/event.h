/* What an operation needs in order to report its completion. */
#ifndef PL_EVENT_H
#define PL_EVENT_H

#include <plenum/rma.h>

#include "core.h"

/* A root event is the start of a block from malloc, which a successful test or wait frees. So an
 * operation may keep its own state behind the event, but must not touch it once it is done. */
struct pli_event {
    struct pl_counter counter;
    /* Optional: as in struct pl_wait, with the event as the context. */
    void (*stalled)(void *event, char *text, size_t size);
    bool source_free; /* every source was copied, so local completion has happened */
    bool is_plain;    /* nothing lies behind it, so it may serve again */
};

/* A put, get or atomic while it is being started. It lives on the caller's stack:
 *
 *     struct pl_operation operation;
 *     struct pl_counter *counter = pl_operation_begin(&operation, sync, GEX_EC_PUT, call);
 *     ... counter->started++ for each part that was sent ...
 *     return pl_operation_end(&operation, accepted);
 */
struct pl_operation {
    enum pli_sync sync;
    const char *call;
    struct pli_event *event;
    struct pli_event blocking;
};

/* The category is GEX_EC_GET, GEX_EC_PUT or GEX_EC_RMW. Checks that the caller may block. */
struct pl_counter *pl_operation_begin(struct pl_operation *operation, enum pli_sync sync,
                                      gex_EC_t category, const char *call);

/* Waits if the operation is blocking. Returns what the public call returns. */
gex_Event_t pl_operation_end(struct pl_operation *operation, bool accepted);

void pl_event_wait(struct pli_event *event, const char *call);

/* Before pl_operation_end, for a put that may read its source until it is complete. */
void pl_operation_keeps_source(struct pl_operation *operation);

/* Around callbacks, whose implicit operations and access regions are apart from those of the code
 * that they interrupt. */
void pl_implicit_enter_callbacks(void);
void pl_implicit_leave_callbacks(void);
bool pl_in_access_region(void);

/* Whether the thread is in its last wait, after which nothing would await a callback's operations.
 */
bool pl_thread_is_ending(void);

static inline enum pl_when_full pl_when_full_for(gex_Flags_t flags)
{
    return flags & GEX_FLAG_IMMEDIATE ? PL_REFUSE : PL_POLL;
}

#endif
