/* The segment as a heap. Coarrays are symmetric, and their components are each image's own. */
#ifndef CAF_SEGMENT_H
#define CAF_SEGMENT_H

#include "heap.h"
#include "job.h"

void caf_segment_start(void);

/* From any thread. Returns null if there is no room. */
void *caf_take(enum caf_side side, size_t size);
void caf_return(enum caf_side side, size_t size, void *memory);

/* No own block lies below this, and no symmetric one above. */
char *caf_lowest_own(void);

/* Zeroed symmetric memory, during the start. */
void *caf_take_for_ever(size_t size);

__attribute__((cold)) bool caf_fail_for_memory(const char *purpose, size_t size,
                                               const struct caf_status *status);

#endif
