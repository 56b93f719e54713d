/* The one interface that a network implements. docs/porting.md walks through it.
 *
 * Core never calls a conduit from two threads at once, and a conduit never calls back into core
 * to deliver. So a conduit needs no locks and no threads, and is the same in SEQ and PAR. Nothing
 * but open may block. A fault that cannot be mended ends the job through pl_fatal.
 *
 * A conduit may use this header, util/, and job/{job,settings,share,fatal}.h. */
#ifndef PL_CONDUIT_H
#define PL_CONDUIT_H

#include "job/settings.h"
#include "util/base.h"

/* Messages arrive exactly once, and in order for each peer and lane. The lanes have separate
 * resources: however many requests wait, a reply finds room as soon as its receiver polls. */
enum pl_lane { PL_REQUEST_LANE, PL_REPLY_LANE, PL_LANES };

enum {
    /* A message, sent or received, starts PL_FRAME_SIZE bytes past a multiple of PL_FRAME_ALIGN.
     * The conduit may keep its own framing there. */
    PL_FRAME_SIZE = 8,
    PL_FRAME_ALIGN = 16,
    /* The least max_message. Core cuts larger messages into pieces. */
    PL_LEAST_MAX_MESSAGE = 256,
};

/* What open finds out. max_message may differ between ranks; the rest is the same on all. */
struct pl_conduit_limits {
    size_t max_message;
    bool one_sided; /* expose, put and get work */
    bool atomics;   /* atomic works, also on this rank itself and on its neighbours */
};

/* A message, or the end of a one-sided operation. */
struct pl_arrival {
    void *data;    /* the message, which core may write to; or the operation's cookie */
    uint32_t size; /* 0 for the end of an operation */
    pl_rank peer;
};

/* What core sleeps on: until fd is readable, or until pl_now_ns() reaches the deadline. */
struct pl_alarm {
    int fd;            /* or -1 */
    uint64_t deadline; /* or PL_NEVER; 0 if there is work already */
};

/* Memory that peers may reach without its owner's help. */
struct pl_region {
    uint64_t key; /* what a peer must quote */
    void *handle; /* the conduit's own */
};

struct pl_transfer {
    pl_rank peer;
    void *local; /* any memory; read-only memory too, for a put */
    uint64_t remote, key;
    size_t size;
    bool copy; /* a put's source must be free for reuse on return */
    void *cookie;
};

enum pl_atomic_op { PL_FETCH_ADD, PL_COMPARE_SWAP };

/* An operation on an aligned 64-bit word. */
struct pl_atomic {
    pl_rank peer;
    uint64_t remote, key;
    enum pl_atomic_op op;
    uint64_t operand;  /* what to add, or what to expect */
    uint64_t swap;     /* what to store if the word is as expected */
    uint64_t *fetched; /* where the old value goes, or null */
    void *cookie;
};

struct pl_conduit {
    const struct pl_setting *settings; /* ends with a null name; may be null */

    /* Mandatory. */

    /* Collective over the job. Addresses travel by pl_job_allgather. A network need not reach
     * this rank or its neighbours (pl_job.nbrhd), unless it offers atomics. */
    void (*open)(struct pl_conduit_limits *limits);

    /* Returns room for a message of 1 to max_message bytes, or null for "poll and try again".
     * After a success the next call is commit. */
    void *(*reserve)(pl_rank peer, enum pl_lane lane, size_t size);

    /* Sends the first size bytes of the room, or gives it back if size is 0. "more" says that
     * another message follows at once, so this one may wait for it until the next poll or tend. */
    void (*commit)(size_t size, bool more);

    /* Makes progress and reports up to "most" arrivals. Messages stay valid until the next poll.
     * No peer or lane may starve another. */
    size_t (*poll)(struct pl_arrival *arrivals, size_t most);

    /* Optional. */

    /* Core has dispatched what poll reported, and may not poll again for a while. A conduit that
     * has held back replies or acknowledgements, to send them together, sends them now. With this
     * operation, tend follows the last send and poll within 2 ms; without it, within 64 ms. */
    void (*flush)(void);

    /* Does what cannot wait for the next poll: flushes, acknowledges, retransmits, accepts
     * connections. Core calls it when the client has stopped polling, and again whenever the alarm
     * that it returns goes off. Messages that wait for a poll must not keep that alarm ringing. */
    struct pl_alarm (*tend)(void);

    /* Core is about to sleep: flush, and return an alarm that goes off when poll has work. Without
     * it, core takes short naps. */
    struct pl_alarm (*arm)(void);

    /* Core is awake again, whether or not the alarm went off. */
    void (*disarm)(void);

    /* Rings the alarm of a peer that sleeps. Unlike the rest, any thread may call it at any time.
     */
    void (*wake)(pl_rank peer);

    /* While a peer is paused, it gets no new room in its request lane to this rank; what is under
     * way may still arrive. Without it, the requests of a peer that never polls pile up. */
    void (*pause)(pl_rank peer, bool paused);

    /* Prints counters, and peers that are waited for. Called from any thread with no lock held, so
     * it follows no pointer that another operation may free. */
    void (*report)(int fd);

    /* Prints the devices and limits of this host, for plenum-info. Needs no job and no open. */
    void (*describe)(int fd);

    /* Optional, together: one-sided transfers. Without them, extended uses messages. */

    /* Returns false, after pl_warn, if the memory cannot be exposed. */
    bool (*expose)(void *base, size_t size, struct pl_region *region);
    void (*conceal)(struct pl_region *region);

    /* Start on the first bytes of a transfer and return how many, or 0 for "poll and try again".
     * Each call that takes some bytes leads to one arrival with the cookie, once they are in place.
     * A put is in place before any later request-lane message to its peer arrives, and before any
     * later put. */
    size_t (*put)(const struct pl_transfer *transfer);
    size_t (*get)(const struct pl_transfer *transfer);

    /* Optional on top of those. Returns false for "poll and try again"; ends like a transfer. */
    bool (*atomic)(const struct pl_atomic *atomic);
};

#endif
