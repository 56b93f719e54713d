/* The AM-2 interface, with AMX's SPMD calls and statistics. docs/am2.md is the manual. */
#ifndef PLENUM_AMX_H
#define PLENUM_AMX_H

#include <plenum/arity.h>
#include <plenum/base.h>

PLI_BEGIN_C

/* What calls return. */
#define AM_OK 0
#define AM_ERR_NOT_INIT 1
#define AM_ERR_BAD_ARG 2
#define AM_ERR_RESOURCE 3
#define AM_ERR_NOT_SENT 4
#define AM_ERR_IN_USE 5

extern int AMX_VerboseErrors; /* whether a call that fails also says why; 1 at first */
void AMX_FatalErr(const char *format, ...)
    __attribute__((__noreturn__, __format__(__printf__, 1, 2)));

int AM_Init(void);
int AM_Terminate(void);

#define AM_MaxShort() 16
#define AM_MaxMedium() 65536
#define AM_MaxLong() 65536
#define AM_MaxNumHandlers() 256
int AM_MaxNumTranslations(int *count);
int AM_MaxSegLength(uintptr_t *size);

/* Bundles and endpoints. */

typedef struct pli_amx_bundle *eb_t;
typedef struct pli_amx_endpoint *ep_t;

/* An endpoint's name, which means the same on every rank. */
typedef struct {
    uint32_t pli_rank, pli_id;
} en_t;

#define AM_SEQ 0
#define AM_PAR 1

int AM_AllocateBundle(int type, eb_t *bundle);
int AM_FreeBundle(eb_t bundle);
int AM_AllocateEndpoint(eb_t bundle, ep_t *endpoint, en_t *name);
int AM_FreeEndpoint(ep_t endpoint);
int AM_MoveEndpoint(ep_t endpoint, eb_t from, eb_t to);
int AM_SetExpectedResources(ep_t endpoint, int endpoints, int outstanding_requests);
int AMX_enEqual(en_t one, en_t other);

int AM_SetSeg(ep_t endpoint, void *base, uintptr_t size);
int AM_GetSeg(ep_t endpoint, void **base, uintptr_t *size);

typedef uint64_t tag_t;
#define AM_NONE ((tag_t)0) /* accepts no request */
#define AM_ALL ((tag_t)-1) /* accepts every request */

int AM_SetTag(ep_t endpoint, tag_t tag);
int AM_GetTag(ep_t endpoint, tag_t *tag);

/* Translation tables. */

int AM_Map(ep_t endpoint, int index, en_t name, tag_t tag);
int AM_MapAny(ep_t endpoint, int *index, en_t name, tag_t tag);
int AM_UnMap(ep_t endpoint, int index);
int AM_GetTranslationInuse(ep_t endpoint, int index);
int AM_GetTranslationName(ep_t endpoint, int index, en_t *name);
int AM_GetTranslationTag(ep_t endpoint, int index, tag_t *tag);
int AMX_SetTranslationTag(ep_t endpoint, int index, tag_t tag);
int AM_GetNumTranslations(ep_t endpoint, int *count);
int AM_SetNumTranslations(ep_t endpoint, int count);

/* Handlers:  void on_short(void *token, int32_t a0, ...);
 *            void on_medium_or_long(void *token, void *data, size_t size, int32_t a0, ...); */

typedef uint8_t handler_t;
typedef void (*amx_handler_fn_t)(void);

int AM_SetHandler(ep_t endpoint, handler_t index, amx_handler_fn_t function);
int AM_SetHandlerAny(ep_t endpoint, handler_t *index, amx_handler_fn_t function);
#define AM_SetHandler(endpoint, index, function) \
    AM_SetHandler(endpoint, index, (amx_handler_fn_t)(function))
#define AM_SetHandlerAny(endpoint, index, function) \
    AM_SetHandlerAny(endpoint, index, (amx_handler_fn_t)(function))
int AM_GetNumHandlers(ep_t endpoint, int *count);
int AM_SetNumHandlers(ep_t endpoint, int count);

typedef enum { amx_Short, amx_Medium, amx_Long, amx_NumCategories } amx_category_t;

