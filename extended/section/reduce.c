/* Reductions up a section's trees. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "section/section.h"

/* All zero until something is known of it. */
struct pl_reduction {
    struct pl_operator op;
    struct pl_parcel *mine; /* what this rank's members have contributed, combined */
    uint32_t contributions;
    struct pl_parcel *parts; /* the children's, by rank */
};

static struct pl_reduction *reduction_at(struct pl_section *section, uint64_t number)
{
    uint64_t first = section->next_reduction;
    size_t old_room = section->reduction_room;
    if (number - first >= old_room) {
        size_t room = PL_MAX(2 * old_room, PL_OPEN_GRANTS * PL_GRANT_BLOCK);
        struct pl_reduction *ring = pl_calloc(room, sizeof *ring);
        for (uint64_t moved = first; moved < first + old_room; moved++)
            ring[moved & (room - 1)] = section->reductions[moved & (old_room - 1)];
        free(section->reductions);
        section->reductions = ring;
        section->reduction_room = room;
    }
    return &section->reductions[number & (section->reduction_room - 1)];
}

struct pl_parcel **pl_reduction_parts(struct pl_section *section, uint64_t number)
{
    return &reduction_at(section, number)->parts;
}

static void combine(struct pl_reduction *reduction, const struct pl_label *label, const char *data,
                    pl_rank source)
{
    struct pl_parcel *mine = reduction->mine;
    if (label->size != mine->label.size || label->detail != mine->label.detail)
        pl_fatal("plenum_section_contribute: reduction %" PRIu64 " has %" PRIu64 " bytes from a "
                 "member here, and %" PRIu64 " from one on rank %u%s. All members must give one "
                 "reduction the same type, sizes and operation.",
                 label->number, mine->label.size, label->size, source,
                 label->size == mine->label.size ? " with another type or operation" : "");
    pl_combine(&reduction->op, mine->data, data, mine->data, label->size);
}

static bool is_ready(const struct pl_section *section, const struct pl_reduction *reduction,
                     uint32_t child_count)
{
    if (reduction->contributions < section->element_count && !section->closed)
        return false;
    for (const struct pl_parcel *part = reduction->parts; part; part = part->next)
        child_count -= part->arrived == part->label.size;
    return child_count == 0;
}

/* Takes what this rank's subtree has to say, and leaves the reduction empty. */
static struct pl_parcel *conclude(struct pl_section *section, struct pl_reduction *reduction)
{
    bool all = reduction->contributions == section->element_count, some = reduction->contributions;
    for (const struct pl_parcel *part = reduction->parts; part; part = part->next) {
        all &= part->label.kind == PL_FROM_ALL;
        some |= part->label.kind != PL_FROM_NONE;
    }

    struct pl_parcel *result = reduction->parts; /* a creator without members has just one */
    if (!all) {
        free(reduction->mine);
        pl_parcels_free(reduction->parts);
        result = pl_parcel_new((struct pl_label){.section = section->id,
                                                 .number = section->next_reduction,
                                                 .kind = some ? PL_FROM_SOME : PL_FROM_NONE},
                               NULL);
    } else if (reduction->mine) {
        for (const struct pl_parcel *part = reduction->parts; part; part = part->next)
            combine(reduction, &part->label, part->data, part->source);
        pl_parcels_free(reduction->parts);
        result = reduction->mine;
    }
    *reduction = (struct pl_reduction){0};
    return result;
}

void pl_reductions_advance(struct pl_section *section)
{
    for (; section->next_reduction < section->granted && !section->drained;
         section->next_reduction++) {
        uint64_t number = section->next_reduction, grant = number / PL_GRANT_BLOCK % PL_OPEN_GRANTS;
        struct pl_reduction *reduction = reduction_at(section, number);
        if (!is_ready(section, reduction, section->grants[grant].child_count))
            return;

        struct pl_parcel *result = conclude(section, reduction);
        if (section->grants[grant].parent != PL_NO_RANK) {
            pl_parcel_send(result, section->grants[grant].parent);
            free(result);
        } else {
            section->drained = result->label.kind == PL_FROM_NONE;
            result->section = section;
            pl_section_deliver(result);
        }
    }
}

void pl_reductions_grant(struct pl_section *section, const struct pl_route *route)
{
    uint64_t grant = section->granted / PL_GRANT_BLOCK % PL_OPEN_GRANTS;
    section->grants[grant].parent = route->parent;
    section->grants[grant].child_count = route->child_count;
    section->granted += PL_GRANT_BLOCK;
    pl_reductions_advance(section);
}

void pl_reductions_free(struct pl_section *section)
{
    for (size_t i = 0; i < section->reduction_room; i++) {
        free(section->reductions[i].mine);
        pl_parcels_free(section->reductions[i].parts);
    }
    free(section->reductions);
}

static int compare_elements(const void *key, const void *entry)
{
    uint32_t left = *(const uint32_t *)key, right = ((const struct pl_element *)entry)->element;
    return (left > right) - (left < right);
}

static void contribute(struct pl_section *section, uint32_t element, struct pl_label label,
                       const struct pl_operator *op, const void *data)
{
    struct pl_element *member = bsearch(&element, section->elements, section->element_count,
                                        sizeof *member, compare_elements);
    if (!member)
        pl_fatal("plenum_section_contribute: element %u of this rank is not in the section. Pass "
                 "the element that the multicast's callback was given.",
                 element);
    label.number = member->contributions++;
    struct pl_reduction *reduction = reduction_at(section, label.number);
    if (reduction->contributions++) {
        combine(reduction, &label, data, pl_job.rank);
    } else {
        reduction->op = *op;
        reduction->mine = pl_parcel_new(label, data);
    }
    pl_reductions_advance(section);
}

int plenum_section_contribute(plenum_section_t id, uint32_t element, const void *data,
                              gex_DT_t type, size_t element_size, size_t count, gex_OP_t opcode,
                              gex_Coll_ReduceFn_t function, void *cdata)
{
    pl_check_may_block(__func__);
    struct pl_operator op;
    pl_operator_set(&op, type, element_size, opcode, function, cdata, __func__);
    if (op.in_rank_order)
        pl_fatal("%s: a section's members have no order, so GEX_OP_USER_NC cannot work. Use "
                 "GEX_OP_USER with a commutative function.",
                 __func__);
    if (!data)
        pl_fatal("%s: the data is null.", __func__);
    struct pl_label label = {.section = id,
                             .size = pl_operand_size(&op, count, __func__),
                             .detail = (uint32_t)(element_size << 8) | __builtin_ctz(type) << 5 |
                                       __builtin_ctz(opcode),
                             .kind = PL_FROM_ALL};

    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    pl_self.restricted++; /* for the user's function */
    struct pl_section *section = pl_section_find(id);
    bool open = section && section->elements && !section->closed;
    if (open)
        contribute(section, element, label, &op, data);
    pl_self.restricted--;
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
    return open ? GASNET_OK
                : pl_error(GASNET_ERR_BAD_ARG,
                           "%s: section %#" PRIx64 " has been destroyed, or has not reached this "
                           "rank. Contribute only after a multicast has arrived.",
                           __func__, id);
}
