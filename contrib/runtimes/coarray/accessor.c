#include "accessor.h"

#include <stdlib.h>

#include "call.h"
#include "guard.h"
#include "section.h"

/* "buffer" is a descriptor, or else a setter's value and the address of a pointer to a getter's.
 * The lengths are those of the arguments that are strings, in their order. */
typedef void getter(void *captured, const int *caller, void *buffer, int32_t *must_free,
                    void *object, void *token, size_t offset, const size_t *, const size_t *);
typedef void setter(void *captured, const int *caller, void *object, void *buffer, void *token,
                    size_t offset, const size_t *, const size_t *);
typedef void tester(void *captured, const int *caller, int32_t *result, void *object, void *token,
                    size_t offset);

/* Every image runs the same constructors, and so has them in the same order. */
static struct accessor {
    int hash;
    void (*function)(void);
} * accessors;
static int accessor_count;

void CAF_ENTRY(register_accessor)(int hash, void (*function)(void))
{
    accessors = caf_realloc(accessors, (size_t)(accessor_count + 1) * sizeof *accessors);
    accessors[accessor_count++] = (struct accessor){hash, function};
}

/* Nothing needs sorting, since each reference looks its accessor up only once. */
void CAF_ENTRY(register_accessors_finish)(void) {}

int CAF_ENTRY(get_remote_function_index)(int hash)
{
    int found = -1;
    for (int i = 0; i < accessor_count; i++) {
        if (accessors[i].hash != hash)
            continue;
        if (found >= 0 && accessors[found].function != accessors[i].function)
            caf_fatal("gfortran has given two coindexed references the hash %d. Rename a source "
                      "file or a coarray, so that they differ.",
                      hash);
        found = i;
    }
    if (found < 0)
        caf_fatal("gfortran has registered no accessor with the hash %d. Move the coindexed "
                  "reference into a procedure of a module.",
                  hash);
    return found;
}

/* Running one, here. */

struct run {
    enum action { GET, SET, TEST } action;
    const struct caf_access *access;
    char *object; /* in this process */
    struct caf_captured captured;
    struct caf_value value;
    int32_t result; /* a getter's must_free, or a tester's answer */
};

static void run_accessor(struct run *run)
{
    const struct caf_access *access = run->access;
    struct caf_value *value = &run->value;
    struct caf_descriptor descriptor;
    void *object = access->is_indirect ? (void *)&run->object : run->object,
         *token = &run->captured;
    if (access->bounds) {
        object = memcpy(&descriptor, access->bounds, caf_descriptor_size(access->bounds->rank));
        descriptor.data = run->object;
    }
    void (*function)(void) = accessors[access->accessor].function;
    int caller = (int)run->captured.caller + 1;
    if (run->action == GET)
        ((getter *)function)(access->captured, &caller,
                             value->array ? (void *)value->array : &value->data, &run->result,
                             object, token, 0, value->length ? value->length : access->length,
                             access->length);
    else if (run->action == SET)
        ((setter *)function)(access->captured, &caller, object,
                             value->array ? (void *)value->array : value->data, token, 0,
                             access->is_text ? access->length : value->length, value->length);
    else
        ((tester *)function)(access->captured, &caller, &run->result, object, token, 0);
}

/* A getter of a scalar only points at it. */
static void get_scalar(struct run *run)
{
    char *wanted = run->value.data;
    run_accessor(run);
    if (run->value.data == wanted)
        return;
    memmove(wanted, run->value.data, run->value.size);
    if (run->result)
        free(run->value.data);
    run->value.data = wanted;
}

/* The caller's bounds start at 0, but a getter may count on 1. */
static void fill_array(struct run *run)
{
    struct caf_descriptor *wanted = run->value.array, from_one;
    run->value.array = memcpy(&from_one, wanted, caf_descriptor_size(wanted->rank));
    for (int i = 0; i < from_one.rank; i++)
        from_one.dims[i] = (struct caf_bounds){0, 1, (ptrdiff_t)caf_extent(&wanted->dims[i])};
    caf_lay_out(&from_one);
    run_accessor(run);
    run->value.array = wanted;
}

static void run_and_copy(void *argument)
{
    struct run *run = argument;
    if (run->action != GET) {
        run_accessor(run);
    } else if (!run->value.array) {
        get_scalar(run);
    } else if (run->value.array->data) {
        fill_array(run);
    } else {
        run_accessor(run);
        caf_lay_out(run->value.array); /* it may have given the span of its source */
    }
}

static bool run_here(struct run *run)
{
    run->captured.token.role = CAF_CAPTURED;
    run->result = 0;
    if (run->access->needs_owner)
        return caf_run_guarded(run_and_copy, run);
    run_and_copy(run);
    return true;
}

/* Running one on its owner. */

/* Up to three parts follow, each aligned: the object's descriptor, the captured data, and the
 * value. That is an array's descriptor, and the bytes if they are to be set. */
struct request {
    _Alignas(16) enum action action;
    int hash;
    struct caf_access access; /* its pointers are the caller's */
    struct caf_value value;
    size_t object_length, value_length;
};

/* A value that was got follows. */
struct answer {
    _Alignas(16) bool has_run;
    int32_t result;
    size_t length;
};

static size_t aligned(size_t size)
{
    return (size + 15) & -(size_t)16;
}

struct parts {
    gex_Memvec_t list[10];
    size_t count;
    void *to_free;
    struct caf_descriptor array;
};

static void add(struct parts *parts, const void *data, size_t size)
{
    static const char padding[16];
    parts->list[parts->count++] = (gex_Memvec_t){(void *)data, size};
    if (size < aligned(size))
        parts->list[parts->count++] = (gex_Memvec_t){(void *)padding, aligned(size) - size};
}

