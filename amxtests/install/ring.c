/* A small client for the tests of linking. It is C and C++, and passes no arguments to init. */
#include "ring.h"

#include <gasnetex.h>

#include <stdio.h>

static gex_Rank_t sender = GEX_RANK_INVALID;

static void on_message(gex_Token_t token)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_SRCRANK);
    sender = info.gex_srcrank;
}

unsigned pass_round_a_ring(void)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t team;
    gex_Segment_t segment;
    gex_AM_Entry_t entry = {
        0, (gex_AM_Fn_t)on_message, GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST, 0, NULL, "ring"};
    gex_Client_Init(&client, &endpoint, &team, "RING", NULL, NULL, 0);
    gex_EP_RegisterHandlers(endpoint, &entry, 1);
    gex_Segment_Attach(&segment, team, GASNET_PAGESIZE); /* also a barrier */

    gex_Rank_t rank = gex_TM_QueryRank(team), size = gex_TM_QuerySize(team);
    gex_AM_RequestShort0(team, (rank + 1) % size, entry.gex_index, 0);
    GASNET_BLOCKUNTIL(sender != GEX_RANK_INVALID);
    printf("%u heard %u\n", rank, sender);
    fflush(stdout);
    return rank;
}
