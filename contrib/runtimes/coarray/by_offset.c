/* The accesses of gfortran 12 to 14 that come as an offset in a coarray and a descriptor. */
#include "coarray.h"
#include "remote.h"
#include "subscript.h"

const struct caf_interface caf_interface = {12, 14};

/* If any subscript is a vector, each dimension has one of these. */
struct subscript {
    size_t count; /* of the vector; 0 for a triplet */
    union {
        struct {
            void *vector;
            int kind;
        };
        struct {
            ptrdiff_t first, last, stride;
        };
    };
};

struct access {
    const struct caf_coarray *coarray;
    size_t offset;
    const struct caf_descriptor *descriptor; /* its data pointer is of this image */
    const struct subscript *subscripts;
    int image, kind;
    const caf_handle *team;
};

static void apply_subscripts(struct caf_section *section, const struct access *access)
{
    const struct caf_descriptor *whole = access->descriptor;
    caf_section_start(section, section->base, section->type, 1);
    for (int i = 0; i < whole->rank; i++) {
        const struct subscript *one = &access->subscripts[i];
        ptrdiff_t origin = whole->dims[i].lower,
                  unit = whole->dims[i].stride * caf_span(whole->span, whole->element_size);
        if (one->count)
            caf_add_vector(section, caf_read_vector(one->vector, one->count, one->kind), one->count,
                           origin, unit);
        else
            caf_add_triplet(section, one->first, one->last, one->stride, origin, unit);
    }
}

static bool check_bounds(const struct caf_section *section, ptrdiff_t offset, size_t size,
                         const struct caf_status *status)
{
    if (!caf_section_size(section))
        return true;
    struct caf_reach reach = caf_section_reach(section);
    return (offset + reach.start >= 0 && offset + reach.end <= (ptrdiff_t)size) ||
           caf_fail(status, CAF_STAT_BAD_REFERENCE,
                    "an access names bytes %td to %td of a coarray of %zu. Check its subscripts.",
                    offset + reach.start, offset + reach.end - 1, size);
}

/* A substring comes with its start, but with the length of the whole string. Reading up to the
 * string's end does no harm where the assignment cuts the rest off, but writing would. */
static bool trim_substring(struct caf_type *type, const struct access *access, bool writes,
                           const struct caf_status *status)
{
    if (type->basic != CAF_CHARACTER || access->coarray->role != CAF_PLAIN || !type->size ||
        type->size != access->coarray->bounds.element_size || access->offset % type->size == 0)
        return true;
    type->size -= access->offset % type->size;
    return !writes || caf_fail(status, CAF_STAT_BAD_REFERENCE,
                               "this gfortran does not say where a coindexed substring ends. "
                               "Assign the whole string, or use gfortran 15.");
}

static bool resolve(struct caf_remote *remote, struct access access, bool writes,
                    const struct caf_status *status)
{
    struct caf_section *section = &remote->section;
    if (!access.coarray)
        return caf_refuse_unallocated(CAF_STAT_BAD_REFERENCE, status);
    if (!caf_select(access.image, access.team, NULL, &remote->owner, status))
        return false;
    caf_section_describe(section, access.descriptor, access.kind);
    remote->is_array = access.descriptor->rank;
    if (access.descriptor->rank && access.descriptor->span > (ptrdiff_t)section->type.size)
        CAF_WARN_ONCE("warning: in %s this gfortran passes the first component, whichever is "
                      "named. Move whole elements, or use gfortran 15.",
                      "a(:)[i]%x");
    /* The offset of a complex scalar is that of a copy on the stack. */
    if (section->type.basic == CAF_COMPLEX && access.coarray->size == section->type.size)
        access.offset = 0;
    if (!trim_substring(&section->type, &access, writes, status))
        return false;

    char *start = caf_address(remote->owner, access.coarray->offset);
    section->base = start + (ptrdiff_t)access.offset;
    if (access.subscripts)
        apply_subscripts(section, &access);
    if (check_bounds(section, section->base - start, access.coarray->size, status))
        return true;
    caf_section_release(section);
    return false;
}

/* Returns null unless this is an access to one element of a neighbour, with no conversion. */
static inline char *find_element(const struct caf_coarray *coarray, size_t offset, int image,
                                 const struct caf_descriptor *theirs,
                                 const struct caf_descriptor *own)
{
    const struct caf_team *team = caf_current;
    if (caf_unlikely(!coarray || (uint32_t)image - 1 >= team->size || offset >= coarray->size ||
                     theirs->rank | own->rank || theirs->type != own->type ||
                     theirs->type > CAF_REAL || theirs->element_size != own->element_size))
        return NULL;
    char *mapped = caf_job.windows[team->members[image - 1].rank].mapped;
    return mapped ? mapped + coarray->offset + offset : NULL;
}

static __attribute__((noinline)) void transfer(struct access access, bool writes,
                                               const struct caf_descriptor *variable, int kind,
                                               int *stat)
{
    struct caf_status status = caf_status(stat, NULL, 0);
    struct caf_remote theirs, own;
    caf_describe_own(&own, variable, kind);
    /* An empty vector subscript looks like an undefined triplet. */
    if (access.subscripts && !own.section.count)
        return;
    if (resolve(&theirs, access, writes, &status))
        caf_assign(writes ? &theirs : &own, writes ? &own : &theirs, &status);
}

void CAF_ENTRY(get)(const struct caf_coarray *coarray, size_t offset, int image,
                    const struct caf_descriptor *from, const struct subscript *subscripts,
                    const struct caf_descriptor *to, int from_kind, int to_kind, bool may_overlap,
                    int *stat)
{
    (void)may_overlap;
    const char *element = find_element(coarray, offset, image, from, to);
    if (!element || stat || !caf_copy_number(to->data, element, to->element_size))
        transfer((struct access){coarray, offset, from, subscripts, image, from_kind, NULL}, false,
                 to, to_kind, stat);
}

void CAF_ENTRY(send)(const struct caf_coarray *coarray, size_t offset, int image,
                     const struct caf_descriptor *to, const struct subscript *subscripts,
                     const struct caf_descriptor *from, int to_kind, int from_kind,
                     bool may_overlap, int *stat, const caf_handle *team)
{
    (void)may_overlap;
    char *element = find_element(coarray, offset, image, to, from);
    if (!element || stat || team || !caf_copy_number(element, from->data, to->element_size))
        transfer((struct access){coarray, offset, to, subscripts, image, to_kind, team}, true, from,
                 from_kind, stat);
}

void CAF_ENTRY(sendget)(const struct caf_coarray *to_coarray, size_t to_offset, int to_image,
                        const struct caf_descriptor *to, const struct subscript *to_subscripts,
                        const struct caf_coarray *from_coarray, size_t from_offset, int from_image,
                        const struct caf_descriptor *from, const struct subscript *from_subscripts,
                        int to_kind, int from_kind, bool may_overlap, int *stat)
{
    (void)may_overlap;
    struct caf_status status = caf_status(stat, NULL, 0);
    struct access target = {to_coarray, to_offset, to, to_subscripts, to_image, to_kind, NULL};
    struct access source = {from_coarray, from_offset, from, from_subscripts,
                            from_image,   from_kind,   NULL};
    struct caf_remote written, read;
    if (!resolve(&written, target, true, &status))
        return;
    if (resolve(&read, source, false, &status))
        caf_assign(&written, &read, &status);
    else
        caf_section_release(&written.section);
}
