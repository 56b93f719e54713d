/* This rank's segments. */
#ifndef PL_SEGMENT_H
#define PL_SEGMENT_H

#include "am/objects.h"

/* Collective, during start-up: compares the ranks' segment modes and limits. */
void pl_segments_agree(void);

/* gex_Segment_Attach, except that the size may be 0: *segment_p is then null, as it always is
 * under GASNET_SEGMENT_EVERYTHING. */
int pl_segment_attach(struct pli_segment **segment_p, size_t size, const char *call);

bool pl_network_takes_devices(void);

/* If it does. Afterwards the segment is registered, or the text says why not. */
void pl_register_device_segment(struct pli_segment *segment, const struct pl_device_memory *memory,
                                char *why, size_t why_size);

#endif
