#include "socket.h"

#include <poll.h>

/* A peer's route counts sends up to UNCONNECTED, and then stays there or names a connected socket.
 */
enum { UNCONNECTED = 200, FIRST_CONNECTED };

/* Fewer than for channel 0, since there may be dozens of channels. */
enum { MAX_FURTHER_CONNECTED = 4 };

void pl_udp_socket_open(struct pl_udp_socket *sock, const struct pl_udp_port *port,
                        unsigned channel)
{
    int fd = channel == 0 ? -1 : pl_udp_port_add_socket(port, channel);
    *sock = (struct pl_udp_socket){
        .fd = fd < 0 ? port->fd : fd,
        .channel = channel,
        .port = port,
        .segments = port->can_segment,
        .loss_state = (uint64_t)channel << 32 | pl_job.rank,
    };
}

/* Returns the peer's new route. */
static PL_COLD uint8_t connect_to(struct pl_udp_socket *sock, pl_rank peer)
{
    const struct pl_udp_port *port = sock->port;
    unsigned max = sock->channel == 0 ? PL_UDP_MAX_CONNECTED : MAX_FURTHER_CONNECTED;
    int fd = sock->connected_count < max ? pl_udp_spare_socket(port, sock->channel) : -1;
    if (fd < 0)
        return UNCONNECTED;
    union pl_socket_address from, to;
    socklen_t size = pl_socket_address(&from, &port->peers[pl_job.rank].address, 0);
    pl_socket_address(&to, &port->peers[peer].address, port->peers[peer].port);
    if (bind(fd, &from.any, size) != 0 || syscall(SYS_connect, fd, &to, size) != 0) {
        syscall(SYS_close, fd);
        return UNCONNECTED;
    }
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &port->buffer_size, sizeof port->buffer_size);
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int));
    sock->connected[sock->connected_count] = fd;
    return FIRST_CONNECTED + sock->connected_count++;
}

/* Returns -1 if the peer has none. */
static int connected_socket(struct pl_udp_socket *sock, struct pl_udp_peer *peer)
{
    if (peer->route < UNCONNECTED && ++peer->route == UNCONNECTED)
        peer->route = connect_to(sock, peer->rank);
    return peer->route >= FIRST_CONNECTED ? sock->connected[peer->route - FIRST_CONNECTED] : -1;
}

/* Takes a negated error. Returns false if the packets should be tried again later. */
static bool give_up(struct pl_udp_socket *sock, long result)
{
    if (result == -EAGAIN || result == -ENOBUFS || result == -ENOMEM || result == -EINTR)
        return false;
    sock->error = (int)-result;
    return true;
}

static size_t send_apart(struct pl_udp_socket *sock, int fd, struct msghdr to,
                         const struct iovec *packets, size_t count)
{
    struct mmsghdr messages[PL_UDP_BATCH_PACKETS];
    to.msg_iovlen = 1;
    for (size_t i = 0; i < count; i++) {
        to.msg_iov = (struct iovec *)&packets[i];
        messages[i].msg_hdr = to;
    }
    size_t done = 0;
    while (done < count) {
        long sent = pl_udp_syscall(SYS_sendmmsg, fd, messages + done, count - done, 0, NULL, 0);
        if (sent < 0 && !give_up(sock, sent))
            break;
        done += sent < 0 ? 1 : sent;
    }
    return done;
}

static long send_joined(int fd, struct msghdr to, const struct iovec *packets, size_t count)
{
    struct iovec runs[PL_UDP_BATCH_PACKETS], *run = runs;
    *run = packets[0];
    for (size_t i = 1; i < count; i++) {
        if ((char *)run->iov_base + run->iov_len == packets[i].iov_base)
            run->iov_len += packets[i].iov_len;
        else
            *++run = packets[i];
    }
    uint16_t stride = packets[0].iov_len;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof stride)] = {0};
    struct cmsghdr request = {
        .cmsg_len = CMSG_LEN(sizeof stride), .cmsg_level = SOL_UDP, .cmsg_type = UDP_SEGMENT};
    memcpy(control, &request, sizeof request);
    memcpy(control + CMSG_LEN(0), &stride, sizeof stride);
    to.msg_iov = runs;
    to.msg_iovlen = run - runs + 1;
    to.msg_control = control;
    to.msg_controllen = sizeof control;
    return pl_udp_syscall(SYS_sendmsg, fd, &to, 0, 0, NULL, 0);
}

