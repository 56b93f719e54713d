/* Device segments. */
#ifndef PL_KINDS_SEGMENT_H
#define PL_KINDS_SEGMENT_H

#include "kinds/class.h"

extern const struct pli_memory_kind pl_device_segments;

/* For a device segment that the network has not registered. */
const char *pl_why_unregistered(const struct pli_segment *segment);

/* As in struct pl_device_class. */
bool pl_is_guarded(const struct pli_segment *segment);

#endif
