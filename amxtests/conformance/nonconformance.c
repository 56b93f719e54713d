/* Tests the conformance test: gives a sound conduit one fault, which must be named. Without an
 * argument, lists the faults and the messages that they should cause. */
#include "rig.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct pl_channel_ops sound;
static uint8_t *last_room, *last_arrival;

/* Each fault lets a few calls pass first. */
static bool strikes(void)
{
    static unsigned calls;
    return ++calls == 20;
}

static void *reserve_noting(struct pl_channel *on, pl_rank peer, enum pl_lane lane, size_t size)
{
    return last_room = sound.reserve(on, peer, lane, size);
}

static void *reserve_misaligned(struct pl_channel *on, pl_rank peer, enum pl_lane lane, size_t size)
{
    uint8_t *room = sound.reserve(on, peer, lane, size);
    return room ? room + 4 : NULL;
}

static void commit_losing(struct pl_channel *on, size_t size, bool more)
{
    sound.commit(on, strikes() ? 0 : size, more);
}

static void commit_corrupting(struct pl_channel *on, size_t size, bool more)
{
    if (size > 1 && strikes())
        last_room[size - 1] ^= 1;
    sound.commit(on, size, more);
}

static void commit_blocking(struct pl_channel *on, size_t size, bool more)
{
    if (strikes())
        for (lose_patience();;)
            pause();
    sound.commit(on, size, more);
}

static size_t poll_noting(struct pl_channel *on, struct pl_arrival *arrivals, size_t max)
{
    size_t count = sound.poll(on, arrivals, max);
    last_arrival = count ? arrivals[0].data : NULL;
    return count;
}

static struct pl_alarm tend_recycling(struct pl_channel *on)
{
    if (last_arrival && channel->after_poll)
        *last_arrival ^= 1;
    return sound.tend ? sound.tend(on) : (struct pl_alarm){.fd = -1, .deadline = UINT64_MAX};
}

static size_t poll_overflowing(struct pl_channel *on, struct pl_arrival *arrivals, size_t max)
{
    return sound.poll(on, arrivals, max) ? max + 1 : 0;
}

static const struct fault {
    const char *rule;
    struct pl_channel_ops ops;
} faults[] =
    {
        {"alignment", {.reserve = reserve_misaligned}},
        {"order", {.commit = commit_losing}},
        {"content", {.reserve = reserve_noting, .commit = commit_corrupting}},
        {"blocking", {.commit = commit_blocking}},
        {"lifetime", {.poll = poll_noting, .tend = tend_recycling}},
        {"max", {.poll = poll_overflowing}},
},
  *fault;

static void tamper(void)
{
    sound = subject.ops;
#define REPLACE(name) subject.ops.name = fault->ops.name ? fault->ops.name : sound.name
    REPLACE(reserve), REPLACE(commit), REPLACE(poll), REPLACE(tend);
}

int main(int argc, char **argv)
{
    for (fault = faults; fault < faults + PL_COUNT(faults); fault++)
        if (argc == 1)
            printf("%s breaks the rule \"%s\"\n", fault->rule, fault->rule);
        else if (strcmp(argv[1], fault->rule) == 0)
            check_conduit(tamper, &argc, &argv);
    return argc != 1;
}
