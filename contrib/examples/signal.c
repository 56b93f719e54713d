/* Ranks 0 and 1 pass a block back and forth, first by a put and an active message, then by a
 * signalled put, and rank 0 prints the time of one pass. Further ranks sleep until it is over. */
#define GASNET_SEGMENT_FAST 1 /* it attaches a segment, whatever the default of the install */
#include <plenum.h>

#include <stdio.h>

enum { WORDS = 8, ARRIVED = GEX_AM_INDEX_BASE, FINISHED };

struct inbox {
    uint64_t block[WORDS];
    _Alignas(64) uint64_t flag;
};

static gex_TM_t team;
static gex_Rank_t rank, partner;
static struct inbox *mine, *theirs;
static uint64_t announced, passes, block[WORDS];
static int finished;

static void on_arrived(gex_Token_t token)
{
    (void)token;
    announced = mine->block[0];
}

static void on_finished(gex_Token_t token)
{
    (void)token;
    finished = 1;
}

static void give(int signalled)
{
    block[0] = block[WORDS - 1] = passes;
    if (signalled) {
        plenum_put_signal(team, partner, theirs->block, block, sizeof block, &theirs->flag,
                          PLENUM_SIGNAL_SET, passes, 0);
    } else {
        gex_RMA_PutBlocking(team, partner, theirs->block, block, sizeof block, 0);
        gex_AM_RequestShort0(team, partner, ARRIVED, 0);
    }
}

static void take(int signalled)
{
    if (signalled)
        plenum_signal_wait(&mine->flag, PLENUM_SIGNAL_AT_LEAST, passes);
    else
        GASNET_BLOCKUNTIL(announced == passes);
    if (mine->block[WORDS - 1] != passes) {
        fprintf(stderr, "FAILED: rank %u was told of a block that had not arrived\n", rank);
        gasnet_exit(1);
    }
}

/* Nanoseconds for one pass, in the best of several batches. */
static double measure(int signalled)
{
    enum { BATCHES = 10, ROUND_TRIPS = 100 };
    double best = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = plenum_wtime();
        for (int i = 0; i < ROUND_TRIPS; i++) {
            passes++;
            if (rank == 1)
                take(signalled);
            give(signalled);
            if (rank == 0)
                take(signalled);
        }
        double taken = plenum_wtime() - start;
        best = taken < best ? taken : best;
    }
    return best * 1e9 / (2 * ROUND_TRIPS);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        {ARRIVED, (gex_AM_Fn_t)on_arrived, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 0, NULL, NULL},
        {FINISHED, (gex_AM_Fn_t)on_finished, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 0, NULL,
         NULL},
    };
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    void *address;
    gex_Client_Init(&client, &endpoint, &team, "SIGNAL", &argc, &argv, 0);
    gex_EP_RegisterHandlers(endpoint, handlers, 2);
    gex_Segment_Attach(&segment, team, GASNET_PAGESIZE);
    gex_Rank_t ranks = gex_TM_QuerySize(team);
    rank = gex_TM_QueryRank(team);
    partner = rank == 0 ? 1 % ranks : 0;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, partner, &address, NULL, NULL, 0));
    theirs = address;
    mine = gex_Segment_QueryAddr(segment);
    mine->flag = 0;
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));

    if (rank < 2) {
        double announcing = measure(0), signalling = measure(1);
        if (rank == 0) {
            printf("put and message %.0f ns\nsignalled put   %.0f ns\n", announcing, signalling);
            for (gex_Rank_t other = 2; other < ranks; other++)
                gex_AM_RequestShort0(team, other, FINISHED, 0);
        }
    } else {
        while (!finished)
            plenum_poll_wait(-1);
    }
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    if (rank == 0)
        puts("PASSED: every block arrived before its signal");
    gasnet_exit(0);
}
