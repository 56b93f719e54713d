/* The ibv conduit: InfiniBand and RoCE through libibverbs. docs/ibv.md describes the protocol.
 *
 * A rail is a port that a rank uses, with its own context and protection domain. On the first rail,
 * each channel has one completion queue, one shared receive queue, one datagram queue pair over
 * which connections are agreed, and one reliable queue pair for each peer in use. That pair carries
 * both lanes and all one-sided operations, so they stay in order; credits keep the lanes apart.
 *
 * On each further rail, a channel has a twin that receives no messages, and only carries parts of
 * large transfers. Core never sees a twin. */
#ifndef PL_IBV_H
#define PL_IBV_H

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <string.h>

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
    PL_IBV_MAX_PORTS = 64,  /* that a rank chooses from */
    PL_IBV_MAX_RAILS = 8,
    PL_IBV_LEAST_STRIPE = 256 << 10, /* a smaller part would not repay its two round trips */
    PL_IBV_SEND_ENTRY_BYTES = 512,   /* what mlx5 pins for each, with inline data */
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
    PL_IBV_SPREAD,
    PL_IBV_RAILS,
    PL_IBV_QUEUE_MEMORY,
    PL_IBV_RELAXED_ORDERING,
    PL_IBV_SETTINGS
};

extern const struct pl_setting pl_ibv_settings[];

/* For open and describe only: it parses text. */
static inline int64_t pl_ibv_setting(enum pl_ibv_setting setting)
{
    return pl_setting_value(&pl_ibv_settings[setting]);
}

static inline bool pl_ibv_is_set(enum pl_ibv_setting setting)
{
    return *pl_setting_text(&pl_ibv_settings[setting]) != '\0';
}

/* A port, and how this rank uses it. */
struct pl_ibv_port {
    struct ibv_context *context;
    const char *device_name, *folder; /* the device's, in sysfs */
    struct ibv_device_attr device;
    struct ibv_port_attr attributes;
    union ibv_gid gid;
    int address_merit;
    enum ibv_mtu mtu;
    uint16_t pkey, pkey_index;
    uint8_t reads; /* how many reads and atomics it answers at once for a peer */
    uint8_t number, gid_index;
    /* 0 if it reaches the first of its host's best ports. The others are numbered in order. */
    uint8_t network;
};

static inline bool pl_ibv_is_ethernet(const struct pl_ibv_port *port)
{
    return port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
}

static inline bool pl_ibv_needs_grh(const struct pl_ibv_port *port)
{
    return pl_ibv_is_ethernet(port) || port->attributes.flags & IBV_QPF_GRH_REQUIRED;
}

static inline unsigned pl_ibv_mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

/* RoCE writes an IPv4 address as ::ffff:a.b.c.d. */
static inline bool pl_ibv_is_ipv4(const union ibv_gid *gid)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    return memcmp(gid->raw, prefix, sizeof prefix) == 0;
}

/* What each rank publishes for each rail. It is all zeros for a rail that the rank lacks. */
struct pl_ibv_peer {
    union ibv_gid gid;
    uint32_t hello_qp; /* of channel 0 */
    uint32_t max_transfer;
    uint16_t lid;
    uint8_t mtu, reads, network;
    uint8_t paging; /* an enum pl_paging */
    bool ethernet, needs_grh;

    /* Only of the first rail. */
    uint8_t rails, first_window;
    uint8_t max_channels; /* that fit its locked memory and its device's queue pairs */
    bool short_of_queue_pairs, atomics, relaxed;
};

static inline const char *pl_ibv_kind_of_network(const struct pl_ibv_peer *peer)
{
    if (!peer->ethernet)
        return "InfiniBand";
    return pl_ibv_is_ipv4(&peer->gid) ? "RoCE over IPv4" : "RoCE over IPv6";
}

/* The handle of a struct pl_region. Its key has the first rail's in the lower half. The upper half
 * is its entry in its owner's directory, from which peers read the keys of all rails; or 0. */
