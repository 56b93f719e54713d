/* What Plenum offers beyond GASNet's interfaces. */
#ifndef PLENUM_H
#define PLENUM_H

#include <gasnetex.h>

#include <plenum/clock.h>
#include <plenum/device.h>
#include <plenum/section.h>
#include <plenum/signal.h>

#endif
