/* Mapping the device segments of neighbours. */
#ifndef PL_NEIGHBOURS_H
#define PL_NEIGHBOURS_H

#include "kinds/class.h"

/* One of this rank's segments, as neighbours may map it. */
struct pl_offer {
    const struct pli_segment *segment;
    bool is_exported;
    struct pl_ticket ticket;
    bool is_shown_at[GASNET_MAXEPS];
};

/* Collective. */
void pl_neighbours_start(void);

void pl_offer_make(struct pl_offer *offer, const struct pli_segment *segment);
void pl_offer_show(struct pl_offer *offer, gex_EP_Index_t endpoint);

/* Returns once no neighbour has the memory mapped, whether or not they poll. */
void pl_offer_withdraw(struct pl_offer *offer);

bool pl_is_neighbour(pl_rank rank);

/* Holds the device of this process that is best placed to copy with a neighbour's device segment.
 * Or returns null, and says why. */
struct pl_device *pl_hold_device_near(gex_EP_Location_t owner, const char **why_p);

/* Where that device has the segment's first byte. It is mapped on first use. Or null, and why. */
char *pl_map_neighbour(struct pl_device *device, gex_EP_Location_t owner, const char **why_p);

void pl_unmap_neighbours(struct pl_device *device);

#endif
