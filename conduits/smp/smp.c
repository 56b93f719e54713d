/* Messages between the ranks of a neighbourhood. Each rank reads up to 16 rings a lane, and a
 * sender picks one by its own number: in a small job every ring has a single writer, and in a
 * large one neither memory nor the cost of a poll grows. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "conduit.h"
#include "job/fatal.h"
#include "job/job.h"
#include "job/share.h"
#include "ring.h"
#include "util/clock.h"

enum { MOST_RINGS = 16, DATA_PER_LANE = 1 << 20, MOST_DATA_PER_RING = 256 << 10 };

/* The start of a rank's share of the memory. Its rings follow. */
struct mailbox {
    struct sockaddr_un bell; /* a datagram sent here ends the owner's sleep */
    socklen_t bell_size;
    atomic_bool sleeping;
    atomic_bool paused[]; /* by the sender's index in the neighbourhood */
};

struct outlet {
    struct ring_writer writer;
    struct mailbox *mailbox;
    const atomic_bool *paused;
};

static struct outlet **outlets; /* by job rank: one for each lane */
static struct outlet *in_hand;
static struct mailbox *my_mailbox;
static struct ring_reader readers[MOST_RINGS * PL_LANES];
static struct ring_reader *readers_end, *resume_at;
static uint32_t readers_in_use; /* a bit for each whose messages core may still be reading */
static int bell;

/* A reader that keeps up with a flood takes each line from under its writer, and both then pay a
 * cache miss a message. So while messages come thick and this rank sends none, it looks for new
 * ones only every few microseconds, a pause that is short beside the flood so far. */
enum {
    FLOOD_MESSAGES = 32,
    FLOOD_INTERVAL_NS = 250,
    PAUSE_NS_A_MESSAGE = 4,
    LONGEST_PAUSE_NS = 6000
};
static size_t read_since_send;
static struct {
    uint64_t at;
    size_t read_since_send;
} last_look;

static uint32_t lines_for(unsigned rings)
{
    uint32_t bytes = MOST_DATA_PER_RING;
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
    static const atomic_bool never_paused;
    const struct pl_group *group = &pl_job.nbrhd;
    unsigned rings = PL_MIN(group->size, MOST_RINGS), my_ring = group->index % rings;
    bool shared = my_ring + rings < group->size;
    uint32_t lines = lines_for(rings);
    size_t mailbox_size = pl_round_up(sizeof(struct mailbox) + group->size, PL_NO_SHARING);
    size_t share = mailbox_size + PL_LANES * rings * ring_size(lines);
    char *memory = pl_share(share * group->size, "message queues");

    struct outlet *outlet = pl_calloc((size_t)group->size * PL_LANES, sizeof *outlet);
    outlets = pl_calloc(pl_job.size, sizeof(struct outlet *));
    for (pl_rank index = 0; index < group->size; index++) {
        struct mailbox *mailbox = (struct mailbox *)(memory + index * share);
        outlets[group->members[index]] = outlet;
        for (unsigned lane = 0; lane < PL_LANES; lane++) {
            char *ring =
                (char *)mailbox + mailbox_size + (my_ring * PL_LANES + lane) * ring_size(lines);
            *outlet++ = (struct outlet){
                .writer = ring_writer((struct ring *)ring, lines, pl_job.rank, shared),
                .mailbox = mailbox,
                .paused = lane == PL_REQUEST_LANE ? &mailbox->paused[group->index] : &never_paused,
            };
        }
    }

    my_mailbox = outlets[pl_job.rank]->mailbox;
    readers_end = readers + rings * PL_LANES;
    for (unsigned i = 0; i < rings * PL_LANES; i++) {
        char *ring = (char *)my_mailbox + mailbox_size + i * ring_size(lines);
        readers[i] = ring_reader((struct ring *)ring, lines);
    }
    open_bell();
    limits->max_message = ring_max_message(lines);
}

static PL_COLD void ring_bell(struct mailbox *mailbox)
{
    if (atomic_exchange(&mailbox->sleeping, false))
        sendto(bell, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&mailbox->bell, mailbox->bell_size);
}

/* No fence orders this load after the message's store, as one would cost several times the
 * message. So a rank that is just falling asleep can miss its bell; core's naps are short. */
PL_INLINE void wake_if_asleep(struct mailbox *mailbox)
{
    if (pl_unlikely(atomic_load_explicit(&mailbox->sleeping, memory_order_relaxed)))
        ring_bell(mailbox);
}

