/* Which worker a thread uses. */
#include "am/thread.h"

#include <pthread.h>
#include <signal.h>

#include "am/mode.h"
#include "am/worker.h"
#include "job/system.h"

struct pl_worker pl_no_worker;
_Thread_local struct pl_thread pl_self = {.worker = &pl_no_worker};
atomic_uint pl_thread_count;
_Alignas(PL_NO_SHARING) atomic_uint pl_duties = PL_COMPANY;
bool pl_started;
atomic_bool pl_finished;

static pthread_key_t thread_key;
static pthread_mutex_t choosing = PTHREAD_MUTEX_INITIALIZER;

/* It keeps its worker, so that what later destructors send stays in order. */
static void forget_thread(void *unused)
{
    (void)unused;
    if (pl_self.restricted && pl_lock_looks_held(&pl_self.worker->serving_lock, PL_SERVING_LEVEL))
        pl_fatal("a thread has ended inside a handler. Let the handler return first, and disable "
                 "cancellation in it.");
    if (pl_self.claims_worker)
        pl_self.worker->threads--;
    pl_self.counted = pl_self.claims_worker = false;
    pl_thread_count--;
}

void pl_threads_start(void)
{
    pl_self.is_first = true;
    if (pthread_key_create(&thread_key, forget_thread))
        pl_fatal("no thread-specific key is left. Make fewer before starting Plenum.");
}

void pl_thread_admit_faults(void)
{
    if (pl_segment_mode == PLI_SEGMENT_EVERYTHING) {
        pl_unblock_signal(SIGSEGV);
        pl_unblock_signal(SIGBUS);
    }
}

void pl_thread_stand_by(void)
{
    pl_thread_admit_faults();
    if (pl_self.counted) {
        pthread_setspecific(thread_key, NULL);
        forget_thread(NULL);
    }
    pl_self.stands_by = true;
    if (pl_self.worker == &pl_no_worker)
        pl_self.worker = &pl_first_worker;
}

void pl_count_new_thread(void)
{
    if (pl_self.stands_by)
        return;
    pl_thread_admit_faults();
    if (pthread_setspecific(thread_key, &pl_self))
        pl_fatal("there is no memory for a thread's state. Run fewer threads.");
    pl_self.counted = true;
    pl_thread_count++;
    pl_duties |= PL_COMPANY;
}

/* An open worker without threads, else a new one, else the one with the fewest. */
static struct pl_worker *emptiest_worker(void)
{
    static bool out_of_resources;
    struct pl_worker *best = &pl_first_worker;
    unsigned closed = 0;
    for (unsigned index = pl_channel_limit; index-- > 0;) {
        struct pl_worker *worker = pl_workers[index];
        if (!worker)
            closed = index;
        else if (worker->threads <= best->threads)
            best = worker;
    }
    if (!best->threads || !closed || out_of_resources)
        return best;
    struct pl_worker *opened = pl_worker_open(closed);
    out_of_resources = !opened;
    return opened ? opened : best;
}

struct pl_worker *pl_claim_worker(void)
{
    if (pl_self.restricted)
        return &pl_first_worker;
    pl_count_thread();
    pthread_mutex_lock(&choosing);
    pl_self.worker = emptiest_worker();
    pl_self.worker->threads++;
    pl_self.claims_worker = true;
    pthread_mutex_unlock(&choosing);
    return pl_self.worker;
}

struct pl_worker *pl_polled_worker(void)
{
    return pl_self.worker == &pl_no_worker ? &pl_first_worker : pl_self.worker;
}

void pl_fail_context(const char *call)
{
    if (!pl_started)
        pl_fatal("%s: called before initialisation. Call gex_Client_Init or gasnet_init first.",
                 call);
    pl_fatal("%s: called inside a handler, with a handler-safe lock held, or between a prepare and "
             "its commit. Only a reply may be sent there, and nothing may poll or block.",
             call);
}
