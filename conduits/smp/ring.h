/* A queue in shared memory with one reader and one or several writers.
 *
 * A record is a tag and a message in whole cache lines, so the reader learns of a small message and
 * reads it with one cache miss, and the processor fetches the rest of a larger one by itself. A
 * record never wraps around the ring's end. Positions count lines from the start, and wrap at 2^32.
 *
 * A tag of 0 means that nothing has come, so the reader clears that word in every line that it is
 * done with. This also takes the line out of the writer's cache, so that its processor's
 * prefetcher fetches the line again: on AMD Zen, no prefetch helps a line that is held shared.
 * The inside of a bulky record is left to a lone writer, since the client may never read it. */
#ifndef PL_RING_H
#define PL_RING_H

#include <stdatomic.h>

#include "conduit.h"

enum {
    RING_MAX_SCRUB = 32, /* lines that a writer clears at once, for its cursor */
    /* From the bottom, a tag has the record's lines, whether its writer clears all but the first,
     * the message's size, and the sender. */
    RING_WRITER_CLEARS = 1 << 15,
    RING_SENDER_SHIFT = 40,
    /* A writer that has waited while so many lines passed may have given up. */
    RING_LONGEST_WAIT = 1 << 22,
};

/* Zeroed memory is an empty ring. The number of lines is a power of two, below 2^15. */
struct ring {
    /* These two are used only where writers share the ring. */
    _Alignas(PL_NO_SHARING) _Atomic uint32_t claimed;
    _Atomic uint32_t oldest_wait; /* the "waits_since" of a writer that is starving, or 0 */
    _Alignas(PL_NO_SHARING) _Atomic uint32_t released;
    _Alignas(PL_NO_SHARING) struct pl_line lines[];
};

struct ring_writer {
    struct pl_cursor cursor;
    struct ring *ring;
    uint32_t mask;
    uint32_t position;     /* of the cursor's end, or of the reservation in hand */
    uint32_t limit;        /* of the room that is known to be free */
    uint32_t reserved;     /* lines that a shared ring's writer has claimed */
    uint32_t dirty_until;  /* while "dirty", lines before this may hold a payload for a tag */
    uint32_t waits_since;  /* in a shared ring: about where it was first refused, or 0 */
    uint16_t refused_span; /* the largest since its last success */
    bool shared, dirty;
};

struct ring_reader {
    struct ring *ring;
    uint32_t mask;
    uint32_t position, cleared, released;
    bool has_bulk; /* between "cleared" and "position" */
};

static inline size_t ring_size(uint32_t lines)
{
    return sizeof(struct ring) + lines * sizeof(struct pl_line);
}

/* The reader holds back less than a quarter, and wrapping wastes less than a message, so an idle
 * ring always has room for this much. The extra lets a power of two fit behind core's header. */
static inline size_t ring_max_message(uint32_t lines)
{
    return (size_t)(lines / 4 + 2) * PL_CACHE_LINE;
}

static inline struct ring_writer ring_writer(struct ring *ring, uint32_t lines, uint32_t sender,
                                             bool shared)
{
    return (struct ring_writer){.cursor.tag = (uint64_t)sender << RING_SENDER_SHIFT,
                                .ring = ring,
                                .mask = lines - 1,
                                .shared = shared};
}

static inline struct ring_reader ring_reader(struct ring *ring, uint32_t lines)
{
    return (struct ring_reader){.ring = ring, .mask = lines - 1};
}

static inline uint32_t ring_span(size_t size)
{
    return (uint32_t)pl_lines_for(size);
}

static inline bool ring_before(uint32_t a, uint32_t b)
{
    return (a - b) >> 31;
}

static inline struct pl_line *ring_line_at(const struct ring_writer *writer, uint32_t position)
{
    return &writer->ring->lines[position & writer->mask];
}

static inline void ring_clear(struct pl_line *line)
{
    atomic_store_explicit(&line->tag, 0, memory_order_relaxed);
}

static inline void ring_note_dirt(struct ring_writer *writer, uint32_t until)
{
    if (!writer->dirty || ring_before(writer->dirty_until, until))
        writer->dirty_until = until;
    writer->dirty = true;
}

