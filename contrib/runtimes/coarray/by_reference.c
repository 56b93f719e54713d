/* The accesses of gfortran 12 to 14 that come as a chain of components and subscripts. The caller
 * follows the chain, and reads each pointer on the way from the owner's memory. Only one link may
 * have a section, and no pointer may follow it, so the result is one section. */
#include <stdlib.h>

#include "coarray.h"
#include "component.h"
#include "remote.h"
#include "subscript.h"

enum mode { NO_MORE, VECTOR, FULL, RANGE, SINGLE, OPEN_END, OPEN_START };

struct link {
    const struct link *next;
    /* A static array has no descriptor. Its subscripts count elements from its first one. */
    enum { COMPONENT, ARRAY, STATIC_ARRAY } kind;
    size_t item_size;
    union {
        struct {
            ptrdiff_t offset, token_offset; /* no token, no pointer */
        };
        struct {
            unsigned char modes[CAF_MAX_RANK];
            int static_type;
            union subscript {
                struct {
                    ptrdiff_t first, last, stride;
                };
                struct {
                    void *vector;
                    size_t count;
                    int kind;
                };
            } dims[CAF_MAX_RANK];
        };
    };
};

struct walk {
    struct caf_remote remote;
    int image;
    /* The result's bounds, from 1: a whole array looks just like its section (:). */
    int rank;
    struct caf_bounds shape[CAF_MAX_RANK];
    /* Set if the chain ends with the whole of a component that has a descriptor. */
    char *whole;
    void **whole_token;
    bool is_absent; /* the chain has met a null pointer */
};

static int rank_of(const struct link *link)
{
    int rank = 0;
    while (rank < CAF_MAX_RANK && link->modes[rank] != NO_MORE)
        rank++;
    return rank;
}

static bool is_whole(const struct link *link)
{
    for (int i = rank_of(link); i--;)
        if (link->modes[i] != FULL || link->dims[i].stride != 1)
            return false;
    return !link->next;
}

static void add_extent(struct walk *walk, size_t count)
{
    walk->remote.is_array = true;
    walk->shape[walk->rank++] = (struct caf_bounds){0, 1, (ptrdiff_t)count};
}

static void enter_static_array(struct walk *walk, const struct link *link)
{
    struct caf_section *section = &walk->remote.section;
    ptrdiff_t unit = (ptrdiff_t)link->item_size;
    for (int i = 0, rank = rank_of(link); i < rank; i++) {
        const union subscript *one = &link->dims[i];
        if (link->modes[i] == SINGLE)
            section->base += one->first * unit;
        else
            add_extent(walk, caf_add_triplet(section, one->first, one->last, one->stride, 0, unit));
    }
}

static inline bool check_subscript(const struct walk *walk, ptrdiff_t subscript, int dimension,
                                   const struct caf_bounds *bounds, const struct caf_status *status)
{
    return caf_likely(subscript >= bounds->lower && subscript <= bounds->upper) ||
           caf_fail(status, CAF_STAT_BAD_REFERENCE,
                    "subscript %td of dimension %d is outside the bounds %td:%td on image %d.",
                    subscript, dimension + 1, bounds->lower, bounds->upper, walk->image);
}

static bool enter_dimension(struct walk *walk, const struct link *link, int i,
                            const struct caf_bounds *bounds, ptrdiff_t unit,
                            const struct caf_status *status)
{
    struct caf_section *section = &walk->remote.section;
    const union subscript *one = &link->dims[i];
    enum mode mode = link->modes[i];
    if (mode == SINGLE) {
        section->base += (one->first - bounds->lower) * unit;
        return check_subscript(walk, one->first, i, bounds, status);
    }
    if (mode == VECTOR) {
        ptrdiff_t *subscripts = caf_read_vector(one->vector, one->count, one->kind);
        bool is_inside = true;
        for (size_t k = 0; k < one->count && is_inside; k++)
            is_inside = check_subscript(walk, subscripts[k], i, bounds, status);
        add_extent(walk, caf_add_vector(section, subscripts, one->count, bounds->lower, unit));
        return is_inside;
    }
    ptrdiff_t first = mode == FULL || mode == OPEN_START ? bounds->lower : one->first;
    ptrdiff_t last = mode == FULL || mode == OPEN_END ? bounds->upper : one->last;
    size_t count = caf_add_triplet(section, first, last, one->stride, bounds->lower, unit);
    add_extent(walk, count);
    return !count ||
           (check_subscript(walk, first, i, bounds, status) &&
            check_subscript(walk, first + (ptrdiff_t)(count - 1) * one->stride, i, bounds, status));
}

