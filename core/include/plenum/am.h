/* Active messages: handlers, tokens, limits, and the calls that send a payload of fixed size. */
#ifndef PLENUM_AM_H
#define PLENUM_AM_H

#include <plenum/arity.h>
#include <plenum/objects.h>

PLI_BEGIN_C

typedef struct pli_token *gex_Token_t;
typedef uint8_t gex_AM_Index_t;
typedef int32_t gex_AM_Arg_t;

/* Before C23, an empty parameter list accepts every handler without a cast. */
#pragma GCC diagnostic push
#ifndef __cplusplus
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
#endif
typedef void (*gex_AM_Fn_t)();
#pragma GCC diagnostic pop

typedef struct {
    gex_AM_Index_t gex_index;
    gex_AM_Fn_t gex_fnptr;
    gex_Flags_t gex_flags;
    unsigned int gex_nargs;
    const void *gex_cdata;
    const char *gex_name;
} gex_AM_Entry_t;

#define GEX_AM_INDEX_BASE 128
int gex_EP_RegisterHandlers(gex_EP_t ep, gex_AM_Entry_t *table, size_t count);

typedef struct {
    gex_Rank_t gex_srcrank;
    gex_EP_t gex_ep;
    const gex_AM_Entry_t *gex_entry;
    int gex_is_req;
    int gex_is_long;
} gex_Token_Info_t;

typedef uint32_t gex_TI_t;
#define GEX_TI_SRCRANK (1U << 0)
#define GEX_TI_EP (1U << 1)
#define GEX_TI_ENTRY (1U << 2)
#define GEX_TI_IS_REQ (1U << 3)
#define GEX_TI_IS_LONG (1U << 4)
#define GEX_TI_ALL ((1U << 5) - 1)

#define GASNET_SUPPORTS_TI_SRCRANK 1
#define GASNET_SUPPORTS_TI_EP 1
#define GASNET_SUPPORTS_TI_ENTRY 1
#define GASNET_SUPPORTS_TI_IS_REQ 1
#define GASNET_SUPPORTS_TI_IS_LONG 1

gex_TI_t gex_Token_Info(gex_Token_t token, gex_Token_Info_t *info, gex_TI_t mask);

/* The limits are the same for every conduit, peer and option. */
#define PLI_MAX_ARGS 16
#define PLI_MAX_MEDIUM ((size_t)65536)
#define PLI_MAX_LONG ((size_t)16777216)

#define gex_AM_MaxArgs() ((unsigned int)PLI_MAX_ARGS)
#define gex_AM_LUBRequestMedium() PLI_MAX_MEDIUM
#define gex_AM_LUBReplyMedium() PLI_MAX_MEDIUM
#define gex_AM_LUBRequestLong() PLI_MAX_LONG
#define gex_AM_LUBReplyLong() PLI_MAX_LONG

#define PLI_DEFINE_LIMIT(name, limit)                                                           \
    PLI_INLINE size_t gex_AM_Max##name(gex_TM_t tm, gex_Rank_t rank, const gex_Event_t *lc_opt, \
                                       gex_Flags_t flags, unsigned int nargs)                   \
    {                                                                                           \
        (void)tm, (void)rank, (void)lc_opt, (void)flags, (void)nargs;                           \
        return limit;                                                                           \
    }
#define PLI_DEFINE_TOKEN_LIMIT(name, limit)                                             \
    PLI_INLINE size_t gex_Token_Max##name(gex_Token_t token, const gex_Event_t *lc_opt, \
                                          gex_Flags_t flags, unsigned int nargs)        \
    {                                                                                   \
        (void)token, (void)lc_opt, (void)flags, (void)nargs;                            \
        return limit;                                                                   \
    }
PLI_DEFINE_LIMIT(RequestMedium, PLI_MAX_MEDIUM)
PLI_DEFINE_LIMIT(ReplyMedium, PLI_MAX_MEDIUM)
PLI_DEFINE_LIMIT(RequestLong, PLI_MAX_LONG)
PLI_DEFINE_LIMIT(ReplyLong, PLI_MAX_LONG)
PLI_DEFINE_TOKEN_LIMIT(ReplyMedium, PLI_MAX_MEDIUM)
PLI_DEFINE_TOKEN_LIMIT(ReplyLong, PLI_MAX_LONG)

/* The handler and the argument count travel as one word, which keeps most calls in registers. */
#define PLI_CALL(handler, nargs) ((unsigned)(handler) | (unsigned)(nargs) << 8)

PLI_QUICK int pli_request_short(gex_TM_t tm, gex_Rank_t rank, unsigned call, const int32_t *args,
                                gex_Flags_t flags);
PLI_QUICK int pli_request_medium(gex_TM_t tm, gex_Rank_t rank, unsigned call, const int32_t *args,
                                 const void *source, size_t size, gex_Flags_t flags);
