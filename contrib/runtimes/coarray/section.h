/* Array sections in memory, and assignment between them. Nothing here communicates. */
#ifndef CAF_SECTION_H
#define CAF_SECTION_H

#include "gfortran.h"

struct caf_type {
    enum caf_basic_type basic;
    int kind;
    size_t size;
};

static inline bool caf_is_same_type(const struct caf_type *a, const struct caf_type *b)
{
    return a->size == b->size && a->kind == b->kind && a->basic == b->basic;
}

struct caf_row {
    char *first;
    ptrdiff_t step;
    const struct caf_type *type;
};

/* Intrinsic assignment of so many elements, which do not overlap. */
void caf_convert(struct caf_row to, struct caf_row from, size_t count);

/* Elements in Fortran's order. Dimensions are merged where they can be, so these are not the
 * array's own. The first one is a row, and never has a vector subscript. */
struct caf_section {
    char *base;
    struct caf_type type;
    size_t count;
    int rank;
    struct caf_dimension {
        size_t count;
        ptrdiff_t step;
        ptrdiff_t *offsets; /* from malloc, in place of the step; or null */
    } dims[CAF_MAX_RANK + 1];
};

/* So many elements side by side. With one, it is the start for caf_section_extend. */
static inline void caf_section_start(struct caf_section *section, void *base, struct caf_type type,
                                     size_t count)
{
    section->base = base;
    section->type = type;
    section->count = count;
    section->rank = 1;
    section->dims[0] = (struct caf_dimension){count, (ptrdiff_t)type.size, NULL};
}

static inline bool caf_is_contiguous(const struct caf_section *section)
{
    return section->rank == 1 &&
           (section->count < 2 || section->dims[0].step == (ptrdiff_t)section->type.size);
}

static inline size_t caf_section_size(const struct caf_section *section)
{
    return section->count * section->type.size;
}

/* Adds an outer dimension, and takes over its offsets. */
void caf_section_extend(struct caf_section *section, struct caf_dimension dimension);
void caf_section_release(struct caf_section *section);

/* The bytes in a stride of 1, from what a descriptor claims. */
ptrdiff_t caf_span(ptrdiff_t claimed, size_t element_size);

void caf_section_describe(struct caf_section *section, const struct caf_descriptor *descriptor,
                          int kind);

/* The bytes that a section with elements spans, relative to its base. */
struct caf_reach {
    ptrdiff_t start, end;
} caf_section_reach(const struct caf_section *section);

/* "from" has as many elements as "to", or one for all of them. They must not overlap. */
void caf_section_assign(const struct caf_section *to, const struct caf_section *from);

/* Between a section and its elements side by side. */
void caf_section_pack(void *to, const struct caf_section *from);
void caf_section_unpack(const struct caf_section *to, const void *from);

/* Gives a descriptor the strides and offset of a contiguous array with its bounds. */
void caf_lay_out(struct caf_descriptor *descriptor);

/* Copies a descriptor, and lays the copy out so. Returns the bytes that its elements then take. */
size_t caf_lay_out_like(struct caf_descriptor *packed, const struct caf_descriptor *array);

#endif
