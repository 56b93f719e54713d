/* Messages between the ranks of a neighbourhood. Each channel of a rank reads up to 16 rings a
 * lane, and a sender picks one by its own number: in a small job every ring has a single writer,
 * and in a large one neither memory nor the cost of a poll grows. The rings of all channels are
 * mapped from the start, and cost memory only once they are used. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "conduit.h"
#include "ring.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* a kernel before 5.14 refuses it, which costs only speed */
#endif

enum { MAX_RINGS = 16, DATA_PER_LANE = 1 << 20, MAX_DATA_PER_RING = 256 << 10 };

/* The start of a rank's share of the memory. The rings of each channel follow. */
struct mailbox {
    struct sockaddr_un bell; /* a datagram sent here ends the owner's sleep */
    socklen_t bell_size;
    _Atomic uint64_t channels_begun; /* by senders, since the owner last looked */
    atomic_bool wants_bell;
    atomic_bool paused[]; /* by channel, then by the sender's index in the neighbourhood */
};

/* The way to one peer's lane. */
struct outlet {
    _Alignas(PL_CACHE_LINE) struct ring_writer writer;
    struct mailbox *mailbox;
    const atomic_bool *paused; /* &unannounced until the peer has been told of the channel */
    bool populated;
};

/* A reader that keeps up with a flood takes each line from under its writer, and both then pay a
 * cache miss a message. So while messages come thick and the channel sends none, it looks for new
 * ones only every few microseconds, a delay that is short beside the flood so far. */
enum {
    FLOOD_MESSAGES = 32,
    FLOOD_INTERVAL_NS = 250,
    DELAY_NS_A_MESSAGE = 4,
    LONGEST_DELAY_NS = 6000
};

/* The atomics are those that peek reads. */
struct pl_channel {
    struct outlet *outlets; /* by index in the neighbourhood, then by lane */
    struct outlet *in_hand;
    atomic_size_t read_since_send;
    unsigned index;

    /* A bit for each reader whose messages core may still be reading. */
    _Alignas(PL_NO_SHARING) _Atomic uint32_t readers_in_use;
    struct ring_reader *readers_end, *resume_at;
    _Atomic uint64_t next_look;
    uint64_t last_look;
    size_t read_at_last_look;
    struct ring_reader readers[MAX_RINGS * PL_LANES];
};

static const atomic_bool never_paused, unannounced = true;

static char *memory;
static size_t mailbox_size, share_size;
static unsigned rings;
static uint32_t lines;
static uint32_t *index_of; /* in the neighbourhood, by job rank */
static struct mailbox *my_mailbox;
static int bell;

static struct mailbox *mailbox_at(uint32_t index)
{
    return (struct mailbox *)(memory + index * share_size);
}

static struct ring *ring_at(struct mailbox *mailbox, unsigned channel, unsigned number)
{
    size_t before = (size_t)channel * rings * PL_LANES + number;
    return (struct ring *)((char *)mailbox + mailbox_size + before * ring_size(lines));
}

static atomic_bool *pause_flag(struct mailbox *mailbox, unsigned channel, uint32_t sender)
{
    return &mailbox->paused[(size_t)channel * pl_job.nbrhd.size + sender];
}

static uint32_t lines_a_ring(void)
{
    uint32_t bytes = MAX_DATA_PER_RING;
    while (bytes * rings > DATA_PER_LANE)
        bytes /= 2;
    return bytes / PL_CACHE_LINE;
}

static void open_bell(void)
{
    /* Binding to no name makes the kernel choose an abstract one, which leaves no file behind. */
    struct sockaddr_un unnamed = {.sun_family = AF_UNIX};
    my_mailbox->bell_size = sizeof my_mailbox->bell;
    bell = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bell < 0 || bind(bell, (struct sockaddr *)&unnamed, sizeof unnamed.sun_family) ||
        getsockname(bell, (struct sockaddr *)&my_mailbox->bell, &my_mailbox->bell_size))
        pl_fatal_once("cannot make a Unix socket: %s. If descriptors ran out, raise `ulimit -n`.",
                      strerror(errno));
}

