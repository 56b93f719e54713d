/* The configured conduits. The Makefile defines EACH_CONDUIT(X) as X(smp) X(udp) and so on. */
#ifndef INFO_CONDUITS_H
#define INFO_CONDUITS_H

#include "conduit.h"

#include <unistd.h>

#define DECLARE(name) extern const struct pl_conduit pl_conduit_##name;
EACH_CONDUIT(DECLARE)

#define ENTRY(name) {#name, &pl_conduit_##name},
static const struct named_conduit {
    const char *name;
    const struct pl_conduit *operations;
} conduits[] = {EACH_CONDUIT(ENTRY)};

/* For capture, with a conduit's operations. */
static inline void describe_conduit(const void *operations)
{
    ((const struct pl_conduit *)operations)->describe(STDOUT_FILENO);
}

#endif
