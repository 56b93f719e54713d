/* The ring under a weak memory model. Every message arrives once, whole and in its sender's order,
 * while the ring fills, its lines are reused, and positions wrap at 2^32. */
#include "../ring.h"
#include "model.h"

#include <string.h>

enum { LINES = 8, WRITERS = 2 };
enum { ONE = PL_LINE_MESSAGE, TWO = ONE + PL_CACHE_LINE, THREE = TWO + PL_CACHE_LINE };

struct message {
    size_t reserved, size;
};

/* A list ends with zeros. A size of 0 is a reservation that is given up. */
static const struct message lone_plan[] = {{ONE, ONE},   {THREE, 8}, {ONE, 0}, {THREE, THREE},
                                           {THREE, TWO}, {ONE, ONE}, {0, 0}};
static const struct message filling_plan[] = {{THREE, THREE}, {ONE, ONE}, {TWO, TWO},
                                              {TWO, TWO},     {ONE, ONE}, {0, 0}};
static const struct message shared_plans[WRITERS][3] = {{{THREE, THREE}, {TWO, 8}, {0, 0}},
                                                        {{TWO, 0}, {THREE, TWO}, {0, 0}}};

static _Alignas(struct ring) char memory[sizeof(struct ring) + LINES * sizeof(struct pl_line)];
static struct ring_reader reader;
static struct ring_writer writers[WRITERS];
static const struct message *plans[WRITERS];
static unsigned writer_count, batch;

static void start(unsigned count)
{
    const uint32_t first = -4U;
    struct ring *ring = memset(memory, 0, sizeof memory);
    atomic_init(&ring->claimed, first);
    atomic_init(&ring->released, first);
    reader = ring_reader(ring, LINES);
    reader.position = reader.cleared = reader.released = first;
    writer_count = count;
    batch = 2;
    for (unsigned i = 0; i < count; i++) {
        writers[i] = ring_writer(ring, LINES, i, count > 1);
        writers[i].position = writers[i].limit = first;
        plans[i] = count > 1 ? shared_plans[i] : lone_plan;
    }
}

static void start_lone(void)
{
    start(1);
}

/* The first four messages take every line, and the reader would read round the ring in one call. */
static void start_filling(void)
{
    start(1);
    plans[0] = filling_plan;
    batch = LINES;
}

static void start_shared(void)
{
    start(WRITERS);
}

/* The words that matter are a message's first, and those that lie where a tag may be. */
static size_t next_offset(size_t offset)
{
    return offset ? offset + PL_CACHE_LINE : PL_LINE_MESSAGE;
}

static uint64_t pattern(const struct message *message, size_t offset)
{
    return (uintptr_t)message << 16 | offset;
}

static void write_all(unsigned sender)
{
    for (const struct message *message = plans[sender]; message->reserved; message++) {
        char *room;
        while (!(room = ring_reserve(&writers[sender], message->reserved)))
            model_yield();
        /* A client may write all that it reserved, and send less. */
        for (size_t at = 0; at < message->reserved; at = next_offset(at))
            *(uint64_t *)(room + at) = pattern(message, at);
        ring_commit(&writers[sender], message->size);
        pl_cursor_prefetch(&writers[sender].cursor, pl_lines_for(message->size));
    }
}

static const struct message *next_sent(const struct message *message)
{
    while (message->reserved && !message->size)
        message++;
    return message;
}

static void read_all(void)
{
    const struct message *expected[WRITERS];
    for (unsigned i = 0; i < writer_count; i++)
        expected[i] = next_sent(plans[i]);
    for (unsigned unfinished = writer_count; unfinished;) {
        uint32_t before = reader.position;
        struct pl_arrival arrivals[LINES];
        size_t count = ring_read(&reader, arrivals, batch);
        for (const struct pl_arrival *got = arrivals; got < arrivals + count; got++) {
            MODEL_CHECK(got->peer < writer_count);
            const struct message *message = expected[got->peer];
            MODEL_CHECK(got->size == message->size);
            for (size_t at = 0; at < got->size; at = next_offset(at))
                MODEL_CHECK(*(const uint64_t *)((const char *)got->data + at) ==
                            pattern(message, at));
            expected[got->peer] = next_sent(message + 1);
            unfinished -= !expected[got->peer]->reserved;
        }
        ring_release(&reader);
        if (reader.position == before)
            model_yield();
    }
}

static void thread(unsigned index)
{
    if (index < writer_count)
        write_all(index);
    else
        read_all();
}

static void end(void)
{
    MODEL_CHECK(!atomic_load_explicit(ring_first_tag(&reader), memory_order_relaxed));
    MODEL_CHECK(reader.position > LINES - 4 && reader.position < 4 * LINES);
}

const struct model_scenario model_scenarios[] = {
    {"a lone writer", 2, 2, start_lone, thread, end},
    {"a full ring", 2, 2, start_filling, thread, end},
    {"two writers", 3, 1, start_shared, thread, end},
    {0},
};

const struct model_spare_order model_spare_orders[] = {{0}};
