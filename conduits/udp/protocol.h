/* Reliable, ordered messages over datagrams: a state machine with no socket and no clock.
 * Each channel has one of its own.
 *
 * Both lanes share one stream to each peer. A reply may queue behind requests, but never for longer
 * than its receiver takes to poll: a pause stops requests before they enter the stream.
 *
 * outbound.c is the sending half, inbound.c the receiving half, and protocol.c joins them. */
#ifndef PL_UDP_PROTOCOL_H
#define PL_UDP_PROTOCOL_H

#include "congestion.h"
#include "pool.h"
#include "util/clock.h"
#include "wire.h"

#include <sys/uio.h>

/* What one segmentation-offload call can take. */
enum { PL_UDP_BATCH_PACKETS = 64, PL_UDP_BATCH_BYTES = 65000 };

/* A sender asks for an acknowledgement this often, to keep its buffers within the cache. */
enum { PL_UDP_MAX_UNASKED = 128 };

struct pl_udp_peer;

struct pl_udp_config {
    pl_rank rank, ranks;
    void *context;

    /* Sends packets of one size, of which the last may be shorter. Returns how many it took. */
    size_t (*transmit)(void *context, struct pl_udp_peer *peer, const struct iovec *packets,
                       size_t count);

    /* Called at each probe of a peer: "waited" is how long this rank has run without progress. */
    void (*unanswered)(void *context, pl_rank peer, uint64_t waited);

    /* Called with a valid packet that belongs to another channel. Returns whether it was kept. */
    bool (*forward)(void *context, const struct pl_udp_header *packet);

    /* The rest is the same on every rank. */
    unsigned channel, channels;
    uint64_t key;
    uint32_t packet_size;    /* a multiple of PL_FRAME_ALIGN */
    uint32_t budget;         /* how many packets may be under way to this channel */
    uint32_t senders;        /* how many peers may send to one rank */
    uint32_t first_sequence; /* and first serial */
    uint64_t ack_delay;      /* how long an acknowledgement waits for data to ride on */
    uint64_t
        max_probe_interval; /* where the doubling of the time between probes stops; 1 s at most */
};

struct pl_udp_outbound {
    struct pl_queue queue;          /* not yet acknowledged, in order of sequence */
    struct pl_udp_packet *unsent;   /* the first of them that has never left */
    uint32_t flying, lost, waiting; /* the queue's packets: under way, to resend, and unsent */
    uint32_t acked, sent, limit;    /* sequence numbers; limit is where credit ends */
    uint32_t serial, seen;          /* the next one, and the newest that the peer has had */
    uint32_t unasked;               /* packets under way that no PL_UDP_ASK has followed */
    bool paused : 1;                /* by the peer */
    unsigned early_probes : 3;      /* left since the last loss */
    uint8_t backoff;
    uint16_t reordering; /* how many serials must overtake a packet before it counts as lost */

    struct pl_udp_congestion path;
    uint32_t round_trip, deviation; /* smoothed; round_trip is 0 until measured */
    uint64_t cut_at; /* the loss of what left until then cuts the window no further */
    uint64_t probe_at, waited;
};

struct pl_udp_inbound {
    struct pl_queue early;        /* beyond a gap, in order of sequence */
    uint32_t delivered, expected; /* sequence numbers; those in between are ready */
    uint32_t advertised;          /* where the credit in the last header ended */
    uint32_t loan;                /* credit beyond the base */
    uint32_t seen;
    bool seen_was_needless;
    bool paused; /* by this rank */
    uint64_t seen_at;
    uint64_t loan_ends; /* or PL_NEVER while the peer is no borrower */
};

/* Made when the first packet goes to the peer or comes from it. */
struct pl_udp_peer {
    struct pl_udp_outbound out;
    struct pl_udp_inbound in;
    uint64_t flush_at; /* for a delayed acknowledgement, or after a full socket; or PL_NEVER */
    bool owed;         /* an acknowledgement */
    bool urgent;       /* it must leave with the next flush */
    bool due, timed;   /* on those lists */
    pl_rank rank;
    struct pl_udp_peer *next_due, *next_timed;

    /* The caller's, kept here so that it needs no table by rank. */
    uint32_t sent_in, burst_in; /* see channel.c */
    bool answered; /* the caller sets it for pl_udp_flush_answers; any flush clears it */
    uint8_t route; /* see socket.c */
};

struct pl_udp_counters {
    uint64_t sent, resent, acks, probes, received, duplicates, refused, foreign, malformed,
        forwarded;
};

struct pl_udp {
    struct pl_udp_config config;
    struct pl_udp_peer **peers; /* by rank; null until used */
    struct pl_udp_peer *due;    /* peers with something for the next flush */
    struct pl_udp_peer *timed;  /* peers that may have a timer running */
    uint64_t deadline;          /* no timer runs out before this */

