/* An endpoint's translations, found by index or by name. Zeroed memory is an empty table, which
 * grows to the highest index that is used. */
#ifndef PL_AMX_TRANSLATION_H
#define PL_AMX_TRANSLATION_H

#include <amx.h>

#include "amx/list.h"
#include "util/hash.h"

struct pl_translation {
    en_t name; /* its id is 0 while the entry is free */
    tag_t tag;
    struct pl_amx_item in_bucket;
    struct pl_amx_list bucket; /* of the names that hash to this index */
};

struct pl_translations {
    struct pl_translation *entries;
    int room;
    uint64_t *used, *full; /* a bit for each entry, and one for each word of those */
};

static inline size_t pl_amx_hash_name(en_t name)
{
    uint64_t hash = pl_hash(&name, sizeof name);
    return (size_t)(hash ^ hash >> 32);
}

static inline bool pl_translation_is_used(const struct pl_translations *table, int index)
{
    return index >= 0 && index < table->room && table->entries[index].name.pli_id;
}

void pl_translation_add(struct pl_translations *table, int index, en_t name, tag_t tag);
void pl_translation_remove(struct pl_translations *table, int index);

int pl_translation_first_vacant(const struct pl_translations *table);

/* The first index with that name, counting from its rank and wrapping round, or -1. */
int pl_translation_find(const struct pl_translations *table, en_t name);

void pl_translations_free(struct pl_translations *table);

#endif
