/* The forms of gasnet_tools.h's calls that do not read the environment, for the library's threads.
 */
#ifndef PL_TOOLS_DEBUG_H
#define PL_TOOLS_DEBUG_H

#include <sys/types.h>

/* The mechanisms are a value of GASNET_BACKTRACE_TYPE, or null. */
int pl_print_backtrace_by(const char *mechanisms, int fd);

void pl_wait_for_debugger(void);

/* Under Yama, lets that process's descendants reach this one, except while a debugger is admitted.
 */
void pl_admit_tracers(pid_t ancestor);

#endif
