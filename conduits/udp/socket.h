/* A rank's sockets, and where its peers' are. */
#ifndef PL_UDP_SOCKET_H
#define PL_UDP_SOCKET_H

#include "net/address.h"

#include <sys/uio.h>

/* What a rank publishes once it has its sockets. */
struct pl_udp_card {
    struct in6_addr address;
    uint16_t port, tcp_port;
    uint16_t mtu;
    uint8_t version;
    bool crowded;
    uint32_t buffer; /* for receiving: what the kernel really granted */
};

enum { PL_UDP_MOST_OUTLETS = 16 };

struct pl_udp_socket {
    int fd, listener;
    struct pl_udp_card *cards;
    struct pl_interface interface;
    bool segments; /* the kernel cuts a batch into packets */
    int error;     /* of the last send that failed */
    unsigned loss_percent;
    uint64_t loss_state;

    /* A connected socket remembers its route, which saves a tenth of a round trip. So the first
     * peers to be sent much get one each, for sending only. */
    int outlets[PL_UDP_MOST_OUTLETS];
    unsigned outlet_count;
    uint8_t *uses; /* by peer: counts sends, and then names the outlet */
};

enum { PL_UDP_DATAGRAM_ROOM = 1 << 16, PL_UDP_MOST_DATAGRAMS = 16 };

/* Collective. */
void pl_udp_socket_open(struct pl_udp_socket *sock);

/* As pl_udp_config's transmit. Packets that cannot be routed count as sent, and then as lost. */
size_t pl_udp_socket_send(struct pl_udp_socket *sock, pl_rank peer, const struct iovec *packets,
                          size_t count);

/* Reads up to "most" datagrams into rooms of PL_UDP_DATAGRAM_ROOM bytes that follow each other. */
size_t pl_udp_socket_receive(const struct pl_udp_socket *sock, char *rooms, size_t *sizes,
                             size_t most);

void pl_udp_socket_describe(int fd);

#endif
