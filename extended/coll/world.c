/* The teams of the whole job: the client's first, and one for the library's own all-gather. */
#include <string.h>

#include "coll/engine.h"
#include "coll/pool.h"
#include "extended.h"

/* Apart from the client's, so that the order of its collectives is its own affair. */
static struct pl_team library_team;

static bool any_host_is_oversubscribed(void)
{
    if (pl_job.host.count == 1)
        return pl_job.oversubscribed;
    uint64_t any = pl_job.oversubscribed;
    pl_job_max(&any, 1);
    return any;
}

void pl_collectives_start(void)
{
    pl_engine_start();
    pl_board_pool_start();
    bool oversubscribed = any_host_is_oversubscribed();
    pl_collectives_open(&pl_world, PL_WORLD_ID, oversubscribed);
    struct pl_collectives *world = pl_collectives_of(&pl_world);
    if (!pl_reference_only)
        pl_collectives_use_boards(world, pl_boards_of(world, PL_WORLD_ID), pl_board_staging(0), 0);

    library_team = (struct pl_team){.rank = pl_job.rank, .size = pl_job.size, .stride = 1};
    pl_collectives_open(&library_team, PL_LIBRARY_TEAM_ID, oversubscribed);
}

gex_TM_t pli_first_team(void)
{
    return &pl_world.inlined;
}

/* It begins with a barrier, whose messages take the same paths whatever the size. So ranks that
 * give different sizes get an error, where their different algorithms might wait for ever. */
void pl_all_gather(const void *mine, size_t size, void *all, const char *call)
{
    struct pl_collective gather;
    pl_collective_prepare(&gather, size ? PL_ALL_GATHER : PL_BARRIER, &library_team.inlined, call);
    if (size) {
        gather.dst = all;
        gather.src = memmove(gather.dst + pl_job.rank * size, mine, size);
        gather.size = size;
        gather.barrier_before = true;
    }
    pl_collective_run(&gather);
}
