/* Boards, with threads for ranks. The data is not atomic, so ThreadSanitizer checks the orders. */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "coll/board.h"

#include <cmocka.h>

enum { MEMBERS = 3, STAGING = 4096, ROUNDS = 1000 };

static struct pl_board *all[MEMBERS];
static struct member {
    struct pl_boards boards;
    uint32_t index;
    unsigned errors;
} members[MEMBERS];

static void open_all(uint64_t last_round)
{
    for (uint32_t i = 0; i < MEMBERS; i++) {
        members[i] = (struct member){.index = i};
        pl_boards_open(&members[i].boards, all, MEMBERS, i, STAGING, last_round);
    }
}

static int set_up(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < MEMBERS; i++) {
        all[i] = aligned_alloc(PL_NO_SHARING, sizeof **all + STAGING);
        memset(all[i], 0, sizeof **all + STAGING);
    }
    open_all(0);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < MEMBERS; i++)
        free(all[i]);
    return 0;
}

static void run_members(void *(*run)(void *))
{
    pthread_t threads[MEMBERS];
    for (uint32_t i = 0; i < MEMBERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run, &members[i]), 0);
    for (uint32_t i = 0; i < MEMBERS; i++)
        pthread_join(threads[i], NULL);
    for (uint32_t i = 0; i < MEMBERS; i++)
        assert_int_equal(members[i].errors, 0);
}

static void post(struct member *me, size_t size, uint32_t value)
{
    void *room;
    while (!(room = pl_boards_reserve(&me->boards, size)))
        sched_yield();
    pl_boards_post(&me->boards, memset(room, (char)value, size), value);
}

static void check_post(struct member *me, uint32_t writer, size_t size, uint32_t value)
{
    const char *data;
    uint32_t signature;
    while (!(data = pl_boards_read(&me->boards, writer, &signature)))
        sched_yield();
    me->errors += signature != value || (uintptr_t)data % 16;
    for (size_t i = 0; i < size; i++)
        me->errors += data[i] != (char)value;
}

static void *pass_barriers(void *member)
{
    static uint32_t reached[2][MEMBERS];
    struct member *me = member;
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        reached[round % 2][me->index] = round;
        post(me, 0, round);
        for (uint32_t i = 0; i < MEMBERS; i++)
            check_post(me, i, 0, round);
        pl_boards_pass(&me->boards);
        for (uint32_t i = 0; i < MEMBERS; i++)
            me->errors += reached[round % 2][i] != round;
    }
    return NULL;
}

static void a_barrier_orders_plain_memory(void **state)
{
    (void)state;
    run_members(pass_barriers);
}

static void *broadcast_in_turns(void *member)
{
    struct member *me = member;
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        uint32_t root = round / 100 % MEMBERS;
        size_t size = round % 3 ? round % 64 : round * 37 % (STAGING + 1);
        if (me->index == root)
            post(me, size, round);
        else
            check_post(me, root, size, round);
        pl_boards_pass(&me->boards);
    }
    return NULL;
}

static void a_writer_that_runs_ahead_overwrites_nothing(void **state)
{
    (void)state;
    run_members(broadcast_in_turns);
}

static unsigned posts_until_full(size_t size)
{
    struct pl_boards *writer = &members[0].boards;
    unsigned count = 0;
    for (void *room; count < ROUNDS && (room = pl_boards_reserve(writer, size)); count++) {
        pl_boards_post(writer, room, 0);
        pl_boards_pass(writer);
    }
    return count;
}

static void a_full_writer_names_the_laggard_and_asks_to_be_woken(void **state)
{
    (void)state;
    assert_false(pl_boards_pass(&members[1].boards));
    assert_int_equal(posts_until_full(STAGING / 4), 4);
    assert_int_equal(members[0].boards.laggard, 2);
    assert_true(pl_boards_pass(&members[2].boards));
    assert_false(pl_boards_pass(&members[2].boards));
    assert_int_equal(posts_until_full(STAGING / 4), 1);
    assert_int_equal(members[0].boards.laggard, 1);
    assert_int_equal(posts_until_full(PL_POST_INLINE), PL_BOARD_POSTS - 4);
}

static void a_later_team_sees_no_old_post(void **state)
{
    (void)state;
    uint32_t signature;
    open_all(posts_until_full(0));
    for (int round = 0; round < 2 * PL_BOARD_POSTS; round++) {
        assert_null(pl_boards_read(&members[1].boards, 0, &signature));
        pl_boards_pass(&members[1].boards);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_barrier_orders_plain_memory),
        TEST(a_writer_that_runs_ahead_overwrites_nothing),
        TEST(a_full_writer_names_the_laggard_and_asks_to_be_woken),
        TEST(a_later_team_sees_no_old_post),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