/* With size 0, the reader skips the lines. */
PL_INLINE void ring_publish(struct ring_writer *writer, uint32_t span, size_t size)
{
    struct pl_line *line = ring_line_at(writer, writer->position);
    uint64_t tag = writer->cursor.tag | size << PL_TAG_SIZE_SHIFT | span;
    writer->position += span;
    if (span > PL_MIN(writer->mask / 4, PL_MAX_CURSOR_LINES) && !writer->shared) {
        tag |= RING_WRITER_CLEARS;
        ring_note_dirt(writer, writer->position + writer->mask + 1);
    }
    atomic_store_explicit(&line->tag, tag, memory_order_release);
}

/* The lines to skip so that a record of that span does not wrap. */
static inline uint32_t ring_gap(const struct ring_writer *writer, uint32_t span)
{
    uint32_t left = writer->mask + 1 - (writer->position & writer->mask);
    return span <= left ? 0 : left;
}

static inline bool ring_fits(struct ring_writer *writer, uint32_t span)
{
    uint32_t end = writer->position + ring_gap(writer, span) + span;
    if (writer->shared || ring_before(writer->limit, end))
        writer->limit =
            atomic_load_explicit(&writer->ring->released, memory_order_acquire) + writer->mask;
    /* One line stays free, for the reader to look at. */
    return !ring_before(writer->limit, end);
}

/* Whether the ring names a starving writer, and this one has waited less long. */
static inline bool ring_has_elder(const struct ring_writer *writer, uint32_t oldest_wait)
{
    return oldest_wait && (writer->position | 1) - oldest_wait < RING_LONGEST_WAIT &&
           (!writer->waits_since || ring_before(oldest_wait, writer->waits_since));
}

/* A writer is starving once a whole ring has passed it by. It says so again at each refusal, so
 * the racing stores do no lasting harm. */
static inline void ring_note_refusal(struct ring_writer *writer, uint32_t oldest_wait)
{
    uint32_t now = writer->position | 1;
    if (!writer->waits_since)
        writer->waits_since = now;
    else if (now - writer->waits_since >= RING_LONGEST_WAIT)
        writer->waits_since = now - 2 * (writer->mask + 1);
    if (now - writer->waits_since > writer->mask && oldest_wait != writer->waits_since &&
        !ring_has_elder(writer, oldest_wait))
        atomic_store_explicit(&writer->ring->oldest_wait, writer->waits_since,
                              memory_order_relaxed);
}

/* While a writer is starving, the others write only into a ring that may be idle. That leaves room
 * for its message, and yet does not stop them if it never comes back. */
static inline bool ring_claim_shared(struct ring_writer *writer, uint32_t span, uint32_t needed)
{
    struct ring *ring = writer->ring;
    uint32_t oldest_wait = atomic_load_explicit(&ring->oldest_wait, memory_order_relaxed);
    writer->position = atomic_load_explicit(&ring->claimed, memory_order_relaxed);
    do {
        if (!ring_fits(writer, needed) ||
            (ring_has_elder(writer, oldest_wait) &&
             ring_before(writer->limit - writer->mask + writer->mask / 4, writer->position))) {
            ring_note_refusal(writer, oldest_wait);
            return false;
        }
    } while (!atomic_compare_exchange_weak_explicit(
        &ring->claimed, &writer->position, writer->position + ring_gap(writer, span) + span,
        memory_order_relaxed, memory_order_relaxed));
    if (oldest_wait && oldest_wait == writer->waits_since)
        atomic_store_explicit(&ring->oldest_wait, 0, memory_order_relaxed);
    writer->waits_since = 0;
    return true;
}

static inline void *ring_reserve_lines(struct ring_writer *writer, size_t size)
{
    writer->position -= (uint32_t)(writer->cursor.end - writer->cursor.next);
    writer->cursor.end = writer->cursor.next;
    /* After a refusal, this writer's smaller messages do not use up the room as it comes. */
    uint32_t span = ring_span(size), needed = PL_MAX(span, (uint32_t)writer->refused_span);
    if (!(writer->shared ? ring_claim_shared(writer, span, needed) : ring_fits(writer, needed))) {
        writer->refused_span = (uint16_t)needed;
        return NULL;
    }
    writer->refused_span = 0;
    uint32_t gap = ring_gap(writer, span);
    if (gap)
        ring_publish(writer, gap, 0); /* the first line is never dirty */
    writer->reserved = span;
    return ring_line_at(writer, writer->position)->message;
}

/* A longer reservation leaves the cursor empty, since its commit may be shorter. */
PL_INLINE bool ring_has_line_for(const struct ring_writer *writer, size_t size)
{
    return size <= PL_LINE_MESSAGE && pl_cursor_has_room(&writer->cursor, 1);
}

