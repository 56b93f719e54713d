/* What a rank keeps for a section, which is an actor (group/actor.h).
 *
 * The creator numbers the parcels that it sends (parcel.c). Each names the tree that it travels
 * down, and each rank takes them in order whoever they came from, so the tree may change at any
 * parcel.
 *
 * Reductions travel up (reduce.c) in blocks of numbers, each of which the creator grants in a
 * parcel. A block uses the tree of its grant. So all ranks agree on the tree of every reduction,
 * however far some run ahead, and at most two blocks are ever on the way. */
#ifndef PL_SECTION_H
#define PL_SECTION_H

#include <plenum/section.h>

#include "coll/operator.h"
#include "group/stream.h"
#include "group/tree.h"
#include "rma/event.h"

enum { PL_GRANT_BLOCK = 16, PL_OPEN_GRANTS = 2 };

enum pl_parcel_kind {
    /* Down. */
    PL_MEMBERS, /* the first; grants the first blocks */
    PL_MULTICAST,
    PL_GRANT,
    PL_CLOSE, /* no member contributes after this */
    PL_FORGET,
    /* Up, by how many members of the subtree have contributed. Before PL_CLOSE it is all. */
    PL_FROM_ALL,
    PL_FROM_SOME,
    PL_FROM_NONE,
};

struct pl_label {
    uint64_t number; /* among the creator's parcels, or of the reduction */
    uint64_t size;
    struct pl_tree_shape shape;
    uint32_t detail; /* a multicast's callback, or a reduction's type and operation */
    uint16_t kind;
    uint16_t wants_receipt;
};

/* The label and the data travel as one run of bytes. */
struct pl_parcel {
    struct pl_mail mail;
    struct pl_section *section;
    pl_rank source;
    uint32_t references;
    size_t arrived;        /* of that run */
    struct pl_operator op; /* of a member's contribution, as is the next */
    uint32_t element;
    size_t bill; /* what its receipt refunds at the creator */
    _Alignas(16) struct pl_label label;
    _Alignas(16) char data[];
};
_Static_assert(sizeof(struct pl_label) % 16 == 0, "the data follows the label directly");

struct pl_section {
    /* These belong to the actor's runner. */
    struct pl_streams streams;
    struct pl_queue busy_peers; /* with something half sent, half received or declined */
    uint64_t next_number;       /* of the parcels that go down */
    struct pl_queue tallies;    /* of receipts, by number */
    bool forgotten;

    struct pl_queue contributions;   /* not yet combined */
    struct pl_reduction *reductions; /* a ring, by number */
    size_t reduction_room;
    uint64_t next_reduction, granted;
    struct {
        pl_rank parent;
        uint32_t child_count;
    } grants[PL_OPEN_GRANTS];
    bool calls_client, closed, drained;

    /* These are set once, from the list of members. The creator is outside the tree, and sends to
     * its root. */
    pl_rank *ranks;
    struct pl_hierarchy hosts; /* of indices in "ranks" */
    uint32_t index;            /* this rank's */
    uint32_t element_count;
    struct pl_element {
        uint32_t element;
        uint64_t contributions; /* the runner's */
    } * elements;               /* this rank's, ascending */

    /* The calls use these too. */
    plenum_section_t id;
    atomic_bool takes_contributions; /* cleared under the actor's lock */
    const struct pl_stream *child;   /* at the creator: to the last parcel's root */
    atomic_bool out_of_credit;       /* on that */
    atomic_size_t held;              /* the cost of the parcels here that go down */
    _Atomic uint64_t released;       /* and of all that ever were, and have gone */
    atomic_size_t mailed;            /* the cost of contributions that wait for another runner */
    uint64_t ever_mailed;            /* under the actor's lock */
    _Atomic uint32_t radix, turn;    /* the creator's, like the rest */
    plenum_result_fn_t on_result;
    void *cdata;
    struct pli_event *destruction; /* null until it is destroyed; set under the actor's lock */
    size_t uncharged, unbilled;    /* of its multicasts; under that lock, as is the next */
    uint64_t bills;
    _Atomic uint64_t bills_paid;
};

static inline struct pl_parcel *pl_parcel_of(const struct pl_node *node)
{
    return PL_ENTRY(node, struct pl_parcel, mail.node);
}

static inline size_t pl_parcel_cost(const struct pl_parcel *parcel)
{
    enum { OVERHEAD = 1024 };
    return parcel->label.size + OVERHEAD;
}

/* section.c */

/* Returns its actor locked, or null if this rank does not know it. */
struct pl_actor *pl_section_find(plenum_section_t id);

void pl_section_learn_members(struct pl_section *section, const struct pl_parcel *parcel);

/* In job ranks. The creator has no parent. */
void pl_section_route(const struct pl_section *section, struct pl_tree_shape shape,
                      struct pl_tree_edges *route);

/* From any thread: takes back a parcel whose callbacks have run. */
void pl_section_delivered(struct pl_parcel *parcel);

/* callback.c */

void pl_callbacks_start(void);
void pl_check_callback(unsigned index, const char *call);
bool pl_in_callback(void);

/* Takes over a reference to the parcel. Parcels come back in the order of delivery. */
void pl_section_deliver(struct pl_parcel *parcel);

/* parcel.c. The first three are for any thread. */

/* Copies the data unless it is null. The caller has the only reference. */
struct pl_parcel *pl_parcel_new(struct pl_section *section, struct pl_label label,
                                const void *data);

/* Counts a parcel that goes down as held, until its last reference is dropped. */
void pl_parcel_hold(const struct pl_parcel *parcel);
bool pl_section_is_full(const struct pl_section *section);

void pl_parcel_drop(struct pl_parcel *parcel);
void pl_parcel_send(struct pl_parcel *parcel, pl_rank rank);

/* For the creator: numbers a held parcel, and sends it down. */
void pl_parcel_submit(struct pl_parcel *parcel);

/* Sends and receives what it can. Returns whether it got anywhere. */
bool pl_parcels_move(struct pl_section *section);

/* The handler is given the pieces, whose tag says whether they go down. */
void pl_parcels_start(pl_handler_id handler);
void pl_parcels_open(struct pl_section *section, struct pl_actor *actor);
void pl_parcels_close(struct pl_section *section);

/* receipt.c */

void pl_receipts_start(void);

/* For the creator's call, with the actor's lock. Returns the state of the process's allowance
 * before this multicast. */
enum pl_debt { PL_LITTLE_DEBT, PL_SOME_DEBT, PL_TOO_MUCH_DEBT };
enum pl_debt pl_receipts_charge(struct pl_section *section, struct pl_parcel *parcel);
bool pl_allowance_is_spent(void);

/* For a parcel that wants a receipt: as it is forwarded, and when its callbacks have run. */
void pl_receipts_expect(const struct pl_parcel *parcel, const struct pl_tree_edges *route);
void pl_receipts_count(struct pl_section *section, uint64_t number);

void pl_receipts_close(const struct pl_section *section);

/* reduce.c */

void pl_reductions_grant(struct pl_section *section, const struct pl_tree_edges *route);

/* Takes over a child's whole part. */
void pl_reductions_add_part(struct pl_section *section, struct pl_parcel *part);

/* Combines contributions, and sends up every reduction that is ready. Returns whether there were
 * any. */
bool pl_reductions_advance(struct pl_section *section);

void pl_reductions_free(struct pl_section *section);

#endif
