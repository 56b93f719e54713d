/* What a rank keeps for a section. All of it belongs to the progress lock.
 *
 * Everything that the creator sends is one numbered stream of parcels (stream.c). Each parcel names
 * the tree that it travels down, and each rank takes them in order whoever they came from, so the
 * tree may change at any parcel.
 *
 * Reductions travel up (reduce.c) in blocks of numbers, each of which the creator grants in a
 * parcel. A block uses the tree of its grant. So all ranks agree on the tree of every reduction,
 * however far some run ahead, and at most two blocks are ever on the way. */
#ifndef PL_SECTION_H
#define PL_SECTION_H

#include "coll/operator.h"
#include "core.h"
#include "rma/event.h"
#include "section/route.h"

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
    plenum_section_t section;
    uint64_t number; /* in the stream, or of the reduction */
    uint64_t size;
    struct pl_shape shape;
    uint32_t detail; /* a multicast's callback, or a reduction's type and operation */
    uint16_t kind;
    uint16_t wants_receipt;
};

struct pl_parcel {
    struct pl_parcel *next, *next_unsettled;
    struct pl_section *section;
    struct pl_label label;
    pl_rank source;
    uint32_t unsettled; /* receipts still to come, and this rank's own delivery */
    size_t arrived, forwarded;
    uint64_t cost_so_far; /* at the creator: of the stream, up to and with this parcel */
    _Alignas(16) char data[];
};

struct pl_parcels {
    struct pl_parcel *first, *last;
};

struct pl_section {
    plenum_section_t id;
    struct pl_section *next_in_bucket;
    struct pl_roster roster;
    uint32_t element_count;
    struct pl_element {
        uint32_t element;
        uint64_t contributions;
    } * elements; /* this rank's, ascending */

    /* The stream. */
    struct pl_parcels waiting; /* not wholly forwarded, by number; only the creator keeps "last" */
    uint64_t next_number;
    struct pl_parcel *unsettled; /* forwarded, and waiting for receipts */

    /* Reductions. */
    struct pl_reduction *reductions; /* a ring, by number */
    size_t reduction_room;
    uint64_t next_reduction, granted;
    struct {
        pl_rank parent;
        uint32_t child_count;
    } grants[PL_OPEN_GRANTS];
    bool closed, drained;

    /* The creator's. */
    struct pl_shape shape;
    uint64_t submitted;
    uint64_t cost_sent, cost_asked, cost_settled;
    plenum_result_fn_t on_result;
    void *cdata;
    struct pli_event *destruction; /* null until it is destroyed */
};

static inline pl_rank pl_creator_of(plenum_section_t id)
{
    return (pl_rank)(id >> 40);
}

/* section.c */

/* Null if this rank does not know it. */
struct pl_section *pl_section_find(plenum_section_t id);
struct pl_section *pl_section_add(plenum_section_t id);
void pl_section_learn_members(struct pl_section *section, const struct pl_parcel *parcel);

/* Hands over a parcel for this rank's callbacks, which take them in order. */
void pl_section_deliver(struct pl_parcel *parcel);

/* stream.c */

/* Copies the data unless it is null. Needs no lock. */
struct pl_parcel *pl_parcel_new(struct pl_label label, const void *data);
void pl_parcels_append(struct pl_parcels *parcels, struct pl_parcel *parcel);
void pl_parcels_free(struct pl_parcel *first);

/* Sends the bytes that have arrived but have not been forwarded. */
void pl_parcel_send(const struct pl_parcel *parcel, pl_rank peer);

/* For the creator. */
void pl_stream_submit(struct pl_section *section, struct pl_parcel *parcel);

/* Takes back a parcel of the stream whose callbacks have run. */
void pl_stream_delivered(struct pl_parcel *parcel);

/* reduce.c */

void pl_reductions_grant(struct pl_section *section, const struct pl_route *route);

/* Sends up every reduction that is ready. */
void pl_reductions_advance(struct pl_section *section);

/* The list of the children's parts of that reduction. */
struct pl_parcel **pl_reduction_parts(struct pl_section *section, uint64_t number);

void pl_reductions_free(struct pl_section *section);

#endif
