#include "coarray.h"

#include <stdlib.h>

#include "collective.h"
#include "component.h"
#include "segment.h"

enum registration {
    STATIC,
    ALLOCATABLE,
    STATIC_LOCK,
    ALLOCATABLE_LOCK,
    CRITICAL,
    STATIC_EVENT,
    ALLOCATABLE_EVENT,
    COMPONENT_TOKEN,
    COMPONENT_MEMORY,
    ASSOCIATE_NAME /* of CHANGE TEAM, from version 16 */
};

static struct caf_coarray *newest; /* of those that may be deregistered */
static enum { NOT_ALLOCATING, ALLOCATING, ALLOCATE_HAS_FAILED } statement;

bool caf_refuse_unallocated(enum caf_stat code, const struct caf_status *status)
{
    return caf_fail(status, code, "a coarray is used that is not allocated.");
}

bool caf_find_word(const struct caf_coarray *coarray, size_t index, uint64_t **own,
                   const struct caf_status *status)
{
    if (!coarray)
        return caf_refuse_unallocated(CAF_STAT_BAD_STATEMENT, status);
    if (index >= coarray->size / sizeof **own)
        return caf_fail(status, CAF_STAT_BAD_STATEMENT,
                        "there is no element %td in an array of %zu locks or events.",
                        (ptrdiff_t)index + 1, coarray->size / sizeof **own);
    *own = (uint64_t *)(caf_job.segment + coarray->offset) + index;
    return true;
}

/* Succeeds on every image of the team or on none. Sizes that differ all become the largest, which
 * keeps the heap symmetric. */
static void *take_together(size_t *size, const struct caf_status *status)
{
    for (;;) {
        void *memory = caf_take(CAF_SYMMETRIC, *size);
        uint64_t most[] = {*size, ~*size, !memory};
        bool met = caf_agree_on_max(most, CAF_COUNT(most), "ALLOCATE", status);
        if (met && most[0] == ~most[1] && !most[2])
            return memory;
        if (memory)
            caf_return(CAF_SYMMETRIC, *size, memory);
        if (met && most[2])
            caf_fail_for_memory(memory ? "a coarray on another image" : "a coarray", most[0],
                                status);
        statement = met ? statement : ALLOCATE_HAS_FAILED;
        if (!met || most[2])
            return NULL;
        *size = most[0];
    }
}

static bool is_intrinsic(const struct caf_descriptor *descriptor)
{
    return (descriptor->type >= CAF_INTEGER && descriptor->type <= CAF_COMPLEX) ||
           descriptor->type == CAF_CHARACTER || descriptor->type == CAF_UNSIGNED;
}

static void enlist(struct caf_coarray *coarray)
{
    coarray->older = newest;
    if (newest)
        newest->newer = coarray;
    newest = coarray;
}

static struct caf_coarray *create(size_t size, enum registration kind, void **token,
                                  struct caf_descriptor *descriptor,
                                  const struct caf_status *status)
{
    bool is_allocatable =
        kind == ALLOCATABLE || kind == ALLOCATABLE_LOCK || kind == ALLOCATABLE_EVENT;
    bool has_words = kind >= STATIC_LOCK && kind <= ALLOCATABLE_EVENT;
    if (has_words && __builtin_mul_overflow(size, sizeof(uint64_t), &size))
        size = SIZE_MAX;
    char *memory = kind == ASSOCIATE_NAME ? descriptor->data
                   : is_allocatable       ? take_together(&size, status)
                                          : caf_take(CAF_SYMMETRIC, size);
    if (!memory) {
        if (!is_allocatable)
            caf_fail_for_memory("a static coarray", size, status);
        return NULL;
    }
    if (has_words)
        memset(memory, 0, size);

    struct caf_coarray *coarray = caf_malloc(sizeof *coarray);
    *coarray = (struct caf_coarray){
        .offset = caf_offset(memory),
        .size = size,
        .role = kind == CRITICAL           ? CAF_CRITICAL
                : is_intrinsic(descriptor) ? CAF_PLAIN
                                           : CAF_COMPOUND,
        .owns_memory = kind != ASSOCIATE_NAME,
        .token = token,
        .team = caf_current,
        .variable = descriptor,
        .bounds = {.element_size = descriptor->element_size, .rank = descriptor->rank},
        .has_bounds = kind != ALLOCATABLE && kind != ASSOCIATE_NAME};
    descriptor->data = memory;
    if (is_allocatable || kind == ASSOCIATE_NAME)
        enlist(coarray);
    if (is_allocatable)
        statement = ALLOCATING;
    return coarray;
}

