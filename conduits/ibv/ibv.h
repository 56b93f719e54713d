/* The ibv conduit: InfiniBand and RoCE through libibverbs. docs/ibv.md describes the protocol.
 *
 * A rank has one device and protection domain. Each of its channels has one completion queue, one
 * shared receive queue, one datagram queue pair over which connections are agreed, and one reliable
 * queue pair for each peer in use. That pair carries both lanes and all one-sided operations, so
 * they stay in order; credits keep the lanes apart. */
#ifndef PL_IBV_H
#define PL_IBV_H

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

#include "conduit.h"
#include "util/queue.h"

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
    PL_IBV_BATCH = 16, /* requests or completions in one call to the library */
    PL_IBV_WHY_SIZE = 512,
    PL_IBV_TOO_SMALL = 1 << 16, /* an error beside errno's */
    PL_IBV_HELLO_SENDS = 32,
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
    PL_IBV_USE_ODP,
};

extern const struct pl_setting pl_ibv_settings[];

/* For open and describe only: it parses text. */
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
    uint8_t reads; /* how many reads and atomics it answers at once for a peer */
    uint8_t number, gid_index;
};

/* RoCE writes an IPv4 address as ::ffff:a.b.c.d. */
static inline bool pl_ibv_is_ipv4(const union ibv_gid *gid)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    return memcmp(gid->raw, prefix, sizeof prefix) == 0;
}

/* What each rank publishes. */
struct pl_ibv_peer {
    union ibv_gid gid;
    uint32_t hello_qp; /* of channel 0 */
    uint32_t max_transfer;
    uint16_t lid;
    uint8_t mtu, reads;
    uint8_t first_window;
    uint8_t max_channels; /* that fit its locked memory */
    uint8_t paging;       /* an enum pl_paging */
    bool ethernet, needs_grh, atomics;
};

/* What precedes each message. A frame alone carries only its grant. */
struct pl_ibv_frame {
    uint32_t source : 31, lane : 1;
    struct pl_credit_grant grant;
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

/* One channel's end of a connection to one peer. It is made on first use and never freed. */
struct pl_ibv_connection {
    struct ibv_qp *qp;
    pl_rank peer;
    uint32_t depth, inline_bytes; /* as granted; the depth is a power of two */
    bool joined;                  /* the queue pair knows its partner */
    bool established;             /* and the partner is known to be ready */
    struct pl_credit_account credits;
    uint32_t posted, retired, last_signalled;

    /* The handshake. */
    uint32_t peer_hello_qp; /* of the peer's channel 0, until its own channel has answered */
    struct pl_node connecting;
    uint64_t hello_at, hello_interval, waited;

    struct pl_ibv_work work[]; /* the send queue's, by number modulo its depth */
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

/* The sizes of a channel's queues. */
struct pl_ibv_sizes {
    unsigned completions, receives, hello_sends, hello_receives;
    unsigned signals; /* the completions that those leave */
    unsigned batch;
};

/* A channel has pages to itself, and nothing but its own operations writes to it. */
struct pl_channel {
    unsigned index;
    struct pl_ibv_sizes max; /* as granted */
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_comp_channel *events;
    int alarm_fd;
    char *buffers;
    struct ibv_mr *buffer_region;
    uint32_t lkey; /* of that region */

    /* send.c */
    struct pl_ibv_pool slots, chunks;
    unsigned signalled; /* requests whose completion is yet to be polled */
    struct {
        struct pl_ibv_connection *connection;
        unsigned count;
        struct ibv_send_wr requests[PL_IBV_BATCH];
        struct ibv_sge pieces[PL_IBV_BATCH];
    } unsent;

    /* message.c */
    struct pl_credit_pool credits;
    struct pl_ibv_connection *reserved;
    enum pl_lane reserved_lane;

    /* progress.c */
    char *receive_buffers;
    uint32_t spent[3 * PL_IBV_BATCH]; /* receive buffers that have yet to be posted again */
    unsigned spent_count;
    struct pl_queue stash, delivered;
    unsigned polls;

    /* fault.c, in channel 0 */
    uint64_t port_down_at; /* 0 unless it went down of late */

    /* connect.c */
    struct ibv_qp *hello_qp;
    char *hello_buffers;                            /* the sends, then the receives */
    struct ibv_ah *hello_paths[PL_IBV_HELLO_SENDS]; /* null where the send buffer is free */
    struct pl_queue connecting;

