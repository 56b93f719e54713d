#include "group/actor.h"

#include "util/clock.h"

enum {
    BUCKETS = 1024,
    RUNS_PER_LOOK_AT_OTHERS = 16,
    LOOKS_PER_SWEEP = 256,
};
#define STALL_CHECK_INTERVAL (100 * PL_MS)

#define LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define STORE(object, value) atomic_store_explicit(&(object), value, memory_order_release)

const _Atomic uint64_t pl_actor_zero = 0;

static bool run_hook(void);
static struct pl_hook hook = {.run = run_hook};

/* Writers of the buckets and of the watched list hold the lock. A reader that stands on an actor
 * while it moves may stray into another bucket, or see part of the list twice. */
static struct {
    struct pl_actor *_Atomic buckets[BUCKETS];
    struct pl_actor *_Atomic watched; /* all that await something, and some that lately did */
    _Alignas(PL_NO_SHARING) struct pl_lock lock;
    struct pl_actor *spares;
} all;

void pl_actors_start(void)
{
    pl_add_hook(&hook);
}

/* The table. */

uint64_t pl_actor_new_id(void)
{
    static _Atomic uint64_t last = PL_LIBRARY_TEAM_ID;
    return (uint64_t)pl_job.rank << 40 | ++last;
}

static struct pl_actor *_Atomic *bucket_of(uint64_t id)
{
    return &all.buckets[(id + UINT64_C(31) * pl_creator_of(id)) % BUCKETS];
}

PL_INLINE bool is_named(const struct pl_actor *actor, uint64_t id, uint32_t member)
{
    return LOAD(actor->id) == id && LOAD(actor->member) == member;
}

PL_INLINE struct pl_actor *search(uint64_t id, uint32_t member)
{
    struct pl_actor *actor = LOAD(*bucket_of(id));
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

static void add_spare(struct pl_actor *actor)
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
            STORE(actor->next_in_bucket, LOAD(*bucket_of(id)));
            STORE(*bucket_of(id), actor);
        }
        pl_unlock(&all.lock, PL_INNER_LEVEL);
        if (actor->live) {
            actor->type = type;
            actor->state = make_state(actor, context);
            break;
        }
        pl_actor_unlock(actor);
        add_spare(actor);
    }
    return actor;
}

void pl_actor_retire(struct pl_actor *actor)
{
    pl_actor_lock(actor);
    actor->live = false;
    pl_lock(&all.lock, PL_INNER_LEVEL);
    struct pl_actor *_Atomic *at = bucket_of(LOAD(actor->id));
    while (LOAD(*at) != actor)
        at = &LOAD(*at)->next_in_bucket;
    STORE(*at, LOAD(actor->next_in_bucket));
    pl_unlock(&all.lock, PL_INNER_LEVEL);
    if (pl_actor_enter(actor, false))
        pl_actor_leave(actor);
    else
        pl_actor_unlock(actor);
}

/* Running. */

/* With the actor's lock. */
static PL_NOINLINE void set_watched(struct pl_actor *actor, bool watched)
{
    pl_lock(&all.lock, PL_INNER_LEVEL);
    actor->watched = watched;
    if (watched) {
        STORE(actor->next_watched, LOAD(all.watched));
        STORE(all.watched, actor);
    } else {
        struct pl_actor *_Atomic *at = &all.watched;
        while (LOAD(*at) != actor)
            at = &LOAD(*at)->next_watched;
        STORE(*at, LOAD(actor->next_watched));
    }
    STORE(hook.active, LOAD(all.watched) != NULL);
    pl_unlock(&all.lock, PL_INNER_LEVEL);
}

PL_INLINE bool is_due(const struct pl_actor *actor, const _Atomic uint64_t *awaited)
{
    const atomic_bool *wake_request = LOAD(actor->wake_request);
    return LOAD(*awaited) >= LOAD(actor->awaited_value) || (wake_request && !LOAD(*wake_request));
}

/* With the lock, which it releases meanwhile. */
static PL_NOINLINE void open_mail(struct pl_actor *actor)
{
    do {
        struct pl_queue mailbox = pl_queue_take(&actor->mailbox);
        pl_actor_unlock(actor);
        for (struct pl_node *node; (node = pl_queue_pop(&mailbox));) {
            struct pl_mail *mail = PL_ENTRY(node, struct pl_mail, node);
            mail->open(actor->state, mail);
        }
        actor->type->advance(actor->state);
        pl_wake_threads();
        pl_actor_lock(actor);
    } while (actor->mailbox.first);
}

