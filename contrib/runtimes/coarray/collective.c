/* Plenum cannot cancel a collective, so one that a stopped image will never join is left behind.
 * It must then hold nothing of the program's. So small data is copied, and large data waits for a
 * barrier. */
#include "collective.h"

#include <stdlib.h>

#include "huddle.h"
#include "puts.h"
#include "stopped.h"

enum { MOST_STAGED = 4096 };

struct caf_staging {
    _Alignas(16) char data[MOST_STAGED], result[MOST_STAGED];
    struct caf_operator op;
};

static bool begin(struct caf_team *team, const char *statement, const struct caf_status *status)
{
    caf_complete_puts();
    uint64_t begun = atomic_load_explicit(&team->begun, memory_order_relaxed) + 1;
    atomic_store_explicit(&team->begun, begun, memory_order_relaxed);
    return begun <= team->limit || caf_fail_for_stopped(statement, team->limited_by, status);
}

static bool finish(struct caf_team *team, gex_Event_t event, const char *statement,
                   const struct caf_status *status)
{
    struct caf_watch watch = {0};
    bool done;
    CAF_WAIT_UNTIL(statement, (done = gex_Event_Test(event) == GASNET_OK) ||
                                  (caf_is_overdue(&watch) && caf_is_deserted(team)));
    return done || caf_fail_for_stopped(statement, team->limited_by, status);
}

/* The result is in the staging area. */
static bool huddle(struct caf_team *team, const void *data, size_t size,
                   const struct caf_operator *op, const char *statement,
                   const struct caf_status *status)
{
    struct caf_watch watch = {0};
    bool done;
    caf_huddle_join(team, data, size);
    CAF_WAIT_UNTIL(statement, (done = caf_huddle_is_complete(team)) ||
                                  (caf_is_overdue(&watch) && caf_is_deserted(team)));
    if (done)
        caf_huddle_read(team, data ? team->staging->result : NULL, size, op);
    return done || caf_fail_for_stopped(statement, team->limited_by, status);
}

/* A barrier ahead of a collective on so many bytes. */
static bool meet(struct caf_team *team, size_t size, const char *statement,
                 const struct caf_status *status)
{
    return begin(team, statement, status) &&
           (team->huddles ? huddle(team, NULL, size, NULL, statement, status)
                          : finish(team, gex_Coll_BarrierNB(team->tm, 0), statement, status));
}

bool caf_barrier(struct caf_team *team, const char *statement, const struct caf_status *status)
{
    return meet(team, 0, statement, status);
}

/* A team that huddles starts every collective so, and thus notices members in different ones. */
static bool is_staged(size_t size, size_t most)
{
    return size && size <= (caf_current->huddles ? CAF_HUDDLE_DATA : most);
}

static gex_Event_t reduce_to_all(gex_TM_t tm, void *result, const void *data, size_t size,
                                 struct caf_operator *op)
{
    return gex_Coll_ReduceToAllNB(tm, result, data, op->data_type, op->size, size / op->size,
                                  op->code, op->fold, op, 0);
}

/* Every image needs every other one here, so all learn of one that has stopped. */
static bool reduce_staged(void *data, size_t size, bool wants_result, const struct caf_operator *op,
                          const char *statement, const struct caf_status *status)
{
    struct caf_team *team = caf_current;
    if (!begin(team, statement, status))
        return false;
    if (!team->staging)
        team->staging = caf_malloc(sizeof *team->staging);
    struct caf_staging *staging = team->staging;
    if (team->huddles) {
        if (!huddle(team, data, size, op, statement, status))
            return false;
    } else {
        staging->op = *op;
        memcpy(staging->data, data, size);
        if (!finish(team,
                    reduce_to_all(team->tm, staging->result, staging->data, size, &staging->op),
                    statement, status))
            return false;
    }
    if (wants_result)
        memcpy(data, staging->result, size);
    return true;
}

bool caf_agree_on_max(uint64_t *words, size_t count, const char *statement,
                      const struct caf_status *status)
{
    return reduce_staged(words, count * sizeof *words, true, &caf_max_of_words, statement, status);
}

/* gfortran passes a fixed-length ERRMSG= by value, and so leaves its length or its characters where
 * the address should be. Only a long string's address can be told from those. */
