/* A model of a TCP sender that always has data: Cubic (RFC 9438), whose slow start ends when the
 * delay rises, as in Linux. It hears of each packet's fate after one round trip, and so never waits
 * for a time-out. */
#ifndef PL_UDP_TESTS_CUBIC_H
#define PL_UDP_TESTS_CUBIC_H

#include <stdbool.h>
#include <stdint.h>

/* Zeroed memory is a flow that has not begun. Windows are in packets. */
struct cubic {
    double window, reno_window, plateau;
    double seconds_to_plateau;
    uint32_t flying, slow_samples;
    uint64_t least_round_trip;
    uint64_t epoch; /* when slow start ended, or the window was last cut; 0 before that */
};

/* Whether another packet may leave, which then counts as under way. */
bool cubic_send(struct cubic *flow);

void cubic_acknowledged(struct cubic *flow, uint64_t sent_at, uint64_t now);
void cubic_lost(struct cubic *flow, uint64_t sent_at, uint64_t now);

#endif
