/* Completions: polling for them, stashing them while the client computes, and sleeping. */
#include "ibv.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

/* A client that never stops polling never has the alarm set, so polls look at the device too. */
enum { POLLS_PER_LOOK = 4096 };

/* An arrival that was taken off the device outside poll, with a copy of its frame and message. */
struct stashed {
    struct pl_node node;
    struct pl_arrival arrival;
    _Alignas(PL_FRAME_ALIGN) char copy[];
};

static struct pl_ibv_frame *frame_of(const struct pl_arrival *message)
{
    return (struct pl_ibv_frame *)message->data - 1;
}

static bool take_message(struct pl_channel *channel, uint32_t index, uint32_t size,
                         struct pl_arrival *arrival)
{
    struct pl_ibv_frame *frame = (struct pl_ibv_frame *)pl_ibv_receive_buffer(channel, index);
    channel->spent[channel->spent_count++] = index;
    struct pl_ibv_connection *connection = channel->connections[frame->source];
    connection->established = true; /* the message may have overtaken the last hello */
    pl_credit_accept(&connection->credits, frame->grant);
    *arrival = (struct pl_arrival){frame + 1, size - PL_FRAME_SIZE, frame->source};
    return arrival->size > 0;
}

/* Returns whether the completion is an arrival. */
static bool take_completion(struct pl_channel *channel, const struct ibv_wc *completion,
                            struct pl_arrival *arrival)
{
    uint64_t id = completion->wr_id;
    if (pl_unlikely(completion->status != IBV_WC_SUCCESS))
        pl_ibv_fail_completion(channel, completion);
    switch (pl_ibv_kind_of(id)) {
    case PL_IBV_SENT:
        return pl_ibv_retire(channel, channel->connections[pl_ibv_peer_of(id)], (uint32_t)id,
                             arrival);
    case PL_IBV_RECEIVED:
        return take_message(channel, (uint32_t)id, completion->byte_len, arrival);
    case PL_IBV_HELLO_SENT:
        pl_ibv_hello_sent(channel, (uint32_t)id);
        break;
    case PL_IBV_HELLO_RECEIVED:
        pl_ibv_hello_received(channel, (uint32_t)id, completion->byte_len);
        break;
    }
    return false;
}

PL_INLINE size_t poll_device(struct pl_channel *channel, struct ibv_wc *completions, size_t max)
{
    int count = ibv_poll_cq(channel->cq, (int)PL_MIN(max, channel->max.batch), completions);
    pl_ibv_check(channel->rail, count < 0 ? EIO : 0, "ibv_poll_cq");
    return (size_t)count;
}

static void stash(struct pl_channel *channel, const struct pl_arrival *arrival)
{
    size_t size = arrival->size ? PL_FRAME_SIZE + arrival->size : 0;
    struct stashed *entry = pl_malloc(sizeof *entry + size);
    *entry = (struct stashed){.arrival = *arrival};
    if (size) {
        memcpy(entry->copy, frame_of(arrival), size);
        entry->arrival.data = entry->copy + PL_FRAME_SIZE;
        channel->counts.stashed++;
    }
    pl_queue_push(&channel->stash, &entry->node);
}

/* Empties the completion queue into the stash of the first rail's channel, and returns whether it
 * held anything. Messages are copied out so that the receive queue stays full: a message that found
 * it empty would hold up the puts and gets behind it. Credits bound the stash, since they return
 * only on delivery. */
static bool stash_completions(struct pl_channel *channel)
{
    bool found = false;
    unsigned in_use = channel->spent_count; /* core may still read the last poll's messages */
    struct ibv_wc completions[PL_IBV_BATCH];
    for (size_t count; (count = poll_device(channel, completions, PL_IBV_BATCH)); found = true) {
        for (size_t i = 0; i < count; i++) {
            struct pl_arrival arrival;
            if (take_completion(channel, &completions[i], &arrival))
                stash(pl_ibv_twin(channel, 0), &arrival);
        }
        pl_ibv_repost(channel, in_use);
    }
    return found;
}

static size_t unstash(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    size_t count = 0;
    for (struct pl_node *node; count < max && (node = pl_queue_pop(&channel->stash));) {
        pl_queue_push(&channel->delivered, node);
        arrivals[count++] = PL_ENTRY(node, struct stashed, node)->arrival;
    }
    return count;
}

