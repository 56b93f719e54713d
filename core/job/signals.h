/* The signals that a rank's client has left alone, and what a failing rank does for a debugger. */
#ifndef PL_SIGNALS_H
#define PL_SIGNALS_H

#include <stdbool.h>

void pl_take_over_signals(void);
bool pl_client_handles(int signal);
bool pl_raise_sigquit(void); /* at most once; returns false if the client has no handler */
void pl_print_backtrace(void);
void pl_freeze(const char *const *parts);
_Noreturn void pl_end_by_signal(int signal);

/* Lets this thread take those of SIGINT, SIGTERM and SIGHUP that the library handles. */
void pl_unblock_interrupts(void);

#endif
