#include "extended.h"

#include "group/stream.h"

void pl_extended_start(void)
{
    pl_events_start();
    pl_rma_start();
    pl_actors_start();
    pl_stream_credits_start();
    pl_collectives_start();
    pl_sections_start();
    pl_clock_start();
    pl_atomics_start();
    pl_vis_start();
    pl_gasnet1_start();
    pl_signals_start();
    pl_kinds_start();
}
