#include "bootstrap/store.h"

#include <stdio.h>
#include <string.h>

#include "job/job.h"
#include "util/fatal.h"
#include "util/hex.h"

/* A value is one of these marks, and then a part of the blob in hexadecimal. */
enum { MORE = 'm', LAST = 'l' };

typedef char key_text[48];

static void name_part(key_text key, enum pl_round round, pl_rank owner, unsigned part)
{
    snprintf(key, sizeof(key_text), "plenum-%d-%u-%u", round, owner, part);
}

void pl_store_put(const struct pl_store *store, enum pl_round round, struct pl_blob blob)
{
    size_t max = (PL_MIN(store->value_room, PL_STORE_MAX_VALUE) - 2) / 2;
    for (size_t at = 0; at < blob.size; at += max) {
        key_text key;
        char value[PL_STORE_MAX_VALUE] = {blob.size - at > max ? MORE : LAST};
        name_part(key, round, pl_job.rank, (unsigned)(at / max));
        pl_to_hex(value + 1, (char *)blob.data + at, PL_MIN(max, blob.size - at));
        store->put(key, value);
    }
}

struct pl_blob pl_store_get(const struct pl_store *store, enum pl_round round, pl_rank owner)
{
    struct pl_blob blob = {NULL, 0};
    char value[PL_STORE_MAX_VALUE] = {MORE};
    for (unsigned part = 0; *value == MORE; part++) {
        key_text key;
        name_part(key, round, owner, part);
        store->get(key, owner, value);
        if (*value != MORE && *value != LAST)
            pl_fatal("the launcher's PMI gives '%.40s' for %s, which no rank has put there.", value,
                     key);
        blob.data = pl_realloc(blob.data, blob.size + sizeof value / 2);
        blob.size += pl_from_hex((char *)blob.data + blob.size, sizeof value / 2, value + 1);
    }
    return blob;
}
