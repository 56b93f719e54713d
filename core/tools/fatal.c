#include "tools/fatal.h"
#include "util/cancel.h"

#include <gasnet_tools.h>
#include <pthread.h>

void pl_tools_fatal(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    pl_forbid_cancellation();
    if (pl_failure_hook)
        pl_fatal("%s", text);
    fflush(stdout);
    fprintf(stderr, "%s: fatal error: %s\n", program_invocation_short_name, text);
    gasnett_freezeForDebuggerErr();
    gasnett_print_backtrace_ifenabled(STDERR_FILENO);
    abort();
}

void pli_fatal_at(const char *file, int line, const char *function, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == '\n')
        text[--length] = '\0';
    if (file)
        pl_tools_fatal("%s (in %s at %s:%d)", text, function, file, line);
    pl_tools_fatal("%s", text);
}

char *pli_location(const char *file, int line, const char *function)
{
    char *text;
    if (asprintf(&text, "%s at %s:%d", function, file, line) < 0)
        pl_tools_fatal("gasnett_current_loc: out of memory");
    return text;
}
