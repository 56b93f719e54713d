/* A GPU's memory. Only the first rail registers it, so no transfer with a GPU is striped. */
#ifndef PL_IBV_GPU_H
#define PL_IBV_GPU_H

#include "ibv.h"

bool pl_ibv_register_device_memory(const struct pl_device_memory *memory, struct pl_region *region,
                                   char *why, size_t why_size);

/* Whether a connection that is ready can take all of a put to a GPU. */
bool pl_ibv_has_room_to_confirm(const struct pl_channel *channel,
                                const struct pl_ibv_connection *connection);

/* Follows the write that was just added with a read, which ends with the cookie and frees what
 * "end" has pinned. */
void pl_ibv_confirm_write(struct pl_channel *channel, struct pl_ibv_connection *connection,
                          uint64_t last_byte, uint32_t rkey, const struct pl_ibv_work *end);

#endif
