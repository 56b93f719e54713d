/* The operators of reductions, built in and user-defined. */
#ifndef PL_OPERATOR_H
#define PL_OPERATOR_H

#include <gasnet_coll.h>

#include "util/base.h"

typedef void pl_kernel(char *out, const char *left, const char *right, size_t size);

struct pl_operator {
    pl_kernel *kernel; /* or null for a user's function */
    gex_Coll_ReduceFn_t function;
    const void *cdata;
    size_t element_size;
    bool in_rank_order;
};

/* Ends the job unless the arguments name a reduction. */
void pl_operator_set(struct pl_operator *op, gex_DT_t type, size_t element_size, gex_OP_t opcode,
                     gex_Coll_ReduceFn_t function, const void *cdata, const char *call);

/* The size of count elements. Ends the job if there are none, or more than memory can hold. */
size_t pl_operand_size(const struct pl_operator *op, size_t count, const char *call);

static inline bool pl_calls_client(const struct pl_operator *op)
{
    return !op->kernel && op->function;
}

/* out = left (+) right over size bytes of whole elements. out is one of the two, or apart. */
void pl_combine(const struct pl_operator *op, char *out, const char *left, const char *right,
                size_t size);

#endif
