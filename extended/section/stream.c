/* Parcels, and the stream of them that flows down a section's trees.
 *
 * Pieces are forwarded as they arrive, through core's backlog, so a rank never waits for a child.
 * What bounds that memory is the creator's window: now and then a parcel asks for a receipt, which
 * returns up its tree once every rank has delivered it. */
#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "extended.h"
#include "section/section.h"

static pl_handler_id section_id, section_receipt_id;

enum {
    PIECE = 32 * 1024,
    WINDOW = 2 * 1024 * 1024,
    RECEIPT_INTERVAL = WINDOW / 8,
    PARCEL_COST = 1024,
};

struct piece_head {
    struct pl_label label;
    uint64_t offset;
};

struct receipt {
    plenum_section_t section;
    uint64_t number;
};

struct pl_parcel *pl_parcel_new(struct pl_label label, const void *data)
{
    struct pl_parcel *parcel = pl_malloc(sizeof *parcel + label.size);
    *parcel = (struct pl_parcel){.label = label, .source = pl_job.rank};
    if (data)
        memcpy(parcel->data, data, parcel->arrived = label.size);
    return parcel;
}

void pl_parcels_append(struct pl_parcels *parcels, struct pl_parcel *parcel)
{
    parcel->next = NULL;
    *(parcels->first ? &parcels->last->next : &parcels->first) = parcel;
    parcels->last = parcel;
}

void pl_parcels_free(struct pl_parcel *first)
{
    for (struct pl_parcel *next; first; first = next) {
        next = first->next;
        free(first);
    }
}

void pl_parcel_send(const struct pl_parcel *parcel, pl_rank peer)
{
    struct piece_head head = {parcel->label, parcel->forwarded};
    struct pl_message message = {.handler = section_id,
                                 .head = &head,
                                 .head_size = sizeof head,
                                 .borrowed = parcel->label.wants_receipt};
    do {
        message.data = parcel->data + head.offset;
        message.size = PL_MIN(PIECE, parcel->arrived - head.offset);
        message.more = head.offset + message.size < parcel->arrived;
        pl_am_request(peer, &message, PL_QUEUE);
        head.offset += message.size;
    } while (message.more);
}

/* At the creator: whether the window has room for the parcel, which is then counted. */
static bool admit(struct pl_section *section, struct pl_parcel *parcel)
{
    if (section->cost_sent - section->cost_settled >= WINDOW)
        return false;
    parcel->cost_so_far = section->cost_sent += parcel->label.size + PARCEL_COST;
    if (section->cost_sent - section->cost_asked >= RECEIPT_INTERVAL &&
        parcel->label.kind != PL_FORGET) {
        parcel->label.wants_receipt = true;
        section->cost_asked = section->cost_sent;
    }
    return true;
}

static void advance(struct pl_section *section)
{
    bool is_creator = pl_creator_of(section->id) == pl_job.rank;
    for (struct pl_parcel *parcel; (parcel = section->waiting.first);) {
        enum pl_parcel_kind kind = parcel->label.kind;
        bool whole = parcel->arrived == parcel->label.size;
        if (parcel->label.number != section->next_number ||
            (!whole && (kind == PL_MEMBERS || parcel->forwarded == parcel->arrived)) ||
            (is_creator && !admit(section, parcel)))
            return;
        if (kind == PL_MEMBERS)
            pl_section_learn_members(section, parcel);

        struct pl_route route;
        pl_find_route(&section->roster, parcel->label.shape, &route);
        for (uint32_t i = 0; i < route.child_count; i++)
            pl_parcel_send(parcel, route.children[i]);
        parcel->forwarded = parcel->arrived;
        if (!whole)
            return;

        section->waiting.first = parcel->next;
        section->next_number++;
        parcel->section = section;
        if (parcel->label.wants_receipt) {
            parcel->unsettled = route.child_count + 1;
            parcel->next_unsettled = section->unsettled;
            section->unsettled = parcel;
        }
        pl_section_deliver(parcel);
        for (int i = kind == PL_MEMBERS ? PL_OPEN_GRANTS : kind == PL_GRANT; i > 0; i--)
            pl_reductions_grant(section, &route);
    }
}

void pl_stream_submit(struct pl_section *section, struct pl_parcel *parcel)
{
    parcel->label.section = section->id;
    parcel->label.number = section->submitted++;
    parcel->label.shape = section->shape;
    pl_parcels_append(&section->waiting, parcel);
    advance(section);
}

/* Counts a child's receipt, or this rank's own delivery. */
static void settle(struct pl_section *section, uint64_t number)
{
    struct pl_parcel **link = &section->unsettled;
    while ((*link)->label.number != number)
        link = &(*link)->next_unsettled;
    struct pl_parcel *parcel = *link;
    if (--parcel->unsettled)
        return;
    *link = parcel->next_unsettled;

    if (parcel->source == pl_job.rank) {
        section->cost_settled = PL_MAX(section->cost_settled, parcel->cost_so_far);
        advance(section);
    } else {
        struct receipt receipt = {section->id, number};
        pl_am_reply(parcel->source, &(struct pl_message){.handler = section_receipt_id,
                                                         .head = &receipt,
                                                         .head_size = sizeof receipt});
    }
    free(parcel);
}

void pl_stream_delivered(struct pl_parcel *parcel)
{
    if (parcel->label.wants_receipt)
        settle(parcel->section, parcel->label.number);
    else
        free(parcel);
}

static void on_receipt(struct pli_token *token)
{
    const struct receipt *receipt = token->head;
    struct pl_section *section = pl_section_find(receipt->section);
    if (section)
        settle(section, receipt->number);
}

static bool comes_before(const struct pl_parcel *parcel, uint64_t number, pl_rank source)
{
    return parcel->label.number != number ? parcel->label.number < number : parcel->source < source;
}

/* Adds the piece to its parcel in a sorted list. */
static void assemble(struct pl_parcel **link, const struct pli_token *token)
{
    const struct piece_head *head = token->head;
    while (*link && comes_before(*link, head->label.number, token->source))
        link = &(*link)->next;
    struct pl_parcel *parcel = *link;
    if (!parcel || !head->offset) {
        parcel = pl_parcel_new(head->label, NULL);
        parcel->source = token->source;
        parcel->next = *link;
        *link = parcel;
    }
    if (token->size)
        memcpy(parcel->data + parcel->arrived, token->data, token->size);
    parcel->arrived += token->size;
}

static void on_piece(struct pli_token *token)
{
    const struct pl_label *label = token->head;
    struct pl_section *section = pl_section_find(label->section);
    if (label->kind < PL_FROM_ALL) {
        /* A parcel on a newer tree may overtake the list of members. */
        section = section ? section : pl_section_add(label->section);
        assemble(&section->waiting.first, token);
        advance(section);
    } else if (section) { /* closed ranks send empty parts until they forget the section */
        assemble(pl_reduction_parts(section, label->number), token);
        pl_reductions_advance(section);
    }
}

void pl_sections_start(void)
{
    section_id = pl_am_register(on_piece, PL_SERIAL);
    section_receipt_id = pl_am_register(on_receipt, PL_SERIAL);
}
