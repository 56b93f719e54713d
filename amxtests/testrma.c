/* Put and get in every form, with every local-completion option, to a neighbour and to oneself. */
#include "harness.h"

enum { MOST = 300000, MARGIN = 32, AREA = MOST + 2 * MARGIN, GUARD = 0x6b };

enum put { BLOCKING, NB_NOW, NB_DEFER, NB_EVENT, NBI_NOW, NBI_DEFER, NBI_GROUP, IN_REGION, PUTS };
enum get { GET_BLOCKING, GET_NB, GET_NBI, GET_IN_REGION, GETS };

static gex_Rank_t peer;
static char *area; /* the part of the peer's segment that this rank alone uses */

/* Spoils the source as soon as the form allows, and returns once the put is complete. */
static void put(enum put form, char *dest, char *source, size_t size)
{
    gex_Event_t event = GEX_EVENT_INVALID, leaf = GEX_EVENT_NO_OP;
    switch (form) {
    case BLOCKING:
        CHECK_OK(gex_RMA_PutBlocking(test.tm, peer, dest, source, size, 0));
        break;
    case NB_NOW:
        event = gex_RMA_PutNB(test.tm, peer, dest, source, size, GEX_EVENT_NOW, 0);
        break;
    case NB_DEFER:
        gex_Event_Wait(gex_RMA_PutNB(test.tm, peer, dest, source, size, GEX_EVENT_DEFER, 0));
        break;
    case NB_EVENT:
        event = gex_RMA_PutNB(test.tm, peer, dest, source, size, &leaf, 0);
        gex_Event_Wait(leaf);
        break;
    case NBI_NOW:
        CHECK_OK(gex_RMA_PutNBI(test.tm, peer, dest, source, size, GEX_EVENT_NOW, 0));
        break;
    case NBI_DEFER:
        CHECK_OK(gex_RMA_PutNBI(test.tm, peer, dest, source, size, GEX_EVENT_DEFER, 0));
        gex_NBI_Wait(GEX_EC_PUT, 0);
        break;
    case NBI_GROUP:
        CHECK_OK(gex_RMA_PutNBI(test.tm, peer, dest, source, size, GEX_EVENT_GROUP, 0));
        gex_NBI_Wait(GEX_EC_LC, 0);
        break;
    default:
        gex_NBI_BeginAccessRegion(0);
        gex_RMA_PutNBI(test.tm, peer, dest, source, size / 2, GEX_EVENT_GROUP, 0);
        gex_RMA_PutNBI(test.tm, peer, dest + size / 2, source + size / 2, size - size / 2,
                       GEX_EVENT_GROUP, 0);
        event = gex_NBI_EndAccessRegion(0);
        gex_Event_Wait(gex_Event_QueryLeaf(event, GEX_EC_LC));
    }
    memset(source, 0, size);
    gex_Event_Wait(event);
    gex_NBI_Wait(GEX_EC_PUT, 0);
}

static void get(enum get form, char *dest, char *source, size_t size)
{
    if (form == GET_BLOCKING) {
        CHECK_OK(gex_RMA_GetBlocking(test.tm, dest, peer, source, size, 0));
    } else if (form == GET_NB) {
        gex_Event_Wait(gex_RMA_GetNB(test.tm, dest, peer, source, size, 0));
    } else if (form == GET_NBI) {
        CHECK_OK(gex_RMA_GetNBI(test.tm, dest, peer, source, size, 0));
        gex_NBI_Wait(GEX_EC_GET, 0);
    } else {
        gex_NBI_BeginAccessRegion(0);
        gex_RMA_GetNBI(test.tm, dest, peer, source, size, 0);
        gex_Event_Wait(gex_NBI_EndAccessRegion(0));
    }
}

/* The local side is in the segment or outside it, at any alignment. No byte beside may change. */
static void round_trips(size_t count)
{
    static char outside[AREA + MARGIN];
    struct random random = test_random(test.rank);
    for (size_t i = 0; i < count; i++) {
        size_t size = i % 50 == 49 ? MOST : random_size(&random, MOST);
        size_t shift = random_below(&random, MARGIN), span = shift + size + MARGIN;
        char *local = random_below(&random, 2) ? outside : test.base + 2 * AREA;
        local += 1 + random_below(&random, MARGIN - 2);

        memset(local, GUARD, span);
        put(NBI_NOW, area, local, span);
        test_fill(local, size, i);
        put(i % PUTS, area + shift, local, size);

        local[-1] = local[span] = ~GUARD;
        get(i / PUTS % GETS, local, area, span);
        CHECK_BYTES(local, shift, GUARD);
        CHECK_PATTERN(local + shift, size, i);
        CHECK_BYTES(local + shift + size, MARGIN, GUARD);
        CHECK(local[-1] == (char)~GUARD && local[span] == (char)~GUARD);
    }
}

