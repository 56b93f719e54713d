#include "section.h"

#include <stdlib.h>
#include <string.h>

void caf_section_extend(struct caf_section *section, struct caf_dimension dimension)
{
    struct caf_dimension *last = &section->dims[section->rank - 1];
    section->count *= dimension.count;
    bool are_regular = !dimension.offsets && !last->offsets;
    if (are_regular && last->count == 1)
        *last = dimension;
    else if (are_regular &&
             (dimension.count == 1 || dimension.step == last->step * (ptrdiff_t)last->count))
        last->count *= dimension.count;
    else
        section->dims[section->rank++] = dimension;
}

void caf_section_release(struct caf_section *section)
{
    for (int i = 1; i < section->rank; i++)
        free(section->dims[i].offsets);
}

/* An allocatable array that has been assigned the result of RESHAPE or the like has no span. Only
 * a pointer to components needs one, which is then the size of a structure around them. */
ptrdiff_t caf_span(ptrdiff_t claimed, size_t element_size)
{
    enum { LARGEST_STRUCTURE = 1 << 20 };
    ptrdiff_t size = (ptrdiff_t)element_size;
    return claimed > size && claimed <= LARGEST_STRUCTURE ? claimed : size;
}

void caf_section_describe(struct caf_section *section, const struct caf_descriptor *descriptor,
                          int kind)
{
    struct caf_type type = {(enum caf_basic_type)descriptor->type, kind, descriptor->element_size};
    ptrdiff_t span = caf_span(descriptor->span, type.size);
    caf_section_start(section, descriptor->data, type, 1);
    for (int i = 0; i < descriptor->rank; i++) {
        const struct caf_bounds *bounds = &descriptor->dims[i];
        caf_section_extend(section,
                           (struct caf_dimension){caf_extent(bounds), bounds->stride * span, NULL});
    }
}

static ptrdiff_t offset_at(const struct caf_dimension *dimension, size_t index)
{
    return dimension->offsets ? dimension->offsets[index] : (ptrdiff_t)index * dimension->step;
}

struct caf_reach caf_section_reach(const struct caf_section *section)
{
    struct caf_reach reach = {0, (ptrdiff_t)section->type.size};
    for (int i = 0; i < section->rank; i++) {
        const struct caf_dimension *dimension = &section->dims[i];
        ptrdiff_t least = offset_at(dimension, 0), most = least;
        for (size_t k = dimension->offsets ? 0 : dimension->count - 1; k < dimension->count; k++) {
            ptrdiff_t offset = offset_at(dimension, k);
            least = offset < least ? offset : least;
            most = offset > most ? offset : most;
        }
        reach.start += least;
        reach.end += most;
    }
    return reach;
}

struct cursor {
    const struct caf_section *section;
    struct caf_row row;
    size_t left; /* in the row */
    size_t index[CAF_MAX_RANK + 1];
};

static void enter_row(struct cursor *cursor)
{
    const struct caf_section *section = cursor->section;
    cursor->row = (struct caf_row){section->base, section->dims[0].step, &section->type};
    for (int i = 1; i < section->rank; i++)
        cursor->row.first += offset_at(&section->dims[i], cursor->index[i]);
    cursor->left = section->dims[0].count;
}

static void begin(struct cursor *cursor, const struct caf_section *section)
{
    cursor->section = section;
    memset(cursor->index, 0, sizeof cursor->index);
    enter_row(cursor);
}

static void advance(struct cursor *cursor, size_t count)
{
    const struct caf_section *section = cursor->section;
    if ((cursor->left -= count)) {
        cursor->row.first += (ptrdiff_t)count * cursor->row.step;
        return;
    }
    for (int i = 1; i < section->rank && ++cursor->index[i] == section->dims[i].count; i++)
        cursor->index[i] = 0;
    enter_row(cursor);
}

void caf_section_assign(const struct caf_section *to, const struct caf_section *from)
{
    if (!to->count)
        return;
    struct cursor writer, reader;
    begin(&writer, to);
    begin(&reader, from);
    if (from->count == 1) {
        reader.row.step = 0;
        reader.left = to->count;
    }
    for (size_t left = to->count;;) {
        size_t count = writer.left < reader.left ? writer.left : reader.left;
        caf_convert(writer.row, reader.row, count);
        if (!(left -= count))
            return;
        advance(&writer, count);
        advance(&reader, count);
    }
}

void caf_section_pack(void *to, const struct caf_section *from)
{
    struct caf_section packed;
    caf_section_start(&packed, to, from->type, from->count);
    caf_section_assign(&packed, from);
}

void caf_section_unpack(const struct caf_section *to, const void *from)
{
    struct caf_section packed;
    caf_section_start(&packed, (void *)from, to->type, to->count);
    caf_section_assign(to, &packed);
}

void caf_lay_out(struct caf_descriptor *descriptor)
{
    ptrdiff_t stride = 1;
    descriptor->offset = 0;
    descriptor->span = (ptrdiff_t)descriptor->element_size;
    for (int i = 0; i < descriptor->rank; i++) {
        descriptor->dims[i].stride = stride;
        descriptor->offset -= stride * descriptor->dims[i].lower;
        stride *= (ptrdiff_t)caf_extent(&descriptor->dims[i]);
    }
}

size_t caf_lay_out_like(struct caf_descriptor *packed, const struct caf_descriptor *array)
{
    size_t size = array->element_size;
    for (int i = 0; i < array->rank; i++)
        size *= caf_extent(&array->dims[i]);
    caf_lay_out(memcpy(packed, array, caf_descriptor_size(array->rank)));
    return size;
}
