#include "channel.h"

#include "mailbox.h"

/* A system call costs as much as a hundred small messages, so a message is held back when another
 * is likely to follow. A burst does not wait much longer than this, or than a few times what the
 * last flush took: a burst to many peers would otherwise spend its time on nearly empty packets. */
#define SHORTEST_HOLD (20 * PL_US)
#define LONGEST_HOLD (500 * PL_US)
enum { HOLD_PER_FLUSH_TIME = 4 };

/* A read this soon after the last read or send means that the client spins. */
#define SPINNING (3 * PL_US)

/* After so many reads in vain, a rank has time to spare. After so many in a row that each found a
 * datagram, it may be falling behind. */
enum { IDLE_READS = 3, BUSY_READS = 8 };

/* Channels that share a socket take each other's packets, and cannot wake each other through it. */
#define MAX_SHARED_SLEEP PL_MS

/* After this many polls in a row that each followed a send, the client is taken to be streaming. */
enum { STREAMING = 8 };

/* Where ranks wait for a core, a poll may be the last before a yield. So there it must have
 * followed this many sends. */
enum { CROWDED_STREAM = 128 };

struct input {
    char *lasting; /* buffers that messages are delivered from */
    char *passing; /* one for reads while those are in use */
    uint64_t read_at;
    uint8_t idle_reads, busy_reads; /* in a row, up to those limits */
    uint8_t bursts;                 /* a bit for each recent delivery of several messages */
    bool bulk;                      /* the last datagram was large */
    bool peeked;                    /* the socket's next datagram has been read */
};

/* A spell ends with the first poll after a send. A peer's sent_in is the last spell in which it was
 * sent a message, and its burst_in the last with several. */
struct output {
    uint32_t spell;
    uint64_t flushed_at;
    uint32_t hold;   /* for how long after that messages may be held */
    uint32_t held;   /* messages since then */
    uint32_t streak; /* see STREAMING */
    uint32_t sent;   /* since the last poll */
    bool in_burst;   /* the last message was held, and no poll or flush has followed */
    bool is_reply;   /* the reserved message */
    bool answering;  /* core is dispatching, and calls flush afterwards */
    bool serving;    /* it has several messages to dispatch */
};

/* Other threads read the socket's descriptor and work_at, so those keep away from the rest. */
struct pl_channel { /* NOLINT(*.Padding) */
    struct pl_udp udp;
    struct input input;
    struct output output;
    struct pl_udp_mailbox *mailbox;
    struct pl_udp_liveness liveness;
    uint64_t check_liveness_at;

    _Alignas(PL_NO_SHARING) struct pl_udp_socket socket;
    /* When a poll has work even if nothing arrives. A hint for peek: core's lock orders the rest.
     */
    _Alignas(PL_NO_SHARING) _Atomic uint64_t work_at;
};

/* Constant once a channel is open. */
static struct {
    const struct pl_udp_port *port; /* null if all ranks share memory */
    struct pl_udp_config config;
    uint64_t timeout;
} common;

/* A channel's mailbox exists before it does. A poster looks for the channel after posting, and a
 * channel for mail after it is listed; both are sequentially consistent, so one sees the other. */
static struct pl_channel *_Atomic channels[PL_MAX_CHANNELS];
static struct {
    _Alignas(PL_NO_SHARING) struct pl_udp_mailbox mailbox;
} mailboxes[PL_MAX_CHANNELS];
static atomic_bool socket_is_shared;

static size_t transmit(void *context, struct pl_udp_peer *peer, const struct iovec *packets,
                       size_t count)
{
    struct pl_channel *channel = context;
    return pl_udp_socket_send(&channel->socket, peer, packets, count);
}

static void unanswered(void *context, pl_rank peer, uint64_t waited)
{
    struct pl_channel *channel = context;
    pl_udp_unanswered(&channel->liveness, peer, waited);
}

