/* Reductions up a section's trees. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "section/section.h"

/* All zero until something is known of it. */
struct pl_reduction {
    struct pl_parcel *mine; /* what this rank's members have contributed, combined */
    uint32_t contributions, part_count;
    struct pl_node *parts; /* the children's, by rank, so that rounding does not depend on timing */
};

static PL_COLD void grow_ring(struct pl_section *section)
{
    uint64_t first = section->next_reduction;
    size_t old_room = section->reduction_room;
    size_t room = PL_MAX(2 * old_room, PL_OPEN_GRANTS * PL_GRANT_BLOCK);
    struct pl_reduction *ring = pl_calloc(room, sizeof *ring);
    for (uint64_t moved = first; moved < first + old_room; moved++)
        ring[moved & (room - 1)] = section->reductions[moved & (old_room - 1)];
    free(section->reductions);
    section->reductions = ring;
    section->reduction_room = room;
}

PL_INLINE struct pl_reduction *reduction_at(struct pl_section *section, uint64_t number)
{
    if (pl_unlikely(number - section->next_reduction >= section->reduction_room))
        grow_ring(section);
    return &section->reductions[number & (section->reduction_room - 1)];
}

void pl_reductions_add_part(struct pl_section *section, struct pl_parcel *part)
{
    struct pl_reduction *reduction = reduction_at(section, part->label.number);
    struct pl_node **at = &reduction->parts;
    while (*at && pl_parcel_of(*at)->source < part->source)
        at = &(*at)->next;
    part->mail.node.next = *at;
    *at = &part->mail.node;
    reduction->part_count++;
}

static void clear(struct pl_reduction *reduction)
{
    free(reduction->mine);
    for (struct pl_node *node = reduction->parts, *next; node; node = next) {
        next = node->next;
        free(pl_parcel_of(node));
    }
    *reduction = (struct pl_reduction){0};
}

static void combine(struct pl_parcel *mine, const struct pl_parcel *other)
{
    const struct pl_label *label = &other->label;
    if (label->size != mine->label.size || label->detail != mine->label.detail)
        pl_fatal("plenum_section_contribute: reduction %" PRIu64 " has %" PRIu64 " bytes from a "
                 "member here, and %" PRIu64 " from one on rank %u%s. All members must give one "
                 "reduction the same type, sizes and operation.",
                 label->number, mine->label.size, label->size, other->source,
                 label->size == mine->label.size ? " with another type or operation" : "");
    pl_combine(&mine->op, mine->data, other->data, mine->data, label->size);
}

/* Takes what this rank's subtree has to say, and leaves the reduction empty. */
static struct pl_parcel *conclude(struct pl_section *section, struct pl_reduction *reduction)
{
    bool all = reduction->contributions == section->element_count, some = reduction->contributions;
    for (const struct pl_node *node = reduction->parts; node; node = node->next) {
        all &= pl_parcel_of(node)->label.kind == PL_FROM_ALL;
        some |= pl_parcel_of(node)->label.kind != PL_FROM_NONE;
    }

    struct pl_parcel *result;
    if (!all) {
        struct pl_label label = {.number = section->next_reduction,
                                 .kind = some ? PL_FROM_SOME : PL_FROM_NONE};
        result = pl_parcel_new(section, label, NULL);
    } else if (reduction->mine) {
        result = reduction->mine;
        reduction->mine = NULL;
        for (const struct pl_node *node = reduction->parts; node; node = node->next)
            combine(result, pl_parcel_of(node));
    } else { /* a creator without members, which has one child */
        result = pl_parcel_of(reduction->parts);
        reduction->parts = NULL;
    }
    clear(reduction);
    return result;
}

static int compare_elements(const void *key, const void *entry)
{
    uint32_t left = *(const uint32_t *)key, right = ((const struct pl_element *)entry)->element;
    return (left > right) - (left < right);
}

static void add_contribution(struct pl_section *section, struct pl_parcel *parcel)
{
    struct pl_element *member = bsearch(&parcel->element, section->elements, section->element_count,
                                        sizeof *member, compare_elements);
    if (!member)
        pl_fatal("plenum_section_contribute: element %u of this rank is not in the section. Pass "
                 "the element that the multicast's callback was given.",
                 parcel->element);
    parcel->label.number = member->contributions++;
    struct pl_reduction *reduction = reduction_at(section, parcel->label.number);
    if (reduction->contributions++) {
        combine(reduction->mine, parcel);
        free(parcel);
    } else {
        reduction->mine = parcel;
    }
}

PL_INLINE bool next_is_ready(struct pl_section *section)
{
    uint64_t number = section->next_reduction;
    if (number == section->granted || section->drained)
        return false;
    const struct pl_reduction *reduction = reduction_at(section, number);
    return (reduction->contributions == section->element_count || section->closed) &&
           reduction->part_count ==
               section->grants[number / PL_GRANT_BLOCK % PL_OPEN_GRANTS].child_count;
}

