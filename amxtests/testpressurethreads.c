/* AM-2: back-pressure from a bundle whose thread is behind. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "spmd.h"

enum { ASK = 1, ANSWER, TAKE, WAS_RELEASED, AMPLIFY, ASK_MUCH };

/* Arrivals have a third of the budget, which this many of the largest messages fill. */
#define BUDGET "768KB"
enum { FILLING = 4 };

static struct inbox {
    eb_t bundle;
    ep_t ep;
    en_t next; /* the next rank's */
} hog, target;

static char payload[AM_MaxMedium()];
static atomic_int answers, taken, returned;
static atomic_bool released;

static void on_ask(void *token)
{
    AM_Safe(AM_Reply0(token, ANSWER));
}

static void on_answer(void *token)
{
    (void)token;
    answers++;
}

static void on_take(void *token, void *data, size_t size, int32_t number)
{
    (void)token, (void)data, (void)size;
    CHECK(number == taken++ || number < 0);
}

static void on_returned(int status, op_t opcode, void *argblock)
{
    (void)opcode, (void)argblock;
    CHECK_EQ(status, EBADENDPOINT);
    returned++;
}

static void on_was_released(void *token)
{
    (void)token;
    CHECK_THAT(released, "a request beyond the budget did not wait");
}

static struct inbox make_inbox(void)
{
    struct inbox inbox;
    en_t name, *names = test_alloc(spmd.size * sizeof *names);
    AM_Safe(AM_AllocateBundle(AM_SEQ, &inbox.bundle));
    AM_Safe(AM_AllocateEndpoint(inbox.bundle, &inbox.ep, &name));
    AM_Safe(AM_SetTag(inbox.ep, AM_ALL));
    AM_Safe(AM_SetHandler(inbox.ep, TAKE, on_take));
    AM_Safe(AMX_SPMDAllGather(&name, names, sizeof name));
    inbox.next = names[spmd.next];
    free(names);
    return inbox;
}

static ep_t make_sender(const struct inbox *to)
{
    ep_t ep;
    en_t name;
    AM_Safe(AM_AllocateEndpoint(spmd.bundle, &ep, &name));
    AM_Safe(AM_Map(ep, 0, to->next, 1));
    return ep;
}

static void round_trip(int rank)
{
    int before = answers;
    AM_Safe(AM_Request0(spmd.ep, rank, ASK));
    SERVE_UNTIL(spmd.bundle, answers > before);
    spmd_barrier();
}

enum release { POLL_TARGET, MOVE_TARGET, FREE_TARGET, POLL_HOG, RELEASES };

static void *release(void *way)
{
    enum release how = *(enum release *)way;
    test_sleep_ms(2); /* for a request that does not wait to give itself away */
    released = true;
    if (how == MOVE_TARGET)
        AM_Safe(AM_MoveEndpoint(target.ep, target.bundle, spmd.bundle));
    else if (how == FREE_TARGET)
        AM_Safe(AM_FreeEndpoint(target.ep));
    else
        SERVE_UNTIL(how == POLL_HOG ? hog.bundle : target.bundle, taken);
    return NULL;
}

static void a_sender_waits_until(enum release how)
{
    taken = returned = 0;
    released = false;
    hog = make_inbox();
    target = make_inbox();
    ep_t to_hog = make_sender(&hog), first = make_sender(&target), last = make_sender(&target);
    AM_Safe(AM_SetHandler(first, 0, on_returned));
    for (int i = 0; i < FILLING; i++)
        AM_Safe(AM_RequestI1(to_hog, 0, TAKE, payload, sizeof payload, -1));
    AM_Safe(AM_RequestI1(first, 0, TAKE, NULL, 0, -1));
    round_trip(spmd.next); /* other bundles are not held up */
    CHECK_EQ(AM_RequestXferAsync1(last, 0, 0, TAKE, NULL, 0, -1), AM_ERR_IN_USE);
    spmd_barrier();

    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, release, &how), 0);
    AM_Safe(AM_RequestI1(last, 0, TAKE, NULL, 0, -1));
    AM_Safe(AM_SetHandler(last, 0, on_returned));
    AM_Safe(AM_Request0(spmd.ep, spmd.next, WAS_RELEASED));
    round_trip(spmd.next);
    CHECK_EQ(pthread_join(thread, NULL), 0);

    AM_Safe(AM_MoveEndpoint(hog.ep, hog.bundle, spmd.bundle));
    if (how == POLL_TARGET || how == POLL_HOG)
        AM_Safe(AM_MoveEndpoint(target.ep, target.bundle, spmd.bundle));
    SERVE_UNTIL(spmd.bundle, taken + returned == FILLING + 2);
    CHECK_EQ(returned, how == FREE_TARGET ? 2 : 0);
    spmd_barrier();
}

