/* Finding a site's launchers, and asking them what they are. */
#ifndef PL_PROGRAMS_H
#define PL_PROGRAMS_H

#include "launch/words.h"

/* The programs of these names, in the order of PATH's folders and then of the names. */
struct pl_words pl_find_programs(const char *const *names);

/* The start of what "program option" prints on both streams within some seconds. Never null. */
const char *pl_ask_program(const char *program, const char *option);

#endif
