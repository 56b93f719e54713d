/* Names that no specification has, but that a client of the tools expects. New code should not use
 * them. "Tests" are GASNet's own test programs. */
#ifndef PLENUM_TOOLS_COMPAT_H
#define PLENUM_TOOLS_COMPAT_H

/* Most clients use some of these without including them. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

#include <gasnet_portable_platform.h>
#include <plenum/tools_system.h>

/* Caffeine, tests. */
#ifndef MIN
#define MIN(a, b) (((a) < (b)) ? (a) : (b))
#endif
#ifndef MAX
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#endif
#ifndef PRIuSZ
#define PRIuSZ "zu"
#endif

/* UPC++, Berkeley UPC, tests. */
#ifndef _STRINGIFY
#define _STRINGIFY(word) PLI_QUOTE_(word)
#endif
#ifndef _CONCAT
#define _CONCAT(a, b) PLI_PASTE_(a, b)
#endif

/* UPC++. */
#define gasneti_builtin_unreachable() __builtin_unreachable()

/* GASNet-examples. */
#define gasneti_gethostname gasnett_gethostname

/* Realm takes the addresses of these two. */
static inline __attribute__((__unused__)) void _gasneti_threadkey_init(void) {}
static inline __attribute__((__unused__, __format__(__printf__, 1, 2))) void
_gasnett_trace_printf_noop(const char *format, ...)
{
    (void)format;
}

/* Tests, from here on. */
#ifndef HAVE_PTHREAD_H
#define HAVE_PTHREAD_H 1
#endif
#ifndef HAVE_MMAP
#define HAVE_MMAP 1
#endif
#ifndef SIZEOF_INT
#define SIZEOF_INT 4
#endif

#define GASNETT_BEGIN_EXTERNC PLI_BEGIN_C
#define GASNETT_END_EXTERNC PLI_END_C
#ifdef __cplusplus
#define GASNETT_EXTERNC extern "C"
#else
#define GASNETT_EXTERNC extern
#endif

/* The tests size their arrays by this. The library itself has no limit. */
#ifdef GASNETT_THREAD_SAFE
#define GASNETT_MAX_THREADS 256
#define GASNETT_CONFIG_STRING "PLENUM=" PLENUM_VERSION ",THREADMODEL=PAR"
#else
#define GASNETT_MAX_THREADS 1
#define GASNETT_CONFIG_STRING "PLENUM=" PLENUM_VERSION ",THREADMODEL=SEQ"
#endif

#define GASNETT_STATS_INIT(callback) ((void)0)
#define GASNETT_TRACE_SETSOURCELINE(file, line) ((void)0)
#define GASNETT_TRACE_GETSOURCELINE(file, line) ((void)(*(file) = NULL, *(line) = 0))
#define GASNETT_TRACE_FREEZESOURCELINE() ((void)0)
#define GASNETT_TRACE_UNFREEZESOURCELINE() ((void)0)
#define GASNETT_TRACE_GET_TRACELOCAL() 0
#define GASNETT_TRACE_SET_TRACELOCAL(enabled) ((void)0)

PLI_BEGIN_C

#define gasnett_ticks_to_us(ticks) (gasnett_ticks_to_ns(ticks) / 1000)
uint64_t gasnett_gettimeofday_us(void);
double gasnett_tick_granularityus(void); /* the least step between two readings */
double gasnett_tick_overheadus(void);    /* the cost of one */

/* Private, zeroed memory, aligned to GASNETT_PAGESIZE. */
void *gasnett_mmap(size_t size);

PLI_END_C

#endif
