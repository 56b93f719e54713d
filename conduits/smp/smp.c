/* Messages between the ranks of a neighbourhood. Each channel of a rank reads one ring from itself,
 * and up to 15 a lane from the others, who pick one by their distance: in a small job every ring
 * has a single writer, and in a large one neither memory nor the cost of a poll grows. The rings of
 * all channels are mapped from the start, and cost memory only once they are used. */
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

enum { MAX_RINGS = PL_MAX_TAGS - 1, DATA_PER_CHANNEL = 2 << 20, MAX_DATA_PER_RING = 256 << 10 };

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

struct pl_channel {
    struct outlet *outlets; /* by index in the neighbourhood, then by lane */
    struct outlet *in_hand;
    unsigned index;
    uint32_t readers_in_use; /* a bit for each whose messages core may still be reading */
    unsigned resume_at;
    struct ring_reader readers[MAX_RINGS];

    /* Each reader's first tag, and then the mailbox's channels_begun. */
    _Alignas(PL_NO_SHARING) struct pl_tags tags;
};

static const atomic_bool never_paused, unannounced = true;

static char *memory;
static size_t mailbox_size, share_size;
static unsigned rings;
static uint32_t lines;
static uint32_t *indices; /* in the neighbourhood, by job rank from its first member's on */
static pl_rank first_member;
static struct mailbox *my_mailbox;
static int bell;

static uint32_t index_of(pl_rank neighbour)
{
    return indices[neighbour - first_member];
}

static struct mailbox *mailbox_at(uint32_t index)
{
    return (struct mailbox *)(memory + index * share_size);
}

static struct ring *ring_at(struct mailbox *mailbox, unsigned channel, unsigned number)
{
    size_t before = (size_t)channel * rings + number;
    return (struct ring *)((char *)mailbox + mailbox_size + before * ring_size(lines));
}

static atomic_bool *pause_flag(struct mailbox *mailbox, unsigned channel, uint32_t sender)
{
    return &mailbox->paused[(size_t)channel * pl_job.nbrhd.size + sender];
}

static uint32_t lines_a_ring(void)
{
    uint32_t bytes = MAX_DATA_PER_RING;
    while (bytes * rings > DATA_PER_CHANNEL)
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
    rings = PL_MIN(1 + (group->size - 1) * PL_LANES, MAX_RINGS);
    lines = lines_a_ring();
    mailbox_size =
        pl_round_up(sizeof(struct mailbox) + (size_t)pl_channel_limit * group->size, PL_NO_SHARING);
    share_size = mailbox_size + (size_t)pl_channel_limit * rings * ring_size(lines);
    memory = pl_share_parts(share_size, "message queues");
    first_member = group->members[0];
    indices = pl_calloc(group->members[group->size - 1] - first_member + 1, sizeof *indices);
    for (pl_rank index = 0; index < group->size; index++)
        indices[group->members[index] - first_member] = index;
    my_mailbox = mailbox_at(group->index);
    open_bell();
    limits->max_message = ring_max_message(lines);
}

static const atomic_bool *pause_flag_of(const struct pl_channel *channel, struct mailbox *mailbox,
                                        enum pl_lane lane)
{
    return lane == PL_REQUEST_LANE ? pause_flag(mailbox, channel->index, pl_job.nbrhd.index)
                                   : &never_paused;
}

/* A rank's two lanes to itself share the first ring. */
static struct ring_writer writer_to(uint32_t index, unsigned channel, enum pl_lane lane)
{
    uint32_t size = pl_job.nbrhd.size, distance = (pl_job.nbrhd.index + size - index) % size;
    uint32_t pairs = rings / PL_LANES, pair = distance ? (distance - 1) % pairs : 0;
    struct mailbox *mailbox = mailbox_at(index);
    struct ring_writer writer =
        ring_writer(ring_at(mailbox, channel, distance ? 1 + pair * PL_LANES + lane : 0), lines,
                    pl_job.rank, !distance || 1 + pair + pairs < size);
    writer.cursor.asleep = &mailbox->wants_bell;
    return writer;
}

static void show_first_tag(struct pl_channel *channel, unsigned number)
{
    atomic_store_explicit(&channel->tags.words[number], ring_first_tag(&channel->readers[number]),
                          memory_order_relaxed);
}

