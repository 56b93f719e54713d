/* Tests the conformance test: gives a sound conduit one fault, which must be named. Without an
 * argument, lists the faults and the messages that they should cause. */
#include "rig.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct pl_conduit *sound;
static uint8_t *last_room, *last_arrival;

/* Each fault lets a few calls pass first. */
static bool strikes(void)
{
    static unsigned calls;
    return ++calls == 20;
}

static void open_small(struct pl_conduit_limits *opened)
{
    sound->open(opened);
    opened->max_message = PL_LEAST_MAX_MESSAGE - 1;
}

static void *reserve_noting(pl_rank peer, enum pl_lane lane, size_t size)
{
    return last_room = sound->reserve(peer, lane, size);
}

static void *reserve_misaligned(pl_rank peer, enum pl_lane lane, size_t size)
{
    uint8_t *room = sound->reserve(peer, lane, size);
    return room ? room + 4 : NULL;
}

static void commit_losing(size_t size, bool more)
{
    sound->commit(strikes() ? 0 : size, more);
}

static void commit_corrupting(size_t size, bool more)
{
    if (size > 1 && strikes())
        last_room[size - 1] ^= 1;
    sound->commit(size, more);
}

static void commit_blocking(size_t size, bool more)
{
    if (strikes())
        for (lose_patience();;)
            pause();
    sound->commit(size, more);
}

static size_t poll_noting(struct pl_arrival *arrivals, size_t most)
{
    size_t count = sound->poll(arrivals, most);
    last_arrival = count ? arrivals[0].data : NULL;
    return count;
}

static struct pl_alarm tend_recycling(void)
{
    if (last_arrival && after_poll)
        *last_arrival ^= 1;
    return sound->tend ? sound->tend() : (struct pl_alarm){.fd = -1, .deadline = UINT64_MAX};
}

static size_t poll_overflowing(struct pl_arrival *arrivals, size_t most)
{
    return sound->poll(arrivals, most) ? most + 1 : 0;
}

static const struct fault {
    const char *rule;
    struct pl_conduit operations;
} faults[] = {
    {"limits", {.open = open_small}},
    {"alignment", {.reserve = reserve_misaligned}},
    {"order", {.commit = commit_losing}},
    {"content", {.reserve = reserve_noting, .commit = commit_corrupting}},
    {"blocking", {.commit = commit_blocking}},
    {"lifetime", {.poll = poll_noting, .tend = tend_recycling}},
    {"most", {.poll = poll_overflowing}},
};

int main(int argc, char **argv)
{
    static struct pl_conduit faulty;
    sound = linked_conduit();
    faulty = *sound;
    for (const struct fault *fault = faults; fault < faults + PL_COUNT(faults); fault++) {
        if (argc == 1) {
            printf("%s breaks the rule \"%s\"\n", fault->rule, fault->rule);
        } else if (strcmp(argv[1], fault->rule) == 0) {
#define REPLACE(name) faulty.name = fault->operations.name ? fault->operations.name : sound->name
            REPLACE(open), REPLACE(reserve), REPLACE(commit), REPLACE(poll), REPLACE(tend);
            check_conduit(&faulty, &argc, &argv);
        }
    }
    return argc != 1;
}
