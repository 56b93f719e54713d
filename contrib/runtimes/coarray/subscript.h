/* Subscripts as dimensions of a section. */
#ifndef CAF_SUBSCRIPT_H
#define CAF_SUBSCRIPT_H

#include "job.h"
#include "section.h"

/* In both, subscript "origin" lies at the section's base, and "unit" is the bytes to the next. They
 * return the number of elements. */

static inline size_t caf_triplet_count(ptrdiff_t first, ptrdiff_t last, ptrdiff_t stride)
{
    if (caf_unlikely(!stride))
        caf_fatal("a coindexed section has a stride of 0.");
    ptrdiff_t count = stride == 1 ? last - first + 1 : (last - first + stride) / stride;
    return count > 0 ? (size_t)count : 0;
}

static inline size_t caf_add_triplet(struct caf_section *section, ptrdiff_t first, ptrdiff_t last,
                                     ptrdiff_t stride, ptrdiff_t origin, ptrdiff_t unit)
{
    size_t count = caf_triplet_count(first, last, stride);
    section->base += (first - origin) * unit;
    caf_section_extend(section, (struct caf_dimension){count, stride * unit, NULL});
    return count;
}

/* The caller frees the result. */
static inline ptrdiff_t *caf_read_vector(void *vector, size_t count, int kind)
{
    static const struct caf_type wide = {CAF_INTEGER, sizeof(ptrdiff_t), sizeof(ptrdiff_t)};
    ptrdiff_t *subscripts = caf_malloc(count * sizeof *subscripts);
    if (count)
        caf_convert((struct caf_row){(char *)subscripts, sizeof *subscripts, &wide},
                    (struct caf_row){vector, kind, &(struct caf_type){CAF_INTEGER, kind, kind}},
                    count);
    return subscripts;
}

/* It takes the subscripts over. */
static inline size_t caf_add_vector(struct caf_section *section, ptrdiff_t *subscripts,
                                    size_t count, ptrdiff_t origin, ptrdiff_t unit)
{
    for (size_t i = 0; i < count; i++)
        subscripts[i] = (subscripts[i] - origin) * unit;
    caf_section_extend(section, (struct caf_dimension){count, 0, subscripts});
    return count;
}

#endif
