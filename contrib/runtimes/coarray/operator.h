/* The operations of CO_SUM, CO_MIN, CO_MAX and CO_REDUCE, in the terms of Plenum's reductions. */
#ifndef CAF_OPERATOR_H
#define CAF_OPERATOR_H

#include "job.h"
#include "section.h"

enum caf_operation { CAF_SUM, CAF_MIN, CAF_MAX, CAF_USERS };

struct caf_operator {
    gex_DT_t data_type;
    gex_OP_t code;
    size_t size;              /* of an operand: half an element in a complex sum */
    gex_Coll_ReduceFn_t fold; /* gets the operator as its last argument */

    enum caf_operation operation;
    struct caf_type type;
    void (*function)(void); /* CO_REDUCE's */
    enum { CAF_RESULT_BY_REFERENCE = 1, CAF_ARGUMENTS_BY_VALUE = 4 } flags;
};

extern const struct caf_operator caf_max_of_words; /* of 64 bits, unsigned */

/* Fills in the first half from the second. A type that cannot be served ends the job. */
void caf_operator_complete(struct caf_operator *op);

#endif
