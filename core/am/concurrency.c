/* What threaded clients use: handler-safe locks, and the thread that runs their handlers. */
#include <time.h>

#include "am/am.h"
#include "am/link.h"
#include "am/wait.h"
#include "job/fatal.h"
#include "job/job.h"
#include "library.h"
#include "util/clock.h"

static bool has_receive_thread;

void gex_HSL_Init(gex_HSL_t *lock)
{
    pthread_mutex_init(&lock->pli_mutex, NULL);
}

void gex_HSL_Destroy(gex_HSL_t *lock)
{
    if (pthread_mutex_destroy(&lock->pli_mutex))
        pl_fatal("%s: lock %p is held. Unlock it first.", __func__, (void *)lock);
}

void gex_HSL_Lock(gex_HSL_t *lock)
{
    pthread_mutex_lock(&lock->pli_mutex);
    pl_self.restricted++;
}

int gex_HSL_Trylock(gex_HSL_t *lock)
{
    if (pthread_mutex_trylock(&lock->pli_mutex))
        return GASNET_ERR_NOT_READY;
    pl_self.restricted++;
    return GASNET_OK;
}

void gex_HSL_Unlock(gex_HSL_t *lock)
{
    if (!pl_self.restricted)
        pl_fatal("%s: this thread does not hold lock %p.", __func__, (void *)lock);
    pl_self.restricted--;
    pthread_mutex_unlock(&lock->pli_mutex);
}

/* It keeps out of the way while the client polls, and otherwise sleeps until a message comes. */
static void *receive_for_ever(void *unused)
{
    const uint64_t spin_ns = 100 * PL_US;
    const struct timespec nap = pl_timespec(PL_MS);
    for (uint64_t last_work = 0;;) {
        if (pl_poll()) {
            last_work = pl_now_ns();
        } else if (pl_job.oversubscribed || pl_now_ns() - last_work > spin_ns) {
            size_t polls = pl_poll_count;
            pl_sleep(PL_MS);
            if (pl_poll_count != polls)
                nanosleep(&nap, NULL);
        }
    }
    return unused;
}

void pl_receive_thread_start(void)
{
    has_receive_thread =
        pl_library.threaded && pl_setting_value(&pl_settings[PL_GASNET_RCV_THREAD]);
    if (has_receive_thread && !(pl_client.flags & GEX_FLAG_DEFER_THREADS))
        pl_job_start_thread(receive_for_ever, NULL);
}

uint64_t gex_System_QueryMaxThreads(void)
{
    return pl_library.threaded ? INT32_MAX : 1;
}

int gex_System_QueryHiddenAMConcurrencyLevel(void)
{
    pl_check_started(__func__);
    return has_receive_thread;
}

int gex_System_QueryProgressThreads(gex_Client_t client, unsigned int *count_p,
                                    const gex_ProgressThreadInfo_t **info_p, gex_Flags_t flags)
{
    static gex_ProgressThreadInfo_t info = {.gex_thread_roles = GEX_THREAD_ROLE_RCV,
                                            .gex_progress_fn = receive_for_ever,
                                            .gex_progress_arg = &pl_client};
    if (!client || !count_p || !info_p || flags)
        return pl_error(GASNET_ERR_BAD_ARG, "%s: no pointer may be null, and flags must be 0.",
                        __func__);
    if (!(client->flags & GEX_FLAG_DEFER_THREADS))
        return pl_error(
            GASNET_ERR_RESOURCE,
            "%s: pass GEX_FLAG_DEFER_THREADS to gex_Client_Init to start them yourself.", __func__);
    info.gex_device_list = pl_library.conduit_name;
    *count_p = has_receive_thread;
    *info_p = &info;
    return GASNET_OK;
}
