#include "launch/placement.h"

#include <strings.h>

#include "job/job.h"
#include "launch/words.h"

void pl_merge_repeats(struct pl_hosts *hosts, pl_rank max)
{
    pl_rank kept = 0;
    for (pl_rank i = 0; i < hosts->count; i++) {
        struct pl_host host = hosts->list[i];
        /* Backwards, since a batch system's repeats stand together. */
        pl_rank after = kept;
        while (after && strcasecmp(hosts->list[after - 1].name, host.name) != 0)
            after--;
        if (!after) {
            if (kept < max)
                hosts->list[kept++] = host;
            continue;
        }
        struct pl_host *first = &hosts->list[after - 1];
        if (first->slots || host.slots) {
            pl_rank earlier = first->slots ? first->slots : first->mentions;
            first->slots = PL_MIN(earlier + PL_MAX(host.slots, 1), PL_MAX_RANKS);
        }
        first->mentions++;
    }
    hosts->count = kept;
}

/* Deals ranks in turn to the hosts that have room, and returns how many are left. */
static pl_rank deal(struct pl_hosts *hosts, pl_rank left, bool beyond_counts)
{
    for (pl_rank before = 0; left && left != before;) {
        before = left;
        for (struct pl_host *host = hosts->list; left && host < hosts->list + hosts->count; host++)
            if (beyond_counts || !host->slots || host->ranks < host->slots) {
                host->ranks++;
                left--;
            }
    }
    return left;
}

pl_rank pl_place_ranks(struct pl_hosts *hosts, pl_rank size, bool spread)
{
    pl_rank left = size;
    for (pl_rank i = 0; !spread && i < hosts->count; i++) {
        struct pl_host *host = &hosts->list[i];
        pl_rank sharing = hosts->count - i;
        host->ranks = host->slots ? PL_MIN(host->slots, left) : (left + sharing - 1) / sharing;
        left -= host->ranks;
    }
    pl_rank excess = deal(hosts, left, false);
    deal(hosts, excess, true);
    while (hosts->count && !hosts->list[hosts->count - 1].ranks)
        hosts->count--;
    return excess;
}

const char *pl_host_of_each_rank(const struct pl_hosts *hosts)
{
    struct pl_words names = {0};
    for (const struct pl_host *host = hosts->list; host < hosts->list + hosts->count; host++)
        for (pl_rank rank = 0; rank < host->ranks; rank++)
            pl_add_word(&names, host->alias ? host->alias : host->name);
    return pl_join(&names, ",");
}
