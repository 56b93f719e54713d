/* The ibv conduit: InfiniBand and RoCE through libibverbs. docs/ibv.md describes the protocol.
 *
 * A rank has one completion queue, one shared receive queue, one datagram queue pair over which
 * connections are agreed, and one reliable queue pair for each peer in use. That pair carries both
 * lanes and all one-sided operations, so they stay in order; credits keep the lanes apart. */
#ifndef PL_IBV_H
#define PL_IBV_H

#include <infiniband/verbs.h>
#include <string.h>
#include <sys/resource.h>

#include "conduit.h"
#include "job/fatal.h"
#include "job/job.h"

/* libibverbs has this call from rdma-core 35 on. */
#ifdef HAVE_IBV_IS_FORK_INITIALIZED
#define CAN_ASK_ABOUT_FORK true
#else
enum ibv_fork_status { IBV_FORK_DISABLED, IBV_FORK_ENABLED, IBV_FORK_UNNEEDED };
__attribute__((weak)) enum ibv_fork_status ibv_is_fork_initialized(void);
#define CAN_ASK_ABOUT_FORK (ibv_is_fork_initialized != NULL)
#endif

enum {
    PL_IBV_SLOT_SIZE = 4096 + 256, /* a frame and a message, with room for 4 KiB of payload */
    PL_IBV_SLOTS = 128,
    PL_IBV_CHUNK_SIZE = 64 << 10, /* a bounce buffer */
    PL_IBV_CHUNKS = 8,
    PL_IBV_BATCH = 16, /* the most requests or completions in one call to the library */
    PL_IBV_MAX_WINDOW = 64,
    PL_IBV_WHY_SIZE = 512,
    PL_IBV_GREETINGS = 32, /* hellos being sent */
    PL_IBV_HELLO_RECEIVES = 128,
    PL_IBV_HELLO_SIZE = 64, /* a receive buffer: 40 bytes of routing header, then the hello */
};

enum pl_ibv_setting {
    PL_IBV_PORTS,
    PL_IBV_GID_INDEX,
    PL_IBV_PKEY,
    PL_IBV_MAX_MTU,
    PL_IBV_SERVICE_LEVEL,
    PL_IBV_TRAFFIC_CLASS,
    PL_IBV_QP_TIMEOUT,
    PL_IBV_QP_RETRY_COUNT,
    PL_IBV_TIMEOUT,
    PL_IBV_RECEIVE_BUFFERS,
};

extern const struct pl_setting pl_ibv_settings[];

static inline int64_t pl_ibv_setting(enum pl_ibv_setting setting)
{
    return pl_setting_value(&pl_ibv_settings[setting]);
}

/* A port, and how this rank uses it. */
struct pl_ibv_port {
    struct ibv_context *context;
    const char *device_name;
    struct ibv_device_attr device;
    struct ibv_port_attr attributes;
    union ibv_gid gid;
    int address_merit;
    enum ibv_mtu mtu;
    uint16_t pkey_index;
    uint8_t number, gid_index;
};

/* RoCE writes an IPv4 address as ::ffff:a.b.c.d. */
static inline bool pl_ibv_is_ipv4(const union ibv_gid *gid)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    return memcmp(gid->raw, prefix, sizeof prefix) == 0;
}

/* What each rank publishes. */
struct pl_ibv_address {
    union ibv_gid gid;
    uint32_t hello_qp, max_transfer;
    uint16_t lid;
    uint8_t mtu, reads; /* reads: how many reads and atomics it answers at once for a peer */
    uint8_t first_window;
    bool ethernet, needs_grh, atomics;
};

/* What precedes each message. A frame alone carries only its credits. */
struct pl_ibv_frame {
    uint32_t source : 31, lane : 1;
    uint16_t limit[PL_LANES]; /* how many messages the addressee may have sent, modulo 2^16 */
};

_Static_assert(sizeof(struct pl_ibv_frame) == PL_FRAME_SIZE, "messages follow their frame");

/* Registered buffers of one size. */
struct pl_ibv_pool {
    char *free[PL_IBV_SLOTS];
    unsigned count;
};

static inline char *pl_ibv_take(struct pl_ibv_pool *pool)
{
    return pool->free[--pool->count];
}

/* What to do when a request on a send queue has finished. */
struct pl_ibv_work {
    struct pl_ibv_pool *pool; /* takes the buffer back; null if there is none */
    char *buffer;
    void *dest; /* gets size bytes of the buffer, or null */
    uint32_t size;
    bool reported; /* ends in an arrival with the cookie */
    void *cookie;
    struct ibv_mr *pinned; /* registered for this request alone, or null */
};

