/* Compiled once for each conduit and thread mode: binds the layers into one library. */
#undef PLENUM_ANY_LIBRARY
#define PLI_IS_THE_LIBRARY

#include "library.h"
#include "extended.h"
#include "job/fatal.h"

#include <plenum/library.h>

extern const struct pl_conduit pl_conduit_smp;

#ifdef GASNET_CONDUIT_SMP
#define NETWORK NULL
#else
extern const struct pl_conduit PLI_CONDUIT_TABLE;
#define NETWORK (&PLI_CONDUIT_TABLE)
#endif

const struct pl_library pl_library = {
    .conduit_name = PLI_CONDUIT_FOLDER,
#ifdef GASNET_PAR
    .threaded = true,
#endif
    .shared_memory = &pl_conduit_smp,
    .network = NETWORK,
    .start_extended = pl_extended_start,
    .all_gather = pl_all_gather,
};

const char PLI_LIBRARY_MARK[] = "libgasnet-" PLI_CONDUIT_FOLDER " (" PLI_MODE_NAME ")";

/* The linker names this when it is given two static libraries. */
const char pli_link_only_one_gasnet_library = 0;

/* It accepts two shared ones, and the first then answers every call. Being weak, this is the
 * first's. */
__attribute__((weak)) const char *pli_library_in_use = PLI_LIBRARY_MARK;

__attribute__((constructor)) static void refuse_second_library(void)
{
    if (pli_library_in_use != PLI_LIBRARY_MARK)
        pl_fatal("this program is linked with both %s and %s. Build all of it for one conduit and "
                 "one thread mode.",
                 pli_library_in_use, PLI_LIBRARY_MARK);
}
