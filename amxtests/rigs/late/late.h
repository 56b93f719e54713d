/* A conduit for tests only, as awkward as conduit.h allows, so that nothing above relies on more.
 * Its puts, gets and atomics start late and out of order, move in parts, read their source at the
 * last moment, and are served only while the target polls or tends. It ends the job if its caller
 * breaks the contract. AMXTEST_SEED decides the delays and the parts. */
#ifndef LATE_H
#define LATE_H

#include <stdatomic.h>

#include "conduit.h"

enum { MAX_PAYLOAD = 32 << 10, MAX_OPERATIONS = 32 };

enum kind { MESSAGE, GRANT, PUT, GET, ATOMIC, ANSWER };

struct header {
    uint64_t job_key;
    pl_rank sender;
    uint32_t kind, size; /* of the message, the transfer or the word */
    uint32_t detail;     /* a message's lane, an atomic's operation, or remote_is_device */
    struct pl_credit_grant grant;
    uint32_t operation; /* its index at the initiator */
    uint64_t key, offset, operand, swap;
};

/* The header and the payload travel. */
struct packet {
    struct pl_node node;
    size_t payload_size;
    void *cookie;
    struct header header;
    uint8_t payload[];
};
_Static_assert(offsetof(struct packet, payload) % PL_FRAME_ALIGN == PL_FRAME_SIZE, "alignment");

struct peer {
    struct pl_credit_account account;
    uint16_t arrived[PL_LANES];
    int socket; /* to it, or -1 */
    struct pl_queue outbox;
};

struct operation {
    enum { FREE, DELAYED, SENT } state;
    uint64_t due;
    pl_rank peer;
    struct packet *packet;
    void *local;        /* to read when it is sent, or to write when it is answered; or null */
    uint64_t local_key; /* of the region that holds that, or 0 */
    enum kind kind;
    void *cookie;
};

struct pl_channel {
    unsigned index;
    int events; /* an epoll set */
    uint64_t random;
    struct peer *peers;
    struct pl_credit_pool credits;
    size_t unsent; /* packets in outboxes */
    struct packet *reserved;
    pl_rank reserved_for;
    bool dispatching; /* between a poll that found something and its flush */
    struct pl_queue arrivals, lent, to_serve;
    struct operation operations[MAX_OPERATIONS];
    atomic_bool entered, has_work;
};

/* packets.c: packets travel in order over Unix-domain sockets, connected on first use. */

void late_listen(void);
void late_open_sockets(struct pl_channel *channel);
struct packet *late_packet(enum kind kind, size_t payload_size);
void late_post(struct pl_channel *channel, pl_rank peer, struct packet *packet);
void late_send_posted(struct pl_channel *channel);
/* Calls "take" for each packet that has come. */
void late_receive(struct pl_channel *channel, void (*take)(struct pl_channel *, struct packet *));
void late_wake(pl_rank peer);

/* regions.c */

struct place {
    void *address;  /* as core knows it */
    uint8_t *bytes; /* where this conduit reads and writes */
    bool is_device;
};

bool late_register(void *base, size_t size, struct pl_region *region);
bool late_register_device(const struct pl_device_memory *memory, struct pl_region *region,
                          char *why, size_t why_size);
void late_deregister(struct pl_region *region);
/* Ends the job unless the region holds those bytes. */
struct place late_locate(uint64_t key, uint64_t offset, size_t size, const char *side);

/* onesided.c */

size_t late_start_transfer(struct pl_channel *channel, enum kind kind,
                           const struct pl_transfer *transfer);
bool late_start_atomic(struct pl_channel *channel, const struct pl_atomic *atomic);
/* When the next delayed operation is due, or PL_NEVER. */
uint64_t late_next_due(const struct pl_channel *channel);
void late_post_due(struct pl_channel *channel);
/* Carries out a peer's operation, and answers. */
void late_serve(struct pl_channel *channel, struct packet *packet);
/* Ends the operation that this answers, and gives the packet its cookie. */
void late_end(struct pl_channel *channel, struct packet *answer);

#endif
