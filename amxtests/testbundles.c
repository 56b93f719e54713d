/* AM-2: bundles, event masks, tags, translation tables, and messages that come back. */
#include "spmd.h"

enum { ECHO = 1, ECHOED, STORE, FLUSH, FLUSHED, BAD_REPLY, UNSET };
enum { TAG = 42, SEGMENT = 64 };

/* A further endpoint on every rank, whose translation 0 is the next rank's. */
struct ring {
    eb_t bundle;
    ep_t ep;
    en_t next;
};

static int requests, replies, flushes, returns;
static char segment[SEGMENT];

static struct returned {
    int status;
    op_t opcode;
    handler_t handler;
    int32_t argument;
    size_t nbytes;
    uintptr_t dest_offset;
    en_t from;
} returned;

static void on_echo(void *token, int32_t number)
{
    requests++;
    AM_Safe(AM_Reply1(token, ECHOED, number));
    CHECK_EQ(AM_Reply1(token, ECHOED, number), AM_ERR_BAD_ARG);
    CHECK_EQ(AM_Request0(spmd.ep, 0, FLUSH), AM_ERR_IN_USE);
    CHECK_EQ(AM_Poll(spmd.bundle), AM_ERR_IN_USE);
    CHECK_EQ(AM_FreeEndpoint(spmd.ep), AM_ERR_IN_USE);
}

static void on_echoed(void *token, int32_t number)
{
    CHECK_EQ(number, replies++);
    CHECK_EQ(AM_Reply0(token, FLUSHED), AM_ERR_BAD_ARG);
}

static void on_store(void *token, void *data, size_t size, int32_t number)
{
    (void)data, (void)size;
    on_echo(token, number);
}

static void on_bad_reply(void *token, int32_t number)
{
    AM_Safe(AM_ReplyXfer1(token, SEGMENT, STORE, "x", 1, number));
}

static void on_returned(int status, op_t opcode, void *argblock)
{
    const amx_argblock_t *message = argblock;
    CHECK_EQ(message->nargs, 1);
    returned = (struct returned){
        status, opcode, message->handler, message->args[0], message->nbytes, message->dest_offset,
        {0}};
    AM_Safe(AM_GetSourceEndpoint(argblock, &returned.from));
    CHECK_EQ(AM_Reply0(argblock, FLUSHED), AM_ERR_BAD_ARG);
    if (opcode == AM_REQUEST_IM && message->nbytes < 100)
        CHECK_PATTERN(message->data, message->nbytes, message->args[0]);
    returns++;
}

static void on_flush(void *token)
{
    AM_Safe(AM_Reply0(token, FLUSHED));
}

static void on_flushed(void *token)
{
    (void)token;
    flushes++;
}

/* Afterwards, all that any rank has sent to its neighbours in the ring has arrived. Requests and
 * replies each keep their order, so a round trip both ways pushes them through. */
static void flush(void)
{
    spmd_barrier();
    flushes = 0;
    AM_Safe(AM_Request0(spmd.ep, spmd.next, FLUSH));
    AM_Safe(AM_Request0(spmd.ep, spmd.previous, FLUSH));
    SERVE_UNTIL(spmd.bundle, flushes == 2);
    spmd_barrier();
}

static struct ring make_ring(void)
{
    struct ring ring;
    en_t name, *names = test_alloc(spmd.size * sizeof *names);
    AM_Safe(AM_AllocateBundle(AM_SEQ, &ring.bundle));
    AM_Safe(AM_AllocateEndpoint(ring.bundle, &ring.ep, &name));
    AM_Safe(AM_SetTag(ring.ep, TAG));
    AM_Safe(AM_SetSeg(ring.ep, segment, sizeof segment));
    AM_Safe(AM_SetHandler(ring.ep, 0, on_returned));
    AM_Safe(AM_SetHandler(ring.ep, ECHO, on_echo));
    AM_Safe(AM_SetHandler(ring.ep, ECHOED, on_echoed));
    AM_Safe(AM_SetHandler(ring.ep, STORE, on_store));
    AM_Safe(AM_SetHandler(ring.ep, BAD_REPLY, on_bad_reply));
    AM_Safe(AMX_SPMDAllGather(&name, names, sizeof name));
    ring.next = names[spmd.next];
    free(names);
    AM_Safe(AM_Map(ring.ep, 0, ring.next, TAG));
    AM_Safe(AM_SetExpectedResources(ring.ep, 1, 1));
    requests = replies = returns = 0;
    return ring;
}

