/* What GASNet-EX keeps of GASNet-1's constants and environment. */
#ifndef PLENUM_SYSTEM_H
#define PLENUM_SYSTEM_H

#include <gasnet_tools.h>

#define GASNET_SPEC_VERSION_MAJOR 1
#define GASNET_SPEC_VERSION_MINOR 8
#define GASNET_VERSION GASNET_SPEC_VERSION_MAJOR

#define GASNET_PAGESIZE GASNETT_PAGESIZE
#define GASNET_ALIGNED_SEGMENTS 0

typedef struct {
    void *addr;
    uintptr_t size;
} gasnet_seginfo_t;

#define gasnet_getenv gasnett_getenv

/* The library finds a thread's state in one instruction, so there is nothing to pass along. */
typedef void *gasnet_threadinfo_t;
#define GASNET_GET_THREADINFO() ((gasnet_threadinfo_t)0)
#define GASNET_POST_THREADINFO(info) ((void)(info))
#define GASNET_BEGIN_FUNCTION() ((void)0)

#endif
