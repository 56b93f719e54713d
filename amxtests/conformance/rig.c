#include "rig.h"
#include "library.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 32, SERIALS = 256 / PL_LANES / CHANNELS };

struct pl_transport subject;
struct channel channels[CHANNELS];
_Thread_local struct channel *channel;
bool trust_peek;

static _Thread_local bool is_main_thread;
static uint64_t (*sent_to)[PL_LANES]; /* by channel, then by rank */

struct channel *enter_call(const char *name)
{
    /* Relaxed, or these would order the threads' calls and hide races from ThreadSanitizer. */
    atomic_fetch_add_explicit(&channel->calls, 1, memory_order_relaxed);
    atomic_store_explicit(&channel->call, name, memory_order_relaxed);
    channel->tended = false;
    return channel;
}

void leave_call(struct channel **called)
{
    atomic_store_explicit(&(*called)->call, NULL, memory_order_relaxed);
}

void use(unsigned index)
{
    static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
    channel = &channels[index];
    if (channel->handle)
        return;
    pthread_mutex_lock(&opening);
    struct channel *called = enter_call("a channel's open");
    channel->handle = subject.ops.open(index);
    leave_call(&called);
    pthread_mutex_unlock(&opening);
    if (!channel->handle)
        broken(RULE_demand, "channel %u did not open", index);
}

/* Returns whether any of the channels that this thread serves had work. */
static bool serve(bool (*step)(void))
{
    if (!is_main_thread)
        return step();
    struct channel *chosen = channel;
    uint64_t wanted = pl_channels_wanted;
    if (wanted >> pl_channel_limit)
        broken(RULE_demand, "a channel beyond pl_channel_limit was wanted");
    bool worked = false;
    for (unsigned i = 0; i < pl_channel_limit; i++)
        if (!channels[i].taken && (channels[i].handle || wanted >> i & 1)) {
            use(i);
            worked |= step();
        }
    channel = chosen;
    return worked;
}

bool reaches(pl_rank peer)
{
    return !pl_library.network || pl_job.nbrhd.of[peer] != pl_job.nbrhd.of[pl_job.rank];
}

/* A message's first byte holds its lane, its channel and the low bits of its serial number. The
 * rest depends on everything that its receiver should know about it. */
