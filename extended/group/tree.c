#include "group/tree.h"

#include <stdlib.h>

#include "core.h"

void pl_hierarchy_open(struct pl_hierarchy *hierarchy, const uint32_t *keys, uint32_t size,
                       uint32_t key_count)
{
    struct pl_membership *next = pl_calloc(key_count, sizeof *next); /* by key */
    struct pl_membership *of = pl_calloc(size + 1, sizeof *of);
    uint32_t count = 0;
    bool contiguous = true;
    for (uint32_t member = 0; member < size; member++) {
        if (!next[keys[member]].index)
            next[keys[member]].group = count++;
        of[member] = next[keys[member]];
        next[keys[member]].index++;
        contiguous &= of[member].group == count - 1;
    }

    uint32_t *starts = pl_calloc(count + 1, sizeof *starts);
    uint32_t *leaders = pl_calloc(count + 1, sizeof *leaders);
    uint32_t *members = pl_calloc(size + 1, sizeof *members);
    for (uint32_t member = 0; member < size; member++) {
        uint32_t group = of[member].group;
        if (!of[member].index) {
            leaders[group] = member;
            starts[group + 1] = starts[group] + next[keys[member]].index;
        }
        members[starts[group] + of[member].index] = member;
    }
    free(next);
    *hierarchy = (struct pl_hierarchy){count, contiguous, of, leaders, members, starts};
}

void pl_hierarchy_close(struct pl_hierarchy *hierarchy)
{
    free(hierarchy->of);
    free(hierarchy->leaders);
    free(hierarchy->members);
    free(hierarchy->starts);
}

static uint32_t rotate(uint32_t index, uint32_t size, uint32_t turn)
{
    return (index + turn % size) % size;
}

static uint32_t rotate_back(uint32_t index, uint32_t size, uint32_t turn)
{
    return rotate(index, size, size - turn % size);
}

static uint32_t member_at(const struct pl_hierarchy *hierarchy, uint32_t turn, uint32_t group,
                          uint32_t position)
{
    return pl_group_members(hierarchy,
                            group)[rotate(position, pl_group_size(hierarchy, group), turn)];
}

/* The member through which data enters the group at that position. Group 0 does not rotate. */
static uint32_t entry_at(const struct pl_hierarchy *hierarchy, uint32_t turn, uint32_t position)
{
    uint32_t group = position ? 1 + rotate(position - 1, hierarchy->group_count - 1, turn) : 0;
    return member_at(hierarchy, turn, group, 0);
}

uint32_t pl_tree_root(const struct pl_hierarchy *hierarchy, struct pl_tree_shape shape)
{
    return entry_at(hierarchy, shape.turn, 0);
}

void pl_tree_edges_of(const struct pl_hierarchy *hierarchy, struct pl_tree_shape shape,
                      uint32_t member, struct pl_tree_edges *route)
{
    uint32_t group = hierarchy->of[member].group, groups = hierarchy->group_count;
    uint32_t size = pl_group_size(hierarchy, group), turn = shape.turn;
    struct pl_tree_node inner =
        pl_tree_node(size, shape.radix, rotate_back(hierarchy->of[member].index, size, turn));
    route->child_count = 0;
    if (inner.position) {
        route->parent = member_at(hierarchy, turn, group, inner.parent);
    } else {
        uint32_t position = group ? 1 + rotate_back(group - 1, groups - 1, turn) : 0;
        struct pl_tree_node outer = pl_tree_node(groups, shape.radix, position);
        route->parent = position ? entry_at(hierarchy, turn, outer.parent) : PL_NO_RANK;
        for (uint32_t child = position + 1; child < outer.end; child += outer.span)
            route->children[route->child_count++] = entry_at(hierarchy, turn, child);
    }
    for (uint32_t child = inner.position + 1; child < inner.end; child += inner.span)
        route->children[route->child_count++] = member_at(hierarchy, turn, group, child);
}
