/* A rank that has left a team may finish while another's collective there is incomplete. Without
 * plenum_team_leave, this is testrefusecoll's finish_early. */
#include "harness.h"

#include <plenum.h>

int main(int argc, char **argv)
{
    gex_TM_t team;
    test_start(&argc, &argv, 0);
    gex_TM_Split(&team, test.tm, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    if (test.rank)
        plenum_team_leave(team);
    int status = test_finish();
    if (test.rank || test.size == 1)
        return status;

    gex_Event_t barrier = gex_Coll_BarrierNB(team, 0);
    /* The library looks for stalls once in many polls, and asks after a tenth of a second. */
    for (int i = 0; i < 400; i++) {
        for (int poll = 0; poll < 100; poll++)
            gasnet_AMPoll();
        test_sleep_ms(1);
    }
    CHECK_EQ(gex_Event_Test(barrier), GASNET_ERR_NOT_READY);
    return status;
}