    /* Due peers that a full socket has turned away. They go first when the timers next run. */
    struct {
        struct pl_udp_peer *first, *last;
    } line;
    bool socket_was_full;

    struct pl_udp_pool send_pool, receive_pool;
    uint32_t batch;     /* how many full packets one transmit takes */
    uint32_t send_room; /* past this many packets in all, a peer gets only a few */

    /* Where the reserved message goes, and after its commit the next one to that peer. */
    struct pl_udp_cursor {
        pl_rank rank;
        struct pl_udp_peer *peer;
        struct pl_udp_packet *packet; /* null if the commit begins one */
        char *buffer;
        uint32_t at;
        uint32_t end; /* 0 if a message may not just follow: the packet has left, or a pause */
    } cursor;

    struct pl_queue ready; /* in order, and not yet delivered in full */
    size_t ready_offset;   /* how much of the first has been */
    struct pl_queue spent; /* delivered last time, and still being read */

    /* Credit-based flow control. Every peer keeps a base credit; the rest of the budget is lent to
     * peers that ask for more. */
    uint32_t base_credit, lendable, lent, borrowers;

    struct pl_udp_counters counters;
};

void pl_udp_init(struct pl_udp *udp, const struct pl_udp_config *config);
void pl_udp_destroy(struct pl_udp *udp);

struct pl_udp_peer *pl_udp_add_peer(struct pl_udp *udp, pl_rank rank);

static inline struct pl_udp_peer *pl_udp_peer(struct pl_udp *udp, pl_rank rank)
{
    return pl_likely(udp->peers[rank]) ? udp->peers[rank] : pl_udp_add_peer(udp, rank);
}

/* The budget of each channel after the first, whose budget is given. */
uint32_t pl_udp_further_budget(uint32_t budget, unsigned channels);

enum pl_udp_commitment {
    PL_UDP_JOINED_PACKET,
    PL_UDP_BEGAN_PACKET,
    PL_UDP_FILLED_BATCH, /* began one, and a full batch waits before it */
};

void *pl_udp_move_cursor(struct pl_udp *udp, pl_rank rank, enum pl_lane lane, size_t size);
enum pl_udp_commitment pl_udp_commit_packet(struct pl_udp *udp, size_t size);

static inline void pl_udp_end_message(struct pl_udp_cursor *cursor, size_t size)
{
    size_t at = cursor->at;
    char *message = cursor->buffer + at;
    cursor->packet->used = at + size;
    cursor->at = pl_udp_next_message(at + size);
    pl_udp_set_message_size(message, size);
}

/* As in conduit.h, but a message only joins the peer's queue. */
static inline void *pl_udp_reserve(struct pl_udp *udp, pl_rank rank, enum pl_lane lane, size_t size)
{
    const struct pl_udp_cursor *cursor = &udp->cursor;
    return rank == cursor->rank && cursor->at + size <= cursor->end
               ? cursor->buffer + cursor->at
               : pl_udp_move_cursor(udp, rank, lane, size);
}

static inline enum pl_udp_commitment pl_udp_commit(struct pl_udp *udp, size_t size)
{
    if (!udp->cursor.packet)
        return pl_udp_commit_packet(udp, size);
    pl_udp_end_message(&udp->cursor, size);
    return PL_UDP_JOINED_PACKET;
}

/* As send_run in conduit.h, but the pieces only join the peer's queue, and it stops when they have
 * filled a batch. It takes them off the front of the run, and returns whether a batch is full. */
bool pl_udp_commit_run(struct pl_udp *udp, pl_rank rank, enum pl_lane lane, struct pl_run *run);

void pl_udp_pause(struct pl_udp *udp, pl_rank rank, bool paused);

/* Send what window and credit allow: the full batches for one peer, or everything for all. */
void pl_udp_send_batches(struct pl_udp *udp, struct pl_udp_peer *peer, uint64_t now);
void pl_udp_flush(struct pl_udp *udp, uint64_t now);

/* As a flush, but only for peers that have been answered or need an acknowledgement now. */
void pl_udp_flush_answers(struct pl_udp *udp, uint64_t now);

/* Takes in a datagram, aligned to PL_FRAME_ALIGN. Answers wait for a flush. If it "lasts" until
 * all that is ready has been delivered and read, messages are delivered from it without a copy. */
void pl_udp_input(struct pl_udp *udp, char *datagram, size_t size, bool lasts, uint64_t now);

/* Messages stay valid until the next call. */
size_t pl_udp_deliver(struct pl_udp *udp, struct pl_arrival *arrivals, size_t max);

/* Runs the timers. Call it once udp->deadline has come, after input and before a flush. */
void pl_udp_expire(struct pl_udp *udp, uint64_t now);

#endif
