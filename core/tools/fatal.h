#ifndef PL_TOOLS_FATAL_H
#define PL_TOOLS_FATAL_H

#include "util/fatal.h"

/* pl_fatal in a conduit's library. In libgasnet_tools, which has no job to end, it aborts. */
_Noreturn PL_COLD void pl_tools_fatal(const char *format, ...) PL_PRINTF(1, 2);

#endif
