/* Every channel listens from the start, so a peer can connect and send before it is open. Until
 * then channel 0 watches its listener. Each connection carries one direction. */
#include "late.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_EVENTS = 16, MAX_PACKETS_AN_EVENT = 64 };

/* What an event's 64 bits hold above the descriptor. Higher values name a channel that is closed.
 */
enum { CONNECTION, LISTENER, CLOSED_CHANNEL };

static struct address {
    struct sockaddr_un name;
    socklen_t size;
} * addresses; /* by rank, then by channel */
static int listeners[PL_MAX_CHANNELS];

static int checked(int result, const char *what)
{
    if (result < 0)
        pl_fatal("the late conduit cannot %s: %s", what, strerror(errno));
    return result;
}

static int new_socket(void)
{
    return checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                   "make a socket");
}

void late_listen(void)
{
    struct address mine[PL_MAX_CHANNELS] = {0};
    for (unsigned i = 0; i < pl_channel_limit; i++) {
        struct sockaddr *name = (struct sockaddr *)&mine[i].name;
        name->sa_family = AF_UNIX;
        mine[i].size = sizeof mine[i].name;
        listeners[i] = new_socket();
        checked(bind(listeners[i], name, sizeof(sa_family_t)), "bind");
        checked(listen(listeners[i], SOMAXCONN), "listen");
        checked(getsockname(listeners[i], name, &mine[i].size), "learn its address");
    }
    addresses = pl_calloc((size_t)pl_job.size * pl_channel_limit, sizeof *addresses);
    pl_job_allgather(mine, pl_channel_limit * sizeof *mine, addresses);
}

static void watch(const struct pl_channel *channel, int fd, uint64_t role)
{
    struct epoll_event event = {.events = EPOLLIN | (role >= CLOSED_CHANNEL ? EPOLLONESHOT : 0),
                                .data.u64 = role << 32 | (uint32_t)fd};
    checked(epoll_ctl(channel->events, EPOLL_CTL_ADD, fd, &event), "watch a socket");
}

void late_open_sockets(struct pl_channel *channel)
{
    channel->events = checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll set");
    watch(channel, listeners[channel->index], LISTENER);
    for (unsigned i = 1; channel->index == 0 && i < pl_channel_limit; i++)
        watch(channel, listeners[i], CLOSED_CHANNEL + i);
}

/* The job is then ending, and says why. */
static bool peer_has_ended(void)
{
    return errno == EPIPE || errno == ECONNRESET || errno == ECONNREFUSED || errno == ENOTCONN;
}

static int connect_to(pl_rank peer, unsigned index)
{
    const struct address *address = &addresses[peer * pl_channel_limit + index];
    int fd = new_socket();
    if (connect(fd, (const struct sockaddr *)&address->name, address->size) && !peer_has_ended())
        checked(-1, "connect");
    return fd;
}

void late_wake(pl_rank peer)
{
    close(connect_to(peer, 0));
}

struct packet *late_packet(enum kind kind, size_t payload_size)
{
    struct packet *packet = pl_malloc(offsetof(struct packet, payload) + payload_size);
    packet->payload_size = payload_size;
    packet->header = (struct header){.job_key = pl_job.key, .sender = pl_job.rank, .kind = kind};
    return packet;
}

void late_post(struct pl_channel *channel, pl_rank peer, struct packet *packet)
{
    pl_queue_push(&channel->peers[peer].outbox, &packet->node);
    channel->unsent++;
}

void late_send_posted(struct pl_channel *channel)
{
    for (pl_rank rank = 0; channel->unsent && rank < pl_job.size; rank++) {
        struct peer *peer = &channel->peers[rank];
        for (struct packet *packet; (packet = PL_ENTRY(peer->outbox.first, struct packet, node));) {
            if (peer->socket < 0)
                peer->socket = connect_to(rank, channel->index);
            if (send(peer->socket, &packet->header, sizeof packet->header + packet->payload_size,
                     MSG_NOSIGNAL) < 0 &&
                !peer_has_ended()) {
                if (errno == EAGAIN)
                    break;
                checked(-1, "send");
            }
            pl_queue_pop(&peer->outbox);
            free(packet);
            channel->unsent--;
        }
    }
}

static void read_packets(struct pl_channel *channel, int fd,
                         void (*take)(struct pl_channel *, struct packet *))
{
    uint8_t bytes[sizeof(struct header) + MAX_PAYLOAD];
    for (int i = 0; i < MAX_PACKETS_AN_EVENT; i++) {
        ssize_t size = recv(fd, bytes, sizeof bytes, 0);
        if (size < 0 && errno == EAGAIN)
            return;
        if (size < (ssize_t)sizeof(struct header) ||
            memcmp(bytes, &pl_job.key, sizeof pl_job.key) != 0) {
            /* A forked child may hold the socket open, and so in the set. */
            checked(epoll_ctl(channel->events, EPOLL_CTL_DEL, fd, NULL), "drop a socket");
            close(fd);
            return;
        }
        struct packet *packet = late_packet(MESSAGE, (size_t)size - sizeof(struct header));
        memcpy(&packet->header, bytes, sizeof(struct header));
        memcpy(packet->payload, bytes + sizeof(struct header), packet->payload_size);
        take(channel, packet);
    }
}

void late_receive(struct pl_channel *channel, void (*take)(struct pl_channel *, struct packet *))
{
    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(channel->events, events, MAX_EVENTS, 0);
    for (int i = 0; i < count; i++) {
        int fd = (int)(uint32_t)events[i].data.u64;
        unsigned role = (unsigned)(events[i].data.u64 >> 32);
        if (role == CONNECTION)
            read_packets(channel, fd, take);
        else if (role == LISTENER)
            watch(channel, checked(accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK), "accept"),
                  CONNECTION);
        else
            pl_channel_wanted(role - CLOSED_CHANNEL);
    }
}
