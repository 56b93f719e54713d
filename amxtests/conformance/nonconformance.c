/* Tests the conformance test: gives the late conduit one fault, which must be named. Without an
 * argument, lists the faults and the messages that they should cause. */
#include "rig.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct fault {
    const char *name;
    enum rule rule;
    struct pl_channel_ops ops;
    void (*tamper)(void);
    const char *scenario; /* words from the only one in which it strikes */
} * fault;

static struct pl_channel_ops sound;
static struct pl_conduit conduit;

static bool strikes(void)
{
    return strstr(current_scenario(), fault->scenario);
}

/* The same, for a fault that will hang the job. */
static bool hangs(void)
{
    if (!strikes())
        return false;
    lose_patience();
    return true;
}

static bool twentieth_call(void)
{
    static unsigned calls;
    return ++calls == 20;
}

static const struct pl_alarm silence = {.fd = -1, .deadline = PL_NEVER};

/* The table and the limits. */

static void carry_too_little(void)
{
    subject.limits.max_message = PL_LEAST_MAX_MESSAGE - 1;
}

static void vary_the_masks(void)
{
    subject.limits.atomics_32 >>= pl_job.rank;
}

static void vary_the_channels(void)
{
    pl_channel_limit -= pl_job.rank;
}

static void claim_order(void)
{
    subject.limits.ordering = PL_PUTS_ORDERED;
}

static void print_nothing(int fd)
{
    (void)fd;
}

static void report_nothing(void)
{
    conduit.report = print_nothing;
}

static void link_without_name(struct pl_link_info *link)
{
    link->mtu = 1500;
}

static void name_no_link(void)
{
    conduit.link = link_without_name;
}

static void link_without_counter(struct pl_link_info *link)
{
    *link = (struct pl_link_info){.name = "late", .retransmissions = 1};
}

static void name_no_counter(void)
{
    conduit.link = link_without_counter;
}

static void wake_idly(pl_rank peer)
{
    (void)peer;
    lose_patience();
}

static void wake_nobody(void)
{
    conduit.wake = wake_idly;
}

/* Messages. */

static uint8_t *last_room, *last_arrival;
static unsigned spent;

static void *reserve_noting(struct pl_channel *on, pl_rank peer, enum pl_lane lane, size_t size)
{
    return last_room = sound.reserve(on, peer, lane, size);
}

static void *reserve_misaligned(struct pl_channel *on, pl_rank peer, enum pl_lane lane, size_t size)
{
    uint8_t *room = sound.reserve(on, peer, lane, size);
    return room ? room + 4 : NULL;
}

static void *reserve_no_reply(struct pl_channel *on, pl_rank peer, enum pl_lane lane, size_t size)
{
    return lane == PL_REPLY_LANE && hangs() ? NULL : sound.reserve(on, peer, lane, size);
}

static void *reserve_endlessly(struct pl_channel *on, pl_rank peer, enum pl_lane lane, size_t size)
{
    static _Alignas(PL_FRAME_ALIGN) uint8_t void_room[1 << 16];
    return strikes() ? void_room + PL_FRAME_SIZE : sound.reserve(on, peer, lane, size);
}

static void commit_to_the_void(struct pl_channel *on, size_t size, bool more)
{
    if (!strikes())
        sound.commit(on, size, more);
}

static void *reserve_until_spent(struct pl_channel *on, pl_rank peer, enum pl_lane lane,
                                 size_t size)
{
    return spent >= 100 && hangs() ? NULL : sound.reserve(on, peer, lane, size);
}

static void commit_spending(struct pl_channel *on, size_t size, bool more)
{
    spent += size != 0;
    sound.commit(on, size, more);
}

static void commit_leaking(struct pl_channel *on, size_t size, bool more)
{
    spent += size == 0;
    sound.commit(on, size, more);
}

static size_t poll_refunding(struct pl_channel *on, struct pl_arrival *arrivals, size_t max)
{
    size_t count = sound.poll(on, arrivals, max);
    spent = count ? 0 : spent;
    return count;
}

static void commit_losing(struct pl_channel *on, size_t size, bool more)
{
    sound.commit(on, size && twentieth_call() ? 0 : size, more);
}

