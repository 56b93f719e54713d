#include "util/fatal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/cancel.h"
#include "util/clock.h"
#include "util/print.h"

typedef char message[1024];

void (*pl_failure_hook)(const char *text, bool is_own);
uint64_t pl_early_failure_linger;
struct pl_speaker pl_speaker;

static PL_PRINTF(3, 0) void compose(message text, bool name_rank, const char *format,
                                    va_list arguments)
{
    int length = 0;
    if (name_rank && pl_speaker.host)
        length =
            snprintf(text, sizeof(message), "rank %u on %s: ", pl_speaker.rank, pl_speaker.host);
    vsnprintf(text + length, sizeof(message) - (size_t)length, format, arguments);
}

static _Thread_local void (*after_early_failure)(void);

void pl_on_early_failure(void (*action)(void))
{
    after_early_failure = action;
}

void pl_exit_now(int status)
{
    pl_forbid_cancellation();
    fflush(NULL);
    _exit(status);
}

static _Noreturn void fail(const char *text, bool is_own)
{
    pl_forbid_cancellation();
    if (pl_failure_hook)
        pl_failure_hook(text, is_own);
    fflush(stdout);
    pl_print(STDERR_FILENO, "plenum: %s\n", text);
    void (*action)(void) = after_early_failure;
    after_early_failure = NULL;
    if (action)
        action();
    pl_nap(pl_early_failure_linger);
    pl_exit_now(1);
}

void pl_fatal(const char *format, ...)
{
    message text;
    va_list arguments;
    va_start(arguments, format);
    compose(text, true, format, arguments);
    va_end(arguments);
    fail(text, true);
}

void pl_fatal_once(const char *format, ...)
{
    message text;
    va_list arguments;
    va_start(arguments, format);
    compose(text, false, format, arguments);
    va_end(arguments);
    fail(text, false);
}

void pl_warn(const char *format, ...)
{
    message text;
    va_list arguments;
    va_start(arguments, format);
    compose(text, true, format, arguments);
    va_end(arguments);
    PL_NO_CANCELLATION;
    pl_print(STDERR_FILENO, "plenum: warning: %s\n", text);
}

static void *check_allocation(void *memory, size_t count, size_t size)
{
    if (!memory)
        pl_fatal("out of memory: cannot allocate %zu x %zu bytes. Check ulimit -v.", count, size);
    return memory;
}

void *pl_malloc(size_t size)
{
    return check_allocation(malloc(size ? size : 1), 1, size);
}

void *pl_calloc(size_t count, size_t size)
{
    return check_allocation(calloc(count ? count : 1, size ? size : 1), count, size);
}

void *pl_realloc(void *memory, size_t size)
{
    return check_allocation(realloc(memory, size ? size : 1), 1, size);
}
