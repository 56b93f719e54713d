/* Every rank puts to the next rank's segment and gets the data back, at several sizes, and checks
 * both ends. Rank 0 prints how long its transfers took. "contrib/quickstart run" shows this. */
#define GASNET_SEGMENT_FAST 1 /* it attaches a segment, whatever the default of the install */
#include <gasnetex.h>

#include <gasnet_coll.h>

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { LARGEST = 1 << 20 };

static gex_TM_t team;
static gex_Rank_t rank, next, previous;
static unsigned char *mine, *theirs;
static unsigned char sent[LARGEST], fetched[LARGEST];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void barrier(void)
{
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
}

static void fill(unsigned char *data, size_t size, gex_Rank_t author)
{
    for (size_t i = 0; i < size; i++)
        data[i] = (unsigned char)((i + size + author) % 251);
}

static void check(const unsigned char *data, size_t size, gex_Rank_t author, const char *what)
{
    static unsigned char expected[LARGEST];
    fill(expected, size, author);
    if (memcmp(data, expected, size) != 0) {
        fprintf(stderr, "FAILED: rank %u has wrong data after a %s of %zu bytes\n", rank, what,
                size);
        gasnet_exit(1);
    }
}

/* Seconds for one blocking transfer: the best of the batches that fit in 50 ms. */
static double measure(int putting, size_t size)
{
    double begun = now(), best = 1e9;
    for (long count = 1; now() - begun < 0.05;) {
        double start = now();
        for (long i = 0; i < count; i++)
            if (putting)
                gex_RMA_PutBlocking(team, next, theirs, sent, size, 0);
            else
                gex_RMA_GetBlocking(team, fetched, next, theirs, size, 0);
        double taken = now() - start;
        if (taken / (double)count < best)
            best = taken / (double)count;
        if (taken < 0.001)
            count *= 2;
    }
    return best;
}

int main(int argc, char **argv)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    gex_Client_Init(&client, &endpoint, &team, "GETPUT", &argc, &argv, 0);
    gex_Segment_Attach(&segment, team, LARGEST);
    gex_Rank_t ranks = gex_TM_QuerySize(team);
    rank = gex_TM_QueryRank(team);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    void *address;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, next, &address, NULL, NULL, 0));
    theirs = address;
    mine = gex_Segment_QueryAddr(segment);

    if (rank == 0)
        printf("Blocking put and get between %u processes, %s conduit\n%9s %11s %9s %11s %9s\n",
               ranks, GASNET_CONDUIT_NAME_STR, "bytes", "put ns", "put GB/s", "get ns", "get GB/s");
    static const size_t sizes[] = {8, 256, 4096, 65536, LARGEST};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t size = sizes[i];
        fill(sent, size, rank);
        double put = measure(1, size) * 1e9, get = measure(0, size) * 1e9;
        barrier();
        check(mine, size, previous, "put");
        check(fetched, size, rank, "get");
        barrier();
        if (rank == 0)
            printf("%9zu %11.1f %9.2f %11.1f %9.2f\n", size, put, (double)size / put, get,
                   (double)size / get);
    }
    if (rank == 0)
        puts("PASSED: every rank received the right data");
    gasnet_exit(0);
}
