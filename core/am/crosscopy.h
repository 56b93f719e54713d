/* Copies to and from a neighbour's private memory, by the kernel (cross-memory attach). */
#ifndef PL_CROSSCOPY_H
#define PL_CROSSCOPY_H

#include "am/directory.h"

/* Each returns whether it has moved all the bytes. If not, the caller uses messages, by which the
 * target also reports a bad address. The target must have "crosses" set. */
bool pl_cross_put(const struct pl_target *target, void *dest, const void *source, size_t size);
bool pl_cross_get(const struct pl_target *target, void *dest, const void *source, size_t size);

/* A duplicate of one of a neighbour's descriptors, or -1. It takes Linux 5.6, and the permission
 * that a copy does. */
int pl_cross_take_descriptor(pl_rank peer, int descriptor);

/* Sets whether a notice of puts is on its way to a neighbour, or to this rank, and returns whether
 * one was. A rank that clears its own then sees every put that came before a setting. */
bool pl_cross_note_put(pl_rank peer, bool is_due);

/* For plenum-info: tries such a copy with a child, and says in a phrase what a job would do. */
const char *pl_cross_describe(void);

/* The rest is for core. */

/* Collective. A barrier must follow before any copy. */
void pl_cross_start(void);

/* Shows the neighbours what an endpoint is bound to now. */
void pl_cross_show(const struct pli_endpoint *endpoint);

/* Whether the owner is a neighbour that this process may copy with, and still has that segment.
 * An empty one stands for its whole address space. */
bool pl_cross_reaches(gex_EP_Location_t owner, struct pl_remote_segment segment);

#endif