static void smp_open(struct pl_conduit_limits *limits)
{
    const struct pl_group *group = &pl_job.nbrhd;
    rings = PL_MIN(group->size, MAX_RINGS);
    lines = lines_a_ring();
    mailbox_size =
        pl_round_up(sizeof(struct mailbox) + (size_t)pl_channel_limit * group->size, PL_NO_SHARING);
    share_size = mailbox_size + (size_t)pl_channel_limit * PL_LANES * rings * ring_size(lines);
    memory = pl_share_parts(share_size, "message queues");
    index_of = pl_calloc(pl_job.size, sizeof *index_of);
    for (pl_rank index = 0; index < group->size; index++)
        index_of[group->members[index]] = index;
    my_mailbox = mailbox_at(group->index);
    open_bell();
    limits->max_message = ring_max_message(lines);
    limits->own_messages_may_lag = group->size > rings; /* behind another writer's claim */
}

static const atomic_bool *pause_flag_of(const struct pl_channel *channel, struct mailbox *mailbox,
                                        enum pl_lane lane)
{
    return lane == PL_REQUEST_LANE ? pause_flag(mailbox, channel->index, pl_job.nbrhd.index)
                                   : &never_paused;
}

static struct pl_channel *smp_open_channel(unsigned index)
{
    const struct pl_group *group = &pl_job.nbrhd;
    unsigned my_ring = group->index % rings;
    bool shared = my_ring + rings < group->size;
    struct pl_channel *channel = pl_alloc_unshared(sizeof *channel);
    channel->index = index;
    channel->outlets = pl_alloc_unshared((size_t)group->size * PL_LANES * sizeof(struct outlet));
    for (uint32_t i = 0; i < group->size * PL_LANES; i++) {
        struct mailbox *mailbox = mailbox_at(i / PL_LANES);
        struct ring *ring = ring_at(mailbox, index, my_ring * PL_LANES + i % PL_LANES);
        channel->outlets[i] = (struct outlet){
            .writer = ring_writer(ring, lines, pl_job.rank, shared),
            .mailbox = mailbox,
            .paused = index ? &unannounced : pause_flag_of(channel, mailbox, i % PL_LANES),
        };
    }
    channel->readers_end = channel->readers + rings * PL_LANES;
    for (unsigned i = 0; i < rings * PL_LANES; i++)
        channel->readers[i] = ring_reader(ring_at(my_mailbox, index, i), lines);
    return channel;
}

/* The C library's sendto is a cancellation point. */
static PL_COLD void send_wake_up(struct mailbox *mailbox)
{
    if (atomic_exchange(&mailbox->wants_bell, false))
        syscall(SYS_sendto, bell, "", (size_t)1, MSG_NOSIGNAL, &mailbox->bell, mailbox->bell_size);
}

/* No fence orders this load after the message's store, as one would cost several times the
 * message. smp_arm makes up for that. */
PL_INLINE void wake_if_asleep(struct mailbox *mailbox)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (pl_unlikely(atomic_load_explicit(&mailbox->wants_bell, memory_order_relaxed)))
        send_wake_up(mailbox);
}

/* A ring's pages would come one fault at a time, each as long as dozens of messages. So once a
 * ring has shown that it is in use, they all come together. */
static PL_COLD void *reserve_in_new_ring(struct outlet *outlet, size_t size)
{
    enum { LINES_THAT_SHOW_USE = 32 };
    struct ring_writer *writer = &outlet->writer;
    if (writer->position >= LINES_THAT_SHOW_USE) {
        uintptr_t skew = (uintptr_t)writer->ring % (uintptr_t)sysconf(_SC_PAGESIZE);
        madvise((char *)writer->ring - skew, skew + ring_size(lines), MADV_POPULATE_WRITE);
        outlet->populated = true;
        return ring_reserve(writer, size);
    }
    void *room = ring_reserve(writer, size);
    /* Knowing of less room than there is brings the writer back here. */
    if (room)
        writer->limit = PL_MIN(writer->limit, writer->position + ring_span(size));
    return room;
}

static PL_COLD void *reserve_first(struct pl_channel *channel, enum pl_lane lane, size_t size)
{
    struct outlet *outlet = channel->in_hand;
    outlet->mailbox->channels_begun |= UINT64_C(1) << channel->index;
    outlet->paused = pause_flag_of(channel, outlet->mailbox, lane);
    return *outlet->paused ? NULL : reserve_in_new_ring(outlet, size);
}

