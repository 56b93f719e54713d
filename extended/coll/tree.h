/* A tree over the positions 0 to size - 1, numbered in preorder. Every subtree is thus a range of
 * positions, which keeps a reduction's operands in order and a gather's blocks together. A radix
 * of 1 makes a chain, and one of size or more a star. */
#ifndef PL_TREE_H
#define PL_TREE_H

#include "util/base.h"

/* The children of a node are position + 1, position + 1 + span, and so on, up to end. */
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

#endif
