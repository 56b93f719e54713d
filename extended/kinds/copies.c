#include "kinds/copies.h"

#include "util/cancel.h"

static struct pl_hook hook = {.run = pl_copies_collect, .watches_device = true};
static struct pl_lock lock;
static atomic_size_t under_way;

/* Every device that has ever copied. */
static struct copier {
    struct copier *next;
    struct pl_device *device;
    struct pl_queue copies[PL_DIRECTIONS];
} * copiers;

void pl_copies_start(void)
{
    pl_add_hook(&hook);
}

static struct copier *copier_of(struct pl_device *device)
{
    struct copier **at = &copiers;
    while (*at && (*at)->device != device)
        at = &(*at)->next;
    if (!*at) {
        *at = pl_calloc(1, sizeof **at);
        (*at)->device = device;
    }
    return *at;
}

/* The driver is called outside the lock, since it may do a copy of pageable memory there and then.
 * Two threads' copies may thus queue in the wrong order, which only delays the first one's end. */
void pl_copy_start(struct pl_copy *copy, struct pl_device *device, enum pl_direction direction,
                   void *to, const void *from, size_t size)
{
    PL_NO_CANCELLATION;
    device->busy++;
    copy->device = device;
    copy->mark = device->ops->copy(device, direction, to, from, size);
    pl_lock(&lock, PL_INNER_LEVEL);
    pl_queue_push(&copier_of(device)->copies[direction], &copy->node);
    pl_count_up(&under_way, 1);
    pl_activate_hook(&hook, true);
    pl_unlock(&lock, PL_INNER_LEVEL);
    pl_wake_threads(); /* a sleeper may be the only thread that will poll */
}

size_t pl_copies_under_way(void)
{
    return atomic_load_explicit(&under_way, memory_order_relaxed);
}

static void take_ended(struct pl_queue *copies, struct pl_queue *ended)
{
    for (const struct pl_copy *copy; (copy = PL_ENTRY(copies->first, struct pl_copy, node)) &&
                                     copy->device->ops->has_ended(copy->device, copy->mark);) {
        pl_queue_push(ended, pl_queue_pop(copies));
        pl_count_up(&under_way, (size_t)-1);
    }
}

bool pl_copies_collect(void)
{
    PL_NO_CANCELLATION;
    if (!pl_trylock(&lock, PL_INNER_LEVEL))
        return false;
    struct pl_queue ended = {0};
    for (struct copier *copier = copiers; copier; copier = copier->next)
        for (enum pl_direction direction = 0; direction < PL_DIRECTIONS; direction++)
            take_ended(&copier->copies[direction], &ended);
    pl_activate_hook(&hook, pl_copies_under_way());
    pl_unlock(&lock, PL_INNER_LEVEL);

    bool any = ended.first;
    for (struct pl_copy *copy; (copy = PL_ENTRY(pl_queue_pop(&ended), struct pl_copy, node));) {
        struct pl_device *device = copy->device;
        copy->ended(copy);
        device->busy--;
    }
    return any;
}
