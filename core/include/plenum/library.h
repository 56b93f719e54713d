/* Which library a client is compiled for. This is the only header that looks at the conduit and
 * the thread mode. With PLENUM_ANY_LIBRARY, an object suits them all. */
#ifndef PLENUM_LIBRARY_H
#define PLENUM_LIBRARY_H

#include <plenum/base.h>

#define GASNET_SEGMENT_FAST 1
#define GASNET_PSHM 1

#ifndef PLENUM_ANY_LIBRARY

#include <gasnet_core.h>

#if defined(GASNET_SEQ) + defined(GASNET_PAR) + defined(GASNET_PARSYNC) != 1
#error "Define exactly one of GASNET_SEQ, GASNET_PAR and GASNET_PARSYNC."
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

#define GASNET_CONFIG_STRING                                                           \
    "RELEASE=" PLI_RELEASE ",SPEC=" PLI_SPEC ",PLENUM=" PLENUM_VERSION                 \
    ",CONDUIT=" GASNET_CONDUIT_NAME_STR ",THREADMODEL=" PLI_MODE_NAME ",SEGMENT=FAST," \
    "pshm," PLI_DEBUG_NAME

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
    "$GASNetConfig: " GASNET_CONFIG_STRING " $\0"
    "$PlenumVersion: " PLENUM_VERSION " $";
#pragma GCC diagnostic pop

/* For gcc before 11 and clang before 13: a linker keeps constructors, and what they refer to. */
#if !__has_attribute(__retain__)
__attribute__((__constructor__)) static void pli_keep_identification(void)
{
    __asm__ __volatile__("" : : "r"(&pli_library_reference), "r"(pli_identification));
}
#endif

#endif
#endif
