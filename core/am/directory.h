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

enum pl_memory { PL_HOST_MEMORY, PL_DEVICE_MEMORY, PL_REGISTERED_DEVICE_MEMORY };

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
 * GASNET_SEGMENT_EVERYTHING, that of a first endpoint is its whole address space. It also ends the
 * job if either endpoint has device memory. */
struct pl_target pl_resolve(gex_EP_Index_t initiator, gex_EP_Location_t owner, const void *address,
                            size_t size, const char *call);

/* The same for any memory. In a device segment, "local" is a device's address. */
struct pl_target pl_resolve_any_memory(gex_EP_Index_t initiator, gex_EP_Location_t owner,
                                       const void *address, size_t size, const char *call);

/* What is known of an endpoint's segment. Any thread may ask. */
struct pl_remote_segment pl_segment_at(gex_EP_Location_t owner);
enum pl_memory pl_memory_at(gex_EP_Location_t owner);

/* First endpoints never have device memory. */
PL_INLINE bool pl_involves_device(gex_EP_Index_t initiator, gex_EP_Location_t owner)
{
    return PL_HAS_DEVICES && pl_unlikely(initiator | owner.gex_ep_index) &&
           (pl_endpoints[initiator]->kind || pl_memory_at(owner));
}

/* The kind of this rank's endpoint, if the range lies in its device segment; or null. */
struct pli_memory_kind *pl_own_device_holding(gex_EP_Index_t endpoint, const void *address,
                                              size_t size);

/* Records what a remote endpoint has published. An empty segment withdraws an earlier one. */
void pl_segment_learn(gex_EP_Location_t owner, struct pl_remote_segment segment,
                      enum pl_memory memory);

/* For a handler, before it reads or writes where a message says: ends the job unless the range is
 * empty or lies inside a host segment that is bound here. "what" names the operation, as in "a
 * put". Under GASNET_SEGMENT_EVERYTHING it begins a guard instead, which the dispatcher ends. */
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
