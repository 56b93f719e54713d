/* The client's buffered input and output, behind a launcher's pipes. */
#ifndef PL_STREAMS_H
#define PL_STREAMS_H

/* Makes C's standard streams behave as on a terminal: lines leave at once, and reading shows a
 * prompt. */
void pl_streams_start(void);

/* Flushes C's streams, and the standard output of C++ and gfortran if the program has them. This
 * may block for as long as another thread is inside one. */
void pl_streams_flush(void);

#endif
