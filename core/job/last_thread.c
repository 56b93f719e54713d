#include "job/last_thread.h"

#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "bootstrap/bootstrap.h"
#include "job/rank.h"
#include "job/signals.h"
#include "job/threads.h"
#include "util/clock.h"
#include "util/fatal.h"

/* The kernel tells nobody of the end of a thread that was not made with that in mind. */
#define LONGEST_INTERVAL (64 * PL_MS)

static sigset_t client_mask;

static void take_signals_as_client(void)
{
    pthread_sigmask(SIG_SETMASK, &client_mask, NULL);
    pl_unblock_interrupts();
}

static void *await_last_thread(void *unused)
{
    (void)unused;
    pl_bootstrap_adopt_threads();
    bool has_warned = false;
    uint64_t interval = PL_MS;
    for (enum pl_census census; (census = pl_count_threads()) != PL_CLIENT_HAS_ENDED;) {
        if (census == PL_CENSUS_FAILED && !has_warned) {
            pl_warn("cannot read /proc/self/stat, so the end of the program's last thread may go "
                    "unnoticed. Mount /proc, or end with exit or gasnet_exit.");
            pl_unblock_interrupts();
            has_warned = true;
        }
        pl_nap(interval);
        interval = PL_MIN(2 * interval, LONGEST_INTERVAL);
    }
    take_signals_as_client();
    uselocale(LC_GLOBAL_LOCALE);
    exit(0);
}

/* The ending thread cannot do the waiting, since another may join it. */
static void on_thread_end(void *unused)
{
    (void)unused;
    if (!pl_watched())
        return;
    pthread_sigmask(SIG_BLOCK, NULL, &client_mask);
    pl_job_start_thread(await_last_thread, NULL);
}

void pl_exit_after_last_thread(void)
{
    static pthread_key_t key;
    if (pthread_key_create(&key, on_thread_end) || pthread_setspecific(key, &key))
        pl_fatal("no thread-specific key is left. Make fewer before starting Plenum.");
}
