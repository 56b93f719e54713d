/* Scenarios for channels and peek. */
#include "rig.h"

#include <pthread.h>
#include <string.h>

/* Each of these is still closed when its scenario starts. They open in no particular order. A
 * conduit that has lowered pl_channel_limit is spared the scenarios that it has no channel for. */
#define FOR_POLLER (pl_channel_limit - 1)
enum { FOR_PEEKER = 2, FOR_SLEEPER = 3, FOR_PUTS = 1, FOR_THREADS = 4 /* and those above */ };

/* Only the sender opens the channel of its own accord. */
static void open_one_side(unsigned index)
{
    channel = &channels[index];
    if (IS_SENDER)
        use(index);
}

static void ask_and_answer(size_t requests)
{
    uint64_t asked = received(SENDER, PL_REQUEST_LANE),
             answered = received(RECEIVER, PL_REPLY_LANE);
    meet(keep_tending);
    for (size_t i = 0; IS_SENDER && i < requests; i++)
        send_message(RECEIVER, PL_REQUEST_LANE, i % 16 ? 100 : subject.limits.max_message, false);
    while (IS_RECEIVER && received(SENDER, PL_REQUEST_LANE) < asked + requests)
        keep_polling();
    if (IS_RECEIVER)
        send_message(SENDER, PL_REPLY_LANE, 100, false);
    while (IS_SENDER && received(RECEIVER, PL_REPLY_LANE) == answered)
        keep_polling();
    meet(keep_polling);
}

static void open_on_demand(void)
{
    begin(RULE_demand, "sending on a channel that the receiver has not opened");
    open_one_side(FOR_POLLER);
    ask_and_answer(20);

    blame(RULE_demand);
    if (subject.ops.arm && FOR_SLEEPER < FOR_POLLER) {
        open_one_side(FOR_SLEEPER);
        send_to_a_sleeper();
    }
    if (subject.limits.one_sided && FOR_PUTS < FOR_POLLER) {
        open_one_side(FOR_PUTS);
        reach_an_idle_rank();
    }
    blame(NO_RULE);
}

static void poll_only_after_peek(void)
{
    blame(RULE_peek);
    trust_peek = true;
    use(0);
    flood();
    begin(RULE_peek, "putting and getting");
    put_and_get_back(100000);
    if (pl_job.size > 1)
        overwhelm_a_busy_rank();
    if (pl_job.size > 1 && FOR_PEEKER < FOR_POLLER) {
        begin(RULE_peek, "sending on a channel that the receiver has not opened");
        open_one_side(FOR_PEEKER);
        ask_and_answer(20);
    }
    meet(keep_polling);
    trust_peek = false;
    blame(NO_RULE);
}

static struct channel *bystander;

static void poll_the_bystander(void)
{
    struct channel *chosen = channel;
    channel = bystander;
    poll_up_to(SIZE_MAX);
    channel = chosen;
}

/* As if a thread were descheduled inside one channel, whose lane is full, between reserve and
 * commit. */
static void stall_one_channel(unsigned stalled, unsigned busy)
{
    begin(RULE_independence, "one channel is full and stalled, and another is in use");
    use(stalled);
    meet(keep_tending);
    if (IS_SENDER)
        fill_request_lane();
    void *room = NULL;
    while (IS_RECEIVER && !(room = try_reserve(SENDER, PL_REPLY_LANE, 100)))
        keep_polling();
    channel->taken = IS_RECEIVER;
    meet(keep_tending);

    use(busy);
    ask_and_answer(200);
    use(stalled);
    if (room)
        commit(room, SENDER, PL_REPLY_LANE, 100, false);
    channel->taken = false;
    settle();
}

static void hold_messages_of_two_channels(void)
{
    begin(RULE_independence, "polling one channel while another's messages are held");
    bystander = &channels[FOR_POLLER];
    channels[0].after_poll = poll_the_bystander;
    for (int i = 0; IS_SENDER && i < 200; i++) {
        use(i % 2 ? FOR_POLLER : 0);
        send_message(RECEIVER, PL_REQUEST_LANE, 200, false);
    }
    settle();
    channels[0].after_poll = NULL;
}

static void keep_channels_apart(void)
{
    blame(RULE_independence);
    use(FOR_POLLER);
    stall_one_channel(FOR_POLLER, 0);
    stall_one_channel(0, FOR_POLLER);
    hold_messages_of_two_channels();
    blame(NO_RULE);
}

static atomic_uint threads_done;
static atomic_bool all_done;

static void *work(void *own)
{
    use((unsigned)((struct channel *)own - channels));
    for (size_t i = 0; i < 600 / pl_job.size + 1; i++) {
        for (pl_rank peer = 0; peer < pl_job.size; peer++)
            if (reaches(peer))
                send_message(peer, i % PL_LANES, 1 + i * 37 % PL_LEAST_MAX_MESSAGE, false);
        if (i % 64 == 0) {
            put_and_get_back(1 + i * 37);
            apply_an_atomic();
        }
    }
    threads_done++;
    while (!all_done)
        keep_polling();
    return NULL;
}

static void keep_peeking(void)
{
    for (unsigned i = 0; subject.ops.peek && i < CHANNELS; i++)
        if (channels[i].handle)
            subject.ops.peek(channels[i].handle);
    keep_polling();
}

/* Afterwards the main thread takes over the channels, with what is still under way. */
static void use_from_threads(void)
{
    begin(RULE_threads, "threads open and use a channel each");
    blame(RULE_threads);
    use(0);
    pthread_t threads[CHANNELS];
    unsigned first = pl_channel_limit > FOR_THREADS ? FOR_THREADS : 1, end = pl_channel_limit;
    for (unsigned i = first; i < end; i++) {
        channels[i].taken = true;
        int error = pthread_create(&threads[i], NULL, work, &channels[i]);
        if (error)
            pl_fatal("cannot start a thread: %s", strerror(error));
    }
    while (threads_done < end - first)
        keep_peeking();
    meet(keep_peeking);
    all_done = true;
    for (unsigned i = first; i < end; i++) {
        pthread_join(threads[i], NULL);
        channels[i].taken = false;
    }
    settle();
    blame(NO_RULE);
}

void check_channels(void)
{
    if (pl_job.size > 1 && pl_channel_limit > 1) {
        open_on_demand();
        keep_channels_apart();
    }
    if (subject.ops.peek)
        poll_only_after_peek();
    use_from_threads();
}
