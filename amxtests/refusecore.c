/* Misuse of messages, put, get, events and locks ends the job and says why. */
#include "harness.h"

enum { RUN = TEST_FIRST_HANDLER, RUN_IN_REPLY, UNREGISTERED };

static char *remote, local[64];
static void (*in_handler)(gex_Token_t);
static gex_HSL_t lock = GEX_HSL_INITIALIZER;

static void on_run(gex_Token_t token)
{
    in_handler(token);
}

static void prepare(void)
{
    gex_AM_Entry_t handlers[] = {HANDLER(RUN, on_run, REQUEST, SHORT, 0),
                                 HANDLER(RUN_IN_REPLY, on_run, REPLY, SHORT, 0)};
    test_register(handlers, COUNT(handlers));
    remote = test_segment_of(test.next);
}

static gex_AM_SrcDesc_t prepared(void)
{
    return gex_AM_PrepareRequestMedium(test.tm, test.next, NULL, 8, 8, NULL, 0, 0);
}

static gex_AM_SrcDesc_t prepared_reply(gex_Token_t token)
{
    return gex_AM_PrepareReplyMedium(token, NULL, 8, 8, NULL, 0, 0);
}

static void reply(gex_Token_t token)
{
    gex_AM_ReplyShort0(token, RUN_IN_REPLY, 0);
}

/* The poll is for a reply, whose handler runs the function again. */
static void run_in_handler(void (*function)(gex_Token_t))
{
    in_handler = function;
    gex_AM_RequestShort0(test.tm, 0, RUN, 0);
    gasnet_AMPoll();
}

/* X(name, what rank 0 does, the message) */
/* clang-format off */
#define CASES(X) \
    X(put_past_end, gex_RMA_PutBlocking(test.tm, 1, remote + test.segment_size - 7, local, 8, 0), \
      "gex_RMA_PutBlocking: 8 bytes at 0x.* outside the segment of rank 1, which has 1048576") \
    X(get_before_start, gex_RMA_GetNB(test.tm, local, 1, remote - 1, 8, 0), \
      "gex_RMA_GetNB: 8 bytes at 0x.* outside the segment of rank 1") \
    X(size_wraps, gex_RMA_GetNBI(test.tm, local, 1, remote + 8, huge, 0), \
      "gex_RMA_GetNBI: 18446744073709551615 bytes at 0x.* outside") \
    X(long_outside, gex_AM_RequestLong0(test.tm, 1, RUN, local, 8, local, GEX_EVENT_NOW, 0), \
      "gex_AM_RequestLong: 8 bytes at 0x.* outside the segment of rank 1") \
    X(no_segment, gex_RMA_PutBlocking(gex_TM_Pair(test.ep, 3), 1, remote, local, 8, 0), \
      "endpoint 3 of rank 1 has no segment") \
    X(value_size, gex_RMA_GetBlockingVal(test.tm, 1, remote, (volatile size_t){9}, 0), \
      "of 9 bytes.* 1 to 8") \
    X(put_rank, gex_RMA_PutNBIVal(test.tm, 2, remote, 0, 8, 0), \
      "gex_RMA_PutNBI: rank 2 is out of range.* 0 to 1") \
    X(null_team, gex_AM_RequestShort0(GEX_TM_INVALID, 0, RUN, 0), \
      "gex_AM_RequestShort: the team is null") \
    X(unregistered, gex_AM_RequestShort0(test.tm, 1, UNREGISTERED, 0), \
      "from rank 0 names handler 131, which is not registered") \
    X(reserved_handler, gex_AM_RequestShort0(test.tm, 1, 5, 0), "names handler 5, .* 128 to 255") \
    X(other_arity, gex_AM_RequestShort1(test.tm, 1, RUN, 0, 7), \
      "gex_AM_RequestShort1 from rank 0 does not match handler 129 .on_run.") \
    X(other_shape, gex_AM_RequestMedium0(test.tm, 1, RUN, local, 8, GEX_EVENT_NOW, 0), \
      "gex_AM_RequestMedium0 from rank 0 does not match handler 129") \
    X(no_endpoint, gex_AM_RequestShort0(gex_TM_Pair(test.ep, 3), 1, RUN, 0), \
      "names endpoint 3, which this rank has not created") \
    X(long_medium, gex_AM_RequestMedium0(test.tm, 1, RUN, test.base, 65537, GEX_EVENT_NOW, 0), \
      "gex_AM_RequestMedium: a payload of 65537 bytes .* 0 to 65536") \
    X(long_long, gex_AM_RequestLong0(test.tm, 1, RUN, local, huge, remote, GEX_EVENT_NOW, 0), \
      "gex_AM_RequestLong: a payload of .* 0 to 16777216") \
    X(long_commit, gex_AM_CommitRequestMedium0(prepared(), RUN, 9), "9 bytes .* 0 to 8") \
    X(commit_arity, gex_AM_CommitRequestMedium1(prepared(), RUN, 8, 0), \
      "1 arguments, after a prepare for 0") \
    X(spent_descriptor, gex_AM_SrcDesc_t sd = prepared(); gex_AM_CancelRequestMedium(sd, 0); \
      gex_AM_CommitRequestMedium0(sd, RUN, 8), "is not this thread's prepared message") \
    X(poll_while_prepared, prepared(); gasnet_AMPoll(), "gasnet_AMPoll: .* between a prepare") \
    X(request_under_lock, gex_HSL_Lock(&lock); gex_AM_RequestShort0(test.tm, 1, RUN, 0), \
      "gex_AM_RequestShort: .* with a handler-safe lock held") \
    X(unlock_free_lock, gex_HSL_Unlock(&lock), "gex_HSL_Unlock: this thread does not hold") \
    X(wait_for_no_op, gex_Event_Wait(GEX_EVENT_NO_OP), "gex_Event_Wait: GEX_EVENT_NO_OP") \
    X(nested_region, gex_NBI_BeginAccessRegion(0); gex_NBI_BeginAccessRegion(0), \
      "is in an access region") \
    X(no_region, gex_NBI_EndAccessRegion(0), "has begun no access region")

