#include "coll/engine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "util/clock.h"

enum {
    KIND_BITS = 4,
    KEPT_SCRATCH = 2 * PL_SAFE_SEND,
    STARTS_PER_POLL = 16,
    IDLE_RUNS_PER_PROBE = 1024,
};
#define PROBE_INTERVAL (200 * PL_MS)

static const char *const kind_names[PL_KINDS] = {
    [PL_BARRIER] = "a barrier",
    [PL_NAMED_BARRIER] = "a GASNet-1 barrier",
    [PL_BROADCAST] = "a broadcast",
    [PL_REDUCE_TO_ONE] = "a reduction to one",
    [PL_REDUCE_TO_ALL] = "a reduction to all",
    [PL_SCATTER] = "a scatter",
    [PL_GATHER] = "a gather",
    [PL_GATHER_ALL] = "a gather to all",
    [PL_EXCHANGE] = "an exchange",
    [PL_RELEASE_BOARD] = "the team's destruction",
};

static bool run_hook(void);
static bool run_hook_locked(void)
{
    if (!pl_trylock(&pl_handler_lock, PL_HANDLER_LEVEL))
        return false;
    pl_self.restricted++;
    bool worked = run_hook();
    pl_self.restricted--;
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
    return worked;
}
static struct pl_hook hook = {.run = run_hook_locked};
static struct pl_collectives *busy_teams;

void pl_engine_start(void)
{
    pl_add_hook(&hook);
}

static uint32_t signature_of(const struct pl_collective *collective)
{
    uint64_t mixed = collective->size * UINT64_C(0x9e3779b97f4a7c15) +
                     collective->root * UINT64_C(0xc2b2ae3d27d4eb4f) +
                     collective->number * UINT64_C(0x165667b19e3779f9);
    return (uint32_t)(mixed >> 32) << KIND_BITS | collective->kind;
}

void pl_engine_refuse(const struct pl_collectives *team, gex_Rank_t peer, uint32_t signature)
{
    const struct pl_collective *mine = team->first;
    enum pl_kind theirs = signature & ((1U << KIND_BITS) - 1);
    pl_fatal("%s: collective %" PRIu64
             " of a team of %u is %s of %zu bytes here, but rank %u is in "
             "%s%s. All members must start the same collectives in the same order.",
             mine->call, mine->number, team->members->size, kind_names[mine->kind], mine->size,
             pl_job_rank_of(team, peer), theirs == mine->kind ? "one" : kind_names[theirs],
             theirs == mine->kind ? " with another size, root or place in that order" : "");
}

static gex_Rank_t local_rank(const struct pl_collectives *team, gex_Rank_t index)
{
    return team->local.ranks[index];
}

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
        pl_combine(&team->first->op, step->out + at, arrival, step->other + at, size);
    else
        pl_combine(&team->first->op, step->out + at, step->other + at, arrival, size);
}

void pl_engine_take(struct pl_collectives *team, size_t at, const char *arrival, size_t size)
{
    take(team, &team->steps[team->step], at, arrival, size);
}

static void wake_neighbours(const struct pl_collectives *team)
{
    for (gex_Rank_t i = 0; i < team->local.size; i++)
        if (i != team->local.index)
            pl_wake(team->neighbours[i]);
}

PL_INLINE bool post(struct pl_collectives *team, const struct pl_step *step)
{
    char *room = pl_boards_reserve(&team->boards, step->count * step->size);
    if (!room)
        return false;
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
    if (!data)
        return false;
    if (pl_unlikely(signature != team->signature))
        pl_engine_refuse(team, local_rank(team, step->peer), signature);
    take(team, step, 0, data + step->offset, step->size);
    if (step->size > PL_POST_INLINE && step->sole_reader)
        pl_boards_discard(data + step->offset, step->size);
    return true;
}

PL_INLINE bool try_step(struct pl_collectives *team, const struct pl_step *step)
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
        return pl_boards_passed(&team->boards, team->boards.round - 1);
    case PL_SEND:
        return pl_link_send(team, step);
    case PL_RECEIVE:
        return pl_link_receive(team, step);
    default:
        take(team, step, 0, step->data, step->size);
        return true;
    }
}

static void begin_first(struct pl_collectives *team)
{
    team->signature = signature_of(team->first);
    team->planned = 0;
    pl_plan(team);
}

