/* Looks for an RDMA adapter without libibverbs, which a host that has none may lack. */
#ifndef FABRIC_ADAPTER_H
#define FABRIC_ADAPTER_H

#include <stdbool.h>

/* Whether this user may open an InfiniBand or RoCE adapter that has an active port. "root" goes
 * before the paths in /sys and /dev; it is empty but in tests. */
bool has_active_adapter(const char *root);

#endif