int AM_GetSourceEndpoint(void *token, en_t *name);
int AM_GetDestEndpoint(void *token, ep_t *endpoint);
int AM_GetMsgTag(void *token, tag_t *tag);
int AMX_GetSourceId(void *token, int *index);
int AMX_GetTokenInfo(void *token, handler_t *handler, amx_category_t *category, int *is_request);

/* Polling and events. */

#define AM_NOEVENTS 0
#define AM_NOTEMPTY 1

int AM_Poll(eb_t bundle);
int AM_SetEventMask(eb_t bundle, int mask);
int AM_GetEventMask(eb_t bundle, int *mask);
int AM_WaitSema(eb_t bundle);

/* A message that its receiver refuses comes back to the sender's handler 0:
 *            void on_returned(int status, op_t opcode, void *argblock); */

#define EBADARGS 1
#define EBADENTRY 2
#define EBADTAG 3
#define EBADHANDLER 4
#define EBADSEGOFF 5
#define EBADLENGTH 6
#define EBADENDPOINT 7
#define ECONGESTION 8
#define EUNREACHABLE 9
#define EREPLYREJECTED 10

typedef int op_t;
#define AM_REQUEST_M 0
#define AM_REQUEST_IM 1
#define AM_REQUEST_XFER_M 2
#define AM_REPLY_M 3
#define AM_REPLY_IM 4
#define AM_REPLY_XFER_M 5
#define AM_GET_XFER_M 6

/* What argblock points to. It also serves as a token, whose source is the endpoint that refused. */
typedef struct {
    handler_t handler;
    int nargs;
    const int32_t *args;
    void *data; /* null for AM_GET_XFER_M */
    size_t nbytes;
    uintptr_t dest_offset;
} amx_argblock_t;

/* Sending. */

struct pli_amx_send {
    op_t opcode;
    handler_t handler;
    int nargs;
    const int32_t *args;
    const void *data;
    size_t size;
    uintptr_t dest_offset, source_offset;
};

int pli_amx_request(ep_t endpoint, int index, const struct pli_amx_send *message, int may_wait);
int pli_amx_reply(void *token, const struct pli_amx_send *message);

#define PLI_AMX_MESSAGE(n, opcode, data, size, dest_offset, source_offset)       \
    PLI_GATHER(n);                                                               \
    const struct pli_amx_send message = {opcode, handler, n,           pli_args, \
                                         data,   size,    dest_offset, source_offset}

/* AM_{Request,RequestI,RequestXfer,RequestXferAsync,GetXfer,Reply,ReplyI,ReplyXfer}{0..16} */
#define PLI_DEFINE_AM2(n)                                                                        \
    PLI_INLINE int AM_Request##n(ep_t endpoint, int index, handler_t handler PLI_PARAMETERS(n))  \
    {                                                                                            \
        PLI_AMX_MESSAGE(n, AM_REQUEST_M, NULL, 0, 0, 0);                                         \
        return pli_amx_request(endpoint, index, &message, 1);                                    \
    }                                                                                            \
    PLI_INLINE int AM_RequestI##n(ep_t endpoint, int index, handler_t handler, const void *data, \
                                  size_t size PLI_PARAMETERS(n))                                 \
    {                                                                                            \
        PLI_AMX_MESSAGE(n, AM_REQUEST_IM, data, size, 0, 0);                                     \
        return pli_amx_request(endpoint, index, &message, 1);                                    \
    }                                                                                            \
    PLI_INLINE int AM_RequestXfer##n(ep_t endpoint, int index, uintptr_t dest_offset,            \
                                     handler_t handler, const void *data,                        \
                                     size_t size PLI_PARAMETERS(n))                              \
    {                                                                                            \
        PLI_AMX_MESSAGE(n, AM_REQUEST_XFER_M, data, size, dest_offset, 0);                       \
        return pli_amx_request(endpoint, index, &message, 1);                                    \
    }                                                                                            \
    PLI_INLINE int AM_RequestXferAsync##n(ep_t endpoint, int index, uintptr_t dest_offset,       \
                                          handler_t handler, const void *data,                   \
                                          size_t size PLI_PARAMETERS(n))                         \
    {                                                                                            \
        PLI_AMX_MESSAGE(n, AM_REQUEST_XFER_M, data, size, dest_offset, 0);                       \
        return pli_amx_request(endpoint, index, &message, 0);                                    \
    }                                                                                            \
    PLI_INLINE int AM_GetXfer##n(ep_t endpoint, int index, uintptr_t source_offset,              \
                                 handler_t handler, uintptr_t dest_offset,                       \
                                 size_t size PLI_PARAMETERS(n))                                  \
    {                                                                                            \
        PLI_AMX_MESSAGE(n, AM_GET_XFER_M, NULL, size, dest_offset, source_offset);               \
        return pli_amx_request(endpoint, index, &message, 1);                                    \
    }                                                                                            \
    PLI_INLINE int AM_Reply##n(void *token, handler_t handler PLI_PARAMETERS(n))                 \
    {                                                                                            \
        PLI_AMX_MESSAGE(n, AM_REPLY_M, NULL, 0, 0, 0);                                           \
        return pli_amx_reply(token, &message);                                                   \
    }                                                                                            \
    PLI_INLINE int AM_ReplyI##n(void *token, handler_t handler, const void *data,                \
                                size_t size PLI_PARAMETERS(n))                                   \
    {                                                                                            \
        PLI_AMX_MESSAGE(n, AM_REPLY_IM, data, size, 0, 0);                                       \
        return pli_amx_reply(token, &message);                                                   \
    }                                                                                            \
    PLI_INLINE int AM_ReplyXfer##n(void *token, uintptr_t dest_offset, handler_t handler,        \
                                   const void *data, size_t size PLI_PARAMETERS(n))              \
    {                                                                                            \
        PLI_AMX_MESSAGE(n, AM_REPLY_XFER_M, data, size, dest_offset, 0);                         \
        return pli_amx_reply(token, &message);                                                   \
    }