static void *take_slowly(void *total)
{
    while (taken < *(int *)total) {
        test_sleep_ms(1);
        AM_PollBlock(target.bundle);
    }
    return NULL;
}

static void a_flood_is_slowed_down(void)
{
    int total = (int)test_scaled(100);
    taken = 0;
    target = make_inbox();
    ep_t sender = make_sender(&target);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, take_slowly, &total), 0);
    for (int number = 0; number < total; number++)
        AM_Safe(AM_RequestI1(sender, 0, TAKE, payload, sizeof payload / 2, number));
    round_trip(spmd.next);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_EQ(taken, total);
}

static int amplified;

static void on_amplify(void *token, int32_t number)
{
    enum { MOST_ON_THE_WAY = 16 }; /* the account for replies, the queue to this rank, and spare */
    CHECK_EQ(number, amplified++);
    CHECK_THAT(amplified - taken <= MOST_ON_THE_WAY, "%d large replies wait", amplified - taken);
    AM_Safe(AM_ReplyI1(token, TAKE, payload, sizeof payload, number));
}

/* To this rank itself, so that no reply is taken while the requests' handlers run. */
static void replies_keep_to_the_budget(void)
{
    enum { TOTAL = 40 };
    eb_t bundle;
    ep_t server;
    struct inbox to;
    taken = 0;
    AM_Safe(AM_AllocateBundle(AM_SEQ, &bundle));
    AM_Safe(AM_AllocateEndpoint(bundle, &server, &to.next));
    AM_Safe(AM_SetTag(server, AM_ALL));
    AM_Safe(AM_SetHandler(server, AMPLIFY, on_amplify));
    ep_t client = make_sender(&to);
    AM_Safe(AM_SetHandler(client, TAKE, on_take));
    for (int number = 0; number < TOTAL - 1; number++)
        AM_Safe(AM_Request1(client, 0, AMPLIFY, number));
    round_trip(spmd.rank);
    AM_Safe(AM_MoveEndpoint(server, bundle, spmd.bundle));
    AM_Safe(AM_Request1(client, 0, AMPLIFY, TOTAL - 1));
    SERVE_UNTIL(spmd.bundle, taken == TOTAL);
}

static void on_ask_much(void *token)
{
    AM_Safe(AM_ReplyI1(token, TAKE, payload, sizeof payload, -1));
}

/* Rank 1 spends rank 0's account for replies, and polls again only when rank 2 has been served by
 * another handler. It learns that from a file, if it can see that. */
static void other_handlers_are_served(void)
{
    enum { ASKED = 16, NAP_MS = 5 };
    char own[] = "/tmp/plenum-XXXXXX", (*files)[sizeof own] = test_alloc(spmd.size * sizeof own);
    if (spmd.rank == 2)
        CHECK_OK(close(mkstemp(own)));
    taken = 0;
    AM_Safe(AMX_SPMDAllGather(own, files, sizeof own));
    if (spmd.rank == 0) {
        test_sleep_ms(NAP_MS);
    } else if (spmd.rank == 1) {
        for (int i = 0; i < ASKED; i++)
            AM_Safe(AM_Request0(spmd.ep, 0, ASK_MUCH));
        double start = test_seconds();
        while (!access(files[2], F_OK) && test_seconds() - start < TEST_PATIENCE_SECONDS)
            test_sleep_ms(1);
        CHECK_THAT(unlink(files[2]), "rank 2 is not served");
        SERVE_UNTIL(spmd.bundle, taken == ASKED);
    } else if (spmd.rank == 2) {
        int before = answers;
        test_sleep_ms(3 * NAP_MS);
        AM_Safe(AM_Request0(spmd.ep, 0, ASK));
        SERVE_UNTIL(spmd.bundle, answers > before);
        unlink(own);
    }
    spmd_barrier();
    free(files);
}

int main(int argc, char **argv)
{
    CHECK_EQ(setenv("PLENUM_BUFFER_BUDGET", BUDGET, 1), 0);
    spmd_start(&argc, &argv);
    AM_Safe(AM_SetHandler(spmd.ep, ASK, on_ask));
    AM_Safe(AM_SetHandler(spmd.ep, ANSWER, on_answer));
    AM_Safe(AM_SetHandler(spmd.ep, WAS_RELEASED, on_was_released));
    AM_Safe(AM_SetHandler(spmd.ep, ASK_MUCH, on_ask_much));
    AM_Safe(AM_SetHandler(spmd.ep, TAKE, on_take));
    /* The first round shows which handler replies in bulk. */
    for (int round = 0; round < 2 && spmd.size >= 3; round++)
        other_handlers_are_served();
    for (enum release how = 0; how < RELEASES; how++)
        a_sender_waits_until(how);
    a_flood_is_slowed_down();
    replies_keep_to_the_budget();
    return spmd_finish();
}