/* The same, inside a request handler. */
#define HANDLER_CASES(X) \
    X(second_reply, reply(token); reply(token), "gex_AM_ReplyShort: a second reply in handler 129") \
    X(reply_while_prepared, prepared_reply(token); reply(token), "a second reply in handler 129") \
    X(reply_to_reply, reply(token), "gex_AM_ReplyShort: called in reply handler 130") \
    X(request, gex_AM_RequestShort0(test.tm, 1, RUN, 0), \
      "gex_AM_RequestShort: called inside a handler") \
    X(block, GASNET_BLOCKUNTIL(!token), "GASNET_BLOCKUNTIL: called inside a handler") \
    X(keeps_lock, gex_HSL_Lock(&lock), "handler 129 returned with a handler-safe lock held") \
    X(keeps_descriptor, prepared_reply(token), "handler 129 returned .* a prepared reply")
/* clang-format on */

static volatile size_t huge = SIZE_MAX;

#define DEFINE(name, action, message) \
    static void misuse_##name(void)   \
    {                                 \
        action;                       \
    }
#define DEFINE_IN_HANDLER(name, action, message) \
    static void handle_##name(gex_Token_t token) \
    {                                            \
        (void)token;                             \
        action;                                  \
    }                                            \
    DEFINE(name, run_in_handler(handle_##name), message)
#define ENTRY(name, action, message) {#name, misuse_##name, message},

CASES(DEFINE)
HANDLER_CASES(DEFINE_IN_HANDLER)

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {CASES(ENTRY) HANDLER_CASES(ENTRY)};
    return test_refusals(argc, argv, prepare, cases, COUNT(cases));
}
