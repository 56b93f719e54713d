/* Threads that each split, reduce and multicast on a team and a section of their own. */
#include <plenum.h>

#include <pthread.h>
#include <stdatomic.h>

#include "harness.h"

enum { THREADS = 3, WORDS = 300 };

static struct worker {
    gex_TM_t team;
    atomic_size_t results;
} workers[THREADS];

static void on_multicast(plenum_section_t section, uint32_t element, const void *data, size_t size,
                         void *unused)
{
    (void)unused;
    CHECK_OK(plenum_section_contribute(section, element, data, GEX_DT_U64, size, 1, GEX_OP_ADD,
                                       NULL, NULL));
}

static void on_result(plenum_section_t section, uint64_t number, const void *data, size_t size,
                      void *worker)
{
    (void)section, (void)size;
    CHECK_EQ(*(const uint64_t *)data, number * test.size);
    CHECK_EQ(((struct worker *)worker)->results++, number);
}

static void reduce(gex_TM_t team, uint64_t value, size_t count)
{
    uint64_t words[WORDS] = {0};
    for (size_t i = 0; i < count; i++)
        words[i] = value + i;
    gex_Event_Wait(gex_Coll_ReduceToAllNB(team, words, words, GEX_DT_U64, sizeof *words, count,
                                          GEX_OP_ADD, NULL, NULL, 0));
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(words[i], (value + i) * test.size);
}

static void *work(void *argument)
{
    struct worker *me = argument;
    plenum_member_t *members = test_alloc(test.size * sizeof *members);
    for (gex_Rank_t rank = 0; rank < test.size; rank++)
        members[rank].rank = rank;
    plenum_section_t section = plenum_section_create(me->team, members, test.size, on_result, me);
    free(members);

    size_t rounds = test_scaled(20);
    for (uint64_t round = 0; round < rounds; round++) {
        gex_TM_t copy;
        plenum_section_multicast(section, 0, &round, sizeof round);
        gex_TM_Split(&copy, me->team, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
        reduce(copy, round * THREADS + (uint64_t)(me - workers), 1 + round * 97 % WORDS);
        gex_TM_Destroy(copy, NULL, 0);
    }
    gex_Event_Wait(plenum_section_destroy(section));
    CHECK_EQ(me->results, rounds);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    test_start(&argc, &argv, 1);
    plenum_section_register(0, on_multicast, NULL);
    for (size_t i = 0; i < THREADS; i++)
        gex_TM_Split(&workers[i].team, test.tm, 0, 0, NULL, 0, GEX_FLAG_TM_NO_SCRATCH);
    for (size_t i = 0; i < THREADS; i++)
        CHECK_OK(pthread_create(&threads[i], NULL, work, &workers[i]));
    for (size_t i = 0; i < THREADS; i++)
        CHECK_OK(pthread_join(threads[i], NULL));
    return test_finish();
}
