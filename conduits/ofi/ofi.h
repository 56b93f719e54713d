/* The ofi conduit: any network that libfabric reaches. docs/ofi.md describes the protocol.
 *
 * A rank has one domain. Each of its channels has a reliable unconnected endpoint, with an address
 * vector and a completion queue. The provider is asked for no order at all: packets carry a
 * sequence number, and a put ends only once it is visible. */
#ifndef PL_OFI_H
#define PL_OFI_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <string.h>

#include "conduit.h"

enum {
    PL_OFI_BUFFERS = 64,    /* for packets that leave, and to bounce transfers */
    PL_OFI_TRANSFERS = 256, /* puts, gets and atomics under way */
    PL_OFI_WHY_SIZE = 768,
};

enum pl_ofi_setting {
    PL_OFI_DEVICE,
    PL_OFI_ATOMICS,
    PL_OFI_PACKET_SIZE,
    PL_OFI_RECEIVE_BUFFERS,
    PL_OFI_WINDOW,
    PL_OFI_TIMEOUT,
};

extern const struct pl_setting pl_ofi_settings[];

/* What fi_getinfo does not tell of a provider. */
struct pl_ofi_traits {
    const char *name;
    bool over_ip;  /* it uses the kernel's sockets, so that each packet costs a system call */
    bool emulates; /* its atomics are messages to the target's processor */
    bool one_host; /* which not every release says in its capabilities */
    bool locks;    /* what it registers counts against ulimit -l */
    bool naps;     /* its descriptor never stops ringing, or does not ring for its timers */
};

/* An endpoint's address. */
struct pl_ofi_name {
    _Alignas(uint64_t) char bytes[FI_NAME_MAX];
};

/* What each rank publishes. */
struct pl_ofi_card {
    struct pl_ofi_name name; /* of channel 0 */
    char provider[32];
};

enum pl_ofi_kind {
    /* The messages of one lane, each behind a frame. */
    PL_OFI_REQUESTS = PL_REQUEST_LANE,
    PL_OFI_REPLIES = PL_REPLY_LANE,
    /* These take no credit and no sequence number. */
    PL_OFI_GRANT,
    PL_OFI_HELLO, /* with a greeting */
    PL_OFI_WELCOME,
};

/* Credits keep a peer's packets within half of the sequence numbers. */
struct pl_ofi_header {
    uint64_t job_key;
    uint32_t source : 20, kind : 4, sequence : 8;
    struct pl_credit_grant grant;
};

struct pl_ofi_frame {
    uint64_t size;
};

struct pl_ofi_greeting {
    struct pl_ofi_header header;
    uint64_t channel;
    struct pl_ofi_name name;
};

_Static_assert(PL_MAX_RANKS <= 1 << 20 && PL_LANES * PL_CREDIT_MAX_WINDOW <= 1 << 7,
               "the header's fields are wide enough");
_Static_assert(sizeof(struct pl_ofi_header) == PL_FRAME_ALIGN &&
                   sizeof(struct pl_ofi_frame) == PL_FRAME_SIZE,
               "messages are aligned");

/* What every operation starts with. The provider owns the context until the completion. */
struct pl_ofi_work {
    struct fi_context2 context;
    struct pl_node node;
    struct pl_ofi_peer *peer;
    enum { PL_OFI_SEND, PL_OFI_RECEIVE, PL_OFI_COPY, PL_OFI_TRANSFER } role;
};

/* A registered buffer, or with the role PL_OFI_COPY one of just the right size on the heap. */
struct pl_ofi_packet {
    struct pl_ofi_work work;
    uint32_t size, read; /* both include the header */
    _Alignas(PL_FRAME_ALIGN) struct pl_ofi_header header;
};

