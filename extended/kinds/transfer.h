/* pli_put and pli_get, for a range that is not empty, where an endpoint has device memory. */
#ifndef PL_KINDS_TRANSFER_H
#define PL_KINDS_TRANSFER_H

#include <plenum/rma.h>

gex_Event_t pl_device_put(gex_EP_Index_t initiator, gex_EP_Location_t owner, void *dest,
                          const void *source, size_t size, gex_Event_t *lc_opt, gex_Flags_t flags,
                          enum pli_sync sync, const char *call);
gex_Event_t pl_device_get(gex_EP_Index_t initiator, gex_EP_Location_t owner, void *dest,
                          const void *source, size_t size, gex_Flags_t flags, enum pli_sync sync,
                          const char *call);

#endif
