/* Both ends of a ring as threads, so that ThreadSanitizer sees what it cannot between processes. */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "../ring.h"

enum { MAX_WRITERS = 3, MESSAGES = 4000, BATCH = 8 };

enum { LINES = 32 };

struct sender {
    pthread_t thread;
    struct ring_writer writer;
    uint32_t id;
};

/* An empty ring whose positions are about to wrap, if "start" is near 2^32. */
static struct ring *make_ring(uint32_t start)
{
    struct ring *ring = aligned_alloc(PL_NO_SHARING, ring_size(LINES));
    memset(ring, 0, ring_size(LINES));
    ring->claimed = ring->released = start;
    return ring;
}

static struct ring_writer writer_at(struct ring *ring, uint32_t start, uint32_t id, bool shared)
{
    struct ring_writer writer = ring_writer(ring, LINES, id, shared);
    writer.position = writer.limit = start;
    return writer;
}

static struct ring_reader reader_at(struct ring *ring, uint32_t start)
{
    struct ring_reader reader = ring_reader(ring, LINES);
    reader.position = reader.cleared = reader.released = start;
    return reader;
}

static size_t size_of(uint32_t id, uint32_t number)
{
    uint32_t mixed = (number + id * 977) * 2654435761U >> 8;
    return 1 + mixed % (number % 3 ? PL_LINE_MESSAGE + 2 : ring_max_message(LINES));
}

static unsigned char byte_of(uint32_t id, uint32_t number, size_t at)
{
    return (unsigned char)(id * 31 + number * 7 + at);
}

static unsigned char *await_room(struct ring_writer *writer, size_t size)
{
    unsigned char *room;
    while (!(room = ring_reserve(writer, size)))
        sched_yield();
    return room;
}

/* Some reservations are given back, and some are larger than their message. What is written in
 * the rest must never look like a tag, nor must the inside of a bulky message. */
static void *send_all(void *argument)
{
    struct sender *sender = argument;
    for (uint32_t number = 0; number < MESSAGES; number++) {
        size_t size = size_of(sender->id, number);
        if (number % 5 == 0) {
            memset(await_room(&sender->writer, size), 0xff, size);
            ring_commit(&sender->writer, 0);
        }
        size_t reserved = number % 7 ? size : ring_max_message(LINES);
        struct pl_cursor *cursor = &sender->writer.cursor;
        bool by_cursor = number % 2 && pl_cursor_has_room(cursor, pl_lines_for(size));
        unsigned char *room = by_cursor
                                  ? (unsigned char *)cursor->next + PL_FRAME_SIZE
                                  : memset(await_room(&sender->writer, reserved), 0xff, reserved);
        for (size_t at = 0; at < size; at++)
            room[at] = byte_of(sender->id, number, at);
        if (by_cursor)
            pl_cursor_commit(cursor, cursor->next, pl_lines_for(size), size);
        else
            ring_commit(&sender->writer, size);
        pl_cursor_prefetch(cursor, pl_lines_for(size));
    }
    return NULL;
}

static void check_message(const struct pl_arrival *arrival, uint32_t number)
{
    assert_int_equal(arrival->size, size_of(arrival->peer, number));
    assert_int_equal((uintptr_t)arrival->data % PL_FRAME_ALIGN, PL_FRAME_SIZE);
    for (size_t at = 0; at < arrival->size; at++)
        assert_int_equal(((unsigned char *)arrival->data)[at], byte_of(arrival->peer, number, at));
}

static void stream(uint32_t writers, uint32_t start)
{
    struct ring *ring = make_ring(start);
    struct ring_reader reader = reader_at(ring, start);
    struct sender senders[MAX_WRITERS];
    uint32_t received[MAX_WRITERS] = {0};
    for (uint32_t id = 0; id < writers; id++) {
        senders[id] = (struct sender){.writer = writer_at(ring, start, id, writers > 1), .id = id};
        assert_int_equal(pthread_create(&senders[id].thread, NULL, send_all, &senders[id]), 0);
    }
    for (size_t total = 0; total < writers * MESSAGES;) {
        struct pl_arrival arrivals[BATCH];
        size_t count = ring_read(&reader, arrivals, BATCH);
        for (size_t i = 0; i < count; i++) {
            assert_in_range(arrivals[i].peer, 0, writers - 1);
            check_message(&arrivals[i], received[arrivals[i].peer]++);
        }
        ring_release(&reader);
        total += count;
        if (!count)
            sched_yield();
    }
    for (uint32_t id = 0; id < writers; id++)
        pthread_join(senders[id].thread, NULL);
    assert_int_equal(*ring_first_tag(&reader), 0);
    free(ring);
}

static void one_writer_delivers_in_order(void **state)
{
    (void)state;
    stream(1, 0);
}

