/* An atomic domain. */
#ifndef PL_DOMAIN_H
#define PL_DOMAIN_H

#include <gasnet_ratomic.h>

#include "core.h"

struct pl_domain {
    struct pli_domain inlined;
    gex_TM_t tm;
    gex_DT_t type;
    gex_OP_t ops;
    gex_Flags_t flags;
    const void *cdata;
    /* The network's atomics need not be coherent with a CPU's, so a domain uses them for every
     * target, this rank included, or for none. */
    bool by_network;
};

/* The network's operation that does this one in a single step, or PL_ATOMIC_OPS. */
enum pl_atomic_op pl_network_op_for(gex_OP_t op);

static inline struct pl_domain *pl_domain_of(gex_AD_t ad)
{
    return (struct pl_domain *)ad;
}

#endif
