/* The client's objects, and what this rank knows of other ranks' segments. */
#ifndef PL_OBJECTS_H
#define PL_OBJECTS_H

#include <stdatomic.h>

#include <plenum/am.h>

#include "conduit.h"

struct pli_client {
    char *name;
    gex_Flags_t flags;
    const void *cdata;
};

struct pli_segment {
    char *base;
    size_t size;
    gex_Flags_t flags;
    const void *cdata;
    enum { PL_ATTACHED, PL_ALLOCATED, PL_BORROWED } origin;
    struct pl_region region;
};

enum { PL_CLIENT_HANDLERS = 256 - GEX_AM_INDEX_BASE };

/* In gex_nargs: a GASNet-1 handler, which declares no count. */
#define PL_ANY_ARITY ((unsigned)-1)

struct pli_endpoint {
    gex_EP_Index_t index;
    gex_Flags_t flags;
    const void *cdata;
    struct pli_segment *segment;
    struct pl_team *_Atomic pairs[GASNET_MAXEPS];
    gex_AM_Entry_t handlers[PL_CLIENT_HANDLERS];
};

/* A gex_TM_t: a team, or a pair, whose ranks are the job's. */
struct pl_team {
    struct pli_team inlined;
    gex_Rank_t rank, size;
    const gex_EP_Location_t *members; /* null if rank r is job rank r at remote_index */
    gex_EP_Index_t remote_index;
    bool is_pair;
    struct pli_endpoint *endpoint;
    gex_Flags_t flags;
    const void *cdata;
    struct pl_collectives *collectives; /* extended's */
};

/* A published segment, in its owner's address space. */
struct pl_remote_segment {
    uintptr_t base;
    size_t size; /* 0 if there is none */
    uint64_t key;
};

extern struct pli_client pl_client;
extern struct pl_team pl_world;
extern struct pli_endpoint *_Atomic pl_endpoints[GASNET_MAXEPS];

/* By job rank: the attached segments that this process has mapped. All are empty under
 * PLENUM_REFERENCE. */
extern struct pli_window *pl_windows;

/* PLENUM_REFERENCE: extended uses active messages alone. */
extern bool pl_reference_only;

_Noreturn PL_COLD void pl_refuse_null(const char *argument, const char *call);

/* A handle that a client passed to the current call, which must not be null. */
#define PL_VALID(handle) ((handle) ? (void)0 : pl_refuse_null(#handle, __func__), (handle))

static inline struct pl_team *pl_team_of(gex_TM_t tm)
{
    return (struct pl_team *)tm;
}

_Noreturn PL_COLD void pl_refuse_rank(gex_TM_t tm, gex_Rank_t rank, const char *call);

/* The job rank and endpoint that (tm, rank) names; ends the job if it names none. */
PL_INLINE gex_EP_Location_t pl_locate(gex_TM_t tm, gex_Rank_t rank, const char *call)
{
    const struct pl_team *team = pl_team_of(tm);
    if (pl_unlikely(!team || rank >= team->size))
        pl_refuse_rank(tm, rank, call);
    return team->members ? team->members[rank] : (gex_EP_Location_t){rank, team->remote_index};
}

/* Ends the job unless tm is a team, as opposed to a pair or nothing. */
struct pl_team *pl_check_team(gex_TM_t tm, const char *call);

/* Where a range of a segment is. */
struct pl_target {
    pl_rank peer;
    char *local;    /* its address in this process, or null */
    bool one_sided; /* the network can reach it with the key; local is then null */
    uint64_t key;
};

/* Ends the job unless the range, which is not empty, lies inside that endpoint's segment. */
struct pl_target pl_resolve(gex_EP_Location_t owner, const void *address, size_t size,
                            const char *call);

/* What is known of an endpoint's segment. Any thread may ask. */
struct pl_remote_segment pl_segment_at(gex_EP_Location_t owner);

/* Records what a remote endpoint has published. */
void pl_segment_learn(gex_EP_Location_t owner, struct pl_remote_segment segment);

/* The largest segment that every rank can attach. */
extern size_t pl_max_global_segment;

void pl_segments_start(void);
void pl_segments_agree(void); /* on the largest segment; collective */
void pl_endpoints_start(void);

/* gex_Segment_Attach, except that the size may be 0: *segment_p is then null. */
int pl_segment_attach(struct pli_segment **segment_p, size_t size, const char *call);

#endif
