/* The one first-in, first-out queue. Entries carry their own struct pl_node, so it never allocates.
 * Zeroed memory is an empty queue, and a queue may be moved. */
#ifndef PL_QUEUE_H
#define PL_QUEUE_H

#include "util/base.h"

struct pl_node {
    struct pl_node *next;
};

struct pl_queue {
    struct pl_node *first, *last;
};

static inline void *pl_node_owner(const struct pl_node *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

/* The entry whose member is that node, or null for no node. */
#define PL_ENTRY(node, type, member) ((type *)pl_node_owner(node, offsetof(type, member)))

static inline void pl_queue_push(struct pl_queue *queue, struct pl_node *node)
{
    node->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = node;
    queue->last = node;
}

static inline void pl_queue_push_front(struct pl_queue *queue, struct pl_node *node)
{
    if (!queue->first)
        queue->last = node;
    node->next = queue->first;
    queue->first = node;
}

static inline void pl_queue_append(struct pl_queue *queue, struct pl_queue more)
{
    if (!more.first)
        return;
    *(queue->first ? &queue->last->next : &queue->first) = more.first;
    queue->last = more.last;
}

/* Returns null if the queue is empty. */
static inline struct pl_node *pl_queue_pop(struct pl_queue *queue)
{
    struct pl_node *node = queue->first;
    if (node)
        queue->first = node->next;
    return node;
}

/* Empties the queue, and returns what it held. */
static inline struct pl_queue pl_queue_take(struct pl_queue *queue)
{
    struct pl_queue all = *queue;
    *queue = (struct pl_queue){0};
    return all;
}

#endif
