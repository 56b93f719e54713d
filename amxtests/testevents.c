/* Events: one, some and all; leaves beside their roots; implicit categories and access regions.
 *
 * A put or get to a segment of the client's own memory needs its owner's help, on every conduit.
 * Only a network's one-sided transfers do not, and those are reported by a poll. So an operation on
 * the next rank's stays incomplete until this rank polls. */
#include "harness.h"

enum { SLOTS = 24, SIZE = 40000, SMALL = 64 };
enum { FENCE = TEST_FIRST_HANDLER };

static char memory[SLOTS][SIZE], local[SLOTS][SIZE];
static char (*remote)[SIZE];
static gex_TM_t pair;
static int fences;

static gex_Event_t start_get(size_t slot, size_t size)
{
    memset(local[slot], 0, size);
    return gex_RMA_GetNB(pair, local[slot], test.next, remote[slot], size, 0);
}

static void check_get(size_t slot, size_t size)
{
    CHECK_PATTERN(local[slot], size, slot);
}

static void nothing_to_wait_for(void)
{
    enum { NONE = 3 };
    gex_Event_t none[NONE] = {GEX_EVENT_INVALID};
    CHECK_OK(gex_Event_Test(GEX_EVENT_INVALID));
    CHECK_EQ(gex_Event_QueryLeaf(GEX_EVENT_INVALID, GEX_EC_LC), GEX_EVENT_INVALID);
    for (size_t count = 0; count <= NONE; count += NONE) {
        CHECK_OK(gex_Event_TestSome(none, count, 0));
        CHECK_OK(gex_Event_TestAll(none, count, 0));
        gex_Event_WaitSome(none, count, 0);
        gex_Event_WaitAll(none, count, 0);
    }
    CHECK_OK(gex_NBI_Test(GEX_EC_ALL, 0));
    gex_NBI_BeginAccessRegion(0);
    CHECK_OK(gex_Event_Test(gex_NBI_EndAccessRegion(0)));
}

static void fence(gex_EC_t categories)
{
    gex_Event_t none[2] = {GEX_EVENT_INVALID};
    gex_NBI_Wait(categories, 0);
    gex_Event_Wait(GEX_EVENT_INVALID);
    for (size_t count = 0; count <= COUNT(none); count++) {
        gex_Event_WaitSome(none, count, 0);
        gex_Event_WaitAll(none, count, 0);
    }
    GASNET_BLOCKUNTIL(!none[0]);
    fences++;
}

static void on_fence(gex_Token_t token)
{
    (void)token;
    fence(GEX_EC_ALL);
}

/* osss-gasnet's shmem_global_exit has a fence in a handler. refusewait has the other side. */
static void idle_waits_are_allowed_anywhere(void)
{
    static gex_HSL_t lock = GEX_HSL_INITIALIZER;
    gex_AM_RequestShort0(test.tm, test.rank, FENCE, 0);
    CHECK_EQ(fences, 1);

    memset(local[0], 0, SMALL);
    gex_RMA_GetNBI(pair, local[0], test.next, remote[0], SMALL, 0);
    gex_HSL_Lock(&lock);
    fence(GEX_EC_PUT);
    gex_HSL_Unlock(&lock);
    gex_NBI_Wait(GEX_EC_GET, 0);
    check_get(0, SMALL);

    gex_AM_RequestShort0(test.tm, test.rank, FENCE, 0);
    CHECK_EQ(fences, 3);
}

static void tests_do_not_poll(void)
{
    gex_Event_t event = start_get(0, SMALL), array[] = {GEX_EVENT_INVALID, event};
    test_sleep_ms(2);
    CHECK_EQ(gex_Event_Test(event), GASNET_ERR_NOT_READY);
    CHECK_EQ(gex_Event_TestSome(array, 2, 0), GASNET_ERR_NOT_READY);
    CHECK_EQ(gex_Event_TestAll(array, 2, 0), GASNET_ERR_NOT_READY);
    CHECK_EQ(array[1], event);
    CHECK_OK(gex_NBI_Test(GEX_EC_ALL, 0));
    GASNET_BLOCKUNTIL(gex_Event_Test(event) == GASNET_OK);
    check_get(0, SMALL);
}

static void categories_are_apart(void)
{
    gex_RMA_GetNBI(pair, local[0], test.next, remote[0], SMALL, 0);
    CHECK_EQ(gex_NBI_Test(GEX_EC_GET, 0), GASNET_ERR_NOT_READY);
    CHECK_EQ(gex_NBI_Test(GEX_EC_ALL, 0), GASNET_ERR_NOT_READY);
    CHECK_OK(gex_NBI_Test(GEX_EC_ALL & ~GEX_EC_GET, 0));
    gex_NBI_Wait(GEX_EC_GET, 0);

    gex_RMA_PutNBI(pair, test.next, remote[0], local[0], SMALL, GEX_EVENT_NOW, 0);
    CHECK_EQ(gex_NBI_Test(GEX_EC_PUT, 0), GASNET_ERR_NOT_READY);
    CHECK_OK(gex_NBI_Test(GEX_EC_ALL & ~GEX_EC_PUT, 0));
    gex_NBI_Wait(GEX_EC_ALL, 0);

    /* A region takes its implicit operations out of the thread's, and leaves explicit ones. */
    memset(local[1], 0, SMALL);
    gex_NBI_BeginAccessRegion(0);
    gex_Event_t apart = start_get(2, SMALL);
    gex_RMA_GetNBI(pair, local[1], test.next, remote[1], SMALL, 0);
    gex_Event_t region = gex_NBI_EndAccessRegion(0);
    CHECK_OK(gex_NBI_Test(GEX_EC_ALL, 0));
    CHECK_EQ(gex_Event_Test(region), GASNET_ERR_NOT_READY);
    CHECK_EQ(gex_Event_QueryLeaf(region, GEX_EC_GET), gex_Event_QueryLeaf(region, GEX_EC_GET));
    gex_Event_Wait(gex_Event_QueryLeaf(region, GEX_EC_GET));
    check_get(1, SMALL);
    CHECK_OK(gex_Event_Test(region));
    gex_Event_Wait(apart);
    check_get(2, SMALL);
}

