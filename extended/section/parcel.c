/* Parcels, and how they move over a section's streams.
 *
 * A parcel's pieces are forwarded as they arrive. A rank holds it until its own callbacks have run
 * and every child has been sent it. A rank that holds too much leaves further parcels in their
 * stream, whose credit then runs out: so back-pressure climbs the tree to the creator. */
#include <stdlib.h>
#include <string.h>

#include "section/section.h"

enum {
    MAX_HELD = 1024 * 1024,
    /* Core's backlog borrows a parcel of this size, which is worth a credit message of its own. */
    MIN_LENT = 64 * 1024,
};

struct peer {
    struct pl_stream stream;
    struct pl_queue outgoing;
    size_t sent;          /* of the first of those */
    struct pl_queue lent; /* sent, but not yet credited */
    struct pl_parcel *incoming;
    struct pl_node node;
    bool listed; /* among the busy peers */
};

struct shipment {
    struct pl_node node;
    struct pl_parcel *parcel;
    uint32_t end; /* in the stream, once it is sent */
};

static bool goes_down(const struct pl_label *label)
{
    return label->kind < PL_FROM_ALL;
}

/* Only with one worker, whose lock orders the backlog's reading before the credit and the free.
 * With more, that order passes through the peer alone, where ThreadSanitizer cannot check it. */
static bool is_lent(const struct pl_label *label)
{
    return goes_down(label) && label->size >= MIN_LENT && pl_channel_limit == 1;
}

static size_t whole_size(const struct pl_parcel *parcel)
{
    return sizeof parcel->label + parcel->label.size;
}

static char *bytes_of(struct pl_parcel *parcel)
{
    return (char *)parcel + offsetof(struct pl_parcel, label);
}

struct pl_parcel *pl_parcel_new(struct pl_section *section, struct pl_label label, const void *data)
{
    struct pl_parcel *parcel = pl_malloc(sizeof *parcel + label.size);
    *parcel = (struct pl_parcel){
        .section = section, .source = pl_job.rank, .references = 1, .label = label};
    parcel->arrived = whole_size(parcel);
    if (data)
        memcpy(parcel->data, data, label.size);
    return parcel;
}

void pl_parcel_hold(const struct pl_parcel *parcel)
{
    size_t cost = pl_parcel_cost(parcel), before = atomic_fetch_add(&parcel->section->held, cost);
    pl_count_arrivals(before, before + cost);
}

bool pl_section_is_full(const struct pl_section *section)
{
    return section->held >= MAX_HELD;
}

void pl_parcel_drop(struct pl_parcel *parcel)
{
    if (--parcel->references)
        return;
    if (goes_down(&parcel->label)) {
        struct pl_section *section = parcel->section;
        size_t cost = pl_parcel_cost(parcel), before = atomic_fetch_sub(&section->held, cost);
        pl_count_arrivals(before, before - cost);
        atomic_store_explicit(&section->released, section->released + cost, memory_order_release);
    }
    free(parcel);
}

static void list_as_busy(struct pl_section *section, struct peer *peer)
{
    if (!peer->listed)
        pl_queue_push(&section->busy_peers, &peer->node);
    peer->listed = true;
}

/* Sending. */

/* Sends what has arrived, as far as there is credit. Returns whether that was the whole parcel. */
static bool write_parcel(struct peer *peer, struct pl_parcel *parcel)
{
    peer->stream.lends = is_lent(&parcel->label);
    /* A creator need not poll, and credit comes only with a poll. So it sends a parcel whole. */
    if (pl_creator_of(parcel->section->id) == pl_job.rank) {
        parcel->section->child = &peer->stream;
        peer->stream.insists = true;
        peer->stream.overdraws = peer->sent || pl_stream_has_credit(&peer->stream);
    }
    if (peer->sent < parcel->arrived)
        pl_stream_write(&peer->stream, goes_down(&parcel->label), bytes_of(parcel), parcel->arrived,
                        1, &peer->sent);
    if (peer->sent < whole_size(parcel))
        return false;
    peer->sent = 0;
    return true;
}

void pl_parcel_send(struct pl_parcel *parcel, pl_rank rank)
{
    struct peer *peer = (struct peer *)pl_stream_to(&parcel->section->streams, rank, rank);
    if (!peer->outgoing.first && !is_lent(&parcel->label) && write_parcel(peer, parcel))
        return;
    struct shipment *shipment = pl_malloc(sizeof *shipment);
    shipment->parcel = parcel;
    parcel->references++;
    pl_queue_push(&peer->outgoing, &shipment->node);
    list_as_busy(parcel->section, peer);
}

static struct shipment *first_of(const struct pl_queue *shipments)
{
    return PL_ENTRY(shipments->first, struct shipment, node);
}

static void drop_first(struct pl_queue *shipments)
{
    struct shipment *shipment = first_of(shipments);
    pl_queue_pop(shipments);
    pl_parcel_drop(shipment->parcel);
    free(shipment);
}

