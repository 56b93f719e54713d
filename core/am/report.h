/* What a rank says when asked why it is not getting on. */
#ifndef PL_REPORT_H
#define PL_REPORT_H

#include "util/base.h"
#include "util/clock.h"

#define PL_STALL_INTERVAL (250 * PL_MS)

/* Called at that interval once a wait has grown long, with no lock held: writes what is awaited,
 * and may send messages or end the job. */
typedef void pl_stall_fn(void *context, char *text, size_t size);

/* Notes that this thread has been in that call for a while. "stalled" may be null. */
void pl_note_stall(const char *call, pl_stall_fn *stalled, void *context);

void pl_report(int fd);

#endif
