/* Negotiated payloads: the sizes granted, short commits and cancels. testmessages has the
 * argument counts, and testimmediate the refusals. */
#include "harness.h"

#include <stddef.h>

enum { ARRIVED = TEST_FIRST_HANDLER, MOST = 100000 };

static size_t requests, replies;
static char *next_base, *previous_base, own[2][MOST];

/* Prepares until one is not cancelled, and commits a part of what that was granted. */
static void negotiate(gex_Token_t token, gex_AM_Arg_t number)
{
    struct random random = test_random(2 * (uint64_t)number + !token);
    char *dest = token ? previous_base + MOST : next_base;
    for (;;) {
        bool medium = random_below(&random, 3);
        char *buffer = random_below(&random, 3) ? NULL : own[!token];
        gex_Event_t *lc = buffer ? GEX_EVENT_NOW : NULL;
        gex_Flags_t flag =
            buffer ? GEX_FLAG_AM_PREPARE_LEAST_CLIENT : GEX_FLAG_AM_PREPARE_LEAST_ALLOC;
        size_t limit = medium ? gex_AM_MaxRequestMedium(test.tm, test.next, lc, flag, 2) : MOST;
        size_t least = 1 + random_size(&random, limit - 1);
        size_t most = least + random_size(&random, MOST - least);
        if (medium && !buffer && !random_below(&random, 4))
            most = SIZE_MAX;

        gex_AM_SrcDesc_t sd;
        if (token)
            sd = medium ? gex_AM_PrepareReplyMedium(token, buffer, least, most, lc, 0, 2)
                        : gex_AM_PrepareReplyLong(token, buffer, least, most, dest, lc, 0, 2);
        else if (medium)
            sd = gex_AM_PrepareRequestMedium(test.tm, test.next, buffer, least, most, lc, 0, 2);
        else
            sd = gex_AM_PrepareRequestLong(test.tm, test.next, buffer, least, most, NULL, lc, 0, 2);
        char *room = gex_AM_SrcDescAddr(sd);
        size_t granted = gex_AM_SrcDescSize(sd);
        CHECK(least <= granted && granted <= most && granted <= limit);
        CHECK(buffer ? room == buffer : (uintptr_t)room % _Alignof(max_align_t) == 0);
        /* Longs overwrite each other, so they all carry the same pattern. */
        test_fill(room, granted, medium ? number : 0);

        if (!random_below(&random, 3)) {
            CHECK_OK((token    ? medium ? gex_AM_CancelReplyMedium : gex_AM_CancelReplyLong
                      : medium ? gex_AM_CancelRequestMedium
                               : gex_AM_CancelRequestLong)(sd, 0));
            continue;
        }
        gex_AM_Arg_t size =
            (gex_AM_Arg_t)(random_below(&random, 2) ? granted : random_size(&random, granted));
        if (token && medium)
            gex_AM_CommitReplyMedium2(sd, ARRIVED, size, number, size);
        else if (token)
            gex_AM_CommitReplyLong2(sd, ARRIVED, size, dest, number, size);
        else if (medium)
            gex_AM_CommitRequestMedium2(sd, ARRIVED, size, number, size);
        else
            gex_AM_CommitRequestLong2(sd, ARRIVED, size, dest, number, size);
        return;
    }
}

static void on_arrival(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t number,
                       gex_AM_Arg_t committed)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_IS_REQ | GEX_TI_IS_LONG);
    CHECK_EQ(number, info.gex_is_req ? requests++ : replies++);
    CHECK_EQ(size, committed);
    CHECK_PATTERN(data, size, info.gex_is_long ? 0 : number);
    if (info.gex_is_req)
        negotiate(token, number);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handler = HANDLER(ARRIVED, on_arrival, REQREP, MEDLONG, 2);
    test_start(&argc, &argv, 2 * MOST);
    next_base = test_segment_of(test.next);
    previous_base = test_segment_of(test.previous);
    test_register(&handler, 1);

    /* More cancels in a row than a queue has room for. */
    for (size_t i = 0; i < 3000; i++)
        CHECK_OK(gex_AM_CancelRequestMedium(
            gex_AM_PrepareRequestMedium(test.tm, test.next, NULL, 8, 8 + i % 2 * 900, NULL, 0, 0),
            0));

    size_t count = test_scaled(1500);
    for (size_t number = 0; number < count; number++) {
        negotiate(NULL, (gex_AM_Arg_t)number);
        /* As with a fixed payload, a request to the sender itself needs no poll. */
        CHECK(test.size > 1 || requests == number + 1);
    }
    GASNET_BLOCKUNTIL(replies == count);
    test_barrier();
    CHECK_EQ(requests, count);
    return test_finish();
}
