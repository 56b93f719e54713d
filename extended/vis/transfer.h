/* A non-contiguous transfer whose shapes have been checked. */
#ifndef PL_TRANSFER_H
#define PL_TRANSFER_H

#include <gasnet_vis.h>

#include "rma/event.h"
#include "walk.h"

struct pl_side {
    size_t size, runs;
    uintptr_t low, high; /* every byte lies from low up to, but not at, high */
    struct pl_walk walk;
};

/* The peer-completion handler of this thread's next put. */
extern _Thread_local struct pl_vis_completion {
    gex_AM_Index_t handler; /* 0 unless armed */
    const void *source;
    size_t size;
} pl_vis_completion __attribute__((tls_model("initial-exec")));

/* As the entry points of gasnet_vis.h, for a transfer of any size by any route. */
gex_Event_t pl_vis_vector(const struct pli_vis_call *call, size_t dest_count,
                          const gex_Memvec_t *dest, size_t source_count,
                          const gex_Memvec_t *source);
gex_Event_t pl_vis_indexed(const struct pli_vis_call *call, size_t dest_count, void *const *dest,
                           size_t dest_size, size_t source_count, void *const *source,
                           size_t source_size);
gex_Event_t pl_vis_strided(const struct pli_vis_call *call, void *dest,
                           const ptrdiff_t *dest_strides, const void *source,
                           const ptrdiff_t *source_strides, size_t element_size,
                           const size_t *counts, size_t levels);

/* Moves the bytes by the best route. Only the sizes of an empty transfer's sides are read. */
gex_Event_t pl_vis_transfer(const struct pli_vis_call *call, struct pl_side *dest,
                            struct pl_side *source);

/* Joins the runs and levels of a strided side that are contiguous, whatever the other side's are.
 */
void pl_side_simplify(struct pl_side *side);

/* What is left of a transfer with a segment that is not mapped. */
struct pl_vis_rest {
    struct pl_target target;
    struct pl_walk *dest, *source;
    size_t size;
    bool is_put, is_packed;
    const char *call;
};

/* route.c: sends its next run, or its next packed message. PL_REFUSE is not allowed. */
void pl_vis_send_next(struct pl_vis_rest *rest, struct pl_counter *counter,
                      enum pl_when_full when_full);

void pl_vis_notices_start(void);
void pl_vis_notify(gex_EP_Location_t peer, const struct pl_vis_completion *completion,
                   enum pl_when_full when_full);

/* immediate.c: sends what finds room, and leaves the rest and the notice to later polls. Returns
 * false for a refusal, and leaves in rest->size what has not been sent. */
void pl_vis_immediate_start(void);
bool pl_vis_send_immediately(struct pl_vis_rest *rest, gex_EP_Location_t peer,
                             const struct pl_vis_completion *completion,
                             struct pl_counter *counter);

/* The route by packed messages. A get counts as one part, unless it returns false for a refusal. */
void pl_packed_start(void);
void pl_packed_put_next(struct pl_vis_rest *rest, struct pl_counter *counter,
                        enum pl_when_full when_full);
bool pl_packed_get(pl_rank peer, const struct pl_walk *remote, const struct pl_walk *local,
                   size_t size, struct pl_counter *counter, enum pl_when_full when_full);

#endif
