/* AM-2: the largest transfer bounces between odd offsets of segments that lie on the stack. */
#include "spmd.h"

enum { THERE = 1, BACK };
enum { SIZE = AM_MaxLong(), THERE_AT = 3, BACK_AT = THERE_AT + SIZE + 2 };

static int served, bounces;

static void on_there(void *token, void *data, size_t size, int32_t bounce)
{
    CHECK_EQ(size, SIZE);
    CHECK_PATTERN(data, size, 2 * bounce);
    test_fill(data, size, 2 * bounce + 1);
    served++;
    AM_Safe(AM_ReplyXfer1(token, BACK_AT, BACK, data, size, bounce));
}

static void on_back(void *token, void *data, size_t size, int32_t bounce)
{
    (void)token;
    CHECK_EQ(bounce, bounces++);
    CHECK_EQ(size, SIZE);
    CHECK_PATTERN(data, size, 2 * bounce + 1);
}

int main(int argc, char **argv)
{
    char segment[BACK_AT + SIZE] = {0};
    spmd_start(&argc, &argv);
    AM_Safe(AM_SetSeg(spmd.ep, segment, sizeof segment));
    AM_Safe(AM_SetHandler(spmd.ep, THERE, on_there));
    AM_Safe(AM_SetHandler(spmd.ep, BACK, on_back));
    spmd_barrier();

    for (int bounce = 0; bounce < (int)test_scaled(30); bounce++) {
        test_fill(segment + BACK_AT, SIZE, 2 * bounce);
        AM_Safe(
            AM_RequestXfer1(spmd.ep, spmd.next, THERE_AT, THERE, segment + BACK_AT, SIZE, bounce));
        if (spmd.size == 1) { /* the poll that runs a rank's own request also runs the reply */
            SERVE_UNTIL(spmd.bundle, served > bounce);
            CHECK_EQ(bounces, served);
        }
        SERVE_UNTIL(spmd.bundle, bounces > bounce);
        CHECK_PATTERN(segment + BACK_AT, SIZE, 2 * bounce + 1);
    }
    spmd_barrier();
    CHECK_BYTES(segment, THERE_AT, 0);
    CHECK_BYTES(segment + THERE_AT + SIZE, BACK_AT - THERE_AT - SIZE, 0);
    return spmd_finish();
}
