/* Peers that do not poll: GEX_FLAG_IMMEDIATE refuses instead of waiting, a refusal sends nothing,
 * all that was accepted arrives, and neither end piles up messages without bound.
 *
 * Every request is answered and no sender polls. So a refusal must come whenever the peer happens
 * to run. */
#include "harness.h"

enum { REQUEST = TEST_FIRST_HANDLER, REPLY, ASK_MUCH, MUCH, SERVED, TOTAL, OWN };
enum { SIZE = 60000 };

/* Far more than queues, socket buffers and backlogs hold together. */
enum { MOST_MESSAGES = 2000000, MOST_BYTES = 128 << 20, MOST_WAITING = 16 << 20 };

static size_t accepted, requests, replies, told_total = SIZE_MAX, much_served, much_received;
static size_t own_handled;
static char source[SIZE], *remote;

static void on_request(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t number)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_IS_LONG);
    CHECK_EQ(number, requests++);
    CHECK_PATTERN(data, size, info.gex_is_long ? 0 : number);
    /* A refused reply leaves the token usable. */
    if (gex_AM_ReplyMedium(token, REPLY, data, size, GEX_EVENT_NOW, GEX_FLAG_IMMEDIATE, number))
        gex_AM_ReplyMedium(token, REPLY, data, size, GEX_EVENT_NOW, 0, number);
}

static void on_reply(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t number)
{
    (void)token, (void)data, (void)size;
    CHECK_EQ(number, replies++);
}

static void on_total(gex_Token_t token, gex_AM_Arg_t total)
{
    (void)token;
    told_total = (size_t)total;
}

static bool try_medium(size_t size, gex_AM_Arg_t number)
{
    test_fill(source, size, number);
    return !gex_AM_RequestMedium(test.tm, test.next, REQUEST, source, size, GEX_EVENT_NOW,
                                 GEX_FLAG_IMMEDIATE, number);
}

static bool try_long(size_t size, gex_AM_Arg_t number)
{
    test_fill(source, size, 0);
    return !gex_AM_RequestLong(test.tm, test.next, REQUEST, source, size, remote, GEX_EVENT_NOW,
                               GEX_FLAG_IMMEDIATE, number);
}

static bool try_prepare(size_t size, gex_AM_Arg_t number)
{
    gex_AM_SrcDesc_t sd = gex_AM_PrepareRequestMedium(test.tm, test.next, NULL, size, size, NULL,
                                                      GEX_FLAG_IMMEDIATE, 1);
    if (sd == GEX_AM_SRCDESC_NO_OP)
        return false;
    test_fill(gex_AM_SrcDescAddr(sd), size, number);
    gex_AM_CommitRequestMedium(sd, REQUEST, size, number);
    return true;
}

/* A refused commit keeps its descriptor, which may then be cancelled. */
static bool try_commit(size_t size, gex_AM_Arg_t number)
{
    test_fill(source, size, number);
    gex_AM_SrcDesc_t sd = gex_AM_PrepareRequestMedium(test.tm, test.next, source, size, size,
                                                      GEX_EVENT_NOW, GEX_FLAG_IMMEDIATE, 1);
    if (sd == GEX_AM_SRCDESC_NO_OP)
        return false;
    if (!gex_AM_CommitRequestMedium_v2(sd, REQUEST, size, GEX_FLAG_IMMEDIATE, number))
        return true;
    CHECK_EQ(gex_AM_SrcDescAddr(sd), source);
    CHECK_EQ(gex_AM_SrcDescSize(sd), size);
    CHECK_OK(gex_AM_CancelRequestMedium(sd, 0));
    return false;
}

