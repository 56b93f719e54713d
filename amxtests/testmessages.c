/* Every shape of request and reply, with every argument count, way of sending and local-completion
 * option. Both ends number a peer's messages, and derive the whole message from its number. */
#include "harness.h"

#include <stddef.h>

enum shape { SHORT, MEDIUM, LONG, SHAPES };
enum way { FIXED, OWN_BUFFER, GIVEN_BUFFER, COMMIT_V2, WAYS };
enum completion { NOW, EVENT, GROUP, COMPLETIONS };
enum { ARITIES = 17, CASES = SHAPES * ARITIES * WAYS * COMPLETIONS, MOST_LONG = 200000 };
enum { SHORT_0 = TEST_FIRST_HANDLER, PAYLOAD_0 = SHORT_0 + ARITIES };

struct message {
    bool request;
    enum shape shape;
    enum way way;
    enum completion completion;
    unsigned nargs;
    gex_AM_Arg_t args[ARITIES];
    size_t size, offset; /* in the target's segment */
    uint64_t seed;
};

static size_t requests, replies, largest_long;
static char *sources[2], *next_base, *previous_base;
static gex_Event_t reply_event;

/* The last message is the largest Long. */
static struct message describe(size_t number, bool request)
{
    struct random random = test_random(2 * number + request);
    size_t mixed = number * 245 % CASES; /* coprime, so that a part of the run has every kind */
    struct message message = {.request = request,
                              .shape = (mixed + request) % SHAPES,
                              .nargs = mixed / SHAPES % ARITIES,
                              .way = mixed / SHAPES / ARITIES % WAYS,
                              .completion = mixed / SHAPES / ARITIES / WAYS,
                              .seed = random_next(&random)};
    for (unsigned i = 0; i < message.nargs; i++)
        message.args[i] = (gex_AM_Arg_t)random_next(&random);
    if (!request && message.completion == GROUP)
        message.completion = NOW;
    size_t most = message.shape == LONG ? MOST_LONG : gex_AM_LUBRequestMedium();
    if (message.shape != SHORT)
        message.size = random_below(&random, 20) ? random_size(&random, most) : most;
    message.offset = request * (MOST_LONG + 16) + random_below(&random, 16);
    if (number == test_scaled(CASES))
        message = (struct message){request, LONG, .size = largest_long, .seed = message.seed};
    return message;
}

#define ARG(i) , message->args[i]
#define ARGS(n) PLI_REPEAT_##n(ARG)

#define SEND_FIXED(n)                                                                         \
    case n:                                                                                   \
        if (message->shape == SHORT)                                                          \
            return token ? gex_AM_ReplyShort(token, SHORT_0 + (n), 0 ARGS(n))                 \
                         : gex_AM_RequestShort(test.tm, test.next, SHORT_0 + (n), 0 ARGS(n)); \
        if (message->shape == MEDIUM)                                                         \
            return token ? gex_AM_ReplyMedium(token, index, source, size, lc, 0 ARGS(n))      \
                         : gex_AM_RequestMedium(test.tm, test.next, index, source, size, lc,  \
                                                0 ARGS(n));                                   \
        return token ? gex_AM_ReplyLong(token, index, source, size, dest, lc, 0 ARGS(n))      \
                     : gex_AM_RequestLong(test.tm, test.next, index, source, size, dest, lc,  \
                                          0 ARGS(n));

static int send_fixed(const struct message *message, gex_Token_t token, void *source, void *dest,
                      gex_Event_t *lc)
{
    gex_AM_Index_t index = PAYLOAD_0 + message->nargs;
    size_t size = message->size;
    switch (message->nargs) {
        PLI_EACH_ARITY(SEND_FIXED)
    default:
        return -1;
    }
}

#define COMMIT_AS(direction, n)                                                              \
    if (message->way == COMMIT_V2)                                                           \
        return medium ? gex_AM_Commit##direction##Medium_v2(sd, index, size, 0 ARGS(n))      \
                      : gex_AM_Commit##direction##Long_v2(sd, index, size, dest, 0 ARGS(n)); \
    if (medium)                                                                              \
        gex_AM_Commit##direction##Medium(sd, index, size ARGS(n));                           \
    else                                                                                     \
        gex_AM_Commit##direction##Long(sd, index, size, dest ARGS(n));                       \
    return 0;
#define COMMIT(n)               \
    case n:                     \
        if (token) {            \
            COMMIT_AS(Reply, n) \
        }                       \
        COMMIT_AS(Request, n)

static int send_prepared(const struct message *message, gex_Token_t token, void *source, void *dest,
                         gex_Event_t *lc)
{
    gex_AM_Index_t index = PAYLOAD_0 + message->nargs;
    size_t size = message->size;
    unsigned nargs = message->nargs;
    bool medium = message->shape == MEDIUM;
    if (message->way == GIVEN_BUFFER) {
        source = NULL;
        lc = NULL;
    }
    gex_AM_SrcDesc_t sd;
    if (token)
        sd = medium ? gex_AM_PrepareReplyMedium(token, source, size, size, lc, 0, nargs)
                    : gex_AM_PrepareReplyLong(token, source, size, size, NULL, lc, 0, nargs);
    else if (medium)
        sd = gex_AM_PrepareRequestMedium(test.tm, test.next, source, size, size, lc, 0, nargs);
    else
        sd = gex_AM_PrepareRequestLong(test.tm, test.next, source, size, size, dest, lc, 0, nargs);
    CHECK_EQ(gex_AM_SrcDescSize(sd), size);
    if (source)
        CHECK_EQ(gex_AM_SrcDescAddr(sd), source);
    else
        test_fill(gex_AM_SrcDescAddr(sd), size, message->seed);
    switch (nargs) {
        PLI_EACH_ARITY(COMMIT)
    default:
        return -1;
    }
}

