/* The segment mode that the client was compiled for. */
#ifndef PL_MODE_H
#define PL_MODE_H

#include <plenum/library.h>

/* Constant once pl_mode_start has returned. */
extern enum pli_segment_mode pl_segment_mode;

/* Ends the job if the program's objects disagree. */
void pl_mode_start(void);

/* As in "GASNET_SEGMENT_FAST". */
const char *pl_mode_name(enum pli_segment_mode mode);

#endif
