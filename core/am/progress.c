/* Polling. */
#include "am/progress.h"

#include <sched.h>

#include "am/send.h"
#include "am/wait.h"
#include "job/fatal.h"
#include "job/job.h"

enum { BATCH = 64, MOST_BATCHES = 16, EMPTY_POLLS_PER_YIELD = 8 };

bool pl_started;
atomic_bool pl_finished;
atomic_size_t pl_poll_count;

bool (*_Atomic pl_after_poll)(void);

static struct pl_hook *hooks;

void pl_add_hook(struct pl_hook *hook)
{
    struct pl_hook **end = &hooks;
    while (*end)
        end = &(*end)->next;
    hook->next = NULL;
    *end = hook;
}

PL_INLINE bool run_hooks(void)
{
    bool worked = false;
    for (struct pl_hook *hook = hooks; hook; hook = hook->next)
        if (hook->active)
            worked |= hook->run();
    return worked;
}

/* Handlers run without the link's lock, so other threads can send meanwhile. */
PL_INLINE bool serve(struct pl_link *link, enum pl_lock_id lock, size_t most)
{
    struct pl_arrival arrivals[BATCH];
    bool worked = false;
    for (int batch = 0; batch < MOST_BATCHES; batch++) {
        pl_lock(lock);
        if (pl_unlikely(pl_link_has_backlog(link)))
            worked |= pl_flush_backlogs(link);
        size_t count = link->conduit.poll(arrivals, most);
        pl_unlock(lock);
        if (!count)
            break;
        worked = true;
        pl_dispatch(arrivals, count);
        pl_count_up(&link->received, count);
        if (count < BATCH)
            break;
    }
    return worked;
}

PL_INLINE bool make_progress(bool serve_links, size_t most_local)
{
    if (!pl_trylock(PL_PROGRESS_LOCK))
        return false;
    pl_self.restricted++;
    bool worked = false, served_network = false;
    if (serve_links) {
        pl_count_up(&pl_poll_count, 1);
        worked = serve(pl_local_link, PL_LOCAL_LOCK, most_local);
        if (pl_link_count > 1)
            served_network = serve(pl_network_link, PL_NETWORK_LOCK, BATCH);
    }
    worked |= run_hooks() || served_network;
    if (served_network && pl_network_link->conduit.flush) {
        pl_lock(PL_NETWORK_LOCK);
        pl_network_link->conduit.flush();
        pl_unlock(PL_NETWORK_LOCK);
    }
    pl_self.restricted--;
    pl_unlock(PL_PROGRESS_LOCK);
    if (worked && pl_unlikely(atomic_load_explicit(&pl_threads_asleep, memory_order_relaxed)))
        pl_wake_threads();
    return worked;
}

PL_INLINE bool poll_for(size_t most_local)
{
    pl_self.requests_since_poll = 0;
    bool worked = make_progress(true, most_local);
    bool (*after)(void) = atomic_load_explicit(&pl_after_poll, memory_order_relaxed);
    return (pl_unlikely(after) && after()) || worked;
}

bool pl_poll(void)
{
    return poll_for(BATCH);
}

bool pl_poll_again(void)
{
    return poll_for(1);
}

bool pl_run_hooks(void)
{
    return make_progress(false, 0);
}

size_t pl_arrival_count(void)
{
    size_t count = 0;
    for (unsigned i = 0; i < pl_link_count; i++)
        count += atomic_load_explicit(&pl_links[i].received, memory_order_relaxed);
    return count;
}

int gasnet_AMPoll(void)
{
    pl_check_may_block(__func__);
    if (pl_poll()) {
        pl_self.empty_polls = 0;
    } else if (pl_job.oversubscribed && ++pl_self.empty_polls >= EMPTY_POLLS_PER_YIELD) {
        /* The caller is probably spinning, and what it waits for needs this core. */
        pl_self.empty_polls = 0;
        sched_yield();
    }
    return GASNET_OK;
}

void pl_refuse_context(const char *call)
{
    if (!pl_started)
        pl_fatal("%s: called before initialisation. Call gex_Client_Init or gasnet_init first.",
                 call);
    pl_fatal("%s: called inside a handler, with a handler-safe lock held, or between a prepare and "
             "its commit. Only a reply may be sent there, and nothing may poll or block.",
             call);
}
