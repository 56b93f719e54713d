/* GASNet-1's names for the types of GASNet-EX, and the team that its calls imply. */
#ifndef PLENUM_GASNET1_TYPES_H
#define PLENUM_GASNET1_TYPES_H

#include <plenum/rma.h>

PLI_BEGIN_C

typedef gex_Rank_t gasnet_node_t;
typedef gex_Event_t gasnet_handle_t;
typedef gex_Token_t gasnet_token_t;
typedef gex_AM_Index_t gasnet_handler_t;
typedef gex_AM_Arg_t gasnet_handlerarg_t;
typedef gex_RMA_Value_t gasnet_register_value_t;

#define GASNET_INVALID_HANDLE GEX_EVENT_INVALID
#define SIZEOF_GASNET_REGISTER_VALUE_T SIZEOF_GEX_RMA_VALUE_T

typedef struct {
    void *addr;
    size_t len;
} gasnet_memvec_t;

extern struct pli_team *const pli_world;

PLI_END_C

#endif
