/* GASNet's custom spawner: a shell command of the user's, in GASNET_CSPAWN_CMD, starts the ranks.
 */
#ifndef PL_CUSTOM_H
#define PL_CUSTOM_H

#include "launch/handover.h"

/* The command with its patterns replaced, for sh -c. */
const char *pl_custom_command(const struct pl_handover *job);

#endif
