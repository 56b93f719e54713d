/* Atomic operations on one number of 32 or 64 bits. */
#include "strict.h"

union number {
    int32_t i32;
    uint32_t u32;
    int64_t i64;
    uint64_t u64;
    float f32;
    double f64;
};

size_t size_of(enum fi_datatype datatype)
{
    if (datatype == FI_INT32 || datatype == FI_UINT32 || datatype == FI_FLOAT)
        return 4;
    return datatype == FI_INT64 || datatype == FI_UINT64 || datatype == FI_DOUBLE ? 8 : 0;
}

bool offers_atomic(enum fi_datatype datatype, enum fi_op op, uint64_t flags)
{
    uint32_t ops = 1 << FI_MIN | 1 << FI_MAX | 1 << FI_SUM | 1 << FI_PROD | 1 << FI_ATOMIC_WRITE;
    if (datatype != FI_FLOAT && datatype != FI_DOUBLE)
        ops |= 1 << FI_BOR | 1 << FI_BAND | 1 << FI_BXOR;
    if (flags & FI_FETCH_ATOMIC)
        ops |= 1 << FI_ATOMIC_READ;
    if (flags & FI_COMPARE_ATOMIC)
        ops = 1 << FI_CSWAP;
    return profile.caps & FI_ATOMIC && size_of(datatype) && op < 32 &&
           (ops & profile.atomic_ops) >> op & 1;
}

/* Sums and products of signed numbers are taken as unsigned, so that they wrap. */
#define COMBINE(compared, computed)                                             \
    (op == FI_SUM     ? (union number){.computed = old.computed + new.computed} \
     : op == FI_PROD  ? (union number){.computed = old.computed * new.computed} \
     : op == FI_MIN   ? (new.compared < old.compared ? new : old)               \
     : op == FI_MAX   ? (new.compared > old.compared ? new : old)               \
     : op == FI_CSWAP ? (compare.compared == old.compared ? new : old)          \
                      : new)

static union number combine(enum fi_datatype datatype, enum fi_op op, union number old,
                            union number new, union number compare)
{
    if (op == FI_BOR || op == FI_BAND || op == FI_BXOR)
        return (union number){.u64 = op == FI_BOR    ? old.u64 | new.u64
                                     : op == FI_BAND ? old.u64 &new.u64
                                                     : old.u64 ^ new.u64};
    switch (datatype) {
    case FI_INT32:
        return COMBINE(i32, u32);
    case FI_UINT32:
        return COMBINE(u32, u32);
    case FI_INT64:
        return COMBINE(i64, u64);
    case FI_UINT64:
        return COMBINE(u64, u64);
    case FI_FLOAT:
        return COMBINE(f32, f32);
    default:
        return COMBINE(f64, f64);
    }
}

/* Atomic only among the operations of one domain: an adapter does not lock the processor's cache.
 */
void apply_atomic(const struct header *header, void *target, const char *operands, void *old)
{
    size_t size = header->size;
    REQUIRE((uintptr_t)target % size == 0, "an atomic operation's target is not aligned");
    union number before = {.u64 = 0}, operand = before, compare = before;
    memcpy(&before, target, size);
    memcpy(&operand, operands, size);
    memcpy(&compare, operands + size, size);
    memcpy(old, &before, size);
    if (header->op == FI_ATOMIC_READ)
        return;
    union number after = combine(header->datatype, header->op, before, operand, compare);
    memcpy(target, &after, size);
}
