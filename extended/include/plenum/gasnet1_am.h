/* GASNet-1's active messages and handler-safe locks. */
#ifndef PLENUM_GASNET1_AM_H
#define PLENUM_GASNET1_AM_H

#include <plenum/gasnet1_types.h>
#include <plenum/progress.h>

PLI_BEGIN_C

#define gasnet_AMMaxArgs() ((size_t)PLI_MAX_ARGS)
#define gasnet_AMMaxMedium() PLI_MAX_MEDIUM
#define gasnet_AMMaxLongRequest() PLI_MAX_LONG
#define gasnet_AMMaxLongReply() PLI_MAX_LONG

int gasnet_AMGetMsgSource(gasnet_token_t token, gasnet_node_t *source_p);

/* gasnet_AM{Request,Reply}{Short,Medium,Long}{0..16} and gasnet_AMRequestLongAsync{0..16} */
#define PLI_DEFINE_LONG_REQUEST_1(name, n)                                                     \
    PLI_INLINE int name(gasnet_node_t node, gasnet_handler_t handler, const void *source,      \
                        size_t size, void *dest PLI_PARAMETERS(n))                             \
    {                                                                                          \
        PLI_GATHER(n);                                                                         \
        return pli_request_long(pli_world, node, PLI_CALL(handler, n), pli_args, source, size, \
                                dest, 0);                                                      \
    }
#define PLI_DEFINE_AM_1(n)                                                                       \
    PLI_INLINE int gasnet_AMRequestShort##n(gasnet_node_t node,                                  \
                                            gasnet_handler_t handler PLI_PARAMETERS(n))          \
    {                                                                                            \
        PLI_GATHER(n);                                                                           \
        return pli_request_short(pli_world, node, PLI_CALL(handler, n), pli_args, 0);            \
    }                                                                                            \
    PLI_INLINE int gasnet_AMRequestMedium##n(gasnet_node_t node, gasnet_handler_t handler,       \
                                             const void *source, size_t size PLI_PARAMETERS(n))  \
    {                                                                                            \
        PLI_GATHER(n);                                                                           \
        return pli_request_medium(pli_world, node, PLI_CALL(handler, n), pli_args, source, size, \
                                  0);                                                            \
    }                                                                                            \
    PLI_DEFINE_LONG_REQUEST_1(gasnet_AMRequestLong##n, n)                                        \
    PLI_DEFINE_LONG_REQUEST_1(gasnet_AMRequestLongAsync##n, n)                                   \
    PLI_INLINE int gasnet_AMReplyShort##n(gasnet_token_t token,                                  \
                                          gasnet_handler_t handler PLI_PARAMETERS(n))            \
    {                                                                                            \
        PLI_GATHER(n);                                                                           \
        return pli_reply_short(token, PLI_CALL(handler, n), pli_args, 0);                        \
    }                                                                                            \
    PLI_INLINE int gasnet_AMReplyMedium##n(gasnet_token_t token, gasnet_handler_t handler,       \
                                           const void *source, size_t size PLI_PARAMETERS(n))    \
    {                                                                                            \
        PLI_GATHER(n);                                                                           \
        return pli_reply_medium(token, PLI_CALL(handler, n), pli_args, source, size, 0);         \
    }                                                                                            \
    PLI_INLINE int gasnet_AMReplyLong##n(gasnet_token_t token, gasnet_handler_t handler,         \
                                         const void *source, size_t size,                        \
                                         void *dest PLI_PARAMETERS(n))                           \
    {                                                                                            \
        PLI_GATHER(n);                                                                           \
        return pli_reply_long(token, PLI_CALL(handler, n), pli_args, source, size, dest, 0);     \
    }
PLI_EACH_ARITY(PLI_DEFINE_AM_1)

/* In these, "..." is the number of handler arguments and then the arguments. */
#define gasnet_AMRequestShort(node, handler, ...) \
    PLI_COUNTED(gasnet_AMRequestShort, (node, handler PLI_TAIL(__VA_ARGS__)), __VA_ARGS__)
#define gasnet_AMRequestMedium(node, handler, source, size, ...)                             \
    PLI_COUNTED(gasnet_AMRequestMedium, (node, handler, source, size PLI_TAIL(__VA_ARGS__)), \
                __VA_ARGS__)
#define gasnet_AMRequestLong(node, handler, source, size, dest, ...)                             \
    PLI_COUNTED(gasnet_AMRequestLong, (node, handler, source, size, dest PLI_TAIL(__VA_ARGS__)), \
                __VA_ARGS__)
#define gasnet_AMRequestLongAsync(node, handler, source, size, dest, ...) \
    PLI_COUNTED(gasnet_AMRequestLongAsync,                                \
                (node, handler, source, size, dest PLI_TAIL(__VA_ARGS__)), __VA_ARGS__)
#define gasnet_AMReplyShort(token, handler, ...) \
    PLI_COUNTED(gasnet_AMReplyShort, (token, handler PLI_TAIL(__VA_ARGS__)), __VA_ARGS__)
#define gasnet_AMReplyMedium(token, handler, source, size, ...)                             \
    PLI_COUNTED(gasnet_AMReplyMedium, (token, handler, source, size PLI_TAIL(__VA_ARGS__)), \
                __VA_ARGS__)
#define gasnet_AMReplyLong(token, handler, source, size, dest, ...)                             \
    PLI_COUNTED(gasnet_AMReplyLong, (token, handler, source, size, dest PLI_TAIL(__VA_ARGS__)), \
                __VA_ARGS__)

#define PLI_COUNTED(family, arguments, ...)                                                       \
    (pli_check_count(#family, (int)(PLI_HEAD(__VA_ARGS__)), PLI_ARITY(PLI_FIXED_1, __VA_ARGS__)), \
     PLI_PASTE(family, PLI_ARITY(PLI_FIXED_1, __VA_ARGS__)) arguments)

PLI_INLINE void pli_check_count(const char *call, int count, int given)
{
    if (count != given)
        gasnett_fatalerror_nopos("%s: the count of handler arguments is %d, but %d follow it. Put "
                                 "their number before them.",
                                 call, count, given);
}

typedef gex_HSL_t gasnet_hsl_t;
#define GASNET_HSL_INITIALIZER GEX_HSL_INITIALIZER
#define gasnet_hsl_init gex_HSL_Init
#define gasnet_hsl_destroy gex_HSL_Destroy
#define gasnet_hsl_lock gex_HSL_Lock
#define gasnet_hsl_unlock gex_HSL_Unlock
#define gasnet_hsl_trylock gex_HSL_Trylock

/* A handler never interrupts a thread, so every stretch of code is a no-interrupt section. */
#define gasnet_hold_interrupts() ((void)0)
#define gasnet_resume_interrupts() ((void)0)

PLI_END_C

#endif
