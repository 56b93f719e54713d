/* The tools' own settings. They are listed in job/settings.def, but must work without a job. */
#ifndef PL_ENV_H
#define PL_ENV_H

#include <stdbool.h>

/* Reports nothing and allocates nothing. */
bool pl_env_switch(const char *name, bool fallback);

#endif