static void several_writers_deliver_in_order(void **state)
{
    (void)state;
    stream(MAX_WRITERS, 0);
}

static void positions_wrap(void **state)
{
    (void)state;
    stream(1, -(uint32_t)LINES);
    stream(MAX_WRITERS, -(uint32_t)LINES);
}

static void a_full_ring_refuses_until_space_is_released(void **state)
{
    (void)state;
    for (int shared = 0; shared <= 1; shared++) {
        struct ring *ring = make_ring(0);
        struct ring_writer writer = writer_at(ring, 0, 0, shared);
        struct ring_reader reader = reader_at(ring, 0);
        struct pl_arrival arrivals[BATCH];
        for (uint32_t i = 0; i < LINES - 1; i++) {
            assert_non_null(ring_reserve(&writer, 1));
            ring_commit(&writer, 1);
        }
        assert_null(ring_reserve(&writer, 1));
        assert_int_equal(ring_read(&reader, arrivals, BATCH), BATCH);
        assert_null(ring_reserve(&writer, 1));
        ring_release(&reader);
        assert_non_null(ring_reserve(&writer, 1));
        free(ring);
    }
}

/* The flooders take all room as it comes, and only then does the latecomer try. Returns how many
 * lines went by before it got in. It may be one of the flooders. */
static uint32_t lines_waited(struct ring_reader *reader, struct ring_writer *flooders, size_t count,
                             size_t flood_size, struct ring_writer *latecomer, size_t size)
{
    uint32_t start = reader->position;
    while (reader->position - start < 100 * LINES) {
        for (struct ring_writer *writer = flooders; writer < flooders + count; writer++)
            while (ring_reserve(writer, flood_size))
                ring_commit(writer, flood_size);
        if (ring_reserve(latecomer, size)) {
            ring_commit(latecomer, size);
            break;
        }
        struct pl_arrival arrival;
        assert_int_equal(ring_read(reader, &arrival, 1), 1);
        ring_release(reader);
    }
    return reader->position - start;
}

static void no_writer_starves_in_a_shared_ring(void **state)
{
    (void)state;
    const uint32_t starts[] = {0, -3U * LINES};
    for (size_t flood = 1; flood <= ring_max_message(LINES); flood += PL_CACHE_LINE / 2)
        for (size_t size = 1; size <= ring_max_message(LINES); size += PL_CACHE_LINE / 2)
            for (size_t i = 0; i < PL_COUNT(starts); i++) {
                struct ring *ring = make_ring(starts[i]);
                struct ring_reader reader = reader_at(ring, starts[i]);
                struct ring_writer writers[4];
                for (uint32_t id = 0; id < PL_COUNT(writers); id++)
                    writers[id] = writer_at(ring, starts[i], id, true);
                for (int round = 0; round < 10; round++)
                    assert_in_range(lines_waited(&reader, writers, 3, flood, &writers[3], size), 0,
                                    6 * LINES);
                free(ring);
            }
}

static void a_starving_writer_that_gives_up_stops_nobody(void **state)
{
    (void)state;
    struct ring *ring = make_ring(0);
    struct ring_reader reader = reader_at(ring, 0);
    struct ring_writer writer = writer_at(ring, 0, 0, true);
    struct pl_arrival arrival;
    ring->oldest_wait = 1;
    for (size_t size = 1; size <= ring_max_message(LINES); size++) {
        assert_non_null(ring_reserve(&writer, size));
        ring_commit(&writer, size);
        assert_int_equal(ring_read(&reader, &arrival, 1), 1);
        ring_release(&reader);
    }
    free(ring);
}

static void small_messages_leave_the_room_that_a_large_one_waits_for(void **state)
{
    (void)state;
    for (int shared = 0; shared <= 1; shared++) {
        struct ring *ring = make_ring(0);
        struct ring_writer writer = writer_at(ring, 0, 0, shared);
        struct ring_reader reader = reader_at(ring, 0);
        struct pl_arrival arrival;
        do {
            assert_in_range(reader.position, 0, LINES);
            while (ring_reserve(&writer, 1))
                ring_commit(&writer, 1);
            assert_int_equal(ring_read(&reader, &arrival, 1), 1);
            ring_release(&reader);
        } while (!ring_reserve(&writer, ring_max_message(LINES)));
        free(ring);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_writer_delivers_in_order),
        cmocka_unit_test(several_writers_deliver_in_order),
        cmocka_unit_test(positions_wrap),
        cmocka_unit_test(a_full_ring_refuses_until_space_is_released),
        cmocka_unit_test(no_writer_starves_in_a_shared_ring),
        cmocka_unit_test(a_starving_writer_that_gives_up_stops_nobody),
        cmocka_unit_test(small_messages_leave_the_room_that_a_large_one_waits_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
