/* The atomic subroutines. Both ATOMIC_INT_KIND and ATOMIC_LOGICAL_KIND have 32 bits. */
#include "coarray.h"
#include "puts.h"

struct atom {
    const struct caf_coarray *coarray;
    size_t offset;
    int image;
};

/* Inline, so that a mapped atom takes one instruction. */
static inline __attribute__((always_inline)) void
apply(struct atom atom, gex_OP_t op, int32_t first, int32_t second, int32_t *old, int *stat)
{
    struct caf_status status = caf_status(stat, NULL, 0);
    gex_Rank_t rank;
    int32_t unwanted;
    if (caf_unlikely(!atom.coarray)) {
        caf_refuse_unallocated(CAF_STAT_BAD_STATEMENT, &status);
    } else if (caf_unlikely(atom.offset >= atom.coarray->size)) {
        caf_fail(&status, CAF_STAT_BAD_STATEMENT,
                 "an atomic variable lies at byte %td of a coarray of %zu bytes. Check its "
                 "subscripts. gfortran cannot name one in an allocatable or pointer component.",
                 (ptrdiff_t)atom.offset, atom.coarray->size);
    } else if (caf_locate_or_self(atom.image, &rank, &status)) {
        caf_complete_puts();
        caf_await(gex_AD_OpNB_I32(caf_job.atomics, old ? old : &unwanted, rank,
                                  caf_address(rank, atom.coarray->offset + atom.offset), op, first,
                                  second, 0));
    }
}

void CAF_ENTRY(atomic_define)(const struct caf_coarray *coarray, size_t offset, int image,
                              const int32_t *value, int *stat)
{
    apply((struct atom){coarray, offset, image}, GEX_OP_SET, *value, 0, NULL, stat);
}

void CAF_ENTRY(atomic_ref)(const struct caf_coarray *coarray, size_t offset, int image,
                           int32_t *value, int *stat)
{
    apply((struct atom){coarray, offset, image}, GEX_OP_GET, 0, 0, value, stat);
    caf_let_others_run();
}

void CAF_ENTRY(atomic_cas)(const struct caf_coarray *coarray, size_t offset, int image,
                           int32_t *old, const int32_t *compare, const int32_t *value, int *stat)
{
    apply((struct atom){coarray, offset, image}, GEX_OP_FCAS, *compare, *value, old, stat);
    caf_let_others_run();
}

enum operation { ADD = 1, AND, OR, XOR };

void CAF_ENTRY(atomic_op)(enum operation operation, const struct caf_coarray *coarray,
                          size_t offset, int image, const int32_t *value, int32_t *old, int *stat)
{
    struct atom atom = {coarray, offset, image};
    if (operation == ADD)
        apply(atom, GEX_OP_FADD, *value, 0, old, stat);
    else if (operation == AND)
        apply(atom, GEX_OP_FAND, *value, 0, old, stat);
    else if (operation == OR)
        apply(atom, GEX_OP_FOR, *value, 0, old, stat);
    else
        apply(atom, GEX_OP_FXOR, *value, 0, old, stat);
}
