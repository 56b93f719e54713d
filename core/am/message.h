/* The layout of a message, as every conduit carries it.
 *
 *     Short          header, arguments
 *     whole Medium   header, arguments, padding to 16, payload
 *     piece          header, where, bytes
 *     tail           header, arguments, padding to 8, where, total size, the last bytes
 *
 * A Long, or a Medium too large for the conduit, is any number of pieces and a tail. "Where" is an
 * address for a Long; for a Medium it is the message's number above a 32-bit offset. */
#ifndef PL_MESSAGE_H
#define PL_MESSAGE_H

#include <endian.h>
#include <string.h>

#include <plenum/am.h>

#include "conduit.h"
#include "util/copy.h"

typedef uint8_t pl_handler_id; /* of the library's own messages */

enum { PL_MAX_HEAD = 96 };

/* Beside GEX_FLAG_AM_{SHORT,MEDIUM,LONG} and GEX_FLAG_AM_{REQUEST,REPLY}. */
enum { PL_INTERNAL = 1 << 5, PL_PIECE = 1 << 6, PL_TAIL = 1 << 7 };

struct pl_header {
    uint8_t handler;
    uint8_t nargs;
    uint8_t kind;
    uint8_t endpoint, source_endpoint;
    uint8_t topic; /* as in struct pl_message */
    uint8_t unused[2];
};

/* Store forwarding fails for a load that spans several stores: it then waits for the whole store
 * buffer, where the last message may be waiting for the receiver's cache. So this is one word. */
PL_INLINE struct pl_header pl_make_header(uint16_t handler_and_nargs, uint8_t kind,
                                          uint8_t endpoint, uint8_t source_endpoint)
{
    struct pl_header header;
    uint64_t word = htole64(handler_and_nargs | (uint64_t)kind << 16 | (uint64_t)endpoint << 24 |
                            (uint64_t)source_endpoint << 32);
    memcpy(&header, &word, sizeof header);
    return header;
}

PL_INLINE uint64_t pl_header_bits(struct pl_header header)
{
    uint64_t bits;
    memcpy(&bits, &header, sizeof bits);
    return bits;
}

PL_INLINE struct pl_header pl_internal_header(pl_handler_id handler, size_t head_size,
                                              unsigned kind)
{
    return pl_make_header(PLI_CALL(handler, head_size / sizeof(uint32_t)), PL_INTERNAL | kind, 0,
                          0);
}

struct pl_tail {
    uint64_t where, total;
};

enum { PL_PIECE_DATA_AT = sizeof(struct pl_header) + sizeof(uint64_t) };

static inline size_t pl_short_size(unsigned nargs)
{
    return sizeof(struct pl_header) + nargs * sizeof(gex_AM_Arg_t);
}

static inline size_t pl_medium_data_at(unsigned nargs)
{
    return sizeof(struct pl_header) + pl_round_up(nargs * sizeof(gex_AM_Arg_t), PL_FRAME_ALIGN);
}

/* Of a Short, or of a Medium in one piece. */
static inline size_t pl_whole_size(unsigned nargs, size_t payload)
{
    return payload ? pl_medium_data_at(nargs) + payload : pl_short_size(nargs);
}

static inline size_t pl_tail_at(unsigned nargs)
{
    return pl_round_up(pl_short_size(nargs), sizeof(uint64_t));
}

static inline enum pl_lane pl_lane_of(struct pl_header header)
{
    return header.kind & GEX_FLAG_AM_REPLY ? PL_REPLY_LANE : PL_REQUEST_LANE;
}

/* The arguments were stored a moment ago, perhaps one by one; see pl_make_header. */
PL_INLINE void pl_write_head(void *room, struct pl_header header, const void *args)
{
    memcpy(room, &header, sizeof header);
    for (size_t at = 0; at < header.nargs * sizeof(uint32_t); at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)args + at, sizeof word);
        __asm__("" : "+r"(word));
        memcpy((char *)room + sizeof header + at, &word, sizeof word);
    }
}

/* Returns the message's size. */
PL_INLINE size_t pl_write_whole(void *room, struct pl_header header, const void *args,
                                const void *data, size_t size)
{
    size_t total = pl_whole_size(header.nargs, size);
    pl_write_head(room, header, args);
    pl_copy((char *)room + total - size, data, size);
    return total;
}

/* A message on its way into a channel. */
struct pl_outgoing {
    struct pl_header header;
    pl_rank peer;
    bool more, borrowed; /* as in struct pl_message */
    const void *args;
    const char *data; /* the part of the payload that has not left */
    size_t size;
    struct pl_tail tail; /* a Long's destination and size; "size" is 0 if it is there already */
};

#endif
