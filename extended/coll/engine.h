/* The one engine behind every collective. docs/interface.md describes the algorithms.
 *
 * A team runs its collectives one after another. plan.c turns a segment of the first into a list of
 * steps, and engine.c takes them in order as far as it can without waiting: in the call that starts
 * the collective, in a hook, or in a handler. Data moves over boards (board.h) between neighbours,
 * and otherwise over links (link.c). All of this state belongs to the progress lock. */
#ifndef PL_ENGINE_H
#define PL_ENGINE_H

#include "coll/board.h"
#include "coll/operator.h"
#include "core.h"
#include "rma/event.h"

enum pl_kind {
    PL_BARRIER,
    PL_NAMED_BARRIER,
    PL_BROADCAST,
    PL_REDUCE_TO_ONE,
    PL_REDUCE_TO_ALL,
    PL_SCATTER,
    PL_GATHER,
    PL_GATHER_ALL,
    PL_EXCHANGE,
    PL_RELEASE_BOARD, /* waits until no neighbour will read this member's board again */
    PL_KINDS
};

struct pl_collective {
    struct pli_event event;
    struct pl_collective *next;
    struct pl_collectives *team;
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
    /* On boards, an index in "local"; for a post its only reader, or PL_NO_RANK. Else a team rank.
     */
    gex_Rank_t peer;
    size_t size, offset;
    const char *data, *other;
    char *out;
};

/* Members of a team that run one algorithm together. */
struct pl_circle {
    const gex_Rank_t *ranks; /* ascending team ranks, or null for the whole team */
    gex_Rank_t size, index;
    bool on_boards;
    gex_Rank_t stand_in; /* in a rooted collective, the root takes the place of its leader */
    gex_Rank_t stand_in_index;
};

/* Where a member is in the two circles. */
struct pl_place {
    gex_Rank_t leader, local;
};

enum {
    /* A PL_SEND of up to this size ends even while its receiver is sending too. */
    PL_SAFE_SEND = 256 * 1024,
    /* A PL_RECEIVE can combine elements of up to this size as they arrive. */
    PL_STREAMED_ELEMENT = 128,
};

/* One member's state for the collectives of a team. */
struct pl_collectives {
    /* The engine's. */
    struct pl_collective *first, *last;
    struct pl_collectives *next_busy;
    uint64_t started;
    uint32_t signature; /* of the first collective: what all members must agree on */
    size_t planned;     /* how much of a block the steps so far cover */
    struct pl_step *steps;
    size_t step, step_count, step_room;
    size_t moved; /* bytes of the current PL_SEND or PL_RECEIVE */
    char *scratch;
    size_t scratch_size;

    /* The team's shape. Without boards, every member is its own leader. */
    struct pl_team *members;
    struct pl_circle local, leaders, all;
    struct pl_place *places; /* by team rank; null without boards */
    pl_rank *neighbours;     /* the job ranks of "local" */
    size_t post_size;        /* the most that a plan posts at once; the same on all members */
    bool crowded;            /* some host of the job is */
    bool contiguous;         /* each neighbourhood is a range of team ranks */
    struct pl_boards boards;

    /* The links'. */
    uint64_t id; /* the same on all members, and never used again */
    struct pl_collectives *next_in_bucket;
    struct pl_coll_link *links; /* by team rank */
    uint64_t probed_at, probed_number;

    /* Its calls', which the client keeps from running concurrently. */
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

/* Checks the call, and fills in a collective that has no root, buffers or operator yet. */
void pl_collective_prepare(struct pl_collective *collective, enum pl_kind kind, gex_TM_t tm,
                           const char *call);

/* Both take a collective on the caller's stack. */
gex_Event_t pl_collective_start(struct pl_collective *collective);
void pl_collective_run(struct pl_collective *collective);

/* Takes all the steps that can be taken. Returns whether there were any. */
bool pl_engine_advance(struct pl_collectives *team);

/* Uses size bytes that belong at that offset of the current step. */
void pl_engine_take(struct pl_collectives *team, size_t at, const char *arrival, size_t size);

_Noreturn PL_COLD void pl_engine_refuse(const struct pl_collectives *team, gex_Rank_t peer,
                                        uint32_t signature);

/* shape.c */

/* What a member of a new team has for its neighbours. */
struct pl_seat {
    bool has_board;
    struct pl_board *board; /* if the member is a neighbour */
    uint64_t last_round;
};

/* Sets members->attachment. The seats go by team rank. All members pass the same id, size and
 * "crowded", and none may start a collective before all have opened. */
void pl_collectives_open(struct pl_team *members, uint64_t id, const struct pl_seat *seats,
                         size_t staging_size, bool crowded);
void pl_collectives_close(struct pl_collectives *team);

/* plan.c */

/* Makes the steps for the next segment of the first collective, and moves "planned" on. */
void pl_plan(struct pl_collectives *team);

/* link.c */

void pl_coll_links_start(void);

/* These take the progress lock. */
void pl_links_open(struct pl_collectives *team);
void pl_links_close(struct pl_collectives *team);

/* Each works on the current step, and returns whether that is complete. */
bool pl_link_send(struct pl_collectives *team, const struct pl_step *step);
bool pl_link_receive(struct pl_collectives *team, const struct pl_step *step);

/* Makes the peer end the job if it has returned from main without starting the first collective. */
void pl_link_probe(struct pl_collectives *team, gex_Rank_t peer);

static inline pl_rank pl_job_rank_of(const struct pl_collectives *team, gex_Rank_t rank)
{
    return team->members->members ? team->members->members[rank].gex_rank : rank;
}

#endif
