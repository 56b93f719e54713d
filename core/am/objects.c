#include "am/objects.h"

#include "am/thread.h"

struct pli_client pl_client;
struct pl_team pl_world;
struct pli_endpoint *_Atomic pl_endpoints[GASNET_MAXEPS];
struct pli_window *pl_windows;
bool pl_reference_only;

void pl_fail_null(const char *argument, const char *call)
{
    if (!pl_started)
        pl_fail_context(call);
    pl_fatal("%s: the %s is null. Pass one that the library has made.", call, argument);
}
