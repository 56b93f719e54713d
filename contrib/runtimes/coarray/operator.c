#include "operator.h"

#include <stdlib.h>

/* Sets each right operand, b, to an expression of it and the left one, a. */
#define FOLD(name, Type, expression)                                                   \
    static void name(const void *left, void *right, size_t count, const void *context) \
    {                                                                                  \
        const struct caf_operator *op = context;                                       \
        for (size_t i = 0; i < count; i++) {                                           \
            Type a, b;                                                                 \
            memcpy(&a, (const char *)left + i * sizeof a, sizeof a);                   \
            memcpy(&b, (char *)right + i * sizeof b, sizeof b);                        \
            b = (expression);                                                          \
            memcpy((char *)right + i * sizeof b, &b, sizeof b);                        \
        }                                                                              \
    }

/* Signed sums are done as unsigned ones, which may wrap. */
#define ARITHMETIC(name, Type, Sum)                                        \
    FOLD(fold_##name, Type,                                                \
         op->operation == CAF_SUM                ? (Type)((Sum)a + (Sum)b) \
         : (op->operation == CAF_MIN) == (a < b) ? a                       \
                                                 : b)
ARITHMETIC(int8, int8_t, uint8_t)
ARITHMETIC(int16, int16_t, uint16_t)
ARITHMETIC(int32, int32_t, uint32_t)
ARITHMETIC(int64, int64_t, uint64_t)
ARITHMETIC(int128, caf_int128, caf_uint128)
ARITHMETIC(uint8, uint8_t, uint8_t)
ARITHMETIC(uint16, uint16_t, uint16_t)
ARITHMETIC(uint32, uint32_t, uint32_t)
ARITHMETIC(uint64, uint64_t, uint64_t)
ARITHMETIC(uint128, caf_uint128, caf_uint128)
ARITHMETIC(float, float, float)
ARITHMETIC(double, double, double)
ARITHMETIC(extended, long double, long double)
ARITHMETIC(quad, caf_quad, caf_quad)

/* It is passed and returned as a complex number would be. */
typedef struct {
    caf_quad real, imaginary;
} complex_quad;

#define CALL(name, Type)                                 \
    FOLD(call_##name, Type,                              \
         op->flags &CAF_ARGUMENTS_BY_VALUE               \
             ? ((Type(*)(Type, Type))op->function)(a, b) \
             : ((Type(*)(const Type *, const Type *))op->function)(&a, &b))
/* NOLINTBEGIN(bugprone-macro-parentheses) */
CALL(int8, int8_t)
CALL(int16, int16_t)
CALL(int32, int32_t)
CALL(int64, int64_t)
CALL(int128, caf_int128)
CALL(float, float)
CALL(double, double)
CALL(extended, long double)
CALL(quad, caf_quad)
CALL(complex_float, float _Complex)
CALL(complex_double, double _Complex)
CALL(complex_extended, long double _Complex)
CALL(complex_quad, complex_quad)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct number {
    enum caf_basic_type basic;
    int kind;
    gex_DT_t data_type;
    gex_Coll_ReduceFn_t fold, call;
} numbers[] = {
    {CAF_REAL, 8, GEX_DT_DBL, fold_double, call_double},
    {CAF_INTEGER, 4, GEX_DT_I32, fold_int32, call_int32},
    {CAF_REAL, 4, GEX_DT_FLT, fold_float, call_float},
    {CAF_INTEGER, 8, GEX_DT_I64, fold_int64, call_int64},
    {CAF_INTEGER, 1, GEX_DT_USER, fold_int8, call_int8},
    {CAF_INTEGER, 2, GEX_DT_USER, fold_int16, call_int16},
    {CAF_INTEGER, 16, GEX_DT_USER, fold_int128, call_int128},
    {CAF_REAL, 10, GEX_DT_USER, fold_extended, call_extended},
    {CAF_REAL, 16, GEX_DT_USER, fold_quad, call_quad},
    {CAF_COMPLEX, 4, GEX_DT_FLT, fold_float, call_complex_float},
    {CAF_COMPLEX, 8, GEX_DT_DBL, fold_double, call_complex_double},
    {CAF_COMPLEX, 10, GEX_DT_USER, fold_extended, call_complex_extended},
    {CAF_COMPLEX, 16, GEX_DT_USER, fold_quad, call_complex_quad},
    {CAF_UNSIGNED, 1, GEX_DT_USER, fold_uint8, call_int8},
    {CAF_UNSIGNED, 2, GEX_DT_USER, fold_uint16, call_int16},
    {CAF_UNSIGNED, 4, GEX_DT_U32, fold_uint32, call_int32},
    {CAF_UNSIGNED, 8, GEX_DT_U64, fold_uint64, call_int64},
    {CAF_UNSIGNED, 16, GEX_DT_USER, fold_uint128, call_int128},
};

const struct caf_operator caf_max_of_words = {.data_type = GEX_DT_U64,
                                              .code = GEX_OP_MAX,
                                              .size = sizeof(uint64_t),
                                              .fold = fold_uint64,
                                              .operation = CAF_MAX};