static void end_ring(struct ring ring)
{
    spmd_barrier();
    AM_Safe(AM_FreeBundle(ring.bundle));
}

/* A request may poll its own bundle, so these come from an endpoint outside the ring's. */
static void send_unpolled(struct ring ring, int count)
{
    eb_t aside;
    ep_t sender;
    en_t name;
    AM_Safe(AM_AllocateBundle(AM_SEQ, &aside));
    AM_Safe(AM_AllocateEndpoint(aside, &sender, &name));
    AM_Safe(AM_Map(sender, 0, ring.next, TAG));
    AM_Safe(AM_SetHandler(sender, 0, on_returned));
    AM_Safe(AM_SetHandler(sender, ECHOED, on_echoed));
    for (int number = 0; number < count; number++)
        AM_Safe(AM_Request1(sender, 0, ECHO, number));
    AM_Safe(AM_MoveEndpoint(sender, aside, spmd.bundle));
    AM_Safe(AM_FreeBundle(aside));
    flush();
}

static int event_mask(eb_t bundle)
{
    int mask = -1;
    AM_Safe(AM_GetEventMask(bundle, &mask));
    return mask;
}

static void messages_wait_for_their_bundle(void)
{
    struct ring ring = make_ring();
    CHECK_EQ(event_mask(ring.bundle), AM_NOEVENTS);
    CHECK_EQ(AM_WaitSema(ring.bundle), AM_ERR_BAD_ARG);
    AM_Safe(AM_SetEventMask(ring.bundle, AM_NOTEMPTY));
    CHECK_EQ(event_mask(ring.bundle), AM_NOTEMPTY);
    spmd_barrier();

    send_unpolled(ring, 50);
    CHECK_EQ(event_mask(ring.bundle), AM_NOEVENTS);
    AM_Safe(AM_WaitSema(ring.bundle));
    CHECK_EQ(requests, 0);

    /* A mask that is set over waiting messages fires at once. */
    AM_Safe(AM_SetEventMask(ring.bundle, AM_NOTEMPTY));
    AM_Safe(AM_WaitSema(ring.bundle));
    AM_Safe(AM_Poll(ring.bundle));
    CHECK_EQ(requests, 50);
    SERVE_UNTIL(spmd.bundle, replies == 50);
    end_ring(ring);
}

static void messages_move_with_their_endpoint(void)
{
    struct ring ring = make_ring();
    send_unpolled(ring, 3);
    eb_t other;
    AM_Safe(AM_AllocateBundle(AM_PAR, &other));
    AM_Safe(AM_SetEventMask(other, AM_NOTEMPTY));
    CHECK_EQ(AM_MoveEndpoint(ring.ep, other, ring.bundle), AM_ERR_BAD_ARG);
    AM_Safe(AM_MoveEndpoint(ring.ep, ring.bundle, other));
    AM_Safe(AM_Poll(ring.bundle));
    CHECK_EQ(requests, 0);
    AM_Safe(AM_WaitSema(other));
    AM_Safe(AM_Poll(other));
    CHECK_EQ(requests, 3);
    SERVE_UNTIL(spmd.bundle, replies == 3);
    end_ring(ring);
    AM_Safe(AM_FreeBundle(other));
}

