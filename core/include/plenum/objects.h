/* The client and its endpoints, segments and first team; the job and its layout. */
#ifndef PLENUM_OBJECTS_H
#define PLENUM_OBJECTS_H

#include <plenum/base.h>

PLI_BEGIN_C

typedef struct pli_client *gex_Client_t;
typedef struct pli_endpoint *gex_EP_t;
typedef struct pli_segment *gex_Segment_t;
typedef struct pli_team *gex_TM_t;
typedef struct pli_memory_kind *gex_MK_t;

#define GEX_CLIENT_INVALID ((gex_Client_t)0)
#define GEX_EP_INVALID ((gex_EP_t)0)
#define GEX_SEGMENT_INVALID ((gex_Segment_t)0)
#define GEX_TM_INVALID ((gex_TM_t)0)
#define GEX_MK_INVALID ((gex_MK_t)0)
#define GEX_MK_HOST ((gex_MK_t)(uintptr_t)1)

#define GASNET_MAXEPS 256
#define GASNET_MAXNODES 1048576

typedef struct {
    gex_Rank_t gex_rank;
    gex_EP_Index_t gex_ep_index;
} gex_EP_Location_t;

typedef struct {
    void *gex_addr;
    size_t gex_len;
} gex_Memvec_t;

typedef const struct pli_rank_info {
    gex_Rank_t gex_jobrank;
} gex_RankInfo_t;

/* Programs inline these two layouts, so they never change. */
struct pli_window {
    uintptr_t base; /* in its owner's address space */
    size_t size;    /* 0 unless this process has mapped the segment */
    size_t words;   /* a word at any offset below this lies inside */
    char *local;
};

struct pli_team {
    gex_Rank_t window_count;
    const struct pli_window *windows; /* by rank in the team */
};

#define PLI_IS_WORD(size) (PLI_IS_CONSTANT(size) && (size) <= sizeof(uint64_t))

/* Whether this process can load and store that range of a rank's segment, and if so where. Never
 * for an empty range, whose transfer may name addresses that memcpy must not be given. A word in
 * the last 7 bytes is left to the library, which keeps the inline check to one comparison. */
PLI_INLINE int pli_mapped(gex_TM_t tm, gex_Rank_t rank, const void *address, size_t size,
                          void **local)
{
    if (!PLI_LIKELY(tm && rank < tm->window_count))
        return 0;
    const struct pli_window *window = &tm->windows[rank];
    size_t offset = (uintptr_t)address - window->base;
    if (!PLI_LIKELY(PLI_IS_WORD(size) ? size && offset < window->words
                                      : offset < window->size && size - 1 < window->size - offset))
        return 0;
    *local = window->local + offset;
    return 1;
}

int gex_Client_Init(gex_Client_t *client_p, gex_EP_t *ep_p, gex_TM_t *tm_p, const char *name,
                    int *argc, char ***argv, gex_Flags_t flags);
gex_Flags_t gex_Client_QueryFlags(gex_Client_t client);
const char *gex_Client_QueryName(gex_Client_t client);
void gex_Client_SetCData(gex_Client_t client, const void *value);
void *gex_Client_QueryCData(gex_Client_t client);

void gasnet_exit(int status) __attribute__((__noreturn__));

/* Round code that sets a handler of SIGQUIT and takes it back: a failing job never sees that one.
 */
void pli_lock_sigquit(void);
void pli_unlock_sigquit(void);

gex_Rank_t gex_System_QueryJobRank(void);
gex_Rank_t gex_System_QueryJobSize(void);
int gex_System_GetVerboseErrors(void);
void gex_System_SetVerboseErrors(int enable);
void gex_System_QueryNbrhdInfo(gex_RankInfo_t **info_p, gex_Rank_t *count_p, gex_Rank_t *index_p);
void gex_System_QueryHostInfo(gex_RankInfo_t **info_p, gex_Rank_t *count_p, gex_Rank_t *index_p);
void gex_System_QueryMyPosition(gex_Rank_t *nbrhd_count_p, gex_Rank_t *nbrhd_p,
                                gex_Rank_t *host_count_p, gex_Rank_t *host_p);

int gex_EP_Create(gex_EP_t *ep_p, gex_Client_t client, gex_EP_Capabilities_t capabilities,
                  gex_Flags_t flags);
int gex_EP_BindSegment(gex_EP_t ep, gex_Segment_t segment, gex_Flags_t flags);
gex_Client_t gex_EP_QueryClient(gex_EP_t ep);
gex_Flags_t gex_EP_QueryFlags(gex_EP_t ep);
gex_Segment_t gex_EP_QuerySegment(gex_EP_t ep);
gex_EP_Index_t gex_EP_QueryIndex(gex_EP_t ep);
void gex_EP_SetCData(gex_EP_t ep, const void *value);
void *gex_EP_QueryCData(gex_EP_t ep);
gex_Event_t gex_EP_QueryBoundSegmentNB(gex_TM_t tm, gex_Rank_t rank, void **owner_address_p,
                                       void **local_address_p, uintptr_t *size_p,
                                       gex_Flags_t flags);

uintptr_t gasnet_getMaxLocalSegmentSize(void);
uintptr_t gasnet_getMaxGlobalSegmentSize(void);
int gex_Segment_Attach(gex_Segment_t *segment_p, gex_TM_t tm, uintptr_t size);
int gex_Segment_Create(gex_Segment_t *segment_p, gex_Client_t client, gex_Addr_t address,
                       uintptr_t size, gex_MK_t kind, gex_Flags_t flags);
void gex_Segment_Destroy(gex_Segment_t segment, gex_Flags_t flags);
gex_Client_t gex_Segment_QueryClient(gex_Segment_t segment);
gex_Flags_t gex_Segment_QueryFlags(gex_Segment_t segment);
void *gex_Segment_QueryAddr(gex_Segment_t segment);
uintptr_t gex_Segment_QuerySize(gex_Segment_t segment);
void gex_Segment_SetCData(gex_Segment_t segment, const void *value);
void *gex_Segment_QueryCData(gex_Segment_t segment);
int gex_Segment_QueryBound(gex_TM_t tm, gex_Rank_t rank, void **owner_address_p,
                           void **local_address_p, uintptr_t *size_p);

gex_TM_t gex_TM_Pair(gex_EP_t local_ep, gex_EP_Index_t remote_index);
gex_Client_t gex_TM_QueryClient(gex_TM_t tm);
gex_EP_t gex_TM_QueryEP(gex_TM_t tm);
gex_Flags_t gex_TM_QueryFlags(gex_TM_t tm);
gex_Rank_t gex_TM_QueryRank(gex_TM_t tm);
gex_Rank_t gex_TM_QuerySize(gex_TM_t tm);
void gex_TM_SetCData(gex_TM_t tm, const void *value);
void *gex_TM_QueryCData(gex_TM_t tm);
gex_Rank_t gex_TM_TranslateRankToJobrank(gex_TM_t tm, gex_Rank_t rank);
gex_Rank_t gex_TM_TranslateJobrankToRank(gex_TM_t tm, gex_Rank_t jobrank);
gex_EP_Location_t gex_TM_TranslateRankToEP(gex_TM_t tm, gex_Rank_t rank, gex_Flags_t flags);

PLI_END_C

#endif
