/* Memory kinds: only the host's. */
#include <gasnet_mk.h>

#include "core.h"

int gex_MK_Create(gex_MK_t *kind_p, gex_Client_t client, const gex_MK_Create_args_t *args,
                  gex_Flags_t flags)
{
    if (!kind_p || !client || !args)
        return pl_error(GASNET_ERR_BAD_ARG, "gex_MK_Create: an argument is null");
    if (flags || args->gex_flags)
        return pl_error(GASNET_ERR_BAD_ARG, "gex_MK_Create: both flags and gex_flags must be 0");
    if (args->gex_class != GEX_MK_CLASS_HOST)
        return pl_error(GASNET_ERR_BAD_ARG,
                        "gex_MK_Create: Plenum has no memory of class %d; use GEX_MK_HOST",
                        (int)args->gex_class);
    *kind_p = GEX_MK_HOST;
    return GASNET_OK;
}

void gex_MK_Destroy(gex_MK_t kind, gex_Flags_t flags)
{
    (void)flags;
    if (kind != GEX_MK_HOST)
        pl_fatal("gex_MK_Destroy: %p did not come from gex_MK_Create", (void *)kind);
}
