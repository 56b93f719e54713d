/* AM-2: round trips with one Medium under way, first polling and then sleeping between them. */
#include "spmd.h"

enum { QUESTION = 1, ANSWER };

static int answers;

static void on_question(void *token, void *data, size_t size, int32_t trip)
{
    CHECK_EQ((uintptr_t)data % _Alignof(max_align_t), 0);
    CHECK_PATTERN(data, size, trip);
    test_fill(data, size, -trip);
    AM_Safe(AM_ReplyI1(token, ANSWER, data, size, trip));
}

static void on_answer(void *token, void *data, size_t size, int32_t trip)
{
    (void)token;
    CHECK_EQ(trip, answers++);
    CHECK_EQ(size, trip % 600);
    CHECK_PATTERN(data, size, -trip);
}

static void make_trips(const char *style, bool sleep)
{
    int first = answers, count = (int)test_scaled(300);
    int64_t start = getCurrentTimeMicrosec();
    for (int trip = first; trip < first + count; trip++) {
        char data[600];
        test_fill(data, trip % sizeof data, trip);
        AM_Safe(AM_RequestI1(spmd.ep, spmd.next, QUESTION, data, trip % sizeof data, trip));
        if (sleep)
            SERVE_UNTIL(spmd.bundle, answers > trip);
        while (answers <= trip)
            AM_Safe(AM_Poll(spmd.bundle));
    }
    if (spmd.rank == 0)
        printf("%s: %.2f us a round trip\n", style,
               (double)(getCurrentTimeMicrosec() - start) / count);
}

int main(int argc, char **argv)
{
    spmd_start(&argc, &argv);
    AM_Safe(AM_SetHandler(spmd.ep, QUESTION, on_question));
    AM_Safe(AM_SetHandler(spmd.ep, ANSWER, on_answer));
    spmd_barrier();
    make_trips("polling", false);
    make_trips("sleeping", true);
    return spmd_finish();
}
