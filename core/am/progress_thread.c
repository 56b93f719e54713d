#include "am/progress_thread.h"

#include <locale.h>

#include "am/backlog.h"
#include "am/objects.h"
#include "am/progress.h"
#include "am/sleep.h"
#include "am/wait.h"
#include "library.h"
#include "util/clock.h"

/* While a worker is polled, the progress thread only looks at a flag once a tick: watching the
 * network as well would make the kernel wake it for every packet. */
#define SHORTEST_TICK PL_MS
#define LONGEST_TICK (32 * PL_MS)

struct round {
    struct pl_alarm alarms[PL_MAX_ALARMS];
    size_t alarm_count;
    bool busy;  /* something must be looked at again soon */
    bool moved; /* or at once */
};

/* A sleeper that has armed the channels sees to their timers, and must not have its alarm taken
 * away. But it knows nothing of what was sent since. Returns false if the channels were in use. */
static bool tend(struct pl_worker *worker, bool has_sent, struct round *round)
{
    /* In SEQ, a prepared message holds the lock for as long as the client likes. */
    if (!pl_trylock(&worker->channel_lock, PL_CHANNEL_LEVEL)) {
        round->busy = true;
        return false;
    }
    bool tends = !worker->armed || has_sent || pl_chores(worker) & PL_BACKLOGS;
    for (unsigned id = 0; tends && id < pl_transport_count; id++) {
        struct pl_link *link = &worker->links[id];
        if (link->ops.tend)
            round->alarms[round->alarm_count++] = link->ops.tend(link->channel);
    }
    bool moved = pl_flush_backlogs(worker), disturbed = worker->armed && tends;
    pl_unlock_channels(worker);
    round->moved |= moved;
    if (moved || disturbed)
        pl_wake_threads();
    return true;
}

static void look_after(struct pl_worker *worker, size_t *sent_seen, size_t *sent_tended,
                       struct round *round)
{
    struct pl_link *network = &worker->links[PL_NETWORK];
    size_t sent = network->sent;
    if (!atomic_exchange(&worker->polled, false) && (network->ops.tend || pl_chores(worker)) &&
        tend(worker, sent != *sent_tended, round))
        *sent_tended = sent;
    /* Ticks disturb the client, so sends quicken them only where a message may be held back. A
     * sender that just misses the flag is noticed after the first longer tick. */
    bool holds_back = network->ops.flush != NULL, sending = holds_back && sent != *sent_seen;
    *sent_seen = sent;
    round->busy |= sending || worker->chores & PL_BACKLOGS;
    if (holds_back && network->rouses_progress_thread == sending)
        network->rouses_progress_thread = !sending;
}

static void *make_progress_for_ever(void *unused)
{
    static size_t sent_seen[PL_MAX_CHANNELS], sent_tended[PL_MAX_CHANNELS];
    static struct round round;
    pl_thread_admit_faults();
    for (uint64_t tick = SHORTEST_TICK;;) {
        round.alarm_count = 0;
        round.busy = round.moved = false;
        /* Set before the look at the workers, so that what the look misses rings the bell. */
        pl_progress_thread_rests = true;
        PL_FOR_EACH_INDEX (index, pl_workers_in_use()) {
            struct pl_worker *worker = pl_worker_wanted(index);
            if (worker)
                look_after(worker, &sent_seen[index], &sent_tended[index], &round);
            else
                round.busy = true;
        }
        if (round.busy)
            pl_progress_thread_rests = false;
        tick = round.busy ? SHORTEST_TICK : PL_MIN(2 * tick, LONGEST_TICK);
        bool ticks = round.busy || pl_transport_count > 1;
        if (!round.moved)
            pl_await_alarms(pl_progress_bell, round.alarms, round.alarm_count,
                            ticks ? pl_now_ns() + tick : PL_NEVER);
    }
    return unused;
}

static void announce_channel(void)
{
    pl_duties |= PL_COMPANY;
    pl_bell_ring(pl_progress_bell);
    pl_wake_sleepers();
}

void pl_progress_thread_start(void)
{
    pl_progress_bell = pl_bell_create();
    pl_on_channel_wanted = announce_channel;
    pl_job_start_thread(make_progress_for_ever, NULL);
}

static bool has_receive_thread;

static void *receive_for_ever(void *unused)
{
    uselocale(LC_GLOBAL_LOCALE); /* it runs the client's handlers */
    for (;;)
        pl_stand_by();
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