#define CHECK_RETURN(call, wanted_status, wanted_opcode, wanted_handler) \
    do {                                                                 \
        int before = returns;                                            \
        AM_Safe(call);                                                   \
        SERVE_UNTIL(spmd.bundle, returns > before);                      \
        CHECK_EQ(returned.status, wanted_status);                        \
        CHECK_EQ(returned.opcode, wanted_opcode);                        \
        CHECK_EQ(returned.handler, wanted_handler);                      \
        CHECK_EQ(returned.argument, 7);                                  \
    } while (0)

static void set_tags(struct ring ring, tag_t own, tag_t sent)
{
    spmd_barrier();
    AM_Safe(AM_SetTag(ring.ep, own));
    AM_Safe(AMX_SetTranslationTag(ring.ep, 0, sent));
    spmd_barrier();
}

static void tags_admit_requests(void)
{
    struct ring ring = make_ring();
    AM_Safe(AM_MoveEndpoint(ring.ep, ring.bundle, spmd.bundle));
    char data[20];
    test_fill(data, sizeof data, 7);
    const tag_t refused[][2] = {
        {TAG, TAG + 1}, {TAG, TAG + ((tag_t)1 << 40)}, {TAG, AM_ALL}, {AM_NONE, AM_NONE}};
    for (size_t i = 0; i < COUNT(refused); i++) {
        set_tags(ring, refused[i][0], refused[i][1]);
        CHECK_RETURN(AM_RequestI1(ring.ep, 0, STORE, data, sizeof data, 7), EBADTAG, AM_REQUEST_IM,
                     STORE);
        CHECK(returned.nbytes == sizeof data && AMX_enEqual(returned.from, ring.next));
        CHECK_RETURN(AM_RequestXfer1(ring.ep, 0, 0, STORE, data, sizeof data, 7), EBADTAG,
                     AM_REQUEST_XFER_M, STORE);
    }
    set_tags(ring, AM_ALL, 12345);
    CHECK_BYTES(segment, sizeof segment, 0);
    AM_Safe(AM_Request1(ring.ep, 0, ECHO, 0));
    SERVE_UNTIL(spmd.bundle, replies == 1);
    end_ring(ring);
    CHECK_EQ(requests, 1);

    amx_stats_t stats;
    AM_Safe(AMX_GetEndpointStatistics(ring.ep, &stats));
    CHECK_EQ(stats.ReturnedMessages, 2 * COUNT(refused));
    AM_Safe(AM_FreeEndpoint(ring.ep));
}

static void handlers_and_bounds_are_checked(void)
{
    struct ring ring = make_ring();
    ep_t ep = ring.ep;
    AM_Safe(AM_MoveEndpoint(ep, ring.bundle, spmd.bundle));
    CHECK_RETURN(AM_Request1(ep, 0, UNSET, 7), EBADHANDLER, AM_REQUEST_M, UNSET);
    CHECK_RETURN(AM_Request1(ep, 0, 0, 7), EBADHANDLER, AM_REQUEST_M, 0);
    CHECK_RETURN(AM_RequestXfer1(ep, 0, 0, UNSET, "ab", 2, 7), EBADHANDLER, AM_REQUEST_XFER_M,
                 UNSET);
    CHECK_RETURN(AM_RequestXfer1(ep, 0, SEGMENT, STORE, "ab", 1, 7), EBADSEGOFF, AM_REQUEST_XFER_M,
                 STORE);
    CHECK_RETURN(AM_RequestXfer1(ep, 0, UINTPTR_MAX, STORE, "ab", 2, 7), EBADSEGOFF,
                 AM_REQUEST_XFER_M, STORE);
    CHECK_RETURN(AM_RequestXfer1(ep, 0, SEGMENT - 1, STORE, "ab", 2, 7), EBADLENGTH,
                 AM_REQUEST_XFER_M, STORE);
    CHECK(returned.nbytes == 2 && returned.dest_offset == SEGMENT - 1);
    CHECK_RETURN(AM_GetXfer1(ep, 0, SEGMENT - 2, STORE, 0, 3, 7), EBADLENGTH, AM_GET_XFER_M, STORE);
    CHECK_EQ(returned.nbytes, 3);
    CHECK_EQ(AM_GetXfer1(ep, 0, 0, STORE, SEGMENT - 2, 3, 7), AM_ERR_BAD_ARG);
    CHECK_EQ(AM_GetXfer1(ep, 0, 0, UNSET, 0, 3, 7), AM_ERR_BAD_ARG);

    /* A refused reply goes back to the rank that replied. */
    int before = returns;
    spmd_barrier();
    AM_Safe(AM_Request1(ep, 0, BAD_REPLY, 7));
    SERVE_UNTIL(spmd.bundle, returns > before);
    CHECK(returned.status == EBADSEGOFF && returned.opcode == AM_REPLY_XFER_M);

    AM_Safe(AM_RequestXfer1(ep, 0, 1 << 20, STORE, NULL, 0, 0));
    SERVE_UNTIL(spmd.bundle, replies == 1);
    end_ring(ring);
    CHECK_BYTES(segment, sizeof segment, 0);
    AM_Safe(AM_FreeEndpoint(ep));
}