static void *smp_reserve(struct pl_channel *channel, pl_rank peer, enum pl_lane lane, size_t size)
{
    struct outlet *outlet = channel->in_hand = &channel->outlets[index_of[peer] * PL_LANES + lane];
    if (pl_unlikely(atomic_load_explicit(outlet->paused, memory_order_relaxed)))
        return outlet->paused == &unannounced ? reserve_first(channel, lane, size) : NULL;
    if (pl_unlikely(!ring_has_line_for(&outlet->writer, size) && !outlet->populated))
        return reserve_in_new_ring(outlet, size);
    return ring_reserve(&outlet->writer, size);
}

PL_INLINE size_t read_since_send(const struct pl_channel *channel)
{
    return atomic_load_explicit(&channel->read_since_send, memory_order_relaxed);
}

static PL_NOINLINE void commit_in_general(struct pl_channel *channel, size_t size)
{
    ring_commit(&channel->in_hand->writer, size, read_since_send(channel) != 0);
    atomic_store_explicit(&channel->read_since_send, 0, memory_order_relaxed);
    wake_if_asleep(channel->in_hand->mailbox);
}

/* The usual case calls nothing, and so saves no registers. */
static void smp_commit(struct pl_channel *channel, size_t size, bool more)
{
    (void)more;
    if (pl_unlikely(channel->in_hand->writer.careful)) {
        commit_in_general(channel, size);
        return;
    }
    struct outlet *outlet = channel->in_hand;
    ring_publish(&outlet->writer, 1, size);
    atomic_store_explicit(&channel->read_since_send, 0, memory_order_relaxed);
    wake_if_asleep(outlet->mailbox);
}

PL_INLINE struct ring_reader *first_with_message(const struct pl_channel *channel,
                                                 struct ring_reader *reader)
{
    struct ring_reader *end = channel->readers_end;
    while (reader < end && !ring_has_message(reader))
        reader++;
    return reader;
}

PL_INLINE bool has_news(struct pl_channel *channel)
{
    return first_with_message(channel, channel->readers) < channel->readers_end ||
           atomic_load_explicit(&my_mailbox->channels_begun, memory_order_relaxed);
}

static PL_NOINLINE bool let_flood_gather(const struct pl_channel *channel)
{
    uint64_t until = atomic_load_explicit(&channel->next_look, memory_order_relaxed);
    while (until && pl_now_ns() < until)
        pl_cpu_relax();
    return true;
}

/* The poll after one that found something has room to give back. */
static bool smp_peek(struct pl_channel *channel)
{
    if (!atomic_load_explicit(&channel->readers_in_use, memory_order_relaxed))
        return has_news(channel);
    return read_since_send(channel) <= FLOOD_MESSAGES || let_flood_gather(channel);
}

static PL_NOINLINE void plan_next_look(struct pl_channel *channel, size_t read, bool caught_up)
{
    uint64_t until = 0;
    if (caught_up && !pl_job.oversubscribed) {
        uint64_t now = pl_now_ns();
        size_t before = channel->read_at_last_look < read ? channel->read_at_last_look : 0;
        if (now - channel->last_look < (read - before) * FLOOD_INTERVAL_NS)
            until = now + PL_MIN(read * DELAY_NS_A_MESSAGE, LONGEST_DELAY_NS);
        channel->last_look = now;
        channel->read_at_last_look = read;
    }
    atomic_store_explicit(&channel->next_look, until, memory_order_relaxed);
}

static PL_COLD void pass_on_channels_begun(void)
{
    for (uint64_t begun = atomic_exchange(&my_mailbox->channels_begun, 0); begun;
         begun &= begun - 1)
        pl_channel_wanted((unsigned)__builtin_ctzll(begun));
}

/* From that reader on, which has a message. A full batch ends the sweep, and the next poll goes on
 * behind that ring. So a flood starves no other. */
