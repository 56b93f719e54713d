/* The trees of teams, sections and clocks. They have two levels: members that are close form a
 * group, and the groups' leaders form a tree of their own, so that data enters each group once. */
#ifndef PL_TREE_H
#define PL_TREE_H

#include "util/base.h"

/* One level: a tree over the positions 0 to size - 1, numbered in preorder. Every subtree is thus a
 * range of positions, which keeps a reduction's operands in order and a gather's blocks together. A
 * radix of 1 makes a chain, and one of size or more a star.
 *
 * The children of a node are position + 1, position + 1 + span, and so on, up to end. */
struct pl_tree_node {
    uint32_t position;
    uint32_t parent; /* PL_NO_RANK at the root */
    uint32_t end;    /* of the subtree */
    uint32_t span;
};

static inline struct pl_tree_node pl_tree_node(uint32_t size, uint32_t radix, uint32_t position)
{
    if (radix == 1)
        return (struct pl_tree_node){position, position - 1, size, size};
    struct pl_tree_node node = {.parent = PL_NO_RANK, .end = size};
    for (;;) {
        node.span = (node.end - node.position - 1 + radix - 1) / radix;
        if (node.position == position)
            return node;
        node.parent = node.position;
        node.position += 1 + (position - node.position - 1) / node.span * node.span;
        node.end = PL_MIN(node.end, node.position + node.span);
    }
}

/* The members 0 to size - 1 in groups. A group's lowest member is its leader, and groups are
 * numbered in the order of their leaders. */
struct pl_hierarchy {
    uint32_t group_count;
    bool contiguous; /* each group is a range of members */
    struct pl_membership {
        uint32_t group, index;
    } * of;            /* by member */
    uint32_t *leaders; /* by group */
    uint32_t *members; /* group after group, each ascending */
    uint32_t *starts;  /* of each group in "members", and then the size */
};

/* Members with equal keys, which are below key_count, form a group. */
void pl_hierarchy_open(struct pl_hierarchy *hierarchy, const uint32_t *keys, uint32_t size,
                       uint32_t key_count);
void pl_hierarchy_close(struct pl_hierarchy *hierarchy);

static inline uint32_t pl_group_size(const struct pl_hierarchy *hierarchy, uint32_t group)
{
    return hierarchy->starts[group + 1] - hierarchy->starts[group];
}

static inline const uint32_t *pl_group_members(const struct pl_hierarchy *hierarchy, uint32_t group)
{
    return hierarchy->members + hierarchy->starts[group];
}

enum { PL_MAX_RADIX = 16 };

/* Names one tree over both levels. Its root is in group 0. */
struct pl_tree_shape {
    uint32_t radix;
    uint32_t turn; /* rotates each group's members, and the other groups, so that others forward */
};

/* One member's neighbours in such a tree. Children in other groups come first. */
struct pl_tree_edges {
    uint32_t parent; /* PL_NO_RANK at the root */
    uint32_t child_count;
    uint32_t children[2 * PL_MAX_RADIX];
};

uint32_t pl_tree_root(const struct pl_hierarchy *hierarchy, struct pl_tree_shape shape);
void pl_tree_edges_of(const struct pl_hierarchy *hierarchy, struct pl_tree_shape shape,
                      uint32_t member, struct pl_tree_edges *route);

#endif