struct pl_ibv_region {
    uint32_t lkeys[PL_IBV_MAX_RAILS];
    struct ibv_mr *registered[PL_IBV_MAX_RAILS];
    uint32_t entry;
    bool locked; /* it counts against ulimit -l */
};

struct pl_ibv_keys {
    uint32_t rkeys[PL_IBV_MAX_RAILS];
};

/* Where a rank's array of struct pl_ibv_keys is, on its first rail. */
struct pl_ibv_directory {
    uint64_t address, rkey;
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
    bool striped;  /* ends in the next step of the striped transfer that the cookie is */
    void *cookie;
    struct ibv_mr *pinned; /* registered for this request alone, or null */
};

/* One channel's end of a connection to one peer. It is made on first use and never freed. */
struct pl_ibv_connection {
    struct ibv_qp *qp;
    pl_rank peer;
    uint32_t depth, inline_bytes; /* as granted; the depth is a power of two */
    uint32_t room;                /* the depth, or 0 while a striped transfer is under way */
    bool joined;                  /* the queue pair knows its partner */
    bool established;             /* and the partner is known to be ready */
    struct pl_credit_account credits;
    uint32_t posted, retired, last_signalled;

    /* The handshake. */
    uint32_t peer_hello_qp; /* of the peer's channel 0, until its own channel has answered */
    struct pl_node connecting;
    uint64_t hello_at, hello_interval, waited;

    uint32_t receive_lkey; /* without a shared receive queue */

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
    unsigned slots, chunks;
    unsigned queues;   /* for receiving: one that is shared, one for each rank, or a twin's none */
    unsigned receives; /* in each of those */
    unsigned completions, hello_sends, hello_receives;
    unsigned signals; /* the completions that those leave */
    unsigned batch;
};

/* A channel has pages to itself, and nothing but its own operations writes to it. */
struct pl_channel {
    unsigned index;
    struct pl_ibv_rail *rail;
    struct pl_ibv_sizes max; /* as granted */
    struct ibv_cq *cq;
    struct ibv_srq *srq; /* or null */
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

    /* stripe.c */
    unsigned stripes; /* striped transfers under way */

    /* receive.c and progress.c */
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
        uint64_t puts, gets, atomics, bounced, pinned, striped;
    } counts;

    struct pl_ibv_connection *connections[]; /* by rank; the report reads them from any thread */
};

struct pl_ibv_rail {
    const struct pl_ibv_peer *peers;
    struct pl_ibv_port port;
    struct ibv_pd *pd;
    bool shares_receives;

    /* What to ask of the device. It may grant less, so each queue keeps its own answer. */
    struct {
        struct pl_ibv_sizes channel;
        uint32_t depth, inline_bytes; /* of a connection */
        /* After so many connections, a channel's further ones get the lesser depth. */
        uint32_t deep_connections, lesser_depth;
    } wanted;

    struct pl_channel *_Atomic channels[PL_MAX_CHANNELS]; /* null until opened */
    atomic_uint queue_pairs;
    atomic_bool in_use;
};

/* What the channels share. Only the atomics change after the start, and never for a message. */
extern struct pl_ibv {
    _Alignas(PL_NO_SHARING) unsigned rail_count;
    uint32_t max_transfer;
    bool may_pin; /* large transfers may register the client's memory */

    struct {
        uint8_t service_level, traffic_class, qp_timeout, qp_retry_count;
        unsigned segment_access; /* besides what is needed */
        uint64_t timeout;
    } settings;

    /* region.c */
    struct pl_ibv_region *on_demand;            /* the one region that pins nothing, if any */
    struct pl_ibv_keys *directory;              /* null with one rail */
    const struct pl_ibv_directory *directories; /* by rank */

    atomic_size_t registered; /* bytes of buffers and segments, on all rails together */
    struct pl_ibv_rail rails[PL_IBV_MAX_RAILS];
} pl_ibv;

static inline struct pl_channel *pl_ibv_twin(const struct pl_channel *channel, unsigned rail)
{
    return pl_ibv.rails[rail].channels[channel->index];
}

/* port.c */

/* A host's best ports, which are all alike, in the library's order. Each has its own context. */
struct pl_ibv_ports {
    struct pl_ibv_port *list;
    size_t count;
};

