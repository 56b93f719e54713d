/* Failure, chance, locking and queues. */
#include "strict.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void fail(const char *format, ...)
{
    char rule[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rule, sizeof rule, format, arguments);
    va_end(arguments);
    fprintf(stderr, "FAILED strict(%s): %s\n", profile.name ? profile.name : "?", rule);
    abort();
}

int checked(int result, const char *call)
{
    REQUIRE(result >= 0, "its own %s failed: %s", call, strerror(errno));
    return result;
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    REQUIRE(memory, "out of memory");
    return memory;
}

static void not_modelled(void)
{
    fail("this call is not modelled");
}

/* Every table is its size and then functions, more of them in newer releases. */
void *completed_table(void *table, size_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!*(size_t *)table) {
        *(size_t *)table = size;
        void (*method)(void), (*stand_in)(void) = not_modelled;
        for (size_t at = sizeof size; at < size; at += sizeof method) {
            memcpy(&method, (char *)table + at, sizeof method);
            if (!method)
                memcpy((char *)table + at, &stand_in, sizeof stand_in);
        }
    }
    pthread_mutex_unlock(&lock);
    return table;
}

/* SplitMix64 */
uint64_t draw(struct domain *domain)
{
    uint64_t bits = domain->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

struct domain *enter(struct domain *domain)
{
    REQUIRE(atomic_fetch_add(&domain->callers, 1) == 0 || !domain->serialized,
            "concurrent calls on one domain under FI_THREAD_DOMAIN");
    pthread_mutex_lock(&domain->lock);
    return domain;
}

void leave(struct domain **domain)
{
    atomic_fetch_sub(&(*domain)->callers, 1);
    pthread_mutex_unlock(&(*domain)->lock);
}

void push(struct queue *queue, void *item)
{
    struct node *node = item;
    node->next = NULL;
    *(queue->last ? &queue->last->next : &queue->first) = node;
    queue->last = node;
}

/* Removes the item after "previous", or the first if that is null. */
void *take(struct queue *queue, struct node *previous)
{
    struct node **place = previous ? &previous->next : &queue->first, *node = *place;
    if (node && !(*place = node->next))
        queue->last = previous;
    return node;
}

void *pop(struct queue *queue)
{
    return take(queue, NULL);
}

struct queue take_due(struct queue *queue, uint64_t now)
{
    struct queue due = {0}, rest = {0};
    for (struct node *node; (node = pop(queue));)
        push(node->due <= now ? &due : &rest, node);
    *queue = rest;
    return due;
}
