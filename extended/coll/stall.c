/* Collectives that cannot end: whom they wait for, and the errors for members that disagree. */
#include <inttypes.h>
#include <plenum/team.h>
#include <stdio.h>
#include <string.h>

#include "coll/engine.h"

struct probe {
    uint64_t id, member, number;
};

/* Asks whether a rank has gone past the call that should have founded this team. */
struct roll_call {
    uint64_t id, parent_id, number;
    gex_Rank_t asker, member, parent_member;
};

static pl_handler_id probe_handler, roll_call_handler, absence_handler;

static const char *const kind_names[PL_KINDS] = {
    [PL_BARRIER] = "a barrier",
    [PL_NAMED_BARRIER] = "a GASNet-1 barrier",
    [PL_BROADCAST] = "a broadcast",
    [PL_REDUCE_TO_ONE] = "a reduction to one",
    [PL_REDUCE_TO_ALL] = "a reduction to all",
    [PL_SCATTER] = "a scatter",
    [PL_GATHER] = "a gather",
    [PL_ALL_GATHER] = "a gather to all",
    [PL_ALL_TO_ALL] = "an exchange",
    [PL_RELEASE_BOARD] = "the team's destruction",
    [PL_FOUNDING] = "the team's creation",
};

void pl_fail_mismatch(const struct pl_collectives *team, gex_Rank_t peer, uint32_t signature)
{
    const struct pl_collective *mine = team->current;
    enum pl_kind theirs = pl_kind_of(signature);
    pl_fatal("%s: collective %" PRIu64
             " of a team of %u is %s of %zu bytes here, but rank %u is in "
             "%s%s. All members must start the same collectives in the same order.",
             mine->call, mine->number, team->members->size, kind_names[mine->kind], mine->size,
             pl_job_rank_of(team, peer), theirs == mine->kind ? "one" : kind_names[theirs],
             theirs == mine->kind ? " with another size, root or place in that order" : "");
}

/* The team rank that keeps the current collective from its next step. */
static gex_Rank_t awaited_by(const struct pl_collectives *team)
{
    if (team->step == team->step_count)
        return team->all.index;
    const struct pl_step *step = &team->steps[team->step];
    switch (step->action) {
    case PL_SEND:
    case PL_RECEIVE:
        return step->peer;
    case PL_READ:
        return team->local.ranks[step->peer];
    case PL_POST:
    case PL_DRAIN:
        return team->local.ranks[team->boards.laggard];
    default:
        return team->all.index;
    }
}

static bool awaits_founders(const struct pl_collectives *team)
{
    return team->current && team->current->kind == PL_FOUNDING && team->current->number == 1;
}

/* Of a process with several members in the parent, any one may be the caller that matters. */
static void call_roll(const struct pl_collectives *team, gex_Rank_t peer)
{
    const struct pl_collectives *parent = team->origin.parent;
    pl_rank process = pl_job_rank_of(team, peer);
    struct roll_call call = {team->streams.actor->id,
                             parent->streams.actor->id,
                             team->origin.number,
                             team->all.index,
                             peer,
                             pl_team_find(parent->members, process, 0)};
    if (pl_team_find(parent->members, process, 1) != GEX_RANK_INVALID)
        call.parent_member = GEX_RANK_INVALID;
    struct pl_message message = {
        .handler = roll_call_handler, .head = &call, .head_size = sizeof call};
    pl_am_request(process, &message, PL_REFUSE);
}

static bool has_gone_past(const struct roll_call *call)
{
    if (pl_finished || call->parent_member == GEX_RANK_INVALID)
        return pl_finished;
    struct pl_actor *actor = pl_actor_find(call->parent_id, call->parent_member);
    if (!actor)
        return true;
    bool has = ((struct pl_collectives *)actor->state)->foundings > call->number;
    pl_actor_unlock(actor);
    return has;
}

