/* The credit layer, in a seeded simulation of ranks whose wires delay but lose nothing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "util/credits.h"

enum { MAX_RANKS = 24, WIRE = 256, REQUESTS = PL_CREDIT_PAUSED_LANE, REPLIES = 1 };

struct packet {
    struct pl_credit_grant grant;
    bool alone;
};

/* What one rank has for one peer. Each lane has its own wire, so grants overtake each other. */
struct side {
    struct pl_credit_account account;
    struct wire {
        struct packet packets[WIRE];
        unsigned sent, arrived;
    } wires[PL_CREDIT_LANES];
    unsigned sent[PL_CREDIT_LANES];      /* to the peer */
    unsigned buffered[PL_CREDIT_LANES];  /* from it: arrived, and not yet delivered */
    unsigned delivered[PL_CREDIT_LANES]; /* from it */
};

static struct {
    struct pl_credit_pool pools[MAX_RANKS];
    struct side sides[MAX_RANKS][MAX_RANKS];
    unsigned ranks, alone, refusals_percent;
    uint64_t random;
} sim;

static unsigned below(unsigned bound)
{
    sim.random = sim.random * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(sim.random >> 33) % bound;
}

static void start(unsigned ranks, unsigned buffers, uint64_t seed)
{
    memset(&sim, 0, sizeof sim);
    sim.ranks = ranks;
    sim.random = seed;
    for (unsigned rank = 0; rank < ranks; rank++)
        sim.pools[rank] = pl_credit_pool(buffers, ranks);
    for (unsigned rank = 0; rank < ranks; rank++)
        for (unsigned peer = 0; peer < ranks; peer++)
            pl_credit_open(&sim.pools[rank], &sim.sides[rank][peer].account,
                           sim.pools[peer].first_window);
}

static void transmit(struct side *side, unsigned lane, bool alone)
{
    struct wire *wire = &side->wires[lane];
    assert_in_range(wire->sent - wire->arrived, 0, WIRE - 1);
    wire->packets[wire->sent++ % WIRE] = (struct packet){pl_credit_grant(&side->account), alone};
}

static unsigned outstanding(unsigned from, unsigned to, unsigned lane)
{
    return sim.sides[from][to].sent[lane] - sim.sides[to][from].delivered[lane];
}

static unsigned send_up_to(unsigned max, unsigned from, unsigned to, unsigned lane)
{
    struct side *side = &sim.sides[from][to];
    unsigned count = 0;
    for (; count < max && pl_credit_available(&side->account, lane); count++) {
        pl_credit_spend(&side->account, lane);
        transmit(side, lane, false);
        side->sent[lane]++;
        assert_in_range(outstanding(from, to, lane), 1, PL_CREDIT_MAX_WINDOW);
    }
    return count;
}

static bool send_alone(void *context, struct pl_credit_account *account)
{
    (void)context;
    if (below(100) < sim.refusals_percent)
        return false;
    transmit((struct side *)account, REPLIES, true);
    sim.alone++;
    return true;
}

/* Lets up to max packets arrive, and delivers up to as many messages. */
static void receive(unsigned max, unsigned from, unsigned to, unsigned lane)
{
    struct wire *wire = &sim.sides[from][to].wires[lane];
    struct side *side = &sim.sides[to][from];
    for (unsigned i = 0; i < max && wire->arrived != wire->sent; i++) {
        struct packet packet = wire->packets[wire->arrived++ % WIRE];
        pl_credit_accept(&side->account, packet.grant);
        side->buffered[lane] += !packet.alone;
    }
    for (unsigned i = 0; i < max && side->buffered[lane]; i++, side->buffered[lane]--) {
        pl_credit_deliver(&sim.pools[to], &side->account, lane);
        side->delivered[lane]++;
    }
}

static void serve(unsigned rank)
{
    for (unsigned peer = 0; peer < sim.ranks; peer++)
        for (unsigned lane = 0; lane < PL_CREDIT_LANES; lane++)
            receive(WIRE, peer, rank, lane);
    pl_credit_settle(&sim.pools[rank], send_alone, NULL);
}

static void quiesce(void)
{
    sim.refusals_percent = 0;
    for (unsigned i = 0; i < 3 * sim.ranks; i++)
        serve(i % sim.ranks);
}

