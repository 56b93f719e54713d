/* Completions: polling for them, setting them aside while the client computes, and sleeping. */
#include "ofi.h"

#include <stdlib.h>

#include "gpu.h"

enum { BATCH = 16, POLLS_PER_WATCH = 256 };

/* Where the provider has no alarm, or has refused a packet. */
#define NAP (250 * PL_US)

int pl_ofi_post_receives(struct pl_channel *channel)
{
    for (struct pl_node *node; (node = channel->unposted.first);) {
        struct pl_ofi_packet *packet = pl_ofi_packet_of(node);
        ssize_t error = fi_recv(channel->endpoint, pl_ofi_bytes(packet), pl_ofi.packet_size,
                                channel->descriptor, FI_ADDR_UNSPEC, &packet->work.context);
        if (error)
            return error == -FI_EAGAIN ? 0 : (int)error;
        pl_queue_pop(&channel->unposted);
    }
    return 0;
}

static void release(struct pl_channel *channel, struct pl_ofi_packet *packet)
{
    if (packet->work.role == PL_OFI_COPY)
        free(packet);
    else
        pl_queue_push(&channel->unposted, &packet->work.node);
}

static void make_ready(struct pl_channel *channel, struct pl_ofi_packet *packet)
{
    packet->read = sizeof packet->header;
    packet->work.peer->received++;
    pl_queue_push(&channel->ready, &packet->work.node);
}

static void follow_with_early_ones(struct pl_channel *channel, struct pl_ofi_peer *peer)
{
    for (int before = -1; peer->early.first && before != peer->received;) {
        before = peer->received;
        struct pl_queue early = pl_queue_take(&peer->early);
        for (struct pl_node *node; (node = pl_queue_pop(&early));)
            if (pl_ofi_packet_of(node)->header.sequence == peer->received)
                make_ready(channel, pl_ofi_packet_of(node));
            else
                pl_queue_push(&peer->early, node);
    }
}

/* A packet that must wait is copied out, so that receives stay posted: one that found none could
 * hold up the transfers behind it. Credits bound the copies, since they return only on delivery. */
static void take_messages(struct pl_channel *channel, struct pl_ofi_packet *packet, bool must_wait)
{
    struct pl_ofi_peer *peer = packet->work.peer;
    bool is_early = packet->header.sequence != peer->received;
    if (is_early || must_wait) {
        struct pl_ofi_packet *copy = pl_ofi_copy(peer, pl_ofi_bytes(packet), packet->size);
        release(channel, packet);
        packet = copy;
        ++*(is_early ? &channel->counts.early : &channel->counts.stashed);
    }
    if (is_early) {
        pl_queue_push(&peer->early, &packet->work.node);
        return;
    }
    make_ready(channel, packet);
    follow_with_early_ones(channel, peer);
}

static void take_packet(struct pl_channel *channel, struct pl_ofi_packet *packet, bool must_wait)
{
    const struct pl_ofi_header *header = &packet->header;
    bool is_ours = packet->size >= sizeof *header && header->job_key == pl_job.key;
    if (is_ours && header->kind <= PL_OFI_GRANT) {
        packet->work.peer = channel->peers[header->source];
        packet->work.peer->silent_rounds = 0;
        pl_credit_accept(&packet->work.peer->credits, header->grant);
        if (header->kind != PL_OFI_GRANT) {
            take_messages(channel, packet, must_wait);
            return;
        }
    } else if (is_ours) {
        pl_ofi_take_greeting(channel, (struct pl_ofi_greeting *)pl_ofi_bytes(packet));
    }
    release(channel, packet);
}

static void take_completion(struct pl_channel *channel, const struct fi_cq_msg_entry *completion,
                            bool must_wait)
{
    struct pl_ofi_work *work = completion->op_context;
    if (work->role == PL_OFI_RECEIVE) {
        struct pl_ofi_packet *packet = pl_ofi_packet_of(&work->node);
        packet->size = (uint32_t)completion->len;
        take_packet(channel, packet, must_wait);
        return;
    }
    work->peer->under_way--;
    if (work->role == PL_OFI_SEND) {
        pl_ofi_free_buffer(channel, pl_ofi_packet_of(&work->node));
        return;
    }
    struct pl_ofi_transfer *transfer = (struct pl_ofi_transfer *)work;
    work->peer->silent_rounds = 0;
    work->peer->moving -= transfer->local.iov_len;
    pl_ofi_end_transfer(channel, transfer);
    pl_queue_push(transfer->needs_confirming ? &channel->unconfirmed : &channel->ready,
                  &work->node);
}

static PL_COLD void take_error(struct pl_channel *channel)
{
    struct fi_cq_err_entry entry = {0};
    if (fi_cq_readerr(channel->completions, &entry, 0) <= 0)
        return;
    struct pl_ofi_work *work = entry.op_context;
    bool is_receive = work && work->role == PL_OFI_RECEIVE;
    if (is_receive)
        release(channel, pl_ofi_packet_of(&work->node));
    if (is_receive && entry.err == FI_ETRUNC)
        return; /* a stranger's: the job's own packets fit */
    char text[128] = "";
    pl_ofi_fail(
        channel, work && !is_receive ? work->peer : NULL, entry.err,
        fi_cq_strerror(channel->completions, entry.prov_errno, entry.err_data, text, sizeof text));
}

/* Over TCP a read brings one packet from each peer, however many wait, and the client may not poll
 * again for long. A read that finds nothing would delay a small message noticeably. */
