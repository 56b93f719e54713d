#include "am/worker.h"

#include <pthread.h>
#include <stdlib.h>

#include "am/shield.h"
#include "library.h"
#include "util/cancel.h"

struct pl_transport pl_transports[PL_MAX_TRANSPORTS];
unsigned pl_transport_count;
struct pl_worker pl_first_worker;
struct pl_cursor pl_no_cursor;
_Alignas(PL_NO_SHARING) struct pl_lock pl_handler_lock;
_Alignas(PL_NO_SHARING) atomic_size_t pl_poll_count;
struct pl_worker *_Atomic pl_workers[PL_MAX_CHANNELS];

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

/* Each worker takes address space for every rank of the host, so a full host gets fewer. */
static unsigned workers_wished(void)
{
    enum { WORKERS_A_HOST = 256, MIN_DEFAULT = 2, MAX_DEFAULT = 16 };
    unsigned set = (unsigned)pl_setting_value(&pl_settings[PL_PLENUM_WORKERS]);
    bool network_counts = pl_job.nbrhd.count > 1;
    if (!pl_library.threaded || (network_counts && !pl_library.network->channels))
        return 1;
    return set ? set : PL_MAX(MIN_DEFAULT, PL_MIN(WORKERS_A_HOST / pl_job.host.size, MAX_DEFAULT));
}

static void agree_on_channel_limit(void)
{
    uint8_t mine = (uint8_t)workers_wished(), *all = pl_malloc(pl_job.size);
    pl_job_allgather(&mine, sizeof mine, all);
    pl_channel_limit = mine;
    for (pl_rank rank = 0; rank < pl_job.size; rank++)
        pl_channel_limit = PL_MIN(pl_channel_limit, all[rank]);
    free(all);
}

/* With "opening" held. Channels cannot be closed, so a failed attempt keeps those that it got. */
static struct pl_worker *open_worker(unsigned index)
{
    static struct pl_worker *begun[PL_MAX_CHANNELS] = {&pl_first_worker};
    if (pl_workers[index])
        return pl_workers[index];
    PL_NO_CANCELLATION;
    if (!begun[index])
        begun[index] = pl_alloc_unshared(sizeof(struct pl_worker));
    struct pl_worker *worker = begun[index];
    for (unsigned id = 0; id < pl_transport_count; id++) {
        struct pl_link *link = &worker->links[id];
        link->ops = pl_transports[id].ops;
        link->max_message = pl_transports[id].limits.max_message;
        if (!link->channel && !(link->channel = link->ops.open(index)))
            return NULL;
    }
    const struct pl_link *local = &worker->links[PL_SHARED_MEMORY];
    worker->tags = local->ops.tags(local->channel);
    worker->peers = pl_calloc(pl_job.size, sizeof *worker->peers);
    pl_workers[index] = worker;
    if (index)
        pl_channel_wanted(index);
    return worker;
}

struct pl_worker *pl_worker_open(unsigned index)
{
    pthread_mutex_lock(&opening);
    struct pl_worker *worker = open_worker(index);
    pthread_mutex_unlock(&opening);
    return worker;
}

struct pl_worker *pl_worker_wanted(unsigned index)
{
    struct pl_worker *worker = atomic_load_explicit(&pl_workers[index], memory_order_acquire);
    if (pl_likely(worker) || pthread_mutex_trylock(&opening))
        return worker;
    worker = open_worker(index);
    pthread_mutex_unlock(&opening);
    if (!worker)
        pl_fatal("cannot open channel %u, which another rank's threads use. Raise the limit named "
                 "above, or set PLENUM_WORKERS=%u.",
                 index, index);
    return worker;
}

struct pl_peer *pl_make_peer(struct pl_worker *worker, pl_rank rank)
{
    static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&making);
    if (!worker->peers[rank]) {
        struct pl_peer *peer = pl_alloc_unshared(sizeof *peer);
        peer->cursors[PL_REQUEST_LANE] = peer->cursors[PL_REPLY_LANE] = &pl_no_cursor;
        worker->peers[rank] = peer;
    }
    pthread_mutex_unlock(&making);
    return worker->peers[rank];
}

void pl_workers_start(void)
{
    agree_on_channel_limit();
    pl_transport_open(&pl_transports[PL_SHARED_MEMORY], pl_library.shared_memory, "shared-memory");
    if (pl_library.network)
        pl_transport_open(&pl_transports[PL_NETWORK], pl_library.network, pl_library.conduit_name);
    if (pl_library.network && pl_library.threaded)
        pl_shield_from_cancellation(&pl_transports[PL_NETWORK].ops);
    pl_transport_count = pl_job.nbrhd.count > 1 ? 2 : 1;
    if (!pl_worker_open(0))
        pl_fatal("cannot open the first channel. Raise the limit named above.");
}
