/* Lets plenum-fabric ask the conduit for its link. It is no part of the installed interface. */
#ifndef PL_LINK_H
#define PL_LINK_H

#include "conduit.h"

/* After gex_Client_Init. The name stays empty if the conduit does not tell. */
void pli_query_link(struct pl_link_info *link);

#endif