int pli_request_long(gex_TM_t tm, gex_Rank_t rank, unsigned call, const int32_t *args,
                     const void *source, size_t size, void *dest, gex_Flags_t flags);
PLI_QUICK int pli_reply_short(gex_Token_t token, unsigned call, const int32_t *args,
                              gex_Flags_t flags);
PLI_QUICK int pli_reply_medium(gex_Token_t token, unsigned call, const int32_t *args,
                               const void *source, size_t size, gex_Flags_t flags);
int pli_reply_long(gex_Token_t token, unsigned call, const int32_t *args, const void *source,
                   size_t size, void *dest, gex_Flags_t flags);

/* A message's source is always free for reuse when its call returns. */
PLI_INLINE void pli_locally_complete(gex_Event_t *lc_opt)
{
    if ((uintptr_t)lc_opt > (uintptr_t)GEX_EVENT_GROUP)
        *lc_opt = GEX_EVENT_INVALID;
}

/* gex_AM_{Request,Reply}{Short,Medium,Long}{0..16} */
#define PLI_DEFINE_AM(n)                                                                           \
    PLI_INLINE int gex_AM_RequestShort##n(gex_TM_t tm, gex_Rank_t rank, gex_AM_Index_t handler,    \
                                          gex_Flags_t flags PLI_PARAMETERS(n))                     \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        return pli_request_short(tm, rank, PLI_CALL(handler, n), pli_args, flags);                 \
    }                                                                                              \
    PLI_INLINE int gex_AM_RequestMedium##n(gex_TM_t tm, gex_Rank_t rank, gex_AM_Index_t handler,   \
                                           const void *source, size_t size, gex_Event_t *lc_opt,   \
                                           gex_Flags_t flags PLI_PARAMETERS(n))                    \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        pli_locally_complete(lc_opt);                                                              \
        return pli_request_medium(tm, rank, PLI_CALL(handler, n), pli_args, source, size, flags);  \
    }                                                                                              \
    PLI_INLINE int gex_AM_RequestLong##n(gex_TM_t tm, gex_Rank_t rank, gex_AM_Index_t handler,     \
                                         const void *source, size_t size, void *dest,              \
                                         gex_Event_t *lc_opt, gex_Flags_t flags PLI_PARAMETERS(n)) \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        pli_locally_complete(lc_opt);                                                              \
        return pli_request_long(tm, rank, PLI_CALL(handler, n), pli_args, source, size, dest,      \
                                flags);                                                            \
    }                                                                                              \
    PLI_INLINE int gex_AM_ReplyShort##n(gex_Token_t token, gex_AM_Index_t handler,                 \
                                        gex_Flags_t flags PLI_PARAMETERS(n))                       \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        return pli_reply_short(token, PLI_CALL(handler, n), pli_args, flags);                      \
    }                                                                                              \
    PLI_INLINE int gex_AM_ReplyMedium##n(gex_Token_t token, gex_AM_Index_t handler,                \
                                         const void *source, size_t size, gex_Event_t *lc_opt,     \
                                         gex_Flags_t flags PLI_PARAMETERS(n))                      \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        pli_locally_complete(lc_opt);                                                              \
        return pli_reply_medium(token, PLI_CALL(handler, n), pli_args, source, size, flags);       \
    }                                                                                              \
    PLI_INLINE int gex_AM_ReplyLong##n(gex_Token_t token, gex_AM_Index_t handler,                  \
                                       const void *source, size_t size, void *dest,                \
                                       gex_Event_t *lc_opt, gex_Flags_t flags PLI_PARAMETERS(n))   \
    {                                                                                              \
        PLI_GATHER(n);                                                                             \
        pli_locally_complete(lc_opt);                                                              \
        return pli_reply_long(token, PLI_CALL(handler, n), pli_args, source, size, dest, flags);   \
    }
PLI_EACH_ARITY(PLI_DEFINE_AM)

#define gex_AM_RequestShort(...) PLI_BY_ARITY(gex_AM_RequestShort, , PLI_FIXED_4, __VA_ARGS__)
#define gex_AM_RequestMedium(...) PLI_BY_ARITY(gex_AM_RequestMedium, , PLI_FIXED_7, __VA_ARGS__)
#define gex_AM_RequestLong(...) PLI_BY_ARITY(gex_AM_RequestLong, , PLI_FIXED_8, __VA_ARGS__)
#define gex_AM_ReplyShort(...) PLI_BY_ARITY(gex_AM_ReplyShort, , PLI_FIXED_3, __VA_ARGS__)
#define gex_AM_ReplyMedium(...) PLI_BY_ARITY(gex_AM_ReplyMedium, , PLI_FIXED_6, __VA_ARGS__)
#define gex_AM_ReplyLong(...) PLI_BY_ARITY(gex_AM_ReplyLong, , PLI_FIXED_7, __VA_ARGS__)

PLI_END_C

#endif
