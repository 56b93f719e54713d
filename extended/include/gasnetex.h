/* The GASNet-EX interface, as Plenum implements it. docs/interface.md says what is supported. */
#ifndef PLENUM_GASNETEX_H
#define PLENUM_GASNETEX_H

#include <gasnet_tools.h>
#include <plenum/library.h>

#include <plenum/am.h>
#include <plenum/compat.h>
#include <plenum/event.h>
#include <plenum/objects.h>
#include <plenum/prepared.h>
#include <plenum/progress.h>
#include <plenum/rma.h>
#include <plenum/system.h>
#include <plenum/team.h>

#endif
