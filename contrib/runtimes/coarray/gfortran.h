/* What every gfortran from 12 to 16 passes to its coarray library. */
#ifndef CAF_GFORTRAN_H
#define CAF_GFORTRAN_H

#include <float.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Names an entry point. Everything else is hidden. */
#define CAF_ENTRY(name) __attribute__((visibility("default"))) _gfortran_caf_##name

enum { CAF_MAX_RANK = 15 };

enum caf_basic_type {
    CAF_INTEGER = 1,
    CAF_LOGICAL,
    CAF_REAL,
    CAF_COMPLEX,
    CAF_DERIVED,
    CAF_CHARACTER,
    CAF_CLASS,
    CAF_UNSIGNED = 14
};

typedef __int128 caf_int128;
typedef unsigned __int128 caf_uint128;
/* Only x86 has real(10), beside real(16). */
#define CAF_HAS_REAL_10 (LDBL_MANT_DIG == 64)
#if CAF_HAS_REAL_10
typedef __float128 caf_quad;
#else
typedef long double caf_quad;
#endif

/* The compiler's descriptors end after their last dimension, so never copy a whole one. */
struct caf_descriptor {
    char *data;
    ptrdiff_t offset;
    size_t element_size;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span; /* the bytes in a stride of 1 */
    struct caf_bounds {
        ptrdiff_t stride, lower, upper;
    } dims[CAF_MAX_RANK];
};

static inline size_t caf_descriptor_size(int rank)
{
    return offsetof(struct caf_descriptor, dims) + (size_t)rank * sizeof(struct caf_bounds);
}

static inline size_t caf_extent(const struct caf_bounds *bounds)
{
    return bounds->upper < bounds->lower ? 0 : (size_t)(bounds->upper - bounds->lower + 1);
}

/* Values of STAT=. */
enum caf_stat {
    CAF_STAT_UNLOCKED = 0, /* gfortran gives this error the value of success */
    CAF_STAT_LOCKED = 1,
    CAF_STAT_LOCKED_OTHER_IMAGE = 2,
    CAF_STAT_BAD_REFERENCE = 1, /* in an image selector */
    CAF_STAT_BAD_STATEMENT = 3,
    CAF_STAT_NO_MEMORY = 5014,
    CAF_STAT_STOPPED_IMAGE = 6000
};

/* The versions of gfortran that this library serves. Each library defines it. */
extern const struct caf_interface {
    int first_version, last_version;
} caf_interface;

#endif
