/* AMUDP's names for the SPMD calls of amx.h. */
#ifndef PLENUM_AMUDP_SPMD_H
#define PLENUM_AMUDP_SPMD_H

#include <amudp.h>

#define AMUDP_SPMDAllGather AMX_SPMDAllGather
#define AMUDP_SPMDBarrier AMX_SPMDBarrier
#define AMUDP_SPMDExit AMX_SPMDExit
#define AMUDP_SPMDIsWorker AMX_SPMDIsWorker
#define AMUDP_SPMDMyProc AMX_SPMDMyProc
#define AMUDP_SPMDNumProcs AMX_SPMDNumProcs
#define AMUDP_SPMDSetExitCallback AMX_SPMDSetExitCallback
#define AMUDP_SPMDgetenvMaster AMX_SPMDgetenvMaster
#define AMUDP_SPMDkillmyprocess AMX_SPMDkillmyprocess

/* Every process is a worker that a launcher has started, so the count and the spawner go unused. */
#define AMUDP_SPMDStartup(argc, argv, processes, depth, spawn_function, job_id, bundle, endpoint) \
    AMX_SPMDStartup(argc, argv, depth, job_id, bundle, endpoint)

#endif
