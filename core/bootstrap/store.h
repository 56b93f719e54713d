/* Blobs in the key-value store of PMI-1 and PMI-2, whose values are short lines of text. */
#ifndef PL_STORE_H
#define PL_STORE_H

#include "bootstrap/bootstrap.h"

/* With its terminator. Some servers limit a whole request to 1,024 bytes. */
enum { PL_STORE_MAX_VALUE = 640 };

struct pl_store {
    size_t value_room; /* the server's limit, with the terminator */
    void (*put)(const char *key, const char *value);
    void (*get)(const char *key, pl_rank owner, char value[PL_STORE_MAX_VALUE]);
};

void pl_store_put(const struct pl_store *store, enum pl_round round, struct pl_blob blob);
struct pl_blob pl_store_get(const struct pl_store *store, enum pl_round round, pl_rank owner);

#endif