static void freed_endpoints_return_their_messages(void)
{
    struct ring ring = make_ring();
    send_unpolled(ring, 3);
    AM_Safe(AM_FreeBundle(ring.bundle));
    SERVE_UNTIL(spmd.bundle, returns == 3);
    CHECK(returned.status == EBADENDPOINT && returned.argument == 2);
    CHECK_EQ(AM_SetTag(ring.ep, TAG), AM_ERR_BAD_ARG);
    CHECK_EQ(AM_Poll(ring.bundle), AM_ERR_BAD_ARG);

    /* The old name does not reach the endpoint that has taken its place. */
    struct ring successor = make_ring();
    CHECK(!AMX_enEqual(successor.next, ring.next));
    AM_Safe(AM_MoveEndpoint(successor.ep, successor.bundle, spmd.bundle));
    AM_Safe(AM_Map(successor.ep, 1, ring.next, TAG));
    CHECK_RETURN(AM_Request1(successor.ep, 1, ECHO, 7), EBADENDPOINT, AM_REQUEST_M, ECHO);
    end_ring(successor);
    CHECK_EQ(requests, 0);
    AM_Safe(AM_FreeEndpoint(successor.ep));
}

static void a_reply_to_a_freed_endpoint_is_rejected(void)
{
    struct ring ring = make_ring(), gone = make_ring();
    AM_Safe(AM_Map(gone.ep, 1, ring.next, TAG));
    AM_Safe(AM_Request1(gone.ep, 1, ECHO, 7));
    AM_Safe(AM_FreeBundle(gone.bundle));
    flush();
    AM_Safe(AM_MoveEndpoint(ring.ep, ring.bundle, spmd.bundle));
    SERVE_UNTIL(spmd.bundle, returns == 1);
    CHECK(returned.status == EREPLYREJECTED && returned.opcode == AM_REPLY_M);
    end_ring(ring);
    AM_Safe(AM_FreeEndpoint(ring.ep));
}

static void a_bundle_that_is_not_polled_fills_up(void)
{
    static char data[AM_MaxMedium()];
    eb_t idle;
    ep_t full;
    en_t name;
    struct ring ring = make_ring();
    AM_Safe(AM_AllocateBundle(AM_SEQ, &idle));
    AM_Safe(AM_AllocateEndpoint(idle, &full, &name));
    AM_Safe(AM_Map(ring.ep, 1, name, TAG));
    int sent = 0;
    for (; spmd.rank == 0 && !returns; sent++) {
        CHECK(sent < 2000);
        AM_Safe(AM_RequestI1(ring.ep, 1, STORE, data, sizeof data, 7));
    }
    CHECK(spmd.rank != 0 || (returned.status == ECONGESTION && sent > 100));
    AM_Safe(AM_FreeBundle(idle));
    SERVE_UNTIL(ring.bundle, returns == sent);
    end_ring(ring);
}

