/* The contract between core and a network, and the only header that a conduit needs.
 * docs/porting.md walks through an example; amxtests/conformance checks the rules.
 *
 * A conduit has four mandatory operations: open, reserve, commit and poll. Core never calls into
 * one channel from two threads at once, and a conduit never calls back to deliver. So a conduit
 * needs no locks and no threads, and is the same in SEQ and PAR, though successive calls may come
 * from different threads. Nothing but open may block. A fault that cannot be mended ends the job
 * through pl_fatal. There is no close: the job ends, and the process exits. */
#ifndef PL_CONDUIT_H
#define PL_CONDUIT_H

/* What core offers a conduit. */
#include "job/fatal.h"    /* pl_fatal, pl_warn, pl_malloc */
#include "job/job.h"      /* pl_job, pl_job_table, pl_job_allgather */
#include "job/settings.h" /* struct pl_setting, pl_setting_value */
#include "job/share.h"    /* pl_share, pl_share_parts, pl_share_limit_segment */
#include "net/nearest.h"  /* pl_order_adapters */
#include "util/base.h"
#include "util/clock.h"   /* pl_now_ns */
#include "util/credits.h" /* optional flow control: see below */
#include "util/lines.h"   /* for shared memory */
#include "util/locked.h"  /* ulimit -l */
#include "util/print.h"   /* pl_print */

/* While both sides poll, messages arrive exactly once, whole, and in order for each peer, channel
 * and lane. Core drains both lanes at every poll, so they may share a queue, provided that a paused
 * peer's replies still pass. */
enum pl_lane { PL_REQUEST_LANE, PL_REPLY_LANE, PL_LANES };

/* A conduit whose receiver has a bounded number of buffers can take its flow control, and its
 * pause, from util/credits.h. It keeps a pool in each channel, and an account for each peer in use:
 *   reserve          refuses unless pl_credit_available
 *   commit           calls pl_credit_spend, and sends the lane and pl_credit_grant in its frame
 *   poll, tend, arm  call pl_credit_settle, and pl_credit_accept for each grant that has arrived,
 *                    even if its message must wait for a poll: core may have a backlog to send
 *   poll             calls pl_credit_deliver for each message that it reports
 *   pause            calls pl_credit_pause */
_Static_assert((int)PL_LANES == PL_CREDIT_LANES && (int)PL_REQUEST_LANE == PL_CREDIT_PAUSED_LANE,
               "credits are kept for each lane");

enum {
    /* A message, sent or received, starts PL_FRAME_SIZE bytes past a multiple of PL_FRAME_ALIGN.
     * The conduit may keep its own framing there. */
    PL_FRAME_SIZE = 8,
    PL_FRAME_ALIGN = 16,
    /* The least max_message. Core cuts larger messages into pieces. */
    PL_LEAST_MAX_MESSAGE = 256,
    PL_MAX_CHANNELS = 64,
};

/* What a network orders between one peer and another, on one channel. */
enum pl_ordering {
    PL_ORDERING_UNSTATED, /* counts as PL_PUTS_ORDERED */
    PL_PUTS_ORDERED,      /* a put is in place before any later put, and any later request */
    PL_PUTS_UNORDERED,    /* it is in place only when it ends: core waits for that where it must */
    PL_ALL_ORDERED,       /* as PL_PUTS_ORDERED, and before any later reply too */
};

enum pl_atomic_op {
    PL_FETCH_ADD,
    PL_COMPARE_SWAP,
    PL_SWAP,
    PL_FETCH_AND,
    PL_FETCH_OR,
    PL_FETCH_XOR,
    PL_ATOMIC_OPS
};

/* What register_on_demand can do. */
enum pl_paging {
    PL_PINS_ONLY,
    PL_PAGES_RANGES, /* any mapped range */
    PL_PAGES_ALL,    /* also the whole address space, as a null base and a size of SIZE_MAX */
};

