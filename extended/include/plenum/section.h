/* Sections: multicast and reduction over any subset of a job. docs/sections.md explains them. */
#ifndef PLENUM_SECTION_H
#define PLENUM_SECTION_H

#include <gasnet_coll.h>

PLI_BEGIN_C

/* Has the same value on every rank. It is never 0, and never used again. */
typedef uint64_t plenum_section_t;

typedef struct {
    gex_Rank_t rank;
    uint32_t element; /* tells apart the members that one rank holds */
} plenum_member_t;

/* Callbacks run inside calls that poll, one at a time in a process, and outside handler context.
 * Their data is aligned to 16 bytes and valid until they return. */
typedef void (*plenum_multicast_fn_t)(plenum_section_t section, uint32_t element, const void *data,
                                      size_t size, void *cdata);
typedef void (*plenum_result_fn_t)(plenum_section_t section, uint64_t number, const void *data,
                                   size_t size, void *cdata);

#define PLENUM_SECTION_CALLBACKS 256
#define PLENUM_SECTION_MAX_RADIX 16

/* Every rank that holds members registers a callback before any multicast names its index. */
void plenum_section_register(unsigned int index, plenum_multicast_fn_t callback, void *cdata);

/* One rank calls this, and is then the creator. The members' ranks are those of tm. on_result may
 * be null if no member will contribute. */
plenum_section_t plenum_section_create(gex_TM_t tm, const plenum_member_t *members, size_t count,
                                       plenum_result_fn_t on_result, void *cdata);

/* For the creator. The data is free for reuse on return. Outside a callback, the call waits while
 * the members are too far behind. */
void plenum_section_multicast(plenum_section_t id, unsigned int index, const void *data,
                              size_t size);

/* For a member, once a multicast has reached it. Its first contribution goes to reduction 0, its
 * next to reduction 1, and so on. The arguments are those of gex_Coll_ReduceToOneNB, and the data
 * is free for reuse on return. Returns GASNET_OK, or GASNET_ERR_BAD_ARG if the section has not
 * reached this rank or has been destroyed. Outside a callback, it may wait while another thread
 * advances the section and the budget is spent. */
int plenum_section_contribute(plenum_section_t id, uint32_t element, const void *data,
                              gex_DT_t type, size_t element_size, size_t count, gex_OP_t op,
                              gex_Coll_ReduceFn_t function, void *cdata);

/* For the creator: moves to a tree in which other ranks forward, with this radix or, for 0, the
 * default. */
void plenum_section_rebuild(plenum_section_t id, unsigned int radix);

/* For the creator. The event is done when every multicast has reached every member, and every
 * reduction that all members had joined by then has reached on_result. */
gex_Event_t plenum_section_destroy(plenum_section_t id);

PLI_END_C

#endif
