/* The GASNet tools: utilities that need no job. They are part of every conduit's library, and
 * stand alone in libgasnet_tools. docs/interface.md gives the choices that Plenum makes. */
#ifndef PLENUM_GASNET_TOOLS_H
#define PLENUM_GASNET_TOOLS_H

#include <gasnet_config.h>
#include <gasnet_portable_platform.h>

#define GASNETT_SPEC_VERSION_MAJOR 1
#define GASNETT_SPEC_VERSION_MINOR 20
#define GASNETT_RELEASE_VERSION_MAJOR GASNET_RELEASE_VERSION_MAJOR
#define GASNETT_RELEASE_VERSION_MINOR GASNET_RELEASE_VERSION_MINOR
#define GASNETT_RELEASE_VERSION_PATCH GASNET_RELEASE_VERSION_PATCH

#if !defined(GASNETT_THREAD_SAFE) && \
    (defined(GASNET_PAR) || defined(GASNET_PARSYNC) || defined(PLENUM_ANY_LIBRARY))
#define GASNETT_THREAD_SAFE 1
#endif
#if !defined(GASNETT_THREAD_SAFE) && !defined(GASNETT_THREAD_SINGLE)
#define GASNETT_THREAD_SINGLE 1
#endif

#include <plenum/tools_compiler.h>
#include <plenum/tools_env.h>
#include <plenum/tools_fence.h>
#include <plenum/tools_process.h>
#include <plenum/tools_system.h>

/* Lite mode leaves out what depends on the thread mode. */
#ifndef GASNETT_LITE_MODE
#include <plenum/tools_atomic.h>
#include <plenum/tools_threads.h>
#endif

#include <plenum/tools_compat.h>

#endif
