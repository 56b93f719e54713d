#include "job/exchange.h"

#include <string.h>

#include "job/watch.h"
#include "util/sparse.h"

static void exchange_into(void *result, int how, const void *mine, size_t offset, size_t size,
                          size_t total)
{
    if (pl_job.size > 1)
        pl_watch_gather(how, mine, offset, size, result, total);
    else if (size)
        memmove((char *)result + offset, mine, size);
}

const void *pl_exchange(enum pl_fold fold, const void *mine, size_t offset, size_t size,
                        size_t total)
{
    void *result = pl_sparse_alloc(total);
    exchange_into(result, (int)fold | (total > PL_SMALL_TABLE ? PL_AS_FILE : 0), mine, offset, size,
                  total);
    return result;
}

void pl_job_allgather(const void *mine, size_t size, void *all)
{
    exchange_into(all, PL_FOLD_COPY, mine, pl_job.rank * size, size, pl_job.size * size);
}

const void *pl_job_table(const void *mine, size_t size)
{
    return pl_exchange(PL_FOLD_COPY, mine, pl_job.rank * size, size, pl_job.size * size);
}

void pl_job_max(uint64_t *words, size_t count)
{
    size_t size = count * sizeof *words;
    const void *result = pl_exchange(PL_FOLD_MAX, words, 0, size, size);
    memcpy(words, result, size);
    pl_sparse_free(result, size);
}
