#include "amx/translation.h"

#include <stdlib.h>

#include "util/fatal.h"

enum { BITS = 64 };

static struct pl_amx_list *bucket_of(const struct pl_translations *table, en_t name)
{
    return &table->entries[pl_amx_hash_name(name) % (size_t)table->room].bucket;
}

static void fill(struct pl_translations *table, int index, en_t name, tag_t tag)
{
    struct pl_translation *entry = &table->entries[index];
    entry->name = name;
    entry->tag = tag;
    pl_amx_enlist(bucket_of(table, name), &entry->in_bucket);
    int word = index / BITS;
    table->used[word] |= UINT64_C(1) << index % BITS;
    if (table->used[word] == UINT64_MAX)
        table->full[word / BITS] |= UINT64_C(1) << word % BITS;
}

/* Each row of bits ends with a word that is never full. */
static void grow(struct pl_translations *table, int room)
{
    struct pl_translations old = *table;
    *table =
        (struct pl_translations){.entries = pl_calloc(room, sizeof *table->entries),
                                 .room = room,
                                 .used = pl_calloc(room / BITS + 1, sizeof *table->used),
                                 .full = pl_calloc(room / BITS / BITS + 1, sizeof *table->full)};
    for (int index = 0; index < old.room; index++)
        if (pl_translation_is_used(&old, index))
            fill(table, index, old.entries[index].name, old.entries[index].tag);
    pl_translations_free(&old);
}

void pl_translation_add(struct pl_translations *table, int index, en_t name, tag_t tag)
{
    if (index >= table->room)
        grow(table, PL_MAX(index + 1, 2 * table->room));
    fill(table, index, name, tag);
}

void pl_translation_remove(struct pl_translations *table, int index)
{
    table->entries[index].name = (en_t){0};
    pl_amx_delist(&table->entries[index].in_bucket);
    int word = index / BITS;
    table->used[word] &= ~(UINT64_C(1) << index % BITS);
    table->full[word / BITS] &= ~(UINT64_C(1) << word % BITS);
}

int pl_translation_first_vacant(const struct pl_translations *table)
{
    if (!table->room)
        return 0;
    int group = 0;
    while (table->full[group] == UINT64_MAX)
        group++;
    int word = group * BITS + __builtin_ctzll(~table->full[group]);
    return word * BITS + __builtin_ctzll(~table->used[word]);
}

int pl_translation_find(const struct pl_translations *table, en_t name)
{
    /* Most tables are in the order of ranks. */
    int rank = (int)name.pli_rank, best = -1;
    if (rank < table->room && AMX_enEqual(table->entries[rank].name, name))
        return rank;
    if (!table->room)
        return -1;
    for (struct pl_amx_item *item = bucket_of(table, name)->first; item; item = item->next) {
        const struct pl_translation *entry = PL_AMX_OWNER(item, struct pl_translation, in_bucket);
        int index = (int)(entry - table->entries);
        if (AMX_enEqual(entry->name, name) &&
            (best < 0 || (unsigned)(index - rank) < (unsigned)(best - rank)))
            best = index;
    }
    return best;
}

void pl_translations_free(struct pl_translations *table)
{
    free(table->entries);
    free(table->used);
    free(table->full);
}