static size_t send_all(struct pl_udp_socket *sock, struct pl_udp_peer *peer,
                       const struct iovec *packets, size_t count)
{
    union pl_socket_address endpoint;
    struct msghdr to = {0};
    int fd = connected_socket(sock, peer);
    if (fd < 0) {
        const struct pl_udp_peer_info *info = &sock->port->peers[peer->rank];
        fd = sock->fd;
        to.msg_name = &endpoint;
        to.msg_namelen = pl_socket_address(&endpoint, &info->address, info->port);
    }
    if (count == 1) {
        long sent = pl_udp_syscall(SYS_sendto, fd, packets->iov_base, packets->iov_len, 0,
                                   to.msg_name, to.msg_namelen);
        return sent >= 0 || give_up(sock, sent);
    }
    if (sock->segments) {
        long sent = send_joined(fd, to, packets, count);
        if (sent >= 0)
            return count;
        /* These mean a device without checksum offload, or a path whose MTU has shrunk. */
        if (sent != -EIO && sent != -EINVAL && sent != -EMSGSIZE)
            return give_up(sock, sent) ? count : 0;
        sock->segments = false;
    }
    return send_apart(sock, fd, to, packets, count);
}

static PL_COLD size_t send_some(struct pl_udp_socket *sock, struct pl_udp_peer *peer,
                                const struct iovec *packets, size_t count)
{
    struct iovec spared[PL_UDP_BATCH_PACKETS];
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        /* Knuth's MMIX generator. */
        sock->loss_state = sock->loss_state * 6364136223846793005u + 1442695040888963407u;
        if ((sock->loss_state >> 33) % 100 >= sock->port->loss_percent)
            spared[left++] = packets[i];
    }
    if (left > 0)
        send_all(sock, peer, spared, left);
    return count;
}

size_t pl_udp_socket_send(struct pl_udp_socket *sock, struct pl_udp_peer *peer,
                          const struct iovec *packets, size_t count)
{
    return (sock->port->loss_percent ? send_some : send_all)(sock, peer, packets, count);
}

size_t pl_udp_socket_read_many(const struct pl_udp_socket *sock, char *buffers, size_t *sizes)
{
    struct iovec parts[PL_UDP_MAX_DATAGRAMS];
    struct mmsghdr messages[PL_UDP_MAX_DATAGRAMS];
    for (size_t i = 0; i < PL_UDP_MAX_DATAGRAMS; i++) {
        parts[i] = (struct iovec){buffers + i * PL_UDP_MAX_DATAGRAM_SIZE, PL_UDP_MAX_DATAGRAM_SIZE};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    size_t count = pl_udp_socket_count_read(
        sock, pl_udp_syscall(SYS_recvmmsg, sock->fd, messages, PL_UDP_MAX_DATAGRAMS, 0, NULL, 0));
    for (size_t i = 0; i < count; i++)
        sizes[i] = messages[i].msg_len;
    return count;
}

void pl_udp_socket_fail_closed(const struct pl_udp_socket *sock)
{
    pl_fatal("udp: descriptor %d, the job's socket, has been closed. A program must close only "
             "descriptors that it opened.",
             sock->fd);
}

/* A descriptor that has been closed counts, so that the read reports it. */
bool pl_udp_socket_is_readable(const struct pl_udp_socket *sock)
{
    struct pollfd state = {.fd = sock->fd, .events = POLLIN};
#ifdef SYS_poll
    return syscall(SYS_poll, &state, 1, 0) != 0;
#else
    return syscall(SYS_ppoll, &state, 1, &(struct timespec){0}, NULL, 0) != 0;
#endif
}

/* If it is lost, the peer's probe has the same effect later. */
void pl_udp_socket_wake(const struct pl_udp_socket *sock, unsigned channel)
{
    const struct pl_udp_peer_info *mine = &sock->port->peers[pl_job.rank];
    struct pl_udp_header header = {.key = pl_job.key, .channel = channel};
    union pl_socket_address to;
    socklen_t size = pl_socket_address(&to, &mine->address, mine->port);
    syscall(SYS_sendto, sock->fd, &header, (size_t)PL_UDP_WAKE_UP_SIZE, 0, &to, size);
}
