#include "am/link.h"

#include "job/fatal.h"
#include "job/job.h"
#include "library.h"

struct pl_link pl_links[2];
unsigned pl_link_count;
struct pl_peer *pl_peers;

static void open_link(struct pl_link *link, const struct pl_conduit *conduit, enum pl_lock_id lock)
{
    link->conduit = *conduit;
    link->lock = lock;
    conduit->open(&link->limits);
    if (link->limits.max_message < PL_LEAST_MAX_MESSAGE)
        pl_fatal_once("the %s conduit carries messages of %zu bytes, and must carry at least %d.",
                      pl_library.conduit_name, link->limits.max_message, PL_LEAST_MAX_MESSAGE);
}

void pl_links_start(void)
{
    open_link(pl_local_link, pl_library.shared_memory, PL_LOCAL_LOCK);
    if (pl_library.network)
        open_link(pl_network_link, pl_library.network, PL_NETWORK_LOCK);
    pl_link_count = pl_job.nbrhd.count > 1 ? 2 : 1;

    pl_peers = pl_calloc(pl_job.size, sizeof *pl_peers);
    for (pl_rank rank = 0; rank < pl_job.size; rank++) {
        bool neighbour = pl_job.nbrhd.of[rank] == pl_job.nbrhd.of[pl_job.rank];
        pl_peers[rank].link = neighbour ? pl_local_link : pl_network_link;
    }
}
