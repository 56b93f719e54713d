/* Running actors, and resuming them from polls.
 *
 * A poll's cost must not grow with the number of actors. So it looks only at a short list: those
 * that await a word, which takes one of the few boards, and the first few that await a poll.
 * Further ones of the second kind take turns in a queue. Those that await a message need no poll at
 * all. */
#include "group/actor.h"

#include "util/clock.h"
#include "util/ordered.h"

enum {
    SHORT_LIST = 8,
    TURNS_PER_POLL = 16,
    LETTERS_PER_TURN = 64,
    RUNS_PER_LOOK_AT_OTHERS = 16,
    POLLS_PER_SWEEP = 256,
    VISITS_PER_PATROL = 16,
};
#define PATROL_INTERVAL PL_MS
#define STALL_CHECK_INTERVAL (100 * PL_MS)

/* The bits of an actor's "used". */
enum { SINCE_SWEEP = 1, SINCE_PATROL = 2 };

const _Atomic uint64_t pl_actor_now = 0, pl_actor_never = 0;

static bool run_hook(void);
static struct pl_hook hook = {.run = run_hook};

/* Writers hold the lock. A reader that stands on a watched actor while it moves may see part of the
 * list twice. Each list also holds actors that lately belonged there. */
static struct {
    struct pl_actor *_Atomic watched;
    atomic_bool crowded; /* "turns" is not empty */
    _Alignas(PL_NO_SHARING) struct pl_lock lock;
    size_t watched_count;
    struct pl_queue turns;
    struct pl_queue patrolled; /* all that may stall */
} all;

void pl_actors_start(void)
{
    pl_actor_table_grow();
    pl_add_hook(&hook);
}

bool pl_actors_take_turns(void)
{
    return LOAD(all.crowded);
}

/* The lists. An actor's own lock guards its flags for them. */

static void lock_lists(void)
{
    pl_lock(&all.lock, PL_INNER_LEVEL);
}

/* Every poll reads these flags, so they are written only when they change. */
static void unlock_lists(void)
{
    bool crowded = all.turns.first, active = crowded || all.watched_count || all.patrolled.first;
    if (crowded != LOAD(all.crowded))
        STORE(all.crowded, crowded);
    pl_activate_hook(&hook, active);
    pl_unlock(&all.lock, PL_INNER_LEVEL);
}

static struct pl_node *pop(struct pl_queue *queue)
{
    lock_lists();
    struct pl_node *node = pl_queue_pop(queue);
    unlock_lists();
    return node;
}

static PL_NOINLINE void enlist(struct pl_actor *actor, const _Atomic uint64_t *awaited)
{
    lock_lists();
    if (!actor->patrolled)
        pl_queue_push(&all.patrolled, &actor->patrol_node);
    actor->patrolled = true;
    if (awaited != &pl_actor_never && !actor->watched) {
        if (awaited != &pl_actor_now || all.watched_count < SHORT_LIST) {
            actor->watched = true;
            all.watched_count++;
            STORE(actor->next_watched, LOAD(all.watched));
            STORE(all.watched, actor);
        } else if (!actor->awaits_turn) {
            actor->awaits_turn = true;
            pl_queue_push(&all.turns, &actor->turn_node);
        }
    }
    unlock_lists();
}

static void unwatch(struct pl_actor *actor)
{
    if (!actor->watched)
        return;
    actor->watched = false;
    lock_lists();
    struct pl_actor *_Atomic *at = &all.watched;
    while (LOAD(*at) != actor)
        at = &LOAD(*at)->next_watched;
    STORE(*at, LOAD(actor->next_watched));
    all.watched_count--;
    unlock_lists();
}

/* Running. */

PL_INLINE bool is_due(const struct pl_actor *actor, const _Atomic uint64_t *awaited)
{
    const atomic_bool *wake_request = LOAD(actor->wake_request);
    return LOAD(*awaited) >= LOAD(actor->awaited_value) || (wake_request && !LOAD(*wake_request));
}

/* With the lock, which it releases meanwhile. Others may post for ever, so it stops after a while
 * and leaves the rest to the next runner. */
static PL_NOINLINE void open_mail(struct pl_actor *actor)
{
    for (int left = LETTERS_PER_TURN; actor->mailbox.first && (left > 0 || !actor->live);) {
        struct pl_queue batch = {0};
        do
            pl_queue_push(&batch, pl_queue_pop(&actor->mailbox));
        while (--left > 0 && actor->mailbox.first);
        pl_actor_unlock(actor);
        for (struct pl_node *node; (node = pl_queue_pop(&batch));) {
            struct pl_mail *mail = PL_ENTRY(node, struct pl_mail, node);
            mail->open(actor->state, mail);
        }
        actor->type->advance(actor->state);
        pl_wake_threads();
        pl_actor_lock(actor);
    }
    if (actor->mailbox.first)
        pl_actor_await_poll(actor);
}