static void release_messages(struct pl_channel *channel)
{
    for (struct pl_node *node; (node = pl_queue_pop(&channel->delivered));)
        free(PL_ENTRY(node, struct stashed, node));
    if (channel->spent_count >= channel->max.batch)
        pl_ibv_repost(channel, 0);
}

static void count_delivery(struct pl_channel *channel, const struct pl_ibv_frame *frame)
{
    pl_credit_deliver(&channel->credits, &channel->connections[frame->source]->credits,
                      frame->lane);
    channel->counts.received++;
}

PL_INLINE void do_chores(struct pl_channel *channel)
{
    if (pl_unlikely(channel->connecting.first))
        pl_ibv_repeat_hellos(channel);
    if (pl_unlikely(++channel->polls % POLLS_PER_LOOK == 0 && channel->index == 0)) {
        pl_ibv_take_device_event(channel);
        pl_ibv_watch_port(channel);
    }
}

static PL_NOINLINE void poll_twins(const struct pl_channel *channel)
{
    for (unsigned rail = 1; rail < pl_ibv.rail_count; rail++) {
        stash_completions(pl_ibv_twin(channel, rail));
        do_chores(pl_ibv_twin(channel, rail));
    }
}

size_t pl_ibv_poll(struct pl_channel *channel, struct pl_arrival *arrivals, size_t max)
{
    pl_ibv_flush(channel);
    release_messages(channel);
    if (pl_unlikely(pl_ibv.rail_count > 1))
        poll_twins(channel);
    if (channel->credits.owed.first)
        pl_ibv_send_grants(channel);

    size_t count = unstash(channel, arrivals, max);
    if (count < max) {
        struct ibv_wc completions[PL_IBV_BATCH];
        size_t completed = poll_device(channel, completions, max - count);
        for (size_t i = 0; i < completed; i++)
            count += take_completion(channel, &completions[i], &arrivals[count]);
    }
    for (size_t i = 0; i < count; i++)
        if (arrivals[i].size)
            count_delivery(channel, frame_of(&arrivals[i]));
    do_chores(channel);
    return count;
}

/* Reads what made the alarm go off, so that it is quiet again. Twins do that for themselves. */
static void silence_alarm(struct pl_channel *channel)
{
    struct epoll_event events[1 + PL_IBV_MAX_RAILS];
    int count = epoll_wait(channel->alarm_fd, events, PL_COUNT(events), 0);
    for (int i = 0; i < count; i++) {
        struct ibv_cq *cq;
        void *context;
        if (events[i].data.fd == channel->rail->port.context->async_fd)
            pl_ibv_take_device_event(channel);
        else if (events[i].data.fd == channel->events->fd &&
                 ibv_get_cq_event(channel->events, &cq, &context) == 0)
            ibv_ack_cq_events(cq, 1);
    }
}

/* Returns the deadline, and sets "found" if anything completed meanwhile. */
static uint64_t set_alarm_on_rail(struct pl_channel *channel, bool *found)
{
    pl_ibv_flush(channel);
    silence_alarm(channel);
    /* Only later completions raise the event, so the queue is emptied after the request. */
    pl_ibv_check(channel->rail, ibv_req_notify_cq(channel->cq, 0), "ibv_req_notify_cq");
    *found |= stash_completions(channel);
    pl_ibv_send_grants(channel);
    uint64_t next_hello = pl_ibv_repeat_hellos(channel), next_look = pl_ibv_watch_port(channel);
    return PL_MIN(next_hello, next_look);
}

/* Twins go first: the end of a striped transfer lets the grants behind it leave. */
static struct pl_alarm set_alarm(struct pl_channel *channel, bool *found)
{
    struct pl_alarm alarm = {.fd = channel->alarm_fd, .deadline = PL_NEVER};
    *found = false;
    for (unsigned rail = pl_ibv.rail_count; rail-- > 0;) {
        uint64_t deadline = set_alarm_on_rail(pl_ibv_twin(channel, rail), found);
        alarm.deadline = PL_MIN(alarm.deadline, deadline);
    }
    return alarm;
}

struct pl_alarm pl_ibv_tend(struct pl_channel *channel)
{
    bool found;
    return set_alarm(channel, &found);
}

struct pl_alarm pl_ibv_arm(struct pl_channel *channel)
{
    bool found;
    struct pl_alarm alarm = set_alarm(channel, &found);
    /* Credits or a connection are no arrival, but may be what core waits for. */
    if (found || channel->stash.first)
        alarm.deadline = 0;
    return alarm;
}
