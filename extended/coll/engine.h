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
    PL_FOUNDING,      /* a reduction to all that needs no board; see founding.h */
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
    PL_PACK,    /* to "out", the blocks of an all-to-all that travel the distance in "offset" */
    PL_UNPACK,  /* the same from "data" */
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

/* The call that is founding a team: on which parent, and which of the parent's foundings. */
struct pl_team_origin {
    const struct pl_collectives *parent;
    uint64_t number;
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
    atomic_bool has_left;  /* by plenum_team_leave */
    uint64_t stalled_in;   /* the collective that was current at the last check for stalls */
    unsigned stall_checks; /* since the first that found it so */

    /* The team's shape never changes once it is founded. "local" are the members in this
     * neighbourhood, and "leaders" the first of each. */
    atomic_bool is_open; /* until then, only messages have come */
    struct pl_team_origin origin;
    struct pl_team *members;
    struct pl_subteam local, leaders, all;
    bool two_levels;      /* some members have neighbours, and all of those have boards */
    bool contiguous;      /* each neighbourhood is a range of ranks */
    gex_Rank_t *by_nbrhd; /* indices in "leaders", sorted by that; null if they are already */
    pl_rank *neighbours;  /* the job ranks of "local" */
    size_t post_size;     /* the most that a plan posts at once; the same on all members */
    bool oversubscribed;  /* some host of the job is */

    /* These belong to the client's calls on the team, which it makes one at a time. */
    struct pl_named_barrier {
        uint64_t name;
        gex_Event_t event;
        bool notified;
        uint64_t last_result;
    } named;
    _Atomic uint64_t foundings; /* calls that have made teams out of this one */
    unsigned board_index;
    gex_Memvec_t client_scratch;
};

/* engine.c */

void pl_engine_start(void);

/* Returns that member's state, which its actor owns. An early message may have made both. */
struct pl_collectives *pl_engine_open(uint64_t id, gex_Rank_t member);

/* Checks the call, and fills in a collective that has no root, buffers or operator yet. */
void pl_collective_prepare(struct pl_collective *collective, enum pl_kind kind, gex_TM_t tm,
                           const char *call);

/* Both take a collective on the caller's stack. */
gex_Event_t pl_collective_start(struct pl_collective *collective);
void pl_collective_run(struct pl_collective *collective);

/* Runs a collective that has no data. */
void pl_synchronize(gex_TM_t tm, enum pl_kind kind, const char *call);

/* Returns everyone's block, for pl_sparse_free. The heap would keep the pages. */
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

static inline enum pl_kind pl_kind_of(uint32_t signature)
{
    return signature & ((1U << PL_KIND_BITS) - 1);
}

/* shape.c */

/* Sets members->attachment. All members pass the same id and "oversubscribed". */
void pl_collectives_open(struct pl_team *members, uint64_t id, bool oversubscribed);

/* All members call this or none, with the same numbers, and before any uses a board. The boards go
 * by index in "local", in memory from malloc that the team keeps. */
void pl_collectives_use_boards(struct pl_collectives *team, struct pl_board **boards,
                               size_t staging_size, uint64_t last_round);

/* In a team with neighbours: that rank's leader's index, and if it is local, its own index. */
struct pl_membership pl_membership_of(const struct pl_collectives *team, gex_Rank_t rank);

/* Once its collectives are done. Frees "members" too. */
void pl_collectives_close(struct pl_collectives *team);

/* For the team's last runner. */
void pl_collectives_free(void *state);

/* plan.c */

/* Makes the steps for the next segment of the current collective, and moves "planned" on. */
void pl_plan(struct pl_collectives *team);

/* movement.c */

/* Takes a PL_PACK or a PL_UNPACK. */
void pl_repack(const struct pl_collectives *team, const struct pl_step *step);

static inline struct pl_collectives *pl_collectives_of(const struct pl_team *members)
{
    return members->attachment;
}

static inline pl_rank pl_job_rank_of(const struct pl_collectives *team, gex_Rank_t rank)
{
    return pl_member(team->members, rank).gex_rank;
}

static inline bool pl_has_neighbours(const struct pl_collectives *team)
{
    return team->leaders.size < team->all.size;
}

#endif
