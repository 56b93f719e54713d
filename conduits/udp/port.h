/* A rank's one UDP port, and where its peers' are. All channels share it, each with a socket of its
 * own: SO_REUSEPORT groups them, and a socket filter steers by the header's channel byte. */
#ifndef PL_UDP_PORT_H
#define PL_UDP_PORT_H

#include "net/address.h"

#include <netinet/udp.h>

/* glibc 2.28 does not know these, but the kernel under it may. */
#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

/* What a rank publishes once it has its port. */
struct pl_udp_peer_info {
    struct in6_addr address;
    uint16_t port, tcp_port;
    uint16_t mtu;
    uint8_t version;
    bool oversubscribed;
    uint32_t buffer; /* for receiving: what the kernel really granted */
};

/* Constant once it is open. */
struct pl_udp_port {
    int fd; /* channel 0's socket, which also gets what no other is there for */
    int listener;
    const struct pl_udp_peer_info *peers;
    struct pl_interface interface;
    int buffer_size; /* to ask for */
    bool offload, can_segment;
    unsigned loss_percent;
};

/* Collective. */
void pl_udp_port_open(struct pl_udp_port *port);

/* Returns a socket that receives the channel's packets from now on, or -1 if the kernel cannot
 * steer them or descriptors are scarce. One call at a time. */
int pl_udp_port_add_socket(const struct pl_udp_port *port, unsigned channel);

/* Returns a socket of the port's family, or -1. A further channel can do without, so it leaves the
 * upper half of the process's descriptors to the client. */
int pl_udp_spare_socket(const struct pl_udp_port *port, unsigned channel);

void pl_udp_describe(int fd);

#endif
