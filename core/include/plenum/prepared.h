/* Active messages with a negotiated payload: prepare, then commit or cancel. */
#ifndef PLENUM_PREPARED_H
#define PLENUM_PREPARED_H

#include <plenum/am.h>

PLI_BEGIN_C

typedef struct pli_prepared *gex_AM_SrcDesc_t;
#define GEX_AM_SRCDESC_NO_OP ((gex_AM_SrcDesc_t)0)

#define GASNET_NATIVE_NP_ALLOC_REQ_MEDIUM 1
#define GASNET_NATIVE_NP_ALLOC_REP_MEDIUM 1
#define GASNET_SUPPORTS_AM_COMMIT_V2 20240906L
#define GASNET_SUPPORTS_AM_CANCEL 20240418L

void *gex_AM_SrcDescAddr(gex_AM_SrcDesc_t sd);
size_t gex_AM_SrcDescSize(gex_AM_SrcDesc_t sd);

gex_AM_SrcDesc_t gex_AM_PrepareRequestMedium(gex_TM_t tm, gex_Rank_t rank, const void *buffer,
                                             size_t least, size_t most, gex_Event_t *lc_opt,
                                             gex_Flags_t flags, unsigned int nargs);
gex_AM_SrcDesc_t gex_AM_PrepareReplyMedium(gex_Token_t token, const void *buffer, size_t least,
                                           size_t most, gex_Event_t *lc_opt, gex_Flags_t flags,
                                           unsigned int nargs);
gex_AM_SrcDesc_t gex_AM_PrepareRequestLong(gex_TM_t tm, gex_Rank_t rank, const void *buffer,
                                           size_t least, size_t most, void *dest,
                                           gex_Event_t *lc_opt, gex_Flags_t flags,
                                           unsigned int nargs);
gex_AM_SrcDesc_t gex_AM_PrepareReplyLong(gex_Token_t token, const void *buffer, size_t least,
                                         size_t most, void *dest, gex_Event_t *lc_opt,
                                         gex_Flags_t flags, unsigned int nargs);

int gex_AM_CancelRequestMedium(gex_AM_SrcDesc_t sd, gex_Flags_t flags);
int gex_AM_CancelReplyMedium(gex_AM_SrcDesc_t sd, gex_Flags_t flags);
int gex_AM_CancelRequestLong(gex_AM_SrcDesc_t sd, gex_Flags_t flags);
int gex_AM_CancelReplyLong(gex_AM_SrcDesc_t sd, gex_Flags_t flags);

int pli_commit(gex_AM_SrcDesc_t sd, unsigned call, const int32_t *args, size_t size, void *dest,
               gex_Flags_t flags);

/* gex_AM_Commit{Request,Reply}{Medium,Long}{0..16}, and the same with _v2 */
#define PLI_DEFINE_COMMIT_AS(direction, n)                                                         \
    PLI_INLINE void gex_AM_Commit##direction##Medium##n(                                           \
        gex_AM_SrcDesc_t sd, gex_AM_Index_t handler, size_t size PLI_PARAMETERS(n))                \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        pli_commit(sd, PLI_CALL(handler, n), pli_args, size, NULL, 0);                             \
    }                                                                                              \
    PLI_INLINE void gex_AM_Commit##direction##Long##n(gex_AM_SrcDesc_t sd, gex_AM_Index_t handler, \
                                                      size_t size, void *dest PLI_PARAMETERS(n))   \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        pli_commit(sd, PLI_CALL(handler, n), pli_args, size, dest, 0);                             \
    }                                                                                              \
    PLI_INLINE int gex_AM_Commit##direction##Medium##n##_v2(gex_AM_SrcDesc_t sd,                   \
                                                            gex_AM_Index_t handler, size_t size,   \
                                                            gex_Flags_t flags PLI_PARAMETERS(n))   \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        return pli_commit(sd, PLI_CALL(handler, n), pli_args, size, NULL, flags);                  \
    }                                                                                              \
    PLI_INLINE int gex_AM_Commit##direction##Long##n##_v2(                                         \
        gex_AM_SrcDesc_t sd, gex_AM_Index_t handler, size_t size, void *dest,                      \
        gex_Flags_t flags PLI_PARAMETERS(n))                                                       \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        return pli_commit(sd, PLI_CALL(handler, n), pli_args, size, dest, flags);                  \
    }
#define PLI_DEFINE_COMMIT(n) PLI_DEFINE_COMMIT_AS(Request, n) PLI_DEFINE_COMMIT_AS(Reply, n)
PLI_EACH_ARITY(PLI_DEFINE_COMMIT)

#define gex_AM_CommitRequestMedium(...) \
    PLI_BY_ARITY(gex_AM_CommitRequestMedium, , PLI_FIXED_3, __VA_ARGS__)
#define gex_AM_CommitReplyMedium(...) \
    PLI_BY_ARITY(gex_AM_CommitReplyMedium, , PLI_FIXED_3, __VA_ARGS__)
#define gex_AM_CommitRequestLong(...) \
    PLI_BY_ARITY(gex_AM_CommitRequestLong, , PLI_FIXED_4, __VA_ARGS__)
#define gex_AM_CommitReplyLong(...) PLI_BY_ARITY(gex_AM_CommitReplyLong, , PLI_FIXED_4, __VA_ARGS__)
#define gex_AM_CommitRequestMedium_v2(...) \
    PLI_BY_ARITY(gex_AM_CommitRequestMedium, _v2, PLI_FIXED_4, __VA_ARGS__)
#define gex_AM_CommitReplyMedium_v2(...) \
    PLI_BY_ARITY(gex_AM_CommitReplyMedium, _v2, PLI_FIXED_4, __VA_ARGS__)
#define gex_AM_CommitRequestLong_v2(...) \
    PLI_BY_ARITY(gex_AM_CommitRequestLong, _v2, PLI_FIXED_5, __VA_ARGS__)
#define gex_AM_CommitReplyLong_v2(...) \
    PLI_BY_ARITY(gex_AM_CommitReplyLong, _v2, PLI_FIXED_5, __VA_ARGS__)

PLI_END_C

#endif
