/* Completions: polling for them, setting them aside while the client computes, and sleeping. */
#include "ibv.h"
#include "util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>

/* A client that never stops polling never has the alarm set, so polls look at the device too. */
enum { POLLS_PER_LOOK = 4096 };

static char *receive_buffer(uint32_t index)
{
    return pl_ibv.receive_buffers + (size_t)index * PL_IBV_SLOT_SIZE;
}

/* Posts again the spent buffers from the position "first" on. */
static void repost(unsigned first)
{
    struct ibv_recv_wr requests[PL_COUNT(pl_ibv.spent)], *head = NULL, *bad;
    struct ibv_sge pieces[PL_COUNT(pl_ibv.spent)];
    while (pl_ibv.spent_count > first) {
        unsigned at = --pl_ibv.spent_count;
        uint32_t index = pl_ibv.spent[at];
        pieces[at] =
            (struct ibv_sge){(uintptr_t)receive_buffer(index), PL_IBV_SLOT_SIZE, pl_ibv.lkey};
        requests[at] = (struct ibv_recv_wr){.wr_id = pl_ibv_id(PL_IBV_RECEIVED, 0, index),
                                            .next = head,
                                            .sg_list = &pieces[at],
                                            .num_sge = 1};
        head = &requests[at];
    }
    if (head)
        pl_ibv_check(ibv_post_srq_recv(pl_ibv.srq, head, &bad), "ibv_post_srq_recv");
}

static void watch(int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (pl_ibv.alarm_fd < 0 || fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0 ||
        fcntl(fd, F_SETFD, FD_CLOEXEC) != 0 ||
        epoll_ctl(pl_ibv.alarm_fd, EPOLL_CTL_ADD, fd, &event) != 0)
        pl_fatal("cannot watch the events of %s: %s. Check ulimit -n.", pl_ibv.port.device_name,
                 strerror(errno));
}

void pl_ibv_start_receiving(void)
{
    for (uint32_t index = 0; index < pl_ibv.most.receives; index++) {
        pl_ibv.spent[pl_ibv.spent_count++] = index;
        repost(0);
    }
    pl_ibv.alarm_fd = epoll_create1(EPOLL_CLOEXEC);
    watch(pl_ibv.channel->fd);
    watch(pl_ibv.port.context->async_fd);
}

static struct pl_ibv_frame *frame_of(const struct pl_arrival *message)
{
    return (struct pl_ibv_frame *)message->data - 1;
}

static bool take_message(uint32_t index, uint32_t size, struct pl_arrival *arrival)
{
    struct pl_ibv_frame *frame = (struct pl_ibv_frame *)receive_buffer(index);
    pl_ibv.spent[pl_ibv.spent_count++] = index;
    pl_ibv_take_credits(frame);
    *arrival = (struct pl_arrival){frame + 1, size - PL_FRAME_SIZE, frame->source};
    return arrival->size > 0;
}

/* Returns whether the completion is an arrival. */
static bool take_completion(const struct ibv_wc *completion, struct pl_arrival *arrival)
{
    uint64_t id = completion->wr_id;
    if (pl_unlikely(completion->status != IBV_WC_SUCCESS))
        pl_ibv_fail_completion(completion);
    switch (pl_ibv_kind_of(id)) {
    case PL_IBV_SENT:
        return pl_ibv_retire(pl_ibv.peers[pl_ibv_peer_of(id)].link, (uint32_t)id, arrival);
    case PL_IBV_RECEIVED:
        return take_message((uint32_t)id, completion->byte_len, arrival);
    case PL_IBV_HELLO_SENT:
        pl_ibv_hello_sent((uint32_t)id);
        break;
    case PL_IBV_HELLO_RECEIVED:
        pl_ibv_hello_received((uint32_t)id, completion->byte_len);
        break;
    }
    return false;
}

static size_t poll_device(struct ibv_wc *completions, size_t most)
{
    int count = ibv_poll_cq(pl_ibv.cq, (int)PL_MIN(most, pl_ibv.most.batch), completions);
    pl_ibv_check(count < 0 ? EIO : 0, "ibv_poll_cq");
    return (size_t)count;
}