static uint32_t budget_of(unsigned index)
{
    uint32_t first = common.config.budget;
    return index == 0 ? first : pl_udp_further_budget(first, common.config.channels);
}

static bool forward(void *context, const struct pl_udp_header *packet)
{
    const struct pl_channel *channel = context;
    unsigned index = packet->channel;
    enum pl_udp_posting posting =
        pl_udp_post(&mailboxes[index].mailbox, packet, budget_of(index) + common.config.senders);
    const struct pl_channel *owner = atomic_load(&channels[index]);
    if (!owner)
        pl_channel_wanted(index);
    else if (posting == PL_UDP_POSTED_FIRST && owner->socket.fd != channel->socket.fd)
        pl_udp_socket_wake(&channel->socket, index);
    return posting != PL_UDP_MAILBOX_FULL;
}

void pl_udp_channels_start(const struct pl_udp_port *port, const struct pl_udp_config *config,
                           uint64_t timeout)
{
    common.port = port;
    common.config = *config;
    common.config.transmit = transmit;
    common.config.unanswered = unanswered;
    common.config.forward = forward;
    common.timeout = timeout;
}

static struct pl_channel *udp_open(unsigned index)
{
    struct pl_channel *channel = pl_alloc_unshared(sizeof *channel);
    channel->socket.fd = -1;
    if (!common.port)
        return channel;

    struct pl_udp_config config = common.config;
    config.context = channel;
    config.channel = index;
    config.budget = budget_of(index);
    pl_udp_init(&channel->udp, &config);
    pl_udp_socket_open(&channel->socket, common.port, index);
    if (index > 0 && channel->socket.fd == common.port->fd)
        socket_is_shared = true;
    channel->liveness = (struct pl_udp_liveness){
        .socket = &channel->socket, .udp = &channel->udp, .timeout = common.timeout};
    channel->mailbox = &mailboxes[index].mailbox;

    /* Not zeroed, so that only the pages in use cost memory. */
    char *buffers =
        pl_malloc((PL_UDP_MAX_DATAGRAMS + 1) * PL_UDP_MAX_DATAGRAM_SIZE + PL_NO_SHARING);
    channel->input.passing = (char *)pl_round_up((uintptr_t)buffers, PL_NO_SHARING);
    channel->input.lasting = channel->input.passing + PL_UDP_MAX_DATAGRAM_SIZE;
    channel->output.spell = 2; /* a new peer's are 0 */
    channel->output.hold = SHORTEST_HOLD;
    atomic_store(&channels[index], channel);
    return channel;
}

bool pl_udp_channel_state(unsigned index, const struct pl_udp **udp,
                          const struct pl_udp_socket **sock)
{
    const struct pl_channel *channel = atomic_load(&channels[index]);
    if (channel) {
        *udp = &channel->udp;
        *sock = &channel->socket;
    }
    return channel != NULL;
}

static void set_work_at(struct pl_channel *channel, uint64_t when)
{
    if (atomic_load_explicit(&channel->work_at, memory_order_relaxed) != when)
        atomic_store_explicit(&channel->work_at, when, memory_order_relaxed);
}

static uint64_t next_timer(const struct pl_channel *channel)
{
    return PL_MIN(channel->udp.deadline, channel->check_liveness_at);
}

/* The polls that follow a send count as work: they show that the client waits, and is not
 * streaming, so that its next message leaves at once. */
PL_INLINE void publish_work(struct pl_channel *channel)
{
    bool now = channel->udp.ready.first || channel->udp.due || channel->output.sent ||
               channel->output.streak;
    set_work_at(channel, now ? 0 : next_timer(channel));
}

static void flush(struct pl_channel *channel, uint64_t now)
{
    channel->output.held = 0;
    channel->output.in_burst = false;
    if (!channel->udp.due)
        return;
    pl_udp_flush(&channel->udp, now);
    channel->output.flushed_at = pl_now_ns();
    uint64_t hold = HOLD_PER_FLUSH_TIME * (channel->output.flushed_at - now);
    channel->output.hold = PL_MIN(PL_MAX(hold, SHORTEST_HOLD), LONGEST_HOLD);
}