static void set_paused(unsigned rank, unsigned peer, bool paused)
{
    pl_credit_pause(&sim.pools[rank], &sim.sides[rank][peer].account, paused);
}

static void no_flow_overruns_its_window_or_is_left_without_credit(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 60; seed++) {
        start(2 + seed % 4, 8U << seed % 7, seed);
        sim.refusals_percent = 30;
        for (int step = 0; step < 5000; step++) {
            unsigned rank = below(sim.ranks), peer = below(sim.ranks), lane = below(2);
            if (below(3) == 0)
                send_up_to(below(80), rank, peer, lane);
            else
                receive(below(80), peer, rank, lane);
            if (below(20) == 0)
                set_paused(rank, peer, below(3) == 0);
            if (below(2))
                pl_credit_settle(&sim.pools[rank], send_alone, NULL);
        }
        unsigned pairs = sim.ranks * sim.ranks;
        for (unsigned i = 0; i < pairs; i++)
            set_paused(i / sim.ranks, i % sim.ranks, false);
        quiesce();
        for (unsigned i = 0; i < pairs; i++)
            for (unsigned lane = 0; lane < PL_CREDIT_LANES; lane++)
                assert_true(send_up_to(WIRE, i / sim.ranks, i % sim.ranks, lane) > 0);
    }
}

static void a_stream_outlasts_the_counters_with_few_grants(void **state)
{
    (void)state;
    start(2, 512, 1);
    unsigned sent = 0, burst = 0;
    for (; sent < 3 * UINT16_MAX; sent += burst) {
        burst = send_up_to(WIRE, 0, 1, REQUESTS);
        assert_true(burst > 0);
        quiesce();
    }
    assert_int_equal(burst, PL_CREDIT_MAX_WINDOW);
    assert_in_range(sim.alone, 1, sent / (PL_CREDIT_MAX_WINDOW / 2));
}

static void grants_ride_on_replies(void **state)
{
    (void)state;
    start(2, 512, 1);
    for (unsigned i = 0; i < 1000; i++) {
        unsigned rank = i % 2, lane = rank;
        assert_int_equal(send_up_to(1, rank, !rank, lane), 1);
        pl_credit_settle(&sim.pools[rank], send_alone, NULL);
        receive(1, rank, !rank, lane);
    }
    assert_int_equal(sim.alone, 0);
}

static void a_pause_stops_only_requests(void **state)
{
    (void)state;
    start(2, 512, 1);
    set_paused(0, 1, true);
    assert_int_equal(send_up_to(WIRE, 1, 0, REQUESTS), sim.pools[0].first_window);
    for (int round = 0; round < 3; round++) {
        quiesce();
        assert_int_equal(send_up_to(WIRE, 1, 0, REQUESTS), 0);
        assert_true(send_up_to(WIRE, 1, 0, REPLIES) > 0);
    }
    quiesce();
    set_paused(0, 1, false);
    quiesce();
    assert_true(send_up_to(WIRE, 1, 0, REQUESTS) > 0);
}

static void a_flood_fits_the_buffers_and_is_shared_fairly(void **state)
{
    (void)state;
    enum { BUFFERS = 128, ROUNDS = 200 };
    start(MAX_RANKS, BUFFERS, 1);
    for (int round = 0; round < ROUNDS; round++) {
        unsigned in_all = 0;
        for (unsigned rank = 1; rank < MAX_RANKS; rank++) {
            serve(rank);
            in_all += send_up_to(WIRE, rank, 0, REQUESTS);
        }
        assert_in_range(in_all, MAX_RANKS - 1, BUFFERS);
        serve(0);
    }
    unsigned fair = ROUNDS * (BUFFERS / 2 / (MAX_RANKS - 1));
    for (unsigned rank = 1; rank < MAX_RANKS; rank++)
        assert_in_range(sim.sides[rank][0].sent[REQUESTS], fair * 9 / 10, fair * 11 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_flow_overruns_its_window_or_is_left_without_credit),
        cmocka_unit_test(a_stream_outlasts_the_counters_with_few_grants),
        cmocka_unit_test(grants_ride_on_replies),
        cmocka_unit_test(a_pause_stops_only_requests),
        cmocka_unit_test(a_flood_fits_the_buffers_and_is_shared_fairly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