static struct caf_status collective_status(int *stat, char *message, size_t length)
{
    enum { LONGEST_IN_REGISTERS = 16, LEAST_ADDRESS = 1 << 20, ADDRESS_BITS = 48 };
    uintptr_t address = (uintptr_t)message;
    bool is_address = address >= LEAST_ADDRESS && !(address >> ADDRESS_BITS) &&
                      length > LONGEST_IN_REGISTERS && length < LEAST_ADDRESS;
    return caf_status(stat, is_address ? message : NULL, length);
}

/* The same shifts a string's length into the argument before or after its own. */
static int character_kind(size_t size, const char *before, int length, size_t after)
{
    size_t candidates[] = {(uintptr_t)before, (size_t)length, (uint32_t)after};
    for (size_t i = 0; size && i < CAF_COUNT(candidates); i++)
        if (candidates[i] == size || candidates[i] * 4 == size)
            return (int)(size / candidates[i]);
    return 1;
}

/* real(10) and real(16) have the same descriptor. Read as a real(16), the first has its leading bit
 * in the middle, and padding for an exponent. No usual real(16) has the usual padding: 0, or all
 * ones. With other padding, the values may make sense either way. */
static bool find_real_kind(const char *data, size_t size, int *kind, const char *statement,
                           const struct caf_status *status)
{
    enum { IS_10, MAY_BE_10, IS_16, BIAS = 0x3fff, USUAL_EXPONENTS = 256 };
    uint64_t signs[IS_16 + 1] = {0}, halves[2];
    for (size_t at = 0; at < size; at += sizeof halves) {
        memcpy(halves, data + at, sizeof halves);
        bool has_leading_bit = halves[0] >> 63;
        signs[IS_10] |= has_leading_bit && (halves[1] >> 48 == 0 || halves[1] >> 48 == UINT16_MAX);
        if (halves[0])
            signs[has_leading_bit && abs((int)(halves[1] & 0x7fff) - BIAS) < USUAL_EXPONENTS
                      ? MAY_BE_10
                      : IS_16] = 1;
    }
    if (!caf_agree_on_max(signs, CAF_COUNT(signs), statement, status))
        return false;
    *kind = signs[IS_10] ? 10 : 16;
    if (*kind == 16 && signs[MAY_BE_10] && !signs[IS_16] && caf_current->size > 1)
        CAF_WARN_ONCE("warning: %s takes its argument as real(16), which gfortran leaves open. If "
                      "it is real(10), the result is wrong: use another kind.",
                      statement);
    return true;
}

static void reduce_packed(char *data, size_t size, int result_image, struct caf_operator *op,
                          const char *statement, const struct caf_status *status)
{
    struct caf_team *team = caf_current;
    struct caf_type *type = &op->type;
    if (CAF_HAS_REAL_10 && (type->basic == CAF_REAL || type->basic == CAF_COMPLEX) &&
        type->kind == 16 && !find_real_kind(data, size, &type->kind, statement, status))
        return;
    caf_operator_complete(op);
    if (is_staged(size, MOST_STAGED)) {
        bool wants_result = !result_image || (uint32_t)result_image == team->place + 1;
        reduce_staged(data, size, wants_result, op, statement, status);
    } else if (meet(team, size, statement, status) && size) {
        caf_await_in(statement, result_image ? gex_Coll_ReduceToOneNB(
                                                   team->tm, (gex_Rank_t)result_image - 1, data,
                                                   data, op->data_type, op->size, size / op->size,
                                                   op->code, op->fold, op, 0)
                                             : reduce_to_all(team->tm, data, data, size, op));
    }
}

static char *pack(const struct caf_section *section)
{
    if (caf_is_contiguous(section))
        return section->base;
    char *packed = caf_malloc(caf_section_size(section));
    caf_section_pack(packed, section);
    return packed;
}

static void unpack(const struct caf_section *section, char *packed)
{
    if (packed == section->base)
        return;
    caf_section_unpack(section, packed);
    free(packed);
}

