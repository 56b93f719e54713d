/* What core knows of shared memory's rings, so that it need not call the conduit to send a small
 * message, or to learn that none has come. A network has no part in this. */
#ifndef PL_LINES_H
#define PL_LINES_H

#include <stdatomic.h>

#include "util/base.h"

enum {
    PL_LINE_MESSAGE = PL_CACHE_LINE - sizeof(uint64_t),
    PL_MAX_CURSOR_LINES = 64, /* of one message; less than the conduit's max_message */
    PL_TAG_SIZE_SHIFT = 16,   /* the record's lines lie below its message's size */
};

/* A record is a tag and a message, in whole lines. */
struct pl_line {
    _Atomic uint64_t tag; /* 0 until a message is here */
    unsigned char message[PL_LINE_MESSAGE];
};

/* Free lines on the way to one lane of a peer, as putc has a buffer. Whatever rules out a plain
 * store, the conduit expresses by lending none. Each commit may lend more. */
struct pl_cursor {
    struct pl_line *next, *end;
    uint64_t tag;              /* but for the lines and the size */
    const atomic_bool *asleep; /* the peer needs the conduit's wake after a message */
};

PL_INLINE size_t pl_lines_for(size_t size)
{
    return (sizeof(uint64_t) + size + PL_CACHE_LINE - 1) / PL_CACHE_LINE;
}

PL_INLINE bool pl_cursor_has_room(const struct pl_cursor *cursor, size_t lines)
{
    return lines == 1
               ? cursor->next != cursor->end
               : lines <= PL_MAX_CURSOR_LINES && lines <= (size_t)(cursor->end - cursor->next);
}

/* Sends the message that has been written at "next", which was the cursor's. */
PL_INLINE void pl_cursor_commit(struct pl_cursor *cursor, struct pl_line *next, size_t lines,
                                size_t size)
{
    atomic_store_explicit(&next->tag, cursor->tag | size << PL_TAG_SIZE_SHIFT | lines,
                          memory_order_release);
    cursor->next = next + lines;
}

/* Fetches the lines of a next message of this size, by storing to them. A prefetch instruction
 * would come too early: the reader's prefetcher would take them back. */
PL_INLINE void pl_cursor_prefetch(const struct pl_cursor *cursor, size_t lines)
{
    enum { MOST = 24 };
    for (size_t i = 1, end = PL_MIN(PL_MIN(lines, MOST), (size_t)(cursor->end - cursor->next));
         i < end; i++)
        atomic_store_explicit(&cursor->next[i].tag, 0, memory_order_relaxed);
}

enum { PL_TAG_GROUP = 4, PL_MAX_TAGS = 32 };

/* A poll has nothing to do while all these words are 0. They come in whole groups. */
struct pl_tags {
    const _Atomic uint64_t *_Atomic words[PL_MAX_TAGS];
    const _Atomic uint64_t *_Atomic const *end;
};

/* A hint, which any thread may ask for. If the reader has just moved on, a word may be a payload's,
 * and the answer is then as stale as the pointer. */
static inline __attribute__((no_sanitize("thread"))) bool
pl_tags_show_news(const struct pl_tags *tags)
{
#define PL_TAG(i)                                                               \
    atomic_load_explicit(atomic_load_explicit(&group[i], memory_order_relaxed), \
                         memory_order_relaxed)
    const _Atomic uint64_t *_Atomic const *group = tags->words;
    do {
        if (pl_unlikely(PL_TAG(0) | PL_TAG(1) | PL_TAG(2) | PL_TAG(3)))
            return true;
    } while (pl_unlikely((group += PL_TAG_GROUP) != tags->end));
    return false;
#undef PL_TAG
}

#endif
