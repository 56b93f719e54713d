/* Memory for the allocatable and pointer components of coarrays. It lies in the segment, so that
 * other images reach it directly.
 *
 * gfortran also treats that memory as malloc's: MOVE_ALLOC and procedures with an allocatable dummy
 * argument free or replace it unseen. So programs are linked with --wrap=free and --wrap=realloc, a
 * component may point anywhere, and the token beside it may be stale or undefined. */
#ifndef CAF_COMPONENT_H
#define CAF_COMPONENT_H

#include "job.h"

/* Whether a registration that claims to be a coarray's is a component's. */
bool caf_is_component(void *const *token, const struct caf_descriptor *descriptor);

/* The descriptor is the component's own for an array, and otherwise a temporary. */
void caf_component_declare(void **token, struct caf_descriptor *descriptor);
void caf_component_allocate(void **token, struct caf_descriptor *descriptor, size_t size,
                            bool is_monomorphic, const struct caf_status *status);
void caf_component_deallocate(void **token);

/* Finishes this thread's last deallocation. Call it before any other change to the heap. */
void caf_component_settle(void);

/* The token of the outermost component around this one, or null if one on the way may be
 * polymorphic. The compiler deallocates those alone just as it does a whole coarray. */
void **caf_component_outermost(void **token);

#endif
