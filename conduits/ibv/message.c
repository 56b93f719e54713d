/* Messages, and the credits that keep senders from overrunning the shared receive queue.
 *
 * A receiver gives each flow (a peer and a lane) a window. Half of its buffers are divided among
 * the flows that were active of late; the rest are for those that start, and for frames that carry
 * only credits. Idle flows keep their windows, so the queue can still run dry for a moment. The
 * sender's adapter then pauses and tries again, and poll or tend soon makes room. */
#include "ibv.h"

static unsigned share_among(unsigned flows, unsigned most)
{
    unsigned share = pl_ibv.most.receives / 2 / flows;
    return PL_MAX(1, PL_MIN(share, most));
}

unsigned pl_ibv_first_window(void)
{
    return share_among(pl_job.size, PL_IBV_MAX_WINDOW / 4);
}

static bool is_paused(const struct pl_ibv_link *link, enum pl_lane lane)
{
    return lane == PL_REQUEST_LANE && pl_ibv.peers[link->peer].paused;
}

static unsigned credits_out(const struct pl_ibv_flow *flow)
{
    return (uint16_t)(flow->announced - flow->received);
}

static bool runs_low(const struct pl_ibv_link *link, enum pl_lane lane)
{
    return credits_out(&link->flows[lane]) <= link->flows[lane].window / 2u &&
           !is_paused(link, lane);
}

/* Sends the next free slot, in which size bytes follow the frame. */
static void send_slot(struct pl_ibv_link *link, enum pl_lane lane, size_t size, bool more)
{
    char *slot = pl_ibv.slots.free[pl_ibv.slots.count - 1];
    struct pl_ibv_frame frame = {.source = pl_job.rank, .lane = lane};
    for (enum pl_lane each = 0; each < PL_LANES; each++) {
        struct pl_ibv_flow *flow = &link->flows[each];
        if (credits_out(flow) < flow->window && !is_paused(link, each))
            flow->announced = flow->received + flow->window;
        frame.limit[each] = flow->announced;
    }
    memcpy(slot, &frame, sizeof frame);

    struct ibv_sge piece = {(uintptr_t)slot, sizeof frame + size, pl_ibv.lkey};
    bool inlined = piece.length <= pl_ibv.most.inline_bytes;
    struct pl_ibv_work work = {0};
    /* Inline data is copied when it is posted; from then on its slot is free. */
    if (more || !inlined)
        work = (struct pl_ibv_work){.pool = &pl_ibv.slots, .buffer = pl_ibv_take(&pl_ibv.slots)};
    pl_ibv_add(link, IBV_WR_SEND, piece, &work)->send_flags |= inlined ? IBV_SEND_INLINE : 0;
    if (!more)
        pl_ibv_flush();
}

void *pl_ibv_reserve(pl_rank peer, enum pl_lane lane, size_t size)
{
    (void)size;
    struct pl_ibv_link *link = pl_ibv_ready_link(peer);
    if (!link || link->flows[lane].sent == link->flows[lane].limit || !pl_ibv.slots.count)
        return NULL;
    pl_ibv.reserved = link;
    pl_ibv.reserved_lane = lane;
    return pl_ibv.slots.free[pl_ibv.slots.count - 1] + PL_FRAME_SIZE;
}

void pl_ibv_commit(size_t size, bool more)
{
    if (!size)
        return;
    pl_ibv.reserved->flows[pl_ibv.reserved_lane].sent++;
    pl_ibv.counts.sent++;
    send_slot(pl_ibv.reserved, pl_ibv.reserved_lane, size, more);
}

void pl_ibv_take_credits(const struct pl_ibv_frame *frame)
{
    struct pl_ibv_link *link = pl_ibv.peers[frame->source].link;
    /* The message may have overtaken the last hello. */
    link->established = true;
    for (enum pl_lane lane = 0; lane < PL_LANES; lane++)
        link->flows[lane].limit = frame->limit[lane];
}

static void owe_if_low(struct pl_ibv_link *link, enum pl_lane lane)
{
    if (link->owed || !runs_low(link, lane))
        return;
    link->owed = true;
    link->next_owed = pl_ibv.owed;
    pl_ibv.owed = link;
}

/* Counts the flows of this epoch and of the one before. An epoch is long enough for every flow
 * that keeps sending to be seen in it. */
static void count_flow(struct pl_ibv_flow *flow)
{
    struct pl_ibv_epoch *epoch = &pl_ibv.epoch;
    if (epoch->messages_left == 0)
        *epoch = (struct pl_ibv_epoch){
            .number = epoch->number + 1,
            .messages_left = 2 * PL_MAX(pl_ibv.most.receives, epoch->flows),
            .flows_before = epoch->flows,
        };
    epoch->messages_left--;
    if (flow->epoch != epoch->number) {
        flow->epoch = epoch->number;
        epoch->flows++;
        epoch->share = share_among(PL_MAX(epoch->flows, epoch->flows_before), PL_IBV_MAX_WINDOW);
    }
}

void pl_ibv_count_delivery(const struct pl_ibv_frame *frame)
{
    struct pl_ibv_link *link = pl_ibv.peers[frame->source].link;
    struct pl_ibv_flow *flow = &link->flows[frame->lane];
    count_flow(flow);
    flow->received++;
    flow->window = PL_MIN(flow->window + 1u, pl_ibv.epoch.share);
    owe_if_low(link, frame->lane);
    pl_ibv.counts.received++;
}

void pl_ibv_send_credits(void)
{
    for (struct pl_ibv_link **at = &pl_ibv.owed, *link; (link = *at);) {
        if (runs_low(link, PL_REQUEST_LANE) || runs_low(link, PL_REPLY_LANE)) {
            if (!pl_ibv_has_room(link) || !pl_ibv.slots.count) {
                at = &link->next_owed;
                continue;
            }
            send_slot(link, PL_REPLY_LANE, 0, false);
            pl_ibv.counts.credits++;
        }
        link->owed = false;
        *at = link->next_owed;
    }
}

void pl_ibv_pause(pl_rank peer, bool paused)
{
    pl_ibv.peers[peer].paused = paused;
    if (pl_ibv.peers[peer].link)
        owe_if_low(pl_ibv.peers[peer].link, PL_REQUEST_LANE);
}
