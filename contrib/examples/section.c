/* Rank 0 asks some workers for the value of a polynomial's terms, and gets their sum.
 *
 *   cc section.c $(pkg-config --cflags --libs gasnet-smp-seq) && plenum-run -n 4 ./a.out */
#include <plenum.h>

#include <stdio.h>

enum { ON_QUESTION, TERMS = 5, QUESTIONS = 3 };

/* Element n holds the term x^n. */
static void on_question(plenum_section_t section, uint32_t element, const void *data, size_t size,
                        void *cdata)
{
    (void)size, (void)cdata;
    double term = 1;
    for (uint32_t i = 0; i < element; i++)
        term *= *(const double *)data;
    plenum_section_contribute(section, element, &term, GEX_DT_DBL, sizeof term, 1, GEX_OP_ADD, NULL,
                              NULL);
}

static void on_sum(plenum_section_t section, uint64_t number, const void *data, size_t size,
                   void *sums)
{
    (void)section, (void)size;
    ((double *)sums)[number] = *(const double *)data;
}

int main(int argc, char **argv)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t team;
    gex_Client_Init(&client, &endpoint, &team, "SECTION", &argc, &argv, 0);
    plenum_section_register(ON_QUESTION, on_question, NULL);
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));

    if (gex_TM_QueryRank(team) == 0) {
        plenum_member_t members[TERMS];
        for (uint32_t n = 0; n < TERMS; n++) {
            members[n].rank = (2 * n + 1) % gex_TM_QuerySize(team);
            members[n].element = n;
        }
        double xs[QUESTIONS] = {1, 2, 10}, sums[QUESTIONS] = {0};
        plenum_section_t section = plenum_section_create(team, members, TERMS, on_sum, sums);
        for (int i = 0; i < QUESTIONS; i++)
            plenum_section_multicast(section, ON_QUESTION, &xs[i], sizeof xs[i]);
        gex_Event_Wait(plenum_section_destroy(section)); /* all three sums have arrived */

        printf("1 + x + ... + x^4 is %g, %g and %g\n", sums[0], sums[1], sums[2]);
        if (sums[0] != 5 || sums[1] != 31 || sums[2] != 11111)
            gasnet_exit(1);
    }

    /* The other ranks run their callbacks while they wait here. */
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
    gasnet_exit(0);
}