/* With the lock, which it releases. */
static PL_COLD void destroy(struct pl_actor *actor)
{
    pl_actor_await_nothing(actor);
    unwatch(actor);
    STORE(actor->running, false);
    pl_actor_unlock(actor);
    actor->type->destroy(actor->state);
    pl_actor_recycle(actor);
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
    if (awaited &&
        pl_unlikely(!actor->patrolled || (!actor->watched && awaited != &pl_actor_never)))
        enlist(actor, awaited);
    STORE(actor->used, SINCE_SWEEP | SINCE_PATROL);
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
    bool is_first = pl_actor_is_at_rest(actor);
    if (pl_unlikely(!is_first))
        pl_queue_push(&actor->mailbox, &mail->node);
    if (!pl_actor_enter(actor, in_handler)) {
        pl_actor_unlock(actor);
        return;
    }
    if (pl_likely(is_first)) {
        mail->open(actor->state, mail);
        actor->type->advance(actor->state);
        pl_wake_threads();
    }
    pl_actor_leave(actor);
}

/* Polling. */

/* Second chance, as in paging: an actor stays in a list until it has been idle from one visit to
 * the next. So a run of collectives on a team never writes to the lists. */
static bool has_rested(struct pl_actor *actor, unsigned char since)
{
    if (!(LOAD(actor->used) & since))
        return !LOAD(actor->running);
    atomic_fetch_and_explicit(&actor->used, (unsigned char)~since, memory_order_relaxed);
    return false;
}

/* Returns whether the actor stays on the patrol. */
static bool visit(struct pl_actor *actor, uint64_t now)
{
    if (LOAD(actor->awaited)) {
        if (now >= actor->next_stall_check && try_enter(actor)) {
            actor->next_stall_check = now + STALL_CHECK_INTERVAL;
            if (actor->type->stalled)
                actor->type->stalled(actor->state);
            pl_actor_leave(actor);
        }
        return true;
    }
    if (!has_rested(actor, SINCE_PATROL))
        return true;
    pl_actor_lock(actor);
    bool stays = actor->patrolled = LOAD(actor->awaited) != NULL;
    pl_actor_unlock(actor);
    return stays;
}

static void patrol(void)
{
    static _Atomic uint64_t next_patrol;
    uint64_t now = pl_now_ns();
    if (now < LOAD(next_patrol))
        return;
    STORE(next_patrol, now + PATROL_INTERVAL);

    struct pl_queue staying = {0};
    struct pl_node *node;
    for (int i = 0; i < VISITS_PER_PATROL && (node = pop(&all.patrolled)); i++)
        if (visit(PL_ENTRY(node, struct pl_actor, patrol_node), now))
            pl_queue_push(&staying, node);
    lock_lists();
    pl_queue_append(&all.patrolled, staying);
    unlock_lists();
}

static bool needs_polls(const struct pl_actor *actor)
{
    const _Atomic uint64_t *awaited = LOAD(actor->awaited);
    return awaited && awaited != &pl_actor_never;
}

static PL_COLD void sweep(void)
{
    for (struct pl_actor *actor = LOAD(all.watched); actor; actor = LOAD(actor->next_watched)) {
        if (!needs_polls(actor) && has_rested(actor, SINCE_SWEEP)) {
            pl_actor_lock(actor);
            if (!needs_polls(actor))
                unwatch(actor);
            pl_actor_unlock(actor);
        }
    }
    patrol();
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

static PL_NOINLINE bool give_turns(void)
{
    for (int turn = 0; turn < TURNS_PER_POLL; turn++) {
        struct pl_actor *actor = PL_ENTRY(pop(&all.turns), struct pl_actor, turn_node);
        if (!actor)
            return turn > 0;
        pl_actor_lock(actor);
        actor->awaits_turn = false; /* so its runner, if it has one, puts it back */
        if (!actor->live || !pl_actor_enter(actor, false)) {
            pl_actor_unlock(actor);
            continue;
        }
        bool is_stuck = !actor->type->advance(actor->state) && actor->awaited == &pl_actor_now;
        pl_actor_leave(actor);
        if (is_stuck)
            return turn > 0;
    }
    return true;
}

/* Even a look at another thread's actor costs that thread a cache miss. So a thread that has busy
 * actors of its own takes one only now and then, and before it sleeps. */
static bool run_hook(void)
{
    static _Thread_local struct {
        unsigned polls, runs;
    } count __attribute__((tls_model("initial-exec")));

    bool worked = false, busy = false, any_other = false;
    for (struct pl_actor *actor = LOAD(all.watched); actor; actor = LOAD(actor->next_watched)) {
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
    if (pl_unlikely(LOAD(all.crowded)))
        worked |= give_turns();
    if (pl_unlikely(++count.polls >= POLLS_PER_SWEEP) && !worked) {
        count.polls = 0;
        sweep();
    } else if (pl_unlikely(LOAD(pl_wake_wanted)) && !worked) {
        patrol(); /* a sleeper's polls are few */
    }
    return worked;
}