/* A put, get or atomic. It lies in registered memory. */
struct pl_ofi_transfer {
    struct pl_ofi_work work;
    void *cookie;
    void *dest;                   /* gets the bytes of "local" at the end, or null */
    struct pl_ofi_packet *bounce; /* or null */
    struct fid_mr *pinned;        /* registered for this transfer alone, or null */
    struct iovec local;
    void *descriptor;
    uint64_t words[3];     /* an atomic's, or a small transfer's bounce buffer */
    bool needs_confirming; /* it is a put to a GPU, from which this byte is read next */
    uint64_t last_byte, key;
};

/* The handle of a struct pl_region. */
struct pl_ofi_region {
    struct fid_mr *registered;
    struct pl_ofi_gpu_region *gpu; /* null for the host's memory */
};

/* One channel's view of a peer. It is made on first use and never freed. */
struct pl_ofi_peer {
    pl_rank rank;
    bool welcomed;          /* it knows this channel's address, and this channel knows its */
    bool found;             /* "address" is that of its channel, and no longer of its first */
    bool used, watched;     /* since the last round of peer.c; and in the queue for the next */
    bool asked;             /* a hello awaits its welcome */
    uint8_t sent, received; /* sequence numbers */
    unsigned buffers, under_way, silent_rounds;
    unsigned sent_in; /* the channel's count of polls when it was last sent a packet */
    size_t moving;    /* bytes of transfers under way */
    fi_addr_t address, region_address;
    struct pl_credit_account credits;
    struct pl_ofi_packet *filling[PL_LANES];
    struct pl_queue early; /* packets that have overtaken another */
    bool holds;            /* it is in the channel's queue "holding" */
    struct pl_node hold_node, watch_node;
};

/* A channel has cache lines to itself, and nothing but its own operations writes to it. */
struct pl_channel {
    unsigned index;
    struct fid_ep *endpoint;
    struct fid_av *addresses;
    struct fid_cq *completions;
    int alarm_fd; /* -1 if the provider has none */
    struct pl_ofi_name name;
    char *memory;
    struct fid_mr *region; /* of that memory; null unless the provider gains by it */
    void *descriptor;
    atomic_uint depth;                            /* of pl_ofi_enter */
    struct pl_queue free_packets, free_transfers; /* used as stacks, to stay in the cache */

    /* send.c */
    struct pl_credit_pool credits;
    struct pl_ofi_peer *reserved;
    struct pl_ofi_packet *reserved_packet; /* the peer's filling one, or else the next free one */
    enum pl_lane reserved_lane;
    struct pl_queue holding; /* peers that may have a packet filling */
    struct pl_queue unsent;  /* packets that the provider could not take yet */
    unsigned held;           /* messages since the clock said sent_at */
    uint64_t sent_at;

    /* onesided.c */
    const char *unpinnable_end;

    /* gpu.c */
    struct pl_queue unconfirmed; /* puts that have been written, and wait for their read to start */

    /* progress.c */
    struct pl_queue ready, delivered, unposted;
    unsigned polls;
    uint64_t packets_at_poll; /* how many had been sent by the last one */
    bool serving; /* core has several messages to dispatch, and calls flush afterwards */

    /* peer.c */
    struct pl_queue watched;
    uint64_t next_round;
    struct pl_ofi_peer *siblings[PL_MAX_CHANNELS]; /* this rank's other channels, in channel 0 */

    /* fault.c */
    uint64_t failed_at; /* or 0 */
    char failure[PL_OFI_WHY_SIZE];

    struct pl_ofi_counts {
        uint64_t peers, messages, packets, received, early, stashed;
        uint64_t puts, gets, atomics, bounced, pinned;
    } counts;

    struct pl_ofi_peer *peers[]; /* by rank; the report reads them from any thread */
};

/* What the channels share. Only the atomics change after the start. */
extern struct pl_ofi {
    _Alignas(PL_NO_SHARING) const struct pl_ofi_card *cards;
    struct fi_info *info;
    struct pl_ofi_traits traits;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    int mr_mode;
    const char *gpu_obstacle; /* said of the provider; null if GPUs' memory may be registered */
    size_t packet_size, inject_size, max_transfer, window;
    unsigned receives;
    uint64_t timeout;
    struct pl_channel *_Atomic channels[PL_MAX_CHANNELS]; /* null until opened */
    atomic_bool exiting;
} pl_ofi;

