/* What one library is made of. conduits/library.c fills this in for each conduit and thread mode,
 * so that core names neither a conduit nor the extended layer. */
#ifndef PL_LIBRARY_H
#define PL_LIBRARY_H

#include "conduit.h"

extern const struct pl_library {
    const char *conduit_name;
    bool threaded;
    const struct pl_conduit *shared_memory;
    const struct pl_conduit *network; /* null in smp */
    void (*start_extended)(void);     /* collective; runs before any message is sent */
    /* Collective over the job: gathers size bytes from every rank, or with size 0 is a barrier. It
     * serves messages while it waits, and has no place in the order of the client's collectives. */
    void (*all_gather)(const void *mine, size_t size, void *all, const char *call);
} pl_library;

#endif
