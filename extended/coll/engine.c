#include "coll/engine.h"

#include <stdlib.h>
#include <string.h>

#include "util/sparse.h"

enum { KEPT_SCRATCH = 2 * PL_SAFE_SEND, STARTS_PER_POLL = 16 };

/* Steps. One that cannot be taken yet tells the actor what it awaits. */

/* Most posts are a word or nothing, for which a call of memcpy would be much of the cost. */
PL_INLINE void copy(char *to, const char *from, size_t size)
{
    if (size == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else if (size)
        memcpy(to, from, size);
}

PL_INLINE void take(const struct pl_collectives *team, const struct pl_step *step, size_t at,
                    const char *arrival, size_t size)
{
    if (!size)
        return;
    if (step->use == PL_COPY)
        copy(step->out + at, arrival, size);
    else if (step->use == PL_AS_LEFT)
        pl_combine(&team->current->op, step->out + at, arrival, step->other + at, size);
    else
        pl_combine(&team->current->op, step->out + at, step->other + at, arrival, size);
}

static void wake_neighbours(const struct pl_collectives *team)
{
    for (gex_Rank_t i = 0; i < team->local.size; i++)
        if (i != team->local.index)
            pl_wake(team->neighbours[i]);
}

static PL_NOINLINE bool await_laggard(struct pl_collectives *team)
{
    const struct pl_board *board = team->boards.of[team->boards.laggard];
    pl_actor_await(team->streams.actor, &board->passed, team->boards.laggard_passed + 1,
                   &board->awaited);
    return false;
}

PL_INLINE bool post(struct pl_collectives *team, const struct pl_step *step)
{
    char *room = pl_boards_reserve(&team->boards, step->count * step->size);
    if (!room)
        return await_laggard(team);
    for (size_t i = 0; i < step->count; i++)
        copy(room + i * step->size, step->data + i * step->offset, step->size);
    pl_boards_post(&team->boards, room, team->signature);
    if (step->peer == PL_NO_RANK)
        wake_neighbours(team);
    else
        pl_wake(team->neighbours[step->peer]);
    return true;
}

PL_INLINE bool read_post(struct pl_collectives *team, const struct pl_step *step)
{
    uint32_t signature;
    const char *data = pl_boards_read(&team->boards, step->peer, &signature);
    if (!data) {
        uint64_t round = team->boards.round;
        pl_actor_await(team->streams.actor, &pl_post_of(team->boards.of[step->peer], round)->round,
                       round, NULL);
        return false;
    }
    if (pl_unlikely(signature != team->signature))
        pl_fail_mismatch(team, team->local.ranks[step->peer], signature);
    take(team, step, 0, data + step->offset, step->size);
    if (step->size > PL_POST_INLINE && step->sole_reader && !team->oversubscribed)
        pl_boards_discard(data + step->offset, step->size);
    return true;
}

static struct pl_stream *stream_for(struct pl_collectives *team, const struct pl_step *step)
{
    return pl_stream_to(&team->streams, step->peer, pl_job_rank_of(team, step->peer));
}

static PL_NOINLINE bool send_data(struct pl_collectives *team, const struct pl_step *step,
                                  bool *progress)
{
    size_t element = team->current->op.element_size, moved = team->moved;
    struct pl_stream *stream = stream_for(team, step);
    enum pl_kind kind = team->current->kind;
    stream->in_bulk = kind == PL_BROADCAST || kind == PL_REDUCE_TO_ONE || kind == PL_REDUCE_TO_ALL;
    enum pl_sent sent = pl_stream_write(stream, team->signature, step->data, step->size,
                                        element <= PL_STREAMED_ELEMENT ? element : 1, &team->moved);
    if (pl_likely(sent == PL_ALL_SENT)) {
        team->moved = 0;
        return true;
    }
    *progress |= team->moved != moved;
    if (sent == PL_NO_CREDIT)
        pl_actor_await_message(team->streams.actor);
    else
        pl_actor_await_poll(team->streams.actor);
    return false;
}

static PL_NOINLINE bool receive_data(struct pl_collectives *team, const struct pl_step *step,
                                     bool *progress)
{
    if (!team->received)
        *progress |= pl_stream_read(stream_for(team, step));
    if (!team->received) {
        pl_actor_await_message(team->streams.actor);
        return false;
    }
    team->received = false;
    team->moved = 0;
    return true;
}

/* A client's operator may take any time, so it runs in a poll's hook and never in a handler. */
PL_INLINE bool is_left_to_poll(const struct pl_collectives *team)
{
    return team->streams.actor->in_handler && pl_calls_client(&team->current->op);
}

/* Members run collectives in the same order, so a stream's next piece is the next that is needed.
 */
static bool take_piece(struct pl_stream *stream, uint32_t signature, const char *data, size_t size)
{
    struct pl_collectives *team = (struct pl_collectives *)stream->set;
    if (team->step == team->step_count || team->received)
        return false;
    const struct pl_step *step = &team->steps[team->step];
    if (step->action != PL_RECEIVE || step->peer != stream->peer || is_left_to_poll(team))
        return false;
    if (pl_unlikely(signature != team->signature || size > step->size - team->moved))
        pl_fail_mismatch(team, step->peer, signature);
    take(team, step, team->moved, data, size);
    team->moved += size;
    team->received = team->moved == step->size;
    return true;
}

PL_INLINE bool try_step(struct pl_collectives *team, const struct pl_step *step, bool *progress)
{
    switch (step->action) {
    case PL_POST:
        return post(team, step);
    case PL_READ:
        return read_post(team, step);
    case PL_PASS:
        if (pl_boards_pass(&team->boards))
            wake_neighbours(team);
        return true;
    case PL_DRAIN:
        return pl_boards_passed(&team->boards, team->boards.round - 1) || await_laggard(team);
    case PL_SEND:
        return send_data(team, step, progress);
    case PL_RECEIVE:
        return receive_data(team, step, progress);
    case PL_PACK:
    case PL_UNPACK:
        pl_repack(team, step);
        return true;
    default:
        take(team, step, 0, step->data, step->size);
        return true;
    }
}

/* Collectives. */

static uint32_t signature_of(const struct pl_collective *collective)
{
    uint64_t mixed = collective->size * UINT64_C(0x9e3779b97f4a7c15) +
                     collective->root * UINT64_C(0xc2b2ae3d27d4eb4f) +
                     collective->number * UINT64_C(0x165667b19e3779f9);
    return (uint32_t)(mixed >> 32) << PL_KIND_BITS | collective->kind;
}

PL_INLINE bool is_scheduled(const struct pl_schedule_key *key, const struct pl_collective *next)
{
    return key->kind == next->kind && key->dst == next->dst && key->src == next->src &&
           key->size == next->size && key->root == next->root &&
           key->element_size == next->op.element_size &&
           key->in_rank_order == next->op.in_rank_order &&
           key->barrier_before == next->barrier_before &&
           key->barrier_after == next->barrier_after && key->valid;
}

static PL_NOINLINE void schedule(struct pl_collectives *team, const struct pl_collective *next)
{
    team->planned = 0;
    pl_plan(team);
    team->scheduled = (struct pl_schedule_key){.valid = team->planned == next->size,
                                               .barrier_before = next->barrier_before,
                                               .barrier_after = next->barrier_after,
                                               .in_rank_order = next->op.in_rank_order,
                                               .kind = next->kind,
                                               .root = next->root,
                                               .dst = next->dst,
                                               .src = next->src,
                                               .size = next->size,
                                               .element_size = next->op.element_size};
}

/* A loop repeats its collective, so the last schedule is used again if it was of one segment. */
PL_INLINE void begin(struct pl_collectives *team, struct pl_collective *collective)
{
    team->current = collective;
    team->signature = signature_of(collective);
    team->step = 0;
    pl_streams_begin_epoch(&team->streams, (uint32_t)collective->number);
    if (!is_scheduled(&team->scheduled, collective))
        schedule(team, collective);
}

/* Returns whether the current collective is complete. */
static bool run_current(struct pl_collectives *team, bool *progress)
{
    for (;;) {
        for (; team->step < team->step_count; team->step++) {
            if (!try_step(team, &team->steps[team->step], progress))
                return false;
            *progress = true;
        }
        if (team->planned == team->current->size)
            break;
        pl_plan(team);
    }
    if (pl_unlikely(team->scratch_size > KEPT_SCRATCH)) {
        free(team->scratch);
        team->scratch = NULL;
        team->scratch_size = 0;
        team->scheduled.valid = false;
    }
    return true;
}

static bool advance(void *state)
{
    struct pl_collectives *team = state;
    bool progress = false;
    while (team->current) {
        if (pl_unlikely(is_left_to_poll(team))) {
            pl_actor_await_poll(team->streams.actor);
            return progress;
        }
        if (!run_current(team, &progress))
            return progress;
        pl_count_up(&team->current->event.counter.finished, 1);
        team->current = NULL;
        progress = true;
        pl_announce_work(); /* this may be no poll, and the next may take long */
        if (team->waiting.first)
            begin(team, PL_ENTRY(pl_queue_pop(&team->waiting), struct pl_collective, mail.node));
    }
    pl_actor_await_nothing(team->streams.actor);
    return progress;
}

static void enqueue(void *state, struct pl_mail *mail)
{
    struct pl_collectives *team = state;
    struct pl_collective *collective = PL_ENTRY(&mail->node, struct pl_collective, mail.node);
    collective->number = ++team->started;
    if (team->current)
        pl_queue_push(&team->waiting, &mail->node);
    else
        begin(team, collective);
}

void pl_collective_prepare(struct pl_collective *collective, enum pl_kind kind, gex_TM_t tm,
                           const char *call)
{
    static char nothing;
    pl_check_may_block(call);
    pl_choose_worker();
    collective->team =
        pl_collectives_of(tm == &pl_world.inlined ? &pl_world : pl_check_team(tm, call));
    collective->call = call;
    collective->kind = kind;
    collective->root = 0;
    collective->barrier_before = collective->barrier_after = false;
    collective->src = collective->dst = &nothing;
    collective->size = 0;
    collective->op = (struct pl_operator){.element_size = 1};
}

/* Gives the collective an event, and returns where it lives from now on. */
PL_INLINE struct pl_collective *keep(struct pl_collective *collective, bool outlives_caller)
{
    if (outlives_caller)
        collective = memcpy(pl_malloc(sizeof *collective), collective, sizeof *collective);
    collective->actor = collective->team->streams.actor;
    collective->event = (struct pli_event){.counter.started = 1, .stalled = pl_describe_collective};
    return collective;
}

/* Returns the collective's event, or null if it is complete already. */
static struct pli_event *start(struct pl_collective *collective, bool outlives_caller)
{
    struct pl_collectives *team = collective->team;
    struct pl_actor *actor = team->streams.actor;
    pl_actor_note_caller(actor);
    pl_actor_lock(actor);
    if (pl_unlikely(!pl_actor_is_at_rest(actor) || team->current)) {
        collective = keep(collective, outlives_caller);
        collective->mail.open = enqueue;
        pl_actor_post(actor, &collective->mail, false);
        return &collective->event;
    }

    pl_actor_enter(actor, false);
    uint64_t number = collective->number = ++team->started;
    begin(team, collective);
    bool progress = false;
    if (!run_current(team, &progress)) {
        team->current = collective = keep(collective, outlives_caller);
        pl_actor_leave(actor);
        return &collective->event;
    }
    team->current = NULL;
    pl_actor_leave(actor);
    /* A rank whose collectives never wait must still serve the others. */
    if (number % STARTS_PER_POLL == 0)
        pl_poll();
    return NULL;
}

gex_Event_t pl_collective_start(struct pl_collective *collective)
{
    return start(collective, true);
}

void pl_collective_run(struct pl_collective *collective)
{
    if (start(collective, false))
        pl_event_wait(&collective->event, collective->call);
}

void pl_synchronize(gex_TM_t tm, enum pl_kind kind, const char *call)
{
    struct pl_collective collective;
    pl_collective_prepare(&collective, kind, tm, call);
    pl_collective_run(&collective);
}

void *pl_team_all_gather(gex_TM_t tm, const void *mine, size_t size, const char *call)
{
    struct pl_collective gather;
    pl_collective_prepare(&gather, PL_ALL_GATHER, tm, call);
    gather.dst = pl_sparse_alloc(gather.team->all.size * size);
    gather.src = mine;
    gather.size = size;
    pl_collective_run(&gather);
    return gather.dst;
}

/* A team as an actor. */

static const struct pl_actor_type actor_type = {advance, pl_probe_if_stalled, pl_collectives_free};

static struct pl_stream_type stream_type = {.when_full = PL_REFUSE,
                                            .rationed = true,
                                            .stream_size = sizeof(struct pl_stream),
                                            .take = take_piece};

static void *new_state(struct pl_actor *actor, void *unused)
{
    (void)unused;
    struct pl_collectives *team = pl_alloc_unshared(sizeof *team);
    pl_streams_open(&team->streams, &stream_type, actor);
    return team;
}

static void on_piece(struct pli_token *token)
{
    const struct pl_stream_head *head = token->head;
    struct pl_actor *actor = pl_actor_find(head->id, head->to);
    if (!actor && pl_kind_of(head->tag) == PL_FOUNDING)
        actor = pl_actor_open(head->id, head->to, &actor_type, new_state, NULL);
    if (!actor)
        pl_fatal("Rank %u started a collective on a team that this rank has destroyed. All members "
                 "must start the same collectives before gex_TM_Destroy.",
                 token->source);
    pl_stream_accept(actor, token);
}

void pl_engine_start(void)
{
    stream_type.handler = pl_am_register(on_piece, PL_CONCURRENT);
    pl_stalls_start();
}

struct pl_collectives *pl_engine_open(uint64_t id, gex_Rank_t member)
{
    struct pl_actor *actor = pl_actor_open(id, member, &actor_type, new_state, NULL);
    struct pl_collectives *team = actor->state;
    pl_actor_unlock(actor);
    return team;
}
