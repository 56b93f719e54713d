#include "amx/state.h"

#include <stdarg.h>
#include <stdio.h>

int AMX_VerboseErrors = 1;
struct pl_lock pl_amx_state_lock;
pl_handler_id pl_amx_handler;
struct pli_amx_endpoint **pl_amx_by_index;
uint32_t pl_amx_indices_used;
atomic_uint pl_amx_users;
struct pli_amx_bundle *pl_amx_bundles;
_Thread_local struct pl_amx_token *pl_amx_running;

int pl_amx_error(int code, const char *call, const char *format, ...)
{
    if (AMX_VerboseErrors) {
        char text[256];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        pl_warn("%s: %s", call, text);
    }
    return code;
}

struct pli_amx_endpoint *pl_amx_find(uint32_t id)
{
    uint32_t index = id % PL_AMX_ENDPOINTS;
    struct pli_amx_endpoint *endpoint = index < pl_amx_indices_used ? pl_amx_by_index[index] : NULL;
    return endpoint && endpoint->id == id && endpoint->bundle ? endpoint : NULL;
}

int AMX_enEqual(en_t one, en_t other)
{
    return one.pli_rank == other.pli_rank && one.pli_id == other.pli_id;
}
