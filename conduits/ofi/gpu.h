/* A GPU's memory. Each rank finds out by itself whether its provider reaches that. */
#ifndef PL_OFI_GPU_H
#define PL_OFI_GPU_H

#include "ofi.h"

/* Whether to ask the chosen provider for FI_HMEM. If not, it sets pl_ofi.gpu_obstacle. */
bool pl_ofi_wants_gpus(void);

/* The version of libfabric's interface to ask with. */
uint32_t pl_ofi_gpu_version(void);

/* For the first endpoint, before it is enabled. It may set pl_ofi.gpu_obstacle. */
void pl_ofi_prepare_for_gpus(struct fid_ep *endpoint);

bool pl_ofi_register_device_memory(const struct pl_device_memory *memory, struct pl_region *region,
                                   char *why, size_t why_size);
void pl_ofi_forget_gpu_region(struct pl_ofi_gpu_region *gpu);
void *pl_ofi_gpu_descriptor(struct pl_channel *channel, const struct pl_ofi_region *region);

/* Starts the reads that the channel's unconfirmed puts wait for, as far as the provider lets it. */
void pl_ofi_confirm_puts(struct pl_channel *channel);

#endif
