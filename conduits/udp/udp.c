/* The udp conduit: joins the protocol to its socket and the clock, and decides when to send. */
#include "job/fatal.h"
#include "job/job.h"
#include "liveness.h"
#include "options.h"
#include "protocol.h"
#include "util/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A system call costs as much as a hundred small messages, so a message waits for company when it
 * is likely to get some. A burst does not wait much longer than this. */
#define LONGEST_HOLD (20 * PL_US)

/* Two reads this close together mean that the client spins, so one datagram at most has come. */
#define SPINNING (3 * PL_US)

/* After this many polls in a row that each followed a send, the client is taken to be streaming. */
enum { STREAMING = 8 };

static struct pl_udp udp;
static struct pl_udp_socket sock = {.fd = -1};
static struct pl_udp_liveness liveness = {.socket = &sock};
static uint64_t show_life_at;

static struct {
    char *lasting; /* rooms that messages are delivered from */
    char *passing; /* one for reads while those are in use */
    uint64_t read_at;
    bool backlog; /* the last read found something */
    bool bulk;    /* and it was large */
} input;

static struct {
    uint64_t polls;
    uint64_t *busy_until; /* for each peer, the last poll after which its messages are held */
    uint64_t flushed_at;
    uint32_t held;   /* messages since then */
    uint32_t streak; /* see STREAMING */
    pl_rank peer;    /* of the reservation */
    bool sent;       /* since the last poll */
    bool serving;    /* core is dispatching several messages, and calls flush after them */
} output;

static size_t transmit(void *context, pl_rank peer, const struct iovec *packets, size_t count)
{
    return pl_udp_socket_send(context, peer, packets, count);
}

static void unanswered(void *context, pl_rank peer, uint64_t waited)
{
    (void)context;
    pl_udp_unanswered(&liveness, peer, waited);
}

static uint64_t waited_for(pl_rank peer)
{
    return udp.peers[peer].out.waited;
}

/* What the kernel charges a socket's buffer for a packet, with the driver's rounding. */
static uint32_t charge(uint32_t packet_size)
{
    return PL_MAX(packet_size * 3 / 2, 2048) + 256;
}

/* Every rank works out the same values from the same cards. */
static void agree(struct pl_udp_config *config)
{
    enum { ETHERNET_MTU = 1500, JUMBO_PACKET = 7744 /* the most that fits an 8 KiB buffer */ };
    uint32_t mtu = UINT16_MAX, buffer = UINT32_MAX;
    bool crowded = false;
    for (const struct pl_udp_card *card = sock.cards; card < sock.cards + pl_job.size; card++) {
        mtu = PL_MIN(mtu, card->mtu);
        buffer = PL_MIN(buffer, card->buffer);
        crowded |= card->crowded;
    }
    /* The kernel frees a quarter of the buffer lazily. */
    buffer -= buffer / 4;
    if (buffer / charge(JUMBO_PACKET) < PL_MAX(2 * config->senders, 64))
        mtu = PL_MIN(mtu, ETHERNET_MTU);
    uint32_t headers = pl_is_v4(&sock.cards->address) ? 28 : 48;
    config->packet_size = PL_MIN(mtu - headers, JUMBO_PACKET) / PL_FRAME_ALIGN * PL_FRAME_ALIGN;
    config->budget = PL_MAX(buffer / charge(config->packet_size), 1);
    /* Ranks that wait for a core answer late, and must not be pelted with probes for it. */
    config->ack_delay = crowded ? PL_MS : 100 * PL_US;
}

