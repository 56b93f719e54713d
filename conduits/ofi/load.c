/* Loading libfabric, and leaving it. It is not linked, since its providers read their variables,
 * take signals and sleep while they load: that would be before main, and in every program that
 * names the conduit. */
#include "ofi.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>

#include "util/environment.h"
#include "util/hash.h"

struct pl_ofi_library pl_ofi_library;

/* The user's own values stand. */
static void set_defaults(void)
{
    /* The Omni-Path and True Scale libraries would catch fatal signals, and exit with 1. */
    setenv("HFI_NO_BACKTRACE", "1", 0);
    setenv("IPATH_NO_BACKTRACE", "1", 0);
    /* Otherwise cxi aborts when the adapter's matching entries run out. */
    setenv("FI_CXI_RX_MATCH_MODE", "hybrid", 0);
    /* Neighbours share memory already. efa's own would rule out sleeping, and leave files. */
    setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 0);
    /* Over tcp, rxm would fill 68 MB of buffers for each endpoint. This is its default on verbs. */
    if (!getenv("FI_OFI_RXM_USE_SRX"))
        setenv("FI_OFI_RXM_MSG_RX_SIZE", "128", 0);
    /* rxm sizes its queues by this. The default is too much for some adapters, and too little for a
     * large job. */
    char number[16];
    snprintf(number, sizeof number, "%u", PL_MAX(pl_job.size, 16));
    setenv("FI_UNIVERSE_SIZE", number, 0);

    /* A launcher may have given it to rank 0 alone. */
    const char *provider = pl_getenv("FI_PROVIDER");
    if (provider)
        setenv("FI_PROVIDER", provider, 0);

    /* These providers keep jobs apart by a UUID. opx ignores one with hyphens. */
    char uuid[40];
    uint32_t high = (uint32_t)pl_mix(pl_job.key), low = (uint32_t)pl_mix(~pl_job.key);
    snprintf(uuid, sizeof uuid, "%08" PRIx32 "0000400080000000%08" PRIx32, high, low);
    setenv("FI_OPX_UUID", uuid, 0);
    snprintf(uuid, sizeof uuid, "%08" PRIx32 "-0000-4000-8000-0000%08" PRIx32, high, low);
    setenv("FI_PSM2_UUID", uuid, 0);
    setenv("FI_PSM3_UUID", uuid, 0);
}

#define FIND(name) \
    (pl_ofi_library.name = (__typeof__(pl_ofi_library.name))dlsym(library, "fi_" #name))

bool pl_ofi_load(char why[PL_OFI_WHY_SIZE])
{
    set_defaults();
    void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
    if (!library || !FIND(version) || !FIND(getinfo) || !FIND(dupinfo) || !FIND(freeinfo) ||
        !FIND(fabric) || !FIND(strerror)) {
        snprintf(why, PL_OFI_WHY_SIZE,
                 "cannot load libfabric: %s. Install it on every host, or add its folder to "
                 "LD_LIBRARY_PATH.",
                 dlerror());
        return false;
    }
    uint32_t version = pl_ofi_library.version();
    snprintf(why, PL_OFI_WHY_SIZE,
             "libfabric %u.%u is too old. Add the folder of 1.17 or later to LD_LIBRARY_PATH.",
             FI_MAJOR(version), FI_MINOR(version));
    return version >= FI_VERSION(1, 17);
}

/* It runs after core's destructor, which may still serve the job. The wait has an end, since this
 * may be a child process, or a signal handler that has interrupted a poll. */
static __attribute__((destructor(101))) void keep_threads_out(void)
{
    if (!pl_ofi.channels[0])
        return;
    pl_ofi.exiting = true;
    pl_nap(PL_STORE_DRAIN_TIME);
    uint64_t until = pl_now_ns() + 500 * PL_MS;
    for (unsigned index = 0; index < PL_MAX_CHANNELS; index++)
        while (pl_ofi.channels[index] && pl_ofi.channels[index]->depth && pl_now_ns() < until)
            pl_nap(PL_STORE_DRAIN_TIME);
}
