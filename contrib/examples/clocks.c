/* Times a barrier on the global clock: from the last rank's entry to each rank's exit.
 *
 *   cc clocks.c $(pkg-config --cflags --libs gasnet-udp-seq) && plenum-run -n 4 ./a.out */
#include <plenum.h>

#include <gasnet_coll.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    double started = plenum_wtime();
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t team;
    gex_Client_Init(&client, &endpoint, &team, "CLOCKS", &argc, &argv, 0);
    double start_up = plenum_wtime() - started;

    plenum_clock_sync(0.1);
    double entered = plenum_global_time();
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    double left = plenum_global_time();

    double mine[] = {entered, plenum_clock_query().error}, most[2];
    gex_Event_Wait(gex_Coll_ReduceToAllNB(team, most, mine, GEX_DT_DBL, sizeof(double), 2,
                                          GEX_OP_MAX, NULL, NULL, 0));
    double delay = left - most[0], error = mine[1] + most[1];
    printf("rank %u: started in %.1f ms, and left the barrier after %.1f +/- %.1f us\n",
           gex_TM_QueryRank(team), start_up * 1e3, delay * 1e6, error * 1e6);

    /* No rank can leave before the last has entered. */
    if (delay < -error)
        gasnet_exit(1);
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    gasnet_exit(0);
}
