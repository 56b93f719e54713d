/* A device stays open while it has users: handles, segments, and transfers that are starting. */
#ifndef PL_KINDS_H
#define PL_KINDS_H

#include "kinds/class.h"

/* Returns false if the client has destroyed all its handles of the device. */
bool pl_device_hold(struct pl_device *device);

/* Holds an open device of that class: the one at that bus address if possible. Or returns null. */
struct pl_device *pl_device_hold_nearest(gex_MK_Class_t memory_class, const char *bus_id);

/* The last user waits, and polls, until the device is idle. */
void pl_device_release(struct pl_device *device, const char *call);

#endif
