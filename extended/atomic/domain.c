/* Making atomic domains, and choosing who does their operations. Every member reaches the same
 * choice from the same arguments, so no message is needed. */
#include "domain.h"

#include <stdlib.h>

#include "core.h"

#define WITH_FETCHING(ops) ((ops) | GEX_OP_TO_FETCHING(ops))

static const gex_DT_t integer_types = GEX_DT_I32 | GEX_DT_U32 | GEX_DT_I64 | GEX_DT_U64;

static void check_operations(gex_DT_t type, gex_OP_t ops)
{
    if (!(type & (integer_types | PLI_REAL_TYPES)) || type & (type - 1))
        pl_fatal(
            "gex_AD_Create: the type 0x%x is not one of GEX_DT_I32, U32, I64, U64, FLT and DBL",
            type);
    if (!ops || ops & ~(PLI_PLAIN_OPS | PLI_FETCHING_OPS))
        pl_fatal("gex_AD_Create: the operations 0x%x must be one or more built-in GEX_OP_ values",
                 ops);
    if (type & PLI_REAL_TYPES && ops & WITH_FETCHING(GEX_OP_AND | GEX_OP_OR | GEX_OP_XOR))
        pl_fatal("gex_AD_Create: the operations 0x%x include AND, OR or XOR, which need an integer "
                 "type",
                 ops);
}

#define SUMS WITH_FETCHING(GEX_OP_ADD | GEX_OP_SUB | GEX_OP_INC | GEX_OP_DEC)

static const gex_OP_t done_by[PL_ATOMIC_OPS] = {
    [PL_FETCH_ADD] = SUMS | GEX_OP_GET,       [PL_COMPARE_SWAP] = WITH_FETCHING(GEX_OP_CAS),
    [PL_SWAP] = WITH_FETCHING(GEX_OP_SET),    [PL_FETCH_AND] = WITH_FETCHING(GEX_OP_AND),
    [PL_FETCH_OR] = WITH_FETCHING(GEX_OP_OR), [PL_FETCH_XOR] = WITH_FETCHING(GEX_OP_XOR),
};

enum pl_atomic_op pl_network_op_for(gex_OP_t op)
{
    enum pl_atomic_op found = PL_FETCH_ADD;
    while (found < PL_ATOMIC_OPS && !(done_by[found] & op))
        found++;
    return found;
}

static gex_OP_t network_operations(gex_DT_t type)
{
    gex_OP_t ops = 0;
    for (unsigned op = 0; op < PL_ATOMIC_OPS; op++)
        if (pl_network_atomics(pli_word_size(type)) >> op & 1)
            ops |= done_by[op];
    return type & integer_types ? ops : ops & ~SUMS;
}

static bool spans_neighbourhoods(gex_TM_t tm)
{
    for (gex_Rank_t rank = 0; rank < pl_team_of(tm)->size; rank++) {
        pl_rank member = pl_locate(tm, rank, "gex_AD_Create").gex_rank;
        if (pl_job.nbrhd.of[member] != pl_job.nbrhd.of[pl_job.rank])
            return true;
    }
    return false;
}

void gex_AD_Create(gex_AD_t *ad_p, gex_TM_t tm, gex_DT_t type, gex_OP_t ops, gex_Flags_t flags)
{
    pl_check_may_block(__func__);
    pl_check_team(tm, __func__);
    if (!ad_p)
        pl_fatal("gex_AD_Create: the place for the new domain is null");
    check_operations(type, ops);

    struct pl_domain *domain = pl_malloc(sizeof *domain);
    *domain = (struct pl_domain){.tm = tm, .type = type, .ops = ops, .flags = flags};
    domain->by_network = !(ops & ~network_operations(type)) &&
                         !(flags & (GEX_FLAG_AD_FAVOR_MY_RANK | GEX_FLAG_AD_FAVOR_MY_NBRHD)) &&
                         spans_neighbourhoods(tm);
    if (!domain->by_network) {
        domain->inlined.direct_ops[__builtin_ctz(type)] = ops;
        domain->inlined.by_rank = *tm;
        domain->inlined.by_jobrank = pl_world.inlined;
    }
    *ad_p = &domain->inlined;
}

void gex_AD_Destroy(gex_AD_t ad)
{
    free(pl_domain_of(PL_VALID(ad)));
}

gex_Flags_t gex_AD_QueryFlags(gex_AD_t ad)
{
    return pl_domain_of(PL_VALID(ad))->flags;
}

gex_TM_t gex_AD_QueryTM(gex_AD_t ad)
{
    return pl_domain_of(PL_VALID(ad))->tm;
}

gex_DT_t gex_AD_QueryDT(gex_AD_t ad)
{
    return pl_domain_of(PL_VALID(ad))->type;
}

gex_OP_t gex_AD_QueryOps(gex_AD_t ad)
{
    return pl_domain_of(PL_VALID(ad))->ops;
}

void gex_AD_SetCData(gex_AD_t ad, const void *value)
{
    pl_domain_of(PL_VALID(ad))->cdata = value;
}

void *gex_AD_QueryCData(gex_AD_t ad)
{
    return (void *)pl_domain_of(PL_VALID(ad))->cdata;
}