/* What open finds out. It comes zeroed. Only its first field may differ between ranks. */
struct pl_conduit_limits {
    size_t max_message;
    bool one_sided; /* register_memory, put and get work */
    bool atomics;   /* short for PL_FETCH_ADD and PL_COMPARE_SWAP in atomics_64 */
    /* Bit 1 << op: atomic does that on words of this size, also on this rank and its neighbours. */
    unsigned atomics_32, atomics_64;
    enum pl_ordering ordering;
    enum pl_paging paging;
    /* For a network that serves transfers in the target's polls. A rank whose descriptor rings then
     * polls for a while before it sleeps again, though nothing has arrived. */
    bool target_serves;
    /* Shorter puts and gets are quicker as messages, if several share a packet. May be 0. */
    size_t min_transfer;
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

/* Registered memory: peers reach it through any channel, even while its owner does not poll. A
 * network that needs the target's processor serves them in tend as well as in poll. */
struct pl_region {
    uint64_t key; /* what a peer must quote */
    void *handle; /* the conduit's own */
};

/* A GPU's memory. The processor must never touch it: no copy, no inline send. The base need not
 * start a page. A put to it is in place only when it ends, whatever the conduit's ordering. */
struct pl_device_memory {
    void *base;
    size_t size;
    enum pl_device_api { PL_CUDA } api;
    int device; /* as that interface numbers them */
    int dmabuf; /* or -1; core closes it afterwards, and then the region must still hold */
    uint64_t dmabuf_offset; /* of the base */
};

/* Each side is given twice, as an address and as an offset in a region. Use what the network wants.
 */
struct pl_transfer {
    pl_rank peer;
    void *local; /* any memory; read-only memory too, for a put */
    uint64_t remote, key;
    size_t size;
    bool copy;                            /* a put's source must be free for reuse on return */
    bool local_is_device;                 /* then there is a local_region, and no "copy" */
    bool remote_is_device;                /* a put then ends only when the device has the bytes */
    void *cookie;                         /* may be null */
    uint64_t remote_offset;               /* from the base that was registered under the key */
    const struct pl_region *local_region; /* null unless one region holds all the local bytes */
    uint64_t local_offset;
};

/* An operation on an aligned word. Those on one word, from all ranks, act one at a time. */
struct pl_atomic {
    pl_rank peer;
    uint64_t remote, key;
    enum pl_atomic_op op;
    uint64_t operand;  /* for PL_COMPARE_SWAP, what to expect */
    uint64_t swap;     /* what to store if the word is as expected */
    uint64_t *fetched; /* where the old value goes, as a word of the same size; or null */
    void *cookie;
    uint64_t remote_offset;
    size_t size; /* 4 or 8; with 4, the upper halves of operand and swap mean nothing */
};

/* Bytes that may be cut anywhere. Each piece travels as a message: the label, "where" plus the
 * piece's offset in the run, and then at least one byte. */
struct pl_run {
    uint64_t label, where;
    const char *data;
    size_t size;
};

/* What a rank sends through. It comes zeroed. */
struct pl_link_info {
    char name[128]; /* of the interface or adapter; several are joined by "+" */
    unsigned mtu;   /* in bytes; 0 if unknown */
    enum { PL_UNCOUNTED, PL_COUNTED_BY_RANK, PL_COUNTED_BY_HOST } counted;
    uint64_t retransmissions; /* so far; a host's count includes other programs' */
};

/* A conduit with one channel fills in the operations here. One with several fills in "channels"
 * instead of those that struct pl_channel_ops also has. */
struct pl_conduit {
    const struct pl_setting *settings; /* ends with a null name; may be null */

    /* Mandatory. */

    /* Collective over the job. Addresses travel by pl_job_table. A network need not reach
     * this rank or its neighbours (pl_job.nbrhd), unless it offers atomics. A peer may send as soon
     * as its own open has returned. If all ranks share memory, a network is opened all the same,
     * but none of its channels. */
    void (*open)(struct pl_conduit_limits *limits);

    /* Returns room for a message of 1 to max_message bytes, or null for "poll and try again".
     * After a success the next call is commit. Memory is bounded: if the peer does not poll,
     * reserve comes to refuse. Room returns when the peer polls, even if it never sends. */
    void *(*reserve)(pl_rank peer, enum pl_lane lane, size_t size);

    /* Sends the first size bytes of the room, or gives it back if size is 0. "more" says that
     * another message follows at once, so this one may wait for it until the next poll or tend.
     * commit cannot fail, and the message must leave even if no poll follows: a conduit that may
     * keep bytes back needs tend. */
    void (*commit)(size_t size, bool more);

    /* Makes progress and reports up to max arrivals. Messages stay valid, through any other
     * call, until the next poll. No peer or lane may starve another, even if max is 1. */
    size_t (*poll)(struct pl_arrival *arrivals, size_t max);

    /* Optional. */

    /* Core has dispatched what poll reported, and may not poll again for a while. A conduit that
     * has held back replies or acknowledgements, to send them together, sends them now, and drives
     * a network that would sit on them until the next poll. With this operation, tend follows the
     * last send and poll within 2 ms; without it, within 64 ms. */
    void (*flush)(void);

    /* Background progress: flushes, acknowledges, retransmits, accepts connections. The progress
     * thread calls it when the client has stopped polling, and again whenever the alarm that it
     * returns goes off. Messages that wait for a poll must not keep that alarm ringing. */
    struct pl_alarm (*tend)(void);

    /* Core is about to sleep: flush, and return an alarm that goes off when poll has work. Without
     * it, core takes short naps. */
    struct pl_alarm (*arm)(void);

    /* Core is awake again, whether or not the alarm went off. */
    void (*disarm)(void);

    /* Rings the alarm of a peer that sleeps. Any thread may call it at any time. */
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