static bool precedes(const char *a, const char *b, const struct caf_type *type)
{
    if (type->kind == 1)
        return memcmp(a, b, type->size) < 0;
    uint32_t one = 0, other = 0;
    for (size_t i = 0; i < type->size && one == other; i += sizeof one) {
        memcpy(&one, a + i, sizeof one);
        memcpy(&other, b + i, sizeof other);
    }
    return one < other;
}

static void fold_text(const void *left, void *right, size_t count, const void *context)
{
    const struct caf_operator *op = context;
    const char *a = left;
    for (char *b = right; count--; a += op->size, b += op->size)
        if (precedes(a, b, &op->type) == (op->operation == CAF_MIN))
            memcpy(b, a, op->size);
}

static void call_on_text(const void *left, void *right, size_t count, const void *context)
{
    typedef void by_reference(char *, size_t, const char *, const char *, size_t, size_t);
    typedef void by_value(char *, size_t, uint64_t, uint64_t, size_t, size_t);
    const struct caf_operator *op = context;
    size_t size = op->size, length = size / (size_t)op->type.kind;
    char *result = caf_malloc(size);
    const char *a = left;
    for (char *b = right; count--; a += size, b += size) {
        if (op->flags & CAF_ARGUMENTS_BY_VALUE) {
            uint64_t one = 0, other = 0;
            memcpy(&one, a, size);
            memcpy(&other, b, size);
            ((by_value *)op->function)(result, length, one, other, length, length);
        } else {
            ((by_reference *)op->function)(result, length, a, b, length, length);
        }
        memcpy(b, result, size);
    }
    free(result);
}

/* A small structure is returned in registers that depend on its components, of which gfortran says
 * nothing. A larger one is written to memory that the caller provides, whatever its size. */
#ifdef __x86_64__
enum { LARGEST_IN_REGISTERS = 16 };
#else
enum { LARGEST_IN_REGISTERS = 64 };
#endif
struct any_structure {
    _Alignas(16) char bytes[65536];
};

static void call_on_structure(const void *left, void *right, size_t count, const void *context)
{
    typedef struct any_structure function(const char *, const char *);
    const struct caf_operator *op = context;
    const char *a = left;
    for (char *b = right; count--; a += op->size, b += op->size) {
        struct any_structure result = ((function *)op->function)(a, b);
        memcpy(b, result.bytes, op->size);
    }
}

static gex_Coll_ReduceFn_t fold_for_others(const struct caf_operator *op)
{
    const struct caf_type *type = &op->type;
    bool by_value = op->flags & CAF_ARGUMENTS_BY_VALUE;
    if (type->basic == CAF_CHARACTER) {
        if (op->operation != CAF_USERS)
            return fold_text;
        if (!(op->flags & CAF_RESULT_BY_REFERENCE))
            return call_int8; /* BIND(C) */
        if (by_value && type->size > sizeof(uint64_t))
            caf_fatal("CO_REDUCE cannot pass a string of %zu bytes by value. Remove VALUE.",
                      type->size);
        return call_on_text;
    }
    if (op->operation != CAF_USERS)
        caf_fatal("gfortran passes a reduction of a component, as in a(:)%%x, as one of the whole "
                  "type. Copy the component to an array first.");
    if (by_value || type->size <= LARGEST_IN_REGISTERS || type->size > sizeof(struct any_structure))
        caf_fatal("CO_REDUCE cannot call a function on a derived type of %zu bytes%s, since "
                  "gfortran does not say how it is passed. Give the type %d to %zu bytes, and the "
                  "arguments INTENT(IN).",
                  type->size, by_value ? " with VALUE" : "", LARGEST_IN_REGISTERS + 1,
                  sizeof(struct any_structure));
    return call_on_structure;
}

void caf_operator_complete(struct caf_operator *op)
{
    static const gex_OP_t built_in[] = {
        [CAF_SUM] = GEX_OP_ADD, [CAF_MIN] = GEX_OP_MIN, [CAF_MAX] = GEX_OP_MAX};
    const struct caf_type *type = &op->type;
    enum caf_basic_type basic = type->basic == CAF_LOGICAL ? CAF_INTEGER : type->basic;
    const struct number *number = numbers, *end = numbers + CAF_COUNT(numbers);
    while (number < end && (number->basic != basic || number->kind != type->kind))
        number++;

    bool is_users = op->operation == CAF_USERS;
    op->data_type = GEX_DT_USER;
    op->code = is_users ? GEX_OP_USER_NC : GEX_OP_USER;
    op->size = type->size;
    if (number == end) {
        op->fold = fold_for_others(op);
    } else if (is_users) {
        op->fold = number->call;
    } else {
        op->data_type = number->data_type;
        op->code = number->data_type == GEX_DT_USER ? GEX_OP_USER : built_in[op->operation];
        op->size /= basic == CAF_COMPLEX ? 2 : 1;
        op->fold = number->fold;
    }
}
