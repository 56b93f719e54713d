#include "socket.h"

#include "job/fatal.h"
#include "job/job.h"
#include "net/ports.h"
#include "options.h"
#include "protocol.h"
#include "util/print.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc 2.28 does not know these, but the kernel under it may. */
#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

/* A peer's "uses" counts up to NO_OUTLET, and then stays there or becomes an outlet's number. */
enum { NO_OUTLET = 200, FIRST_OUTLET };

static int make_socket(int family, int type)
{
    int fd = socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        pl_fatal_once("udp: cannot make a socket: %s. Check `ulimit -n`.", strerror(errno));
    return fd;
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static int open_port(const struct in6_addr *address, int type, uint16_t *port)
{
    struct pl_ports ports = pl_allowed_ports();
    int fd = pl_open_port(address, type, ports, pl_job.host.index, port);
    if (fd < 0)
        pl_refuse_ports("udp: ", address, type, ports);
    return fd;
}

static struct pl_interface find_interface(const struct in6_addr *address)
{
    size_t count;
    struct pl_interface *list = pl_list_interfaces(&count), found = {.down = true};
    for (size_t i = 0; i < count && found.down; i++)
        if (IN6_ARE_ADDR_EQUAL(&list[i].subnet.address, address))
            found = list[i];
    free(list);
    char text[INET6_ADDRSTRLEN];
    if (found.down)
        pl_fatal_once("udp: this host has no working %s. Run `ip link set %s up`.",
                      pl_address_text(address, text), *found.name ? found.name : "lo");
    return found;
}

/* Returns the receive buffer's size. */
static uint32_t set_buffers(int fd)
{
    int size = (int)pl_udp_option(PL_UDP_BUFFER);
    set_option(fd, SOL_SOCKET, SO_SNDBUF, size);
    set_option(fd, SOL_SOCKET, SO_RCVBUF, size);
    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){sizeof size});
    return size;
}

/* A kernel without the offload would ignore the request in a send, and let IP fragment a batch. */
static bool can_segment(int fd)
{
    return pl_udp_option(PL_UDP_OFFLOAD) && set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
}

static bool join_on_receipt(int fd)
{
    return pl_udp_option(PL_UDP_OFFLOAD) && set_option(fd, SOL_UDP, UDP_GRO, 1);
}

static void check_card(const struct pl_udp_card *mine, const struct pl_udp_card *card, pl_rank rank)
{
    char texts[2][INET6_ADDRSTRLEN];
    if (card->version != mine->version)
        pl_fatal_once("udp: rank %u on %s speaks version %u of the protocol, and this rank %u. "
                      "Install one version of Plenum on all hosts.",
                      rank, pl_job_host_name(rank), card->version, mine->version);
    if (pl_is_v4(&card->address) != pl_is_v4(&mine->address))
        pl_fatal_once("udp: this rank has the address %s, and rank %u on %s has %s. Set "
                      "GASNET_WORKERIP to a network that all hosts share.",
                      pl_address_text(&mine->address, texts[0]), rank, pl_job_host_name(rank),
                      pl_address_text(&card->address, texts[1]));
}

void pl_udp_socket_open(struct pl_udp_socket *sock)
{
    sock->interface = find_interface(pl_job_address());
    uint32_t mtu = PL_MIN(sock->interface.mtu, UINT16_MAX), wish = pl_udp_option(PL_UDP_MTU);
    struct pl_udp_card card = {
        .address = sock->interface.subnet.address,
        .mtu = wish ? PL_MIN(wish, mtu) : mtu,
        .version = PL_UDP_VERSION,
        .crowded = pl_job.oversubscribed,
    };
    sock->fd = open_port(&card.address, SOCK_DGRAM, &card.port);
    sock->listener = open_port(&card.address, SOCK_STREAM, &card.tcp_port);
    card.buffer = set_buffers(sock->fd);
    sock->segments = can_segment(sock->fd);
    join_on_receipt(sock->fd);
    sock->loss_percent = pl_udp_option(PL_UDP_LOSS);
    sock->loss_state = pl_job.rank;

    sock->uses = pl_calloc(pl_job.size, sizeof *sock->uses);
    sock->cards = pl_calloc(pl_job.size, sizeof card);
    pl_job_allgather(&card, sizeof card, sock->cards);
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        check_card(&card, &sock->cards[rank], rank);
}

/* Without a descriptor or a route to spare, the peer is served by the main socket. */
static PL_COLD uint8_t open_outlet(struct pl_udp_socket *sock, const struct pl_udp_card *card)
{
    union pl_socket_address from, to;
    socklen_t size = pl_socket_address(&from, &sock->cards[pl_job.rank].address, 0);
    pl_socket_address(&to, &card->address, card->port);
    int fd = -1;
    if (sock->outlet_count < PL_UDP_MOST_OUTLETS)
        fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return NO_OUTLET;
    /* Round the C library, for the reason given below. */
    if (bind(fd, &from.any, size) != 0 || syscall(SYS_connect, fd, &to, size) != 0) {
        syscall(SYS_close, fd);
        return NO_OUTLET;
    }
    set_option(fd, SOL_SOCKET, SO_SNDBUF, (int)pl_udp_option(PL_UDP_BUFFER));
    set_option(fd, SOL_SOCKET, SO_RCVBUF, 0);
    sock->outlets[sock->outlet_count] = fd;
    return FIRST_OUTLET + sock->outlet_count++;
}

