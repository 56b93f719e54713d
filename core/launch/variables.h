/* Which variables reach the ranks. */
#ifndef PL_VARIABLES_H
#define PL_VARIABLES_H

#include "launch/words.h"

/* PMIx and Open MPI crash or refuse without HOME, so they get this one. The ranks do not. */
#define PL_NO_HOME "/nonexistent/plenum"

/* Unsets those whose "NAME=value" starts with one of these. The list ends with null. */
void pl_unset_variables(const char *const *starts);

/* Drops what an outer launcher has told this process, and adds what every rank should have. */
void pl_prepare_variables(void);

/* The names of all that describe neither this host nor a launcher, and of those in the list. */
struct pl_words pl_forwarded_variables(const char *named);

/* The names of the ranks' own settings, and of those in the list. */
struct pl_words pl_forwarded_settings(const char *named);

#endif
