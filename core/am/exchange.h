#ifndef PL_EXCHANGE_H
#define PL_EXCHANGE_H

#include "util/base.h"

/* Collective over the job: gathers size bytes from every rank, or with size 0 is a barrier. */
void pl_exchange(const void *mine, size_t size, void *all, const char *call);
void pl_exchange_start(void);

#endif
