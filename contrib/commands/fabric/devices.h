/* Each member's GPU, which holds a pool and an inbox as its host does. */
#ifndef FABRIC_DEVICES_H
#define FABRIC_DEVICES_H

#include "fabric.h"

/* A member's memory of one kind. */
struct memory {
    gex_EP_Index_t endpoint;
    char *pool, *inbox;
};

extern gex_EP_t device_ep; /* this member's */

/* Collective. On rank 0, it returns why some member cannot use a GPU, or null. */
const char *open_devices(void);

struct memory device_memory(gex_Rank_t member);
void fetch_device_inbox(size_t size);
void report_devices(void); /* for rank 0 */

#endif
