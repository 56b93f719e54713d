/* A bell is an eventfd that ends a thread's sleep on the conduits' alarms. */
#ifndef PL_BELL_H
#define PL_BELL_H

#include <stdatomic.h>

#include "conduit.h"

enum { PL_MAX_ALARMS = 2 * PL_MAX_CHANNELS };

int pl_bell_create(void);
void pl_bell_ring(int bell);

enum pl_ring { PL_NONE_RANG, PL_TIMER_RANG, PL_DESCRIPTOR_RANG };

/* Sleeps until the bell rings, an alarm goes off, or the deadline passes. */
enum pl_ring pl_await_alarms(int bell, const struct pl_alarm *alarms, size_t count,
                             uint64_t deadline);

/* The progress thread's bell, which is worth ringing only while the thread rests. */
extern int pl_progress_bell;
extern atomic_bool pl_progress_thread_rests;
PL_COLD void pl_rouse_progress_thread(void);

#endif
