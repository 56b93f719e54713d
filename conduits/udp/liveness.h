/* Tells a stopped peer from an unreachable one.
 *
 * A peer that merely computes is not silent: its caretaker answers. To a silent one, a rank opens a
 * TCP connection, which carries no data. A kernel completes it even for a stopped process, and a
 * process that runs closes it. */
#ifndef PL_UDP_LIVENESS_H
#define PL_UDP_LIVENESS_H

#include "socket.h"

enum { PL_UDP_MOST_INQUIRIES = 16 };

struct pl_udp_inquiry {
    bool open;
    bool stopped, running; /* what the peer has been found to be */
    pl_rank peer;
    int fd, error;
    uint64_t verdict_at, waited; /* in time waited for the peer */
};

struct pl_udp_liveness {
    const struct pl_udp_socket *socket;
    uint64_t timeout; /* 0 for none */
    struct pl_udp_inquiry inquiries[PL_UDP_MOST_INQUIRIES];
};

/* Called at each probe of a peer. Ends the job if the peer cannot be reached. */
void pl_udp_unanswered(struct pl_udp_liveness *liveness, pl_rank peer, uint64_t waited);

/* Answers the inquiries of others, and drops its own about peers that have answered since. */
void pl_udp_show_life(struct pl_udp_liveness *liveness, uint64_t (*waited_for)(pl_rank peer));

#endif
