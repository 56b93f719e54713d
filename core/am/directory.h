/* Where every endpoint's segment is, and the checks that an address lies inside one. */
#ifndef PL_DIRECTORY_H
#define PL_DIRECTORY_H

#include "am/objects.h"

/* A published segment, in its owner's address space. */
struct pl_remote_segment {
    uintptr_t base;
    size_t size; /* 0 if there is none */
    uint64_t key;
};

/* Where a range of a segment is. */
struct pl_target {
    pl_rank peer;
    gex_EP_Index_t initiator; /* this rank's endpoint in the operation */
    bool one_sided;           /* the network can reach it with the key; local is then null */
    bool crosses;             /* a copy between processes can; local is then null */
    char *local;              /* its address in this process, or null */
    uint64_t key;
    uintptr_t base; /* of the segment */
};

/* Ends the job unless the range, which is not empty, lies inside the owner's segment. Under
 * GASNET_SEGMENT_EVERYTHING, that of a first endpoint is its whole address space. */
struct pl_target pl_resolve(gex_EP_Index_t initiator, gex_EP_Location_t owner, const void *address,
                            size_t size, const char *call);

/* What is known of an endpoint's segment. Any thread may ask. */
struct pl_remote_segment pl_segment_at(gex_EP_Location_t owner);

/* Records what a remote endpoint has published. An empty segment withdraws an earlier one. */
void pl_segment_learn(gex_EP_Location_t owner, struct pl_remote_segment segment);

/* For a handler, before it reads or writes where a message says: ends the job unless the range is
 * empty or lies inside a segment that is bound here. "what" names the operation, as in "a put".
 * Under GASNET_SEGMENT_EVERYTHING it begins a guard instead, which the dispatcher ends. */
void pl_check_own_range(pl_rank source, const void *address, size_t size, const char *what);

/* The rest is for core. */

/* By job rank: what gex_Segment_Attach made, which a host holds once; and where that is in this
 * process, if anywhere. */
extern const struct pl_remote_segment *_Atomic pl_attached;
extern char **pl_mapped;

/* Under GASNET_SEGMENT_EVERYTHING this rank's address space, whose key alone is in pl_attached.
 * Otherwise what it has attached. Either all ranks register theirs, or none does. */
extern struct pli_segment pl_first_segment;
extern bool pl_first_segments_unregistered;

void pl_directory_start(void);

/* The network's own puts and gets may be used. */
extern bool pl_one_sided;
/* As in struct pl_conduit_limits. */
extern size_t pl_min_transfer;

/* Binds the segment to the endpoint, or with null unbinds what it has. */
void pl_bind_segment(struct pli_endpoint *endpoint, struct pli_segment *segment);

/* A segment that holds the whole range, and that outlives an operation of that endpoint: its own,
 * or the attached one. Or null. */
const struct pli_segment *pl_own_segment_holding(gex_EP_Index_t initiator, const void *address,
                                                 size_t size);

#endif