/* Returns null if the ring is full. */
PL_INLINE void *ring_reserve(struct ring_writer *writer, size_t size)
{
    return ring_has_line_for(writer, size) ? writer->cursor.next->message
                                           : ring_reserve_lines(writer, size);
}

/* The reader looks at the line after each that is sent, so one more than is lent must be clear. */
static inline void ring_lend(struct ring_writer *writer, bool scrubs)
{
    uint32_t to_the_end = writer->mask + 1 - (writer->position & writer->mask);
    uint32_t count = PL_MIN(to_the_end, writer->limit - writer->position);
    if (writer->dirty) {
        count = scrubs ? PL_MIN(count, RING_MAX_SCRUB) : 0;
        for (uint32_t i = 1; i <= count; i++)
            ring_clear(ring_line_at(writer, writer->position + i));
    }
    writer->cursor.next = ring_line_at(writer, writer->position);
    writer->cursor.end = writer->cursor.next + count;
    writer->position += count;
}

static inline void ring_commit_alone(struct ring_writer *writer, size_t size)
{
    /* It keeps what it reserved and did not use, where the client may have written. */
    uint32_t span = ring_span(size);
    if (span < writer->reserved)
        ring_note_dirt(writer, writer->position + writer->reserved);
    if (writer->dirty &&
        (writer->dirty = ring_before(writer->position + span, writer->dirty_until)))
        ring_clear(ring_line_at(writer, writer->position + span));
    ring_publish(writer, span, size);
    ring_lend(writer, span == 1);
}

/* With size 0, the reader skips the record. */
PL_INLINE void ring_commit(struct ring_writer *writer, size_t size)
{
    if (ring_has_line_for(writer, size))
        pl_cursor_commit(&writer->cursor, writer->cursor.next, 1, size);
    else if (writer->shared)
        ring_publish(writer, writer->reserved, size);
    else
        ring_commit_alone(writer, size);
}

/* Not 0 while the reader has a message to take, or one to release. */
static inline const _Atomic uint64_t *ring_first_tag(const struct ring_reader *reader)
{
    return &reader->ring->lines[reader->cleared & reader->mask].tag;
}

static inline uint32_t ring_span_in(uint64_t tag)
{
    return tag % RING_WRITER_CLEARS;
}

/* Takes up to max messages, which stay valid until ring_release. */
PL_INLINE size_t ring_read(struct ring_reader *reader, struct pl_arrival *arrivals, size_t max)
{
    struct pl_line *lines = reader->ring->lines;
    uint32_t position = reader->position, mask = reader->mask;
    size_t count = 0;
    while (count < max) {
        struct pl_line *line = &lines[position & mask];
        uint64_t tag = atomic_load_explicit(&line->tag, memory_order_acquire);
        if (!tag)
            break;
        uint32_t size = (tag % (UINT64_C(1) << RING_SENDER_SHIFT)) >> PL_TAG_SIZE_SHIFT;
        arrivals[count] = (struct pl_arrival){line->message, size, tag >> RING_SENDER_SHIFT};
        count += size != 0;
        /* A branch lets the processor fetch the next tag before this one has come. */
        if (pl_likely((uint16_t)tag == 1)) {
            position++;
            __asm__("" : "+r"(position));
        } else {
            position += ring_span_in(tag);
            reader->has_bulk |= (tag & RING_WRITER_CLEARS) != 0;
        }
    }
    reader->position = position;
    return count;
}

/* Returns space a quarter of the ring at a time, so that writers seldom miss on "released". */
PL_INLINE void ring_release(struct ring_reader *reader)
{
    struct pl_line *lines = reader->ring->lines;
    uint32_t end = reader->position, mask = reader->mask;
    uint32_t position = reader->cleared;
    while (pl_unlikely(reader->has_bulk) && (reader->has_bulk = position != end)) {
        struct pl_line *line = &lines[position & mask];
        uint64_t tag = atomic_load_explicit(&line->tag, memory_order_relaxed);
        position += ring_span_in(tag);
        for (uint32_t left = tag & RING_WRITER_CLEARS ? 1 : ring_span_in(tag); left; left--)
            ring_clear(line++);
    }
    for (; position != end; position++)
        ring_clear(&lines[position & mask]);
    reader->cleared = end;
    if (end - reader->released > mask / 4)
        atomic_store_explicit(&reader->ring->released, reader->released = end,
                              memory_order_release);
}

#endif