PLI_EACH_ARITY(PLI_DEFINE_AM2)

/* One bundle and one endpoint on each rank, whose translation r is rank r. */

int AMX_SPMDStartup(int *argc, char ***argv, int network_depth, uint64_t *job_id, eb_t *bundle,
                    ep_t *endpoint);
int AMX_SPMDIsWorker(char **argv);
int AMX_SPMDMyProc(void);
int AMX_SPMDNumProcs(void);
int AMX_SPMDBarrier(void);
int AMX_SPMDAllGather(const void *mine, void *all, size_t size);
const char *AMX_SPMDgetenvMaster(const char *name);
int AMX_SPMDSetExitCallback(void (*callback)(int status));
int AMX_SPMDExit(int status);
extern void (*AMX_SPMDkillmyprocess)(int status);

/* Statistics. Loss and order are the conduit's business, so the fields from RequestsRetransmitted
 * on are there for source compatibility, and stay 0. */

typedef uint64_t amx_tick_t;

typedef struct {
    uint64_t RequestsSent[amx_NumCategories], RepliesSent[amx_NumCategories];
    uint64_t RequestsReceived[amx_NumCategories], RepliesReceived[amx_NumCategories];
    uint64_t ReturnedMessages;
    /* Arguments and payload. */
    uint64_t RequestDataBytesSent[amx_NumCategories], ReplyDataBytesSent[amx_NumCategories];
    /* The same with AM-2's envelope. */
    uint64_t RequestTotalBytesSent[amx_NumCategories], ReplyTotalBytesSent[amx_NumCategories];
    uint64_t TotalBytesSent;

    uint64_t RequestsRetransmitted[amx_NumCategories], RepliesRetransmitted[amx_NumCategories];
    uint64_t RepliesSquashed[amx_NumCategories], OutOfOrderRequests, OutOfOrderReplies;
    amx_tick_t RequestMinLatency, RequestMaxLatency, RequestSumLatency;
} amx_stats_t;

extern const amx_stats_t AMX_initial_stats;

int AMX_GetEndpointStatistics(ep_t endpoint, amx_stats_t *stats);
int AMX_ResetEndpointStatistics(ep_t endpoint);
int AMX_AggregateStatistics(amx_stats_t *sum, const amx_stats_t *more);

/* Prints to the FILE unless that is null. The text lasts until the next call. */
const char *AMX_DumpStatistics(void *file, const amx_stats_t *stats, int whole_job);

PLI_END_C

#endif
