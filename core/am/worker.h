/* A worker is what a thread communicates through: a channel of each transport, and what core keeps
 * for them. Worker i exchanges messages with worker i of every peer, so a reply returns to its
 * request's worker. thread.c gives threads their workers. */
#ifndef PL_WORKER_H
#define PL_WORKER_H

#include "am/bell.h"
#include "am/counter.h"
#include "am/lock.h"
#include "am/pacing.h"
#include "am/transport.h"
#include "util/queue.h"

/* The network counts only if the job has several neighbourhoods. */
enum pl_transport_id { PL_SHARED_MEMORY, PL_NETWORK, PL_MAX_TRANSPORTS };
extern struct pl_transport pl_transports[PL_MAX_TRANSPORTS];
extern unsigned pl_transport_count;

static inline enum pl_transport_id pl_transport_to(pl_rank peer)
{
    return pl_job.nbrhd.of[peer] == pl_job.nbrhd.of[pl_job.rank] ? PL_SHARED_MEMORY : PL_NETWORK;
}

/* A worker's channel of one transport. The operations are copied to save a load at each call. */
struct pl_link {
    struct pl_channel *channel;
    size_t max_message;
    struct pl_channel_ops ops;
    /* Apart from what a peek reads. */
    _Alignas(PL_CACHE_LINE) atomic_size_t sent;
    atomic_size_t received, queued;
    atomic_bool rouses_progress_thread; /* the next send does */
};

/* What a worker has for a peer, from its first use on. */
struct pl_peer {
    /* The channel lock's. All that the direct path reads comes first. A backlog closes it for that
     * lane, so the path itself tests nothing else. */
    struct pl_cursor *cursors[PL_LANES]; /* &pl_no_cursor if closed */
    struct pl_link *open[PL_LANES];      /* null if closed */
    struct pl_backlog *backlog;

    struct pl_hold *hold;           /* the serving lock's */
    struct pl_assembly *assemblies; /* the serving lock's */
    atomic_size_t reply_bytes;      /* in the backlog */
    atomic_bool congested;          /* those are too many */
};

extern struct pl_cursor pl_no_cursor;

/* What needs a poll although nothing new may have arrived. */
enum pl_chore { PL_BACKLOGS = 1, PL_HOLDS = 2, PL_PARKED = 4 };

enum { PL_BATCH = 64 };

struct pl_worker {
    /* Constant, or seldom written. */
    _Alignas(PL_NO_SHARING) struct pl_peer *_Atomic *peers; /* by rank; null until used */
    const struct pl_tags *tags;                             /* of shared memory */
    atomic_uint chores;
    atomic_uint holding; /* peers that are congested, plus those that have requests held */
    atomic_uint threads; /* whose own it is */

    /* The channel lock guards every call into the channels, and is never held across client code
     * in PAR. */
    struct pl_lock channel_lock;
    struct pl_link links[PL_MAX_TRANSPORTS];
    struct pl_queue backlogs;
    uint32_t mediums_cut;
    bool armed; /* a sleeper waits for the channels' alarms */

    /* The serving lock is held while handlers run, and so is only ever tried. */
    _Alignas(PL_NO_SHARING) struct pl_lock serving_lock;
    struct pl_queue holds;
    unsigned last_reopening; /* of the account for replies, when a held request last drew on it */
    struct pl_assembly *spare_assembly;
    atomic_size_t handled;
    size_t no_news; /* of the arrivals in hand: those that are held back, or that nobody awaits */
    struct pl_pacing pacing;
    bool has_handler_lock;
    struct pl_acknowledgement {
        struct pl_counter *counter;
        size_t parts;
    } owed; /* nothing, if parts is 0 */
    pl_rank owed_to;
    /* What the last poll reported. The batch is parked while its next message waits for
     * pl_handler_lock. */
    size_t batch_next, batch_end;
    struct pl_arrival batch[PL_BATCH];

    /* Pollers write these now and then, for other pollers and for the progress thread. */
    _Alignas(PL_NO_SHARING) _Atomic uint64_t attended_until, lively_until;
    atomic_bool polled;
};

extern struct pl_worker pl_first_worker;

/* It lags where several threads poll, and leaves out those that stand by. */
extern atomic_size_t pl_poll_count;

/* Null until opened, and never closed. */
extern struct pl_worker *_Atomic pl_workers[PL_MAX_CHANNELS];

/* A bit for each worker that is open, or that a peer wants opened. */
PL_INLINE uint64_t pl_workers_in_use(void)
{
    return atomic_load_explicit(&pl_channels_wanted, memory_order_acquire) | 1;
}

#define PL_FOR_EACH_INDEX(index, bits)                                                   \
    for (uint64_t rest_ = (bits), index; rest_ && ((index) = __builtin_ctzll(rest_), 1); \
         rest_ &= rest_ - 1)

/* Collective: opens the transports and the first worker. */
void pl_workers_start(void);

/* Opens the worker unless it is open. Returns null if resources have run out. */
struct pl_worker *pl_worker_open(unsigned index);

/* A worker that is in use. It is null only while another thread is opening one. */
struct pl_worker *pl_worker_wanted(unsigned index);

PL_COLD struct pl_peer *pl_make_peer(struct pl_worker *worker, pl_rank rank);

/* From any thread. */
PL_INLINE struct pl_peer *pl_peer_of(struct pl_worker *worker, pl_rank rank)
{
    struct pl_peer *peer = atomic_load_explicit(&worker->peers[rank], memory_order_acquire);
    return pl_likely(peer) ? peer : pl_make_peer(worker, rank);
}

PL_INLINE void pl_lock_channels(struct pl_worker *worker)
{
    pl_lock(&worker->channel_lock, PL_CHANNEL_LEVEL);
}

PL_INLINE void pl_unlock_channels(struct pl_worker *worker)
{
    pl_unlock(&worker->channel_lock, PL_CHANNEL_LEVEL);
}

PL_INLINE unsigned pl_chores(const struct pl_worker *worker)
{
    return atomic_load_explicit(&worker->chores, memory_order_relaxed);
}

/* With the serving lock, after dispatching so many arrivals. Returns whether any was news. */
PL_INLINE bool pl_count_handled(struct pl_worker *worker, size_t count)
{
    size_t news = count - worker->no_news;
    worker->no_news = 0;
    pl_count_up(&worker->handled, news);
    return news;
}

/* The turn to run the client's handlers, at PL_HANDLER_LEVEL. */
extern struct pl_lock pl_handler_lock;

/* A poll of the worker would get nowhere. This only reads, so as not to slow the thread that can.
 */
static inline bool pl_is_being_served(const struct pl_worker *worker)
{
    return pl_lock_looks_held(&worker->serving_lock, PL_SERVING_LEVEL) ||
           (pl_chores(worker) & PL_PARKED &&
            pl_lock_looks_held(&pl_handler_lock, PL_HANDLER_LEVEL));
}

/* With the channel lock, after handing the channel something that may need tending. */
PL_INLINE void pl_link_used(struct pl_link *link)
{
    pl_count_up(&link->sent, 1);
    if (pl_unlikely(atomic_load_explicit(&link->rouses_progress_thread, memory_order_relaxed))) {
        atomic_store_explicit(&link->rouses_progress_thread, false, memory_order_relaxed);
        pl_rouse_progress_thread();
    }
}

#endif
