/* The errors that calls return. */
#include <stdarg.h>
#include <stdio.h>

#include "am/objects.h"

static atomic_bool verbose_errors = true;

int gex_System_GetVerboseErrors(void)
{
    return verbose_errors;
}

void gex_System_SetVerboseErrors(int enable)
{
    verbose_errors = enable != 0;
}

int pl_error(int code, const char *format, ...)
{
    if (verbose_errors) {
        char text[512];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        pl_warn("%s", text);
    }
    return code;
}

static const struct error {
    int code;
    const char *name, *meaning;
} errors[] = {
    {GASNET_OK, "GASNET_OK", "no error"},
    {GASNET_ERR_NOT_INIT, "GASNET_ERR_NOT_INIT", "the library has not been initialised"},
    {GASNET_ERR_RESOURCE, "GASNET_ERR_RESOURCE", "a resource is used up or unavailable"},
    {GASNET_ERR_BAD_ARG, "GASNET_ERR_BAD_ARG", "an argument is invalid"},
    {GASNET_ERR_NOT_READY, "GASNET_ERR_NOT_READY", "the operation is not complete yet"},
    {GASNET_ERR_BARRIER_MISMATCH, "GASNET_ERR_BARRIER_MISMATCH",
     "ranks named a barrier differently"},
    {-1, "unknown", "not an error code of this library"},
};

static const struct error *find_error(int code)
{
    const struct error *error = errors;
    while (error->code != code && error < errors + PL_COUNT(errors) - 1)
        error++;
    return error;
}

const char *gasnet_ErrorName(int code)
{
    return find_error(code)->name;
}

const char *gasnet_ErrorDesc(int code)
{
    return find_error(code)->meaning;
}