    /* These two count as calls into channel 0. Each has a second name, which means the same.
     * register_memory returns false, after pl_warn, if it cannot. */
    union {
        bool (*register_memory)(void *base, size_t size, struct pl_region *region);
        bool (*expose)(void *base, size_t size, struct pl_region *region);
    };
    union {
        void (*deregister_memory)(struct pl_region *region);
        void (*conceal)(struct pl_region *region);
    };

    /* Start on the first bytes of a transfer and return how many, or 0 for "poll and try again".
     * Each call that takes some bytes leads to one arrival with the cookie, once they are in place.
     */
    size_t (*put)(const struct pl_transfer *transfer);
    size_t (*get)(const struct pl_transfer *transfer);

    /* Optional on top of those. Returns false for "poll and try again"; ends like a transfer. */
    bool (*atomic)(const struct pl_atomic *atomic);

    const struct pl_channel_ops *channels;

    /* Whether its programs start their own job under GASNET_SPAWNFN. */
    bool obeys_spawnfn;

    /* Optional, with "paging" in the limits. As register_memory, but it pins nothing, and the
     * region follows later changes to the mappings. It needs no atomics. Without it, peers reach
     * the segments of GASNET_SEGMENT_LARGE and _EVERYTHING by messages. */
    bool (*register_on_demand)(void *base, size_t size, struct pl_region *region);

    /* Optional, for plenum-fabric. It is called as report is, but only after open, and only if
     * some rank is not a neighbour. */
    void (*link)(struct pl_link_info *link);

    /* Optional. As register_memory, for puts and gets alone. Many hosts cannot, so it prints
     * nothing: it returns false with a phrase in "why", and transfers pass through host memory. */
    bool (*register_device_memory)(const struct pl_device_memory *memory, struct pl_region *region,
                                   char *why, size_t why_size);
};

/* A channel is one independent instance of the conduit: different threads are inside different
 * channels at once, so channels share nothing that is written, and one that is full or not polled
 * holds up no other. Channel i talks to channel i of every peer. Its state is the conduit's own;
 * core only passes the pointer back. */
struct pl_channel;

/* Set before open, and the same on every rank: the job uses channels 0 to this less one. A
 * network's open may lower it, to one value on every rank. */
extern unsigned pl_channel_limit;

/* For any operation of any channel to call: a peer has begun to use a channel that this rank may
 * not have opened. That counts as work for peek and for the alarms. Core opens it soon, even if the
 * client does not poll. Messages that were committed meanwhile must still arrive, and one-sided
 * operations must still end. */
void pl_channel_wanted(unsigned index);

struct pl_channel_ops {
    /* Mandatory. Not collective, and it must not wait for a peer. Channel 0 is opened straight
     * after the conduit, the others in any order while other threads use the open ones, but never
     * two at once. Returns null, after pl_warn, if a resource has run out. */
    struct pl_channel *(*open)(unsigned index);

    /* These mean what they do in struct pl_conduit; the first three are mandatory. */
    void *(*reserve)(struct pl_channel *channel, pl_rank peer, enum pl_lane lane, size_t size);
    void (*commit)(struct pl_channel *channel, size_t size, bool more);
    size_t (*poll)(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max);
    void (*flush)(struct pl_channel *channel);
    struct pl_alarm (*tend)(struct pl_channel *channel);
    struct pl_alarm (*arm)(struct pl_channel *channel);
    void (*disarm)(struct pl_channel *channel);
    void (*pause)(struct pl_channel *channel, pl_rank peer, bool paused);
    size_t (*put)(struct pl_channel *channel, const struct pl_transfer *transfer);
    size_t (*get)(struct pl_channel *channel, const struct pl_transfer *transfer);
    bool (*atomic)(struct pl_channel *channel, const struct pl_atomic *atomic);

    /* Optional. Whether poll may have anything to do, timers included. Any thread calls it at any
     * time, even while another is inside the channel, and skips the poll and its lock on false. */
    bool (*peek)(struct pl_channel *channel);
    /* peek costs about as much as an empty poll, so a process with one thread does not call it. */
    bool peek_is_costly;
    /* No operation but open, tend, arm and disarm is a cancellation point of POSIX threads.
     * Otherwise core disables cancellation round each call in PAR, which costs two atomic
     * operations. */
    bool never_cancels;

    /* Optional, for a conduit whose messages are small. As reserve and commit with "more", for as
     * many pieces as there is room for, of sizes that suit the conduit. Returns how many bytes of
     * the run they hold. */
    size_t (*send_run)(struct pl_channel *channel, pl_rank peer, enum pl_lane lane,
                       const struct pl_run *run);

    /* Only shared memory has these. What they return lasts for ever, and using a cursor counts as a
     * call into its channel. A poll sees all that its own rank has committed. */
    struct pl_cursor *(*cursor)(struct pl_channel *channel, pl_rank peer, enum pl_lane lane);
    const struct pl_tags *(*tags)(struct pl_channel *channel);
};

#endif
