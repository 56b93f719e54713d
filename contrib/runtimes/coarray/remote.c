/* Mapped memory is copied directly. Other memory in a segment takes Plenum's puts and gets, and
 * the rest, or a vector subscript, is packed or unpacked by its owner. */
#include "remote.h"

#include <gasnet_vis.h>
#include <stdlib.h>

#include "puts.h"

enum direction { FETCH, STORE };

/* The offsets of its vector subscripts follow, and then the data to store. */
struct request {
    enum direction direction;
    struct caf_section section;
};

static size_t request_size(int rank)
{
    return offsetof(struct request, section.dims) + (size_t)rank * sizeof(struct caf_dimension);
}

void caf_serve_access(struct caf_parcel *parcel)
{
    struct request *request = (struct request *)parcel->data;
    struct caf_section *section = &request->section;
    char *rest = parcel->data + request_size(section->rank);
    for (int i = 0; i < section->rank; i++)
        if (section->dims[i].offsets) {
            section->dims[i].offsets = (ptrdiff_t *)rest;
            rest += section->dims[i].count * sizeof(ptrdiff_t);
        }
    if (request->direction == STORE) {
        caf_section_unpack(section, rest);
        caf_answer(parcel, NULL, 0);
    } else if (caf_is_contiguous(section)) {
        caf_answer(parcel, &(gex_Memvec_t){section->base, caf_section_size(section)}, 1);
    } else {
        void *packed = caf_malloc(caf_section_size(section));
        caf_section_pack(packed, section);
        caf_answer(parcel, &(gex_Memvec_t){packed, caf_section_size(section)}, 1);
        free(packed);
    }
}

static void ask_owner(enum direction direction, const struct caf_remote *remote, void *packed)
{
    const struct caf_section *section = &remote->section;
    struct request request = {direction, *section};
    gex_Memvec_t parts[CAF_COUNT(section->dims) + 2] = {{&request, request_size(section->rank)}};
    size_t count = 1;
    for (int i = 0; i < section->rank; i++)
        if (section->dims[i].offsets)
            parts[count++] = (gex_Memvec_t){section->dims[i].offsets,
                                            section->dims[i].count * sizeof(ptrdiff_t)};
    if (direction == STORE)
        parts[count++] = (gex_Memvec_t){packed, caf_section_size(section)};
    struct caf_parcel *answer = caf_call(remote->owner, CAF_ACCESS, parts, count);
    if (direction == FETCH)
        memcpy(packed, answer->data, answer->size);
    free(answer);
}

static void move_strided(enum direction direction, const struct caf_remote *remote, void *packed)
{
    const struct caf_section *section = &remote->section;
    ptrdiff_t steps[CAF_COUNT(section->dims)], packed_steps[CAF_COUNT(steps)];
    size_t counts[CAF_COUNT(steps)], size = section->type.size, levels = (size_t)section->rank;
    for (size_t i = 0; i < levels; i++) {
        counts[i] = section->dims[i].count;
        steps[i] = section->dims[i].step;
        packed_steps[i] = i ? packed_steps[i - 1] * (ptrdiff_t)counts[i - 1] : (ptrdiff_t)size;
    }
    caf_await(direction == FETCH
                  ? gex_VIS_StridedGetNB(caf_job.tm, packed, packed_steps, remote->owner,
                                         section->base, steps, size, counts, levels, 0)
                  : gex_VIS_StridedPutNB(caf_job.tm, remote->owner, section->base, steps, packed,
                                         packed_steps, size, counts, levels, 0));
}

/* Between memory that is not mapped, and its elements side by side. */
static void move(enum direction direction, const struct caf_remote *remote, void *packed)
{
    const struct caf_section *section = &remote->section;
    size_t offset = (uintptr_t)section->base - (uintptr_t)caf_address(remote->owner, 0);
    bool needs_owner = offset >= caf_job.segment_size;
    for (int i = 1; i < section->rank; i++)
        needs_owner |= section->dims[i].offsets != NULL;
    if (needs_owner || !caf_is_contiguous(section)) {
        caf_complete_puts();
        (needs_owner ? ask_owner : move_strided)(direction, remote, packed);
    } else if (direction == FETCH) {
        caf_get(remote->owner, packed, section->base, caf_section_size(section));
    } else {
        caf_put(remote->owner, section->base, packed, caf_section_size(section));
    }
}

void caf_read(gex_Rank_t rank, void *to, char *from, size_t size)
{
    const char *mapped = caf_mapped(rank, from);
    if (mapped) {
        memcpy(to, mapped, size);
        return;
    }
    struct caf_remote remote = {.owner = rank};
    caf_section_start(&remote.section, from, (struct caf_type){CAF_DERIVED, 0, size}, 1);
    move(FETCH, &remote, to);
}

/* Makes it this rank's, if it is mapped. */
static bool adopt(struct caf_remote *remote)
{
    char *mapped = caf_mapped(remote->owner, remote->section.base);
    if (mapped) {
        remote->owner = caf_job.rank;
        remote->section.base = mapped;
    }
    return remote->owner == caf_job.rank;
}

static bool overlap(const struct caf_section *a, const struct caf_section *b)
{
    struct caf_reach one = caf_section_reach(a), other = caf_section_reach(b);
    return (uintptr_t)(a->base + one.start) < (uintptr_t)(b->base + other.end) &&
           (uintptr_t)(b->base + other.start) < (uintptr_t)(a->base + one.end);
}

/* Its bytes are just what the other section's elements are when packed. */
static bool is_packed_for(const struct caf_section *own, const struct caf_section *other)
{
    return caf_is_contiguous(own) && own->count == other->count &&
           caf_is_same_type(&own->type, &other->type);
}

static void *make_buffer(struct caf_section *buffer, const struct caf_section *like)
{
    caf_section_start(buffer, caf_malloc(caf_section_size(like)), like->type, like->count);
    return buffer->base;
}

static void store(const struct caf_remote *to, const struct caf_section *from)
{
    struct caf_section converted;
    if (to->owner == caf_job.rank) {
        caf_section_assign(&to->section, from);
    } else if (is_packed_for(from, &to->section)) {
        move(STORE, to, from->base);
    } else {
        make_buffer(&converted, &to->section);
        caf_section_assign(&converted, from);
        move(STORE, to, converted.base);
        free(converted.base);
    }
}

static void assign(struct caf_remote *to, struct caf_remote *from)
{
    bool has_target = adopt(to), has_source = adopt(from);
    struct caf_section copy;
    if (!from->section.type.size /* an empty string */ ||
        (has_source && !(has_target && overlap(&to->section, &from->section)))) {
        store(to, &from->section);
    } else if (!has_source && has_target && is_packed_for(&to->section, &from->section)) {
        move(FETCH, from, to->section.base);
    } else {
        void *packed = make_buffer(&copy, &from->section);
        if (has_source)
            caf_section_pack(packed, &from->section);
        else
            move(FETCH, from, packed);
        store(to, &copy);
        free(packed);
    }
}

void caf_assign(struct caf_remote *to, struct caf_remote *from, const struct caf_status *status)
{
    size_t wanted = to->section.count, given = from->section.count;
    if (wanted && given != wanted && from->is_array)
        caf_fail(status, CAF_STAT_BAD_REFERENCE,
                 "a coindexed assignment gives %zu elements to %zu. The shapes must agree.", given,
                 wanted);
    else if (caf_section_size(&to->section))
        assign(to, from);
    caf_section_release(&to->section);
    caf_section_release(&from->section);
}