static void on_roll_call(struct pli_token *token)
{
    const struct roll_call *call = token->head;
    if (!has_gone_past(call))
        return;
    struct pl_actor *actor = pl_actor_find(call->id, call->member);
    bool is_member = actor && ((struct pl_collectives *)actor->state)->is_open;
    if (actor)
        pl_actor_unlock(actor);
    if (!is_member)
        pl_am_reply(token->source, &(struct pl_message){.handler = absence_handler,
                                                        .head = call,
                                                        .head_size = sizeof *call});
}

/* The peer may also have destroyed the team, but not while this member awaits its founders. */
static void on_absence(struct pli_token *token)
{
    const struct roll_call *call = token->head;
    struct pl_actor *actor = pl_actor_find(call->id, call->asker);
    if (!actor)
        return;
    const struct pl_collectives *team = actor->state;
    if (pl_actor_is_at_rest(actor) && awaits_founders(team))
        pl_fatal_once("%s: rank %u is named as a member, but did not pass the same list of "
                      "members. All of a new team's processes must.",
                      team->current->call, token->source);
    pl_actor_unlock(actor);
}

/* Probes only for a collective that was current at the previous call too, and then less and less
 * often, since each wakes both ranks. */
void pl_probe_if_stalled(void *state)
{
    struct pl_collectives *team = state;
    const struct pl_collective *collective = team->current;
    if (!collective)
        return;
    if (team->stalled_in != collective->number) {
        team->stalled_in = collective->number;
        team->stall_checks = 0;
        return;
    }
    enum { MOST_CHECKS_PER_PROBE = 8 };
    unsigned checks = ++team->stall_checks;
    if (checks & (checks - 1) && checks % MOST_CHECKS_PER_PROBE)
        return;
    gex_Rank_t peer = awaited_by(team);
    if (awaits_founders(team)) {
        call_roll(team, peer);
        return;
    }
    struct probe probe = {team->streams.actor->id, peer, collective->number};
    struct pl_message message = {.handler = probe_handler,
                                 .head = &probe,
                                 .head_size = sizeof probe,
                                 .data = collective->call,
                                 .size = strlen(collective->call)};
    pl_am_request(pl_job_rank_of(team, peer), &message, PL_REFUSE);
}

/* A probe that finds the team destroyed or running is dropped. If need be, another will come. */
static void on_probe(struct pli_token *token)
{
    const struct probe *probe = token->head;
    pl_am_is_no_news();
    struct pl_actor *actor = pl_finished ? pl_actor_find(probe->id, (uint32_t)probe->member) : NULL;
    if (!actor)
        return;
    const struct pl_collectives *team = actor->state;
    if (pl_actor_is_at_rest(actor) && team->started < probe->number && !team->has_left)
        pl_fatal_once("Rank %u returned from main without joining %.*s, collective %" PRIu64
                      " of a team of %u, in which rank %u waits for it. Every member must start "
                      "every collective of its team.",
                      pl_job.rank, (int)token->size, (const char *)token->data, probe->number,
                      team->all.size, token->source);
    pl_actor_unlock(actor);
}

void plenum_team_leave(gex_TM_t tm)
{
    pl_collectives_of(pl_check_team(tm, __func__))->has_left = true;
}

void pl_stalls_start(void)
{
    probe_handler = pl_am_register(on_probe, PL_CONCURRENT);
    roll_call_handler = pl_am_register(on_roll_call, PL_CONCURRENT);
    absence_handler = pl_am_register(on_absence, PL_CONCURRENT);
}

void pl_describe_collective(void *event, char *text, size_t size)
{
    const struct pl_collective *collective = event;
    if (!pl_actor_try_enter(collective->actor)) {
        snprintf(text, size, "another thread, which is running the team's collectives");
        return;
    }
    if (!pl_counter_done(&collective->event.counter) && collective->team->current) {
        struct pl_collectives *team = collective->team;
        snprintf(text, size, "rank %u, in %s, collective %" PRIu64 " of a team of %u",
                 pl_job_rank_of(team, awaited_by(team)), team->current->call, team->current->number,
                 team->all.size);
    }
    pl_actor_leave(collective->actor);
}
