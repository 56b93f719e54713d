/* Controlling this process, and what to do when it fails. */
#ifndef PLENUM_TOOLS_PROCESS_H
#define PLENUM_TOOLS_PROCESS_H

#include <plenum/tools_compiler.h>

PLI_BEGIN_C

void gasnett_sched_yield(void);
int gasnett_nsleep(uint64_t ns);
void gasnett_flush_streams(void);
void gasnett_close_streams(void);
GASNETT_NORETURN void gasnett_killmyprocess(int status);

typedef void (*gasnett_sighandlerfn_t)(int);
gasnett_sighandlerfn_t gasnett_reghandler(int signal_number, gasnett_sighandlerfn_t handler);

/* Binds the calling thread to a processor, counted modulo their number. Returns 0 on success. */
#define GASNETT_SET_AFFINITY_SUPPORT 1
int gasnett_set_affinity(int processor);

/* These return non-zero on success. */
int gasnett_maximize_rlimit(int resource, const char *name);
int gasnett_maximize_rlimits(void);

/* A fatal error ends the whole job, or aborts a program that has none. */
#define gasnett_fatalerror(...) \
    pli_fatal_at(__FILE__, __LINE__, GASNETT_CURRENT_FUNCTION, __VA_ARGS__)
#define gasnett_fatalerror_nopos(...) pli_fatal_at(NULL, 0, NULL, __VA_ARGS__)
GASNETT_NORETURN GASNETT_COLD __attribute__((__format__(__printf__, 4, 5))) void
pli_fatal_at(const char *file, int line, const char *function, const char *format, ...);

/* A string from malloc. */
#define gasnett_current_loc pli_location(__FILE__, __LINE__, GASNETT_CURRENT_FUNCTION)
char *pli_location(const char *file, int line, const char *function);

/* A client may define gasnett_backtrace_user to add a mechanism, which returns 0 on success. */
typedef struct {
    const char *name;
    int (*fnp)(int fd);
    int threadsupport;
} gasnett_backtrace_type_t;
extern gasnett_backtrace_type_t gasnett_backtrace_user;

/* After gasnett_backtrace_init, a signal handler may print. Returns 0 if a mechanism worked. */
void gasnett_backtrace_init(const char *program);
int gasnett_print_backtrace(int fd);
extern int (*gasnett_print_backtrace_ifenabled)(int fd);

/* Waits until a debugger sets *flag to 0, or the process receives SIGCONT. */
void gasnett_freezeForDebuggerNow(volatile int *flag, const char *flag_name);
void gasnett_freezeForDebuggerErr(void);

PLI_END_C

/* Plenum keeps no trace or statistics file, so these are the specification's inactive forms. */
#define GASNETT_TRACE_ENABLED 0
#define GASNETT_TRACE_GETMASK() ""
#define GASNETT_STATS_GETMASK() ""
#define GASNETT_TRACE_SETMASK(mask) ((void)0)
#define GASNETT_STATS_SETMASK(mask) ((void)0)
#define GASNETT_TRACE_PRINTF _gasnett_trace_printf_noop
#define GASNETT_TRACE_PRINTF_FORCE _gasnett_trace_printf_noop
#define GASNETT_STATS_PRINTF _gasnett_trace_printf_noop
#define GASNETT_STATS_PRINTF_FORCE _gasnett_trace_printf_noop
#define GASNETT_STATS_DUMP(reset) ((void)0)

#endif
