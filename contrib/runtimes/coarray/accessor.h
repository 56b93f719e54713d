/* gfortran 15 and 16 compile each coindexed reference into a function, an accessor, that works on
 * a local copy of the coarray. The library sees no subscript, and only finds a place to run it.
 *
 * A coarray of an intrinsic type holds no pointer, so a neighbour runs its accessors itself. Any
 * other accessor may follow a pointer that means something only to the owner, which must run it. */
#ifndef CAF_ACCESSOR_H
#define CAF_ACCESSOR_H

#include "coarray.h"

/* What is accessed, and how. */
struct caf_access {
    gex_Rank_t owner;
    bool needs_owner;
    int accessor;
    char *object;                        /* as the owner sees it */
    const struct caf_descriptor *bounds; /* if the accessor takes a descriptor */
    bool is_text;         /* the coarray is of strings, and not only the component that is named */
    bool is_indirect;     /* it takes the address of a pointer to the object */
    const size_t *length; /* if it takes a string */
    void *captured;       /* the subscripts, and whatever else they need */
    size_t captured_size;
};

/* What is moved: a scalar, or an array. */
struct caf_value {
    char *data;
    size_t size; /* of a scalar */
    struct caf_descriptor *array;
    size_t *length; /* of a string */
};

/* An accessor reads large captured data through the token that it is given, as if from a coarray
 * on the calling image. */
struct caf_captured {
    struct caf_coarray token; /* only its role is set */
    gex_Rank_t caller;
    char *address;
};

/* These return false if the accessor has met a component that is not there. */

/* If the array has no data, it gets its bounds and memory from malloc. */
bool caf_accessor_get(const struct caf_access *access, struct caf_value *value);
bool caf_accessor_set(const struct caf_access *access, const struct caf_value *value);
bool caf_accessor_test(const struct caf_access *access, bool *is_present);

#endif
