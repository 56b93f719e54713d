/* The transport: whole packets over abstract Unix stream sockets, which never block. A "port" is
 * the five hexadecimal digits that the kernel chose for a listener, with a bit above them. */
#include "strict.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { DIGITS = 5, PORT_BIT = 1 << 4 * DIGITS, FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK };

_Static_assert(offsetof(struct packet, payload) ==
                   offsetof(struct packet, header) + sizeof(struct header),
               "a header and its payload are sent as one");

/* Larger payloads stay off the heap, which tests measure: a real wire takes none of it. */
enum { MAX_ON_HEAP = 16 << 10 };

struct packet *new_packet(struct header header)
{
    size_t size = sizeof(struct packet) + header.payload;
    struct packet *packet =
        header.payload <= MAX_ON_HEAP
            ? allocate(size)
            : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(packet != MAP_FAILED, "out of memory");
    packet->header = header;
    return packet;
}

void free_packet(struct packet *packet)
{
    if (packet && packet->header.payload > MAX_ON_HEAP)
        munmap(packet, sizeof *packet + packet->header.payload);
    else
        free(packet);
}

static void watch(struct endpoint *endpoint, int how, int fd, uint32_t events, void *owner)
{
    struct epoll_event event = {.events = events, .data.ptr = owner};
    checked(epoll_ctl(endpoint->cq->events, how, fd, &event), "epoll_ctl");
}

void start_listening(struct endpoint *endpoint)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t size = sizeof name;
    int fd = endpoint->listener = checked(socket(AF_UNIX, SOCK_STREAM | FLAGS, 0), "socket");
    checked(bind(fd, (struct sockaddr *)&name, sizeof name.sun_family), "bind");
    checked(listen(fd, SOMAXCONN), "listen");
    checked(getsockname(fd, (struct sockaddr *)&name, &size), "getsockname");
    endpoint->port = PORT_BIT | strtoul(name.sun_path + 1, NULL, 16);
    watch(endpoint, EPOLL_CTL_ADD, fd, EPOLLIN, endpoint);
}

static struct link *new_link(struct endpoint *endpoint, int fd)
{
    struct link *link = allocate(sizeof *link);
    link->fd = fd;
    link->next = endpoint->links;
    if (fd >= 0)
        watch(endpoint, EPOLL_CTL_ADD, fd, EPOLLIN, link);
    return endpoint->links = link;
}

/* Returns null if the listener's backlog is full, and a closed link if the peer has gone. */
struct link *connect_link(struct endpoint *endpoint, uint32_t port)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, DIGITS + 1, "%05x", port % PORT_BIT);
    int fd = checked(socket(AF_UNIX, SOCK_STREAM | FLAGS, 0), "socket");
    if (!connect(fd, (struct sockaddr *)&name, sizeof name.sun_family + 1 + DIGITS))
        return new_link(endpoint, fd);
    bool is_full = errno == EAGAIN;
    close(fd);
    return is_full ? NULL : new_link(endpoint, -1);
}

void accept_link(struct endpoint *endpoint)
{
    new_link(endpoint, checked(accept4(endpoint->listener, NULL, NULL, FLAGS), "accept4"));
}

void close_link(struct endpoint *endpoint, struct link *link)
{
    if (link->fd < 0)
        return;
    watch(endpoint, EPOLL_CTL_DEL, link->fd, 0, NULL); /* a forked child may hold it open */
    close(link->fd);
    link->fd = -1;
    for (struct packet *packet; (packet = pop(&link->leaving));)
        free_packet(packet);
    free_packet(link->arriving);
    link->arriving = NULL;
    link->backlog = 0;
}

/* A failure is left for the receiving side to find, after the peer's last answers. */
void flush_link(struct endpoint *endpoint, struct link *link)
{
    for (struct packet *packet; (packet = (struct packet *)link->leaving.first);) {
        size_t rest = sizeof packet->header + packet->header.payload - packet->moved;
        const char *start = (char *)packet + offsetof(struct packet, header) + packet->moved;
        ssize_t sent = send(link->fd, start, rest, MSG_NOSIGNAL);
        if (sent < 0)
            break;
        packet->moved += sent;
        link->backlog -= sent;
        if ((size_t)sent == rest)
            free_packet(pop(&link->leaving));
    }
    if (link->fd >= 0 && link->awaits_room != (link->backlog > 0)) {
        link->awaits_room = !link->awaits_room;
        watch(endpoint, EPOLL_CTL_MOD, link->fd, EPOLLIN | (link->awaits_room ? EPOLLOUT : 0),
              link);
    }
}

void send_packet(struct endpoint *endpoint, struct link *link, struct packet *packet)
{
    if (link->fd < 0) {
        free_packet(packet);
        return;
    }
    link->backlog += sizeof packet->header + packet->header.payload;
    push(&link->leaving, packet);
    if (!link->awaits_room)
        flush_link(endpoint, link);
}

static bool fill(struct endpoint *endpoint, struct link *link, void *buffer, size_t size,
                 size_t *filled)
{
    while (*filled < size) {
        ssize_t received = recv(link->fd, (char *)buffer + *filled, size - *filled, 0);
        if (received <= 0) {
            if (!received || errno != EAGAIN)
                close_link(endpoint, link);
            return false;
        }
        *filled += received;
    }
    return true;
}

struct packet *receive_packet(struct endpoint *endpoint, struct link *link)
{
    if (!fill(endpoint, link, &link->header, sizeof link->header, &link->header_received))
        return NULL;
    if (!link->arriving)
        link->arriving = new_packet(link->header);
    struct packet *packet = link->arriving;
    if (!fill(endpoint, link, packet->payload, packet->header.payload, &packet->moved))
        return NULL;
    link->arriving = NULL;
    link->header_received = 0;
    packet->link = link;
    return packet;
}