static void udp_open(struct pl_conduit_limits *limits)
{
    *limits = (struct pl_conduit_limits){.max_message = PL_LEAST_MAX_MESSAGE};
    if (pl_job.nbrhd.count == 1)
        return;
    pl_udp_socket_open(&sock);
    liveness.timeout = pl_setting_value(&pl_settings[PL_PLENUM_UDP_TIMEOUT]);
    uint64_t longest_probe = liveness.timeout ? liveness.timeout / 30 : PL_SECOND;
    struct pl_udp_config config = {
        .rank = pl_job.rank,
        .ranks = pl_job.size,
        .context = &sock,
        .transmit = transmit,
        .unanswered = unanswered,
        .key = pl_job.key,
        .senders = pl_job.size - 1,
        .first_sequence = -UINT32_C(1000), /* wrapping is no rare event, kept for long jobs */
        .longest_probe = PL_MIN(PL_MAX(longest_probe, 10 * PL_MS), PL_SECOND),
    };
    agree(&config);
    pl_udp_init(&udp, &config);
    limits->max_message = config.packet_size - PL_UDP_BODY;

    char *rooms = pl_malloc((PL_UDP_MOST_DATAGRAMS + 1) * PL_UDP_DATAGRAM_ROOM + PL_CACHE_LINE);
    input.passing = (char *)pl_round_up((uintptr_t)rooms, PL_CACHE_LINE);
    input.lasting = input.passing + PL_UDP_DATAGRAM_ROOM;
    output.busy_until = pl_calloc(pl_job.size, sizeof *output.busy_until);
    output.polls = 1;
}

static void flush(uint64_t now)
{
    output.held = 0;
    if (!udp.due)
        return;
    pl_udp_flush(&udp, now);
    output.flushed_at = pl_now_ns();
}

/* Reads into the lasting rooms, which must be out of use. */
static void read_in_place(uint64_t now)
{
    /* One datagram is quickest alone; a large one is best dispatched while it is in the cache. */
    bool alone = input.backlog ? input.bulk : now - input.read_at < SPINNING;
    size_t sizes[PL_UDP_MOST_DATAGRAMS];
    size_t count =
        pl_udp_socket_receive(&sock, input.lasting, sizes, alone ? 1 : PL_UDP_MOST_DATAGRAMS);
    for (size_t i = 0; i < count; i++)
        pl_udp_input(&udp, input.lasting + i * PL_UDP_DATAGRAM_ROOM, sizes[i], true, now);
    input.read_at = now;
    input.backlog = count > 0;
    input.bulk = count > 0 && sizes[count - 1] > PL_UDP_DATAGRAM_ROOM / 2;
}

/* Reads acknowledgements while messages are in use. Messages that come with them are copied. */
static void read_in_passing(uint64_t now)
{
    enum { MOST_READS = 256 };
    size_t size;
    for (int i = 0; i < MOST_READS && pl_udp_socket_receive(&sock, input.passing, &size, 1); i++)
        pl_udp_input(&udp, input.passing, size, false, now);
    input.read_at = now;
}

static void run_timers(uint64_t now)
{
    if (now >= udp.deadline)
        pl_udp_expire(&udp, now);
    if (pl_unlikely(now >= show_life_at)) {
        show_life_at = now + udp.config.longest_probe;
        pl_udp_show_life(&liveness, waited_for);
    }
}

static void *udp_reserve(pl_rank peer, enum pl_lane lane, size_t size)
{
    output.peer = peer;
    return pl_udp_reserve(&udp, peer, lane, size);
}

static void udp_commit(size_t size, bool more)
{
    if (size == 0)
        return;
    if (pl_unlikely(pl_udp_commit(&udp, size)))
        pl_udp_send_batches(&udp, output.peer, pl_now_ns());
    if (more || output.serving)
        return;

    output.sent = true;
    uint64_t *busy_until = &output.busy_until[output.peer];
    if (*busy_until < output.polls && output.streak < STREAMING) {
        *busy_until = output.polls;
        flush(pl_now_ns());
        return;
    }
    /* A burst usually goes on after the next poll. */
    *busy_until = output.polls + 1;
    /* A slow sender's messages are each alone. A fast one seldom pays for the clock. */
    output.held++;
    if ((output.held & (output.held - 1)) == 0) {
        uint64_t now = pl_now_ns();
        if (now - output.flushed_at > LONGEST_HOLD)
            flush(now);
    }
}

