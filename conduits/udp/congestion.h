/* How many packets may be under way to one peer. docs/udp-wire-format.md gives the rules.
 *
 * Losses govern the window as they do TCP Cubic's. That alone shares a deep queue badly, since
 * whoever fills it first keeps it for many seconds. So there a sender also measures its share of
 * the link, and steers towards half. */
#ifndef PL_UDP_CONGESTION_H
#define PL_UDP_CONGESTION_H

#include <stdbool.h>
#include <stdint.h>

enum pl_udp_growth {
    PL_UDP_DOUBLING, /* slow start */
    PL_UDP_BRISK,    /* no loss has come with a queue, or the last one did not */
    PL_UDP_CUBIC,
};

/* The rounds of one measurement of the share. Each hears how long the one before it took. */
enum pl_udp_stage { PL_UDP_SETTLING, PL_UDP_STEADY, PL_UDP_DIPPING, PL_UDP_RETURNING };

/* Windows are in packets, and times in microseconds. It is packed, since every peer has one. */
struct pl_udp_congestion {
    uint16_t window;
    uint16_t goal;     /* the window grows up to this, by one for each packet that arrives */
    uint16_t withheld; /* from the window, while it dips */
    uint16_t undo_window;

    /* A round lasts until the peer has seen the first packet that left in it. */
    uint32_t round_end; /* that packet's serial */
    uint16_t most_flying, samples;
    uint32_t quickest, sample_sum;

    /* Cubic's curve, which begins anew at each cut. */
    uint16_t origin, plateau;
    uint32_t creep; /* the growth that matches Reno, in thousandths of a packet */
    uint32_t age;   /* counts only the rounds in which the window was used */

    uint32_t least, peak;  /* of all round trips, and of the rounds' means */
    uint32_t steady;       /* the mean before the dip */
    uint16_t noise;        /* what the hosts alone may add to a round trip */
    uint16_t share;        /* of the link, in thousandths; 0 until measured */
    uint8_t claims;        /* how many more losses it may cause in reaching for half */
    uint8_t queued_rounds; /* a bit for each recent round that showed a queue */
    enum pl_udp_growth growth : 8;
    enum pl_udp_stage stage : 8;
};

void pl_udp_congestion_init(struct pl_udp_congestion *path, uint32_t serial, uint16_t noise);

/* What one header has told. */
struct pl_udp_news {
    uint32_t arrived, flying; /* packets: newly acknowledged, and in the network until then */
    uint32_t seen;
    uint32_t round_trip; /* of that serial, and at most a second; or 0 */
};

/* "serial" is the next to be sent. */
void pl_udp_congestion_arrived(struct pl_udp_congestion *path, const struct pl_udp_news *news,
                               uint32_t serial);

/* Call it once for all the losses of a window. */
void pl_udp_congestion_lost(struct pl_udp_congestion *path, uint32_t serial);

/* A packet that counted as lost had only been overtaken. */
void pl_udp_congestion_undo(struct pl_udp_congestion *path);

#endif
