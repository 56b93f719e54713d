/* Telling a team's members which segments some endpoints have, or no longer have. */
#include <stdlib.h>

#include "coll/engine.h"
#include "util/sparse.h"

struct entry {
    gex_EP_Location_t owner;
    struct pl_remote_segment segment; /* empty to withdraw one */
    enum pl_memory memory;
};

int gex_EP_PublishBoundSegment(gex_TM_t tm, gex_EP_t *endpoints, size_t count, gex_Flags_t flags)
{
    (void)flags;
    pl_check_may_block(__func__);
    gex_Rank_t size = pl_check_team(tm, __func__)->size;
    for (size_t i = 0; i < count; i++)
        if (!endpoints || !endpoints[i])
            return pl_error(GASNET_ERR_BAD_ARG, "%s: endpoint %zu is null.", __func__, i);

    size_t max = 1, *counts = pl_team_all_gather(tm, &count, sizeof count, __func__);
    for (gex_Rank_t rank = 0; rank < size; rank++)
        max = PL_MAX(max, counts[rank]);

    struct entry *mine = pl_calloc(max, sizeof *mine);
    for (size_t i = 0; i < count; i++) {
        mine[i].owner.gex_rank = pl_job.rank;
        mine[i].owner.gex_ep_index = endpoints[i]->index;
        mine[i].segment = pl_segment_at(mine[i].owner);
        mine[i].memory = pl_memory_at(mine[i].owner);
    }
    struct entry *all = pl_team_all_gather(tm, mine, max * sizeof *mine, __func__);
    for (gex_Rank_t rank = 0; rank < size; rank++)
        for (const struct entry *entry = all + rank * max; counts[rank]--; entry++)
            if (entry->owner.gex_rank != pl_job.rank)
                pl_segment_learn(entry->owner, entry->segment, entry->memory);
    pl_sparse_free(all, size * max * sizeof *all);
    free(mine);
    pl_sparse_free(counts, size * sizeof *counts);

    /* Once a member returns, any other may have to reply into its new segment. */
    pl_synchronize(tm, PL_BARRIER, __func__);
    return GASNET_OK;
}
