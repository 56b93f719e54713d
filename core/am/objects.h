/* The client's objects. */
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
    bool is_registered;
    struct pl_region region;
    struct pli_memory_kind *kind; /* null for host memory */
};

/* A device's memory, which the layer above provides. Core never touches such a segment. */
struct pli_memory_kind {
    /* As gex_Segment_Create. The segment comes from malloc. */
    int (*create_segment)(struct pli_memory_kind *kind, void *address, size_t size,
                          struct pli_segment **segment_p);
    void (*segment_bound)(struct pli_segment *segment, gex_EP_Index_t endpoint);
    /* Once no endpoint has it, and the network has let go of it. */
    void (*destroy_segment)(struct pli_segment *segment);
};

#ifdef GASNET_HAVE_MK_CLASS_MULTIPLE
#define PL_HAS_DEVICES true
#else
#define PL_HAS_DEVICES false
#endif

enum { PL_CLIENT_HANDLERS = 256 - GEX_AM_INDEX_BASE };

/* In gex_nargs: a GASNet-1 handler, which declares no count. */
#define PL_ANY_ARITY ((unsigned)-1)

struct pli_endpoint {
    gex_EP_Index_t index;
    gex_Flags_t flags;
    const void *cdata;
    struct pli_segment *_Atomic segment;
    /* A copy of its bounds, for handlers, which may run while it is being destroyed. */
    atomic_uintptr_t base;
    atomic_size_t size;
    struct pli_memory_kind *_Atomic kind;
    struct pl_team *_Atomic pairs[GASNET_MAXEPS];
    gex_AM_Entry_t handlers[PL_CLIENT_HANDLERS];
};

/* A gex_TM_t: a team, or a pair, whose ranks are the job's. */
struct pl_team {
    struct pli_team inlined;
    gex_Rank_t rank, size;
    /* Without a list of members, rank r is job rank first + r * stride, at remote_index. */
    const gex_EP_Location_t *members;
    gex_Rank_t first, stride; /* modulo 2^32, so a team may descend */
    gex_EP_Index_t remote_index;
    bool is_pair;
    struct pli_endpoint *endpoint;
    gex_Flags_t flags;
    const void *cdata;
    void *attachment;              /* for the layer above */
    const gex_Rank_t *by_job_rank; /* the ranks of the list, sorted by that */
    gex_Rank_t windows_allocated;
    struct pl_team *next_with_windows;
};

extern struct pli_client pl_client;
extern struct pl_team pl_world;
extern struct pli_endpoint *_Atomic pl_endpoints[GASNET_MAXEPS];

/* By job rank: the attached segments that this process has mapped. All are empty under
 * PLENUM_REFERENCE. */
extern struct pli_window *pl_windows;

/* PLENUM_REFERENCE: extended uses active messages alone. */
extern bool pl_reference_only;

/* Prints the message if errors are verbose, and returns the code. For calls that return errors. */
PL_COLD int pl_error(int code, const char *format, ...) PL_PRINTF(2, 3);

_Noreturn PL_COLD void pl_fail_null(const char *argument, const char *call);

/* A handle that a client passed to the current call, which must not be null. */
#define PL_VALID(handle) ((handle) ? (void)0 : pl_fail_null(#handle, __func__), (handle))

static inline struct pl_team *pl_team_of(gex_TM_t tm)
{
    return (struct pl_team *)tm;
}

_Noreturn PL_COLD void pl_fail_rank(gex_TM_t tm, gex_Rank_t rank, const char *call);

PL_INLINE gex_EP_Location_t pl_member(const struct pl_team *team, gex_Rank_t rank)
{
    return pl_unlikely(team->members)
               ? team->members[rank]
               : (gex_EP_Location_t){team->first + rank * team->stride, team->remote_index};
}

/* The job rank and endpoint that (tm, rank) names; ends the job if it names none. */
PL_INLINE gex_EP_Location_t pl_locate(gex_TM_t tm, gex_Rank_t rank, const char *call)
{
    const struct pl_team *team = pl_team_of(tm);
    if (pl_unlikely(!team || rank >= team->size))
        pl_fail_rank(tm, rank, call);
    return pl_member(team, rank);
}

/* This rank's endpoint in a team or pair that pl_locate has accepted. */
PL_INLINE gex_EP_Index_t pl_initiator(gex_TM_t tm)
{
    return pl_team_of(tm)->endpoint->index;
}

/* Ends the job unless tm is a team, as opposed to a pair or nothing. */
struct pl_team *pl_check_team(gex_TM_t tm, const char *call);

/* Keeps a copy of the list only if it is not evenly spaced. */
struct pl_team *pl_team_new(const gex_EP_Location_t *members, gex_Rank_t size, gex_Rank_t rank,
                            gex_Flags_t flags);
void pl_team_free(struct pl_team *team);

/* The team's rank for a process's lowest member, or for a further one; or GEX_RANK_INVALID. */
gex_Rank_t pl_team_find(const struct pl_team *team, pl_rank job_rank, gex_Rank_t skipped);

/* The endpoint has got device memory, which inline code must not copy from or to. */
void pl_close_windows(const struct pli_endpoint *endpoint);

void pl_endpoints_start(void);

#endif