/* However the leaf is asked for, it is the same event, and frees the source. */
static void local_completion(size_t size)
{
    gex_Event_t leaf = GEX_EVENT_NO_OP;
    test_fill(local[0], size, 0);
    gex_Event_t root = gex_RMA_PutNB(pair, test.next, remote[0], local[0], size, &leaf, 0);
    CHECK_EQ(gex_Event_QueryLeaf(root, GEX_EC_LC), leaf);
    gex_Event_Wait(leaf);
    CHECK_OK(gex_Event_Test(gex_Event_QueryLeaf(root, GEX_EC_LC)));
    memset(local[0], 0, size);
    gex_Event_Wait(root);

    test_fill(local[1], size, 1);
    gex_NBI_BeginAccessRegion(0);
    gex_RMA_PutNBI(pair, test.next, remote[1], local[1], size, GEX_EVENT_GROUP, 0);
    root = gex_NBI_EndAccessRegion(0);
    CHECK_OK(gex_Event_Test(gex_Event_QueryLeaf(root, GEX_EC_AM)));
    gex_Event_Wait(gex_Event_QueryLeaf(root, GEX_EC_LC));
    memset(local[1], 0, size);
    gex_Event_Wait(root);

    for (size_t slot = 0; slot < 2; slot++) {
        gex_Event_Wait(start_get(slot, size));
        check_get(slot, size);
    }
}

enum sync { TEST_SOME, WAIT_SOME, TEST_ALL, WAIT_ALL, SYNCS };

/* Returns whether the call claims success. */
static bool synchronise(enum sync how, gex_Event_t *events, size_t count)
{
    if (how == WAIT_SOME || how == WAIT_ALL) {
        (how == WAIT_SOME ? gex_Event_WaitSome : gex_Event_WaitAll)(events, count, 0);
        return true;
    }
    gasnet_AMPoll();
    return (how == TEST_SOME ? gex_Event_TestSome : gex_Event_TestAll)(events, count, 0) == 0;
}

/* Roots and leaves stand in any order. Even slots are read, and odd ones written as they were. */
static void arrays(enum sync how, struct random *random)
{
    gex_Event_t events[2 * SLOTS] = {GEX_EVENT_INVALID};
    size_t place[2 * SLOTS] = {0}, sizes[SLOTS], left = 0;
    for (size_t i = 0; i < COUNT(place); i++) {
        size_t other = random_below(random, i + 1);
        place[i] = place[other];
        place[other] = i;
    }
    for (size_t slot = 0; slot < SLOTS; slot++) {
        gex_Event_t *root = &events[place[slot]], *leaf = &events[place[SLOTS + slot]];
        size_t size = sizes[slot] = slot == 1 ? SIZE : random_size(random, SIZE);
        if (slot % 2) {
            test_fill(local[slot], size, slot);
            *root = gex_RMA_PutNB(pair, test.next, remote[slot], local[slot], size, leaf, 0);
        } else {
            memset(local[slot], 0, size);
            gex_NBI_BeginAccessRegion(0);
            gex_RMA_GetNBI(pair, local[slot], test.next, remote[slot], size, 0);
            *root = gex_NBI_EndAccessRegion(0);
            *leaf = gex_Event_QueryLeaf(*root, GEX_EC_GET);
        }
        left += (*root != GEX_EVENT_INVALID) + (*leaf != GEX_EVENT_INVALID);
    }

    bool seen[SLOTS] = {false};
    do {
        size_t before = left;
        bool success = synchronise(how, events, 2 * SLOTS);
        left = 0;
        for (size_t slot = 0; slot < SLOTS; slot++) {
            gex_Event_t root = events[place[slot]], leaf = events[place[SLOTS + slot]];
            CHECK(root || !leaf);
            left += (root != GEX_EVENT_INVALID) + (leaf != GEX_EVENT_INVALID);
            if (leaf || seen[slot])
                continue;
            seen[slot] = true;
            check_get(slot, sizes[slot]);
            memset(local[slot], 0, sizes[slot]);
        }
        CHECK_EQ(success, !left || (how < TEST_ALL && left < before));
    } while (left);
}

int main(int argc, char **argv)
{
    void *base = NULL;
    setenv("PLENUM_CROSS_PROCESS_COPY", "no", 1); /* which would complete at once */
    test_start(&argc, &argv, 0);
    gex_AM_Entry_t handlers[] = {HANDLER(FENCE, on_fence, REQUEST, SHORT, 0)};
    test_register(handlers, COUNT(handlers));
    for (size_t slot = 0; slot < SLOTS; slot++)
        test_fill(memory[slot], SIZE, slot);
    pair = test_private_segment(memory, sizeof memory, GEX_EP_CAPABILITY_RMA, &base);
    remote = base;

    nothing_to_wait_for();
    idle_waits_are_allowed_anywhere();
    if (test.size > 1) {
        tests_do_not_poll();
        categories_are_apart();
    }
    local_completion(SMALL);
    local_completion(SIZE);
    struct random random = test_random(test.rank);
    for (size_t round = 0; round < SYNCS * test_scaled(10); round++)
        arrays(round % SYNCS, &random);
    test_barrier();
    for (size_t slot = 0; slot < SLOTS; slot++)
        CHECK_PATTERN(memory[slot], SIZE, slot);
    return test_finish();
}
