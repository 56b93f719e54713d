#include "coll/operator.h"

#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "util/cancel.h"

/* Working on copies frees the compiler from aliasing and alignment, so a block becomes vector
 * instructions at -O2. */
#define COMBINE_BLOCKS(type, bytes, expression)                      \
    for (; size - at >= (bytes); at += (bytes)) {                    \
        type lefts[(bytes) / sizeof(type)], rights[PL_COUNT(lefts)]; \
        memcpy(lefts, left + at, bytes);                             \
        memcpy(rights, right + at, bytes);                           \
        for (size_t i = 0; i < PL_COUNT(lefts); i++) {               \
            type a = lefts[i], b = rights[i];                        \
            rights[i] = (expression);                                \
        }                                                            \
        memcpy(out + at, rights, bytes);                             \
    }

#define KERNEL(name, type, expression)                                            \
    static void name(char *out, const char *left, const char *right, size_t size) \
    {                                                                             \
        size_t at = 0;                                                            \
        _Pragma("GCC unroll 4") COMBINE_BLOCKS(type, 16, expression);             \
        COMBINE_BLOCKS(type, sizeof(type), expression);                           \
    }

#define ORDER_KERNELS(suffix, type)           \
    KERNEL(min_##suffix, type, a < b ? a : b) \
    KERNEL(max_##suffix, type, a > b ? a : b)

#define ARITHMETIC_KERNELS(suffix, type) \
    KERNEL(add_##suffix, type, a + b)    \
    KERNEL(mult_##suffix, type, (a) * (b))

ORDER_KERNELS(i32, int32_t)
ORDER_KERNELS(u32, uint32_t)
ORDER_KERNELS(i64, int64_t)
ORDER_KERNELS(u64, uint64_t)
ORDER_KERNELS(flt, float)
ORDER_KERNELS(dbl, double)
ARITHMETIC_KERNELS(u32, uint32_t)
ARITHMETIC_KERNELS(u64, uint64_t)
ARITHMETIC_KERNELS(flt, float)
ARITHMETIC_KERNELS(dbl, double)
KERNEL(and_bits, uint32_t, (a) & (b))
KERNEL(or_bits, uint32_t, a | b)
KERNEL(xor_bits, uint32_t, a ^ b)

/* Both levels go by bit number, of GEX_DT_* and of GEX_OP_*. Signed sums and products wrap. */
static const struct {
    size_t size;
    pl_kernel *kernels[8];
} types[] = {
    {4, {and_bits, or_bits, xor_bits, add_u32, NULL, mult_u32, min_i32, max_i32}},
    {4, {and_bits, or_bits, xor_bits, add_u32, NULL, mult_u32, min_u32, max_u32}},
    {8, {and_bits, or_bits, xor_bits, add_u64, NULL, mult_u64, min_i64, max_i64}},
    {8, {and_bits, or_bits, xor_bits, add_u64, NULL, mult_u64, min_u64, max_u64}},
    {sizeof(float), {NULL, NULL, NULL, add_flt, NULL, mult_flt, min_flt, max_flt}},
    {sizeof(double), {NULL, NULL, NULL, add_dbl, NULL, mult_dbl, min_dbl, max_dbl}},
};

static bool is_one_of(uint32_t value, uint32_t last_bit)
{
    return value && value <= last_bit && !(value & (value - 1));
}

void pl_operator_set(struct pl_operator *op, gex_DT_t type, size_t element_size, gex_OP_t opcode,
                     gex_Coll_ReduceFn_t function, const void *cdata, const char *call)
{
    if (!is_one_of(type, GEX_DT_USER))
        pl_fatal("%s: 0x%x is not a data type. Pass one GEX_DT_ constant.", call, type);
    bool built_in = type != GEX_DT_USER;
    if (built_in && element_size != types[__builtin_ctz(type)].size)
        pl_fatal("%s: the element size is %zu, but the data type has %zu bytes.", call,
                 element_size, types[__builtin_ctz(type)].size);
    if (!element_size)
        pl_fatal("%s: the element size is 0. It must be at least 1.", call);

    *op = (struct pl_operator){NULL, function, cdata, element_size, opcode == GEX_OP_USER_NC};
    if (opcode == GEX_OP_USER || opcode == GEX_OP_USER_NC) {
        if (!function)
            pl_fatal("%s: a user-defined operation needs a function, but it is null.", call);
        return;
    }
    if (built_in && is_one_of(opcode, GEX_OP_MAX))
        op->kernel = types[__builtin_ctz(type)].kernels[__builtin_ctz(opcode)];
    if (!op->kernel)
        pl_fatal(
            "%s: operation 0x%x cannot reduce data type 0x%x. Use GEX_OP_ADD, MULT, MIN or MAX "
            "on a built-in type, AND, OR or XOR on an integer, or USER or USER_NC on any type.",
            call, opcode, type);
}

size_t pl_operand_size(const struct pl_operator *op, size_t count, const char *call)
{
    ptrdiff_t size;
    if (__builtin_mul_overflow(op->element_size, count, &size) || !size)
        pl_fatal("%s: cannot reduce %zu elements of %zu bytes. The count must be at least 1, and "
                 "the elements must fit in memory.",
                 call, count, op->element_size);
    return (size_t)size;
}

/* A user's function overwrites its right operand, so a result on the left goes through a buffer. */
static void combine_into_left(const struct pl_operator *op, char *left, const char *right,
                              size_t size)
{
    _Alignas(PL_CACHE_LINE) char small[4096];
    size_t max = PL_MAX(sizeof small / op->element_size, 1) * op->element_size;
    char *buffer = max > sizeof small ? pl_malloc(max) : small;
    for (size_t at = 0; at < size; at += max) {
        size_t part = PL_MIN(max, size - at);
        memcpy(buffer, right + at, part);
        op->function(left + at, buffer, part / op->element_size, op->cdata);
        memcpy(left + at, buffer, part);
    }
    if (buffer != small)
        free(buffer);
}

void pl_combine(const struct pl_operator *op, char *out, const char *left, const char *right,
                size_t size)
{
    if (pl_likely(op->kernel)) {
        op->kernel(out, left, right, size);
        return;
    }
    PL_NO_CANCELLATION;
    if (out == left) {
        combine_into_left(op, out, right, size);
    } else {
        if (out != right)
            memcpy(out, right, size);
        op->function(left, out, size / op->element_size, op->cdata);
    }
}