static uint8_t message_byte(pl_rank sender, unsigned lane, uint64_t serial, size_t size, size_t at)
{
    uint64_t label = (serial * CHANNELS + (uint64_t)(channel - channels)) * PL_LANES + lane;
    if (at == 0)
        return (uint8_t)label;
    uint64_t mixed = ((label * 8191 + sender) * 65599 + size) * 1000003 + at;
    return (uint8_t)(mixed * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static void check_alignment(const void *message, const char *call)
{
    if ((uintptr_t)message % PL_FRAME_ALIGN != PL_FRAME_SIZE)
        broken(RULE_alignment, "%s gave the address %p", call, message);
}

void *try_reserve(pl_rank peer, enum pl_lane lane, size_t room)
{
    void *message = CALL(reserve, peer, lane, room);
    if (message) {
        check_alignment(message, "reserve");
        memset(message, 0xee, room);
    }
    return message;
}

void commit(void *room, pl_rank peer, enum pl_lane lane, size_t size, bool more)
{
    uint8_t *message = room;
    for (size_t at = 0; at < size; at++)
        message[at] = message_byte(pl_job.rank, lane, channel->sent[peer][lane], size, at);
    CALL(commit, size, more);
    channel->sent[peer][lane] += size != 0;
}

bool try_send(pl_rank peer, enum pl_lane lane, size_t room, size_t size, bool more)
{
    void *message = try_reserve(peer, lane, room);
    if (message)
        commit(message, peer, lane, size, more);
    return message;
}

void send_message(pl_rank peer, enum pl_lane lane, size_t size, bool more)
{
    while (!try_send(peer, lane, size, size, more))
        keep_polling();
}

uint64_t received(pl_rank peer, enum pl_lane lane)
{
    return channel->received[peer][lane];
}

/* A run's label gives its lane. "Where" counts the lane's messages before it, and its runs' bytes.
 */
#define RUN_LABEL UINT64_C(0x6e75722d6e75722c)

uint32_t run_bytes[PL_LANES];

static uint8_t run_byte(size_t at)
{
    return (uint8_t)(at % 251);
}

void send_run(enum pl_lane lane, size_t size)
{
    uint8_t *data = pl_malloc(size);
    for (size_t done = 0; done < size;) {
        struct pl_run run = {RUN_LABEL + lane,
                             channel->sent[RECEIVER][lane] << 32 | run_bytes[lane],
                             (const char *)data + done, size - done};
        for (size_t at = 0; done == 0 && at < size; at++)
            data[at] = run_byte(run_bytes[lane] + at);
        size_t taken = CALL(send_run, RECEIVER, lane, &run);
        if (taken > run.size)
            broken(RULE_run, "it took %zu of %zu bytes", taken, run.size);
        memset(data + done, 0, taken);
        run_bytes[lane] += taken;
        done += taken;
        if (!taken)
            keep_polling();
    }
    free(data);
}

/* Returns false if it is no piece. */
static bool check_piece(const struct pl_arrival *arrival)
{
    uint64_t head[2];
    if (arrival->size < sizeof head)
        return false;
    memcpy(head, arrival->data, sizeof head);
    uint64_t lane = head[0] - RUN_LABEL;
    if (lane >= PL_LANES)
        return false;
    if (arrival->size == sizeof head || arrival->size > subject.limits.max_message)
        broken(RULE_run, "a piece has %u bytes", arrival->size);
    if (head[1] != (channel->received[arrival->peer][lane] << 32 | run_bytes[lane]))
        broken(RULE_run, "a piece came out of turn, or does not say where it belongs");
    for (size_t at = sizeof head; at < arrival->size; at++)
        if (((const uint8_t *)arrival->data)[at] != run_byte(run_bytes[lane]++))
            broken(RULE_run, "a piece of %u bytes is wrong at byte %zu", arrival->size, at);
    return true;
}

static void check_message(const struct pl_arrival *arrival)
{
    const uint8_t *message = arrival->data;
    pl_rank peer = arrival->peer;
    if (peer >= pl_job.size || !reaches(peer))
        broken(RULE_content, "a message came from rank %u, which sent none", peer);
    check_alignment(message, "poll");
    if (check_piece(arrival))
        return;

    unsigned lane = message[0] % PL_LANES, index = message[0] / PL_LANES % CHANNELS,
             serial = message[0] / PL_LANES / CHANNELS;
    if (&channels[index] != channel)
        broken(pl_channel_limit > 1 ? RULE_channel : RULE_content,
               "a message marked for channel %u came on channel %td", index, channel - channels);
    uint64_t due = channel->received[peer][lane]++;
    if (serial != due % SERIALS)
        broken(RULE_order, "%s %u came from rank %u when %u was due (modulo %d)",
               lane == PL_REPLY_LANE ? "reply" : "request", serial, peer, (unsigned)(due % SERIALS),
               SERIALS);
    for (size_t at = 1; at < arrival->size; at++)
        if (message[at] != message_byte(peer, lane, due, arrival->size, at))
            broken(RULE_content, "a message of %u bytes from rank %u is wrong at byte %zu",
                   arrival->size, peer, at);
}

static void check_ending(const struct pl_arrival *arrival)
{
    struct operation *operation = &channel->operation;
    if (arrival->data != operation || arrival->peer != operation->peer ||
        ++operation->ended > operation->started)
        broken(RULE_cookie, "an arrival of size 0 for rank %u matches no operation", arrival->peer);
}

size_t poll_up_to(size_t max)
{
    struct pl_arrival arrivals[2 * BATCH]; /* with room for a conduit that reports too many */
    if (trust_peek && !subject.ops.peek(channel->handle))
        return 0;
    max = PL_MIN(max, BATCH);
    size_t count = CALL(poll, arrivals, max);
    if (count > max)
        broken(RULE_max, "it reported %zu when asked for %zu", count, max);
    for (size_t i = 0; i < count; i++)
        (arrivals[i].size ? check_message : check_ending)(&arrivals[i]);

    /* Core may write to a message, and sends while it holds it. */
    for (size_t i = 0; i < count; i++)
        if (arrivals[i].size)
            memset(arrivals[i].data, (int)i, arrivals[i].size);
    if (count && channel->after_poll)
        channel->after_poll();
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < arrivals[i].size; at++)
            if (((const uint8_t *)arrivals[i].data)[at] != i)
                broken(RULE_lifetime, "byte %zu of a message from rank %u changed", at,
                       arrivals[i].peer);
    if (count && subject.ops.flush)
        CALL(flush);
    return count;
}

bool rings(struct pl_alarm alarm, uint64_t until)
{
    uint64_t now = pl_now_ns(), end = PL_MIN(alarm.deadline, until);
    struct timespec wait = pl_timespec(end > now ? end - now : 0);
    struct pollfd bell = {.fd = alarm.fd, .events = POLLIN};
    return ppoll(&bell, 1, &wait, NULL) > 0 || alarm.deadline <= until;
}

void keep_still(void)
{
    struct timespec time = pl_timespec(50 * PL_US);
    nanosleep(&time, NULL);
}

static bool poll_batch(void)
{
    return poll_up_to(BATCH);
}

void keep_polling(void)
{
    if (!serve(poll_batch))
        keep_still();
}

static bool tend_if_due(void)
{
    if (!subject.ops.tend || (channel->tended && !rings(channel->alarm, pl_now_ns())))
        return false;
    channel->alarm = CALL(tend);
    channel->tended = true;
    return true;
}

void keep_tending(void)
{
    serve(tend_if_due);
    keep_still();
}

void arm_all(void)
{
    struct channel *chosen = channel;
    for (channel = channels; channel < channels + CHANNELS; channel++)
        if (channel->handle)
            channel->alarm = CALL(arm);
    channel = chosen;
}

static bool any_rings(void)
{
    for (unsigned i = 0; i < CHANNELS; i++)
        if (channels[i].handle ? rings(channels[i].alarm, pl_now_ns())
                               : pl_channels_wanted >> i & 1)
            return true;
    return false;
}

void sleep_until_rung(void)
{
    while (!any_rings())
        keep_still();
    struct channel *chosen = channel;
    for (channel = channels; channel < channels + CHANNELS; channel++)
        if (channel->handle && subject.ops.disarm)
            CALL(disarm);
    channel = chosen;
}

struct gathering {
    const void *mine;
    size_t size;
    void *all;
    atomic_bool done;
};

static void *run_gathering(void *argument)
{
    struct gathering *gathering = argument;
    pl_job_allgather(gathering->mine, gathering->size, gathering->all);
    gathering->done = true;
    return NULL;
}

void gather(const void *mine, size_t size, void *all, void (*meanwhile)(void))
{
    struct gathering gathering = {.mine = mine, .size = size, .all = all};
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_gathering, &gathering);
    if (error)
        pl_fatal("cannot start a thread: %s", strerror(error));
    while (!gathering.done)
        meanwhile();
    pthread_join(thread, NULL);
}