static struct pl_channel *smp_open_channel(unsigned index)
{
    size_t outlets = (size_t)pl_job.nbrhd.size * PL_LANES;
    struct pl_channel *channel = pl_alloc_unshared(sizeof *channel);
    channel->index = index;
    channel->outlets = pl_alloc_unshared(outlets * sizeof(struct outlet));
    for (uint32_t i = 0; i < outlets; i++) {
        struct mailbox *mailbox = mailbox_at(i / PL_LANES);
        channel->outlets[i] = (struct outlet){
            .writer = writer_to(i / PL_LANES, index, i % PL_LANES),
            .mailbox = mailbox,
            .paused = index ? &unannounced : pause_flag_of(channel, mailbox, i % PL_LANES),
        };
    }
    for (unsigned i = 0; i < rings; i++) {
        channel->readers[i] = ring_reader(ring_at(my_mailbox, index, i), lines);
        show_first_tag(channel, i);
    }
    for (unsigned i = rings; i < PL_MAX_TAGS; i++)
        channel->tags.words[i] = &my_mailbox->channels_begun;
    channel->tags.end = channel->tags.words + pl_round_up(rings + 1, PL_TAG_GROUP);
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

static struct outlet *outlet_to(const struct pl_channel *channel, pl_rank peer, enum pl_lane lane)
{
    return &channel->outlets[index_of(peer) * PL_LANES + lane];
}

static struct pl_cursor *smp_cursor(struct pl_channel *channel, pl_rank peer, enum pl_lane lane)
{
    return &outlet_to(channel, peer, lane)->writer.cursor;
}

static void *smp_reserve(struct pl_channel *channel, pl_rank peer, enum pl_lane lane, size_t size)
{
    struct outlet *outlet = channel->in_hand = outlet_to(channel, peer, lane);
    if (pl_unlikely(atomic_load_explicit(outlet->paused, memory_order_relaxed)))
        return outlet->paused == &unannounced ? reserve_first(channel, lane, size) : NULL;
    if (pl_unlikely(!outlet->populated))
        return reserve_in_new_ring(outlet, size);
    return ring_reserve(&outlet->writer, size);
}

static void smp_commit(struct pl_channel *channel, size_t size, bool more)
{
    (void)more;
    ring_commit(&channel->in_hand->writer, size);
    wake_if_asleep(channel->in_hand->mailbox);
}

static const struct pl_tags *smp_tags(struct pl_channel *channel)
{
    return &channel->tags;
}

static bool smp_peek(struct pl_channel *channel)
{
    return pl_tags_show_news(&channel->tags);
}

static PL_COLD void pass_on_channels_begun(void)
{
    for (uint64_t begun = atomic_exchange(&my_mailbox->channels_begun, 0); begun;
         begun &= begun - 1)
        pl_channel_wanted((unsigned)__builtin_ctzll(begun));
}

PL_INLINE void release_readers(struct pl_channel *channel)
{
    for (uint32_t in_use = channel->readers_in_use; in_use; in_use &= in_use - 1) {
        unsigned number = (unsigned)__builtin_ctz(in_use);
        ring_release(&channel->readers[number]);
        show_first_tag(channel, number);
    }
    channel->readers_in_use = 0;
}

/* A full batch ends the sweep, and the next goes on behind that ring. So a flood starves no other.
 */
static size_t smp_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    if (channel->readers_in_use)
        release_readers(channel);
    if (pl_unlikely(atomic_load_explicit(&my_mailbox->channels_begun, memory_order_relaxed)))
        pass_on_channels_begun();
    size_t count = 0;
    unsigned number = channel->resume_at;
    do {
        const _Atomic uint64_t *tag =
            atomic_load_explicit(&channel->tags.words[number], memory_order_relaxed);
        if (atomic_load_explicit(tag, memory_order_relaxed)) {
            channel->readers_in_use |= 1U << number;
            count += ring_read(&channel->readers[number], arrivals + count, max - count);
            if (count == max) {
                channel->resume_at = number + 1 < rings ? number + 1 : 0;
                break;
            }
        }
        number = number + 1 < rings ? number + 1 : 0;
    } while (number != channel->resume_at);
    return count;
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
    return (struct pl_alarm){.fd = bell, .deadline = smp_peek(channel) ? 0 : deadline};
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
    wake_if_asleep(mailbox_at(index_of(peer)));
}

static void smp_pause(struct pl_channel *channel, pl_rank peer, bool paused)
{
    atomic_store_explicit(pause_flag(my_mailbox, channel->index, index_of(peer)), paused,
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
    .cursor = smp_cursor,
    .tags = smp_tags,
};

const struct pl_conduit pl_conduit_smp = {
    .open = smp_open,
    .wake = smp_wake,
    .channels = &channel_ops,
};
