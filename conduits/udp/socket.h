/* A channel's sockets: sending and receiving. */
#ifndef PL_UDP_SOCKET_H
#define PL_UDP_SOCKET_H

#include "port.h"
#include "protocol.h"

enum { PL_UDP_MAX_CONNECTED = 16 };

struct pl_udp_socket {
    int fd; /* its own, or else the port's */
    unsigned channel;
    const struct pl_udp_port *port;
    bool segments; /* the kernel cuts a batch into packets */
    int error;     /* of the last send that failed */
    uint64_t loss_state;

    /* A connected socket remembers its route, which saves a tenth of a round trip. So the first
     * peers to be sent much get one each, for sending only. */
    int connected[PL_UDP_MAX_CONNECTED];
    unsigned connected_count;
};

enum { PL_UDP_MAX_DATAGRAM_SIZE = 1 << 16, PL_UDP_MAX_DATAGRAMS = 16 };

void pl_udp_socket_open(struct pl_udp_socket *sock, const struct pl_udp_port *port,
                        unsigned channel);

/* As pl_udp_config's transmit. Packets that cannot be routed count as sent, and then as lost. */
size_t pl_udp_socket_send(struct pl_udp_socket *sock, struct pl_udp_peer *peer,
                          const struct iovec *packets, size_t count);

/* Reads up to max datagrams into buffers of PL_UDP_MAX_DATAGRAM_SIZE that follow each other. */
size_t pl_udp_socket_receive(const struct pl_udp_socket *sock, char *buffers, size_t *sizes,
                             size_t max);

/* Any thread may call it at any time. */
bool pl_udp_socket_is_readable(const struct pl_udp_socket *sock);

/* Makes the socket of another channel of this rank readable. */
void pl_udp_socket_wake(const struct pl_udp_socket *sock, unsigned channel);

#endif
