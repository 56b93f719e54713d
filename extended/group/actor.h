/* Actors: how a team or a section is shared between threads, and found by its id.
 *
 * One thread at a time runs an actor, and has its state to itself. No other waits for that thread:
 * it leaves mail, which the runner opens before it goes, or if there is too much, the next runner.
 * So the runner may copy megabytes or call the client's operator, while the actor's lock is held
 * only to change runners or to leave mail.
 *
 * Actors are recycled but never freed (type-stable memory), so lookups and polls follow pointers to
 * them without a lock, and check under the actor's own lock what they have found. */
#ifndef PL_ACTOR_H
#define PL_ACTOR_H

#include "core.h"
#include "util/queue.h"

struct pl_mail {
    struct pl_node node;
    void (*open)(void *state, struct pl_mail *mail);
};

/* The runner calls these, and is restricted meanwhile. */
struct pl_actor_type {
    /* Does all that it can, and says with pl_actor_await what is missing. Returns whether it got
     * anywhere. */
    bool (*advance)(void *state);
    /* Optional: a few times a second, while the actor awaits something in vain. */
    void (*stalled)(void *state);
    void (*destroy)(void *state);
};

/* NOLINTNEXTLINE(*.Padding): other threads' polls read the first part, which rarely changes */
struct pl_actor {
    _Atomic uint64_t id;
    _Atomic uint32_t member; /* one process may hold several members of a team */
    struct pl_actor *_Atomic next_in_bucket, *_Atomic next_watched;
    const struct pl_thread *_Atomic caller; /* made the last call on it, and so may be polling */
    struct pl_actor *next_spare;
    struct pl_node turn_node, patrol_node;
    uint64_t next_stall_check;

    _Alignas(PL_NO_SHARING) struct pl_lock lock;
    struct pl_queue mailbox;
    bool live;
    bool watched, awaits_turn, patrolled; /* which lists it is in */
    atomic_bool running;
    atomic_uchar used; /* since each list's last visit */

    /* The runner's. */
    bool in_handler; /* client code would keep a worker's other messages waiting */
    const struct pl_actor_type *type;
    void *state;
    const _Atomic uint64_t *_Atomic awaited; /* null while it has nothing to do */
    _Atomic uint64_t awaited_value;
    const atomic_bool *_Atomic wake_request;
};

void pl_actors_start(void);

/* Unique in the job, and above the ids that every rank knows from the start. */
enum { PL_WORLD_ID, PL_LIBRARY_TEAM_ID };
uint64_t pl_actor_new_id(void);

/* Set in the ids that teams' members work out for themselves, and in no other. */
#define PL_FOUNDED_ID (UINT64_C(1) << 63)

static inline pl_rank pl_creator_of(uint64_t id)
{
    return (pl_rank)(id >> 40);
}

/* Returns the actor with that id and member, locked. If there is none, it makes one whose state
 * comes from make_state, which runs under locks. */
struct pl_actor *pl_actor_open(uint64_t id, uint32_t member, const struct pl_actor_type *type,
                               void *(*make_state)(struct pl_actor *actor, void *context),
                               void *context);

/* Returns the actor locked, or null. */
struct pl_actor *pl_actor_find(uint64_t id, uint32_t member);

/* From any thread. Nobody finds it any more, and its last runner destroys its state. */
void pl_actor_retire(struct pl_actor *actor);

PL_INLINE void pl_actor_lock(struct pl_actor *actor)
{
    pl_lock(&actor->lock, PL_OBJECT_LEVEL);
}

PL_INLINE void pl_actor_unlock(struct pl_actor *actor)
{
    pl_unlock(&actor->lock, PL_OBJECT_LEVEL);
}

PL_INLINE bool pl_actor_is_running(const struct pl_actor *actor)
{
    return atomic_load_explicit(&actor->running, memory_order_relaxed);
}

/* With the lock. If so, the state may be read, and no mail would be overtaken. */
PL_INLINE bool pl_actor_is_at_rest(const struct pl_actor *actor)
{
    return !pl_actor_is_running(actor) && !actor->mailbox.first;
}

/* With the lock: makes this thread the runner and unlocks, unless there is a runner already. */
PL_INLINE bool pl_actor_enter(struct pl_actor *actor, bool in_handler)
{
    if (pl_unlikely(pl_actor_is_running(actor)))
        return false;
    atomic_store_explicit(&actor->running, true, memory_order_relaxed);
    pl_actor_unlock(actor);
    actor->in_handler = in_handler;
    pl_self.restricted++;
    return true;
}

/* The same without the lock, which it never keeps. It also fails if the actor has retired. */
bool pl_actor_try_enter(struct pl_actor *actor);

/* Opens mail, and stops being the runner. */
void pl_actor_leave(struct pl_actor *actor);

/* With the lock, which it releases: has the mail opened, now or by another runner. */
void pl_actor_post(struct pl_actor *actor, struct pl_mail *mail, bool in_handler);

/* For the runner: polls resume the actor once the word has reached that value. They also do when a
 * request to be woken, if there is one, has been cleared and must be renewed. Polls may read both
 * for ever, and every poll does, so only a few actors may wait in this way. */
PL_INLINE void pl_actor_await(struct pl_actor *actor, const _Atomic uint64_t *word, uint64_t value,
                              const atomic_bool *wake_request)
{
    atomic_store_explicit(&actor->awaited, word, memory_order_relaxed);
    atomic_store_explicit(&actor->awaited_value, value, memory_order_relaxed);
    atomic_store_explicit(&actor->wake_request, wake_request, memory_order_relaxed);
}

extern const _Atomic uint64_t pl_actor_now, pl_actor_never;

PL_INLINE void pl_actor_await_poll(struct pl_actor *actor)
{
    pl_actor_await(actor, &pl_actor_now, 0, NULL);
}

PL_INLINE void pl_actor_await_message(struct pl_actor *actor)
{
    pl_actor_await(actor, &pl_actor_never, 1, NULL);
}

PL_INLINE void pl_actor_await_nothing(struct pl_actor *actor)
{
    atomic_store_explicit(&actor->awaited, NULL, memory_order_relaxed);
}

/* Whether so many actors await a poll that each gets only some of the polls. */
bool pl_actors_take_turns(void);

/* Threads that are busy with actors of their own then mostly leave this one to this thread. */
PL_INLINE void pl_actor_note_caller(struct pl_actor *actor)
{
    if (pl_unlikely(atomic_load_explicit(&actor->caller, memory_order_relaxed) != &pl_self))
        atomic_store_explicit(&actor->caller, &pl_self, memory_order_relaxed);
}

/* Between actor.c and table.c. */
void pl_actor_table_grow(void);
void pl_actor_recycle(struct pl_actor *actor);

#endif