static bool enter_array(struct walk *walk, const struct link *link,
                        const struct caf_descriptor *array, const struct caf_status *status)
{
    /* A string of deferred length has its size only in the descriptor. */
    size_t size = link->item_size ? link->item_size : array->element_size;
    ptrdiff_t span = caf_span(array->span, size);
    walk->remote.section.type.size = size;
    for (int i = 0, rank = rank_of(link); i < rank; i++)
        if (!enter_dimension(walk, link, i, &array->dims[i], array->dims[i].stride * span, status))
            return false;
    return true;
}

static const void *look_at(const struct walk *walk, void *copy, size_t size)
{
    char *address = walk->remote.section.base;
    const void *mapped = caf_mapped(walk->remote.owner, address);
    if (caf_likely(mapped))
        return mapped;
    caf_read(walk->remote.owner, copy, address, size);
    return copy;
}

/* Returns false after an error. A null pointer only ends the walk. */
static bool follow(struct walk *walk, const struct caf_coarray *coarray, int image,
                   const struct link *link, struct caf_type type, const struct caf_status *status)
{
    struct caf_section *section = &walk->remote.section;
    caf_section_start(section, NULL, type, 1);
    walk->image = image;
    walk->rank = 0;
    walk->remote.is_array = false;
    walk->whole = NULL;
    walk->is_absent = false;
    if (!coarray)
        return caf_refuse_unallocated(CAF_STAT_BAD_REFERENCE, status);
    if (!caf_locate(image, &walk->remote.owner, CAF_STAT_BAD_REFERENCE, status))
        return false;
    section->base = caf_address(walk->remote.owner, coarray->offset);
    section->type.size = coarray->size;

    struct caf_descriptor copy;
    const struct caf_descriptor *array = caf_bounds_of(coarray);
    for (; link; link = link->next) {
        section->type.size = link->item_size;
        if (link->kind == STATIC_ARRAY) {
            enter_static_array(walk, link);
        } else if (link->kind == ARRAY) {
            if (!enter_array(walk, link, array, status))
                return false;
        } else if (link->next && link->next->kind == ARRAY) {
            char *object = section->base;
            section->base += link->offset;
            if (is_whole(link->next)) {
                walk->whole = section->base;
                walk->whole_token = (void **)(object + link->token_offset);
            }
            array = look_at(walk, &copy, caf_descriptor_size(rank_of(link->next)));
            section->base = array->data;
        } else {
            section->base += link->offset;
            if (link->token_offset)
                section->base = *(char *const *)look_at(walk, &copy, sizeof(char *));
        }
        if (!section->base) {
            walk->is_absent = true;
            return true;
        }
    }
    return true;
}

static bool check_present(const struct walk *walk, const struct caf_status *status)
{
    return !walk->is_absent ||
           caf_fail(status, CAF_STAT_BAD_REFERENCE,
                    "a component is not allocated, or a pointer not associated, on image %d. Only "
                    "that image can allocate it.",
                    walk->image);
}

static bool reach(struct walk *walk, const struct caf_coarray *coarray, int image,
                  const struct link *chain, struct caf_type type, const struct caf_status *status)
{
    if (follow(walk, coarray, image, chain, type, status) && check_present(walk, status))
        return true;
    caf_section_release(&walk->remote.section);
    return false;
}

static bool has_shape(const struct caf_descriptor *array, const struct caf_bounds *shape, int rank)
{
    for (int i = 0; array->data && i < rank; i++)
        if (caf_extent(&array->dims[i]) != caf_extent(&shape[i]))
            return false;
    return array->data;
}

/* Returns the size that it now needs. */
static size_t give_shape(struct caf_descriptor *array, const struct caf_bounds *shape)
{
    size_t size = array->element_size;
    for (int i = 0; i < array->rank; i++) {
        array->dims[i] = shape[i];
        size *= caf_extent(&shape[i]);
    }
    caf_lay_out(array);
    return size;
}