static void *smp_reserve(pl_rank peer, enum pl_lane lane, size_t size)
{
    struct outlet *outlet = in_hand = &outlets[peer][lane];
    if (pl_unlikely(atomic_load_explicit(outlet->paused, memory_order_relaxed)))
        return NULL;
    return ring_reserve(&outlet->writer, size);
}

static void smp_commit(size_t size, bool more)
{
    (void)more;
    struct outlet *outlet = in_hand;
    ring_commit(&outlet->writer, size, read_since_send != 0);
    read_since_send = 0;
    wake_if_asleep(outlet->mailbox);
}

static PL_NOINLINE void let_flood_gather(void)
{
    uint64_t now = pl_now_ns(),
             pause = PL_MIN(read_since_send * PAUSE_NS_A_MESSAGE, LONGEST_PAUSE_NS);
    size_t before = last_look.read_since_send < read_since_send ? last_look.read_since_send : 0;
    if (now - last_look.at < (read_since_send - before) * FLOOD_INTERVAL_NS &&
        !pl_job.oversubscribed)
        for (; now - last_look.at < pause; now = pl_now_ns())
            pl_cpu_relax();
    last_look.at = now;
    last_look.read_since_send = read_since_send;
}

PL_INLINE struct ring_reader *first_with_message(struct ring_reader *reader)
{
    while (reader < readers_end && !ring_has_message(reader))
        reader++;
    return reader;
}

/* A full batch ends a sweep over the rings, and the next poll goes on behind that ring. So a flood
 * starves no other. */
static PL_NOINLINE size_t read_rings(struct ring_reader *reader, struct pl_arrival *arrivals,
                                     size_t most)
{
    size_t count = 0;
    for (; reader < readers_end; reader = first_with_message(reader + 1)) {
        readers_in_use |= 1U << (reader - readers);
        count += ring_read(reader, arrivals + count, most - count);
        if (count == most) {
            resume_at = reader + 1;
            break;
        }
    }
    read_since_send += count;
    return count;
}

/* The poll after one that found something. */
static PL_NOINLINE size_t release_and_read(struct pl_arrival *arrivals, size_t most)
{
    for (; readers_in_use; readers_in_use &= readers_in_use - 1)
        ring_release(&readers[__builtin_ctz(readers_in_use)]);
    struct ring_reader *from = resume_at;
    resume_at = NULL;
    size_t count = 0;
    if (from) {
        count = read_rings(first_with_message(from), arrivals, most);
        if (count < most)
            count += read_rings(first_with_message(readers), arrivals + count, most - count);
    }
    if (count)
        return count;
    if (read_since_send > FLOOD_MESSAGES)
        let_flood_gather();
    count = read_rings(first_with_message(readers), arrivals, most);
    return count;
}

static size_t smp_poll(struct pl_arrival *arrivals, size_t most)
{
    if (readers_in_use)
        return release_and_read(arrivals, most);
    struct ring_reader *reader = first_with_message(readers);
    return reader < readers_end ? read_rings(reader, arrivals, most) : 0;
}

static struct pl_alarm smp_arm(void)
{
    atomic_store(&my_mailbox->sleeping, true);
    bool work = first_with_message(readers) < readers_end;
    return (struct pl_alarm){.fd = bell, .deadline = work ? 0 : PL_NEVER};
}

static void smp_disarm(void)
{
    enum { MOST_STALE_RINGS = 8 };
    char byte;
    atomic_store(&my_mailbox->sleeping, false);
    for (int i = 0; i < MOST_STALE_RINGS && recv(bell, &byte, 1, 0) >= 0; i++)
        continue;
}

static void smp_wake(pl_rank peer)
{
    wake_if_asleep(outlets[peer]->mailbox);
}

static void smp_pause(pl_rank peer, bool paused)
{
    size_t index = (size_t)(outlets[peer] - outlets[pl_job.nbrhd.members[0]]) / PL_LANES;
    atomic_store_explicit(&my_mailbox->paused[index], paused, memory_order_relaxed);
}

const struct pl_conduit pl_conduit_smp = {
    .open = smp_open,
    .reserve = smp_reserve,
    .commit = smp_commit,
    .poll = smp_poll,
    .arm = smp_arm,
    .disarm = smp_disarm,
    .wake = smp_wake,
    .pause = smp_pause,
};