/* ALLOCATE of a polymorphic component, and assignment to any, claim to be a coarray's. */
static bool is_monomorphic(enum registration kind, const struct caf_descriptor *descriptor)
{
    return kind == COMPONENT_MEMORY || is_intrinsic(descriptor);
}

void CAF_ENTRY(register)(size_t size, enum registration kind, void **token,
                         struct caf_descriptor *descriptor, int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    caf_start(NULL, NULL);
    caf_component_settle();
    if (kind == COMPONENT_TOKEN)
        caf_component_declare(token, descriptor);
    else if (kind == COMPONENT_MEMORY ||
             (kind == ALLOCATABLE && caf_is_component(token, descriptor)))
        caf_component_allocate(token, descriptor, size, is_monomorphic(kind, descriptor), &status);
    else
        *token = create(size, kind, token, descriptor, &status);
}

static void note_bounds(void)
{
    for (struct caf_coarray *coarray = newest; coarray; coarray = coarray->older)
        if (!coarray->has_bounds && coarray->owns_memory) {
            signed char rank = coarray->bounds.rank;
            if (rank)
                memcpy(&coarray->bounds, coarray->variable, caf_descriptor_size(rank));
            coarray->has_bounds = true;
        }
}

void caf_sync_all(const struct caf_status *status)
{
    if (caf_unlikely(statement != NOT_ALLOCATING)) {
        bool has_failed = statement == ALLOCATE_HAS_FAILED; /* and its STAT= has said so */
        note_bounds();
        statement = NOT_ALLOCATING;
        if (has_failed)
            return;
    }
    caf_barrier(caf_current_team(), "SYNC ALL", status);
}

static void destroy(struct caf_coarray *coarray)
{
    *(coarray->newer ? &coarray->newer->older : &newest) = coarray->older;
    if (coarray->older)
        coarray->older->newer = coarray->newer;
    if (coarray->owns_memory)
        caf_return(CAF_SYMMETRIC, coarray->size, caf_job.segment + coarray->offset);
    free(coarray);
}

/* A component's token may hold anything, so a coarray's is known only by the list. */
static struct caf_coarray *find(void *const *token)
{
    struct caf_coarray *coarray = caf_is_in_segment(token) ? NULL : newest;
    while (coarray && coarray != *token)
        coarray = coarray->older;
    return coarray;
}

/* DEALLOCATE takes a coarray's components first, which other images may still be using. So the
 * first of them brings the statement's barrier forward. A failure shows again at the coarray. */
static void meet_early(void **token)
{
    if (!(token = caf_component_outermost(token)))
        return;
    struct caf_coarray *whole = newest;
    while (whole && (!whole->owns_memory || caf_offset(token) - whole->offset >= whole->size))
        whole = whole->older;
    int ignored;
    struct caf_status status = caf_status(&ignored, NULL, 0);
    if (whole && !whole->has_met)
        whole->has_met = caf_barrier(caf_current, "DEALLOCATE", &status);
}

/* The compiler adds no SYNC ALL here. If an image has stopped, the variable stays allocated. */
void CAF_ENTRY(deregister)(void **token, int keeps_token, int *stat, char *message, size_t length)
{
    struct caf_status status = caf_status(stat, message, length);
    struct caf_coarray *coarray = find(token);
    caf_component_settle();
    if (!coarray) {
        if (!keeps_token)
            meet_early(token);
        caf_component_deallocate(token);
    } else if (!coarray->owns_memory || coarray->has_met ||
               caf_barrier(caf_current, "DEALLOCATE", &status)) {
        destroy(coarray);
        *token = NULL;
    }
}

/* The compiler leaves this part of END TEAM to the library. A coarray that MOVE_ALLOC has taken to
 * another variable cannot be marked as deallocated there, so it stays as a token without memory. */
void caf_deallocate_coarrays_of(const struct caf_team *team)
{
    for (struct caf_coarray *coarray = newest, *older; coarray; coarray = older) {
        older = coarray->older;
        char *memory = caf_job.segment + coarray->offset;
        if (coarray->team != team || coarray->is_gone)
            continue;
        if (!coarray->owns_memory) {
            destroy(coarray);
        } else if (*coarray->token == coarray && coarray->variable->data == memory) {
            *coarray->token = coarray->variable->data = NULL;
            destroy(coarray);
        } else {
            caf_return(CAF_SYMMETRIC, coarray->size, memory);
            coarray->owns_memory = false;
            coarray->is_gone = true;
            coarray->size = 0;
        }
    }
}
