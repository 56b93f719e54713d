/* The packet, as docs/udp-wire-format.md describes it. */
#ifndef PL_UDP_WIRE_H
#define PL_UDP_WIRE_H

#include "conduit.h"

#include <string.h>

enum { PL_UDP_VERSION = 3 };

enum pl_udp_flag {
    PL_UDP_DATA = 1,         /* the body holds messages; otherwise it holds ranges */
    PL_UDP_ASK = 2,          /* acknowledge without delay */
    PL_UDP_WANTS_CREDIT = 4, /* the source can use more than its base credit */
    PL_UDP_PAUSED = 8,       /* the source wants no new requests */
    PL_UDP_PARTIAL = 16,     /* the source has received packets that this one does not list */
    PL_UDP_NEEDLESS = 32,    /* the serial in "seen" was a copy of a packet that it had */
    PL_UDP_ALL_FLAGS = 63,
};

struct pl_udp_header {
    uint64_t key;
    uint32_t source;
    uint32_t sequence; /* counts data packets; a retransmission keeps its number */
    uint32_t serial;   /* counts transmissions of every kind */
    uint32_t ack;      /* every sequence number before this one has arrived */
    uint32_t seen;     /* the newest serial that has arrived, */
    uint16_t delay;    /* and how many microseconds ago */
    uint16_t credit;   /* how many sequence numbers from ack on may be sent */
    uint16_t size;     /* with padding: it finds the next packet in a datagram that GRO joined */
    uint16_t used;     /* without */
    uint8_t flags;
    uint8_t channel;     /* the kernel picks the receiving socket by this byte */
    uint16_t first_size; /* every message follows its size */
};

/* Packets that arrived beyond a gap, counted from ack. */
struct pl_udp_range {
    uint16_t start, end;
};

enum {
    PL_UDP_BODY = sizeof(struct pl_udp_header),
    PL_UDP_EMPTY = PL_UDP_BODY - sizeof(uint16_t), /* "used" before the first message */
    PL_UDP_WAKE_UP_SIZE = PL_UDP_EMPTY,            /* a header cut short, which only ends a sleep */
    PL_UDP_MAX_RANGES = 54,
    PL_UDP_MAX_CREDIT = 4096,
    PL_UDP_LONG_DELAY = UINT16_MAX,
};

_Static_assert(PL_UDP_BODY % PL_FRAME_ALIGN == PL_FRAME_SIZE, "the first message is aligned");

/* Where the message goes that follows "used" bytes. */
static inline size_t pl_udp_next_message(size_t used)
{
    return pl_round_up(used + sizeof(uint16_t) - PL_FRAME_SIZE, PL_FRAME_ALIGN) + PL_FRAME_SIZE;
}

static inline uint16_t pl_udp_message_size(const char *message)
{
    uint16_t size;
    memcpy(&size, message - sizeof size, sizeof size);
    return size;
}

static inline void pl_udp_set_message_size(char *message, uint16_t size)
{
    memcpy(message - sizeof size, &size, sizeof size);
}

static inline const struct pl_udp_range *pl_udp_ranges(const struct pl_udp_header *header,
                                                       size_t *count)
{
    size_t bytes = header->flags & PL_UDP_DATA ? 0 : header->used - PL_UDP_BODY;
    *count = bytes / sizeof(struct pl_udp_range);
    return (const struct pl_udp_range *)(header + 1);
}

/* Compares sequence numbers or serials, which wrap. */
static inline bool pl_udp_before(uint32_t a, uint32_t b)
{
    return (a - b) >> 31;
}

enum pl_udp_verdict { PL_UDP_VALID, PL_UDP_WAKE_UP, PL_UDP_FOREIGN, PL_UDP_MALFORMED };

/* Checks the first packet of an aligned datagram. Every length and offset in a valid one is safe
 * to follow. The caller checks the channel. */
enum pl_udp_verdict pl_udp_check(const void *datagram, size_t size, uint64_t key, pl_rank ranks,
                                 size_t packet_size);

#endif
