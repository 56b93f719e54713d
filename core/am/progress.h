/* Polling and waiting, for the layers built on active messages. */
#ifndef PL_PROGRESS_H
#define PL_PROGRESS_H

#include <plenum/progress.h>

#include "am/thread.h"

/* Runs the handlers of what has arrived, then the hooks. Returns whether there was any work, and
 * false at once if another thread is polling. Not for restricted contexts. */
bool pl_poll(void);

/* Work that every poll does while "active" is set, under the progress lock. It is as restricted as
 * a handler. Returns whether it got anywhere. "active" changes under the progress lock only. */
struct pl_hook {
    bool (*run)(void);
    bool active;
    struct pl_hook *next;
};

/* During start-up only. */
void pl_add_hook(struct pl_hook *hook);

/* While this is set, every poll ends by calling it with no lock held and nothing restricted. It may
 * poll in turn, and several threads may be in it. Returns whether it got anywhere. */
extern bool (*_Atomic pl_after_poll)(void);

/* One wait, as the report of a hung job shows it. */
struct pl_wait {
    const char *call;
    /* Optional. Called about four times a second once the wait has grown long, with no lock held:
     * writes what is awaited, and may send messages or end the job. */
    void (*stalled)(void *context, char *text, size_t size);
    void *context;
    struct pli_patience patience; /* starts at 0 */
};

/* Polls once. The longer that has been in vain, the longer it rests: it spins, yields, and then
 * sleeps until a message comes or for about a millisecond. */
void pl_wait_step(struct pl_wait *wait);

/* The rest between two polls of a wait that is meant to sleep, has been idle for that long, and is
 * no sign of a hang. It lasts at most most_ns. */
void pl_doze(uint64_t idle_ns, uint64_t most_ns);

/* Grows, under the progress lock, with every message handled and every one-sided operation done. */
size_t pl_arrival_count(void);

#define PL_WAIT_WHILE(condition, call_name) \
    for (struct pl_wait wait_ = {.call = (call_name)}; (condition); pl_wait_step(&wait_))

/* Ends a neighbour's sleep after a direct store that it may be waiting for. Costs one load while
 * the neighbour is awake. */
void pl_wake(pl_rank neighbour);

/* The same for this process's other threads. */
void pl_wake_threads(void);

_Noreturn PL_COLD void pl_refuse_context(const char *call);
extern bool pl_started;

/* The client has returned from main, and this rank only serves the others. */
extern atomic_bool pl_finished;

PL_INLINE void pl_check_started(const char *call)
{
    if (pl_unlikely(!pl_started))
        pl_refuse_context(call);
}

/* Every call that may poll or block starts with this. */
PL_INLINE void pl_check_may_block(const char *call)
{
    if (pl_unlikely(pl_self.restricted || !pl_started))
        pl_refuse_context(call);
}

#endif