static inline struct pl_ofi_packet *pl_ofi_packet_of(const struct pl_node *node)
{
    return PL_ENTRY(node, struct pl_ofi_packet, work.node);
}

/* From the header on. */
static inline char *pl_ofi_bytes(struct pl_ofi_packet *packet)
{
    return (char *)packet + offsetof(struct pl_ofi_packet, header);
}

/* Null if there is none for that peer. One that is slow or dead must not take them all. */
static inline struct pl_ofi_packet *pl_ofi_next_buffer(const struct pl_channel *channel,
                                                       const struct pl_ofi_peer *peer)
{
    return peer->buffers < PL_OFI_BUFFERS / 2 ? pl_ofi_packet_of(channel->free_packets.first)
                                              : NULL;
}

static inline struct pl_ofi_packet *pl_ofi_take_buffer(struct pl_channel *channel,
                                                       struct pl_ofi_peer *peer)
{
    struct pl_ofi_packet *buffer = pl_ofi_next_buffer(channel, peer);
    if (buffer) {
        pl_queue_pop(&channel->free_packets);
        buffer->work.peer = peer;
        peer->buffers++;
    }
    return buffer;
}

static inline void pl_ofi_free_buffer(struct pl_channel *channel, struct pl_ofi_packet *buffer)
{
    buffer->work.peer->buffers--;
    pl_queue_push_front(&channel->free_packets, &buffer->work.node);
}

/* libfabric takes itself apart when the process exits, while other threads may go on. So calls into
 * it stand between these two, and are skipped on false. They pay no fence: see keep_threads_out. */