void CAF_ENTRY(get_by_ref)(const struct caf_coarray *coarray, int image, struct caf_descriptor *to,
                           const struct link *chain, int to_kind, int from_kind, bool may_overlap,
                           bool may_reallocate, int *stat, enum caf_basic_type from_type)
{
    (void)may_overlap;
    struct caf_status status = caf_status(stat, NULL, 0);
    struct walk from;
    if (!reach(&from, coarray, image, chain, (struct caf_type){from_type, from_kind, 0}, &status))
        return;
    const struct caf_section *source = &from.remote.section;
    const char *element = caf_mapped(from.remote.owner, source->base);
    if (!to->rank && !from.rank && element && to->data && to->type == (int)from_type &&
        to->element_size == source->type.size &&
        caf_copy_number(to->data, element, to->element_size))
        return;

    char *old = NULL; /* the source may lie in it */
    if ((may_reallocate || !to->data) && to->rank == from.rank &&
        !has_shape(to, from.shape, from.rank)) {
        old = to->data;
        to->data = caf_malloc(give_shape(to, from.shape));
    }
    struct caf_remote own;
    caf_describe_own(&own, to, to_kind);
    caf_assign(&own, &from.remote, &status);
    free(old);
}

/* What an assignment gives to a chain's end. */
struct value {
    struct caf_remote *remote;
    const struct caf_bounds *shape;
    int rank;
};

/* An assignment to a whole component of this image allocates it, as it would without a coindex.
 * Returns the memory that it had. */
static char *reallocate(struct walk *to, const struct link *chain, struct value value)
{
    const struct link *last = chain;
    while (last->next)
        last = last->next;
    struct caf_descriptor *array = (struct caf_descriptor *)to->whole;
    if (rank_of(last) != value.rank || has_shape(array, value.shape, value.rank))
        return NULL;
    char *old = array->data;
    array->element_size = last->item_size ? last->item_size : value.remote->section.type.size;
    array->rank = (signed char)value.rank;
    array->type = (signed char)to->remote.section.type.basic;
    caf_component_allocate(to->whole_token, array, give_shape(array, value.shape), true,
                           &(struct caf_status){0});
    return old;
}

static void assign_to_chain(const struct caf_coarray *coarray, int image, const struct link *chain,
                            struct caf_type type, struct value value,
                            const struct caf_status *status)
{
    struct walk to;
    char *old = NULL;
    bool is_found = follow(&to, coarray, image, chain, type, status);
    if (is_found && to.whole && to.remote.owner == caf_job.rank) {
        old = reallocate(&to, chain, value);
        is_found = follow(&to, coarray, image, chain, type, status);
    }
    if (is_found && check_present(&to, status)) {
        /* As without a coindex, the left side decides how much of a longer row is used. */
        struct caf_section *row = &value.remote->section;
        if (value.rank == 1 && row->rank == 1 && row->count > to.remote.section.count)
            row->count = row->dims[0].count = to.remote.section.count;
        caf_assign(&to.remote, value.remote, status);
    } else {
        caf_section_release(&to.remote.section);
        caf_section_release(&value.remote->section);
    }
    free(old); /* the wrapped one */
}

void CAF_ENTRY(send_by_ref)(const struct caf_coarray *coarray, int image,
                            const struct caf_descriptor *from, const struct link *chain,
                            int to_kind, int from_kind, bool may_overlap, bool may_reallocate,
                            int *stat, enum caf_basic_type to_type)
{
    (void)may_overlap, (void)may_reallocate;
    struct caf_status status = caf_status(stat, NULL, 0);
    struct caf_remote own;
    caf_describe_own(&own, from, from_kind);
    assign_to_chain(coarray, image, chain, (struct caf_type){to_type, to_kind, 0},
                    (struct value){&own, from->dims, from->rank}, &status);
}

void CAF_ENTRY(sendget_by_ref)(const struct caf_coarray *to_coarray, int to_image,
                               const struct link *to_chain, const struct caf_coarray *from_coarray,
                               int from_image, const struct link *from_chain, int to_kind,
                               int from_kind, bool may_overlap, int *to_stat, int *from_stat,
                               enum caf_basic_type to_type, enum caf_basic_type from_type)
{
    (void)may_overlap;
    struct caf_status to_status = caf_status(to_stat, NULL, 0);
    struct caf_status from_status = caf_status(from_stat, NULL, 0);
    struct walk from;
    if (reach(&from, from_coarray, from_image, from_chain,
              (struct caf_type){from_type, from_kind, 0}, &from_status))
        assign_to_chain(to_coarray, to_image, to_chain, (struct caf_type){to_type, to_kind, 0},
                        (struct value){&from.remote, from.shape, from.rank}, &to_status);
}

int CAF_ENTRY(is_present)(const struct caf_coarray *coarray, int image, const struct link *chain)
{
    struct walk walk;
    follow(&walk, coarray, image, chain, (struct caf_type){0}, &(struct caf_status){0});
    caf_section_release(&walk.remote.section);
    return !walk.is_absent;
}
