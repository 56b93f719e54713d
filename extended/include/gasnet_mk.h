/* Memory kinds: the host's, and CUDA's where GASNET_HAVE_MK_CLASS_CUDA_UVA is defined. */
#ifndef PLENUM_GASNET_MK_H
#define PLENUM_GASNET_MK_H

#include <gasnetex.h>

PLI_BEGIN_C

typedef enum {
    GEX_MK_CLASS_HOST,
    GEX_MK_CLASS_CUDA_UVA,
    GEX_MK_CLASS_HIP,
    GEX_MK_CLASS_ZE
} gex_MK_Class_t;

typedef struct {
    uint64_t gex_flags;
    gex_MK_Class_t gex_class;
    union {
        struct {
            int gex_CUdevice;
        } gex_class_cuda_uva;
        struct {
            int gex_hipDevice;
        } gex_class_hip;
        struct {
            void *gex_zeDevice;
            void *gex_zeContext;
            uint32_t gex_zeMemoryOrdinal;
        } gex_class_ze;
    } gex_args;
} gex_MK_Create_args_t;

/* Gives GEX_MK_HOST for the host's class, and GASNET_ERR_BAD_ARG for an absent class or device. */
int gex_MK_Create(gex_MK_t *kind_p, gex_Client_t client, const gex_MK_Create_args_t *args,
                  gex_Flags_t flags);
void gex_MK_Destroy(gex_MK_t kind, gex_Flags_t flags);

PLI_END_C

#endif
