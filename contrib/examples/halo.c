/* The Game of Life on a torus. Each rank owns a band of rows, and after every step puts its edge
 * rows into its neighbours' halos. A glider flies once round the torus, across every boundary, and
 * must come back to where it began. */
#define GASNET_SEGMENT_FAST 1 /* it attaches a segment, whatever the default of the install */
#include <gasnetex.h>

#include <gasnet_coll.h>

#include <stdio.h>
#include <string.h>

enum { ROWS = 8, COLUMNS = 8 };

/* Rows 0 and ROWS + 1 are the halo. */
typedef unsigned char band[ROWS + 2][COLUMNS];

static gex_TM_t team;

/* A segment holds two bands, so that a neighbour may fill the next halo while this one is read. */
static band *bands_of(gex_Rank_t rank)
{
    void *address;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, rank, &address, NULL, NULL, 0));
    return address;
}

static void live_a_step(band old, band new)
{
    for (int row = 1; row <= ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) {
            int around = -old[row][column];
            for (int i = 0; i < 9; i++)
                around += old[row + i / 3 - 1][(column + COLUMNS + i % 3 - 1) % COLUMNS];
            new[row][column] = around == 3 || (around == 2 && old[row][column]);
        }
}

int main(int argc, char **argv)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    gex_Client_Init(&client, &endpoint, &team, "HALO", &argc, &argv, 0);
    gex_Segment_Attach(&segment, team, GASNET_PAGESIZE);
    gex_Rank_t rank = gex_TM_QueryRank(team), size = gex_TM_QuerySize(team);
    gex_Rank_t up = (rank + size - 1) % size, down = (rank + 1) % size;
    band *mine = bands_of(rank), *above = bands_of(up), *below = bands_of(down);

    band first = {{0}};
    if (rank == 0)
        first[1][1] = first[2][2] = first[3][0] = first[3][1] = first[3][2] = 1;
    memcpy(mine[0][1], first[1], sizeof first[1] * ROWS);

    /* A glider moves one cell diagonally in four steps. */
    unsigned steps = 4 * ROWS * size, visits = 0;
    for (unsigned step = 0; step < steps; step++) {
        unsigned now = step % 2;
        gex_RMA_PutNBI(team, up, above[now][ROWS + 1], mine[now][1], COLUMNS, GEX_EVENT_DEFER, 0);
        gex_RMA_PutNBI(team, down, below[now][0], mine[now][ROWS], COLUMNS, GEX_EVENT_DEFER, 0);
        gex_NBI_Wait(GEX_EC_PUT, 0);
        gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
        live_a_step(mine[now], mine[!now]);
        visits += memchr(mine[!now][1], 1, sizeof first[1] * ROWS) != NULL;
    }

    if (!visits || memcmp(mine[0][1], first[1], sizeof first[1] * ROWS) != 0) {
        fprintf(stderr, "rank %u: the glider has gone astray\n", rank);
        gasnet_exit(1);
    }
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    if (rank == 0)
        printf("the glider crossed %u ranks in %u steps\n", size, steps);
    gasnet_exit(0);
}