static bool suggests_more(const struct fi_cq_msg_entry *completion)
{
    const struct pl_ofi_work *work = completion->op_context;
    return work->role == PL_OFI_RECEIVE && completion->len > pl_ofi.packet_size / 4;
}

/* Returns whether there were any. */
static bool take_completions(struct pl_channel *channel, bool must_wait)
{
    if (channel->unposted.first)
        pl_ofi_check(pl_ofi_post_receives(channel), "fi_recv");
    struct fi_cq_msg_entry completions[BATCH];
    /* A batch may keep its buffers for as long as the client computes. */
    size_t most = PL_MIN(BATCH, pl_ofi.receives / 2), taken = 0;
    ssize_t count;
    bool read_again;
    do {
        read_again = false;
        count = fi_cq_read(channel->completions, completions, most - taken);
        for (ssize_t i = 0; i < count; i++, taken++) {
            read_again |= suggests_more(&completions[i]);
            take_completion(channel, &completions[i], must_wait);
        }
    } while (read_again && taken < most);
    if (pl_unlikely(channel->unconfirmed.first))
        pl_ofi_confirm_puts(channel);
    if (pl_unlikely(count == -FI_EAVAIL))
        take_error(channel);
    else if (count != -FI_EAGAIN)
        pl_ofi_check(count, "fi_cq_read");
    return taken || count == -FI_EAVAIL;
}

static struct pl_arrival next_arrival(struct pl_channel *channel)
{
    struct pl_ofi_work *work = PL_ENTRY(channel->ready.first, struct pl_ofi_work, node);
    struct pl_ofi_peer *peer = work->peer;
    if (work->role == PL_OFI_TRANSFER) {
        pl_queue_push_front(&channel->free_transfers, pl_queue_pop(&channel->ready));
        return (struct pl_arrival){((struct pl_ofi_transfer *)work)->cookie, 0, peer->rank};
    }
    struct pl_ofi_packet *packet = pl_ofi_packet_of(&work->node);
    struct pl_ofi_frame *frame = (struct pl_ofi_frame *)(pl_ofi_bytes(packet) + packet->read);
    packet->read += pl_round_up(sizeof *frame + frame->size, PL_FRAME_ALIGN);
    if (packet->read >= packet->size) {
        pl_queue_push(&channel->delivered, pl_queue_pop(&channel->ready));
        pl_credit_deliver(&channel->credits, &peer->credits, packet->header.kind);
    }
    channel->counts.received++;
    return (struct pl_arrival){frame + 1, (uint32_t)frame->size, peer->rank};
}

size_t pl_ofi_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    size_t count = 0;
    if (pl_ofi_enter(channel)) {
        pl_ofi_send_waiting(channel);
        for (struct pl_node *node; (node = pl_queue_pop(&channel->delivered));)
            release(channel, pl_ofi_packet_of(node));
        if (!channel->ready.first)
            take_completions(channel, false);
        while (count < max && channel->ready.first)
            arrivals[count++] = next_arrival(channel);
        channel->serving = count > 1;
        channel->packets_at_poll = channel->counts.packets;
        if (pl_unlikely(++channel->polls % POLLS_PER_WATCH == 0))
            pl_ofi_watch(channel);
    }
    pl_ofi_leave(channel);
    return count;
}

/* Under manual progress, a provider may sit on a packet until its queue is read. Those over IP do
 * not, and their read is a system call. */
void pl_ofi_flush(struct pl_channel *channel)
{
    if (pl_ofi_enter(channel)) {
        pl_ofi_send_waiting(channel);
        if (!pl_ofi.traits.over_ip && channel->packets_at_poll != channel->counts.packets)
            fi_cq_read(channel->completions, NULL, 0);
    }
    pl_ofi_leave(channel);
}

/* "Found" says whether anything completed meanwhile. */
static struct pl_alarm set_alarm(struct pl_channel *channel, bool *found)
{
    struct pl_alarm alarm = {.fd = -1, .deadline = PL_NEVER};
    if (pl_ofi_enter(channel)) {
        pl_ofi_send_waiting(channel);
        while (take_completions(channel, true))
            *found = true;
        pl_ofi_send_waiting(channel);
        alarm = (struct pl_alarm){channel->alarm_fd, pl_ofi_watch(channel)};

        struct fid *queue = &channel->completions->fid;
        int error = alarm.fd < 0 ? 0 : fi_trywait(pl_ofi.fabric, &queue, 1);
        if (error && error != -FI_EAGAIN)
            alarm.fd = channel->alarm_fd = -1;
        if (error == -FI_EAGAIN)
            alarm.deadline = 0;
        else if (alarm.fd < 0 || channel->unsent.first || channel->unposted.first ||
                 channel->unconfirmed.first)
            alarm.deadline = PL_MIN(alarm.deadline, pl_now_ns() + NAP);
    }
    pl_ofi_leave(channel);
    return alarm;
}

struct pl_alarm pl_ofi_tend(struct pl_channel *channel)
{
    bool found = false;
    return set_alarm(channel, &found);
}

struct pl_alarm pl_ofi_arm(struct pl_channel *channel)
{
    bool found = false;
    struct pl_alarm alarm = set_alarm(channel, &found);
    /* Credits or a welcome are no arrival, but may be what core waits for. */
    if (found || channel->ready.first)
        alarm.deadline = 0;
    return alarm;
}