/* With the lock, which it releases. */
static PL_COLD void destroy(struct pl_actor *actor)
{
    pl_actor_await_nothing(actor);
    STORE(actor->running, false);
    pl_actor_unlock(actor);
    actor->type->destroy(actor->state);
    add_spare(actor);
}

void pl_actor_leave(struct pl_actor *actor)
{
    pl_actor_lock(actor);
    if (pl_unlikely(actor->mailbox.first))
        open_mail(actor);
    pl_self.restricted--;
    if (pl_unlikely(!actor->live)) {
        destroy(actor);
        return;
    }
    const _Atomic uint64_t *awaited = LOAD(actor->awaited);
    if (awaited && pl_unlikely(!actor->watched))
        set_watched(actor, true);
    STORE(actor->used, true);
    STORE(actor->running, false);
    pl_actor_unlock(actor);

    /* A thread may have passed the actor by while it ran, and then have gone to sleep. */
    atomic_signal_fence(memory_order_seq_cst);
    if (pl_unlikely(LOAD(pl_wake_wanted)) && awaited && is_due(actor, awaited))
        pl_wake_threads();
}

PL_INLINE bool try_enter(struct pl_actor *actor)
{
    if (LOAD(actor->running))
        return false;
    pl_actor_lock(actor);
    if (pl_likely(actor->live) && pl_actor_enter(actor, false))
        return true;
    pl_actor_unlock(actor);
    return false;
}

bool pl_actor_try_enter(struct pl_actor *actor)
{
    return try_enter(actor);
}

void pl_actor_post(struct pl_actor *actor, struct pl_mail *mail, bool in_handler)
{
    pl_queue_push(&actor->mailbox, &mail->node);
    if (pl_actor_enter(actor, in_handler))
        pl_actor_leave(actor);
    else
        pl_actor_unlock(actor);
}

/* Polling. */

/* Second chance, as in paging: an actor stays watched until it has been idle from one sweep to the
 * next. So a run of collectives on a team never writes to the list. */
static PL_COLD void sweep(void)
{
    static _Atomic uint64_t next_stall_check;
    uint64_t now = pl_now_ns();
    bool check_stalls = now >= LOAD(next_stall_check);
    if (check_stalls)
        STORE(next_stall_check, now + STALL_CHECK_INTERVAL);

    for (struct pl_actor *actor = LOAD(all.watched); actor; actor = LOAD(actor->next_watched)) {
        if (LOAD(actor->awaited)) {
            if (check_stalls && pl_actor_try_enter(actor)) {
                if (LOAD(actor->awaited) && actor->type->stalled)
                    actor->type->stalled(actor->state);
                pl_actor_leave(actor);
            }
        } else if (LOAD(actor->used)) {
            STORE(actor->used, false);
        } else if (!LOAD(actor->running)) {
            pl_actor_lock(actor);
            if (actor->watched && !LOAD(actor->awaited))
                set_watched(actor, false);
            pl_actor_unlock(actor);
        }
    }
}

PL_INLINE bool resume_if_due(struct pl_actor *actor, const _Atomic uint64_t *awaited)
{
    if (!awaited || !is_due(actor, awaited) || !try_enter(actor))
        return false;
    bool worked = actor->type->advance(actor->state);
    pl_actor_leave(actor);
    return worked;
}

static PL_NOINLINE bool resume_others(void)
{
    bool worked = false;
    for (struct pl_actor *actor = LOAD(all.watched); actor; actor = LOAD(actor->next_watched))
        if (LOAD(actor->caller) != &pl_self)
            worked |= resume_if_due(actor, LOAD(actor->awaited));
    return worked;
}

/* Even a look at another thread's actor costs that thread a cache miss. So a thread that has busy
 * actors of its own takes one only now and then, and before it sleeps. */
static bool run_hook(void)
{
    static _Thread_local struct {
        unsigned looks, runs;
    } count __attribute__((tls_model("initial-exec")));

    bool worked = false, busy = false, any_other = false;
    for (struct pl_actor *actor = LOAD(all.watched); actor; actor = LOAD(actor->next_watched)) {
        count.looks++;
        if (LOAD(actor->caller) != &pl_self) {
            any_other = true;
            continue;
        }
        const _Atomic uint64_t *awaited = LOAD(actor->awaited);
        busy |= awaited != NULL;
        worked |= resume_if_due(actor, awaited);
    }
    if (any_other && (!busy || ++count.runs % RUNS_PER_LOOK_AT_OTHERS == 0 || LOAD(pl_wake_wanted)))
        worked |= resume_others();
    if (pl_unlikely(count.looks >= LOOKS_PER_SWEEP) && !worked) {
        count.looks = 0;
        sweep();
    }
    return worked;
}