static void *next_part(char **rest, size_t size)
{
    *rest += aligned(size);
    return *rest - aligned(size);
}

static void add_value(struct parts *parts, const struct caf_value *value)
{
    if (!value->array) {
        add(parts, value->data, value->size);
        return;
    }
    struct caf_section section;
    caf_section_describe(&section, value->array, 1);
    size_t size = caf_lay_out_like(&parts->array, value->array);
    if (!caf_is_contiguous(&section))
        caf_section_pack(parts->to_free = caf_malloc(size), &section);
    add(parts, &parts->array, caf_descriptor_size(value->array->rank));
    add(parts, parts->to_free ? parts->to_free : section.base, size);
}

static struct caf_descriptor *next_descriptor(char **rest)
{
    return next_part(rest, caf_descriptor_size(((struct caf_descriptor *)*rest)->rank));
}

static void find_value(struct caf_value *value, char *rest)
{
    if (value->array) {
        value->array = next_descriptor(&rest);
        value->array->data = rest;
    }
    value->data = rest;
}

/* A getter that knows the shape may count on the memory being there. */
static struct caf_descriptor *make_room(struct caf_descriptor *array,
                                        const struct caf_descriptor *callers)
{
    if (callers->data) {
        size_t size = caf_lay_out_like(array, callers);
        array->data = caf_malloc(size);
    }
    return array;
}

void caf_serve_access(struct caf_parcel *parcel)
{
    char *rest = parcel->data;
    struct request *request = next_part(&rest, sizeof *request);
    struct caf_access *access = &request->access;
    if (access->accessor >= accessor_count || accessors[access->accessor].hash != request->hash)
        caf_fatal("image %u runs another program. All must run the same one.", parcel->source + 1);
    struct run run = {request->action, access, access->object,
                      .captured = {.caller = parcel->source, .address = access->captured},
                      .value = request->value};
    access->bounds = access->bounds ? next_descriptor(&rest) : NULL;
    access->captured = next_part(&rest, access->captured_size);
    access->length = access->length ? &request->object_length : NULL;
    run.value.length = run.value.length ? &request->value_length : NULL;

    struct caf_descriptor got = {0};
    if (run.action == SET)
        find_value(&run.value, rest);
    else if (run.value.array)
        run.value.array = make_room(&got, next_descriptor(&rest));
    else
        got.data = run.value.data = caf_malloc(run.value.size);
    struct answer answer = {.has_run = run_here(&run)};
    answer.result = run.result;
    answer.length = request->value_length;

    struct parts parts = {0};
    add(&parts, &answer, sizeof answer);
    if (answer.has_run && run.action == GET)
        add_value(&parts, &run.value);
    caf_answer(parcel, parts.list, parts.count);
    free(parts.to_free);
    free(got.data);
}

static void receive_array(struct caf_descriptor *to, const struct caf_descriptor *from)
{
    struct caf_section source, target;
    caf_section_describe(&source, from, 1);
    if (!to->data) {
        size_t size = caf_lay_out_like(to, from);
        to->data = caf_malloc(size);
    }
    caf_section_describe(&target, to, 1);
    if (source.count != target.count)
        caf_fatal("a coindexed reference gives %zu elements to %zu. The shapes must agree.",
                  source.count, target.count);
    caf_section_assign(&target, &source);
}

static bool run_on_owner(struct run *run)
{
    const struct caf_access *access = run->access;
    struct caf_value *value = &run->value;
    struct request request = {
        run->action, accessors[access->accessor].hash,     *access,
        *value,      access->length ? *access->length : 0, value->length ? *value->length : 0};
    struct parts parts = {0};
    add(&parts, &request, sizeof request);
    if (access->bounds)
        add(&parts, access->bounds, caf_descriptor_size(access->bounds->rank));
    add(&parts, access->captured, access->captured_size);
    if (run->action == SET)
        add_value(&parts, value);
    else if (value->array)
        add(&parts, value->array, caf_descriptor_size(value->array->rank));
    struct caf_parcel *parcel = caf_call(access->owner, CAF_ACCESS, parts.list, parts.count);
    free(parts.to_free);

    char *rest = parcel->data;
    struct answer answer = *(struct answer *)next_part(&rest, sizeof answer);
    run->result = answer.result;
    if (answer.has_run && run->action == GET) {
        struct caf_value got = *value;
        find_value(&got, rest);
        if (value->array)
            receive_array(value->array, got.array);
        else
            memcpy(value->data, got.data, value->size);
        if (value->length)
            *value->length = answer.length;
    }
    free(parcel);
    return answer.has_run;
}

static bool run_anywhere(struct run *run, enum action action, const struct caf_access *access)
{
    const struct caf_window *window = &caf_job.windows[access->owner];
    run->action = action;
    run->access = access;
    run->captured.caller = caf_job.rank;
    run->captured.address = access->captured;
    if (access->owner == caf_job.rank)
        run->object = access->object;
    else if (window->mapped && !access->needs_owner)
        run->object = window->mapped + (access->object - window->owners);
    else
        return run_on_owner(run);
    return run_here(run);
}

bool caf_accessor_get(const struct caf_access *access, struct caf_value *value)
{
    struct run run;
    run.value = *value;
    return run_anywhere(&run, GET, access);
}

bool caf_accessor_set(const struct caf_access *access, const struct caf_value *value)
{
    struct run run;
    run.value = *value;
    return run_anywhere(&run, SET, access);
}

bool caf_accessor_test(const struct caf_access *access, bool *is_present)
{
    struct run run;
    run.value = (struct caf_value){0};
    bool has_run = run_anywhere(&run, TEST, access);
    *is_present = run.result;
    return has_run;
}
