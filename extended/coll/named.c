/* GASNet-1's barriers, which compare names.
 *
 * A name travels as its 32 bits beside their complement, and the barrier ORs them all together.
 * Nothing but zeros means that all were anonymous. A bit that is set in both halves means that two
 * names differed. */
#include <gasnet_coll.h>

#include "coll/engine.h"

enum { NAMELESS = GASNET_BARRIERFLAG_ANONYMOUS | GASNET_BARRIERFLAG_UNNAMED };

static uint64_t encode(int id, int flags)
{
    if (flags & GASNET_BARRIERFLAG_MISMATCH)
        return UINT64_MAX;
    return flags & NAMELESS ? 0 : (uint64_t) ~(uint32_t)id << 32 | (uint32_t)id;
}

static struct pl_named_barrier *prepare(struct pl_collective *barrier, gex_TM_t tm, int id,
                                        int flags, const char *call)
{
    pl_collective_prepare(barrier, PL_NAMED_BARRIER, tm, call);
    struct pl_named_barrier *named = &barrier->team->named;
    if (named->notified)
        pl_fatal("%s: the previous barrier has been notified but not waited for. Complete it first "
                 "with gasnet_barrier_wait or gasnet_barrier_try.",
                 call);
    named->name = encode(id, flags);
    barrier->src = barrier->dst = (char *)&named->name;
    barrier->size = sizeof named->name;
    pl_operator_set(&barrier->op, GEX_DT_U64, sizeof named->name, GEX_OP_OR, NULL, NULL, call);
    return named;
}

/* A wait without a name matches any, and so does a barrier in which nobody gave one. */
static int conclude(struct pl_named_barrier *named, int id, int flags)
{
    named->notified = false;
    named->last_result = named->name;
    uint64_t all = named->name | encode(id, flags);
    return all & all >> 32 ? GASNET_ERR_BARRIER_MISMATCH : GASNET_OK;
}

static struct pl_named_barrier *notified(gex_TM_t tm, const char *call)
{
    pl_check_may_block(call);
    struct pl_named_barrier *named = &pl_collectives_of(pl_check_team(tm, call))->named;
    if (!named->notified)
        pl_fatal(
            "%s: no barrier is under way. Call gasnet_barrier_notify first, once for each wait.",
            call);
    return named;
}

void gasnet_coll_barrier_notify(gex_TM_t team, int id, int flags)
{
    struct pl_collective barrier;
    struct pl_named_barrier *named = prepare(&barrier, team, id, flags, "gasnet_barrier_notify");
    named->notified = true;
    named->event = pl_collective_start(&barrier);
}

int gasnet_coll_barrier_wait(gex_TM_t team, int id, int flags)
{
    struct pl_named_barrier *named = notified(team, "gasnet_barrier_wait");
    gex_Event_Wait(named->event);
    return conclude(named, id, flags);
}

int gasnet_coll_barrier_try(gex_TM_t team, int id, int flags)
{
    struct pl_named_barrier *named = notified(team, "gasnet_barrier_try");
    gasnet_AMPoll();
    if (gex_Event_Test(named->event) != GASNET_OK)
        return GASNET_ERR_NOT_READY;
    return conclude(named, id, flags);
}

int gasnet_coll_barrier(gex_TM_t team, int id, int flags)
{
    struct pl_collective barrier;
    struct pl_named_barrier *named = prepare(&barrier, team, id, flags, "gasnet_barrier");
    pl_collective_run(&barrier);
    return conclude(named, id, flags);
}

int gasnet_coll_barrier_result(gex_TM_t team, int *id)
{
    const char *call = "gasnet_barrier_result";
    pl_check_may_block(call);
    uint64_t result = pl_collectives_of(pl_check_team(team, call))->named.last_result;
    if (result)
        *id = (int)(uint32_t)result;
    return !result;
}

void gasnet_barrier_notify(int id, int flags)
{
    gasnet_coll_barrier_notify(&pl_world.inlined, id, flags);
}

int gasnet_barrier_wait(int id, int flags)
{
    return gasnet_coll_barrier_wait(&pl_world.inlined, id, flags);
}

int gasnet_barrier_try(int id, int flags)
{
    return gasnet_coll_barrier_try(&pl_world.inlined, id, flags);
}

int gasnet_barrier(int id, int flags)
{
    return gasnet_coll_barrier(&pl_world.inlined, id, flags);
}

int gasnet_barrier_result(int *id)
{
    return gasnet_coll_barrier_result(&pl_world.inlined, id);
}
