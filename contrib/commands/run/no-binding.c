/* Stands in for binding.c in a build without hwloc. */
#include "binding.h"

#include "util/fatal.h"

const char *const binding_refusal =
    "--bind-to needs hwloc 2, and this Plenum was built without. Install libhwloc-dev (Debian, "
    "Ubuntu) or hwloc-devel (Fedora, RHEL) and configure it again, or bind with mpirun or srun";

void prepare_binding(void)
{
    pl_fatal("%s.", binding_refusal);
}

bool bind_rank(enum pl_binding binding, pl_rank index, pl_rank count, const char **processors)
{
    (void)binding, (void)index, (void)count, (void)processors;
    pl_fatal("%s.", binding_refusal);
}
