/* Errors. A message names the cause, the value and the remedy; the rank and host are added. */
#ifndef PL_FATAL_H
#define PL_FATAL_H

#include "util/base.h"
#include <gasnet_config.h>

/* Ends the whole job with a failing status. Works before the job has started, too. */
_Noreturn PL_COLD void pl_fatal(const char *format, ...) PL_PRINTF(1, 2);

/* The same for a fault that many ranks are likely to meet together: it is printed once. */
_Noreturn PL_COLD void pl_fatal_once(const char *format, ...) PL_PRINTF(1, 2);

/* Call this before reporting what may be the mere effect of another rank's fault. That rank gets
 * time to name the cause, and a job prints only its first failure. */
PL_COLD void pl_wait_for_cause(void);

/* Until the job has supervisors: what this thread does between a failure's message and its exit. */
void pl_on_early_failure(void (*action)(void));

PL_COLD void pl_warn(const char *format, ...) PL_PRINTF(1, 2);

/* These end the job if memory runs out. pl_calloc is for arrays, and zeroes them. */
void *pl_malloc(size_t size) __attribute__((malloc, returns_nonnull));
void *pl_calloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *pl_realloc(void *memory, size_t size) __attribute__((returns_nonnull));

/* An internal invariant, checked after --enable-debug. */
#ifdef GASNET_DEBUG
#define pl_assert(condition) \
    ((condition) ? (void)0   \
                 : pl_fatal("%s:%d: assertion failed: %s", __FILE__, __LINE__, #condition))
#else
#define pl_assert(condition) ((void)sizeof(!(condition)))
#endif

#endif
