/* Coarrays: what gfortran's tokens point at. */
#ifndef CAF_COARRAY_H
#define CAF_COARRAY_H

#include "team.h"

struct caf_coarray {
    size_t offset, size; /* in every segment */
    enum caf_role {
        CAF_PLAIN,    /* of an intrinsic type, and so without pointers */
        CAF_COMPOUND, /* of a derived type */
        CAF_CRITICAL,
        CAF_CAPTURED /* no coarray: see accessor.c */
    } role;

    bool owns_memory;
    bool has_met; /* DEALLOCATE has had its barrier */
    bool is_gone; /* END TEAM has taken its memory */
    void **token; /* where it was registered */
    const struct caf_team *team;
    struct caf_coarray *older, *newer;
    /* The variable's own descriptor gets its bounds after registration, and may move later. */
    struct caf_descriptor *variable, bounds;
    bool has_bounds;
};

/* Of an allocatable coarray. Its data pointer means nothing. */
static inline const struct caf_descriptor *caf_bounds_of(const struct caf_coarray *coarray)
{
    return coarray->has_bounds ? &coarray->bounds : coarray->variable;
}

__attribute__((cold)) bool caf_refuse_unallocated(enum caf_stat code,
                                                  const struct caf_status *status);

/* Finds a lock or an event, each of which is a word. */
bool caf_find_word(const struct caf_coarray *coarray, size_t index, uint64_t **own,
                   const struct caf_status *status);

/* SYNC ALL, which the compiler also puts at the end of every ALLOCATE. */
void caf_sync_all(const struct caf_status *status);

void caf_deallocate_coarrays_of(const struct caf_team *team);

#endif