void meet(void (*meanwhile)(void))
{
    gather(NULL, 0, NULL, meanwhile);
}

void settle(void)
{
    size_t rows = (size_t)pl_channel_limit * pl_job.size;
    uint64_t(*all)[PL_LANES] = pl_calloc(rows * pl_job.size, sizeof *all);
    gather(sent_to, rows * sizeof *sent_to, all, keep_polling);
    for (size_t row = 0; row < rows; row++)
        for (int lane = 0; lane < PL_LANES; lane++) {
            size_t index = row / pl_job.size, peer = row % pl_job.size;
            uint64_t due = all[peer * rows + index * pl_job.size + pl_job.rank][lane];
            while (channels[index].received[peer][lane] < due)
                keep_polling();
            if (channels[index].received[peer][lane] > due)
                broken(RULE_order, "more came from rank %zu than it sent", peer);
        }
    free(all);
    meet(keep_polling);
}

static void check_table(void)
{
    const struct pl_conduit *conduit = subject.conduit;
    const struct pl_channel_ops *ops = &subject.ops;
    const struct pl_conduit_limits *limits = &subject.limits;
    if (!(ops->open && ops->reserve && ops->commit && ops->poll))
        broken(RULE_limits, "one of open, reserve, commit and poll is missing");
    if (pl_channel_limit < 1 || pl_channel_limit > (conduit->channels ? CHANNELS : 1))
        broken(RULE_limits, "open has set pl_channel_limit to %u", pl_channel_limit);
    if (limits->max_message < PL_LEAST_MAX_MESSAGE)
        broken(RULE_limits, "max_message is %zu", limits->max_message);
    if (limits->one_sided &&
        !(conduit->register_memory && conduit->deregister_memory && ops->put && ops->get))
        broken(RULE_limits, "one_sided is set without all of its four operations");
    if (limits->paging && !(limits->one_sided && conduit->register_on_demand))
        broken(RULE_limits, "paging is offered without one_sided and register_on_demand");
    if (limits->atomics && !(limits->one_sided && ops->atomic))
        broken(RULE_limits, "atomics are offered without one_sided and atomic");
    if ((limits->atomics_32 | limits->atomics_64) >> PL_ATOMIC_OPS)
        broken(RULE_limits, "a mask of atomics has a bit that names no operation");
    if ((unsigned)limits->ordering > PL_ALL_ORDERED)
        broken(RULE_limits, "ordering is %d", (int)limits->ordering);
}

