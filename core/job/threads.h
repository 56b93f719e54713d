/* The library's own threads, and telling them from the client's. */
#ifndef PL_THREADS_H
#define PL_THREADS_H

#include <pthread.h>

#include "util/base.h"

/* Starts a thread with every signal blocked, or ends the job. It is in the C locale, since in any
 * other strerror reads the environment, which the client may be changing. */
pthread_t pl_start_thread(void *(*run)(void *), void *argument);

/* The calling thread, which another library has started on our behalf, is not the client's. */
void pl_adopt_thread(void);

enum pl_census { PL_CLIENT_RUNS, PL_CLIENT_HAS_ENDED, PL_CENSUS_FAILED };

/* Whether any thread of the client's is left, even one that has never called the library. */
enum pl_census pl_count_threads(void);

#endif
