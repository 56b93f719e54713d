/* Puts and gets that pass through host memory. */
#ifndef PL_STAGING_H
#define PL_STAGING_H

#include "kinds/route.h"

void pl_staging_start(void);

/* Whether a further transfer of that kind would start at once; or else whether it may queue. */
bool pl_staging_has_room(const struct pl_device_transfer *transfer, bool at_once);

/* Counts one part in "done". Unless it is null, "source_read" gets one too, which finishes when a
 * put's source is free. It never waits. */
void pl_stage(const struct pl_device_transfer *transfer, struct pl_counter *done,
              struct pl_counter *source_read);

/* A put from host memory that malloc has given, and that is freed at the end. */
void pl_stage_snapshot(const struct pl_device_transfer *put, struct pl_counter *done);

#endif
