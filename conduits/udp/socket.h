/* A channel's sockets: sending and receiving. */
#ifndef PL_UDP_SOCKET_H
#define PL_UDP_SOCKET_H

#include "kernel.h"
#include "port.h"
#include "protocol.h"

#include <sys/socket.h>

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

/* Packets name their source and size, so no read asks for an address or for control data. */

/* Reads up to PL_UDP_MAX_DATAGRAMS into buffers that follow each other, and returns how many. */
size_t pl_udp_socket_read_many(const struct pl_udp_socket *sock, char *buffers, size_t *sizes);

_Noreturn void pl_udp_socket_fail_closed(const struct pl_udp_socket *sock);

PL_INLINE size_t pl_udp_socket_count_read(const struct pl_udp_socket *sock, long result)
{
    if (pl_unlikely(result == -EBADF || result == -ENOTSOCK))
        pl_udp_socket_fail_closed(sock);
    return PL_MAX(result, 0);
}

/* Reads one datagram, and returns whether there was one. Under MSG_PEEK it stays in the socket. */
PL_INLINE bool pl_udp_socket_read(const struct pl_udp_socket *sock, char *buffer, size_t *size,
                                  int flags)
{
    long result =
        pl_udp_syscall(SYS_recvfrom, sock->fd, buffer, PL_UDP_MAX_DATAGRAM_SIZE, flags, NULL, 0);
    *size = pl_udp_socket_count_read(sock, result);
    return result >= 0;
}

/* Drops the next datagram. */
PL_INLINE void pl_udp_socket_skip(const struct pl_udp_socket *sock)
{
    pl_udp_syscall(SYS_recvfrom, sock->fd, NULL, 0, 0, NULL, 0);
}

/* Any thread may call it at any time. */
bool pl_udp_socket_is_readable(const struct pl_udp_socket *sock);

/* Makes the socket of another channel of this rank readable. */
void pl_udp_socket_wake(const struct pl_udp_socket *sock, unsigned channel);

#endif