bool pl_reductions_advance(struct pl_section *section)
{
    if (!section->contributions.first && !next_is_ready(section))
        return false;
    /* A client's operator may take any time, so it runs in a poll's hook and never in a handler. */
    if (section->calls_client && section->streams.actor->in_handler) {
        pl_actor_await_poll(section->streams.actor);
        return false;
    }
    for (struct pl_node *node; (node = pl_queue_pop(&section->contributions));)
        add_contribution(section, pl_parcel_of(node));

    for (; next_is_ready(section); section->next_reduction++) {
        uint64_t number = section->next_reduction;
        pl_rank parent = section->grants[number / PL_GRANT_BLOCK % PL_OPEN_GRANTS].parent;
        struct pl_parcel *result = conclude(section, reduction_at(section, number));
        if (parent != PL_NO_RANK) {
            pl_parcel_send(result, parent);
            pl_parcel_drop(result);
        } else {
            section->drained = result->label.kind == PL_FROM_NONE;
            pl_section_deliver(result);
        }
    }
    return true;
}

void pl_reductions_grant(struct pl_section *section, const struct pl_tree_edges *route)
{
    uint64_t grant = section->granted / PL_GRANT_BLOCK % PL_OPEN_GRANTS;
    section->grants[grant].parent = route->parent;
    section->grants[grant].child_count = route->child_count;
    section->granted += PL_GRANT_BLOCK;
}

void pl_reductions_free(struct pl_section *section)
{
    for (size_t i = 0; i < section->reduction_room; i++)
        clear(&section->reductions[i]);
    free(section->reductions);
}

static void open_contribution(void *state, struct pl_mail *mail)
{
    struct pl_section *section = state;
    section->calls_client |= pl_calls_client(&pl_parcel_of(&mail->node)->op);
    pl_queue_push(&section->contributions, &mail->node);
}

static void open_late_contribution(void *state, struct pl_mail *mail)
{
    struct pl_section *section = state;
    size_t cost = pl_parcel_cost(pl_parcel_of(&mail->node));
    size_t before = atomic_fetch_sub(&section->mailed, cost);
    pl_count_arrivals(before, before - cost);
    open_contribution(state, mail);
}

static void describe_mail(void *unused, char *text, size_t size)
{
    (void)unused;
    snprintf(text, size, "another thread, which is combining the section's contributions");
}

/* For a section that another thread is running: with its lock, which it releases meanwhile. Returns
 * as pl_section_find does. It waits only for the mail that is ahead of it. */
static PL_NOINLINE struct pl_actor *await_mailbox(struct pl_actor *actor, const char *call)
{
    struct pl_wait wait = {.call = call, .stalled = describe_mail, .unannounced = true};
    const struct pl_section *section = actor->state;
    plenum_section_t id = section->id;
    uint64_t ahead = section->ever_mailed;
    while (section->mailed >= PL_GRAIN && section->ever_mailed - section->mailed < ahead &&
           pl_budget_is_spent(PL_WAITING_ARRIVALS)) {
        pl_actor_unlock(actor);
        pl_wait_step(&wait);
        if (!(actor = pl_section_find(id)))
            break;
        section = actor->state;
    }
    return actor;
}

/* With the lock, which it releases. */
static void post_contribution(struct pl_actor *actor, struct pl_parcel *parcel)
{
    struct pl_section *section = parcel->section = actor->state;
    parcel->mail.open = open_contribution;
    if (pl_unlikely(!pl_actor_is_at_rest(actor))) {
        size_t cost = pl_parcel_cost(parcel), before = atomic_fetch_add(&section->mailed, cost);
        pl_count_arrivals(before, before + cost);
        section->ever_mailed += cost;
        parcel->mail.open = open_late_contribution;
    }
    pl_actor_post(actor, &parcel->mail, false);
}

int plenum_section_contribute(plenum_section_t id, uint32_t element, const void *data,
                              gex_DT_t type, size_t element_size, size_t count, gex_OP_t opcode,
                              gex_Coll_ReduceFn_t function, void *cdata)
{
    pl_check_may_block(__func__);
    pl_choose_worker();
    struct pl_operator op;
    pl_operator_set(&op, type, element_size, opcode, function, cdata, __func__);
    if (op.in_rank_order)
        pl_fatal("%s: a section's members have no order, so GEX_OP_USER_NC cannot work. Use "
                 "GEX_OP_USER with a commutative function.",
                 __func__);
    if (!data)
        pl_fatal("%s: the data is null.", __func__);
    struct pl_label label = {.size = pl_operand_size(&op, count, __func__),
                             .detail = (uint32_t)(element_size << 8) | __builtin_ctz(type) << 5 |
                                       __builtin_ctz(opcode),
                             .kind = PL_FROM_ALL};
    struct pl_parcel *parcel = pl_parcel_new(NULL, label, data);
    parcel->op = op;
    parcel->element = element;

    struct pl_actor *actor = pl_section_find(id);
    if (actor && pl_unlikely(!pl_actor_is_at_rest(actor)) && !pl_in_callback())
        actor = await_mailbox(actor, __func__);
    if (actor) {
        if (((const struct pl_section *)actor->state)->takes_contributions) {
            post_contribution(actor, parcel);
            return GASNET_OK;
        }
        pl_actor_unlock(actor);
    }
    free(parcel);
    return pl_error(GASNET_ERR_BAD_ARG,
                    "%s: section %#" PRIx64 " has been destroyed, or has not reached this rank. "
                    "Contribute only after a multicast has arrived.",
                    __func__, id);
}