/* Spoils the source as soon as the chosen option allows. A handler may not wait for its event. */
static void send_message(size_t number, gex_Token_t token)
{
    struct message message = describe(number, !token);
    char *source = sources[!token] + number % 8;
    char *dest = (token ? previous_base : next_base) + message.offset;
    gex_Event_t event = GEX_EVENT_INVALID;
    gex_Event_t *const options[] = {GEX_EVENT_NOW, &event, GEX_EVENT_GROUP};
    bool has_source = message.shape != SHORT && message.way != GIVEN_BUFFER;
    if (has_source && message.completion == EVENT)
        event = GEX_EVENT_NO_OP; /* fatal to wait for, unless the call replaces it */
    test_fill(source, message.size, message.seed);
    CHECK_OK((message.shape == SHORT || message.way == FIXED ? send_fixed : send_prepared)(
        &message, token, source, dest, options[message.completion]));
    if (token && event) {
        reply_event = event;
        return;
    }
    if (!token) {
        gex_Event_Wait(event);
        if (message.completion == GROUP)
            gex_NBI_Wait(GEX_EC_AM, 0);
    }
    memset(source, 0, message.size);
}

static void receive(gex_Token_t token, void *data, size_t size, const gex_AM_Arg_t *args,
                    unsigned nargs, bool is_short)
{
    gex_Token_Info_t info;
    CHECK_EQ(gex_Token_Info(token, &info, GEX_TI_ALL), GEX_TI_ALL);
    size_t number = info.gex_is_req ? requests++ : replies++;
    struct message message = describe(number, info.gex_is_req);
    CHECK_EQ(info.gex_srcrank, message.request ? test.previous : test.next);
    CHECK_EQ(info.gex_ep, test.ep);
    CHECK_EQ(info.gex_is_long, message.shape == LONG);
    CHECK_EQ(info.gex_entry->gex_index, (is_short ? SHORT_0 : PAYLOAD_0) + nargs);
    CHECK_EQ(info.gex_entry->gex_nargs, nargs);
    CHECK_EQ(info.gex_entry->gex_cdata, &requests);

    CHECK_EQ(is_short, message.shape == SHORT);
    CHECK_EQ(nargs, message.nargs);
    for (unsigned i = 0; i < nargs; i++)
        CHECK_EQ(args[i], message.args[i]);
    CHECK_EQ(size, message.size);
    CHECK_PATTERN(data, size, message.seed);
    if (message.shape == LONG)
        CHECK_EQ(data, test.base + message.offset);
    else if (size)
        CHECK_EQ((uintptr_t)data % _Alignof(max_align_t), 0);
    if (!message.request)
        return;
    CHECK_EQ(gex_Token_MaxReplyMedium(token, GEX_EVENT_NOW, 0, nargs), gex_AM_LUBReplyMedium());
    CHECK_EQ(gex_Token_MaxReplyLong(token, GEX_EVENT_NOW, 0, nargs), gex_AM_LUBReplyLong());
    CHECK(reply_event != GEX_EVENT_NO_OP);
    send_message(number, token);
}

#define PARAMETER(i) , gex_AM_Arg_t a##i
#define VALUE(i) a##i,
#define DEFINE_HANDLERS(n)                                                               \
    static void on_short##n(gex_Token_t token PLI_REPEAT_##n(PARAMETER))                 \
    {                                                                                    \
        receive(token, NULL, 0, (gex_AM_Arg_t[]){PLI_REPEAT_##n(VALUE) 0}, n, true);     \
    }                                                                                    \
    static void on_payload##n(gex_Token_t token, void *data,                             \
                              size_t size PLI_REPEAT_##n(PARAMETER))                     \
    {                                                                                    \
        receive(token, data, size, (gex_AM_Arg_t[]){PLI_REPEAT_##n(VALUE) 0}, n, false); \
    }
PLI_EACH_ARITY(DEFINE_HANDLERS)

#define ENTRIES(n)                                         \
    HANDLER(SHORT_0 + (n), on_short##n, REQREP, SHORT, n), \
        HANDLER(PAYLOAD_0 + (n), on_payload##n, REQREP, MEDLONG, n),

static void exchange(size_t number)
{
    send_message(number, NULL);
    GASNET_BLOCKUNTIL(replies > number);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {PLI_EACH_ARITY(ENTRIES)};
    for (size_t i = 0; i < COUNT(handlers); i++)
        handlers[i].gex_cdata = &requests;
    largest_long = gex_AM_LUBRequestLong();
    if (test_scaled(largest_long) < largest_long)
        largest_long = test_scaled(largest_long / 4);
    size_t room = largest_long + 2 * (MOST_LONG + 16);
    test_start(&argc, &argv, room);
    sources[0] = test_alloc(room);
    sources[1] = test_alloc(room);
    next_base = test_segment_of(test.next);
    previous_base = test_segment_of(test.previous);
    test_register(handlers, COUNT(handlers));

    CHECK_EQ(gex_AM_MaxArgs(), ARITIES - 1);
    size_t count = test_scaled(CASES);
    for (size_t number = 0; number < count; number++)
        exchange(number);
    test_barrier();
    if (test.rank == 0)
        exchange(count);
    test_barrier();
    CHECK_EQ(requests, count + (test.previous == 0));
    gex_Event_Wait(reply_event);
    return test_finish();
}