static void commit_corrupting(struct pl_channel *on, size_t size, bool more)
{
    if (size > 1 && twentieth_call())
        last_room[size - 1] ^= 1;
    sound.commit(on, size, more);
}

static void commit_blocking(struct pl_channel *on, size_t size, bool more)
{
    if (twentieth_call())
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
    return sound.tend(on);
}

static size_t poll_overflowing(struct pl_channel *on, struct pl_arrival *arrivals, size_t max)
{
    return sound.poll(on, arrivals, max) ? max + 1 : 0;
}

static struct pl_alarm tend_idly(struct pl_channel *on)
{
    return hangs() ? silence : sound.tend(on);
}

static struct pl_alarm tend_ringing(struct pl_channel *on)
{
    struct pl_alarm alarm = sound.tend(on);
    return hangs() ? (struct pl_alarm){.fd = -1} : alarm;
}

static void flush_idly(struct pl_channel *on)
{
    if (!hangs())
        sound.flush(on);
}

static struct pl_alarm arm_silently(struct pl_channel *on)
{
    return hangs() ? silence : sound.arm(on);
}

static void pause_for_good(struct pl_channel *on, pl_rank peer, bool paused)
{
    sound.pause(on, peer, paused || hangs());
}

/* Puts, gets and atomics. */

static size_t put_without_cookie(struct pl_channel *on, const struct pl_transfer *transfer)
{
    struct pl_transfer changed = *transfer;
    changed.cookie = NULL;
    return sound.put(on, &changed);
}

static size_t put_without_copy(struct pl_channel *on, const struct pl_transfer *transfer)
{
    struct pl_transfer changed = *transfer;
    changed.copy = false;
    return sound.put(on, &changed);
}

static size_t put_from_the_base(struct pl_channel *on, const struct pl_transfer *transfer)
{
    struct pl_transfer changed = *transfer;
    changed.local = (uint8_t *)changed.local - changed.local_offset;
    changed.local_offset = 0;
    return sound.put(on, &changed);
}

/* As a pinned region does once its memory has been unmapped. */
static bool register_other_pages(void *base, size_t size, struct pl_region *region)
{
    static uint8_t pages[1 << 20];
    return conduit.register_memory(size <= sizeof pages ? pages : base, size, region);
}

static void keep_old_pages(void)
{
    conduit.register_on_demand = register_other_pages;
}

static bool (*register_device_soundly)(const struct pl_device_memory *, struct pl_region *, char *,
                                       size_t);

static bool register_from_the_page(const struct pl_device_memory *memory, struct pl_region *region,
                                   char *why, size_t why_size)
{
    struct pl_device_memory changed = *memory;
    changed.dmabuf_offset -= changed.dmabuf_offset % 4096;
    return register_device_soundly(&changed, region, why, why_size);
}

static void round_the_dmabuf_offset(void)
{
    register_device_soundly = conduit.register_device_memory;
    conduit.register_device_memory = register_from_the_page;
}

static bool refuse_silently(const struct pl_device_memory *memory, struct pl_region *region,
                            char *why, size_t why_size)
{
    (void)memory, (void)region;
    memset(why, 0, why_size);
    return false;
}

static void give_no_reason(void)
{
    conduit.register_device_memory = refuse_silently;
}

static size_t get_too_little(struct pl_channel *on, const struct pl_transfer *transfer)
{
    struct pl_transfer changed = *transfer;
    changed.size -= changed.size > 1;
    size_t taken = sound.get(on, &changed);
    return taken == changed.size ? transfer->size : taken;
}

/* Reports each put's end as soon as it is asked, and sends nothing meanwhile. */
static size_t poll_ending_early(struct pl_channel *on, struct pl_arrival *arrivals, size_t max)
{
    struct operation *operation = &channel->operation;
    if (operation->ended < operation->started) {
        arrivals[0] = (struct pl_arrival){.data = operation, .peer = operation->peer};
        return 1;
    }
    size_t count = sound.poll(on, arrivals, max), kept = 0;
    for (size_t i = 0; i < count; i++)
        if (arrivals[i].size)
            arrivals[kept++] = arrivals[i];
    return kept;
}