static void values(void)
{
    const gex_RMA_Value_t value = 0xf1e2d3c4b5a69788, ones = ~(gex_RMA_Value_t)0;
    for (size_t i = 0; i < 3 * sizeof value; i++) {
        size_t size = 1 + i / 3;
        char *word = area + i % 8;
        gex_RMA_PutBlockingVal(test.tm, peer, word + size, 0x42, 1, 0);
        if (i % 3 == 0)
            CHECK_OK(gex_RMA_PutBlockingVal(test.tm, peer, word, value + i, size, 0));
        else if (i % 3 == 1)
            gex_Event_Wait(gex_RMA_PutNBVal(test.tm, peer, word, value + i, size, 0));
        else
            CHECK_OK(gex_RMA_PutNBIVal(test.tm, peer, word, value + i, size, 0));
        gex_NBI_Wait(GEX_EC_PUT, 0);
        /* The low bytes, with no sign extension. */
        CHECK_EQ(gex_RMA_GetBlockingVal(test.tm, peer, word, size, 0),
                 (value + i) & ones >> 8 * (sizeof value - size));
        CHECK_EQ(gex_RMA_GetBlockingVal(test.tm, peer, word + size, 1, 0), 0x42);
    }
}

/* Hidden from the compiler. */
static volatile size_t none;
static char *volatile nowhere;

/* Empty transfers ignore their addresses. The segment's last byte is within reach. */
static void edges(void)
{
    char *const places[] = {NULL, area, test_segment_of(peer) + test.segment_size};
    for (size_t i = 0; i < COUNT(places); i++) {
        gex_Event_t leaf = GEX_EVENT_NO_OP;
        CHECK_OK(gex_RMA_PutBlocking(test.tm, peer, places[i], nowhere, none, 0));
        CHECK_OK(gex_RMA_GetNBI(test.tm, nowhere, peer, places[i], none, 0));
        CHECK(!gex_RMA_PutNB(test.tm, peer, places[i], nowhere, none, &leaf, 0) && !leaf);
    }
    char *last = places[2] - 1 - (peer == test.rank);
    gex_RMA_PutBlockingVal(test.tm, peer, last, 0x99, 1, 0);
    CHECK_EQ(gex_RMA_GetBlockingVal(test.tm, peer, last, 1, 0), 0x99);
}

/* What has been synchronised is there for its owner, whatever way the news travels. */
static void many_in_flight(void)
{
    const size_t piece = 24, count = test_scaled(5000) % (MOST / piece);
    char *data = test_alloc(count * piece), *remote = test_segment_of(test.next);
    test_fill(data, count * piece, test.rank);
    test_barrier();
    for (size_t at = 0; at < count * piece; at += piece)
        gex_RMA_PutNBI(test.tm, test.next, remote + at, data + at, piece, GEX_EVENT_DEFER, 0);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    test_barrier();
    CHECK_PATTERN(test.base, count * piece, test.previous);

    memset(data, 0, count * piece);
    for (size_t at = 0; at < count * piece; at += piece)
        gex_RMA_GetNBI(test.tm, data + at, test.next, remote + at, piece, 0);
    while (gex_NBI_Test(GEX_EC_GET, 0) != GASNET_OK)
        gasnet_AMPoll();
    CHECK_PATTERN(data, count * piece, test.rank);
    free(data);
}

int main(int argc, char **argv)
{
    test_start(&argc, &argv, 3 * AREA + 2 * MARGIN);
    for (int own = 0; own <= 1; own++) {
        peer = own ? test.rank : test.next;
        area = test_segment_of(peer) + own * AREA;
        round_trips(test_scaled(4 * PUTS * GETS));
        values();
        edges();
    }
    many_in_flight();
    return test_finish();
}
