/* What differs between PMIx 3.2 and 6. */
#ifndef PL_PMIX_COMPAT_H
#define PL_PMIX_COMPAT_H

#include <pmix.h>

static inline void pl_pmix_load(pmix_info_t *info, const char *key, const void *data,
                                pmix_data_type_t type)
{
#if PMIX_VERSION_MAJOR > 4 || (PMIX_VERSION_MAJOR == 4 && PMIX_VERSION_MINOR >= 2)
    PMIx_Info_load(info, key, data, type);
#else
    PMIX_INFO_LOAD(info, key, data, type);
#endif
}

#ifndef PMIX_ERR_LOST_CONNECTION
#define PMIX_ERR_LOST_CONNECTION PMIX_ERR_LOST_CONNECTION_TO_SERVER
#endif

#endif