static void flush_later(struct pl_channel *on)
{
    if (!strikes())
        sound.flush(on);
}

static bool atomic_or_for_xor(struct pl_channel *on, const struct pl_atomic *atomic)
{
    struct pl_atomic changed = *atomic;
    if (changed.op == PL_FETCH_XOR && changed.size == 8)
        changed.op = PL_FETCH_OR;
    return sound.atomic(on, &changed);
}

static bool atomic_fetching_wide(struct pl_channel *on, const struct pl_atomic *atomic)
{
    if (atomic->fetched)
        *atomic->fetched = 0;
    return sound.atomic(on, atomic);
}

static bool atomic_losing(struct pl_channel *on, const struct pl_atomic *atomic)
{
    struct pl_atomic changed = *atomic;
    if (strikes() && pl_job.rank == 1 && changed.op == PL_FETCH_ADD)
        changed.operand = 0;
    return sound.atomic(on, &changed);
}

/* Channels. */

static struct pl_channel *open_the_same(unsigned index)
{
    return index ? channels[0].handle : sound.open(index);
}

static void forget_wishes(void)
{
    if (hangs())
        pl_channels_wanted = 0;
}

static void want_nothing(void)
{
    pl_on_channel_wanted = forget_wishes;
}

static atomic_bool room_is_out;

static void *reserve_alone(struct pl_channel *on, pl_rank peer, enum pl_lane lane, size_t size)
{
    if (room_is_out && hangs())
        return NULL;
    void *room = sound.reserve(on, peer, lane, size);
    room_is_out = room;
    return room;
}

static void commit_alone(struct pl_channel *on, size_t size, bool more)
{
    room_is_out = false;
    sound.commit(on, size, more);
}

static void commit_for_one_thread(struct pl_channel *on, size_t size, bool more)
{
    static _Thread_local bool has_committed;
    static atomic_uint threads;
    bool is_newcomer = !has_committed && threads++;
    has_committed = true;
    sound.commit(on, is_newcomer ? 0 : size, more);
}

/* Says that it took one byte more than it did. */
static size_t send_run_short(struct pl_channel *on, pl_rank peer, enum pl_lane lane,
                             const struct pl_run *run)
{
    const uint64_t head[] = {run->label, run->where};
    char *room = sound.reserve(on, peer, lane, sizeof head + 1);
    if (!room)
        return 0;
    memcpy(room, head, sizeof head);
    room[sizeof head] = *run->data;
    sound.commit(on, sizeof head + 1, true);
    return PL_MIN(run->size, 2);
}

static bool peek_blindly(struct pl_channel *on)
{
    return !(IS_SENDER && hangs()) && sound.peek(on);
}

#define FAULT(rule, variety, ...)               \
    {                                           \
#rule variety, RULE_##rule, __VA_ARGS__ \
    }

