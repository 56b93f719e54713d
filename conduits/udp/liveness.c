#include "liveness.h"

#include "net/door.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_INQUIRIES = 16 };

struct inquiry {
    struct pl_udp_liveness *owner; /* null if it is not open */
    bool stopped, running;         /* what the peer has been found to be */
    pl_rank peer;
    int fd, error;
    uint64_t verdict_at, waited; /* in time waited for the peer */
};

/* Under a try-lock: a channel that finds it taken comes back at its next probe or check. */
static struct inquiry inquiries[MAX_INQUIRIES];
static atomic_flag inquiries_in_use = ATOMIC_FLAG_INIT;

static void answer_inquiries(const struct pl_udp_port *port)
{
    for (pl_rank i = 0; i < pl_job.size; i++) {
        int fd = accept4(port->listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0)
            break;
        close(fd);
    }
}

static void close_inquiry(struct inquiry *inquiry)
{
    if (inquiry->fd >= 0)
        close(inquiry->fd);
    inquiry->owner->inquiries--;
    inquiry->owner = NULL;
}

/* Cancellation is off here and below, since the caller holds core's lock. */
void pl_udp_check_liveness(struct pl_udp_liveness *liveness)
{
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    if (liveness->socket->channel == 0)
        answer_inquiries(liveness->socket->port);
    if (liveness->inquiries > 0 && !atomic_flag_test_and_set(&inquiries_in_use)) {
        for (struct inquiry *it = inquiries; it < inquiries + MAX_INQUIRIES; it++)
            if (it->owner == liveness && liveness->udp->peers[it->peer]->out.waited < it->waited)
                close_inquiry(it);
        atomic_flag_clear(&inquiries_in_use);
    }
    pthread_setcancelstate(cancellation, &cancellation);
}

static void open_inquiry(struct pl_udp_liveness *liveness, struct inquiry *inquiry, pl_rank peer,
                         uint64_t waited)
{
    const struct pl_udp_peer_info *peers = liveness->socket->port->peers;
    union pl_socket_address here, there;
    socklen_t size = pl_socket_address(&here, &peers[pl_job.rank].address, 0);
    pl_socket_address(&there, &peers[peer].address, peers[peer].tcp_port);
    int fd = socket(here.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *inquiry = (struct inquiry){
        .owner = liveness, .peer = peer, .fd = fd, .verdict_at = waited + liveness->timeout / 2};
    liveness->inquiries++;
    if (fd >= 0)
        pl_keep_alive(fd, liveness->timeout); /* notices the end of a stopped peer's host */
    if (fd < 0 || bind(fd, &here.any, size) != 0 ||
        (connect(fd, &there.any, size) != 0 && errno != EINPROGRESS))
        inquiry->error = errno;
}

/* Returns whether the connection stands, and has not been closed. */
static bool look_at(struct inquiry *inquiry)
{
    struct pollfd state = {inquiry->fd, POLLOUT | POLLRDHUP, 0};
    if (inquiry->error || inquiry->running || poll(&state, 1, 0) <= 0)
        return false;
    if (state.revents & POLLERR)
        getsockopt(inquiry->fd, SOL_SOCKET, SO_ERROR, &inquiry->error, &(socklen_t){sizeof(int)});
    else
        inquiry->running = state.revents & POLLRDHUP;
    return state.revents == POLLOUT;
}

static _Noreturn void give_up(const struct pl_udp_socket *sock, const struct inquiry *inquiry)
{
    const struct pl_udp_peer_info *info = &sock->port->peers[inquiry->peer];
    char there[INET6_ADDRSTRLEN], here[INET6_ADDRSTRLEN], what[512];
    snprintf(what, sizeof what,
             "udp: rank %u cannot reach rank %u on %s: for %.1f s nothing sent from %s (%s) to %s "
             "port %u has been acknowledged%s%s",
             pl_job.rank, inquiry->peer, pl_job_host_name(inquiry->peer),
             (double)inquiry->waited / PL_SECOND,
             pl_address_text(&sock->port->peers[pl_job.rank].address, here),
             sock->port->interface.name, pl_address_text(&info->address, there), info->port,
             sock->error ? "; a send failed: " : "", sock->error ? strerror(sock->error) : "");
    if (inquiry->running)
        pl_fatal("%s. That rank runs and answers over TCP, so the network drops UDP, or large "
                 "packets. Open the ports of PLENUM_UDP_PORTS in the firewall, or lower "
                 "PLENUM_UDP_MTU from %u.",
                 what, sock->port->peers[pl_job.rank].mtu);
    pl_fatal("%s. TCP port %u does not answer either (%s). Check the host and its link, choose "
             "another network with GASNET_WORKERIP, open the ports of PLENUM_UDP_PORTS in the "
             "firewall, or raise PLENUM_UDP_TIMEOUT.",
             what, info->tcp_port, strerror(inquiry->error ? inquiry->error : ETIMEDOUT));
}

/* Returns the inquiry about the peer, or a free one, or null. */
static struct inquiry *find(pl_rank peer)
{
    struct inquiry *unused = NULL;
    for (size_t i = 0; i < MAX_INQUIRIES; i++) {
        struct inquiry *inquiry = &inquiries[i];
        if (!inquiry->owner)
            unused = inquiry;
        else if (inquiry->peer == peer)
            return inquiry;
    }
    return unused;
}

static void inquire(struct pl_udp_liveness *liveness, pl_rank peer, uint64_t waited)
{
    struct inquiry *inquiry = find(peer);
    if (!inquiry || (inquiry->owner && inquiry->owner != liveness))
        return;
    if (!inquiry->owner)
        open_inquiry(liveness, inquiry, peer, waited);
    inquiry->waited = waited;

    bool was_running = inquiry->running, stands = look_at(inquiry);
    /* A peer that has only just been continued needs time to work through its socket. */
    if (inquiry->running && !was_running)
        inquiry->verdict_at = PL_MAX(inquiry->verdict_at, waited + liveness->timeout / 4);
    if (waited < inquiry->verdict_at)
        return;
    if (!stands)
        give_up(liveness->socket, inquiry);
    if (!inquiry->stopped)
        pl_warn("udp: rank %u on %s seems to be stopped, as by a debugger. Waiting for it.", peer,
                pl_job_host_name(peer));
    inquiry->stopped = true;
}

void pl_udp_unanswered(struct pl_udp_liveness *liveness, pl_rank peer, uint64_t waited)
{
    if (liveness->timeout == 0 || waited < liveness->timeout / 2 ||
        atomic_flag_test_and_set(&inquiries_in_use))
        return;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    inquire(liveness, peer, waited);
    atomic_flag_clear(&inquiries_in_use);
    pthread_setcancelstate(cancellation, &cancellation);
}
