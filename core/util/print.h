/* Writing to a descriptor, past the C library's streams and their locks. */
#ifndef PL_PRINT_H
#define PL_PRINT_H

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "util/base.h"

/* Writes all of it, also to a descriptor that does not block. */
static inline bool pl_write_all(int fd, const void *data, size_t size)
{
    for (const char *next = data, *end = next + size; next < end;) {
        ssize_t written = write(fd, next, (size_t)(end - next));
        if (written >= 0)
            next += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

/* Prints up to 8 KiB in one write, so that another rank's cannot tear it. dprintf will not do:
 * in glibc 2.36 its text comes out twice if another thread calls fflush(NULL), as an exit does. */
static inline PL_PRINTF(2, 3) void pl_print(int fd, const char *format, ...)
{
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length > 0)
        pl_write_all(fd, text, PL_MIN((size_t)length, sizeof text - 1));
}

#endif
