#include "puts.h"

#include <pthread.h>

atomic_size_t caf_puts_under_way;

/* It is held while waiting, so no service may put. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct put {
    gex_Rank_t rank;
    const char *start, *end; /* null for a post */
    gex_Event_t event;
} pending[64];

static void await_all(void)
{
    for (size_t i = 0; i < caf_puts_under_way; i++)
        caf_await(pending[i].event);
    caf_puts_under_way = 0;
}

static bool any_overlaps(gex_Rank_t rank, const char *start, size_t size)
{
    for (size_t i = 0, count = caf_puts_under_way; i < count; i++)
        if (pending[i].rank == rank && pending[i].start && pending[i].start < start + size &&
            start < pending[i].end)
            return true;
    return false;
}

void caf_await_puts(void)
{
    pthread_mutex_lock(&lock);
    await_all();
    pthread_mutex_unlock(&lock);
}

void caf_put(gex_Rank_t rank, char *to, const void *from, size_t size)
{
    pthread_mutex_lock(&lock);
    if (caf_puts_under_way == CAF_COUNT(pending) || any_overlaps(rank, to, size))
        await_all();
    gex_Event_t event = gex_RMA_PutNB(caf_job.tm, rank, to, from, size, GEX_EVENT_NOW, 0);
    pending[caf_puts_under_way++] = (struct put){rank, to, to + size, event};
    pthread_mutex_unlock(&lock);
}

void caf_post(gex_Rank_t rank, uint64_t *word)
{
    pthread_mutex_lock(&lock);
    bool must_wait = caf_puts_under_way == CAF_COUNT(pending);
    for (size_t i = 0; i < caf_puts_under_way; i++)
        must_wait |= pending[i].start != NULL;
    if (must_wait)
        await_all();
    gex_Event_t event =
        gex_AD_OpNB_U64(caf_job.words, NULL, rank, word, GEX_OP_INC, 0, 0, GEX_FLAG_AD_REL);
    pending[caf_puts_under_way++] = (struct put){rank, NULL, NULL, event};
    pthread_mutex_unlock(&lock);
}

void caf_get(gex_Rank_t rank, void *to, const char *from, size_t size)
{
    pthread_mutex_lock(&lock);
    if (any_overlaps(rank, from, size))
        await_all();
    pthread_mutex_unlock(&lock);
    caf_await(gex_RMA_GetNB(caf_job.tm, to, rank, from, size, 0));
}
