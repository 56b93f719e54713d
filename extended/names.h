/* The names of constants, for messages. Each takes a single bit. */
#ifndef PL_NAMES_H
#define PL_NAMES_H

#include <gasnet_fwd.h>

const char *pl_type_name(gex_DT_t type);
const char *pl_operation_name(gex_OP_t op);

#endif
