/* What libgasnet_tools links in place of the job. */
#include <gasnet_tools.h>

#include "job/fatal.h"
#include "job/job.h"

struct pl_job pl_job;

void pl_fatal(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    fflush(stdout);
    fprintf(stderr, "%s: fatal error: %s\n", program_invocation_short_name, text);
    gasnett_freezeForDebuggerErr();
    gasnett_print_backtrace_ifenabled(STDERR_FILENO);
    abort();
}

void *pl_realloc(void *memory, size_t size)
{
    memory = realloc(memory, size);
    if (!memory)
        pl_fatal("cannot allocate %zu bytes", size);
    return memory;
}
