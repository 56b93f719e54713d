/* System calls without the C library, for the paths that every message takes.
 *
 * Its wrappers are cancellation points, and a thread cancelled there would keep core's lock for
 * ever. And the kernel leaves the processor's return predictor useless, so each frame that is open
 * during the call costs a misprediction: these are inlined into their callers. */
#ifndef PL_UDP_KERNEL_H
#define PL_UDP_KERNEL_H

#include "util/base.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns the result, or the error's number negated. */
PL_INLINE long pl_udp_syscall(long number, int fd, const void *what, size_t size, int flags,
                              const void *address, size_t address_size)
{
#if defined(__x86_64__) && defined(__LP64__)
    register long fourth __asm__("r10") = flags;
    register const void *fifth __asm__("r8") = address;
    register size_t sixth __asm__("r9") = address_size;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"((long)fd), "S"(what), "d"(size), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
#else
    long result = syscall(number, fd, what, size, flags, address, address_size);
    return result < 0 ? -errno : result;
#endif
}

#endif