/* One lane of a connection. The counts of messages wrap. */
struct pl_ibv_flow {
    uint16_t sent, limit;         /* to the peer */
    uint16_t received, announced; /* from it, and the limit that it was last told */
    uint16_t window;
    uint32_t epoch; /* in which it last received */
};

/* A connection. It is made on first use and never freed. */
struct pl_ibv_link {
    struct ibv_qp *qp;
    pl_rank peer;
    bool joined;      /* the queue pair knows its partner */
    bool established; /* and the partner is known to be ready */
    bool owed;        /* on the list of those that may need credits */
    struct pl_ibv_flow flows[PL_LANES];
    uint32_t posted, retired, last_signalled;
    struct pl_ibv_link *next_owed, *next_connecting;
    uint64_t hello_at, hello_interval, waited;
    struct pl_ibv_work work[]; /* the send queue's, by number modulo its depth */
};

/* All that an untouched peer costs. */
struct pl_ibv_peer {
    struct pl_ibv_address address;
    struct pl_ibv_link *link;
    bool paused;
};

/* An arrival that was taken off the device outside poll, with a copy of its frame and message. */
struct pl_ibv_stashed {
    struct pl_ibv_stashed *next;
    struct pl_arrival arrival;
    _Alignas(PL_FRAME_ALIGN) char copy[];
};

/* The top byte of a wr_id. Below it are a peer and a request's number, or a buffer's index. */
enum pl_ibv_kind { PL_IBV_SENT, PL_IBV_RECEIVED, PL_IBV_HELLO_SENT, PL_IBV_HELLO_RECEIVED };

static inline uint64_t pl_ibv_id(enum pl_ibv_kind kind, pl_rank peer, uint32_t number)
{
    return (uint64_t)kind << 56 | (uint64_t)peer << 32 | number;
}

static inline enum pl_ibv_kind pl_ibv_kind_of(uint64_t id)
{
    return (enum pl_ibv_kind)(id >> 56);
}

static inline pl_rank pl_ibv_peer_of(uint64_t id)
{
    return id >> 32 & (PL_MAX_RANKS - 1);
}

extern struct pl_ibv {
    struct pl_ibv_peer *peers;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    uint32_t lkey; /* of all the conduit's own buffers */

    /* Sizes, within the device's limits. */
    struct {
        uint32_t depth; /* of a send queue: a power of two */
        uint32_t inline_bytes, transfer;
        unsigned receives, batch, signals, greetings, hello_receives, completions;
    } most;

    /* send.c */
    struct pl_ibv_pool slots, chunks;
    unsigned signalled; /* requests whose completion is yet to be polled */
    struct {
        struct pl_ibv_link *link;
        unsigned count;
        struct ibv_send_wr requests[PL_IBV_BATCH];
        struct ibv_sge pieces[PL_IBV_BATCH];
    } unsent;

    /* message.c */
    struct pl_ibv_link *reserved, *owed;
    enum pl_lane reserved_lane;
    struct pl_ibv_epoch {
        uint32_t number;
        unsigned messages_left, flows, flows_before, share;
    } epoch;

    /* progress.c */
    char *receive_buffers;
    uint32_t spent[3 * PL_IBV_BATCH]; /* receive buffers that have yet to be posted again */
    unsigned spent_count;
    struct pl_ibv_stashed *stash, *stash_tail, *delivered;
    struct ibv_comp_channel *channel;
    int alarm_fd;
    unsigned polls;

    /* fault.c */
    uint64_t port_down_at; /* 0 unless it went down of late */

    /* connect.c */
    struct ibv_qp *hello_qp;
    char *hello_buffers;                        /* the greetings, then the receives */
    struct ibv_ah *greetings[PL_IBV_GREETINGS]; /* null where the buffer is free */
    struct pl_ibv_link *connecting;

    /* onesided.c */
    struct ibv_mr **regions;
    size_t region_count;
    bool may_pin; /* large transfers may register the client's memory */

    /* device.c */
    struct pl_ibv_port port;
    struct ibv_pd *pd;
    size_t registered;

    struct pl_ibv_counts {
        uint64_t links, hellos, sent, received, credits, stashed;
        uint64_t puts, gets, atomics, bounced, pinned;
    } counts;
} pl_ibv;

/* port.c */

/* Opens the best port that the settings allow, or ends the job with the reason against each. */
void pl_ibv_choose_port(struct pl_ibv_port *port);
void pl_ibv_describe(int fd);

/* device.c */

