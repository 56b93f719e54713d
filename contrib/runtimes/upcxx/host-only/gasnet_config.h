/* With this folder first on its include path, a client sees a Plenum without device memory. */
#include "../../gasnet_config.h"

#undef GASNET_HAVE_MK_CLASS_CUDA_UVA
#undef GASNET_HAVE_MK_CLASS_MULTIPLE
