/* Looks for an RDMA adapter without libibverbs or libfabric, which a host that has none may lack.
 */
#ifndef FABRIC_ADAPTER_H
#define FABRIC_ADAPTER_H

#include <stdbool.h>

/* In both, "root" goes before the paths in /sys and /dev; it is empty but in tests. */

/* Whether this user may open an InfiniBand or RoCE adapter that has an active port. */
bool has_active_adapter(const char *root);

/* The same for Slingshot, EFA and Omni-Path, whose native interface is libfabric. */
bool has_libfabric_adapter(const char *root);

#endif
