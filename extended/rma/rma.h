/* One contiguous transfer, as a part of an operation. Both return whether it was accepted. */
#ifndef PL_RMA_H
#define PL_RMA_H

#include "core.h"
#include "rma/event.h"

/* The source is in use afterwards only if "may_borrow". */
bool pl_start_put(const struct pl_target *target, void *dest, const void *source, size_t size,
                  bool may_borrow, struct pl_counter *counter, enum pl_when_full when_full,
                  const char *call);
bool pl_start_get(const struct pl_target *target, void *dest, const void *source, size_t size,
                  struct pl_counter *counter, enum pl_when_full when_full);

#endif
