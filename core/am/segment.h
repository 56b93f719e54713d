/* This rank's segments. */
#ifndef PL_SEGMENT_H
#define PL_SEGMENT_H

#include "am/objects.h"

/* The largest segment that every rank can attach. */
extern size_t pl_max_global_segment;

/* Collective, during start-up: finds that. */
void pl_segments_agree(void);

/* gex_Segment_Attach, except that the size may be 0: *segment_p is then null. */
int pl_segment_attach(struct pli_segment **segment_p, size_t size, const char *call);

#endif