static void reduce(const struct caf_descriptor *variable, int kind, int result_image,
                   struct caf_operator op, struct caf_status status)
{
    static const char *const names[] = {"CO_SUM", "CO_MIN", "CO_MAX", "CO_REDUCE"};
    gex_Rank_t rank;
    caf_current_team();
    if (!caf_locate_or_self(result_image, &rank, &status))
        return;
    if (variable->type != CAF_CHARACTER)
        kind = (int)variable->element_size / (variable->type == CAF_COMPLEX ? 2 : 1);
    struct caf_section section;
    caf_section_describe(&section, variable, kind);
    op.type = section.type;
    char *data = pack(&section);
    reduce_packed(data, caf_section_size(&section), result_image, &op, names[op.operation],
                  &status);
    unpack(&section, data);
}

void CAF_ENTRY(co_sum)(const struct caf_descriptor *variable, int result_image, int *stat,
                       char *message, size_t length)
{
    reduce(variable, 0, result_image, (struct caf_operator){.operation = CAF_SUM},
           collective_status(stat, message, length));
}

void CAF_ENTRY(co_min)(const struct caf_descriptor *variable, int result_image, int *stat,
                       char *message, int characters, size_t length)
{
    reduce(variable, character_kind(variable->element_size, message, characters, length),
           result_image, (struct caf_operator){.operation = CAF_MIN},
           collective_status(stat, message, length));
}

void CAF_ENTRY(co_max)(const struct caf_descriptor *variable, int result_image, int *stat,
                       char *message, int characters, size_t length)
{
    reduce(variable, character_kind(variable->element_size, message, characters, length),
           result_image, (struct caf_operator){.operation = CAF_MAX},
           collective_status(stat, message, length));
}

void CAF_ENTRY(co_reduce)(const struct caf_descriptor *variable, void (*function)(void), int flags,
                          int result_image, int *stat, char *message, int characters, size_t length)
{
    reduce(variable, character_kind(variable->element_size, message, characters, length),
           result_image,
           (struct caf_operator){.operation = CAF_USERS, .function = function, .flags = flags},
           collective_status(stat, message, length));
}

/* A short one is a maximum, in which the others give zeroes. */
static void broadcast_packed(char *data, size_t size, gex_Rank_t root,
                             const struct caf_status *status)
{
    static const char statement[] = "CO_BROADCAST";
    struct caf_team *team = caf_current;
    uint64_t words[32];
    if (is_staged(size, sizeof words)) {
        size_t padded = (size + sizeof *words - 1) & -sizeof *words;
        memset(words, 0, padded);
        if (team->place == root)
            memcpy(words, data, size);
        if (reduce_staged(words, padded, true, &caf_max_of_words, statement, status))
            memcpy(data, words, size);
    } else if (meet(team, size, statement, status) && size) {
        caf_await_in(statement, gex_Coll_BroadcastNB(team->tm, root, data, data, size, 0));
    }
}

/* An allocatable component comes as a row from 1 whose span and offset are undefined. By chance
 * they may be those of a pointer to components. */
static bool may_be_component(const struct caf_descriptor *variable,
                             const struct caf_section *section)
{
    if (variable->rank != 1 || variable->dims[0].lower != 1 || variable->dims[0].stride != 1)
        return false;
    if (!caf_is_contiguous(section) && variable->offset == -1)
        CAF_WARN_ONCE("warning: CO_BROADCAST takes an array as contiguous, which gfortran leaves "
                      "open. That is wrong if it is %s: then copy it first.",
                      "a pointer to components, or of substrings");
    return true;
}

void CAF_ENTRY(co_broadcast)(const struct caf_descriptor *variable, int source_image, int *stat,
                             char *message, size_t length)
{
    struct caf_status status = collective_status(stat, message, length);
    gex_Rank_t rank;
    caf_current_team();
    if (!caf_locate(source_image, &rank, CAF_STAT_BAD_STATEMENT, &status))
        return;
    struct caf_section section;
    caf_section_describe(&section, variable, 1);
    if (!variable->data) /* a component that is not allocated */
        caf_section_start(&section, NULL, section.type, 0);
    else if (may_be_component(variable, &section))
        caf_section_start(&section, variable->data, section.type, section.count);
    char *data = pack(&section);
    broadcast_packed(data, caf_section_size(&section), (gex_Rank_t)source_image - 1, &status);
    unpack(&section, data);
}
