/* Device copies that are under way. Polls notice when they end. */
#ifndef PL_COPIES_H
#define PL_COPIES_H

#include "kinds/class.h"

struct pl_copy {
    /* Called in some thread's poll or handler, with no lock of PL_OBJECT_LEVEL or later held. */
    void (*ended)(struct pl_copy *copy);
    struct pl_node node;
    struct pl_device *device;
    void *mark;
};

void pl_copies_start(void);

void pl_copy_start(struct pl_copy *copy, struct pl_device *device, enum pl_direction direction,
                   void *to, const void *from, size_t size);

size_t pl_copies_under_way(void);

/* What a poll does, for a handler that has to wait for the device. Returns whether any has ended.
 */
bool pl_copies_collect(void);

#endif
