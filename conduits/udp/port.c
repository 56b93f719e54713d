#include "port.h"

#include "net/ports.h"
#include "options.h"
#include "wire.h"

#include <errno.h>
#include <linux/filter.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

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
static uint32_t set_buffers(int fd, int size)
{
    set_option(fd, SOL_SOCKET, SO_SNDBUF, size);
    set_option(fd, SOL_SOCKET, SO_RCVBUF, size);
    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){sizeof size});
    return size;
}

/* A kernel without the offload would ignore the request in a send, and let IP fragment a batch. */
static bool can_segment(int fd)
{
    return set_option(fd, SOL_UDP, UDP_SEGMENT, 0);
}

static bool join_on_receipt(int fd)
{
    return set_option(fd, SOL_UDP, UDP_GRO, 1);
}

static void check_peer(const struct pl_udp_peer_info *mine, const struct pl_udp_peer_info *info,
                       pl_rank rank)
{
    char texts[2][INET6_ADDRSTRLEN];
    if (info->version != mine->version)
        pl_fatal_once("udp: rank %u on %s speaks version %u of the protocol, and this rank %u. "
                      "Install one version of Plenum on all hosts.",
                      rank, pl_job_host_name(rank), info->version, mine->version);
    if (pl_is_v4(&info->address) != pl_is_v4(&mine->address))
        pl_fatal_once("udp: this rank has the address %s, and rank %u on %s has %s. Set "
                      "GASNET_WORKERIP to a network that all hosts share.",
                      pl_address_text(&mine->address, texts[0]), rank, pl_job_host_name(rank),
                      pl_address_text(&info->address, texts[1]));
}

void pl_udp_port_open(struct pl_udp_port *port)
{
    port->interface = find_interface(pl_job_address());
    port->buffer_size = (int)pl_udp_option(PL_UDP_BUFFER);
    port->offload = pl_udp_option(PL_UDP_OFFLOAD);
    port->loss_percent = pl_udp_option(PL_UDP_LOSS);
    uint32_t mtu = PL_MIN(port->interface.mtu, UINT16_MAX), wish = pl_udp_option(PL_UDP_MTU);
    struct pl_udp_peer_info mine = {
        .address = port->interface.subnet.address,
        .mtu = wish ? PL_MIN(wish, mtu) : mtu,
        .version = PL_UDP_VERSION,
        .oversubscribed = pl_job.oversubscribed,
    };
    port->fd = open_port(&mine.address, SOCK_DGRAM, &mine.port);
    port->listener = open_port(&mine.address, SOCK_STREAM, &mine.tcp_port);
    mine.buffer = set_buffers(port->fd, port->buffer_size);
    port->can_segment = port->offload && can_segment(port->fd);
    if (port->offload)
        join_on_receipt(port->fd);

    port->peers = pl_job_table(&mine, sizeof mine);
    check_peer(&mine, &port->peers[0], 0);
}

/* It closes by syscall(), for the reason given in socket.c. */
int pl_udp_spare_socket(const struct pl_udp_port *port, unsigned channel)
{
    int family = pl_is_v4(&port->interface.subnet.address) ? AF_INET : AF_INET6;
    int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct rlimit limit;
    if (fd < 0 || channel == 0 ||
        (getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2))
        return fd;
    syscall(SYS_close, fd);
    return -1;
}

/* A classic BPF program sees the UDP payload, and returns a socket's place in the group: the order
 * in which they were bound. It returns 0, too, for a datagram that is too short. */
static bool steer(int fd, const uint8_t *channels, unsigned count)
{
    struct sock_filter code[2 * PL_MAX_CHANNELS], *at = code;
    *at++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_B | BPF_ABS,
                                         offsetof(struct pl_udp_header, channel));
    for (unsigned place = 1; place < count; place++) {
        *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, channels[place], 0, 1);
        *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, place);
    }
    *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog program;
    memset(&program, 0, sizeof program); /* its padding too, for memory checkers */
    program.len = at - code;
    program.filter = code;
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program) == 0;
}

/* The first socket was bound without SO_REUSEPORT, as every rank's is, so no two ranks share a
 * port. Until the first filter is attached the kernel steers by hash, which mailboxes put right. */
int pl_udp_port_add_socket(const struct pl_udp_port *port, unsigned channel)
{
    static uint8_t channels[PL_MAX_CHANNELS];
    static unsigned count = 1;
    int fd = pl_udp_spare_socket(port, channel);
    if (fd < 0)
        return -1;
    set_buffers(fd, port->buffer_size);
    if (port->offload)
        join_on_receipt(fd);

    const struct pl_udp_peer_info *mine = &port->peers[pl_job.rank];
    union pl_socket_address here;
    socklen_t size = pl_socket_address(&here, &mine->address, mine->port);
    channels[count] = channel;
    if (!set_option(port->fd, SOL_SOCKET, SO_REUSEPORT, 1) ||
        !set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) || bind(fd, &here.any, size) != 0 ||
        !steer(fd, channels, count + 1)) {
        syscall(SYS_close, fd);
        return -1;
    }
    count++;
    return fd;
}

void pl_udp_describe(int fd)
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

    bool offload = pl_udp_option(PL_UDP_OFFLOAD);
    int trial = make_socket(AF_INET, SOCK_DGRAM);
    pl_print(fd, "receive buffer: %u KiB\n",
             set_buffers(trial, (int)pl_udp_option(PL_UDP_BUFFER)) / 1024);
    pl_print(fd, "segmentation offload: %s\n", offload && can_segment(trial) ? "yes" : "no");
    pl_print(fd, "receive offload: %s\n", offload && join_on_receipt(trial) ? "yes" : "no");
    close(trial);
}
