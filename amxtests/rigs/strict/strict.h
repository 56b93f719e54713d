/* A libfabric provider for the tests. It demands what one real provider demands, and is as late and
 * disorderly as that one may be. Time is counted in ticks: reads of the completion queue. */
#ifndef STRICT_H
#define STRICT_H

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

struct profile {
    const char *name;
    uint64_t caps, mode, order;
    int mr_mode, mr_mode_if_accepted, mr_mode_with_hmem;
    size_t own_key_size, address_size, queue_size;
    size_t max_inject, max_rma_inject, max_send, max_rma;
    uint32_t atomic_ops; /* a bit for each fi_op */
    bool wait_fd, may_overrun, pins_sources_for_writing, target_knows_initiator, needs_uuid;
    bool not_thread_safe, lacks_cuda;
};

struct node {
    struct node *next;
    uint64_t due;
};

struct queue {
    struct node *first, *last;
};

enum kind { SEND, WRITE, READ, ATOMIC, RECEIVE, ANSWER };
enum answer { NEVER, ON_ARRIVAL, ON_DELIVERY };
/* Operations of one lane reach a peer in order. */
enum { LANES = ATOMIC + 1, NO_LANE = LANES };

struct header {
    uint64_t serial, key, address, size, payload;
    uint32_t origin;
    uint8_t kind, answer, lane, datatype, op, fetches, unused[6];
};

struct packet {
    struct node node;
    struct link *link;
    size_t moved; /* through the socket */
    bool half_written;
    struct header header;
    char payload[];
};

/* One connection: operations go one way, and their answers the other. */
struct link {
    struct link *next;
    int fd; /* -1 once the peer has gone */
    bool awaits_room;
    uint64_t usable_at, last_due[LANES];
    size_t backlog, header_received;
    struct header header;
    struct packet *arriving;
    struct queue leaving, unanswered;
};

struct operation {
    struct node node;
    struct header header;
    struct link *link;
    struct packet *packet; /* first what is sent, then what goes to "result" */
    const void *source, *compare;
    void *result, *context;
    struct region *regions[3];
    uint64_t flags;
    int error;
};

struct region {
    struct fid_mr fid;
    struct region *next;
    struct domain *domain;
    struct endpoint *endpoint;
    char *base;
    size_t size, users;
    uint64_t access, key;
    bool enabled;
    char *gpu_view; /* where a GPU's bytes are reached; null for the host's */
    struct queue held_writes;
};

struct domain {
    struct fid_domain fid;
    pthread_mutex_t lock;
    atomic_int callers;
    bool serialized, may_overrun, has_hmem;
    uint32_t api_version;
    int mr_mode;
    size_t key_size, children;
    uint64_t random, arrivals, silent_after;
    struct region *regions;
    struct endpoint *endpoints;
};

struct av {
    struct fid_av fid;
    struct domain *domain;
    struct endpoint *endpoint;
    size_t count;
    struct peer {
        uint32_t port;
        struct link *link;
    } * peers;
};

struct cq {
    struct fid_cq fid;
    struct domain *domain;
    struct endpoint *endpoint;
    size_t size;
    int events, bell, wait_fd; /* wait_fd follows events, which holds bell, only while armed */
    bool armed;
    pthread_t sleeper;
    struct queue delayed, ready;
};

struct endpoint {
    struct fid_ep fid;
    struct endpoint *next;
    struct domain *domain;
    struct av *av;
    struct cq *cq;
    uint64_t caps, order, op_flags, bound, serial, salt;
    uint64_t now, busy_until, connecting_until;
    size_t transmits, receives, promised; /* under way; the last counts completions to come */
    uint32_t port;
    int listener;
    bool enabled;
    struct link *links;
    struct queue unsent, posted, arrived, unexpected;
};

/* profiles.c */
extern struct profile profile;
void choose_profile(void); /* leaves the name null if STRICT_PROFILE is unset */
uint64_t setting(const char *name, uint64_t otherwise);

