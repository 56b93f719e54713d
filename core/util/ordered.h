/* Acquire and release, for structures that are read without a lock. Include it only in .c files. */
#ifndef PL_ORDERED_H
#define PL_ORDERED_H

#include <stdatomic.h>

#define LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define STORE(object, value) atomic_store_explicit(&(object), value, memory_order_release)

#endif
