/* The one engine behind every collective. docs/interface.md describes the algorithms.
 *
 * A team runs its collectives one after another. plan.c turns a segment of the current one into a
 * schedule of steps, and engine.c takes them in order as far as it can without waiting: in the call
 * that starts the collective, in a handler, or in a poll. Data moves over boards (board.h) between
 * neighbours, and otherwise over streams. Each member of a team is an actor (group/actor.h). */
#ifndef PL_ENGINE_H
#define PL_ENGINE_H

#include "coll/board.h"
#include "coll/operator.h"
#include "group/stream.h"
#include "group/tree.h"
#include "rma/event.h"

enum pl_kind {
    PL_BARRIER,
    PL_NAMED_BARRIER,
    PL_BROADCAST,
    PL_REDUCE_TO_ONE,
    PL_REDUCE_TO_ALL,
    PL_SCATTER,
    PL_GATHER,
    PL_ALL_GATHER,
    PL_ALL_TO_ALL,
    PL_RELEASE_BOARD, /* waits until no neighbour will read this member's board again */
    PL_KINDS
};

struct pl_collective {
    struct pli_event event;
    struct pl_mail mail;
    struct pl_collectives *team;
    struct pl_actor *actor; /* the team's, which a waiter may look at when the team is gone */
    const char *call;
    enum pl_kind kind;
    gex_Rank_t root;
    bool barrier_before, barrier_after;
    uint64_t number; /* counts from 1 on each team */
    char *dst;
    const char *src;
    size_t size; /* of one rank's block */
    struct pl_operator op;
};

enum pl_action {
    PL_POST,    /* "count" pieces from "data", which lie "offset" apart */
    PL_READ,    /* from "offset" in the peer's post */
    PL_PASS,    /* ends the boards' round */
    PL_DRAIN,   /* waits until all have passed the last round */
    PL_SEND,    /* from "data" */
    PL_RECEIVE, /* exactly what one PL_SEND sent */
    PL_LOCAL,   /* takes "data" as if it had arrived */
};

/* What becomes of data that arrives. */
enum pl_use {
    PL_COPY,     /* out = arrival */
    PL_AS_LEFT,  /* out = arrival (+) other */
    PL_AS_RIGHT, /* out = other (+) arrival */
};

struct pl_step {
    uint8_t action, use;
    uint16_t count;
    bool sole_reader; /* of those bytes of a post */
    /* A team rank; but on boards an index in "local", and for a post to all PL_NO_RANK. */
    gex_Rank_t peer;
    size_t size, offset;
    const char *data, *other;
    char *out;
};

/* Members of a team that run one algorithm together. */
struct pl_subteam {
    const gex_Rank_t *ranks; /* ascending team ranks, or null for the whole team */
    gex_Rank_t size, index;
    bool on_boards;
    gex_Rank_t stand_in; /* in a rooted collective, the root takes the place of its leader */
    gex_Rank_t stand_in_index;
};

/* A PL_RECEIVE can combine elements of up to this size as they arrive. */
enum { PL_STREAMED_ELEMENT = 128 };

/* All that a schedule depends on, beside the team's shape. */
struct pl_schedule_key {
    bool valid, barrier_before, barrier_after, in_rank_order;
    enum pl_kind kind;
    gex_Rank_t root;
    const char *dst, *src;
    size_t size, element_size;
};

/* One member's state for the collectives of a team. */
struct pl_collectives {
    /* These belong to the actor's runner. */
    struct pl_streams streams;
    struct pl_collective *current;
    struct pl_queue waiting;
    uint64_t started;
    uint32_t signature; /* of the current collective: what all members must agree on */
    size_t planned;     /* how much of a block the steps so far cover */
    struct pl_step *steps;
    size_t step, step_count, step_room;
    struct pl_schedule_key scheduled;
    size_t moved;  /* bytes of the current PL_SEND or PL_RECEIVE */
    bool received; /* all of the current PL_RECEIVE, which may be empty */
    char *scratch;
    size_t scratch_size;
    struct pl_boards boards;
    uint64_t stalled_in; /* the collective that was current at the last check for stalls */
    unsigned stall_checks; /* since the first that found it so */

    /* The team's shape never changes. Without two levels, every member is its own leader. */
    struct pl_team *members;
    struct pl_subteam local, leaders, all;
    bool two_levels;
    struct pl_hierarchy nbrhds; /* of team ranks; only with two levels */
    pl_rank *neighbours;        /* the job ranks of "local" */
    size_t post_size;           /* the most that a plan posts at once; the same on all members */
    bool oversubscribed;        /* some host of the job is */

    /* These belong to the client's calls on the team, which it makes one at a time. */
    struct pl_named_barrier {
        uint64_t name;
        gex_Event_t event;
        bool notified;
        uint64_t last_result;
    } named;
    unsigned board_index;
    gex_Memvec_t client_scratch;
};

/* engine.c */

void pl_engine_start(void);

/* Makes the team's actor, which owns the team from then on. */
void pl_engine_open(struct pl_collectives *team, uint64_t id);

/* Checks the call, and fills in a collective that has no root, buffers or operator yet. */
void pl_collective_prepare(struct pl_collective *collective, enum pl_kind kind, gex_TM_t tm,
                           const char *call);

/* Both take a collective on the caller's stack. */
gex_Event_t pl_collective_start(struct pl_collective *collective);
void pl_collective_run(struct pl_collective *collective);

/* Runs a collective that has no data. */
void pl_synchronize(gex_TM_t tm, enum pl_kind kind, const char *call);

/* Returns everyone's block, in memory from malloc. */
void *pl_team_all_gather(gex_TM_t tm, const void *mine, size_t size, const char *call);

/* stall.c */

void pl_stalls_start(void);

/* For the runner: makes a member that is awaited end the job if it has returned from main. */
void pl_probe_if_stalled(void *state);

void pl_describe_collective(void *event, char *text, size_t size);

_Noreturn PL_COLD void pl_fail_mismatch(const struct pl_collectives *team, gex_Rank_t peer,
                                        uint32_t signature);

/* A signature's lowest bits are the kind. */
enum { PL_KIND_BITS = 4 };

/* shape.c */

/* What a member of a new team has for its neighbours. */
struct pl_board_info {
    bool has_board;
    struct pl_board *board; /* if the member is a neighbour */
    uint64_t last_round;
};

/* Sets members->attachment. The boards go by team rank, or are null if no member has one. All
 * members pass the same id, size and "oversubscribed", and none may start a collective before all
 * have opened. */
void pl_collectives_open(struct pl_team *members, uint64_t id, const struct pl_board_info *boards,
                         size_t staging_size, bool oversubscribed);

/* Once its collectives are done. Frees "members" too, with its locations and windows. */
void pl_collectives_close(struct pl_collectives *team);

/* For the team's last runner. */
void pl_collectives_free(void *state);

/* plan.c */

/* Makes the steps for the next segment of the current collective, and moves "planned" on. */
void pl_plan(struct pl_collectives *team);

static inline struct pl_collectives *pl_collectives_of(const struct pl_team *members)
{
    return members->attachment;
}

static inline pl_rank pl_job_rank_of(const struct pl_collectives *team, gex_Rank_t rank)
{
    return team->members->members ? team->members->members[rank].gex_rank : rank;
}

#endif
