/* The parts of the extended layer. Each start function registers handlers and hooks, and may use
 * pl_job_allgather and pl_share, but sends no message. */
#ifndef PL_EXTENDED_H
#define PL_EXTENDED_H

#include <stddef.h>

void pl_extended_start(void);

/* As pl_library.all_gather. */
void pl_all_gather(const void *mine, size_t size, void *all, const char *call);

void pl_events_start(void);
void pl_rma_start(void);
void pl_collectives_start(void);
void pl_sections_start(void);
void pl_clock_start(void);
void pl_atomics_start(void);
void pl_vis_start(void);
void pl_gasnet1_start(void);
void pl_signals_start(void);
void pl_kinds_start(void);

#endif
