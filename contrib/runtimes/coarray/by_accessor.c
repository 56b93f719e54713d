/* The accesses of gfortran 15 and 16. */
#include "by_accessor.h"

#include <stdlib.h>

#include "section.h"

/* Fills in the access's owner and object. */
static inline bool aim(struct caf_operand *operand, const struct caf_status *status)
{
    struct caf_access *access = &operand->access;
    const struct caf_coarray *coarray = operand->coarray;
    struct caf_selector selector = operand->selector;
    if (caf_unlikely(!coarray)) {
        caf_refuse_unallocated(CAF_STAT_BAD_REFERENCE, status);
        return false;
    }
    access->needs_owner = coarray->role != CAF_PLAIN;
    access->is_text = access->length && !access->needs_owner;
    if (caf_unlikely(coarray->role == CAF_CAPTURED)) {
        const struct caf_captured *captured = (const struct caf_captured *)coarray;
        access->owner = captured->caller;
        access->object = captured->address;
        return true;
    }
    if (caf_unlikely(selector.team || selector.team_number)
            ? !caf_select(selector.image, selector.team, selector.team_number, &access->owner,
                          status)
            : !caf_locate(selector.image, &access->owner, CAF_STAT_BAD_REFERENCE, status))
        return false;
    /* A descriptor may describe a part of the coarray. */
    bool has_start =
        access->bounds && caf_offset(access->bounds->data) - coarray->offset < coarray->size;
    access->object =
        caf_address(access->owner, has_start ? caf_offset(access->bounds->data) : coarray->offset);
    return true;
}

static bool refuse_absent(int image, const struct caf_status *status)
{
    return caf_fail(status, CAF_STAT_BAD_REFERENCE,
                    "a component is not allocated, or a pointer not associated, on image %d; or a "
                    "subscript is far out of bounds.",
                    image);
}

/* A string's size is given as that of one character. */
static size_t scalar_size(size_t size, const size_t *length)
{
    return length ? size * *length : size;
}

void CAF_ENTRY(get_from_remote)(const struct caf_coarray *from_coarray,
                                const struct caf_descriptor *from_bounds, const size_t *from_length,
                                int from_image, size_t size, char **data, size_t *to_length,
                                struct caf_descriptor *array, bool may_reallocate,
                                int from_accessor, void *from_captured, size_t from_captured_size,
                                int *stat, const caf_handle *team, const int *team_number)
{
    struct caf_status status = caf_status(stat, NULL, 0);
    struct caf_operand from = CAF_OPERAND(from, team, team_number, stat);
    struct caf_value value = {*data, array ? 0 : scalar_size(size, to_length), array, to_length};
    char *old = array && may_reallocate ? array->data : NULL;
    if (old)
        array->data = NULL;
    bool is_got = aim(&from, &status) &&
                  (caf_accessor_get(&from.access, &value) || refuse_absent(from_image, &status));
    if (!array)
        return;
    if (may_reallocate) {
        /* The program counts from 0, and goes on to copy the result even after an error. */
        for (int i = 0; i < array->rank; i++)
            array->dims[i] = (struct caf_bounds){
                0, 0, (is_got ? (ptrdiff_t)caf_extent(&array->dims[i]) : 0) - 1};
        caf_lay_out(array);
    }
    *data = array->data;
    free(old);
}

static bool set(const struct caf_access *access, struct caf_value value)
{
    if (!value.array || access->owner != caf_job.rank || !caf_is_in_segment(value.array->data))
        return caf_accessor_set(access, &value);

    /* The accessor would not notice an overlap. */
    struct caf_section section;
    struct caf_descriptor copy;
    caf_section_describe(&section, value.array, 1);
    size_t size = caf_lay_out_like(&copy, value.array);
    caf_section_pack(copy.data = caf_malloc(size), &section);
    value.array = &copy;
    bool is_set = caf_accessor_set(access, &value);
    free(copy.data);
    return is_set;
}

void CAF_ENTRY(send_to_remote)(const struct caf_coarray *to_coarray,
                               const struct caf_descriptor *to_bounds, const size_t *to_length,
                               int to_image, size_t size, char *data, size_t *from_length,
                               struct caf_descriptor *array, int to_accessor, void *to_captured,
                               size_t to_captured_size, int *stat, const caf_handle *team,
                               const int *team_number)
{
    struct caf_status status = caf_status(stat, NULL, 0);
    struct caf_operand to = CAF_OPERAND(to, team, team_number, stat);
    if (aim(&to, &status) &&
        !set(&to.access,
             (struct caf_value){data, scalar_size(size, from_length), array, from_length}))
        refuse_absent(to_image, &status);
}

void caf_transfer(struct caf_operand to, struct caf_operand from, size_t size, bool is_scalar)
{
    struct caf_status to_status = caf_status(to.stat, NULL, 0);
    struct caf_status from_status = caf_status(from.stat, NULL, 0);
    if (!aim(&to, &to_status) || !aim(&from, &from_status))
        return;

    struct caf_descriptor array = {0};
    size_t length = from.access.length ? *from.access.length : 0;
    struct caf_value value = {.array = is_scalar ? NULL : &array,
                              .length = from.access.length ? &length : NULL};
    if (is_scalar) {
        /* For an element of an array, gfortran may give the size of a descriptor. */
        size_t element_size = from.coarray->bounds.element_size;
        value.size = scalar_size(size, value.length);
        if (from.coarray->role == CAF_PLAIN || element_size > value.size)
            value.size = element_size;
        array.data = value.data = caf_malloc(value.size);
    }
    if (!caf_accessor_get(&from.access, &value))
        refuse_absent(from.selector.image, &from_status);
    else if (!caf_accessor_set(&to.access, &value))
        refuse_absent(to.selector.image, &to_status);
    free(array.data);
}

int32_t CAF_ENTRY(is_present_on_remote)(const struct caf_coarray *coarray, int image, int accessor,
                                        void *captured, size_t captured_size)
{
    struct caf_status none = {0};
    struct caf_operand asked = {
        .coarray = coarray,
        .access = {.accessor = accessor, .captured = captured, .captured_size = captured_size},
        .selector.image = image};
    bool is_present = false;
    /* Without components, the question is about the coarray, which all images have or none. */
    if (!coarray || coarray->is_gone || coarray->role == CAF_PLAIN)
        return coarray && !coarray->is_gone;
    if (!aim(&asked, &none))
        return false;
    if (coarray->bounds.rank)
        asked.access.bounds = caf_bounds_of(coarray);
    else
        asked.access.is_indirect =
            caf_interface.first_version >= 16 && coarray->size <= coarray->bounds.element_size;
    if (!caf_accessor_test(&asked.access, &is_present))
        refuse_absent(image, &none);
    return is_present;
}
