/* GASNet's variables that would change a job, and that Plenum does not obey. */
#ifndef PL_UNOBEYED_H
#define PL_UNOBEYED_H

#include "job/settings.h"

/* What to tell a user who has set "NAME=value", or null. Tuning variables get nothing. */
const char *pl_advice_if_unobeyed(const char *variable,
                                  const struct pl_setting *const *conduit_tables);

#endif