/* Opens those that the settings allow. Returns a line about every port, for the caller to free. */
char *pl_ibv_survey(struct pl_ibv_ports *best);

/* Closes a port, and takes it off the list. */
void pl_ibv_drop_port(struct pl_ibv_ports *ports, size_t index);

/* partition.c */

/* Chooses the port's key by the settings. Returns false if it is not in that partition. */
bool pl_ibv_choose_partition(struct pl_ibv_port *port);

/* Collective. Moves the job to another partition if its ranks cannot talk in this one. */
void pl_ibv_agree_on_partition(struct pl_ibv_ports *ports);

/* reach.c */

/* Fills in each port's "network". */
void pl_ibv_find_networks(struct pl_ibv_ports *ports);

/* rails.c */

/* Collective. Gives this rank its rails' ports, or ends the job with the reason against each. */
void pl_ibv_choose_rails(void);
void pl_ibv_describe(int fd);

/* link.c */

void pl_ibv_link(struct pl_link_info *link);

/* sizes.c */

void pl_ibv_choose_sizes(struct pl_ibv_rail *rail);

/* Lowers the other sizes to fit the completions. Returns false if a channel cannot work then. */
bool pl_ibv_fit_sizes(struct pl_ibv_sizes *sizes);

/* The send entries of a channel that talks to every rank. */
size_t pl_ibv_most_send_entries(const struct pl_ibv_rail *rail);

/* How many channels may talk to every rank before a device has no queue pair left; at least 1. */
unsigned pl_ibv_budget_queue_pairs(void);

/* device.c */

/* Collective. Opens the rails, and chooses their channels' sizes. */
void pl_ibv_open_rails(void);

_Noreturn PL_COLD void pl_ibv_fail(const struct pl_ibv_rail *rail, int error, const char *call);

/* Ends the job if error, an errno value, is not 0. */
static inline void pl_ibv_check(const struct pl_ibv_rail *rail, int error, const char *call)
{
    if (pl_unlikely(error))
        pl_ibv_fail(rail, error, call);
}

/* Puts the cause of a failed call, and the remedy, in "why". */
PL_COLD void pl_ibv_explain(const struct pl_ibv_rail *rail, int error, const char *call,
                            char why[PL_IBV_WHY_SIZE]);

/* What peers may do, as IBV_ACCESS flags. */
unsigned pl_ibv_remote_access(const struct pl_ibv_rail *rail);

/* Keeps other jobs' datagrams out. Keys with the top bit set are for privileged users. */
static inline uint32_t pl_ibv_queue_key(void)
{
    return (uint32_t)pl_job.key & INT32_MAX;
}

static inline uint32_t pl_ibv_power_of_two_within(uint32_t positive)
{
    return UINT32_C(1) << (31 - __builtin_clz(positive));
}

/* Returns a queue pair in the INIT state, or null with errno set: to PL_IBV_TOO_SMALL if the device
 * has granted nothing of use. "Granted" gets what was both asked for and granted. */
struct ibv_qp *pl_ibv_create_qp(struct pl_channel *channel, enum ibv_qp_type type,
                                struct ibv_qp_cap *granted);
void pl_ibv_destroy_qp(struct pl_ibv_rail *rail, struct ibv_qp *qp);

/* trial.c */

/* Tries a connection to itself, and lowers the rail's wishes and port to what the device grants. */
void pl_ibv_try_connection(struct pl_channel *channel, const struct pl_ibv_peer *self);

/* locked.c */

/* Returns null if the memory cannot be registered, with the cause and the remedy in "why". */
struct ibv_mr *pl_ibv_register(const struct pl_ibv_rail *rail, void *base, size_t size,
                               unsigned access, char why[PL_IBV_WHY_SIZE]);
void pl_ibv_deregister(const struct pl_ibv_rail *rail, struct ibv_mr *region);

/* Divides ulimit -l between segments and channels, and returns how many channels there may be. */
unsigned pl_ibv_budget_locked_memory(void);

/* channel.c */

