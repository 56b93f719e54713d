#include "kinds/pool.h"

#include <sched.h>

struct pl_pool {
    char *memory;
    struct pl_lock lock;
    struct pl_queue free; /* the last one returned comes first, while it is in the cache */
    size_t left_for_others;
    struct pl_buffer buffers[];
};

int pl_pool_create(struct pl_device *device)
{
    size_t count = (size_t)pl_setting_value(&pl_settings[PL_PLENUM_GPU_STAGING]) / PL_BUFFER_SIZE;
    char *memory;
    int error = device->ops->allocate_pinned(device, count * PL_BUFFER_SIZE, &memory);
    if (error)
        return error;
    struct pl_pool *pool = pl_calloc(1, sizeof *pool + count * sizeof *pool->buffers);
    pool->memory = memory;
    pool->left_for_others = count / 2;
    for (size_t i = 0; i < count; i++) {
        pool->buffers[i] =
            (struct pl_buffer){.data = memory + i * PL_BUFFER_SIZE, .device = device};
        pl_queue_push(&pool->free, &pool->buffers[i].node);
    }
    device->pool = pool;
    return GASNET_OK;
}

void pl_pool_destroy(struct pl_device *device)
{
    device->ops->free_pinned(device, device->pool->memory);
    free(device->pool);
    device->pool = NULL;
}

static struct pl_buffer *take(struct pl_device *device, bool is_a_handlers)
{
    struct pl_pool *pool = device->pool;
    struct pl_buffer *buffer = NULL;
    pl_lock(&pool->lock, PL_INNER_LEVEL);
    if (is_a_handlers || pool->left_for_others)
        buffer = PL_ENTRY(pl_queue_pop(&pool->free), struct pl_buffer, node);
    if (buffer) {
        buffer->is_a_handlers = is_a_handlers;
        pool->left_for_others -= !is_a_handlers;
        device->busy++;
    }
    pl_unlock(&pool->lock, PL_INNER_LEVEL);
    return buffer;
}

struct pl_buffer *pl_buffer_try(struct pl_device *device)
{
    return take(device, false);
}

struct pl_buffer *pl_buffer_for_handler(struct pl_device *device)
{
    struct pl_buffer *buffer;
    while (!(buffer = take(device, true)))
        if (!pl_copies_collect())
            sched_yield();
    return buffer;
}

void pl_buffer_return(struct pl_buffer *buffer)
{
    struct pl_device *device = buffer->device;
    struct pl_pool *pool = device->pool;
    pl_lock(&pool->lock, PL_INNER_LEVEL);
    pool->left_for_others += !buffer->is_a_handlers;
    pl_queue_push_front(&pool->free, &buffer->node);
    pl_unlock(&pool->lock, PL_INNER_LEVEL);
    device->busy--; /* the pool may now go */
}
