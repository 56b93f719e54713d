/* Scenarios for messages, and for the optional operations that go with them. */
#include "rig.h"

#include <stdlib.h>
#include <string.h>

/* A lane that takes this much from a sender that is never served has no bound. */
#define BOUNDLESS ((size_t)256 << 20)

static void send_to_all(size_t room, size_t size, enum pl_lane lane, bool more)
{
    for (pl_rank peer = 0; peer < pl_job.size; peer++)
        while (reaches(peer) && !try_send(peer, lane, room, size, more))
            keep_polling();
}

/* No message goes the other way for credit to ride on, and all senders share the receiver. */
static void stream_one_way(void)
{
    enum { MESSAGES = 1500 };
    begin(RULE_credits, "all ranks send to one that never answers, and give room back");
    for (size_t i = 0; !IS_RECEIVER && i < 2 * (MESSAGES / pl_job.size + 1); i++)
        while (!try_send(RECEIVER, i / 128 % PL_LANES, 64, i % 2 * 64, false))
            keep_polling();
    settle();
}

static void send_every_size(void)
{
    begin(RULE_delivery, "sending sizes from 1 to max_message");
    for (size_t size = 1; size < 80; size++)
        send_to_all(size, size, size % PL_LANES, false);
    for (size_t size = 128; size < subject.limits.max_message; size *= 2)
        for (size_t near = size - 1; near <= size + 1; near++)
            send_to_all(near, near, near % PL_LANES, false);
    send_to_all(subject.limits.max_message, subject.limits.max_message, PL_REQUEST_LANE, false);
    send_to_all(subject.limits.max_message, subject.limits.max_message, PL_REPLY_LANE, false);
    settle();
}

static void commit_less(void)
{
    begin(RULE_delivery, "committing less than was reserved, or nothing");
    for (size_t i = 0; i < 200; i++)
        send_to_all(i % 8 ? PL_LEAST_MAX_MESSAGE : subject.limits.max_message, i % 3 ? 0 : i,
                    i % PL_LANES, false);
    settle();
}

static void reply_while_holding(void)
{
    pl_rank next = (pl_job.rank + 1) % pl_job.size;
    static unsigned replies;
    if (reaches(next) && replies++ < 200)
        try_send(next, PL_REPLY_LANE, 100, 100, false);
    if (subject.ops.tend)
        CALL(tend);
}

/* Every request from the previous rank must arrive under the hook, whichever rank runs ahead. So
 * no rank polls between the start of the flood and setting it. */
void flood(void)
{
    begin(RULE_delivery, "all ranks flood each other in both lanes");
    pl_rank previous = (pl_job.rank + pl_job.size - 1) % pl_job.size;
    uint64_t requests = received(previous, PL_REQUEST_LANE);
    meet(keep_tending);
    channel->after_poll = reply_while_holding;
    size_t rounds = 2000 / pl_job.size;
    for (size_t i = 0; i < rounds; i++) {
        size_t size = i % 64 ? 1 + i * 37 % PL_LEAST_MAX_MESSAGE : subject.limits.max_message;
        enum pl_lane lane = i / 3 % PL_LANES;
        send_to_all(size, size, lane, i % 5 != 4);
        requests += lane == PL_REQUEST_LANE;
        if (i % 16 == 0)
            poll_up_to(1 + i % 3);
    }
    while (reaches(previous) && received(previous, PL_REQUEST_LANE) < requests)
        keep_polling();
    channel->after_poll = NULL;
    settle();
}

bool fill_request_lane(void)
{
    size_t size = subject.limits.max_message;
    uint64_t last_success = pl_now_ns();
    for (size_t total = 0; total < BOUNDLESS;) {
        if (try_send(RECEIVER, PL_REQUEST_LANE, size, size, false)) {
            total += size;
            last_success = pl_now_ns();
        } else if (pl_now_ns() - last_success > 20 * PL_MS) {
            return true;
        } else {
            keep_polling();
        }
    }
    return false;
}

void overwhelm_a_busy_rank(void)
{
    begin(RULE_delivery, "sending to a rank that does not poll");
    meet(keep_tending);
    if (IS_SENDER && !fill_request_lane())
        broken(RULE_bound, "reserve never refused, so its memory has no bound");
    meet(IS_RECEIVER ? keep_tending : keep_polling);

    begin(RULE_quiet, "messages wait for a poll");
    while (IS_RECEIVER && subject.ops.tend && rings(CALL(tend), pl_now_ns()))
        keep_still();
    meet(IS_RECEIVER ? keep_tending : keep_polling);
    begin(RULE_delivery, "catching up after back-pressure");
    settle();
}

static void keep_flooding(void)
{
    if (!try_send(RECEIVER, PL_REQUEST_LANE, 64, 64, false))
        keep_polling();
}

/* The receiver is slower than the flood, so requests are always waiting. */
static void reply_into_a_flood(void)
{
    begin(RULE_fairness, "a reply competes with an endless flood of requests");
    uint64_t replies = received(SENDER, PL_REPLY_LANE);
    meet(keep_tending);
    if (IS_SENDER) {
        for (int i = 0; i < 100; i++)
            try_send(RECEIVER, PL_REQUEST_LANE, 64, 64, false);
        send_message(RECEIVER, PL_REPLY_LANE, 64, false);
    }
    while (IS_RECEIVER && received(SENDER, PL_REPLY_LANE) == replies) {
        poll_up_to(1);
        keep_still();
    }
    meet(IS_SENDER ? keep_flooding : keep_polling);
    settle();
}

