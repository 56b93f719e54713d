/* On-demand paging: regions whose pages the adapter faults in itself, and that munmap cannot make
 * stale. */
#include "ibv.h"

/* Its driver offers on-demand paging, and then ignores an address's offset in its page (seen in
 * Linux 6.18 and 7.3). */
enum { SOFT_ROCE_VENDOR = 0xffffff };

enum pl_paging pl_ibv_paging(struct ibv_context *context)
{
    /* Core sends a region's owner no atomics, and receives into none. */
    const uint32_t needed = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ;
    struct ibv_device_attr_ex device = {0};
    if (!pl_ibv_setting(PL_IBV_USE_ODP) || ibv_query_device_ex(context, NULL, &device) != 0 ||
        device.orig_attr.vendor_id == SOFT_ROCE_VENDOR ||
        !(device.odp_caps.general_caps & IBV_ODP_SUPPORT) ||
        (device.odp_caps.per_transport_caps.rc_odp_caps & needed) != needed)
        return PL_PINS_ONLY;
    return device.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT ? PL_PAGES_ALL : PL_PAGES_RANGES;
}