/* Opens the port and makes all that does not depend on a peer. */
void pl_ibv_open_device(void);

/* Raises ulimit -l as far as it goes, and returns it in bytes. */
rlim_t pl_ibv_locked_limit(void);

/* What peers may do, as IBV_ACCESS flags. */
unsigned pl_ibv_remote_access(void);

/* Keeps other jobs' datagrams out. Keys with the top bit set are for privileged users. */
static inline uint32_t pl_ibv_queue_key(void)
{
    return (uint32_t)pl_job.key & INT32_MAX;
}

/* Returns a queue pair in the INIT state, or ends the job. */
struct ibv_qp *pl_ibv_create_qp(enum ibv_qp_type type);

/* Returns null if the memory cannot be registered, with the cause and the remedy in "why". */
struct ibv_mr *pl_ibv_register(void *base, size_t size, unsigned access, char why[PL_IBV_WHY_SIZE]);
void pl_ibv_deregister(struct ibv_mr *region);

/* Ends the job if error, an errno value, is not 0. */
void pl_ibv_check(int error, const char *call);

/* connect.c */

void pl_ibv_listen(void);

/* Starts to connect, unless that is under way. */
PL_COLD void pl_ibv_connect(pl_rank peer);
void pl_ibv_hello_received(uint32_t index, uint32_t size);
void pl_ibv_hello_sent(uint32_t index);

/* Repeats the hellos that are due, and returns when the next one is, or PL_NEVER. */
uint64_t pl_ibv_repeat_hellos(void);

/* send.c */

static inline bool pl_ibv_has_room(const struct pl_ibv_link *link)
{
    return link->posted - link->retired < pl_ibv.most.depth &&
           pl_ibv.signalled < pl_ibv.most.signals;
}

/* The peer's connection if it can take one more request, or else null. */
static inline struct pl_ibv_link *pl_ibv_ready_link(pl_rank peer)
{
    struct pl_ibv_link *link = pl_ibv.peers[peer].link;
    if (pl_unlikely(!link))
        pl_ibv_connect(peer);
    else if (pl_likely(link->established && pl_ibv_has_room(link)))
        return link;
    return NULL;
}

/* Queues a request on a link that has room, and returns it for the caller to add any remote
 * address or inline flag. Nothing leaves before pl_ibv_flush or the next pl_ibv_add. */
struct ibv_send_wr *pl_ibv_add(struct pl_ibv_link *link, enum ibv_wr_opcode opcode,
                               struct ibv_sge piece, const struct pl_ibv_work *work);
void pl_ibv_flush(void);

/* Finishes the link's requests up to the one of that number. Returns whether it is an arrival. */
bool pl_ibv_retire(struct pl_ibv_link *link, uint32_t number, struct pl_arrival *arrival);

/* message.c */

void *pl_ibv_reserve(pl_rank peer, enum pl_lane lane, size_t size);
void pl_ibv_commit(size_t size, bool more);
void pl_ibv_pause(pl_rank peer, bool paused);

/* How many messages a peer may send in each lane before it has heard from this rank. */
unsigned pl_ibv_first_window(void);

/* The first for every frame as it arrives, the second as its message is handed to core. */
void pl_ibv_take_credits(const struct pl_ibv_frame *frame);
void pl_ibv_count_delivery(const struct pl_ibv_frame *frame);

/* Sends the credits that found no message to ride on. */
void pl_ibv_send_credits(void);

/* onesided.c */

bool pl_ibv_expose(void *base, size_t size, struct pl_region *region);
void pl_ibv_conceal(struct pl_region *region);
size_t pl_ibv_put(const struct pl_transfer *transfer);
size_t pl_ibv_get(const struct pl_transfer *transfer);
bool pl_ibv_atomic(const struct pl_atomic *atomic);

/* progress.c */

void pl_ibv_start_receiving(void);
size_t pl_ibv_poll(struct pl_arrival *arrivals, size_t most);
struct pl_alarm pl_ibv_tend(void);
struct pl_alarm pl_ibv_arm(void);

/* fault.c */

_Noreturn PL_COLD void pl_ibv_fail_completion(const struct ibv_wc *completion);
_Noreturn PL_COLD void pl_ibv_fail_connection(const struct pl_ibv_link *link);
_Noreturn PL_COLD void pl_ibv_fail_post(const struct pl_ibv_link *link, int error);

/* Takes one event from the device, and ends the job if it means that nothing more will work. */
void pl_ibv_take_device_event(void);

/* Ends the job if the port has been down for too long. Returns when to look again, or PL_NEVER. */
uint64_t pl_ibv_watch_port(void);

#endif
