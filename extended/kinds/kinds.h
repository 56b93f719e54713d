/* A device stays open while it has users: handles, segments, and transfers that are starting. */
#ifndef PL_KINDS_H
#define PL_KINDS_H

#include "kinds/class.h"

/* Returns null unless the client has such a handle. */
struct pl_device *pl_device_hold(gex_MK_t kind);

/* Holds an open device of that class: the one at that bus address if possible. Or returns null. */
struct pl_device *pl_device_hold_nearest(gex_MK_Class_t memory_class, const char *bus_id);

/* The last user waits, and polls, until the device is idle. */
void pl_device_release(struct pl_device *device, const char *call);

#endif
