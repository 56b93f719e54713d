#include "job/streams.h"

#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>

/* std::cout, std::clog and std::ostream::flush, in libstdc++; and gfortran's FLUSH. */
extern void *pl_cxx_out __asm__("_ZSt4cout") __attribute__((weak));
extern void *pl_cxx_log __asm__("_ZSt4clog") __attribute__((weak));
void *pl_cxx_flush(void *stream) __asm__("_ZNSo5flushEv") __attribute__((weak));
void pl_fortran_flush(const int32_t *unit) __asm__("_gfortran_flush_i4") __attribute__((weak));

enum { FORTRAN_OUTPUT = 6, FORTRAN_ERRORS = 0 };

void pl_streams_start(void)
{
    fflush(stdout);
    /* A stream that was made unbuffered, as by MPICH, keeps its buffer of one byte. Line-buffered,
     * it would write each newline by itself, and the ranks' lines would run together. */
    if (__fbufsize(stdout) != 1)
        setvbuf(stdout, NULL, _IOLBF, 0);
    /* glibc flushes stdout before it reads a stream that is not fully buffered. */
    if (!ftrylockfile(stdin)) { /* a thread may be reading already */
        setvbuf(stdin, NULL, _IOLBF, 0);
        funlockfile(stdin);
    }
}

/* Its first word is null unless some part of the program has had it constructed. */
static void flush_cxx(void **stream)
{
    if (pl_cxx_flush && stream && *stream)
        pl_cxx_flush(stream);
}

void pl_streams_flush(void)
{
    fflush(stdout);
    fflush(NULL);
    flush_cxx(&pl_cxx_out);
    flush_cxx(&pl_cxx_log);
    /* Not every unit: a thread that waits for input holds its lock. */
    if (pl_fortran_flush) {
        pl_fortran_flush(&(int32_t){FORTRAN_OUTPUT});
        pl_fortran_flush(&(int32_t){FORTRAN_ERRORS});
    }
}
