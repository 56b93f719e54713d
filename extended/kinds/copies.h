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

/* Returns false if the driver will not take those ranges. */
bool pl_copy_try(struct pl_copy *copy, struct pl_device *device, enum pl_direction direction,
                 void *to, const void *from, size_t size);

/* The same between a segment and Plenum's own memory, where that ends the job. */
void pl_copy_start(struct pl_copy *copy, struct pl_device *device, enum pl_direction direction,
                   void *to, const void *from, size_t size);

size_t pl_copies_under_way(void);

/* What a poll does, for a caller that may not poll and has to wait for the device. */
void pl_copies_wait_step(void);

#endif
