/* Misuse of teams, collectives and sections. */
#include <plenum.h>

#include "harness.h"

static long words[4];
static gex_TM_t in_barrier, in_broadcast, declined, alone;

static void contribute_by_element(plenum_section_t section, uint32_t element, const void *data,
                                  size_t size, void *unused)
{
    (void)data, (void)size, (void)unused;
    plenum_section_contribute(section, element, words, GEX_DT_I32, 4, element, GEX_OP_ADD, NULL,
                              NULL);
}

/* The other ranks start collectives that rank 0 has yet to join. */
static void prepare(void)
{
    gex_TM_Split(&in_barrier, test.tm, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    gex_TM_Split(&in_broadcast, test.tm, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    gex_TM_Split(&declined, test.tm, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    gex_TM_Split(&alone, test.tm, (int)test.rank, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    plenum_section_register(0, contribute_by_element, NULL);
    if (test.rank) {
        gex_TM_Create(NULL, 0, declined, NULL, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
        gex_Coll_BarrierNB(in_barrier, 0);
        gex_Coll_BroadcastNB(in_broadcast, 1, words, words, 16, 0);
    }
}

static void finish_early(void)
{
    exit(0);
}

static void other_collective(void)
{
    gex_Event_Wait(gex_Coll_BroadcastNB(in_barrier, 1, words, NULL, 8, 0));
}

static void other_size(void)
{
    gex_Event_Wait(gex_Coll_BroadcastNB(in_broadcast, 1, words, NULL, 8, 0));
}

static void bad_root(void)
{
    gex_Coll_BroadcastNB(test.tm, test.size, words, words, 8, 0);
}

static void bad_operation(void)
{
    gex_Coll_ReduceToAllNB(test.tm, words, words, GEX_DT_DBL, 8, 1, GEX_OP_XOR, NULL, NULL, 0);
}

static void bad_element_size(void)
{
    gex_Coll_ReduceToAllNB(test.tm, words, words, GEX_DT_I32, 8, 1, GEX_OP_ADD, NULL, NULL, 0);
}

static void notify_twice(void)
{
    gasnet_barrier_notify(0, 0);
    gasnet_barrier_notify(0, 0);
}

static void wait_alone(void)
{
    gasnet_barrier_wait(0, 0);
}

static void destroy_world(void)
{
    gex_TM_Destroy(test.tm, NULL, 0);
}

static void create_of_both(gex_TM_t parent)
{
    gex_TM_t team;
    gex_TM_Create(&team, 1, parent, (gex_EP_Location_t[]){{0, 0}, {1, 0}}, 2, NULL, 0,
                  GEX_FLAG_TM_NO_SCRATCH | GEX_FLAG_RANK_IS_JOBRANK);
}

static void other_list(void)
{
    create_of_both(declined);
}

static void outside_parent(void)
{
    create_of_both(alone);
}

static void multicast(uint32_t element, unsigned callback)
{
    plenum_member_t members[] = {{1, 1}, {1, element}};
    plenum_section_t section = plenum_section_create(test.tm, members, 2, NULL, NULL);
    plenum_section_multicast(section, callback, NULL, 0);
    gex_Event_Wait(plenum_section_destroy(section));
}

static void member_twice(void)
{
    multicast(1, 0);
}

static void no_callback(void)
{
    multicast(2, 9);
}

static void uneven_contributions(void)
{
    multicast(2, 0);
}

#define CASE(provoke, message)     \
    {                              \
#provoke, provoke, message \
    }

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {
        CASE(finish_early, "ank 0 returned from main without joining gex_Coll_BarrierNB"),
        CASE(other_collective, "a broadcast of 8 bytes here, but rank 1 is in a barrier"),
        CASE(other_size, "a broadcast of 8 bytes here, but rank 1 is in one with another size"),
        CASE(bad_root, "gex_Coll_BroadcastNB: rank 2 is out of range"),
        CASE(bad_operation, "cannot reduce data type"),
        CASE(bad_element_size, "element size is 8, but the data type has 4"),
        CASE(notify_twice, "notified but not waited for"),
        CASE(wait_alone, "no barrier is under way"),
        CASE(destroy_world, "cannot be destroyed"),
        CASE(other_list, "gex_TM_Create: rank 1 is named as a member, but did not pass the same"),
        CASE(outside_parent, "rank 1 of the job, which has no member in the parent"),
        CASE(member_twice, "element 1 of rank 1 is listed twice"),
        CASE(no_callback, "names callback 9, which is not registered"),
        CASE(uneven_contributions, "reduction 0 has 4 bytes from a member here, and 8"),
    };
    return test_refusals(argc, argv, prepare, cases, COUNT(cases));
}