static void stash(const struct pl_arrival *arrival)
{
    size_t size = arrival->size ? PL_FRAME_SIZE + arrival->size : 0;
    struct pl_ibv_stashed *entry = pl_malloc(sizeof *entry + size);
    *entry = (struct pl_ibv_stashed){.arrival = *arrival};
    if (size) {
        memcpy(entry->copy, frame_of(arrival), size);
        entry->arrival.data = entry->copy + PL_FRAME_SIZE;
        pl_ibv.counts.stashed++;
    }
    *(pl_ibv.stash ? &pl_ibv.stash_tail->next : &pl_ibv.stash) = entry;
    pl_ibv.stash_tail = entry;
}

/* Empties the completion queue into the stash, and returns whether it held anything. Messages are
 * copied out so that the receive queue stays full: a message that found it empty would hold up the
 * puts and gets behind it. Credits bound the stash, since they return only on delivery. */
static bool stash_completions(void)
{
    bool found = false;
    unsigned in_use = pl_ibv.spent_count; /* core may still read the last poll's messages */
    struct ibv_wc completions[PL_IBV_BATCH];
    for (size_t count; (count = poll_device(completions, PL_IBV_BATCH)); found = true) {
        for (size_t i = 0; i < count; i++) {
            struct pl_arrival arrival;
            if (take_completion(&completions[i], &arrival))
                stash(&arrival);
        }
        repost(in_use);
    }
    return found;
}

static size_t unstash(struct pl_arrival *arrivals, size_t most)
{
    size_t count = 0;
    for (struct pl_ibv_stashed *entry; count < most && (entry = pl_ibv.stash);) {
        pl_ibv.stash = entry->next;
        entry->next = pl_ibv.delivered;
        pl_ibv.delivered = entry;
        arrivals[count++] = entry->arrival;
    }
    return count;
}

static void release_messages(void)
{
    for (struct pl_ibv_stashed *entry; (entry = pl_ibv.delivered); free(entry))
        pl_ibv.delivered = entry->next;
    if (pl_ibv.spent_count >= pl_ibv.most.batch)
        repost(0);
}

size_t pl_ibv_poll(struct pl_arrival *arrivals, size_t most)
{
    pl_ibv_flush();
    release_messages();
    if (pl_ibv.owed)
        pl_ibv_send_credits();

    size_t count = unstash(arrivals, most);
    if (count < most) {
        struct ibv_wc completions[PL_IBV_BATCH];
        size_t completed = poll_device(completions, most - count);
        for (size_t i = 0; i < completed; i++)
            count += take_completion(&completions[i], &arrivals[count]);
    }
    for (size_t i = 0; i < count; i++)
        if (arrivals[i].size)
            pl_ibv_count_delivery(frame_of(&arrivals[i]));
    if (pl_unlikely(pl_ibv.connecting))
        pl_ibv_repeat_hellos();
    if (pl_unlikely(++pl_ibv.polls % POLLS_PER_LOOK == 0)) {
        pl_ibv_take_device_event();
        pl_ibv_watch_port();
    }
    return count;
}

/* Reads what made the alarm go off, so that it is quiet again. */
static void silence_alarm(void)
{
    struct epoll_event events[2];
    int count = epoll_wait(pl_ibv.alarm_fd, events, PL_COUNT(events), 0);
    for (int i = 0; i < count; i++) {
        struct ibv_cq *cq;
        void *context;
        if (events[i].data.fd != pl_ibv.channel->fd)
            pl_ibv_take_device_event();
        else if (ibv_get_cq_event(pl_ibv.channel, &cq, &context) == 0)
            ibv_ack_cq_events(cq, 1);
    }
}

/* "Found" says whether anything completed meanwhile. */
static struct pl_alarm set_alarm(bool *found)
{
    pl_ibv_flush();
    silence_alarm();
    /* Only later completions raise the event, so the queue is emptied after the request. */
    pl_ibv_check(ibv_req_notify_cq(pl_ibv.cq, 0), "ibv_req_notify_cq");
    *found = stash_completions();
    pl_ibv_send_credits();
    uint64_t next_hello = pl_ibv_repeat_hellos(), next_look = pl_ibv_watch_port();
    return (struct pl_alarm){.fd = pl_ibv.alarm_fd, .deadline = PL_MIN(next_hello, next_look)};
}

struct pl_alarm pl_ibv_tend(void)
{
    bool found;
    return set_alarm(&found);
}

struct pl_alarm pl_ibv_arm(void)
{
    bool found;
    struct pl_alarm alarm = set_alarm(&found);
    /* Credits or a connection are no arrival, but may be what core waits for. */
    if (found || pl_ibv.stash)
        alarm.deadline = 0;
    return alarm;
}
