/* A channel: joins the protocol to a socket and the clock, and decides when to send. */
#ifndef PL_UDP_CHANNEL_H
#define PL_UDP_CHANNEL_H

#include "liveness.h"

/* Before any channel opens, unless all ranks share memory. The config is channel 0's, without its
 * callbacks. */
void pl_udp_channels_start(const struct pl_udp_port *port, const struct pl_udp_config *config,
                           uint64_t timeout);

extern const struct pl_channel_ops pl_udp_channel_ops;

/* For a report, from any thread. Returns false if the channel is not open. */
bool pl_udp_channel_state(unsigned index, const struct pl_udp **udp,
                          const struct pl_udp_socket **sock);

#endif
