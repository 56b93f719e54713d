/* A coindexed operand, and the one access whose arguments differ between gfortran 15 and 16. */
#ifndef CAF_BY_ACCESSOR_H
#define CAF_BY_ACCESSOR_H

#include "accessor.h"

struct caf_selector {
    int image;
    const caf_handle *team;
    const int *team_number;
};

struct caf_operand {
    const struct caf_coarray *coarray;
    struct caf_access access; /* without its owner and object */
    struct caf_selector selector;
    int *stat;
};

#define CAF_OPERAND_PARAMETERS(name)                                                               \
    const struct caf_coarray *name##_coarray, const struct caf_descriptor *name##_bounds,          \
        const size_t *name##_length, int name##_image, int name##_accessor, void *name##_captured, \
        size_t name##_captured_size

#define CAF_OPERAND(name, team, team_number, stat)                 \
    ((struct caf_operand){name##_coarray,                          \
                          {.accessor = name##_accessor,            \
                           .bounds = name##_bounds,                \
                           .length = name##_length,                \
                           .captured = name##_captured,            \
                           .captured_size = name##_captured_size}, \
                          {name##_image, team, team_number},       \
                          stat})

/* An assignment with a coindex on both sides. */
void caf_transfer(struct caf_operand to, struct caf_operand from, size_t size, bool is_scalar);

#endif