static PL_NOINLINE size_t read_rings(struct pl_channel *channel, struct pl_arrival *arrivals,
                                     size_t max, struct ring_reader *reader)
{
    uint32_t in_use = atomic_load_explicit(&channel->readers_in_use, memory_order_relaxed);
    size_t count = 0;
    do {
        in_use |= 1U << (reader - channel->readers);
        count += ring_read(reader++, arrivals + count, max - count);
    } while (count < max && (reader = first_with_message(channel, reader)) < channel->readers_end);
    channel->resume_at = count == max ? reader : NULL;
    atomic_store_explicit(&channel->readers_in_use, in_use, memory_order_relaxed);

    size_t read = read_since_send(channel) + count;
    atomic_store_explicit(&channel->read_since_send, read, memory_order_relaxed);
    if (pl_unlikely(read > FLOOD_MESSAGES))
        plan_next_look(channel, read, count < max);
    return count;
}

/* The poll after one that found something. */
static PL_NOINLINE size_t release_and_read(struct pl_channel *channel, struct pl_arrival *arrivals,
                                           size_t max)
{
    uint32_t in_use = atomic_load_explicit(&channel->readers_in_use, memory_order_relaxed);
    for (; in_use; in_use &= in_use - 1)
        ring_release(&channel->readers[__builtin_ctz(in_use)]);
    atomic_store_explicit(&channel->readers_in_use, 0, memory_order_relaxed);
    if (pl_unlikely(atomic_load_explicit(&my_mailbox->channels_begun, memory_order_relaxed)))
        pass_on_channels_begun();

    struct ring_reader *end = channel->readers_end, *reader = channel->resume_at;
    size_t count = 0;
    channel->resume_at = NULL;
    if (reader && (reader = first_with_message(channel, reader)) < end)
        count = read_rings(channel, arrivals, max, reader);
    if (count < max && (reader = first_with_message(channel, channel->readers)) < end)
        count += read_rings(channel, arrivals + count, max - count, reader);
    return count;
}

static size_t smp_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    if (atomic_load_explicit(&channel->readers_in_use, memory_order_relaxed) ||
        atomic_load_explicit(&my_mailbox->channels_begun, memory_order_relaxed))
        return release_and_read(channel, arrivals, max);
    struct ring_reader *reader = first_with_message(channel, channel->readers);
    return reader < channel->readers_end ? read_rings(channel, arrivals, max, reader) : 0;
}

/* A sender that looked just before the flag was set may still have its store in flight, so the
 * first alarm goes off once that has drained. The flag then stays set until the bell is rung. */
static struct pl_alarm smp_arm(struct pl_channel *channel)
{
    static _Atomic uint64_t drained_at = PL_NEVER;
    uint64_t now = pl_now_ns();
    if (!atomic_exchange(&my_mailbox->wants_bell, true))
        drained_at = now + PL_STORE_DRAIN_TIME;
    /* A sleep may end before that, so the alarm stays until it is sure to go off. */
    uint64_t deadline = drained_at;
    if (deadline <= now)
        drained_at = PL_NEVER;
    return (struct pl_alarm){.fd = bell, .deadline = has_news(channel) ? 0 : deadline};
}

static void smp_disarm(struct pl_channel *channel)
{
    enum { MAX_STALE_DATAGRAMS = 8 };
    (void)channel;
    char byte;
    for (int i = 0; i < MAX_STALE_DATAGRAMS && recv(bell, &byte, 1, 0) >= 0; i++)
        continue;
}

static void smp_wake(pl_rank peer)
{
    wake_if_asleep(mailbox_at(index_of[peer]));
}

static void smp_pause(struct pl_channel *channel, pl_rank peer, bool paused)
{
    atomic_store_explicit(pause_flag(my_mailbox, channel->index, index_of[peer]), paused,
                          memory_order_relaxed);
}

static const struct pl_channel_ops channel_ops = {
    .open = smp_open_channel,
    .reserve = smp_reserve,
    .commit = smp_commit,
    .poll = smp_poll,
    .arm = smp_arm,
    .disarm = smp_disarm,
    .pause = smp_pause,
    .peek = smp_peek,
    .never_cancels = true,
};

const struct pl_conduit pl_conduit_smp = {
    .open = smp_open,
    .wake = smp_wake,
    .channels = &channel_ops,
};