static void tables_grow_and_shrink(void)
{
    struct ring ring = make_ring();
    int count, most, index;
    AM_Safe(AM_GetNumTranslations(ring.ep, &count));
    AM_Safe(AM_MaxNumTranslations(&most));
    CHECK(count >= 256 && most > count);
    CHECK_EQ(AM_Map(ring.ep, 0, ring.next, TAG), AM_ERR_IN_USE);
    CHECK_EQ(AM_Map(ring.ep, count, ring.next, TAG), AM_ERR_BAD_ARG);
    CHECK_EQ(AM_Map(ring.ep, -1, ring.next, TAG), AM_ERR_BAD_ARG);
    CHECK_EQ(AM_Map(ring.ep, 1, (en_t){0}, TAG), AM_ERR_BAD_ARG);
    CHECK_EQ(AM_Request0(ring.ep, 1, ECHO), AM_ERR_BAD_ARG);
    CHECK_EQ(AM_RequestI0(ring.ep, 0, STORE, segment, AM_MaxMedium() + 1), AM_ERR_BAD_ARG);
    CHECK_EQ(AM_RequestI0(ring.ep, 0, STORE, NULL, 1), AM_ERR_BAD_ARG);
    for (int wanted = 1; wanted < count; wanted++) {
        AM_Safe(AM_MapAny(ring.ep, &index, ring.next, wanted));
        CHECK_EQ(index, wanted);
    }
    CHECK_EQ(AM_MapAny(ring.ep, &index, ring.next, TAG), AM_ERR_RESOURCE);
    CHECK_EQ(AM_SetNumTranslations(ring.ep, most + 1), AM_ERR_BAD_ARG);
    AM_Safe(AM_SetNumTranslations(ring.ep, count + 1));
    CHECK(AM_GetTranslationInuse(ring.ep, count) != AM_OK);
    AM_Safe(AM_Map(ring.ep, count, ring.next, TAG));
    CHECK_EQ(AM_SetNumTranslations(ring.ep, count), AM_ERR_IN_USE);
    AM_Safe(AM_UnMap(ring.ep, count));
    CHECK_EQ(AM_UnMap(ring.ep, count), AM_ERR_BAD_ARG);
    AM_Safe(AM_SetNumTranslations(ring.ep, count));
    tag_t tag;
    AM_Safe(AM_GetTranslationTag(ring.ep, count - 1, &tag));
    CHECK_EQ(tag, count - 1);

    handler_t handler = 0;
    int set = 0;
    for (; AM_SetHandlerAny(ring.ep, &handler, on_flush) == AM_OK; set++)
        CHECK(handler == FLUSH || handler == FLUSHED || handler > BAD_REPLY);
    CHECK_EQ(set, AM_MaxNumHandlers() - 5);
    end_ring(ring);
}

int main(int argc, char **argv)
{
    eb_t bundle;
    AMX_VerboseErrors = 0;
    CHECK_EQ(AM_AllocateBundle(AM_SEQ, &bundle), AM_ERR_NOT_INIT);
    CHECK_EQ(AMX_SPMDBarrier(), AM_ERR_NOT_INIT);
    AM_Safe(AM_Init());
    spmd_start(&argc, &argv);
    AM_Safe(AM_Terminate()); /* the SPMD calls still use it */
    AM_Safe(AM_SetHandler(spmd.ep, FLUSH, on_flush));
    AM_Safe(AM_SetHandler(spmd.ep, FLUSHED, on_flushed));

    messages_wait_for_their_bundle();
    messages_move_with_their_endpoint();
    tags_admit_requests();
    handlers_and_bounds_are_checked();
    freed_endpoints_return_their_messages();
    a_reply_to_a_freed_endpoint_is_rejected();
    a_bundle_that_is_not_polled_fills_up();
    tables_grow_and_shrink();

    spmd_barrier();
    AM_Safe(AM_Terminate());
    CHECK_EQ(AM_Poll(spmd.bundle), AM_ERR_NOT_INIT);
    return spmd_finish();
}
