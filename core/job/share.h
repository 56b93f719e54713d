/* Memory that the ranks of a neighbourhood share, and how much of it there can be. */
#ifndef PL_SHARE_H
#define PL_SHARE_H

#include "util/base.h"

/* Collective over the neighbourhood, with one size. Every member gets a mapping of the same zeroed
 * memory at a multiple of pl_page_size(), whose untouched pages cost nothing. It serves no
 * messages, so after start-up the caller must know that all members are on their way. A failure
 * ends the job; "purpose" completes the message's "cannot allocate N bytes for ...". */
void *pl_share(size_t size, const char *purpose);

/* The same with a part of this size for each member, in their order. A part lies in its member's
 * NUMA node, if nobody touches it before that member has returned. */
void *pl_share_parts(size_t size_of_each, const char *purpose);

/* The largest segment that this rank can attach while the host's other ranks do the same: a
 * multiple of pl_page_size(), fixed when the job starts. Says where the limit comes from. */
size_t pl_share_max_segment(const char **source);

/* The same for the sum of a host's segments, which one rank may use unevenly. */
size_t pl_share_max_host_total(const char **source);

/* Whether register_memory gets the attached segment. It does only under GASNET_SEGMENT_FAST. */
extern bool pl_attaching_pins;

/* For a conduit's open: lowers both to what it can register for each rank. The source is kept. */
void pl_share_limit_segment(size_t size, const char *source);

#endif
