/* What a model check defines, and what it may call. The code under test is compiled unchanged with
 * -fsanitize=thread, and linked with relacy.cpp in place of the sanitizer's library. So each of its
 * atomic operations is run by Relacy, and each plain access is checked for a data race. */
#ifndef PL_MODEL_H
#define PL_MODEL_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One small concurrent program. It must do the same whenever it has the same schedule. */
struct model_scenario {
    const char *name;
    unsigned threads;     /* 2 or 3 */
    unsigned preemptions; /* every schedule with at most this many is run */
    void (*start)(void);  /* resets everything, before the threads start */
    void (*thread)(unsigned index);
    void (*end)(void); /* after they have ended; may be null */
};

/* Every order of the code under test is relaxed in turn, and a scenario must then fail. These are
 * the exceptions. The operation is "load", "store", "exchange" or "compare-exchange". */
struct model_spare_order {
    const char *function, *operation, *reason;
};

/* Both end with a zeroed entry. */
extern const struct model_scenario model_scenarios[];
extern const struct model_spare_order model_spare_orders[];

void model_fail(const char *message);
#define MODEL_CHECK(condition) ((condition) ? (void)0 : model_fail(#condition))

/* Every loop that waits for another thread must call this. */
void model_yield(void);

/* The threads are fibers of one real thread. Called by "start", this gives each its own copy of one
 * thread-local pointer, with the value that it has when "start" returns. */
void model_thread_local(void *pointer_address);

/* Stands in for syscall(2), and knows futex(2) without a time limit, and membarrier(2). */
long model_syscall(long number, ...);

#ifdef __cplusplus
}
#endif
#endif
