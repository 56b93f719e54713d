/* The boards under a weak memory model. A reader gets what was posted in its round, and a writer
 * reuses a post or a cell only when everyone has done with it. */
#include "coll/board.c" // NOLINT(bugprone-suspicious-include): one program, compiled as one file
#include "model.h"

#include <string.h>

enum { MAX_MEMBERS = 3, STAGING = PL_BOARD_CELLS * PL_CACHE_LINE };
enum { SMALL = sizeof(uint64_t), HALF = STAGING / 2 };

static _Alignas(struct pl_board) char memory[MAX_MEMBERS][sizeof(struct pl_board) + STAGING];
static struct pl_board *all[MAX_MEMBERS];
static struct pl_boards views[MAX_MEMBERS];
static uint64_t written_before[MAX_MEMBERS]; /* outside the boards */

static void start(unsigned members)
{
    for (unsigned i = 0; i < members; i++) {
        all[i] = memset(memory[i], 0, sizeof memory[i]);
        written_before[i] = 0;
    }
    for (unsigned i = 0; i < members; i++)
        pl_boards_open(&views[i], all, members, i, STAGING, 0);
}

static void start_two(void)
{
    start(2);
}

static void start_three(void)
{
    start(3);
}

static uint64_t pattern(unsigned member, uint64_t round)
{
    return round << 8 | (member + 1);
}

static void post(unsigned self, size_t size)
{
    struct pl_boards *boards = &views[self];
    uint64_t *room;
    while (!(room = pl_boards_reserve(boards, size)))
        model_yield();
    room[0] = room[size / sizeof *room - 1] = pattern(self, boards->round);
    pl_boards_post(boards, room, (uint32_t)boards->round);
}

static const char *read_post(unsigned self, unsigned writer, size_t size)
{
    struct pl_boards *boards = &views[self];
    uint32_t signature;
    const uint64_t *data;
    while (!(data = (const void *)pl_boards_read(boards, writer, &signature)))
        model_yield();
    MODEL_CHECK(signature == boards->round);
    MODEL_CHECK(data[0] == pattern(writer, boards->round));
    MODEL_CHECK(data[size / sizeof *data - 1] == data[0]);
    return (const char *)data;
}

static void barrier(unsigned self)
{
    written_before[self] = 1;
    post(self, SMALL);
    for (unsigned other = 0; other < MAX_MEMBERS; other++)
        if (other != self) {
            read_post(self, other, SMALL);
            MODEL_CHECK(written_before[other]);
        }
    pl_boards_pass(&views[self]);
}

static void broadcast(unsigned self, unsigned rounds, size_t size)
{
    while (rounds--) {
        if (self == 0) {
            post(self, size);
        } else {
            const char *data = read_post(self, 0, size);
            if (views[self].size == 2)
                pl_boards_discard(data, PL_MIN(size, PL_CACHE_LINE));
        }
        pl_boards_pass(&views[self]);
    }
}

static void start_with_posts_full(void)
{
    start(2);
    broadcast(0, PL_BOARD_POSTS, SMALL);
}

static void reuse_posts(unsigned self)
{
    broadcast(self, 3, SMALL);
}

static void reuse_cells(unsigned self)
{
    broadcast(self, 4, HALF);
}

static void wait_for_two_readers(unsigned self)
{
    broadcast(self, 2, STAGING);
}

/* A member leaves a team once everyone has passed its last round. */
static void change_team(unsigned self)
{
    broadcast(self, 1, STAGING);
    while (!pl_boards_passed(&views[self], 1))
        model_yield();
    pl_boards_open(&views[self], all, 2, self, STAGING, PL_BOARD_POSTS);
    broadcast(self, 1, STAGING);
}

const struct model_scenario model_scenarios[] = {
    {"a barrier", 3, 2, start_three, barrier, NULL},
    {"posts are reused", 2, 3, start_with_posts_full, reuse_posts, NULL},
    {"cells are reused", 2, 2, start_two, reuse_cells, NULL},
    {"two readers", 3, 1, start_three, wait_for_two_readers, NULL},
    {"another team", 2, 3, start_two, change_team, NULL},
    {0},
};

const struct model_spare_order model_spare_orders[] = {{0}};
