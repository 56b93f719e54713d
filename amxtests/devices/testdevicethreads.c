/* Threads put and get at once, each in slots of its own, while another makes and destroys segments
 * that a neighbour maps. No thread has a context, and events end in other threads' polls. */
#include "memory.h"

#include <pthread.h>

enum { THREADS = 3, SLOTS = 4, SLOT_SIZE = 150000, AREA = THREADS * SLOTS * SLOT_SIZE };
enum { SORTS = BORROWED + 1 };

static struct memory memories[SORTS];

struct slot {
    const struct memory *local, *remote;
    char *at_next;
    size_t offset, size;
    uint64_t seed;
    gex_Event_t event;
};

static void round_trip(struct slot *slots)
{
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        fill_memory(slot->local, slot->offset, slot->size, slot->seed);
        gex_RMA_PutNBI(pair_of(slot->local, slot->remote), test.next, slot->at_next,
                       slot->local->base + slot->offset, slot->size,
                       slot->seed % 2 ? GEX_EVENT_NOW : GEX_EVENT_DEFER, 0);
    }
    gex_NBI_Wait(GEX_EC_PUT, 0);
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        fill_memory(slot->local, slot->offset, slot->size, 0);
        slot->event =
            gex_RMA_GetNB(pair_of(slot->local, slot->remote), slot->local->base + slot->offset,
                          test.next, slot->at_next, slot->size, 0);
    }
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        gex_Event_Wait(slot->event);
        check_memory(slot->local, slot->offset, slot->size, slot->seed);
    }
}

static void *work(void *argument)
{
    size_t thread = (size_t)argument;
    struct random random = test_random((size_t)test.rank * THREADS + thread);
    for (size_t round = 0; round < test_scaled(100); round++) {
        struct slot slots[SLOTS];
        for (size_t i = 0; i < SLOTS; i++) {
            struct slot *slot = &slots[i];
            slot->local = &memories[random_below(&random, SORTS)];
            slot->remote = &memories[slot->local->device < 0 ? ALLOCATED + random_below(&random, 2)
                                                             : random_below(&random, SORTS)];
            slot->offset = (thread * SLOTS + i) * SLOT_SIZE;
            slot->at_next = base_at(slot->remote, test.next) + AREA + slot->offset;
            slot->size = 1 + random_size(&random, SLOT_SIZE - 1);
            slot->seed = random_next(&random);
        }
        round_trip(slots);
    }
    return NULL;
}

static void come_and_go(void)
{
    struct memory brief = {0};
    for (size_t round = 0; round < test_scaled(30); round++) {
        create_memory(&brief, ALLOCATED, (int)round, (size_t)2 * SLOT_SIZE);
        publish_memory(&brief);
        fill_memory(&brief, 0, SLOT_SIZE, round + test.rank);
        gex_RMA_PutBlocking(pair_of(&brief, &brief), test.next,
                            base_at(&brief, test.next) + SLOT_SIZE, brief.base, SLOT_SIZE, 0);
        test_barrier();
        check_memory(&brief, SLOT_SIZE, SLOT_SIZE, round + test.previous);
        destroy_memory(&brief);
    }
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    test_start(&argc, &argv, (size_t)2 * AREA);
    start_driver();
    for (enum origin origin = 0; origin <= BORROWED; origin++) {
        create_memory(&memories[origin], origin, (int)(test.rank + origin), (size_t)2 * AREA);
        publish_memory(&memories[origin]);
    }
    for (size_t i = 0; i < THREADS; i++)
        CHECK_OK(pthread_create(&threads[i], NULL, work, (void *)i));
    come_and_go();
    for (size_t i = 0; i < THREADS; i++)
        CHECK_OK(pthread_join(threads[i], NULL));
    return test_finish();
}
