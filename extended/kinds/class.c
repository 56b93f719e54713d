/* The classes that this build has. plenum-info links this without the rest of the library. */
#include "kinds/class.h"

#include <stdio.h>

#define NO_CUDA "this Plenum was configured without --enable-kind-cuda-uva. Build it with that"

static const struct pl_device_class *const classes[] = {
#ifdef GASNET_HAVE_MK_CLASS_CUDA_UVA
    &pl_cuda,
#endif
    NULL};

size_t pli_list_devices(struct pli_device_facts *list, size_t max, char *why, size_t why_size)
{
    size_t total = 0;
    snprintf(why, why_size, NO_CUDA);
    for (const struct pl_device_class *const *ops = classes; *ops; ops++)
        for (int number = 0, count = (*ops)->count(why, why_size); number < count; number++)
            if (total++ < max)
                (*ops)->describe(number, &list[total - 1]);
    return total;
}

const struct pl_device_class *pl_class_for(gex_MK_Class_t id)
{
    for (const struct pl_device_class *const *ops = classes; *ops; ops++)
        if ((*ops)->id == id)
            return *ops;
    if (id == GEX_MK_CLASS_CUDA_UVA)
        pl_error(GASNET_ERR_BAD_ARG, "gex_MK_Create: " NO_CUDA ".");
    else
        pl_error(GASNET_ERR_BAD_ARG,
                 "gex_MK_Create: Plenum has no memory of class %d; use GEX_MK_HOST", (int)id);
    return NULL;
}