/* Returns whether any parcel has gone completely. */
static bool ship(struct peer *peer)
{
    bool any = false;
    struct shipment *shipment;
    for (; (shipment = first_of(&peer->outgoing)) && write_parcel(peer, shipment->parcel);
         any = true) {
        shipment->end = peer->stream.sent;
        if (peer->stream.lends)
            pl_queue_push(&peer->lent, pl_queue_pop(&peer->outgoing));
        else
            drop_first(&peer->outgoing);
    }
    while ((shipment = first_of(&peer->lent)) &&
           pl_stream_is_credited(&peer->stream, shipment->end)) {
        drop_first(&peer->lent);
        any = true;
    }
    return any;
}

/* Going down. */

static void forward(struct pl_parcel *parcel)
{
    struct pl_tree_edges route;
    pl_section_route(parcel->section, parcel->label.shape, &route);
    if (pl_unlikely(parcel->label.wants_receipt))
        pl_receipts_expect(parcel, &route);
    for (uint32_t i = 0; i < route.child_count; i++)
        pl_parcel_send(parcel, route.children[i]);
    enum pl_parcel_kind kind = parcel->label.kind;
    for (int i = kind == PL_MEMBERS ? PL_OPEN_GRANTS : kind == PL_GRANT; i > 0; i--)
        pl_reductions_grant(parcel->section, &route);
}

/* The list of members has to be whole before it says where to forward it. */
static void begin_descent(struct pl_parcel *parcel)
{
    if (parcel->label.kind != PL_MEMBERS)
        forward(parcel);
}

static void end_descent(struct pl_parcel *parcel)
{
    struct pl_section *section = parcel->section;
    enum pl_parcel_kind kind = parcel->label.kind;
    section->next_number++;
    section->forgotten = kind == PL_FORGET;
    if (kind == PL_MEMBERS) {
        pl_section_learn_members(section, parcel);
        forward(parcel);
    }
    if (kind == PL_CLOSE || (kind == PL_MULTICAST && section->element_count))
        pl_section_deliver(parcel);
    else
        pl_parcel_drop(parcel);
}

void pl_parcel_submit(struct pl_parcel *parcel)
{
    struct pl_section *section = parcel->section;
    parcel->label.number = section->next_number;
    parcel->label.shape = (struct pl_tree_shape){section->radix, section->turn};
    begin_descent(parcel);
    end_descent(parcel);
}

/* Receiving. */

/* A parcel's first piece has the whole label. */
static bool take_piece(struct pl_stream *stream, uint32_t down, const char *data, size_t size)
{
    struct pl_section *section = (struct pl_section *)stream->set;
    struct peer *peer = (struct peer *)stream;
    bool is_first = !peer->incoming;
    if (is_first) {
        const struct pl_label *label = (const struct pl_label *)data;
        if (down && (label->number != section->next_number || pl_section_is_full(section))) {
            list_as_busy(section, peer);
            return false;
        }
        peer->incoming = pl_parcel_new(section, *label, NULL);
        peer->incoming->source = stream->job_rank;
        peer->incoming->arrived = 0;
    }

    struct pl_parcel *parcel = peer->incoming;
    memcpy(bytes_of(parcel) + parcel->arrived, data, size);
    parcel->arrived += size;
    if (is_first && down) {
        pl_parcel_hold(parcel);
        begin_descent(parcel);
    }
    if (parcel->arrived < whole_size(parcel)) {
        list_as_busy(section, peer);
        return true;
    }
    peer->incoming = NULL;
    stream->owes_credit = is_lent(&parcel->label);
    if (down)
        end_descent(parcel);
    else
        pl_reductions_add_part(section, parcel);
    return true;
}

bool pl_parcels_move(struct pl_section *section)
{
    bool moved = false;
    struct pl_queue peers = pl_queue_take(&section->busy_peers);
    for (struct peer *peer; (peer = PL_ENTRY(pl_queue_pop(&peers), struct peer, node));) {
        moved |= peer->stream.ready.first && pl_stream_read(&peer->stream);
        moved |= ship(peer);
        peer->listed = false;
        if (peer->outgoing.first || peer->lent.first || peer->incoming || peer->stream.ready.first)
            list_as_busy(section, peer);
    }
    return moved;
}

/* What does not fit the conduit waits in core's backlog, and so moves while the client computes. */
static struct pl_stream_type stream_type = {
    .when_full = PL_QUEUE, .stream_size = sizeof(struct peer), .take = take_piece};

void pl_parcels_start(pl_handler_id handler)
{
    stream_type.handler = handler;
}

void pl_parcels_open(struct pl_section *section, struct pl_actor *actor)
{
    pl_streams_open(&section->streams, &stream_type, actor);
}

/* Only empty parts of reductions can be left. */
void pl_parcels_close(struct pl_section *section)
{
    for (struct pl_node *node; (node = pl_queue_pop(&section->busy_peers));) {
        struct peer *peer = PL_ENTRY(node, struct peer, node);
        while (peer->outgoing.first)
            drop_first(&peer->outgoing);
        free(peer->incoming);
    }
    pl_streams_close(&section->streams);
}
