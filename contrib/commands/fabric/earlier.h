/* The JSON of an earlier run, once load_earlier_run has checked it. */
#ifndef FABRIC_EARLIER_H
#define FABRIC_EARLIER_H

#include <jansson.h>

#include "fabric.h"

/* It has a conduit, and as many hosts as ranks. Null without --compare. */
extern json_t *earlier_run;

/* That test's results, whether it ran alone or with all; null if it did not run. */
json_t *earlier_results(const struct command *command);

#endif