static void send_until_refused(bool (*try)(size_t, gex_AM_Arg_t), size_t size)
{
    test_barrier();
    size_t first = accepted, handled = requests + replies;
    while (try(size, (gex_AM_Arg_t)accepted)) {
        memset(source, 0, size);
        size_t count = ++accepted - first;
        /* Longs to a neighbour are in place at once, and take only a slot each. */
        CHECK_THAT(count < MOST_MESSAGES && (try == try_long || count * size < MOST_BYTES),
                   "%zu messages of %zu bytes were accepted without a poll", count, size);
    }
    CHECK_EQ(requests + replies, handled);

    gex_AM_RequestShort(test.tm, test.next, TOTAL, 0, (gex_AM_Arg_t)accepted);
    GASNET_BLOCKUNTIL(replies == accepted && told_total != SIZE_MAX);
    CHECK_EQ(requests, told_total);
    told_total = SIZE_MAX;
}

static void on_ask_much(gex_Token_t token)
{
    static char answer[SIZE];
    test_fill(answer, SIZE, much_served++);
    gex_AM_ReplyMedium(token, MUCH, answer, SIZE, GEX_EVENT_NOW, 0);
}

static void on_much(gex_Token_t token, void *data, size_t size)
{
    (void)token;
    CHECK_EQ(size, SIZE);
    CHECK_PATTERN(data, size, much_received++);
}

/* A request overtakes the replies that wait, and so can tell how many there are. */
static void on_served(gex_Token_t token, gex_AM_Arg_t served)
{
    (void)token;
    CHECK_THAT((size_t)served <= much_received + MOST_WAITING / SIZE,
               "%zu replies of %d bytes were waiting", served - much_received, SIZE);
}

/* Small requests with large replies, many of which are under way before the first is answered. The
 * naps only make it likely that a fault shows. */
static void replies_do_not_pile_up(void)
{
    size_t asked = 0;
    test_barrier();
    if (test.rank == 0) {
        while (asked < 2 * MOST_WAITING / SIZE &&
               !gex_AM_RequestShort(test.tm, 1, ASK_MUCH, GEX_FLAG_IMMEDIATE))
            asked++;
        test_sleep_ms(40);
        GASNET_BLOCKUNTIL(much_received == asked);
    } else if (test.rank == 1) {
        test_sleep_ms(5);
        for (int i = 0; i < 100; i++)
            gasnet_AMPoll();
        gex_AM_RequestShort(test.tm, 0, SERVED, 0, (gex_AM_Arg_t)much_served);
    }
    test_barrier();
}

static void on_own(gex_Token_t token)
{
    (void)token;
    own_handled++;
}

/* However many requests are ahead of it. */
static void a_request_to_this_rank_is_handled_on_return(void)
{
    size_t sent = 0;
    for (int round = 0; round < 3; round++) {
        for (int i = 0;
             i < 3000 && !gex_AM_RequestShort(test.tm, test.rank, OWN, GEX_FLAG_IMMEDIATE); i++)
            sent++;
        gex_AM_RequestShort(test.tm, test.rank, OWN, 0);
        CHECK_EQ(own_handled, ++sent);
    }
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        HANDLER(REQUEST, on_request, REQUEST, MEDLONG, 1),
        HANDLER(REPLY, on_reply, REPLY, MEDIUM, 1),
        HANDLER(OWN, on_own, REQUEST, SHORT, 0),
        HANDLER(TOTAL, on_total, REQUEST, SHORT, 1),
        HANDLER(ASK_MUCH, on_ask_much, REQUEST, SHORT, 0),
        HANDLER(MUCH, on_much, REPLY, MEDIUM, 0),
        HANDLER(SERVED, on_served, REQUEST, SHORT, 1),
    };
    test_start(&argc, &argv, SIZE);
    remote = test_segment_of(test.next);
    test_register(handlers, COUNT(handlers));

    a_request_to_this_rank_is_handled_on_return();
    send_until_refused(try_medium, 8);
    send_until_refused(try_medium, SIZE);
    send_until_refused(try_long, 5000);
    send_until_refused(try_prepare, 1000);
    send_until_refused(try_prepare, SIZE);
    send_until_refused(try_commit, 3000);
    if (test.size > 1)
        replies_do_not_pile_up();
    return test_finish();
}
