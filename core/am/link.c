#include "am/link.h"

#include "am/worker.h"

void pli_query_link(struct pl_link_info *link)
{
    if (pl_transport_count <= PL_NETWORK) {
        *link = (struct pl_link_info){.name = "shared memory"};
        return;
    }
    *link = (struct pl_link_info){0};
    if (pl_transports[PL_NETWORK].conduit->link)
        pl_transports[PL_NETWORK].conduit->link(link);
}
