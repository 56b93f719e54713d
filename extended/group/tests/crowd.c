/* Very many actors, letters and pieces: none may make the others slower, or keep them waiting. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include "coll/tests/fake_core.h"
#include "group/stream.h"

#include <cmocka.h>

/* A cost that followed the count would be MANY / FEW times as high. */
enum { FEW = 50, MANY = 20000, MARGIN = 6, REPEATS = 5, STEPS = 2000 };

static struct member {
    struct pl_streams streams;
    bool awaits_poll;
    size_t advances, stalls;
} members[MANY];

static bool advance(void *state)
{
    struct member *member = state;
    member->advances++;
    if (member->awaits_poll)
        pl_actor_await_poll(member->streams.actor);
    else
        pl_actor_await_message(member->streams.actor);
    return false;
}

static void stalled(void *member)
{
    ((struct member *)member)->stalls++;
}

static void destroy(void *member)
{
    assert_int_equal(pl_streams_close(member), PL_NO_RANK);
}

static uint32_t pieces_taken;

static bool take(struct pl_stream *stream, uint32_t tag, const char *data, size_t size)
{
    (void)stream, (void)data, (void)size;
    assert_int_equal(tag, pieces_taken++);
    return true;
}

static struct pl_stream_type stream_type = {
    .when_full = PL_REFUSE, .stream_size = sizeof(struct pl_stream), .take = take};

static void *bind_member(struct pl_actor *actor, void *member)
{
    pl_streams_open(member, &stream_type, actor);
    return member;
}

static void open_members(size_t count, bool await_poll)
{
    static const struct pl_actor_type type = {advance, stalled, destroy};
    for (size_t i = 0; i < count; i++) {
        members[i] = (struct member){.awaits_poll = await_poll};
        struct pl_actor *actor = pl_actor_open(i, 0, &type, bind_member, &members[i]);
        assert_true(pl_actor_enter(actor, false));
        advance(&members[i]);
        pl_actor_leave(actor);
    }
}

static void close_members(size_t count)
{
    for (size_t i = 0; i < count; i++)
        pl_actor_retire(members[i].streams.actor);
}

static uint64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t least_time(void (*step)(size_t), size_t steps)
{
    uint64_t least = UINT64_MAX;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        uint64_t start = cpu_ns();
        for (size_t i = 0; i < steps; i++)
            step(i);
        uint64_t time = cpu_ns() - start;
        least = PL_MIN(least, time);
    }
    return least;
}

static void check_cost(void (*step)(size_t), bool await_poll)
{
    open_members(FEW, await_poll);
    uint64_t among_few = least_time(step, STEPS);
    close_members(FEW);
    open_members(MANY, await_poll);
    uint64_t among_many = least_time(step, STEPS);
    close_members(MANY);
    assert_in_range(among_many, 0, MARGIN * among_few);
}

static void find_one(size_t i)
{
    struct pl_actor *actor = pl_actor_find(i % FEW, 0);
    assert_ptr_equal(actor, members[i % FEW].streams.actor);
    pl_actor_unlock(actor);
}

static void poll_once(size_t i)
{
    (void)i;
    fake_progress();
}

static void finding_an_actor_costs_the_same_among_many(void **state)
{
    (void)state;
    check_cost(find_one, false);
}

static void a_poll_costs_the_same_among_many(void **state)
{
    (void)state;
    check_cost(poll_once, false);
}

static void a_poll_resumes_few_but_each_in_turn(void **state)
{
    (void)state;
    enum { COUNT = 1000, MOST_PER_POLL = 32 };
    open_members(COUNT, true);
    size_t polls = COUNT + MANY, advances = 0; /* retired ones may still be queued */
    for (size_t i = 0; i < polls; i++)
        fake_progress();
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(members[i].advances > 1);
        advances += members[i].advances;
    }
    close_members(COUNT);
    assert_in_range(advances, 0, MOST_PER_POLL * polls);
}

static void every_stalled_actor_is_told(void **state)
{
    (void)state;
    open_members(FEW, false);
    uint64_t deadline = cpu_ns() + UINT64_C(30000000000);
    for (size_t i = 0; i < FEW; i++)
        while (!members[i].stalls) {
            assert_true(cpu_ns() < deadline);
            poll_once(0);
        }
    close_members(FEW);
}

enum { LETTERS = 10000 };
static size_t letters_opened;

/* As if another thread posted a letter whenever one is opened. */
static void open_and_post_again(void *state, struct pl_mail *mail)
{
    struct pl_actor *actor = ((struct member *)state)->streams.actor;
    if (++letters_opened < LETTERS) {
        pl_actor_lock(actor);
        pl_actor_post(actor, mail, false);
    }
}

static void endless_mail_does_not_keep_a_runner(void **state)
{
    (void)state;
    static struct pl_mail letter = {.open = open_and_post_again};
    open_members(1, false);
    pl_actor_post(pl_actor_find(0, 0), &letter, false);
    assert_in_range(letters_opened, 1, LETTERS / 100);
    for (size_t i = 0; i < LETTERS; i++)
        fake_progress();
    assert_int_equal(letters_opened, LETTERS);
    close_members(1);
}

static struct pl_stream_head heads[MANY];
static size_t head_count;

static void on_piece(struct pli_token *token)
{
    heads[head_count++] = *(const struct pl_stream_head *)token->head;
}

static void arrive(size_t i)
{
    pl_stream_accept(pl_actor_find(0, 0), &(struct pli_token){.head = &heads[i]});
}

/* The odd pieces, then the even ones, and the first at the very end. */
static uint64_t time_per_early_piece(size_t count)
{
    uint64_t least = UINT64_MAX;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        open_members(1, false);
        struct pl_stream *stream = pl_stream_to(&members[0].streams, 0, 0);
        stream->overdraws = true;
        head_count = pieces_taken = 0;
        for (uint32_t i = 0; i < count; i++)
            assert_int_equal(pl_stream_write(stream, i, "", 0, 1, &(size_t){0}), PL_ALL_SENT);
        while (fake_progress())
            continue;
        uint64_t start = cpu_ns();
        for (size_t i = 1; i < 2 * count - 2; i += 2)
            arrive(i < count ? i : i - count + 1);
        arrive(0);
        uint64_t time = cpu_ns() - start;
        least = PL_MIN(least, time);
        assert_int_equal(pieces_taken, count);
        close_members(1);
    }
    return least / count;
}

static void an_early_piece_costs_the_same_among_many(void **state)
{
    (void)state;
    uint64_t among_few = time_per_early_piece(FEW);
    assert_in_range(time_per_early_piece(MANY), 0, 2 * MARGIN * among_few); /* the heap is deeper */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stalled_actor_is_told),
        cmocka_unit_test(endless_mail_does_not_keep_a_runner),
        cmocka_unit_test(an_early_piece_costs_the_same_among_many),
        cmocka_unit_test(finding_an_actor_costs_the_same_among_many),
        cmocka_unit_test(a_poll_costs_the_same_among_many),
        cmocka_unit_test(a_poll_resumes_few_but_each_in_turn),
    };
    fake_start(1);
    stream_type.handler = pl_am_register(on_piece, PL_CONCURRENT);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
