/* A job of several ranks in one process, on a model of libibverbs.
 *
 * The model is as strict as the manual pages and real adapters are, where Soft-RoCE forgives: it
 * fails the test on a wrong attribute, a full queue or a packet for a queue pair that is not ready,
 * and it reads a buffer only when the request runs, long after it was posted. A device may grant
 * less than it was asked for, and a use beyond the grant fails the test too. */
#ifndef PL_IBV_FAKE_H
#define PL_IBV_FAKE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>

#include <cmocka.h>

#include "../ibv.h"

#define IB IBV_LINK_LAYER_INFINIBAND
#define ETHERNET IBV_LINK_LAYER_ETHERNET

enum { FAKE_DEVICES = 4, FAKE_GIDS = 8, FAKE_RANKS = 100 };

struct fake_port {
    struct ibv_port_attr attributes;
    struct ibv_gid_entry gids[FAKE_GIDS];
    uint16_t pkeys[3];
    int network; /* packets pass only within one */
};

/* Every rank has these devices; its number is added to their LIDs and GIDs. */
struct fake_device {
    struct ibv_device verbs;
    struct ibv_device_attr attributes;
    struct fake_port ports[2];
    struct ibv_odp_caps paging;
    uint32_t max_inline; /* asking for more fails */

    /* Asking for more than these succeeds, and gets these. */
    struct fake_grants {
        uint32_t inline_bytes, sends, receives, send_pieces, receive_pieces;
        uint32_t shared_receives, shared_pieces, completions, reads, mtu;
    } grants;
};

/* The device of the current rank, once the conduit has opened it. */
#define OPEN_DEVICE (&((struct fake_context *)pl_ibv.rails[0].port.context)->device)

extern struct fake {
    /* What a test may set. */
    struct fake_device devices[FAKE_DEVICES];
    int device_count;
    void (*before_open)(pl_rank rank); /* called whenever that rank's open goes on */
    pl_rank ranks_per_host;
    /* A write is acknowledged at once, and lands only before its adapter's next other request. */
    bool late_writes;
    const char *failing_call; /* fails with the error, that many times, after some successes */
    int error, failures, successes;
    unsigned datagram_loss; /* percent */
    bool cut;               /* nothing is delivered */
    bool old_kernel;        /* fork does not copy registered pages */
    bool one_neighbourhood;
    bool takes_dmabuf, takes_peer_memory;
    rlim_t locked_limit;
    size_t locked_by_others; /* of that limit, in each rank */
    bool locks_queues;       /* they count against it too, as with mlx5 */
    bool lock_exempt;        /* the process has CAP_IPC_LOCK */
    size_t host_segments;    /* what a host's segments may add up to */
    unsigned channel;        /* which one HERE is */
    uint64_t now;

    /* What it may look at. */
    int contexts, domains, regions, relaxed_regions, handles, reliable_qps;
    size_t send_entries;  /* of all reliable queue pairs */
    char folders[256];    /* as last given to pl_order_adapters */
    int queues;           /* completion channels, completion queues and shared receive queues */
    size_t segment_limit; /* as the conduit last gave it */
    uint64_t wanted[FAKE_RANKS]; /* a bit for each channel that the conduit has asked for */
    bool fork_initialised;
    uint64_t posts, requests, signalled, inlined, not_ready;
    struct ibv_qp_attr connection; /* as last given to a reliable queue pair */
    char message[2048];            /* the last error or warning */

    bool started;
    uint64_t random;
    jmp_buf *on_fatal;
} fake;

/* fake_device.c */

struct fake_context {
    struct ibv_context verbs; /* the last member of a struct verbs_context */
    struct fake_device device;
    struct ibv_async_event event;
    int queue_pairs;
    size_t served; /* bytes that peers have put or got through it */
};

#define CONTEXT_OF(rail) ((struct fake_context *)pl_ibv.rails[rail].port.context)

struct fake_device *fake_add_device(const char *name, uint8_t link_layer);
void fake_set_gid(struct fake_port *port, int index, enum ibv_gid_type type, const char *address);
void fake_fail(const char *call, int error, int failures);
void fake_raise_event(enum ibv_event_type event, int port);
void fake_raise_event_on(unsigned rail, enum ibv_event_type event, int port);

/* Whether this call is to fail; errno is then set. */
bool fake_fails(const char *call);

/* Zeroed memory and descriptors that last until the end of the test. */
void *fake_alloc(size_t size);
int fake_eventfd(void);
void fake_reset_devices(void);

/* Counts locked memory of the current rank, or fails with errno set. */
bool fake_lock(size_t bytes);
void fake_unlock(size_t bytes);
size_t fake_locked(void);

/* Whether a region with that key and access holds the range. */
bool fake_is_registered(const struct ibv_pd *pd, uint32_t key, uint64_t address, size_t size,
                        unsigned access);

/* fake_gpu.c */

/* A GPU's own address faults. Writes to it stay on the bus until their adapter reads from it. */
struct fake_gpu {
    uint8_t *address, *bytes;
    int dmabuf;
};

enum { FAKE_GPU_SIZE = 4 << 20 };

struct fake_gpu *fake_add_gpu(void);
void fake_reset_gpus(void);

/* Null if the address is the host's. */
struct fake_gpu *fake_gpu_at(uint64_t address);

/* Where an adapter finds the bytes of an address. */
void *fake_dma(uint64_t address);

/* fake_queues.c */

extern const struct ibv_context_ops fake_operations;

/* Runs each posted request with that probability, in percent, unless one before it waits. */
void fake_run(unsigned percent);
void fake_reset_queues(void);

/* fake_job.c */

extern const struct pl_conduit pl_conduit_ibv;
extern struct pl_conduit_limits fake_limits;

#define OPS (pl_conduit_ibv.channels)
#define HERE (pl_ibv.rails[0].channels[fake.channel])

#define TEST(name) static void name(void **state __attribute__((unused)))
#define ENTRY(test) cmocka_unit_test_setup(test, fake_reset)

int fake_reset(void **state);
void fake_set(enum pl_ibv_setting setting, const char *text);
unsigned fake_random(unsigned bound);

/* Opens the conduit on all ranks, and becomes rank 0. */
void fake_start(pl_rank size);
void fake_become(pl_rank rank);

/* What core's progress thread does: opens this rank's wanted channels, and tends all open ones. */
void fake_tend(void);

/* Tends two ranks until they are connected in fake.channel, and becomes the first. */
void fake_connect(pl_rank from, pl_rank to);

void send_byte(pl_rank peer);

/* Becomes the second rank. The model checks the path of every packet. */
void assert_reaches(pl_rank from, pl_rank to);
bool rings(struct pl_alarm alarm);

/* Makes what the function prints the last message. */
void read_text(void (*print)(int fd));

/* The last message matches the extended regular expression. */
void assert_said(const char *pattern);

#define assert_fatal(statement, pattern)          \
    do {                                          \
        static jmp_buf fatal;                     \
        fake.on_fatal = &fatal;                   \
        if (!setjmp(fatal)) {                     \
            statement;                            \
            fail_msg("%s succeeded", #statement); \
        }                                         \
        fake.on_fatal = NULL;                     \
        assert_said(pattern);                     \
    } while (0)

#endif