/* Returns whether the first collective is complete. */
static bool run_first(struct pl_collectives *team, bool *progress)
{
    for (;;) {
        for (; team->step < team->step_count; team->step++) {
            size_t moved = team->moved;
            if (!try_step(team, &team->steps[team->step])) {
                *progress |= team->moved != moved;
                return false;
            }
            team->moved = 0;
            *progress = true;
        }
        if (team->planned == team->first->size)
            break;
        pl_plan(team);
    }
    if (pl_unlikely(team->scratch_size > KEPT_SCRATCH)) {
        free(team->scratch);
        team->scratch = NULL;
        team->scratch_size = 0;
    }
    return true;
}

static void leave_busy_teams(struct pl_collectives *team)
{
    struct pl_collectives **link = &busy_teams;
    while (*link != team)
        link = &(*link)->next_busy;
    *link = team->next_busy;
    hook.active = busy_teams != NULL;
}

bool pl_engine_advance(struct pl_collectives *team)
{
    bool progress = false;
    while (team->first && run_first(team, &progress)) {
        struct pl_collective *done = team->first;
        team->first = done->next;
        pl_counter_finish(&done->event.counter, 1);
        progress = true;
        if (team->first)
            begin_first(team);
        else
            leave_busy_teams(team);
    }
    return progress;
}

/* The team rank that keeps the first collective from its next step. */
static gex_Rank_t awaited_by(const struct pl_collectives *team)
{
    const struct pl_step *step = &team->steps[team->step];
    if (step->action == PL_SEND || step->action == PL_RECEIVE)
        return step->peer;
    return local_rank(team, step->action == PL_READ ? step->peer : team->boards.laggard);
}

/* Probes only while one collective has been the first for a whole interval. */
static PL_COLD void probe_if_stalled(struct pl_collectives *team)
{
    uint64_t now = pl_now_ns();
    if (team->probed_number == team->first->number) {
        if (now - team->probed_at < PROBE_INTERVAL)
            return;
        pl_link_probe(team, awaited_by(team));
    }
    team->probed_number = team->first->number;
    team->probed_at = now;
}

/* The hook probes too, for a client that polls and tests but never waits. */
static bool run_hook(void)
{
    static unsigned idle_runs;
    bool progress = false;
    for (struct pl_collectives *team = busy_teams, *next; team; team = next) {
        next = team->next_busy;
        progress |= pl_engine_advance(team);
    }
    if (progress)
        idle_runs = 0;
    else if (++idle_runs % IDLE_RUNS_PER_PROBE == 0)
        for (struct pl_collectives *team = busy_teams; team; team = team->next_busy)
            probe_if_stalled(team);
    return progress;
}

static void describe_stall(void *event, char *text, size_t size)
{
    const struct pl_collective *collective = event;
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    pl_self.restricted++;
    if (!pl_counter_done(&collective->event.counter)) {
        struct pl_collectives *team = collective->team;
        snprintf(text, size, "rank %u, in %s, collective %" PRIu64 " of a team of %u",
                 pl_job_rank_of(team, awaited_by(team)), team->first->call, team->first->number,
                 team->members->size);
        probe_if_stalled(team);
    }
    pl_self.restricted--;
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
}

void pl_collective_prepare(struct pl_collective *collective, enum pl_kind kind, gex_TM_t tm,
                           const char *call)
{
    static char nothing;
    pl_check_may_block(call);
    collective->team = (tm == &pl_world.inlined ? &pl_world : pl_check_team(tm, call))->attachment;
    collective->call = call;
    collective->kind = kind;
    collective->root = 0;
    collective->barrier_before = collective->barrier_after = false;
    collective->src = collective->dst = &nothing;
    collective->size = 0;
    collective->op = (struct pl_operator){.element_size = 1};
}

/* Returns the collective's event, or null if it is complete already. */
static struct pli_event *start(struct pl_collective *collective, bool outlives_caller)
{
    struct pl_collectives *team = collective->team;
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    pl_self.restricted++; /* as in a hook: sending must not poll */
    uint64_t number = collective->number = ++team->started;

    bool was_idle = !team->first, progress = false;
    if (was_idle) {
        team->first = collective;
        begin_first(team);
    }
    if (was_idle && run_first(team, &progress)) {
        team->first = collective = NULL;
    } else {
        collective->next = NULL;
        collective->event = (struct pli_event){.counter.started = 1, .stalled = describe_stall};
        if (outlives_caller)
            collective = memcpy(pl_malloc(sizeof *collective), collective, sizeof *collective);
        if (was_idle) {
            team->first = collective;
            team->next_busy = busy_teams;
            busy_teams = team;
            hook.active = true;
        } else {
            team->last->next = collective;
        }
        team->last = collective;
    }
    pl_self.restricted--;
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);

    /* A rank whose collectives never wait must still serve the others. */
    if (!collective && number % STARTS_PER_POLL == 0)
        pl_poll();
    return collective ? &collective->event : NULL;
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
