/* A rank's side of the exchanges through the control tree. job.h has the common forms. */
#ifndef PL_EXCHANGE_H
#define PL_EXCHANGE_H

#include "job/note.h"

/* Collective. Gives size bytes, which may be none, for that offset of a result of "total" bytes.
 * The result is read-only, and the ranks of a host share its pages. pl_sparse_free releases it. */
const void *pl_exchange(enum pl_fold fold, const void *mine, size_t offset, size_t size,
                        size_t total);

#endif