static void stop_polling_after_a_send(void)
{
    begin(RULE_departure, "the sender has stopped polling");
    uint64_t requests = received(SENDER, PL_REQUEST_LANE);
    meet(keep_tending);
    if (IS_SENDER)
        send_message(RECEIVER, PL_REQUEST_LANE, subject.limits.max_message,
                     subject.ops.tend != NULL);
    while (IS_RECEIVER && received(SENDER, PL_REQUEST_LANE) == requests)
        keep_polling();
    meet(keep_tending);
    settle();
}

static void reply_to_sender(void)
{
    try_send(SENDER, PL_REPLY_LANE, 64, 64, false);
}

/* Serves a burst, and then neither polls nor tends. Returns whether the reply came all the same. */
static bool reply_leaves_by_flush(void)
{
    enum { BURST = 4 };
    uint64_t replies = received(RECEIVER, PL_REPLY_LANE);
    meet(keep_tending);
    if (IS_SENDER)
        send_message(RECEIVER, PL_REQUEST_LANE, 64, subject.ops.tend);
    for (int i = 1; IS_SENDER && i < BURST; i++)
        try_send(RECEIVER, PL_REQUEST_LANE, 64, 64, subject.ops.tend && i + 1 < BURST);
    meet(keep_tending);
    if (IS_RECEIVER) {
        channel->after_poll = reply_to_sender;
        while (!poll_up_to(BURST))
            keep_still();
        channel->after_poll = NULL;
    }
    meet(IS_RECEIVER ? keep_still : keep_polling);

    uint64_t until = pl_now_ns() + 100 * PL_MS;
    while (IS_SENDER && received(RECEIVER, PL_REPLY_LANE) == replies && pl_now_ns() < until)
        keep_polling();
    bool came = received(RECEIVER, PL_REPLY_LANE) > replies, *all = pl_malloc(pl_job.size);
    gather(&came, sizeof came, all, IS_RECEIVER ? keep_still : keep_polling);
    came = all[SENDER];
    free(all);
    settle();
    return came;
}

/* The network may lose a reply, which then needs tend. So one success is enough. */
static void stop_polling_after_a_flush(void)
{
    begin(RULE_flush, "a rank has replied and flushed, and does nothing more");
    while (!reply_leaves_by_flush())
        continue;
}

void send_to_a_sleeper(void)
{
    begin(RULE_arm, "the receiver sleeps");
    uint64_t requests = received(SENDER, PL_REQUEST_LANE);
    if (IS_RECEIVER)
        arm_all();
    meet(IS_RECEIVER ? keep_still : keep_polling);
    if (IS_SENDER)
        send_message(RECEIVER, PL_REQUEST_LANE, 1, false);
    while (IS_RECEIVER) {
        sleep_until_rung();
        keep_polling();
        if (received(SENDER, PL_REQUEST_LANE) > requests)
            break;
        arm_all();
    }
    settle();
}

static void wake_a_sleeper(void)
{
    begin(RULE_wake, "the receiver sleeps");
    if (IS_RECEIVER)
        arm_all();
    meet(IS_RECEIVER ? keep_still : keep_polling);
    if (IS_SENDER)
        subject.conduit->wake(RECEIVER);
    if (IS_RECEIVER)
        sleep_until_rung();
    settle();
}

static void pause_a_peer(void)
{
    begin(RULE_pause, "the receiver polls but has paused the sender");
    uint64_t replies = received(SENDER, PL_REPLY_LANE);
    if (IS_RECEIVER)
        CALL(pause, SENDER, true);
    meet(keep_polling);
    if (IS_SENDER) {
        if (!fill_request_lane())
            broken(RULE_pause, "the request lane never filled");
        send_message(RECEIVER, PL_REPLY_LANE, subject.limits.max_message, false);
    }
    while (IS_RECEIVER && received(SENDER, PL_REPLY_LANE) == replies)
        keep_polling();
    meet(keep_polling);

    begin(RULE_pause, "the sender is no longer paused");
    if (IS_RECEIVER)
        CALL(pause, SENDER, false);
    if (IS_SENDER)
        send_message(RECEIVER, PL_REQUEST_LANE, subject.limits.max_message, false);
    settle();
}

static void send_runs(void)
{
    uint32_t due[PL_LANES] = {0};
    begin(RULE_run, "sending runs between messages");
    for (size_t size = 1, i = 0; size < 1 << 20; size += 1 + size / 4, i++) {
        enum pl_lane lane = i % PL_LANES;
        due[lane] += size;
        if (IS_SENDER) {
            send_run(lane, size);
            send_message(RECEIVER, lane, 1 + i, i % 3);
        }
    }
    settle();
    if (IS_RECEIVER && memcmp(run_bytes, due, sizeof due) != 0)
        broken(RULE_run, "not all of their bytes came");
}

void check_messages(void)
{
    stream_one_way();
    send_every_size();
    commit_less();
    flood();
    if (pl_job.size == 1)
        return;
    overwhelm_a_busy_rank();
    reply_into_a_flood();
    stop_polling_after_a_send();
    if (subject.ops.flush)
        stop_polling_after_a_flush();
    if (subject.ops.arm)
        send_to_a_sleeper();
    if (subject.ops.arm && subject.conduit->wake)
        wake_a_sleeper();
    if (subject.ops.pause)
        pause_a_peer();
    if (subject.ops.send_run)
        send_runs();
}