static inline bool pl_ofi_enter(struct pl_channel *channel)
{
    unsigned depth = atomic_load_explicit(&channel->depth, memory_order_relaxed);
    atomic_store_explicit(&channel->depth, depth + 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return pl_likely(!atomic_load_explicit(&pl_ofi.exiting, memory_order_relaxed));
}

static inline void pl_ofi_leave(struct pl_channel *channel)
{
    unsigned depth = atomic_load_explicit(&channel->depth, memory_order_relaxed);
    atomic_store_explicit(&channel->depth, depth - 1, memory_order_release);
}

/* Whether the network reaches only registered local memory, or else registers it by itself. */
static inline bool pl_ofi_pins(void)
{
    return pl_ofi.mr_mode & (FI_MR_LOCAL | FI_MR_ALLOCATED);
}

/* load.c */

/* The few functions that libfabric exports. All others are inline. */
extern struct pl_ofi_library {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
} pl_ofi_library;

/* Returns false, with the cause and the remedy in "why", if there is no libfabric to use. */
bool pl_ofi_load(char why[PL_OFI_WHY_SIZE]);

/* provider.c */

/* Collective. Sets pl_ofi.info and traits, or ends the job with the reason against each provider.
 */
void pl_ofi_choose_provider(void);
void pl_ofi_describe(int fd);

/* channel.c */

/* Returns null if a resource has run out, with the cause and the remedy in "why". */
struct pl_channel *pl_ofi_create_channel(unsigned index, char why[PL_OFI_WHY_SIZE]);

/* peer.c */

PL_COLD struct pl_ofi_peer *pl_ofi_meet(struct pl_channel *channel, pl_rank rank);
PL_COLD void pl_ofi_take_greeting(struct pl_channel *channel,
                                  const struct pl_ofi_greeting *greeting);

/* Finds the address that a forwarded hello waits for. Returns false if its channel is not open. */
PL_COLD bool pl_ofi_find_sibling(struct pl_channel *channel, struct pl_ofi_peer *sibling);

/* Ends the job if a peer in use has stopped answering. Returns when to look again, or PL_NEVER. */
uint64_t pl_ofi_watch(struct pl_channel *channel);

static inline struct pl_ofi_peer *pl_ofi_peer(struct pl_channel *channel, pl_rank rank)
{
    struct pl_ofi_peer *peer = channel->peers[rank];
    return pl_likely(peer) ? peer : pl_ofi_meet(channel, rank);
}

static inline void pl_ofi_note_use(struct pl_channel *channel, struct pl_ofi_peer *peer)
{
    peer->used = true;
    if (pl_likely(peer->watched))
        return;
    peer->watched = true;
    pl_queue_push(&channel->watched, &peer->watch_node);
}

/* send.c */

void *pl_ofi_reserve(struct pl_channel *channel, pl_rank rank, enum pl_lane lane, size_t size);
void pl_ofi_commit(struct pl_channel *channel, size_t size, bool more);
void pl_ofi_pause(struct pl_channel *channel, pl_rank rank, bool paused);

/* Sends all that waits: packets that are filling or were refused, and grants. */
void pl_ofi_send_waiting(struct pl_channel *channel);

struct pl_ofi_header pl_ofi_header(struct pl_ofi_peer *peer, enum pl_ofi_kind kind);
struct pl_ofi_packet *pl_ofi_copy(struct pl_ofi_peer *peer, const void *bytes, size_t size);

/* Sends the packet as soon as the provider takes it, and then frees it. */
void pl_ofi_send(struct pl_channel *channel, struct pl_ofi_packet *packet);

/* onesided.c */

#define PL_OFI_SEGMENT_ACCESS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

uint64_t pl_ofi_next_key(uint64_t access);
struct pl_region pl_ofi_new_region(struct fid_mr *registered, struct pl_ofi_gpu_region *gpu);

/* These two return 0 or a negative error. Under FI_MR_ENDPOINT the region is for that channel
 * alone. The first closes what was made if it fails. */
int pl_ofi_enable_region(struct pl_channel *channel, struct fid_mr *made, struct fid_mr **region);
int pl_ofi_register(struct pl_channel *channel, void *base, size_t size, uint64_t access,
                    struct fid_mr **region);
bool pl_ofi_register_memory(void *base, size_t size, struct pl_region *region);
void pl_ofi_deregister_memory(struct pl_region *region);
size_t pl_ofi_put(struct pl_channel *channel, const struct pl_transfer *wanted);
size_t pl_ofi_get(struct pl_channel *channel, const struct pl_transfer *wanted);
bool pl_ofi_atomic(struct pl_channel *channel, const struct pl_atomic *atomic);
bool pl_ofi_has_atomic(const struct pl_channel *channel, enum pl_atomic_op op, size_t size);

/* Copies out what a transfer has fetched, and gives back what it has borrowed. */
void pl_ofi_end_transfer(struct pl_channel *channel, struct pl_ofi_transfer *transfer);

/* progress.c */

size_t pl_ofi_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max);
void pl_ofi_flush(struct pl_channel *channel);
struct pl_alarm pl_ofi_tend(struct pl_channel *channel);
struct pl_alarm pl_ofi_arm(struct pl_channel *channel);

/* Returns 0 or a negative error. What the provider cannot take yet stays in "unposted". */
int pl_ofi_post_receives(struct pl_channel *channel);

/* fault.c */

/* Puts the cause of a call's negative result, and the remedy, in "why". */
PL_COLD void pl_ofi_explain(ssize_t error, const char *call, char why[PL_OFI_WHY_SIZE]);

/* Ends the job if the result is negative. */
void pl_ofi_check(ssize_t result, const char *call);

/* Notes that an operation has failed for good. The peer may be null. */
PL_COLD void pl_ofi_fail(struct pl_channel *channel, const struct pl_ofi_peer *peer, int error,
                         const char *detail);
_Noreturn PL_COLD void pl_ofi_give_up_on(const struct pl_ofi_peer *peer);

/* Ends the job over a noted failure once it is due. Returns when that is, or PL_NEVER. */
uint64_t pl_ofi_report_failure(const struct pl_channel *channel, uint64_t now);

#endif
