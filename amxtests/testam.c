/* AM-2: every call with every number of arguments; tokens; and the statistics that result. */
#include "spmd.h"

enum {
    ARITIES = AM_MaxShort() + 1,
    SIZE = 300,
    REPLY_AT = SIZE,
    GET_AT = 2 * SIZE,
    SOURCE_AT = 3 * SIZE
};

#define SHORT_HANDLER(n) (1 + (n))
#define PAYLOAD_HANDLER(n) (1 + ARITIES + (n))

static char segment[4 * SIZE], payload[SIZE];
static int replies;
static bool getting;

static int32_t argument(int position)
{
    return (int32_t)(0x80000001U + 0x0f1e2d3cU * position);
}

#define ARGUMENT(i) , argument(i)
#define ARGUMENTS(n) PLI_REPEAT_##n(ARGUMENT)
#define CALL(function, ...) AM_Safe(function(__VA_ARGS__))

#define DEFINE_SENDERS(n)                                                                 \
    static void request##n(amx_category_t category)                                       \
    {                                                                                     \
        if (category == amx_Short)                                                        \
            CALL(AM_Request##n, spmd.ep, spmd.next, SHORT_HANDLER(n) ARGUMENTS(n));       \
        else if (category == amx_Medium)                                                  \
            CALL(AM_RequestI##n, spmd.ep, spmd.next, PAYLOAD_HANDLER(n), payload,         \
                 SIZE ARGUMENTS(n));                                                      \
        else                                                                              \
            CALL(AM_RequestXfer##n, spmd.ep, spmd.next, 0, PAYLOAD_HANDLER(n), payload,   \
                 SIZE ARGUMENTS(n));                                                      \
    }                                                                                     \
    static int request_async##n(void)                                                     \
    {                                                                                     \
        return AM_RequestXferAsync##n(spmd.ep, spmd.next, 0, PAYLOAD_HANDLER(n), payload, \
                                      SIZE ARGUMENTS(n));                                 \
    }                                                                                     \
    static void get##n(void)                                                              \
    {                                                                                     \
        CALL(AM_GetXfer##n, spmd.ep, spmd.next, SOURCE_AT, PAYLOAD_HANDLER(n), GET_AT,    \
             SIZE ARGUMENTS(n));                                                          \
    }                                                                                     \
    static void reply##n(void *token, amx_category_t category)                            \
    {                                                                                     \
        if (category == amx_Short)                                                        \
            CALL(AM_Reply##n, token, SHORT_HANDLER(n) ARGUMENTS(n));                      \
        else if (category == amx_Medium)                                                  \
            CALL(AM_ReplyI##n, token, PAYLOAD_HANDLER(n), payload, SIZE ARGUMENTS(n));    \
        else                                                                              \
            CALL(AM_ReplyXfer##n, token, REPLY_AT, PAYLOAD_HANDLER(n), payload,           \
                 SIZE ARGUMENTS(n));                                                      \
    }
PLI_EACH_ARITY(DEFINE_SENDERS)

#define SENDERS(n) {request##n, request_async##n, get##n, reply##n},
static const struct {
    void (*request)(amx_category_t category);
    int (*request_async)(void);
    void (*get)(void);
    void (*reply)(void *token, amx_category_t category);
} senders[] = {PLI_EACH_ARITY(SENDERS)};

static void check_token(void *token, int source, bool is_request)
{
    en_t name, wanted_name;
    ep_t endpoint;
    tag_t tag, wanted_tag;
    int index;
    AM_Safe(AM_GetSourceEndpoint(token, &name));
    AM_Safe(AM_GetTranslationName(spmd.ep, source, &wanted_name));
    CHECK(AMX_enEqual(name, wanted_name));
    AM_Safe(AMX_GetSourceId(token, &index));
    CHECK_EQ(index, source);
    AM_Safe(AM_GetDestEndpoint(token, &endpoint));
    CHECK_EQ(endpoint, spmd.ep);
    AM_Safe(AM_GetMsgTag(token, &tag));
    AM_Safe(AM_GetTranslationTag(spmd.ep, is_request ? spmd.rank : source, &wanted_tag));
    CHECK_EQ(tag, wanted_tag);
}

static void handle(void *token, char *data, size_t size, int nargs, const int32_t *args)
{
    handler_t handler;
    amx_category_t category;
    int is_request;
    AM_Safe(AMX_GetTokenInfo(token, &handler, &category, &is_request));
    int source = is_request ? spmd.previous : spmd.next;
    check_token(token, source, is_request);
    for (int i = 0; i < nargs; i++)
        CHECK_EQ(args[i], argument(i));
    CHECK_EQ(handler, category == amx_Short ? SHORT_HANDLER(nargs) : PAYLOAD_HANDLER(nargs));
    CHECK_EQ(size, category == amx_Short ? 0 : SIZE);
    CHECK_PATTERN(data, size, source);
    if (category == amx_Long) {
        CHECK_EQ(data, segment + (is_request ? 0 : getting ? GET_AT : REPLY_AT));
        memset(data, 0, size);
    }
    if (is_request)
        senders[nargs].reply(token, category);
    else
        replies++;
}

#define DEFINE_HANDLERS(n)                                                            \
    static void on_short##n(void *token PLI_PARAMETERS(n))                            \
    {                                                                                 \
        PLI_GATHER(n);                                                                \
        handle(token, NULL, 0, n, pli_args);                                          \
    }                                                                                 \
    static void on_payload##n(void *token, void *data, size_t size PLI_PARAMETERS(n)) \
    {                                                                                 \
        PLI_GATHER(n);                                                                \
        handle(token, data, size, n, pli_args);                                       \
    }
PLI_EACH_ARITY(DEFINE_HANDLERS)

#define SET_HANDLERS(n)                                             \
    AM_Safe(AM_SetHandler(spmd.ep, SHORT_HANDLER(n), on_short##n)); \
    AM_Safe(AM_SetHandler(spmd.ep, PAYLOAD_HANDLER(n), on_payload##n));

static void check_statistics(void)
{
    const uint64_t argument_bytes = sizeof(int32_t) * ARITIES * (ARITIES - 1) / 2;
    amx_stats_t stats, sum = AMX_initial_stats;
    AM_Safe(AMX_GetEndpointStatistics(spmd.ep, &stats));
    AM_Safe(AMX_AggregateStatistics(&sum, &stats));
    AM_Safe(AMX_AggregateStatistics(&sum, &stats));
    uint64_t total = 0;
    for (int category = 0; category < amx_NumCategories; category++) {
        /* A get is a Short request and a Long reply. */
        uint64_t requests = category == amx_Medium ? 1 : 2, answers = category == amx_Long ? 3 : 1;
        uint64_t bytes = argument_bytes + (category == amx_Short ? 0 : ARITIES * SIZE);
        CHECK_EQ(stats.RequestsSent[category], requests * ARITIES);
        CHECK_EQ(stats.RequestsReceived[category], requests * ARITIES);
        CHECK_EQ(stats.RepliesSent[category], answers * ARITIES);
        CHECK_EQ(stats.RepliesReceived[category], answers * ARITIES);
        CHECK_EQ(stats.RequestDataBytesSent[category], requests * bytes);
        CHECK_EQ(sum.ReplyDataBytesSent[category], 2 * answers * bytes);
        total += stats.RequestTotalBytesSent[category] + stats.ReplyTotalBytesSent[category];
    }
    CHECK_EQ(sum.TotalBytesSent, 2 * total);
    CHECK(strstr(AMX_DumpStatistics(NULL, &stats, 0),
                 "requests sent                    34             17             34\n"));

    AM_Safe(AMX_ResetEndpointStatistics(spmd.ep));
    AM_Safe(AMX_GetEndpointStatistics(spmd.ep, &stats));
    CHECK_BYTES(&stats, sizeof stats, 0);
}

int main(int argc, char **argv)
{
    spmd_start(&argc, &argv);
    test_fill(payload, SIZE, spmd.rank);
    test_fill(segment + SOURCE_AT, SIZE, spmd.rank);
    AM_Safe(AM_SetSeg(spmd.ep, segment, sizeof segment));
    PLI_EACH_ARITY(SET_HANDLERS)
    spmd_barrier();

    for (int nargs = 0; nargs < ARITIES; nargs++) {
        senders[nargs].request(amx_Short);
        senders[nargs].request(amx_Medium);
        senders[nargs].request(amx_Long);
        int result;
        while ((result = senders[nargs].request_async()) == AM_ERR_IN_USE)
            AM_Safe(AM_Poll(spmd.bundle));
        CHECK_EQ(result, AM_OK);
    }
    SERVE_UNTIL(spmd.bundle, replies == 4 * ARITIES);
    getting = true;
    for (int nargs = 0; nargs < ARITIES; nargs++)
        senders[nargs].get();
    SERVE_UNTIL(spmd.bundle, replies == 5 * ARITIES);
    spmd_barrier();
    check_statistics();
    return spmd_finish();
}
