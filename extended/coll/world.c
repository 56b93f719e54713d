/* The teams of the whole job: the client's first, and one for the library's own all-gather. */
#include <stdlib.h>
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
    bool *all = pl_calloc(pl_job.size, sizeof *all);
    pl_job_allgather(&pl_job.oversubscribed, sizeof *all, all);
    bool any = memchr(all, true, pl_job.size) != NULL;
    free(all);
    return any;
}

void pl_collectives_start(void)
{
    pl_engine_start();
    pl_board_pool_start();
    bool oversubscribed = any_host_is_oversubscribed();
    struct pl_board_info *boards = pl_calloc(pl_job.size, sizeof *boards);
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        boards[rank] = (struct pl_board_info){!pl_reference_only, pl_board_of(rank, 0), 0};
    pl_collectives_open(&pl_world, PL_WORLD_ID, boards, pl_board_staging(0), oversubscribed);
    free(boards);

    library_team = (struct pl_team){.rank = pl_job.rank, .size = pl_job.size};
    pl_collectives_open(&library_team, PL_LIBRARY_TEAM_ID, NULL, 0, oversubscribed);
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
