/* Synchronisation between some images: SYNC IMAGES, SYNC MEMORY, events and locks. */
#ifndef CAF_SYNC_H
#define CAF_SYNC_H

#include "job.h"

void caf_sync_start(void);
void caf_locks_start(void);

/* A count of -1 stands for "*". */
void caf_sync_images(int count, const int *images, const struct caf_status *status);
void caf_sync_memory(void);

/* Changes a rank's twin of a symmetric word, and wakes that rank. */
static inline void caf_signal(gex_Rank_t rank, const uint64_t *own, plenum_signal_op_t op,
                              uint64_t value)
{
    plenum_put_signal(caf_job.tm, rank, NULL, NULL, 0, caf_twin(rank, own), op, value, 0);
}

#endif