/* info.c */
int get_info(const struct fi_info *hints, struct fi_info **list);

/* support.c */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
int checked(int result, const char *call);
void *allocate(size_t size);
void *completed_table(void *table, size_t size);
/* A table of methods, in which those left out are "not modelled". */
#define METHODS(table) completed_table(&(table), sizeof(table))
uint64_t draw(struct domain *domain);
struct domain *enter(struct domain *domain);
void leave(struct domain **domain);
#define INSIDE(of) struct domain *inside __attribute__((cleanup(leave), unused)) = enter(of)
void push(struct queue *queue, void *item);
void *pop(struct queue *queue);
void *take(struct queue *queue, struct node *previous);
struct queue take_due(struct queue *queue, uint64_t now);

/* provider.c */
extern uint32_t uuid_hash;

/* addresses.c */
int open_av(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result, void *context);
int get_name(fid_t fid, void *address, size_t *size);
bool knows(const struct av *av, uint32_t port);

/* regions.c */
int register_region(struct fid *fid, const void *base, size_t size, uint64_t access,
                    uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                    void *context);
struct region *add_region(struct domain *domain, const void *base, size_t size, uint64_t access,
                          uint64_t key, void *context);
bool is_writable(const void *base, size_t size);
struct region *local_region(struct endpoint *endpoint, const void *base, size_t size, void *desc,
                            uint64_t access);
/* Where the bytes of a local buffer are reached. The region may be null. */
void *local_memory(const struct region *region, const void *base);
struct region *remote_region(struct endpoint *endpoint, const struct header *header,
                             uint64_t access);
size_t offset_in(const struct region *region, const struct header *header);
char *remote_memory(struct endpoint *endpoint, const struct header *header, uint64_t access);

/* gpu.c */
int register_gpu_region(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                        struct fid_mr **result);
void hold_write(struct region *region, const struct packet *packet);
void push_writes(struct region *region);
void close_gpu_region(struct region *region);

/* endpoint.c */
int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
                  void *context);

/* calls.c */
void offer_transfers(struct fid_ep *fid);

/* operations.c */
struct request {
    enum kind kind;
    const void *source, *compare;
    void *result, *source_desc, *compare_desc, *result_desc, *context;
    size_t size;
    fi_addr_t peer;
    uint64_t address, key, flags;
    enum fi_datatype datatype;
    enum fi_op op;
    bool no_completion;
};
ssize_t post(struct fid_ep *fid, struct request request);
void read_sources(struct operation *operation);
void return_context(const struct endpoint *endpoint, const struct operation *operation);
void retire(struct endpoint *endpoint, struct operation *operation);

/* progress.c */
void submit(struct endpoint *endpoint, struct operation *operation);
bool is_silent(const struct domain *domain);
bool has_work(const struct endpoint *endpoint);
void progress(struct endpoint *endpoint);

/* cq.c */
int open_cq(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result, void *context);
int try_wait(struct fid_fabric *fabric, struct fid **fids, int count);
void ring_if_needed(struct cq *cq);

/* links.c */
struct packet *new_packet(struct header header);
void free_packet(struct packet *packet);
void start_listening(struct endpoint *endpoint);
struct link *connect_link(struct endpoint *endpoint, uint32_t port);
void accept_link(struct endpoint *endpoint);
void send_packet(struct endpoint *endpoint, struct link *link, struct packet *packet);
void flush_link(struct endpoint *endpoint, struct link *link);
struct packet *receive_packet(struct endpoint *endpoint, struct link *link);
void close_link(struct endpoint *endpoint, struct link *link);

/* atomics.c */
size_t size_of(enum fi_datatype datatype);
bool offers_atomic(enum fi_datatype datatype, enum fi_op op, uint64_t flags);
void apply_atomic(const struct header *header, void *target, const char *operands, void *old);

#pragma GCC visibility pop
#endif