static const struct fault faults[] = {
    FAULT(limits, "-size", .tamper = carry_too_little),
    FAULT(limits, "-masks", .tamper = vary_the_masks),
    FAULT(limits, "-channels", .tamper = vary_the_channels),
    FAULT(blocking, "", .ops.commit = commit_blocking),
    FAULT(printing, "", .tamper = report_nothing),
    FAULT(link, "-name", .tamper = name_no_link),
    FAULT(link, "-count", .tamper = name_no_counter),

    FAULT(alignment, "", .ops.reserve = reserve_misaligned),
    FAULT(order, "", .ops.commit = commit_losing),
    FAULT(content, "", .ops = {.reserve = reserve_noting, .commit = commit_corrupting}),
    FAULT(delivery, "", .ops.reserve = reserve_no_reply, .scenario = "sending sizes"),
    FAULT(bound, "", .ops = {.reserve = reserve_endlessly, .commit = commit_to_the_void},
          .scenario = "does not poll"),
    FAULT(credits, "-leak", .ops = {.reserve = reserve_until_spent, .commit = commit_leaking},
          .scenario = ""),
    FAULT(
        credits, "-ride", .scenario = "",
        .ops = {.reserve = reserve_until_spent, .commit = commit_spending, .poll = poll_refunding}),
    FAULT(max, "", .ops.poll = poll_overflowing),
    FAULT(lifetime, "", .ops = {.poll = poll_noting, .tend = tend_recycling}),
    FAULT(fairness, "", .ops.reserve = reserve_no_reply, .scenario = "endless flood"),
    FAULT(departure, "", .ops.tend = tend_idly, .scenario = "stopped polling"),
    FAULT(flush, "", .ops.flush = flush_idly, .scenario = "flushed"),
    FAULT(quiet, "", .ops.tend = tend_ringing, .scenario = "wait for a poll"),
    FAULT(arm, "", .ops.arm = arm_silently, .scenario = "sleeps"),
    FAULT(wake, "", .tamper = wake_nobody),
    FAULT(pause, "", .ops.pause = pause_for_good, .scenario = "no longer paused"),
    FAULT(run, "", .ops.send_run = send_run_short),

    FAULT(cookie, "", .ops.put = put_without_cookie),
    FAULT(transfer, "", .ops.get = get_too_little),
    FAULT(completion, "", .ops = {.poll = poll_ending_early, .flush = flush_later},
          .scenario = "end of a put"),
    FAULT(copy, "", .ops.put = put_without_copy),
    FAULT(offsets, "", .ops.put = put_from_the_base),
    FAULT(unaided, "", .ops.tend = tend_idly, .scenario = "only tends"),
    FAULT(paging, "", .tamper = keep_old_pages),
    FAULT(device, "-offset", .tamper = round_the_dmabuf_offset),
    FAULT(device, "-reason", .tamper = give_no_reason),
    FAULT(ordering, "", .tamper = claim_order),
    FAULT(arithmetic, "-result", .ops.atomic = atomic_or_for_xor),
    FAULT(arithmetic, "-width", .ops.atomic = atomic_fetching_wide),
    FAULT(atomicity, "", .ops.atomic = atomic_losing, .scenario = "one word"),

    FAULT(channel, "", .ops.open = open_the_same),
    FAULT(demand, "-poller", .tamper = want_nothing, .scenario = "has not opened"),
    FAULT(demand, "-sleeper", .tamper = want_nothing, .scenario = "sleeps"),
    FAULT(demand, "-tender", .tamper = want_nothing, .scenario = "only tends"),
    FAULT(independence, "", .ops = {.reserve = reserve_alone, .commit = commit_alone},
          .scenario = "stalled"),
    FAULT(threads, "", .ops.commit = commit_for_one_thread),
    FAULT(peek, "", .ops.peek = peek_blindly, .scenario = ""),
};

static void tamper(void)
{
    sound = subject.ops;
    conduit = *subject.conduit;
    subject.conduit = &conduit;
#define REPLACE(name) subject.ops.name = fault->ops.name ? fault->ops.name : sound.name
    REPLACE(open), REPLACE(reserve), REPLACE(commit), REPLACE(poll), REPLACE(flush), REPLACE(tend);
    REPLACE(arm), REPLACE(pause), REPLACE(put), REPLACE(get), REPLACE(atomic), REPLACE(peek);
    REPLACE(send_run);
    if (fault->tamper)
        fault->tamper();
}

/* Fails if some rule has no fault to show it. */
static int list_faults(void)
{
    for (enum rule rule = 0; rule < NO_RULE; rule++) {
        bool shown = false;
        for (fault = faults; fault < faults + PL_COUNT(faults); fault++)
            if (fault->rule == rule)
                shown = printf("%s breaks the rule \"%s\"\n", fault->name, rule_name(rule)) > 0;
        if (!shown) {
            fprintf(stderr, "No fault breaks the rule \"%s\". Add one.\n", rule_name(rule));
            return 1;
        }
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 1)
        return list_faults();
    for (fault = faults; fault < faults + PL_COUNT(faults); fault++)
        if (strcmp(argv[1], fault->name) == 0)
            check_conduit(tamper, &argc, &argv);
    fprintf(stderr, "There is no fault \"%s\". Without an argument, they are listed.\n", argv[1]);
    return 1;
}
