/* A device's pinned buffers, of which there are only so many: PLENUM_GPU_STAGING.
 *
 * A handler cannot refuse its message, so it waits for a buffer. That is safe, since what handlers
 * take waits for the device alone, and the others may take only half. */
#ifndef PL_KINDS_POOL_H
#define PL_KINDS_POOL_H

#include "kinds/copies.h"

enum { PL_BUFFER_SIZE = PLI_MAX_MEDIUM };

/* What one buffer, and one message, carries of a transfer. It is also that message's head. */
struct pl_part {
    struct pl_staged *transfer; /* the initiator's */
    char *local, *remote;       /* as the initiator sees them */
    uint32_t size;
    gex_EP_Index_t endpoint; /* the target's */
    uint16_t is_on_device;   /* there */
};

struct pl_buffer {
    struct pl_copy copy;
    char *data;
    struct pl_device *device;
    bool is_a_handlers;

    /* Its holder's. */
    struct pl_node node;
    struct pl_part part;
    pl_rank peer;
    struct pl_counter moved;
};

int pl_pool_create(struct pl_device *device);
void pl_pool_destroy(struct pl_device *device);

/* Returns null if it has to wait. */
struct pl_buffer *pl_buffer_try(struct pl_device *device);
struct pl_buffer *pl_buffer_for_handler(struct pl_device *device);
void pl_buffer_return(struct pl_buffer *buffer);

#endif
