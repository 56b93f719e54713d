/* AM-2 with many objects: a translation table follows a model, and no cost grows with their number.
 */
#include <time.h>

#include "spmd.h"

enum { IDENTIFY = 1 };
enum { TAG = 42 };

/* Two endpoints of one bundle on this rank, of which one sends to the other. */
static struct loop {
    eb_t bundle;
    ep_t ep, sender;
    en_t sender_name;
    int source_id; /* or -1 */
    bool identified;
} loop;

static void on_identify(void *token)
{
    if (AMX_GetSourceId(token, &loop.source_id) != AM_OK)
        loop.source_id = -1;
    loop.identified = true;
}

static void make_loop(int translations)
{
    en_t name;
    AM_Safe(AM_AllocateBundle(AM_SEQ, &loop.bundle));
    AM_Safe(AM_AllocateEndpoint(loop.bundle, &loop.ep, &name));
    AM_Safe(AM_AllocateEndpoint(loop.bundle, &loop.sender, &loop.sender_name));
    AM_Safe(AM_SetTag(loop.ep, AM_ALL));
    AM_Safe(AM_SetHandler(loop.ep, IDENTIFY, on_identify));
    AM_Safe(AM_SetNumTranslations(loop.ep, translations));
    AM_Safe(AM_Map(loop.sender, 0, name, TAG));
}

/* The message is set aside first. */
static int source_id(void)
{
    loop.identified = false;
    AM_Safe(AM_Request0(loop.sender, 0, IDENTIFY));
    SERVE_UNTIL(loop.bundle, loop.identified);
    return loop.source_id;
}

static en_t stranger(int number)
{
    return (en_t){loop.sender_name.pli_rank, loop.sender_name.pli_id + 1 + (uint32_t)number};
}

static void translations_follow_a_model(void)
{
    enum { SIZE = 4200 }; /* over 64 words of 64 bits */
    static enum { VACANT, STRANGER, SENDER } model[SIZE];
    struct random random = test_random(spmd.rank);
    make_loop(SIZE);
    for (int index = 0; index < SIZE - 50; index++) {
        AM_Safe(AM_Map(loop.ep, index, stranger(index), TAG));
        model[index] = STRANGER;
    }
    for (size_t round = 0; round < test_scaled(200); round++) {
        int index = (int)random_size(&random, SIZE - 1), vacant = 0, wanted = -1;
        if (model[index] != VACANT)
            AM_Safe(AM_UnMap(loop.ep, index));
        model[index] = VACANT;
        for (int maps = (int)random_below(&random, 3); maps > 0; maps--) {
            while (vacant < SIZE && model[vacant] != VACANT)
                vacant++;
            if (vacant == SIZE)
                break;
            model[vacant] = random_below(&random, 8) ? STRANGER : SENDER;
            AM_Safe(AM_MapAny(loop.ep, &index,
                              model[vacant] == SENDER ? loop.sender_name : stranger(vacant), TAG));
            CHECK_EQ(index, vacant);
        }
        for (int step = 0; step < SIZE && wanted < 0; step++)
            if (model[(spmd.rank + step) % SIZE] == SENDER)
                wanted = (spmd.rank + step) % SIZE;
        CHECK_EQ(source_id(), wanted);
    }
    AM_Safe(AM_FreeBundle(loop.bundle));
}

/* Costs. Each step leaves as many objects as there were. */

static int crowd_size;
static ep_t *crowd;
static eb_t spare_bundle;

static void step_bundle(void)
{
    eb_t bundle;
    AM_Safe(AM_AllocateBundle(AM_SEQ, &bundle));
    AM_Safe(AM_FreeBundle(bundle));
}

static ep_t *oldest_endpoint(void)
{
    static size_t turn;
    return &crowd[turn++ % (size_t)crowd_size];
}

static void step_endpoint(void)
{
    en_t name;
    ep_t *ep = oldest_endpoint();
    AM_Safe(AM_FreeEndpoint(*ep));
    AM_Safe(AM_AllocateEndpoint(loop.bundle, ep, &name));
}

static void step_move(void)
{
    ep_t ep = *oldest_endpoint();
    AM_Safe(AM_MoveEndpoint(ep, loop.bundle, spare_bundle));
    AM_Safe(AM_MoveEndpoint(ep, spare_bundle, loop.bundle));
}

static void step_map(void)
{
    int low, high;
    AM_Safe(AM_UnMap(loop.ep, 0));
    AM_Safe(AM_MapAny(loop.ep, &low, stranger(0), TAG));
    AM_Safe(AM_MapAny(loop.ep, &high, stranger(0), TAG));
    AM_Safe(AM_UnMap(loop.ep, high));
}

static void step_resize(void)
{
    int count;
    AM_Safe(AM_GetNumTranslations(loop.ep, &count));
    AM_Safe(AM_SetNumTranslations(loop.ep, count + 1));
}

static void step_message(void)
{
    CHECK(source_id() > 0);
}

static const struct step {
    const char *name;
    void (*run)(void);
} steps[] = {{"a bundle", step_bundle}, {"an endpoint", step_endpoint},
             {"a move", step_move},     {"AM_MapAny", step_map},
             {"a resize", step_resize}, {"a poll with AMX_GetSourceId", step_message}};

/* The thread's CPU time in the best of several runs, which the machine's load hardly changes. */
static int64_t cost_of(const struct step *step)
{
    int64_t best = INT64_MAX;
    for (int run = 0; run < 8; run++) {
        struct timespec start, end;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        for (int i = 0; i < 20; i++)
            step->run();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        int64_t ns = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec;
        best = ns < best ? ns : best;
    }
    return best;
}

static void measure_among(int objects, int64_t *costs)
{
    int translations = 4 * objects;
    eb_t *bundles = test_alloc(objects * sizeof *bundles);
    crowd = test_alloc(objects * sizeof *crowd);
    crowd_size = objects;
    make_loop(translations + 2);
    for (int i = 0; i < objects; i++) {
        en_t name;
        AM_Safe(AM_AllocateBundle(AM_SEQ, &bundles[i]));
        AM_Safe(AM_AllocateEndpoint(loop.bundle, &crowd[i], &name));
    }
    spare_bundle = bundles[0];
    for (int i = 0; i <= translations; i++)
        AM_Safe(AM_Map(loop.ep, i, i < translations ? stranger(i) : loop.sender_name, TAG));
    for (size_t i = 0; i < COUNT(steps); i++)
        costs[i] = cost_of(&steps[i]);
    for (int i = 0; i < objects; i++)
        AM_Safe(AM_FreeBundle(bundles[i]));
    AM_Safe(AM_FreeBundle(loop.bundle));
    free(bundles);
    free(crowd);
}

static void costs_do_not_grow(void)
{
    enum { FEW = 4, SLACK_NS = 5000 };
    int many = FEW + (int)test_scaled(8000);
    int64_t among_few[COUNT(steps)], among_many[COUNT(steps)];
    measure_among(FEW, among_few);
    measure_among(many, among_many);
    for (size_t i = 0; i < COUNT(steps); i++)
        CHECK_THAT(among_many[i] < 30 * (among_few[i] + SLACK_NS),
                   "%s costs %.0f times as much among %d objects as among %d", steps[i].name,
                   (double)among_many[i] / (double)among_few[i], many, FEW);
}

int main(int argc, char **argv)
{
    AMX_VerboseErrors = 0;
    spmd_start(&argc, &argv);
    translations_follow_a_model();
    if (spmd.rank == 0)
        costs_do_not_grow();
    return spmd_finish();
}
