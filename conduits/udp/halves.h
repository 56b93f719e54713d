/* What protocol.c, outbound.c and inbound.c ask of each other. */
#ifndef PL_UDP_HALVES_H
#define PL_UDP_HALVES_H

#include "protocol.h"

static inline void pl_udp_make_due(struct pl_udp *udp, struct pl_udp_peer *peer)
{
    if (peer->due)
        return;
    peer->due = true;
    peer->next_due = udp->due;
    udp->due = peer;
}

static inline void pl_udp_ack_soon(struct pl_udp *udp, struct pl_udp_peer *peer)
{
    peer->urgent = true;
    pl_udp_make_due(udp, peer);
}

/* Sets one of the peer's timers. */
static inline void pl_udp_set_timer(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t *timer,
                                    uint64_t when)
{
    *timer = when;
    udp->deadline = PL_MIN(udp->deadline, when);
    if (peer->timed)
        return;
    peer->timed = true;
    peer->next_timed = udp->timed;
    udp->timed = peer;
}

static inline void pl_udp_flush_later(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now)
{
    if (peer->flush_at == PL_NEVER)
        pl_udp_set_timer(udp, peer, &peer->flush_at, now + udp->config.ack_delay);
}

/* A sender stops using a loan after this long without news. Its lender waits twice as long. */
static inline uint64_t pl_udp_loan_term(const struct pl_udp *udp)
{
    return 50 * udp->config.ack_delay;
}

void pl_udp_outbound_init(struct pl_udp *udp, struct pl_udp_outbound *out);
void pl_udp_send(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now);
void pl_udp_send_ack(struct pl_udp *udp, struct pl_udp_peer *peer, unsigned flags, uint64_t now);
void pl_udp_probe(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now);

/* Learns from the peer's newest header. Returns false if it speaks of what was never sent. */
bool pl_udp_hear(struct pl_udp *udp, struct pl_udp_peer *peer, const struct pl_udp_header *header,
                 uint64_t now);

void pl_udp_inbound_init(struct pl_udp *udp, struct pl_udp_inbound *in);
void pl_udp_accept(struct pl_udp *udp, struct pl_udp_peer *peer, char *bytes, bool lasts,
                   uint64_t now);
void pl_udp_end_loan(struct pl_udp *udp, struct pl_udp_peer *peer);

/* A header that tells the peer where this rank stands, without the sending half's fields. */
struct pl_udp_header pl_udp_make_header(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now);

/* Appends the ranges to such a header. */
void pl_udp_list_ranges(const struct pl_udp_inbound *in, struct pl_udp_header *header,
                        struct pl_udp_range *ranges);

#endif
