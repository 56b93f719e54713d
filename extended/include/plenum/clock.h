/* Wall-clock time in seconds: this rank's own, and the job's. docs/clocks.md has an example. */
#ifndef PLENUM_CLOCK_H
#define PLENUM_CLOCK_H

#include <plenum/base.h>

PLI_BEGIN_C

/* The ticks of gasnett_ticks_now as seconds since a fixed moment, and their resolution. Any thread
 * may call these, also before the job has started. */
double plenum_wtime(void);
double plenum_wtick(void);

/* Collective over the job, from one thread of each rank: sets the global clock, which follows rank
 * 0's plenum_wtime. It watches the clocks drift for that many seconds, serving messages meanwhile.
 * With 0 it takes the drift since the previous call, if there was one. Returns this rank's error
 * bound, as plenum_clock_query would. */
double plenum_clock_sync(double seconds);

/* Whether plenum_clock_sync has been called. The two calls below need that. */
int plenum_clock_is_global(void);

/* Never runs backward on a rank: if a new synchronisation finds it ahead, it stands still until it
 * is right. Any thread or handler may call it. */
double plenum_global_time(void);

typedef struct {
    double offset;      /* how far this rank's plenum_wtime is ahead of rank 0's, now */
    double drift;       /* how fast that grows: 1e-6 is 1 ppm */
    double error;       /* plenum_global_time is now at most this far from rank 0's plenum_wtime */
    double drift_error; /* the same for the drift, and so the rate at which the error grows */
    double round_trip;  /* the best of each step from here to rank 0, summed; 0 on a shared clock */
} plenum_clock_info_t;

plenum_clock_info_t plenum_clock_query(void);

PLI_END_C

#endif