/* A client that polls between its sends gets its messages packed all the same. */
static bool holds_over_polls(const struct output *output, uint64_t now)
{
    return output->streak == STREAMING && now - output->flushed_at <= output->hold;
}

/* Comes before the socket, whose packets are usually newer. */
PL_INLINE void read_mail(struct pl_channel *channel, uint64_t now)
{
    if (pl_unlikely(pl_udp_has_mail(channel->mailbox)))
        pl_udp_read_mail(channel->mailbox, &channel->udp, now);
}

PL_INLINE void skip_peeked(struct pl_channel *channel)
{
    /* Another channel may have taken it. If not, the protocol drops it as a duplicate. */
    if (channel->input.peeked && !socket_is_shared)
        pl_udp_socket_skip(&channel->socket);
    channel->input.peeked = false;
}

/* One datagram is quickest alone, since a read of several ends with an attempt in vain. A large one
 * is best dispatched while it is in the cache. */
PL_INLINE bool expects_several(const struct pl_channel *channel, uint64_t now)
{
    const struct input *input = &channel->input;
    if (input->bulk && input->idle_reads == 0)
        return false;
    return now - PL_MAX(input->read_at, channel->output.flushed_at) >= SPINNING ||
           (input->bursts && input->idle_reads == 0) || input->busy_reads == BUSY_READS;
}

/* Reads into the lasting buffers, which must be out of use. A rank with time to spare only peeks:
 * the kernel then takes the datagram off its queue after the answer has left, and not before. */
PL_INLINE void read_in_place(struct pl_channel *channel, uint64_t now)
{
    struct input *input = &channel->input;
    size_t count, sizes[PL_UDP_MAX_DATAGRAMS];
    read_mail(channel, now);
    skip_peeked(channel);
    if (expects_several(channel, now)) {
        count = pl_udp_socket_read_many(&channel->socket, input->lasting, sizes);
        input->busy_reads = 0;
    } else {
        bool peeks = input->idle_reads == IDLE_READS && !input->bulk && !socket_is_shared;
        count = pl_udp_socket_read(&channel->socket, input->lasting, sizes, peeks ? MSG_PEEK : 0);
        input->peeked = peeks && count;
        input->busy_reads = count ? PL_MIN(input->busy_reads + 1, BUSY_READS) : 0;
    }
    input->read_at = now;
    if (count == 0) {
        input->idle_reads += input->idle_reads < IDLE_READS;
        return;
    }
    input->idle_reads = 0;
    input->bulk = sizes[count - 1] > PL_UDP_MAX_DATAGRAM_SIZE / 2;
    for (size_t i = 0; i < count; i++)
        pl_udp_input(&channel->udp, input->lasting + i * PL_UDP_MAX_DATAGRAM_SIZE, sizes[i], true,
                     now);
}

/* Reads acknowledgements while messages are in use. Messages that come with them are copied. */
static bool read_one_in_passing(struct pl_channel *channel, uint64_t now)
{
    size_t size;
    read_mail(channel, now);
    skip_peeked(channel);
    bool found = pl_udp_socket_read(&channel->socket, channel->input.passing, &size, 0);
    if (found)
        pl_udp_input(&channel->udp, channel->input.passing, size, false, now);
    return found;
}

static void read_in_passing(struct pl_channel *channel, uint64_t now)
{
    enum { MAX_READS = 256 };
    for (int i = 0; i < MAX_READS && read_one_in_passing(channel, now); i++)
        continue;
    channel->input.read_at = now;
}

PL_INLINE void run_timers(struct pl_channel *channel, uint64_t now)
{
    if (now >= channel->udp.deadline)
        pl_udp_expire(&channel->udp, now);
    if (pl_unlikely(now >= channel->check_liveness_at)) {
        channel->check_liveness_at = now + channel->udp.config.max_probe_interval;
        pl_udp_check_liveness(&channel->liveness);
    }
}

