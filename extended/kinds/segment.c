#include "kinds/segment.h"

#include <stdio.h>
#include <unistd.h>

#include "kinds/kinds.h"
#include "kinds/neighbours.h"
#include "util/cancel.h"

struct device_segment {
    struct pli_segment segment;
    struct pl_offer offer;
    bool is_guarded;
    char why_unregistered[320];
};

static const char *obstacle_to_rdma(const struct pl_device *device)
{
    if (!pl_setting_value(&pl_settings[PL_PLENUM_GPU_RDMA]))
        return "PLENUM_GPU_RDMA is off";
    if (!pl_network_takes_devices())
        return "this network cannot register device memory";
    if (!device->facts.offers_rdma && !device->facts.offers_dmabuf)
        return "the GPU's driver offers no RDMA";
    return NULL;
}

static void try_to_register(struct pl_device *device, struct device_segment *own)
{
    const char *obstacle = obstacle_to_rdma(device);
    if (obstacle) {
        snprintf(own->why_unregistered, sizeof own->why_unregistered, "%s", obstacle);
        return;
    }
    struct pli_segment *segment = &own->segment;
    size_t page = (size_t)sysconf(_SC_PAGESIZE), offset = (uintptr_t)segment->base % page;
    struct pl_device_memory memory = {.base = segment->base,
                                      .size = segment->size,
                                      .api = device->ops->api,
                                      .device = device->facts.number,
                                      .dmabuf = -1,
                                      .dmabuf_offset = offset};
    if (device->facts.offers_dmabuf)
        memory.dmabuf = device->ops->dmabuf(device, segment->base - offset,
                                            pl_round_up(offset + segment->size, page));
    pl_register_device_segment(segment, &memory, own->why_unregistered,
                               sizeof own->why_unregistered);
    if (memory.dmabuf >= 0)
        close(memory.dmabuf);
}

const char *pl_why_unregistered(const struct pli_segment *segment)
{
    return ((const struct device_segment *)segment)->why_unregistered;
}

bool pl_is_guarded(const struct pli_segment *segment)
{
    return ((const struct device_segment *)segment)->is_guarded;
}

static int find_memory(struct pl_device *device, struct device_segment *own)
{
    struct pli_segment *segment = &own->segment;
    bool allocates = segment->origin == PL_ALLOCATED;
    int error =
        allocates ? device->ops->allocate(device, segment->size, &segment->base) : GASNET_OK;
    if (error)
        return error;
    error = device->ops->adopt(device, segment->base, segment->size, &own->is_guarded);
    if (error && allocates)
        device->ops->free(device, segment->base);
    return error;
}

static int create(struct pli_memory_kind *kind, void *address, size_t size,
                  struct pli_segment **segment_p)
{
    PL_NO_CANCELLATION;
    struct pl_device *device = pl_device_hold(kind);
    if (!device)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "gex_Segment_Create: the kind %p did not come from gex_MK_Create, or has "
                        "been destroyed.",
                        (void *)kind);
    struct device_segment *own = pl_calloc(1, sizeof *own);
    own->segment = (struct pli_segment){.base = address,
                                        .size = size,
                                        .origin = address ? PL_BORROWED : PL_ALLOCATED,
                                        .kind = kind};
    int error = find_memory(device, own);
    if (error) {
        free(own);
        pl_device_release(device, "gex_Segment_Create");
        return error;
    }
    try_to_register(device, own);
    pl_offer_make(&own->offer, &own->segment);
    *segment_p = &own->segment;
    return GASNET_OK;
}

/* Host transfers do not look at their addresses, so a device's shows only as a fault. */
static void explain_fault(const void *address)
{
    for (unsigned index = 0; index < GASNET_MAXEPS; index++) {
        const struct pli_endpoint *endpoint = pl_endpoints[index];
        if (endpoint && endpoint->kind && (uintptr_t)address - endpoint->base < endpoint->size)
            pl_fatal("the processor has touched %p, in the device segment of endpoint %u. Only "
                     "gex_RMA calls take such an address, through a pair or team of that endpoint.",
                     address, index);
    }
}

static void show(struct pli_segment *segment, gex_EP_Index_t endpoint)
{
    pl_guard_explain_by(explain_fault);
    pl_offer_show(&((struct device_segment *)segment)->offer, endpoint);
}

static void destroy(struct pli_segment *segment)
{
    PL_NO_CANCELLATION;
    struct pl_device *device = pl_device_of(segment->kind);
    if (!pl_offer_withdraw(&((struct device_segment *)segment)->offer))
        return; /* the process is ending, and its memory with it */
    if (segment->origin == PL_ALLOCATED)
        device->ops->free(device, segment->base);
    pl_device_release(device, "gex_Segment_Destroy");
}

void pl_device_segments_start(void)
{
    pl_device_segments = (struct pl_device_segment_ops){create, show, destroy};
}
