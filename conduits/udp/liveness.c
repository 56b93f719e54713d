#include "liveness.h"

#include "job/fatal.h"
#include "job/job.h"
#include "net/door.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void close_inquiry(struct pl_udp_inquiry *inquiry)
{
    if (inquiry->fd >= 0)
        close(inquiry->fd);
    inquiry->open = false;
}

void pl_udp_show_life(struct pl_udp_liveness *liveness, uint64_t (*waited_for)(pl_rank peer))
{
    for (pl_rank i = 0; i < pl_job.size; i++) {
        int fd = accept4(liveness->socket->listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0)
            break;
        close(fd);
    }
    for (size_t i = 0; i < PL_UDP_MOST_INQUIRIES; i++) {
        struct pl_udp_inquiry *inquiry = &liveness->inquiries[i];
        if (inquiry->open && waited_for(inquiry->peer) < inquiry->waited)
            close_inquiry(inquiry);
    }
}

static void open_inquiry(const struct pl_udp_liveness *liveness, struct pl_udp_inquiry *inquiry,
                         pl_rank peer, uint64_t waited)
{
    const struct pl_udp_card *cards = liveness->socket->cards;
    union pl_socket_address here, there;
    socklen_t size = pl_socket_address(&here, &cards[pl_job.rank].address, 0);
    pl_socket_address(&there, &cards[peer].address, cards[peer].tcp_port);
    int fd = socket(here.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *inquiry = (struct pl_udp_inquiry){
        .open = true, .peer = peer, .fd = fd, .verdict_at = waited + liveness->timeout / 2};
    if (fd >= 0)
        pl_keep_alive(fd, liveness->timeout); /* notices the end of a stopped peer's host */
    if (fd < 0 || bind(fd, &here.any, size) != 0 ||
        (connect(fd, &there.any, size) != 0 && errno != EINPROGRESS))
        inquiry->error = errno;
}

/* Returns whether the connection stands, and has not been closed. */
static bool look_at(struct pl_udp_inquiry *inquiry)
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

static _Noreturn void give_up(const struct pl_udp_socket *sock,
                              const struct pl_udp_inquiry *inquiry)
{
    const struct pl_udp_card *card = &sock->cards[inquiry->peer];
    char there[INET6_ADDRSTRLEN], here[INET6_ADDRSTRLEN], what[512];
    snprintf(what, sizeof what,
             "udp: rank %u cannot reach rank %u on %s: for %.1f s nothing sent from %s (%s) to %s "
             "port %u has been acknowledged%s%s",
             pl_job.rank, inquiry->peer, pl_job_host_name(inquiry->peer),
             (double)inquiry->waited / PL_SECOND,
             pl_address_text(&sock->cards[pl_job.rank].address, here), sock->interface.name,
             pl_address_text(&card->address, there), card->port,
             sock->error ? "; a send failed: " : "", sock->error ? strerror(sock->error) : "");
    if (inquiry->running)
        pl_fatal("%s. That rank runs and answers over TCP, so the network drops UDP, or large "
                 "packets. Open the ports of PLENUM_UDP_PORTS in the firewall, or lower "
                 "PLENUM_UDP_MTU from %u.",
                 what, sock->cards[pl_job.rank].mtu);
    pl_fatal("%s. TCP port %u does not answer either (%s). Check the host and its link, choose "
             "another network with GASNET_WORKERIP, open the ports of PLENUM_UDP_PORTS in the "
             "firewall, or raise PLENUM_UDP_TIMEOUT.",
             what, card->tcp_port, strerror(inquiry->error ? inquiry->error : ETIMEDOUT));
}

/* Returns the inquiry about the peer, or a free one, or null. */
static struct pl_udp_inquiry *find(struct pl_udp_liveness *liveness, pl_rank peer)
{
    struct pl_udp_inquiry *unused = NULL;
    for (size_t i = 0; i < PL_UDP_MOST_INQUIRIES; i++) {
        struct pl_udp_inquiry *inquiry = &liveness->inquiries[i];
        if (!inquiry->open)
            unused = inquiry;
        else if (inquiry->peer == peer)
            return inquiry;
    }
    return unused;
}

void pl_udp_unanswered(struct pl_udp_liveness *liveness, pl_rank peer, uint64_t waited)
{
    if (liveness->timeout == 0 || waited < liveness->timeout / 2)
        return;
    struct pl_udp_inquiry *inquiry = find(liveness, peer);
    if (!inquiry)
        return;
    if (!inquiry->open)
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