static void compare_limits(void)
{
    const struct pl_conduit_limits *limits = &subject.limits;
    unsigned mine[] = {limits->one_sided, limits->atomics_32, limits->atomics_64,
                       limits->ordering,  limits->paging,     pl_channel_limit};
    void *all = pl_calloc(pl_job.size, sizeof mine);
    gather(mine, sizeof mine, all, keep_polling);
    if (memcmp(all, mine, sizeof mine) != 0)
        broken(RULE_limits,
               "one_sided, atomics, ordering or pl_channel_limit differs from rank 0's");
    free(all);
}

static void check_printing(void (*print)(int fd), const char *name)
{
    if (!print)
        return;
    FILE *file = tmpfile();
    if (!file)
        pl_fatal("cannot make a temporary file");
    print(fileno(file));
    if (fseek(file, 0, SEEK_END) || ftell(file) == 0)
        broken(RULE_printing, "%s printed nothing", name);
    fclose(file);
}

static void check_link(void)
{
    if (!subject.conduit->link || pl_job.nbrhd.count == 1)
        return;
    struct pl_link_info link = {0};
    subject.conduit->link(&link);
    if (!*link.name || !memchr(link.name, 0, sizeof link.name))
        broken(RULE_link, "the name is empty, or has no end");
    if (link.counted == PL_UNCOUNTED && link.retransmissions)
        broken(RULE_link, "it gives retransmissions, and does not say whose");
}

static void serve_until(bool (*done)(void))
{
    while (!done())
        keep_polling();
}

static void report(int fd)
{
    if (subject.conduit && subject.conduit->report)
        subject.conduit->report(fd);
}

static void start_job(const struct pl_conduit *conduit, int *argc, char ***argv)
{
    static const struct pl_setting *tables[2];
    static struct pl_job_hooks hooks;
    tables[0] = conduit->settings;
    hooks = (struct pl_job_hooks){.conduit_name = pl_library.conduit_name,
                                  .has_network = pl_library.network != NULL,
                                  .obeys_spawnfn = conduit->obeys_spawnfn,
                                  .conduit_settings = tables,
                                  .serve_until = serve_until,
                                  .report = report};
    setenv("GASNET_SUPERNODE_MAXSIZE", "1", 1);
    pl_job_start(argc, argv, &hooks);
    const char *wanted = getenv("AMXTEST_RANKS");
    if (wanted && strtoul(wanted, NULL, 10) != pl_job.size)
        pl_fatal("the job's size is %u, and AMXTEST_RANKS is %s.", pl_job.size, wanted);

    is_main_thread = true;
    pl_channel_limit = conduit->channels ? CHANNELS : 1;
    sent_to = pl_calloc((size_t)CHANNELS * pl_job.size, sizeof *sent_to);
    for (size_t i = 0; i < CHANNELS; i++) {
        channels[i].sent = sent_to + i * pl_job.size;
        channels[i].received = pl_calloc(pl_job.size, sizeof *channels[i].received);
    }
    start_watchdog();
}

void check_conduit(void (*tamper)(void), int *argc, char ***argv)
{
    const struct pl_conduit *conduit =
        pl_library.network ? pl_library.network : pl_library.shared_memory;
    start_job(conduit, argc, argv);
    begin(RULE_printing, "describing the host before open");
    check_printing(conduit->describe, "describe");

    begin(RULE_limits, "opening");
    if (!conduit->open)
        broken(RULE_limits, "open is missing");
    pl_transport_open(&subject, conduit, pl_library.conduit_name);
    if (tamper)
        tamper();
    check_table();
    use(0);
    compare_limits();

    check_messages();
    if (subject.limits.one_sided)
        check_one_sided();
    if (conduit->channels)
        check_channels();
    begin(RULE_printing, "reporting");
    check_printing(subject.conduit->report, "report");
    check_link();
    settle();

    stop_watchdog();
    if (pl_job.rank == 0)
        puts("PASSED");
    fflush(stdout);
    pl_job_exit(0);
}
