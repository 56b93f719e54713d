/* Binds a host's ranks to its cores or NUMA nodes. Only this command links hwloc. */
#ifndef RUN_BINDING_H
#define RUN_BINDING_H

#include "launch/handover.h"

/* Null, or why this build cannot bind. */
extern const char *const binding_refusal;

/* Learns this host's layout, and which of its processors this process may use, or ends it. */
void prepare_binding(void);

/* Binds the calling thread, and so what it runs, as the rank with this index among the host's.
 * Returns false with errno set. Either way, *processors lists those that it chose. */
bool bind_rank(enum pl_binding binding, pl_rank index, pl_rank count, const char **processors);

#endif
