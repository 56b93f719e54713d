/* Runs code of the library that prints, and that may end the process over a bad setting. */
#ifndef INFO_CAPTURE_H
#define INFO_CAPTURE_H

#include <stdbool.h>

/* Calls run in a child process, and sets *output to all that it printed, for the caller to free.
 * Returns whether run returned. */
bool capture(void (*run)(const void *), const void *argument, char **output);

#endif