/* The bytes that each channel of the rail registers when it opens. */
size_t pl_ibv_buffer_bytes(const struct pl_ibv_rail *rail);

/* Makes a channel and its twins. Returns null if a resource has run out, with the cause and the
 * remedy in "why". */
struct pl_channel *pl_ibv_create_channel(unsigned index, char why[PL_IBV_WHY_SIZE]);

/* connect.c */

void pl_ibv_listen(struct pl_channel *channel);

/* From a port to the port with that LID and GID. */
struct ibv_ah_attr pl_ibv_path(const struct pl_ibv_port *from, uint16_t lid, union ibv_gid gid,
                               bool needs_grh);

/* Takes a reliable queue pair to the RTR state. Returns an errno value. */
int pl_ibv_accept(const struct pl_ibv_rail *rail, struct ibv_qp *qp,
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
    return connection->posted - connection->retired < connection->room &&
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

/* region.c */

/* Collective, if any rank has several rails. */
void pl_ibv_publish_directory(void);
bool pl_ibv_register_memory(void *base, size_t size, struct pl_region *region);
bool pl_ibv_register_on_demand(void *base, size_t size, struct pl_region *region);
void pl_ibv_deregister_memory(struct pl_region *region);

/* onesided.c */

/* Whether a transfer of that size from other memory is registered, rather than copied. */
static inline bool pl_ibv_pins(size_t size)
{
    return size >= 1 << 20 && pl_ibv.may_pin;
}

size_t pl_ibv_put(struct pl_channel *channel, const struct pl_transfer *transfer);
size_t pl_ibv_get(struct pl_channel *channel, const struct pl_transfer *transfer);
bool pl_ibv_atomic(struct pl_channel *channel, const struct pl_atomic *atomic);

/* stripe.c */

enum pl_ibv_striping { PL_IBV_STRIPED, PL_IBV_STRIPE_LATER, PL_IBV_NOT_STRIPED };

/* Starts the first size bytes of a transfer on several rails, if it suits that. */
enum pl_ibv_striping pl_ibv_stripe(struct pl_channel *channel, const struct pl_transfer *transfer,
                                   uint32_t size, enum ibv_wr_opcode opcode);

/* One of its requests has finished. Returns whether the transfer has, and is the arrival. */
bool pl_ibv_advance_stripe(void *transfer, struct pl_arrival *arrival);

/* paging.c */

/* What the device can do, and GASNET_USE_ODP allows. */
enum pl_paging pl_ibv_paging(struct ibv_context *context);

/* receive.c */

static inline char *pl_ibv_receive_buffer(const struct pl_channel *channel, uint32_t index)
{
    return channel->receive_buffers + (size_t)index * PL_IBV_SLOT_SIZE;
}

/* Fill the shared receive queue, and a connection's own; each does nothing where there is none. */
void pl_ibv_start_receiving(struct pl_channel *channel);
void pl_ibv_start_receiving_from(struct pl_channel *channel, struct pl_ibv_connection *connection);

/* Posts again the spent buffers from the position "first" on. */
void pl_ibv_repost(struct pl_channel *channel, unsigned first);

/* progress.c */

size_t pl_ibv_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max);
struct pl_alarm pl_ibv_tend(struct pl_channel *channel);
struct pl_alarm pl_ibv_arm(struct pl_channel *channel);

/* fault.c */

_Noreturn PL_COLD void pl_ibv_fail_completion(const struct pl_channel *channel,
                                              const struct ibv_wc *completion);
_Noreturn PL_COLD void pl_ibv_fail_connection(const struct pl_ibv_rail *rail,
                                              const struct pl_ibv_connection *connection);
_Noreturn PL_COLD void pl_ibv_fail_post(struct pl_channel *channel, pl_rank peer, int error);

/* A rail's device and port are its channel 0's to watch. */

/* Takes one event from the device, and ends the job if it means that nothing more will work. */
void pl_ibv_take_device_event(struct pl_channel *channel);

/* Ends the job if the port has been down for too long. Returns when to look again, or PL_NEVER. */
uint64_t pl_ibv_watch_port(struct pl_channel *channel);

#endif
