/* The job's environment: this rank's own variables, and rank 0's where it had none. */
#ifndef PL_ENVIRONMENT_H
#define PL_ENVIRONMENT_H

#include <stddef.h>

/* Safe in a signal handler. */
char *pl_getenv(const char *name);

/* Takes over a block of NAME=VALUE strings, each with its terminator. They stay out of the real
 * environment, where they would mislead other libraries and the rank's children. */
void pl_environment_adopt(char *block, size_t size);

/* Drops rank 0's value too. */
void pl_environment_forget(const char *name);

#endif
