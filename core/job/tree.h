/* Connects the hosts' supervisors. Host i hangs below host (i - 1) / PL_TREE_WIDTH.
 *
 * The launcher has carried only the root's port. So every host calls the root first, giving its own
 * port, and the root either keeps it or sends it on. All ports close once the tree stands. */
#ifndef PL_TREE_H
#define PL_TREE_H

#include "job/layout.h"
#include "job/note.h"

enum { PL_TREE_WIDTH = 16 };

struct pl_tree {
    pl_rank index;
    size_t below;
    struct pl_branch {
        int fd; /* -1 after a failure */
        pl_rank rank;
        char host[PL_HOST_NAME_SIZE];
    } branches[PL_TREE_WIDTH + 1]; /* those below, then the one above */
    uint64_t patience;             /* for a neighbour to turn up; 0 for no limit */
    char failure[PL_NOTE_MAX_TEXT];
};

/* For the first rank of each place. */
void pl_tree_connect(struct pl_tree *tree, const struct pl_layout *layout);

#endif
