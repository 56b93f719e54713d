/* Every rank floods every rank, itself included, with requests that are all answered. No queue
 * holds that much, so this ends only if senders serve while they wait. */
#include "harness.h"

enum { SHORT = TEST_FIRST_HANDLER, PAYLOAD };
enum { SLICE = 100000 };

static struct peer {
    char *base;
    gex_AM_Arg_t sent, requests, replies;
} * peers;
static size_t unanswered, reply_size;
static char *pattern;

/* Plenum keeps the order of a thread's messages to one peer. Returns whether it is a request. */
static bool count_arrival(gex_Token_t token, gex_AM_Arg_t number)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_SRCRANK | GEX_TI_IS_REQ);
    struct peer *peer = &peers[info.gex_srcrank];
    CHECK_EQ(number, info.gex_is_req ? peer->requests++ : peer->replies++);
    unanswered -= !info.gex_is_req;
    return info.gex_is_req;
}

static void on_short(gex_Token_t token, gex_AM_Arg_t number)
{
    if (!count_arrival(token, number))
        return;
    if (reply_size)
        gex_AM_ReplyMedium(token, PAYLOAD, pattern, reply_size, GEX_EVENT_NOW, 0, number,
                           (gex_AM_Arg_t)reply_size, 0);
    else
        gex_AM_ReplyShort(token, SHORT, 0, number);
}

/* Longs overwrite each other, so they all carry the same pattern. */
static void on_payload(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t number,
                       gex_AM_Arg_t sent_size, gex_AM_Arg_t seed)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_SRCRANK | GEX_TI_IS_LONG);
    CHECK_EQ(size, sent_size);
    CHECK_PATTERN(data, size, seed);
    if (!count_arrival(token, number))
        return;
    if (info.gex_is_long)
        gex_AM_ReplyLong(token, PAYLOAD, pattern, size, peers[info.gex_srcrank].base + SLICE,
                         GEX_EVENT_NOW, 0, number, sent_size, seed);
    else
        gex_AM_ReplyMedium(token, PAYLOAD, data, size, GEX_EVENT_NOW, 0, number, sent_size, seed);
}

static void send_short(gex_Rank_t rank, size_t size)
{
    (void)size;
    gex_AM_RequestShort(test.tm, rank, SHORT, 0, peers[rank].sent);
}

static void send_medium(gex_Rank_t rank, size_t size)
{
    static char source[SLICE];
    gex_AM_Arg_t number = peers[rank].sent;
    test_fill(source, size, number);
    gex_AM_RequestMedium(test.tm, rank, PAYLOAD, source, size, GEX_EVENT_NOW, 0, number,
                         (gex_AM_Arg_t)size, number);
}

static void send_long(gex_Rank_t rank, size_t size)
{
    gex_AM_RequestLong(test.tm, rank, PAYLOAD, pattern, size, peers[rank].base, GEX_EVENT_NOW, 0,
                       peers[rank].sent, (gex_AM_Arg_t)size, 0);
}

/* Bursts to one peer fill its queue; several shapes at once share it. */
static void flood(void (*send)(gex_Rank_t, size_t), size_t count, size_t most)
{
    struct random random = test_random(test.rank);
    gex_Rank_t rank = test.next;
    test_barrier();
    for (size_t i = 1; i <= count; i++) {
        unanswered++;
        (random_below(&random, 8) ? send : send_short)(rank, random_size(&random, most));
        peers[rank].sent++;
        if (!random_below(&random, count / 8 + 1))
            rank = (gex_Rank_t)random_below(&random, test.size);
    }
    GASNET_BLOCKUNTIL(!unanswered);
    test_barrier();
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {HANDLER(SHORT, on_short, REQREP, SHORT, 1),
                                 HANDLER(PAYLOAD, on_payload, REQREP, MEDLONG, 3)};
    test_start(&argc, &argv, 2 * SLICE);
    peers = test_alloc(test.size * sizeof *peers);
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        peers[rank].base = test_segment_of(rank);
    pattern = test_alloc(SLICE);
    test_fill(pattern, SLICE, 0);
    test_register(handlers, COUNT(handlers));

    flood(send_short, test_scaled(20000), 0);
    flood(send_medium, test_scaled(5000), 200);
    flood(send_medium, test_scaled(1500), gex_AM_LUBRequestMedium());
    flood(send_long, test_scaled(1000), SLICE);
    /* Replies that outweigh their requests go through the backlog. */
    reply_size = 20000;
    flood(send_short, test_scaled(500), 0);
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        CHECK_EQ(peers[rank].replies, peers[rank].sent);
    return test_finish();
}