    struct pl_ibv_counts {
        uint64_t connections, hellos, sent, received, credits, stashed;
        uint64_t puts, gets, atomics, bounced, pinned;
    } counts;

    struct pl_ibv_connection *connections[]; /* by rank; the report reads them from any thread */
};

/* What the channels share. Only the atomics change after the start, and never for a message. */
extern struct pl_ibv {
    _Alignas(PL_NO_SHARING) const struct pl_ibv_peer *peers;
    struct pl_ibv_port port;
    struct ibv_pd *pd;
    struct ibv_mr *on_demand; /* the one region that pins nothing, if any */
    bool may_pin;             /* large transfers may register the client's memory */

    uint32_t max_transfer;

    /* What to ask of the device. It may grant less, so each queue keeps its own answer. */
    struct {
        struct pl_ibv_sizes channel;
        uint32_t depth, inline_bytes; /* of a connection */
    } wanted;

    struct {
        uint8_t service_level, traffic_class, qp_timeout, qp_retry_count;
        uint64_t timeout;
    } settings;

    struct pl_channel *_Atomic channels[PL_MAX_CHANNELS]; /* null until opened */
    atomic_size_t registered;                             /* bytes of buffers and segments */
    atomic_bool port_in_use;
} pl_ibv;

/* port.c */

/* Opens the best port that the settings allow, or ends the job with the reason against each. */
void pl_ibv_choose_port(struct pl_ibv_port *port);
void pl_ibv_describe(int fd);

/* device.c */

/* Opens the port, and chooses the channels' sizes. */
void pl_ibv_open_device(void);

/* Ends the job if error, an errno value, is not 0. */
void pl_ibv_check(int error, const char *call);

/* Puts the cause of a failed call, and the remedy, in "why". */
PL_COLD void pl_ibv_explain(int error, const char *call, char why[PL_IBV_WHY_SIZE]);

/* What peers may do, as IBV_ACCESS flags. */
unsigned pl_ibv_remote_access(void);

/* Keeps other jobs' datagrams out. Keys with the top bit set are for privileged users. */
static inline uint32_t pl_ibv_queue_key(void)
{
    return (uint32_t)pl_job.key & INT32_MAX;
}

/* Lowers the other sizes to fit the completions. Returns false if a channel cannot work then. */
bool pl_ibv_fit_sizes(struct pl_ibv_sizes *sizes);

static inline uint32_t pl_ibv_power_of_two_within(uint32_t positive)
{
    return UINT32_C(1) << (31 - __builtin_clz(positive));
}

/* Returns a queue pair in the INIT state, or null with errno set: to PL_IBV_TOO_SMALL if the device
 * has granted nothing of use. "Granted" gets what was both asked for and granted. */
struct ibv_qp *pl_ibv_create_qp(struct pl_channel *channel, enum ibv_qp_type type,
                                struct ibv_qp_cap *granted);

/* trial.c */

/* Tries a connection to itself, and lowers pl_ibv's wishes and port to what the device grants. */
void pl_ibv_try_connection(struct pl_channel *channel, const struct pl_ibv_peer *self);

/* locked.c */

extern const char pl_ibv_locked_remedy[];

/* Raises ulimit -l as far as it goes, and returns it in bytes. */
rlim_t pl_ibv_locked_limit(void);
bool pl_ibv_may_be_locked_limit(int error);

/* Returns null if the memory cannot be registered, with the cause and the remedy in "why". */
struct ibv_mr *pl_ibv_register(void *base, size_t size, unsigned access, char why[PL_IBV_WHY_SIZE]);
void pl_ibv_deregister(struct ibv_mr *region);

/* Divides ulimit -l between segments and channels, and returns how many channels there may be. */
unsigned pl_ibv_budget_locked_memory(void);

/* channel.c */

/* The bytes that each channel registers. */
size_t pl_ibv_buffer_bytes(void);

/* Returns null if a resource has run out, with the cause and the remedy in "why". */
struct pl_channel *pl_ibv_create_channel(unsigned index, char why[PL_IBV_WHY_SIZE]);

/* connect.c */

void pl_ibv_listen(struct pl_channel *channel);

/* Takes a reliable queue pair to the RTR state. Returns an errno value. */
int pl_ibv_accept(struct ibv_qp *qp, const struct pl_ibv_peer *ours,
                  const struct pl_ibv_peer *theirs, uint32_t partner);

/* Starts to connect to a peer for which the channel has no connection yet. */
PL_COLD void pl_ibv_connect(struct pl_channel *channel, pl_rank peer);
void pl_ibv_hello_received(struct pl_channel *channel, uint32_t index, uint32_t size);
void pl_ibv_hello_sent(struct pl_channel *channel, uint32_t index);

/* Repeats the hellos that are due, and returns when the next one is, or PL_NEVER. */
uint64_t pl_ibv_repeat_hellos(struct pl_channel *channel);

/* send.c */

static inline bool pl_ibv_has_room(const struct pl_channel *channel,
                                   const struct pl_ibv_connection *connection)
{
    return connection->posted - connection->retired < connection->depth &&
           channel->signalled < channel->max.signals;
}

/* The peer's connection if it can take one more request, or else null. */
static inline struct pl_ibv_connection *pl_ibv_ready(struct pl_channel *channel, pl_rank peer)
{
    struct pl_ibv_connection *connection = channel->connections[peer];
    if (pl_unlikely(!connection))
        pl_ibv_connect(channel, peer);
    else if (pl_likely(connection->established && pl_ibv_has_room(channel, connection)))
        return connection;
    return NULL;
}

/* Queues a request on a connection that has room, and returns it for the caller to add any remote
 * address or inline flag. Nothing leaves before pl_ibv_flush or the next pl_ibv_add. */
struct ibv_send_wr *pl_ibv_add(struct pl_channel *channel, struct pl_ibv_connection *connection,
                               enum ibv_wr_opcode opcode, struct ibv_sge piece,
                               const struct pl_ibv_work *work);
void pl_ibv_flush(struct pl_channel *channel);

/* Finishes the requests up to the one of that number. Returns whether it is an arrival. */
bool pl_ibv_retire(struct pl_channel *channel, struct pl_ibv_connection *connection,
                   uint32_t number, struct pl_arrival *arrival);

/* message.c */

void *pl_ibv_reserve(struct pl_channel *channel, pl_rank peer, enum pl_lane lane, size_t size);
void pl_ibv_commit(struct pl_channel *channel, size_t size, bool more);
void pl_ibv_pause(struct pl_channel *channel, pl_rank peer, bool paused);

/* Sends the grants that found no message to ride on. */
void pl_ibv_send_grants(struct pl_channel *channel);

/* onesided.c */

bool pl_ibv_register_memory(void *base, size_t size, struct pl_region *region);
void pl_ibv_deregister_memory(struct pl_region *region);
size_t pl_ibv_put(struct pl_channel *channel, const struct pl_transfer *transfer);
size_t pl_ibv_get(struct pl_channel *channel, const struct pl_transfer *transfer);
bool pl_ibv_atomic(struct pl_channel *channel, const struct pl_atomic *atomic);

/* paging.c */

/* What the device can do, and GASNET_USE_ODP allows. */
enum pl_paging pl_ibv_paging(struct ibv_context *context);
bool pl_ibv_register_on_demand(void *base, size_t size, struct pl_region *region);

/* progress.c */

void pl_ibv_start_receiving(struct pl_channel *channel);
size_t pl_ibv_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max);
struct pl_alarm pl_ibv_tend(struct pl_channel *channel);
struct pl_alarm pl_ibv_arm(struct pl_channel *channel);

/* fault.c */

_Noreturn PL_COLD void pl_ibv_fail_completion(const struct pl_channel *channel,
                                              const struct ibv_wc *completion);
_Noreturn PL_COLD void pl_ibv_fail_connection(const struct pl_ibv_connection *connection);
_Noreturn PL_COLD void pl_ibv_fail_post(struct pl_channel *channel, pl_rank peer, int error);

/* The device and its port are channel 0's to watch. */

/* Takes one event from the device, and ends the job if it means that nothing more will work. */
void pl_ibv_take_device_event(struct pl_channel *channel);

/* Ends the job if the port has been down for too long. Returns when to look again, or PL_NEVER. */
uint64_t pl_ibv_watch_port(struct pl_channel *channel);

#endif
