/* Which library and segment mode a client is compiled for. This is the only header that looks at
 * those. With PLENUM_ANY_LIBRARY, an object suits them all. */
#ifndef PLENUM_LIBRARY_H
#define PLENUM_LIBRARY_H

#include <plenum/base.h>

#define GASNET_PSHM 1

enum pli_segment_mode { PLI_SEGMENT_FAST, PLI_SEGMENT_LARGE, PLI_SEGMENT_EVERYTHING };

PLI_BEGIN_C
void pli_compiled_for(enum pli_segment_mode mode, const char *file);
PLI_END_C

/* Before init, such an object may still ask for FAST, LARGE or EVERYTHING. */
#define PLENUM_NEED_SEGMENT_MODE(mode) pli_compiled_for(PLI_SEGMENT_##mode, __BASE_FILE__)

#ifndef PLENUM_ANY_LIBRARY

#include <gasnet_core.h>

#if defined(GASNET_SEQ) + defined(GASNET_PAR) + defined(GASNET_PARSYNC) != 1
#error "Define exactly one of GASNET_SEQ, GASNET_PAR and GASNET_PARSYNC."
#endif

#if defined(GASNET_SEGMENT_FAST) + defined(GASNET_SEGMENT_LARGE) + \
        defined(GASNET_SEGMENT_EVERYTHING) !=                      \
    1
#error \
    "Define at most one of GASNET_SEGMENT_FAST, GASNET_SEGMENT_LARGE and GASNET_SEGMENT_EVERYTHING."
#elif defined(GASNET_SEGMENT_EVERYTHING)
#define PLI_SEGMENT_MODE PLI_SEGMENT_EVERYTHING
#define PLI_SEGMENT_NAME "EVERYTHING"
#elif defined(GASNET_SEGMENT_LARGE)
#define PLI_SEGMENT_MODE PLI_SEGMENT_LARGE
#define PLI_SEGMENT_NAME "LARGE"
#else
#define PLI_SEGMENT_MODE PLI_SEGMENT_FAST
#define PLI_SEGMENT_NAME "FAST"
#endif

/* The PAR library serves PARSYNC. */
#ifdef GASNET_SEQ
#define GASNET_HIDDEN_AM_CONCURRENCY_LEVEL 0
#define PLI_MODE _seq
#define PLI_MODE_NAME "SEQ"
#else
#define GASNET_HIDDEN_AM_CONCURRENCY_LEVEL 1
#define GASNET_RCV_THREAD 1
#define PLI_MODE _par
#define PLI_MODE_NAME "PAR"
#endif

#ifdef GASNET_DEBUG
#define PLI_DEBUG_NAME "debug"
#else
#define PLI_DEBUG_NAME "nodebug"
#endif

#define PLI_QUOTE_(word) #word
#define PLI_QUOTE(word) PLI_QUOTE_(word)
#define PLI_RELEASE                         \
    PLI_QUOTE(GASNET_RELEASE_VERSION_MAJOR) \
    "." PLI_QUOTE(GASNET_RELEASE_VERSION_MINOR) "." PLI_QUOTE(GASNET_RELEASE_VERSION_PATCH)
#define PLI_SPEC PLI_QUOTE(GEX_SPEC_VERSION_MAJOR) "." PLI_QUOTE(GEX_SPEC_VERSION_MINOR)

#define GASNET_CONFIG_STRING                                                                       \
    "RELEASE=" PLI_RELEASE ",SPEC=" PLI_SPEC ",PLENUM=" PLENUM_VERSION                             \
    ",CONDUIT=" GASNET_CONDUIT_NAME_STR ",THREADMODEL=" PLI_MODE_NAME ",SEGMENT=" PLI_SEGMENT_NAME \
    ",pshm," PLI_DEBUG_NAME

/* Only the matching library defines this, as in pli_needs_libgasnet_udp_seq. */
#define PLI_LIBRARY_MARK PLI_PASTE(PLI_CONDUIT_MARK, PLI_MODE)

PLI_BEGIN_C
extern const char PLI_LIBRARY_MARK[];
PLI_END_C

#if __has_attribute(__retain__)
#define PLI_KEPT __attribute__((__used__, __retain__))
#else
#define PLI_KEPT __attribute__((__used__))
#endif

/* Every object carries these, so that they reach the executable even past --gc-sections and with a
 * shared library. Launchers such as upcxx-run search it for the strings. The pragma is for a gcc
 * whose assembler cannot retain. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"
static const char *const pli_library_reference PLI_KEPT = PLI_LIBRARY_MARK;
static const char pli_identification[] PLI_KEPT =
    "$GASNetConduitName: " GASNET_CONDUIT_NAME_STR " $\0"
    "$GASNetThreadModel: GASNET_" PLI_MODE_NAME " $\0"
    "$GASNetSegment: GASNET_SEGMENT_" PLI_SEGMENT_NAME " $\0"
#ifdef GASNET_HAVE_MK_CLASS_CUDA_UVA
    "$GASNetMKClassCUDAUVA: 1 $\0"
#endif
    "$GASNetConfig: " GASNET_CONFIG_STRING " $\0"
    "$PlenumVersion: " PLENUM_VERSION " $";
#pragma GCC diagnostic pop

/* One library serves every segment mode, so each object tells it its own, before the client's
 * constructors can start a job. A linker keeps constructors and what they refer to, which saves the
 * two above where the compiler cannot retain them. */
#ifndef PLI_IS_THE_LIBRARY
__attribute__((__constructor__(101))) static void pli_declare_object(void)
{
    __asm__ __volatile__("" : : "r"(&pli_library_reference), "r"(pli_identification));
    pli_compiled_for(PLI_SEGMENT_MODE, __BASE_FILE__);
}
#endif

#endif
#endif
