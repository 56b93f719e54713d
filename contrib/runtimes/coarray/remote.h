/* Assignment between sections of any images' memory, for gfortran 12 to 14. */
#ifndef CAF_REMOTE_H
#define CAF_REMOTE_H

#include "job.h"
#include "section.h"

/* A section, at the addresses that its owner sees. */
struct caf_remote {
    gex_Rank_t owner;
    bool is_array; /* and so not to be spread, even if it has one element */
    struct caf_section section;
};

/* Where this process can load and store a rank's bytes, or null. */
static inline char *caf_mapped(gex_Rank_t rank, char *address)
{
    const struct caf_window *window = &caf_job.windows[rank];
    size_t offset = (uintptr_t)address - (uintptr_t)window->owners;
    return offset < caf_job.segment_size && window->mapped ? window->mapped + offset
           : rank == caf_job.rank                          ? address
                                                           : NULL;
}

/* Any bytes of a rank. */
void caf_read(gex_Rank_t rank, void *to, char *from, size_t size);

/* They may overlap. It uses both up. */
void caf_assign(struct caf_remote *to, struct caf_remote *from, const struct caf_status *status);

static inline void caf_describe_own(struct caf_remote *own, const struct caf_descriptor *descriptor,
                                    int kind)
{
    own->owner = caf_job.rank;
    own->is_array = descriptor->rank;
    caf_section_describe(&own->section, descriptor, kind);
}

/* The common case of a number that needs no conversion. Returns false for other sizes. */
static inline bool caf_copy_number(void *to, const void *from, size_t size)
{
    if (size == 8)
        memmove(to, from, 8);
    else if (size == 4)
        memmove(to, from, 4);
    else
        return false;
    return true;
}

#endif
