/* A simulated job: ranks that run the real protocol over an unreliable network, in simulated time.
 * One seed decides everything. */
#ifndef PL_UDP_TESTS_WORLD_H
#define PL_UDP_TESTS_WORLD_H

#include "protocol.h"

struct scenario {
    pl_rank ranks;
    unsigned channels; /* each carries the whole load; one with nothing to send opens on demand */
    bool all_to_one;   /* otherwise all to all */
    uint32_t requests; /* from each sender to each of its receivers, on each channel */
    uint32_t packet_size, budget, first_sequence;
    bool bulk; /* every request fills a packet */

    /* Percentages. */
    unsigned replies;
    unsigned runs; /* of messages: a run follows it, as far as there is room */
    unsigned loss, bursts, duplication, reordering, garbage; /* of packets */
    unsigned full_socket;                                    /* of sends */
    unsigned astray;             /* of datagrams: read by another channel */
    unsigned socketless;         /* of further channels: they rely on channel 0's socket */
    unsigned computing, pausing; /* of a rank's turns */

    uint64_t latency;      /* one way */
    uint64_t longest_busy; /* a rank that computes is only tended, for up to this long */
    uint64_t packet_time;  /* on the link to a receiver, whose queue */
    uint32_t queue;        /* holds this many packets; 0 for no such link */
    uint64_t cut_at;       /* when the network fails for good; 0 for never */
    uint64_t time_limit;

    uint64_t starts_at, stops_at; /* the first request, and the last; 0 for no such limit */
    bool has_rival;               /* a TCP flow shares the link to rank 0, */
    uint64_t rival_starts_at;     /* from then until stops_at */
};

struct outcome {
    const char *failure; /* or null */
    uint64_t time;       /* until the last message was delivered */
    uint64_t messages, pieces, overflows, longest_wait;
    uint64_t contested, rivals;      /* packets delivered from the later start until stops_at */
    struct pl_udp_counters counters; /* of all ranks */
};

struct outcome simulate(const struct scenario *scenario, uint64_t seed);

/* SplitMix64. */
static inline uint64_t draw(uint64_t *state, uint64_t below)
{
    uint64_t x = *state += UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return below ? (x ^ x >> 31) % below : 0;
}

/* By the protocol, through memory.c. */
extern size_t bytes_ever_allocated;

#endif