/* Returns the peer's connected socket, or -1. */
static int outlet_for(struct pl_udp_socket *sock, pl_rank peer)
{
    uint8_t *use = &sock->uses[peer];
    if (*use < NO_OUTLET && ++*use == NO_OUTLET)
        *use = open_outlet(sock, &sock->cards[peer]);
    return *use >= FIRST_OUTLET ? sock->outlets[*use - FIRST_OUTLET] : -1;
}

/* Sends and receives go round the C library, whose wrappers are cancellation points: a thread
 * cancelled there would keep core's lock for ever. */

/* Returns false if the packets should be tried again later. */
static bool give_up(struct pl_udp_socket *sock)
{
    if (errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM || errno == EINTR)
        return false;
    sock->error = errno;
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
        long sent = syscall(SYS_sendmmsg, fd, messages + done, count - done, 0);
        if (sent < 0 && !give_up(sock))
            break;
        done += sent < 0 ? 1 : sent;
    }
    return done;
}

static bool send_joined(int fd, struct msghdr to, const struct iovec *packets, size_t count)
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
    return syscall(SYS_sendmsg, fd, &to, 0) >= 0;
}

static size_t send_all(struct pl_udp_socket *sock, pl_rank peer, const struct iovec *packets,
                       size_t count)
{
    union pl_socket_address endpoint;
    struct msghdr to = {0};
    int fd = outlet_for(sock, peer);
    if (fd < 0) {
        const struct pl_udp_card *card = &sock->cards[peer];
        fd = sock->fd;
        to.msg_name = &endpoint;
        to.msg_namelen = pl_socket_address(&endpoint, &card->address, card->port);
    }
    if (count == 1)
        return syscall(SYS_sendto, fd, packets->iov_base, packets->iov_len, 0, to.msg_name,
                       to.msg_namelen) >= 0 ||
               give_up(sock);

    if (sock->segments) {
        if (send_joined(fd, to, packets, count))
            return count;
        /* These mean a device without checksum offload, or a path whose MTU has shrunk. */
        if (errno != EIO && errno != EINVAL && errno != EMSGSIZE)
            return give_up(sock) ? count : 0;
        sock->segments = false;
    }
    return send_apart(sock, fd, to, packets, count);
}

static PL_COLD size_t send_some(struct pl_udp_socket *sock, pl_rank peer,
                                const struct iovec *packets, size_t count)
{
    struct iovec spared[PL_UDP_BATCH_PACKETS];
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        /* Knuth's MMIX generator. */
        sock->loss_state = sock->loss_state * 6364136223846793005u + 1442695040888963407u;
        if ((sock->loss_state >> 33) % 100 >= sock->loss_percent)
            spared[left++] = packets[i];
    }
    if (left > 0)
        send_all(sock, peer, spared, left);
    return count;
}

size_t pl_udp_socket_send(struct pl_udp_socket *sock, pl_rank peer, const struct iovec *packets,
                          size_t count)
{
    return (sock->loss_percent ? send_some : send_all)(sock, peer, packets, count);
}

/* Packets name their source and size, so neither an address nor control data is asked for. */
size_t pl_udp_socket_receive(const struct pl_udp_socket *sock, char *rooms, size_t *sizes,
                             size_t most)
{
    long got;
    if (most == 1) {
        got = syscall(SYS_recvfrom, sock->fd, rooms, PL_UDP_DATAGRAM_ROOM, 0, NULL, NULL);
        sizes[0] = got;
        got = got < 0 ? got : 1;
    } else {
        struct iovec parts[PL_UDP_MOST_DATAGRAMS];
        struct mmsghdr messages[PL_UDP_MOST_DATAGRAMS];
        for (size_t i = 0; i < most; i++) {
            parts[i] = (struct iovec){rooms + i * PL_UDP_DATAGRAM_ROOM, PL_UDP_DATAGRAM_ROOM};
            messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
        }
        got = syscall(SYS_recvmmsg, sock->fd, messages, most, 0, NULL);
        for (long i = 0; i < got; i++)
            sizes[i] = messages[i].msg_len;
    }
    if (pl_unlikely(got < 0 && (errno == EBADF || errno == ENOTSOCK)))
        pl_fatal("udp: descriptor %d, the job's socket, has been closed. A program must close "
                 "only descriptors that it opened.",
                 sock->fd);
    return PL_MAX(got, 0);
}

void pl_udp_socket_describe(int fd)
{
    size_t count;
    struct pl_interface *interfaces = pl_list_interfaces(&count);
    for (const struct pl_interface *it = interfaces; it < interfaces + count; it++) {
        char text[INET6_ADDRSTRLEN];
        pl_print(fd, "interface %s: %s/%u, MTU %u", it->name,
                 pl_address_text(&it->subnet.address, text),
                 it->subnet.prefix - (pl_is_v4(&it->subnet.address) ? 96 : 0), it->mtu);
        if (it->speed)
            pl_print(fd, ", %u Mbit/s", it->speed);
        pl_print(fd, "%s%s\n", it->default_route ? ", default route" : "",
                 it->down ? ", no link" : "");
    }
    free(interfaces);

    int trial = make_socket(AF_INET, SOCK_DGRAM);
    pl_print(fd, "receive buffer: %u KiB\n", set_buffers(trial) / 1024);
    pl_print(fd, "segmentation offload: %s\n", can_segment(trial) ? "yes" : "no");
    pl_print(fd, "receive offload: %s\n", join_on_receipt(trial) ? "yes" : "no");
    close(trial);
}
