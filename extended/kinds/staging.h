/* Puts and gets that pass through host memory. */
#ifndef PL_STAGING_H
#define PL_STAGING_H

#include "kinds/class.h"

/* A put or get with device memory on at least one side. */
struct pl_device_transfer {
    bool is_put;
    char *local, *remote;
    size_t size;
    struct pl_device *local_device; /* null for host memory */
    bool remote_is_device;
    gex_EP_Index_t remote_endpoint;
    struct pl_target target;
};

void pl_staging_start(void);

/* Whether a further transfer of that kind would start at once; or else whether it may queue. */
bool pl_staging_has_room(const struct pl_device_transfer *transfer, bool at_once);

/* Counts one part in "done". Unless it is null, "source_read" gets one too, which finishes when a
 * put's source is free. It never waits. */
void pl_stage(const struct pl_device_transfer *transfer, struct pl_counter *done,
              struct pl_counter *source_read);

#endif
