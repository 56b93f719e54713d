/* The table in which actors are found by their ids. */
#include "group/actor.h"

#include "util/ordered.h"

enum { FIRST_BUCKET_BITS = 6 };

/* It doubles as it fills. Readers may still be in an older one, so those are kept. */
struct table {
    struct table *older;
    unsigned shift; /* from a hash to a bucket */
    struct pl_actor *_Atomic buckets[];
};

/* Writers hold the lock. A reader that stands on an actor while it moves may stray into another
 * bucket, so only a miss under the lock counts. */
static struct {
    struct table *_Atomic table;
    _Alignas(PL_NO_SHARING) struct pl_lock lock;
    size_t count;
    struct pl_actor *spares;
} all;

uint64_t pl_actor_new_id(void)
{
    static _Atomic uint64_t last = PL_LIBRARY_TEAM_ID;
    return (uint64_t)pl_job.rank << 40 | ++last;
}

PL_INLINE struct pl_actor *_Atomic *bucket_of(uint64_t id, uint32_t member)
{
    struct table *table = LOAD(all.table);
    uint64_t hash = (id + ((uint64_t)member << 24)) * UINT64_C(0x9e3779b97f4a7c15);
    return &table->buckets[hash >> table->shift];
}

static size_t bucket_count(const struct table *table)
{
    return table ? (size_t)1 << (64 - table->shift) : 0;
}

static void insert(struct pl_actor *actor)
{
    struct pl_actor *_Atomic *bucket = bucket_of(LOAD(actor->id), LOAD(actor->member));
    STORE(actor->next_in_bucket, LOAD(*bucket));
    STORE(*bucket, actor);
}

void pl_actor_table_grow(void)
{
    struct table *old = LOAD(all.table);
    unsigned bits = old ? 65 - old->shift : FIRST_BUCKET_BITS;
    struct table *table = pl_calloc(1, sizeof *table + (sizeof *table->buckets << bits));
    table->older = old;
    table->shift = 64 - bits;
    STORE(all.table, table);
    for (size_t i = 0; i < bucket_count(old); i++) {
        for (struct pl_actor *actor = LOAD(old->buckets[i]), *next; actor; actor = next) {
            next = LOAD(actor->next_in_bucket);
            insert(actor);
        }
    }
}

PL_INLINE bool is_named(const struct pl_actor *actor, uint64_t id, uint32_t member)
{
    return LOAD(actor->id) == id && LOAD(actor->member) == member;
}

PL_INLINE struct pl_actor *search(uint64_t id, uint32_t member)
{
    struct pl_actor *actor = LOAD(*bucket_of(id, member));
    while (actor && !is_named(actor, id, member))
        actor = LOAD(actor->next_in_bucket);
    return actor;
}

PL_INLINE bool lock_if_named(struct pl_actor *actor, uint64_t id, uint32_t member)
{
    if (pl_unlikely(!actor))
        return false;
    pl_actor_lock(actor);
    if (pl_likely(actor->live && is_named(actor, id, member)))
        return true;
    pl_actor_unlock(actor);
    return false;
}

struct pl_actor *pl_actor_find(uint64_t id, uint32_t member)
{
    struct pl_actor *actor = search(id, member);
    if (pl_likely(lock_if_named(actor, id, member)))
        return actor;
    pl_lock(&all.lock, PL_INNER_LEVEL);
    actor = search(id, member);
    pl_unlock(&all.lock, PL_INNER_LEVEL);
    return lock_if_named(actor, id, member) ? actor : NULL;
}

void pl_actor_recycle(struct pl_actor *actor)
{
    pl_lock(&all.lock, PL_INNER_LEVEL);
    actor->next_spare = all.spares;
    all.spares = actor;
    pl_unlock(&all.lock, PL_INNER_LEVEL);
}

static struct pl_actor *take_spare(void)
{
    pl_lock(&all.lock, PL_INNER_LEVEL);
    struct pl_actor *actor = all.spares;
    if (actor)
        all.spares = actor->next_spare;
    pl_unlock(&all.lock, PL_INNER_LEVEL);
    return actor ? actor : pl_alloc_unshared(sizeof *actor);
}

struct pl_actor *pl_actor_open(uint64_t id, uint32_t member, const struct pl_actor_type *type,
                               void *(*make_state)(struct pl_actor *actor, void *context),
                               void *context)
{
    struct pl_actor *actor;
    while (!(actor = pl_actor_find(id, member))) {
        actor = take_spare();
        pl_actor_lock(actor);
        pl_lock(&all.lock, PL_INNER_LEVEL);
        actor->live = !search(id, member); /* two handlers may both have missed it */
        if (actor->live) {
            STORE(actor->id, id);
            STORE(actor->member, member);
            STORE(actor->caller, NULL);
            if (++all.count > bucket_count(LOAD(all.table)))
                pl_actor_table_grow();
            insert(actor);
        }
        pl_unlock(&all.lock, PL_INNER_LEVEL);
        if (actor->live) {
            actor->type = type;
            actor->state = make_state(actor, context);
            break;
        }
        pl_actor_unlock(actor);
        pl_actor_recycle(actor);
    }
    return actor;
}

void pl_actor_retire(struct pl_actor *actor)
{
    pl_actor_lock(actor);
    actor->live = false;
    pl_lock(&all.lock, PL_INNER_LEVEL);
    struct pl_actor *_Atomic *at = bucket_of(LOAD(actor->id), LOAD(actor->member));
    while (LOAD(*at) != actor)
        at = &LOAD(*at)->next_in_bucket;
    STORE(*at, LOAD(actor->next_in_bucket));
    all.count--;
    pl_unlock(&all.lock, PL_INNER_LEVEL);
    if (pl_actor_enter(actor, false))
        pl_actor_leave(actor);
    else
        pl_actor_unlock(actor);
}
