/* AMUDP's names for what amx.h declares. They work on every conduit. */
#ifndef PLENUM_AMUDP_H
#define PLENUM_AMUDP_H

#include <amx.h>

typedef uint32_t amudp_node_t;
typedef amx_category_t amudp_category_t;
typedef amx_handler_fn_t amudp_handler_fn_t;
typedef amx_stats_t amudp_stats_t;

#define amudp_Short amx_Short
#define amudp_Medium amx_Medium
#define amudp_Long amx_Long
#define amudp_NumCategories amx_NumCategories

#define AMUDP_AggregateStatistics AMX_AggregateStatistics
#define AMUDP_DumpStatistics AMX_DumpStatistics
#define AMUDP_GetEndpointStatistics AMX_GetEndpointStatistics
#define AMUDP_GetSourceId AMX_GetSourceId
#define AMUDP_GetTokenInfo AMX_GetTokenInfo
#define AMUDP_ResetEndpointStatistics AMX_ResetEndpointStatistics
#define AMUDP_SetTranslationTag AMX_SetTranslationTag
#define AMUDP_enEqual AMX_enEqual
#define AMUDP_initial_stats AMX_initial_stats

#endif
