/* The compiler's accessors follow a component's pointer without looking at it. */
#ifndef CAF_GUARD_H
#define CAF_GUARD_H

#include <stdbool.h>

/* Returns false if the function touched memory that is not there. */
bool caf_run_guarded(void (*function)(void *), void *argument);

#endif
