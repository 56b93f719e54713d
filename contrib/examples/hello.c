/* Each rank greets the next with an active message, and hears from the one before.
 *
 *   cc hello.c $(pkg-config --cflags --libs gasnet-smp-seq) && plenum-run -n 4 ./a.out */
#include <gasnetex.h>

#include <gasnet_coll.h>

#include <stdio.h>

static gex_Rank_t greeter = GEX_RANK_INVALID;

static void on_greeting(gex_Token_t token, gex_AM_Arg_t sender)
{
    (void)token;
    greeter = (gex_Rank_t)sender;
}

int main(int argc, char **argv)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t team;
    gex_Client_Init(&client, &endpoint, &team, "HELLO", &argc, &argv, 0);
    gex_Rank_t rank = gex_TM_QueryRank(team), size = gex_TM_QuerySize(team);

    /* Index 0 asks for a free index. No rank sends until every rank has the handler. */
    gex_AM_Entry_t greeting = {.gex_fnptr = (gex_AM_Fn_t)on_greeting,
                               .gex_flags = GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST,
                               .gex_nargs = 1};
    gex_EP_RegisterHandlers(endpoint, &greeting, 1);
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));

    gex_AM_RequestShort1(team, (rank + 1) % size, greeting.gex_index, 0, (gex_AM_Arg_t)rank);
    GASNET_BLOCKUNTIL(greeter != GEX_RANK_INVALID);
    printf("rank %u of %u: hello from rank %u\n", rank, size, greeter);
    if (greeter != (rank + size - 1) % size)
        gasnet_exit(1);

    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    gasnet_exit(0);
}
