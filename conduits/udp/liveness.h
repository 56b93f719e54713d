/* Tells a stopped peer from an unreachable one.
 *
 * A peer that merely computes is not silent: its progress thread answers. To a silent one, a rank
 * opens a TCP connection, which carries no data. A kernel completes it even for a stopped process,
 * and a process that runs closes it. The first channel to miss a peer inquires for all. */
#ifndef PL_UDP_LIVENESS_H
#define PL_UDP_LIVENESS_H

#include "socket.h"

/* A channel's part. */
struct pl_udp_liveness {
    const struct pl_udp_socket *socket;
    const struct pl_udp *udp;
    uint64_t timeout;   /* 0 for none */
    unsigned inquiries; /* how many it has open */
};

/* Called at each probe of a peer. Ends the job if the peer cannot be reached. */
void pl_udp_unanswered(struct pl_udp_liveness *liveness, pl_rank peer, uint64_t waited);

/* Drops the channel's inquiries about peers that have answered since. Channel 0 also answers the
 * inquiries of other ranks. */
void pl_udp_check_liveness(struct pl_udp_liveness *liveness);

#endif