/* A sender that streams may not poll for long. It reads acknowledgements all the same, so that its
 * buffers come back while they are in the cache. */
static PL_NOINLINE void send_batches(struct pl_channel *channel, struct pl_udp_peer *peer)
{
    struct pl_udp *udp = &channel->udp;
    uint64_t now = pl_now_ns();
    if (peer->out.flying >= PL_UDP_MAX_UNASKED + udp->batch)
        read_one_in_passing(channel, now);
    uint32_t sent = peer->out.sent;
    pl_udp_send_batches(udp, peer, now);
    /* What is held now is new, so it may wait for the next batch to fill. */
    if (peer->out.sent != sent && udp->due == peer && !peer->next_due && !peer->urgent)
        channel->output.flushed_at = pl_now_ns();
}

static void *udp_reserve(struct pl_channel *channel, pl_rank peer, enum pl_lane lane, size_t size)
{
    channel->output.is_reply = lane == PL_REPLY_LANE;
    return pl_udp_reserve(&channel->udp, peer, lane, size);
}

/* A slow sender's messages are each alone. A fast one seldom pays for the clock. */
PL_INLINE bool checks_clock(uint32_t held)
{
    return (held & (held - 1)) == 0;
}

static PL_NOINLINE void commit_in_general(struct pl_channel *channel, size_t size, bool more)
{
    struct pl_udp *udp = &channel->udp;
    struct output *output = &channel->output;
    if (size == 0)
        return;
    output->in_burst = false;
    enum pl_udp_commitment commitment = pl_udp_commit(udp, size);
    if (commitment != PL_UDP_JOINED_PACKET) {
        set_work_at(channel, 0);
        if (pl_unlikely(commitment == PL_UDP_FILLED_BATCH))
            send_batches(channel, udp->cursor.peer);
    }
    struct pl_udp_peer *peer = udp->cursor.peer;
    if (output->answering || output->is_reply)
        peer->answered = true;
    if (more || output->serving)
        return;

    output->sent++;
    if (peer->sent_in == output->spell)
        peer->burst_in = output->spell;
    peer->sent_in = output->spell;
    /* A burst usually goes on after a poll or a short wait. */
    if (output->spell - peer->burst_in > 1 && output->streak < STREAMING) {
        flush(channel, pl_now_ns());
        return;
    }
    output->in_burst = !output->answering;
    if (checks_clock(++output->held)) {
        uint64_t now = pl_now_ns();
        if (now - output->flushed_at > output->hold)
            flush(channel, now);
    }
}

/* A request that joins a packet in a burst changes nothing but the counts. */
static void udp_commit(struct pl_channel *channel, size_t size, bool more)
{
    struct output *output = &channel->output;
    uint32_t held = output->held + 1, sent = output->sent + 1;
    if (!channel->udp.cursor.packet || !output->in_burst || output->is_reply || size == 0 ||
        checks_clock(held)) {
        commit_in_general(channel, size, more);
        return;
    }
    pl_udp_end_message(&channel->udp.cursor, size);
    output->held = held;
    output->sent = sent;
}

static size_t udp_send_run(struct pl_channel *channel, pl_rank peer, enum pl_lane lane,
                           const struct pl_run *run)
{
    struct pl_run rest = *run;
    channel->output.in_burst = false;
    while (rest.size > 0 && pl_udp_commit_run(&channel->udp, peer, lane, &rest))
        send_batches(channel, pl_udp_peer(&channel->udp, peer));
    if (rest.size < run->size) {
        pl_udp_peer(&channel->udp, peer)->answered |=
            channel->output.answering || lane == PL_REPLY_LANE;
        set_work_at(channel, 0);
    }
    return run->size - rest.size;
}

