/* Requests to oneself keep their order, whichever way they and their replies go, and are handled
 * before a call that may block returns. */
#include "harness.h"

enum { ASK = TEST_FIRST_HANDLER, ANSWER, MOST = 20000 };

static gex_AM_Arg_t asked, answered;
static char source[MOST], answer[MOST];

static void on_ask(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t number,
                   gex_AM_Arg_t answer_size)
{
    CHECK_EQ(number, asked++);
    CHECK_EQ(test_source(token), test.rank);
    CHECK_EQ((uintptr_t)data % _Alignof(max_align_t), 0);
    CHECK_PATTERN(data, size, number);
    memset(data, 0, size);
    test_fill(answer, answer_size, ~number);
    if (number % 5)
        gex_AM_ReplyMedium(token, ANSWER, answer, answer_size, GEX_EVENT_NOW, 0, number,
                           answer_size);
    else
        gex_AM_ReplyLong(token, ANSWER, answer, answer_size,
                         test.base + (size_t)(number % 64) * MOST, GEX_EVENT_NOW, 0, number,
                         answer_size);
    memset(answer, 0, answer_size);
    CHECK_THAT(answered <= number, "a reply's handler has run inside its request's");
}

static void on_answer(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t number,
                      gex_AM_Arg_t answer_size)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_ALL);
    CHECK(!info.gex_is_req && info.gex_is_long == !(number % 5));
    CHECK_EQ(number, answered++);
    CHECK_EQ(size, answer_size);
    CHECK_PATTERN(data, size, ~number);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {HANDLER(ASK, on_ask, REQUEST, MEDIUM, 2),
                                 HANDLER(ANSWER, on_answer, REPLY, MEDLONG, 2)};
    test_start(&argc, &argv, (size_t)64 * MOST);
    test_register(handlers, COUNT(handlers));

    struct random random = test_random(test.rank);
    gex_AM_Arg_t sent = 0;
    for (size_t left = test_scaled(3000); left; left--) {
        size_t size = random_size(&random, MOST);
        gex_Flags_t flags = random_below(&random, 4) ? 0 : GEX_FLAG_IMMEDIATE;
        test_fill(source, size, sent);
        if (gex_AM_RequestMedium(test.tm, test.rank, ASK, source, size, GEX_EVENT_NOW, flags, sent,
                                 (gex_AM_Arg_t)random_size(&random, MOST)))
            continue;
        CHECK_PATTERN(source, size, sent);
        sent++;
        CHECK(flags ? asked < sent : asked == sent);
        GASNET_BLOCKUNTIL(sent - answered < 32);
    }
    GASNET_BLOCKUNTIL(answered == sent);
    return test_finish();
}
