/* Where gasnett_ticks_now gets its ticks, for the clocks that are built on it. */
#ifndef PL_TICKS_H
#define PL_TICKS_H

#include "util/base.h"

struct pl_ticks {
    bool from_counter;       /* the processor's; otherwise nanoseconds of CLOCK_MONOTONIC_RAW */
    double seconds_per_tick; /* measured by each process, so two may differ by a few ppm */
    uint64_t step;           /* every difference between two readings is a multiple of this */
};

/* The first call of any tick function chooses the source and calibrates it. */
const struct pl_ticks *pl_ticks(void);

/* As gasnett_ticks_now, but the processor cannot move the reading past the code around it. */
uint64_t pl_ticks_in_order(void);

#endif
