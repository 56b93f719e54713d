/* A host's GPUs, and the route that transfers to and from them take. See gpu.md. */
#ifndef PLENUM_DEVICE_H
#define PLENUM_DEVICE_H

#include <gasnet_mk.h>

PLI_BEGIN_C

typedef enum {
    PLENUM_ROUTE_HOST, /* neither endpoint has device memory */
    PLENUM_ROUTE_COPY, /* one device copy */
    PLENUM_ROUTE_RDMA,
    PLENUM_ROUTE_STAGED /* through pinned host memory */
} plenum_route_t;

/* How puts and gets between this rank's endpoint in tm and that rank's travel. Unless why_p is
 * null, *why_p is set to a phrase that says why they are staged, or to null. It lasts as long as
 * this rank's segment does. */
plenum_route_t plenum_device_route(gex_TM_t tm, gex_Rank_t rank, const char **why_p);

/* For Plenum's own commands. */

struct pli_device_facts {
    gex_MK_Class_t memory_class;
    int number;
    char name[128], bus_id[32];
    size_t memory;
    int offers_rdma, offers_dmabuf; /* on the driver's side; the adapter may still refuse */
};

/* Needs no job, and makes no context. Returns how many devices there are, and describes the first
 * "max". If there are none, the text says why. */
size_t pli_list_devices(struct pli_device_facts *list, size_t max, char *why, size_t why_size);

PLI_END_C

#endif
