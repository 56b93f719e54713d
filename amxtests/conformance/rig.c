#include "rig.h"
#include "job/fatal.h"
#include "library.h"
#include "util/clock.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE (60 * PL_SECOND)
#define NAP (50 * PL_US)

enum { MOST = 32, SERIALS = 128 };

struct pl_conduit conduit;
struct pl_conduit_limits limits;
struct operation operation;
void (*after_poll)(void);

static const struct pl_conduit *subject;
static uint64_t (*sent_to)[PL_LANES], (*received_from)[PL_LANES];

/* What the watchdog reads. */
static _Atomic enum rule awaited;
static const char *_Atomic scenario = "starting", *_Atomic current_call;
static _Atomic uint64_t deadline = PL_NEVER, calls;

void broken(enum rule rule, const char *format, ...)
{
    static const struct {
        const char *name, *demand;
    } rules[] = {
#define RULE(name, demand) {#name, demand},
#include "rules.def"
#undef RULE
    };
    char detail[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    pl_fatal("the %s conduit breaks the rule \"%s\": %s.\n  While %s, %s.", pl_library.conduit_name,
             rules[rule].name, rules[rule].demand, scenario, detail);
}

static void nap(uint64_t ns)
{
    struct timespec time = pl_timespec(ns);
    nanosleep(&time, NULL);
}

void begin(enum rule rule, const char *name)
{
    deadline = pl_now_ns() + PATIENCE;
    awaited = rule;
    scenario = name;
}

void lose_patience(void)
{
    deadline = 0;
}

static void *watch(void *unused)
{
    (void)unused;
    while (pl_now_ns() < deadline)
        nap(100 * PL_MS);
    uint64_t before = calls;
    nap(500 * PL_MS);
    const char *call = current_call;
    if (call && calls == before)
        broken(RULE_blocking, "%s did not return", call);
    /* A rank that blocks holds up the others, and should be the one to speak. */
    nap(PL_SECOND);
    broken(awaited, "time ran out");
}

static void enter(const char *call)
{
    calls++;
    current_call = call;
}

static void *watched_reserve(pl_rank peer, enum pl_lane lane, size_t size)
{
    enter("reserve");
    void *room = subject->reserve(peer, lane, size);
    current_call = NULL;
    return room;
}

static void watched_commit(size_t size, bool more)
{
    enter("commit");
    subject->commit(size, more);
    current_call = NULL;
}

static size_t watched_poll(struct pl_arrival *arrivals, size_t most)
{
    enter("poll");
    size_t count = subject->poll(arrivals, most);
    current_call = NULL;
    return count;
}

bool reaches(pl_rank peer)
{
    return !pl_library.network || pl_job.nbrhd.of[peer] != pl_job.nbrhd.of[pl_job.rank];
}

/* A message's first byte holds its lane and the low bits of its serial number. The rest depends on
 * everything that its receiver should know about it. */
static uint8_t message_byte(pl_rank sender, unsigned lane, uint64_t serial, size_t size, size_t at)
{
    if (at == 0)
        return (uint8_t)(serial % SERIALS * PL_LANES + lane);
    uint64_t mixed = (((serial * 31 + sender) * 3 + lane) * 65599 + size) * 1000003 + at;
    return (uint8_t)(mixed * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static void check_alignment(const void *message, const char *call)
{
    if ((uintptr_t)message % PL_FRAME_ALIGN != PL_FRAME_SIZE)
        broken(RULE_alignment, "%s gave the address %p", call, message);
}

bool try_send(pl_rank peer, enum pl_lane lane, size_t room, size_t size, bool more)
{
    uint8_t *message = conduit.reserve(peer, lane, room);
    if (!message)
        return false;
    check_alignment(message, "reserve");
    memset(message, 0xee, room);
    for (size_t at = 0; at < size; at++)
        message[at] = message_byte(pl_job.rank, lane, sent_to[peer][lane], size, at);
    conduit.commit(size, more);
    sent_to[peer][lane] += size != 0;
    return true;
}

void send_message(pl_rank peer, enum pl_lane lane, size_t size, bool more)
{
    while (!try_send(peer, lane, size, size, more))
        keep_polling();
}

uint64_t received(pl_rank peer, enum pl_lane lane)
{
    return received_from[peer][lane];
}

static void check_message(const struct pl_arrival *arrival)
{
    const uint8_t *message = arrival->data;
    pl_rank peer = arrival->peer;
    if (peer >= pl_job.size || !reaches(peer))
        broken(RULE_content, "a message came from rank %u, which sent none", peer);
    check_alignment(message, "poll");

    unsigned lane = message[0] % PL_LANES, serial = message[0] / PL_LANES;
    uint64_t due = received_from[peer][lane]++;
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
    if (arrival->data != &operation || arrival->peer != operation.peer ||
        ++operation.ended > operation.started)
        broken(RULE_cookie, "an arrival of size 0 for rank %u matches no operation", arrival->peer);
}

size_t poll_up_to(size_t most)
{
    struct pl_arrival arrivals[2 * MOST]; /* with room for a conduit that reports too many */
    most = PL_MIN(most, MOST);
    size_t count = conduit.poll(arrivals, most);
    if (count > most)
        broken(RULE_most, "it reported %zu when asked for %zu", count, most);
    for (size_t i = 0; i < count; i++)
        (arrivals[i].size ? check_message : check_ending)(&arrivals[i]);

    /* Core may write to a message, and sends while it holds it. */
    for (size_t i = 0; i < count; i++)
        if (arrivals[i].size)
            memset(arrivals[i].data, (int)i, arrivals[i].size);
    if (count && after_poll)
        after_poll();
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < arrivals[i].size; at++)
            if (((const uint8_t *)arrivals[i].data)[at] != i)
                broken(RULE_lifetime, "byte %zu of a message from rank %u changed", at,
                       arrivals[i].peer);
    if (count && conduit.flush)
        conduit.flush();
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
    nap(NAP);
}

void keep_polling(void)
{
    if (!poll_up_to(MOST))
        keep_still();
}

void keep_tending(void)
{
    if (conduit.tend)
        conduit.tend();
    keep_still();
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
    uint64_t(*all)[PL_LANES] = pl_calloc((size_t)pl_job.size * pl_job.size, sizeof *all);
    gather(sent_to, pl_job.size * sizeof *sent_to, all, keep_polling);
    for (pl_rank peer = 0; peer < pl_job.size; peer++)
        for (int lane = 0; lane < PL_LANES; lane++) {
            uint64_t due = all[peer * pl_job.size + pl_job.rank][lane];
            while (received_from[peer][lane] < due)
                keep_polling();
            if (received_from[peer][lane] > due)
                broken(RULE_order, "more came from rank %u than it sent", peer);
        }
    free(all);
    meet(keep_polling);
}

static void check_limits(void)
{
    begin(RULE_limits, "comparing limits");
    if (limits.max_message < PL_LEAST_MAX_MESSAGE)
        broken(RULE_limits, "max_message is %zu", limits.max_message);
    if (limits.one_sided && !(conduit.expose && conduit.conceal && conduit.put && conduit.get))
        broken(RULE_limits, "one_sided is set without all of expose, conceal, put and get");
    if (limits.atomics && !(limits.one_sided && conduit.atomic))
        broken(RULE_limits, "atomics is set without one_sided and atomic");

    uint8_t mine = (uint8_t)(2 * limits.one_sided + limits.atomics), *all = pl_malloc(pl_job.size);
    gather(&mine, sizeof mine, all, keep_polling);
    if (all[0] != mine)
        broken(RULE_limits, "one_sided or atomics differs from rank 0's");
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

static void serve_until(bool (*done)(void))
{
    while (!done())
        keep_polling();
}

static void report(int fd)
{
    if (conduit.report)
        conduit.report(fd);
}

const struct pl_conduit *linked_conduit(void)
{
    return pl_library.network ? pl_library.network : pl_library.shared_memory;
}

void check_conduit(const struct pl_conduit *chosen, int *argc, char ***argv)
{
    static const struct pl_setting *tables[3];
    static struct pl_job_hooks hooks;
    subject = chosen;
    if (!(subject->open && subject->reserve && subject->commit && subject->poll))
        broken(RULE_limits, "one of open, reserve, commit and poll is missing");
    conduit = *subject;
    conduit.reserve = watched_reserve;
    conduit.commit = watched_commit;
    conduit.poll = watched_poll;

    tables[0] = conduit.settings;
    hooks = (struct pl_job_hooks){.conduit_name = pl_library.conduit_name,
                                  .has_network = pl_library.network != NULL,
                                  .conduit_settings = tables,
                                  .serve_until = serve_until,
                                  .report = report};
    setenv("GASNET_SUPERNODE_MAXSIZE", "1", 1);
    pl_job_start(argc, argv, &hooks);
    sent_to = pl_calloc(pl_job.size, sizeof *sent_to);
    received_from = pl_calloc(pl_job.size, sizeof *received_from);
    pl_job_start_thread(watch, NULL);

    begin(RULE_printing, "describing the host before open");
    check_printing(conduit.describe, "describe");
    begin(RULE_limits, "opening");
    conduit.open(&limits);
    check_limits();
    check_messages();
    if (limits.one_sided)
        check_one_sided();
    begin(RULE_printing, "reporting");
    check_printing(conduit.report, "report");
    settle();

    deadline = PL_NEVER;
    if (pl_job.rank == 0)
        puts("PASSED");
    fflush(stdout);
    pl_job_exit(0);
}