static size_t udp_poll(struct pl_arrival *arrivals, size_t most)
{
    if (pl_unlikely(sock.fd < 0))
        return 0;
    uint64_t now = pl_now_ns();
    if (!output.serving) {
        output.polls++;
        output.streak =
            output.sent && !pl_job.oversubscribed ? PL_MIN(output.streak + 1, STREAMING) : 0;
        output.sent = false;
    }
    /* A client that polls after every send gets its messages packed all the same. */
    bool hold = output.streak == STREAMING && now - output.flushed_at <= LONGEST_HOLD;

    if (!udp.ready.first) {
        if (udp.due && !hold) {
            flush(now);
            now = output.flushed_at;
        }
        read_in_place(now);
        run_timers(now);
    } else if (now - input.read_at > udp.config.ack_delay) {
        read_in_passing(now);
        run_timers(now);
        flush(now);
    }
    size_t count = pl_udp_deliver(&udp, arrivals, most);
    output.serving = count > 1;
    if (count == 0 && !hold)
        flush(now);
    return count;
}

static void udp_flush(void)
{
    output.serving = false;
    if (udp.due)
        flush(pl_now_ns());
}

static struct pl_alarm udp_tend(void)
{
    if (sock.fd < 0)
        return (struct pl_alarm){-1, PL_NEVER};
    uint64_t now = pl_now_ns();
    read_in_passing(now);
    run_timers(now);
    flush(now);
    return (struct pl_alarm){sock.fd, PL_MIN(udp.deadline, show_life_at)};
}

static struct pl_alarm udp_arm(void)
{
    udp_flush();
    return (struct pl_alarm){sock.fd, udp.ready.first ? 0 : udp.deadline};
}

static void udp_pause(pl_rank peer, bool paused)
{
    pl_udp_pause(&udp, peer, paused);
}

static void udp_report(int fd)
{
    enum { MOST_LINES = 16 };
    if (!output.busy_until) {
        pl_print(fd, "udp: no socket is open\n");
        return;
    }
    const struct pl_udp_counters *n = &udp.counters;
    const struct pl_udp_card *card = &sock.cards[pl_job.rank];
    char text[INET6_ADDRSTRLEN];
    pl_print(fd,
             "udp: %s port %u on %s, packets of %u bytes, room for %u, segmentation offload %s\n"
             "udp: sent %" PRIu64 " packets, %" PRIu64 " again, %" PRIu64 " acknowledgements, "
             "%" PRIu64 " probes\n"
             "udp: received %" PRIu64 " packets; dropped %" PRIu64 " duplicate, %" PRIu64
             " beyond credit, %" PRIu64 " foreign, %" PRIu64 " malformed\n",
             pl_address_text(&card->address, text), card->port, sock.interface.name,
             udp.config.packet_size, udp.config.budget, sock.segments ? "on" : "off", n->sent,
             n->resent, n->acks, n->probes, n->received, n->duplicates, n->refused, n->foreign,
             n->malformed);
    for (pl_rank rank = 0, lines = 0; rank < pl_job.size && lines < MOST_LINES; rank++) {
        const struct pl_udp_outbound *out = &udp.peers[rank].out;
        if (!out->queue.first && !out->paused)
            continue;
        lines++;
        pl_print(fd,
                 "udp: to rank %u at %s port %u: %u packets unacknowledged, %u unsent, credit for "
                 "%u, window %u%s, no progress for %.1f s\n",
                 rank, pl_address_text(&sock.cards[rank].address, text), sock.cards[rank].port,
                 out->flying + out->lost, out->waiting, out->limit - out->acked, out->window,
                 out->paused ? ", requests paused" : "", (double)out->waited / PL_SECOND);
    }
}

const struct pl_conduit pl_conduit_udp = {
    .settings = pl_udp_settings,
    .open = udp_open,
    .reserve = udp_reserve,
    .commit = udp_commit,
    .poll = udp_poll,
    .flush = udp_flush,
    .tend = udp_tend,
    .arm = udp_arm,
    .pause = udp_pause,
    .report = udp_report,
    .describe = pl_udp_socket_describe,
};
