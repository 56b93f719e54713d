/* A list in no order, which an item leaves in constant time. Zeroed memory is an empty list, or an
 * item that is in none. Neither may be moved. */
#ifndef PL_AMX_LIST_H
#define PL_AMX_LIST_H

#include "util/base.h"

struct pl_amx_item {
    struct pl_amx_item *next, **pointer_to_it;
};

struct pl_amx_list {
    struct pl_amx_item *first;
};

/* The entry whose member is that item. */
#define PL_AMX_OWNER(item, type, member) ((type *)((char *)(item)-offsetof(type, member)))

static inline bool pl_amx_is_listed(const struct pl_amx_item *item)
{
    return item->pointer_to_it;
}

static inline void pl_amx_enlist(struct pl_amx_list *list, struct pl_amx_item *item)
{
    *item = (struct pl_amx_item){list->first, &list->first};
    if (item->next)
        item->next->pointer_to_it = &item->next;
    list->first = item;
}

static inline void pl_amx_delist(struct pl_amx_item *item)
{
    *item->pointer_to_it = item->next;
    if (item->next)
        item->next->pointer_to_it = item->pointer_to_it;
    item->pointer_to_it = NULL;
}

#endif