static size_t udp_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    struct pl_udp *udp = &channel->udp;
    struct output *output = &channel->output;
    if (pl_unlikely(channel->socket.fd < 0))
        return 0;
    uint64_t now = pl_now_ns();
    output->in_burst = false;
    if (!output->serving) {
        output->spell += output->sent > 0;
        bool streams = output->sent >= (pl_job.oversubscribed ? CROWDED_STREAM : 1);
        output->streak = streams ? PL_MIN(output->streak + 1, STREAMING) : 0;
        output->sent = 0;
    }
    bool hold = holds_over_polls(output, now);

    if (!udp->ready.first) {
        if (udp->due && !hold) {
            flush(channel, now);
            now = output->flushed_at;
        }
        read_in_place(channel, now);
        run_timers(channel, now);
    } else if (now - channel->input.read_at > udp->config.ack_delay) {
        read_in_passing(channel, now);
        run_timers(channel, now);
        flush(channel, now);
    }
    size_t count = udp->ready.first || udp->spent.first ? pl_udp_deliver(udp, arrivals, max) : 0;
    output->serving = count > 1;
    output->answering |= count > 0;
    if (count > 0)
        channel->input.bursts = channel->input.bursts << 1 | output->serving;
    if (count == 0 && !hold)
        flush(channel, now);
    publish_work(channel);
    return count;
}

static void udp_flush(struct pl_channel *channel)
{
    struct output *output = &channel->output;
    bool has_dispatched = output->answering;
    output->serving = output->answering = false;
    if (!channel->udp.due)
        return;
    uint64_t now = pl_now_ns();
    /* A stream's packets to other peers go on filling. */
    if (has_dispatched && channel->udp.due->next_due && holds_over_polls(output, now))
        pl_udp_flush_answers(&channel->udp, now);
    else
        flush(channel, now);
    publish_work(channel);
}

static struct pl_alarm alarm_at(struct pl_channel *channel, uint64_t deadline)
{
    if (pl_udp_has_mail(channel->mailbox))
        deadline = 0;
    else if (socket_is_shared && channel->socket.fd == common.port->fd)
        deadline = PL_MIN(deadline, pl_now_ns() + MAX_SHARED_SLEEP);
    return (struct pl_alarm){channel->socket.fd, deadline};
}

static struct pl_alarm udp_tend(struct pl_channel *channel)
{
    if (channel->socket.fd < 0)
        return (struct pl_alarm){-1, PL_NEVER};
    uint64_t now = pl_now_ns();
    read_in_passing(channel, now);
    run_timers(channel, now);
    flush(channel, now);
    publish_work(channel);
    return alarm_at(channel, next_timer(channel));
}

static struct pl_alarm udp_arm(struct pl_channel *channel)
{
    if (channel->socket.fd < 0)
        return (struct pl_alarm){-1, PL_NEVER};
    channel->output.answering = false;
    udp_flush(channel);
    skip_peeked(channel);
    return alarm_at(channel, channel->udp.ready.first ? 0 : channel->udp.deadline);
}

static void udp_pause(struct pl_channel *channel, pl_rank peer, bool paused)
{
    pl_udp_pause(&channel->udp, peer, paused);
    publish_work(channel);
}

static bool udp_peek(struct pl_channel *channel)
{
    if (channel->socket.fd < 0)
        return false;
    uint64_t work_at = atomic_load_explicit(&channel->work_at, memory_order_relaxed);
    return work_at == 0 || pl_udp_has_mail(&mailboxes[channel->socket.channel].mailbox) ||
           work_at <= pl_now_ns() || pl_udp_socket_is_readable(&channel->socket);
}

const struct pl_channel_ops pl_udp_channel_ops = {
    .open = udp_open,
    .reserve = udp_reserve,
    .commit = udp_commit,
    .poll = udp_poll,
    .flush = udp_flush,
    .tend = udp_tend,
    .arm = udp_arm,
    .pause = udp_pause,
    .peek = udp_peek,
    .peek_is_costly = true,
    .never_cancels = true,
    .send_run = udp_send_run,
};
