/* A client's settings in the environment. A value that cannot be read is a fatal error, and an
 * empty one counts as unset, unless it is asked for as a string. */
#ifndef PLENUM_TOOLS_ENV_H
#define PLENUM_TOOLS_ENV_H

#include <plenum/base.h>

PLI_BEGIN_C

char *gasnett_getenv(const char *name);
void gasnett_setenv(const char *name, const char *value);
void gasnett_unsetenv(const char *name);

/* With a unit, the number is a size such as 1.5GB, and a bare number counts units. With a unit of 0
 * it is a signed whole number, decimal or hexadecimal. */
int64_t gasnett_parse_int(const char *text, uint64_t unit);
char *gasnett_format_number(int64_t value, char *text, size_t size, int is_size);

char *gasnett_getenv_withdefault(const char *name, const char *fallback);
int gasnett_getenv_yesno_withdefault(const char *name, int fallback);
int64_t gasnett_getenv_int_withdefault(const char *name, int64_t fallback, uint64_t unit);
double gasnett_getenv_dbl_withdefault(const char *name, double fallback); /* 0.375 or 3/8 */

/* Under GASNET_VERBOSEENV, rank 0 reports each setting the first time that it is used. */
int gasnett_verboseenv(void);
void gasnett_envstr_display(const char *name, const char *value, int is_default);
void gasnett_envint_display(const char *name, int64_t value, int is_default, int is_size);
void gasnett_envdbl_display(const char *name, double value, int is_default);

PLI_END_C

#endif
