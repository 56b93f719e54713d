/* A wait that would have to poll, where nothing may, ends the job. testevents has those that need
 * not. */
#include "harness.h"

enum { RUN = TEST_FIRST_HANDLER };

static char memory[64], local[sizeof memory];
static void *remote;
static gex_TM_t pair;
static gex_Event_t events[2];
static void (*in_handler)(void);
static gex_HSL_t lock = GEX_HSL_INITIALIZER;

static void on_run(gex_Token_t token)
{
    (void)token;
    in_handler();
}

static void prepare(void)
{
    gex_AM_Entry_t handlers[] = {HANDLER(RUN, on_run, REQUEST, SHORT, 0)};
    test_register(handlers, COUNT(handlers));
    pair = test_private_segment(memory, sizeof memory, GEX_EP_CAPABILITY_RMA, &remote);
}

/* The other rank never joins this barrier. */
static void await_barrier_in_handler(void (*wait)(void))
{
    in_handler = wait;
    events[1] = gex_Coll_BarrierNB(test.tm, 0);
    gex_AM_RequestShort0(test.tm, 0, RUN, 0);
}

static void wait_one(void)
{
    gex_Event_Wait(events[1]);
}

static void wait_some(void)
{
    gex_Event_WaitSome(events, COUNT(events), 0);
}

static void wait_all(void)
{
    gex_Event_WaitAll(events, COUNT(events), 0);
}

static void misuse_one(void)
{
    await_barrier_in_handler(wait_one);
}

static void misuse_some(void)
{
    await_barrier_in_handler(wait_some);
}

static void misuse_all(void)
{
    await_barrier_in_handler(wait_all);
}

/* The get is incomplete until this rank polls, and a handler runs only in a poll. A lock forbids
 * the same calls. */
static void misuse_implicit(void)
{
    gex_RMA_GetNBI(pair, local, test.next, remote, sizeof local, 0);
    gex_HSL_Lock(&lock);
    gex_NBI_Wait(GEX_EC_ALL, 0);
}

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {
        {"one", misuse_one, "gex_Event_Wait: called inside a handler"},
        {"some", misuse_some, "gex_Event_WaitSome: called inside a handler"},
        {"all", misuse_all, "gex_Event_WaitAll: called inside a handler"},
        {"implicit", misuse_implicit, "gex_NBI_Wait: called inside a handler, with a .* lock held"},
    };
    setenv("PLENUM_CROSS_PROCESS_COPY", "no", 1); /* which would complete at once */
    return test_refusals(argc, argv, prepare, cases, COUNT(cases));
}
