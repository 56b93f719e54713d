/* Making a channel: its buffers and queues on every rail, all or none. */
#include "ibv.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t channel_bytes(void)
{
    return sizeof(struct pl_channel) + pl_job.size * sizeof(void *);
}

static size_t receive_bytes(const struct pl_ibv_rail *rail)
{
    return (size_t)rail->wanted.channel.queues * rail->wanted.channel.receives * PL_IBV_SLOT_SIZE;
}

static size_t mapped_bytes(const struct pl_ibv_rail *rail)
{
    const struct pl_ibv_sizes *sizes = &rail->wanted.channel;
    return (size_t)sizes->chunks * PL_IBV_CHUNK_SIZE + (size_t)sizes->slots * PL_IBV_SLOT_SIZE +
           (size_t)(PL_IBV_HELLO_SENDS + PL_IBV_HELLO_RECEIVES) * PL_IBV_HELLO_SIZE +
           receive_bytes(rail);
}

/* A connection's own receive buffers are neither touched nor registered until it is made. */
size_t pl_ibv_buffer_bytes(const struct pl_ibv_rail *rail)
{
    return mapped_bytes(rail) - (rail->shares_receives ? 0 : receive_bytes(rail));
}

static void *map(size_t size, char why[PL_IBV_WHY_SIZE])
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED)
        return memory;
    snprintf(why, PL_IBV_WHY_SIZE,
             "cannot allocate %zu bytes for the ibv conduit: %s. Lower PLENUM_IBV_RECEIVE_BUFFERS.",
             size, strerror(errno));
    return NULL;
}

static char *fill_pool(struct pl_ibv_pool *pool, char *memory, unsigned count, size_t size)
{
    for (pool->count = 0; pool->count < count; memory += size)
        pool->free[pool->count++] = memory;
    return memory;
}

static bool make_buffers(struct pl_channel *channel, char why[PL_IBV_WHY_SIZE])
{
    const struct pl_ibv_rail *rail = channel->rail;
    size_t size = mapped_bytes(rail);
    char *memory = channel->buffers = map(size, why);
    if (!memory)
        return false;
    /* A child has no use for them, and fork would copy every registered page. */
    madvise(memory, size, MADV_DONTFORK);
    channel->buffer_region =
        pl_ibv_register(rail, memory, pl_ibv_buffer_bytes(rail), IBV_ACCESS_LOCAL_WRITE, why);
    if (!channel->buffer_region)
        return false;
    channel->lkey = channel->buffer_region->lkey;
    memory = fill_pool(&channel->chunks, memory, channel->max.chunks, PL_IBV_CHUNK_SIZE);
    channel->hello_buffers =
        fill_pool(&channel->slots, memory, channel->max.slots, PL_IBV_SLOT_SIZE);
    channel->receive_buffers = channel->buffers + size - receive_bytes(rail);
    return true;
}

static bool watch(const struct pl_channel *channel, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0 &&
           fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 &&
           epoll_ctl(channel->alarm_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool lower_to_grant(struct pl_channel *channel, unsigned *size, unsigned granted)
{
    *size = PL_MIN(*size, granted);
    errno = PL_IBV_TOO_SMALL;
    return pl_ibv_fit_sizes(&channel->max);
}

static bool make_completion_queue(struct pl_channel *channel)
{
    struct ibv_context *context = channel->rail->port.context;
    unsigned vectors = (unsigned)PL_MAX(context->num_comp_vectors, 1);
    int vector = (int)((pl_job.host.index + channel->index) % vectors);
    channel->cq =
        ibv_create_cq(context, (int)channel->max.completions, NULL, channel->events, vector);
    return channel->cq &&
           lower_to_grant(channel, &channel->max.completions, (unsigned)channel->cq->cqe);
}

static bool make_receive_queue(struct pl_channel *channel)
{
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = channel->max.receives, .max_sge = 1}};
    channel->srq = ibv_create_srq(channel->rail->pd, &shared);
    return channel->srq && lower_to_grant(channel, &channel->max.receives,
                                          shared.attr.max_sge ? shared.attr.max_wr : 0);
}

static bool make_hello_queue(struct pl_channel *channel)
{
    struct ibv_qp_cap granted;
    channel->hello_qp = pl_ibv_create_qp(channel, IBV_QPT_UD, &granted);
    channel->max.hello_sends = granted.max_send_wr;
    channel->max.hello_receives = granted.max_recv_wr;
    return channel->hello_qp;
}

/* Peers know only channel 0's first window. */
static void start_credits(struct pl_channel *channel)
{
    channel->credits = pl_credit_pool(channel->max.queues * channel->max.receives, pl_job.size);
    if (!channel->srq) /* each peer must keep to its own queue */
        channel->credits.max_window = PL_MIN(channel->max.receives / 4, PL_CREDIT_MAX_WINDOW);
    channel->credits.first_window =
        channel->index ? channel->rail->peers[pl_job.rank].first_window
                       : PL_MIN(channel->credits.first_window, channel->credits.max_window);
}

/* Returns null, or the name of the call that failed and set errno. A twin rings the alarm of
 * "first" too. */
static const char *make_queues(struct pl_channel *channel, const struct pl_channel *first)
{
    struct ibv_context *context = channel->rail->port.context;
    channel->events = ibv_create_comp_channel(context);
    if (!channel->events)
        return "ibv_create_comp_channel";
    channel->alarm_fd = epoll_create1(EPOLL_CLOEXEC);
    if (channel->alarm_fd < 0)
        return "epoll_create1";
    if (!watch(channel, channel->events->fd) ||
        (channel->index == 0 && !watch(channel, context->async_fd)) ||
        (first && !watch(first, channel->alarm_fd)))
        return "epoll_ctl";
    if (!make_completion_queue(channel))
        return "ibv_create_cq";
    if (channel->rail->shares_receives && !make_receive_queue(channel))
        return "ibv_create_srq";
    return make_hello_queue(channel) ? NULL : "ibv_create_qp";
}

static void discard(struct pl_channel *channel)
{
    struct pl_ibv_rail *rail = channel->rail;
    if (channel->hello_qp)
        pl_ibv_destroy_qp(rail, channel->hello_qp);
    if (channel->srq)
        pl_ibv_check(rail, ibv_destroy_srq(channel->srq), "ibv_destroy_srq");
    if (channel->cq)
        pl_ibv_check(rail, ibv_destroy_cq(channel->cq), "ibv_destroy_cq");
    if (channel->alarm_fd >= 0)
        close(channel->alarm_fd);
    if (channel->events)
        pl_ibv_check(rail, ibv_destroy_comp_channel(channel->events), "ibv_destroy_comp_channel");
    if (channel->buffer_region)
        pl_ibv_deregister(rail, channel->buffer_region);
    if (channel->buffers)
        munmap(channel->buffers, mapped_bytes(rail));
    munmap(channel, channel_bytes());
}

static struct pl_channel *create_on_rail(struct pl_ibv_rail *rail, unsigned index,
                                         const struct pl_channel *first, char why[PL_IBV_WHY_SIZE])
{
    struct pl_channel *channel = map(channel_bytes(), why);
    if (!channel)
        return NULL;
    channel->index = index;
    channel->rail = rail;
    channel->alarm_fd = -1;
    channel->max = rail->wanted.channel;
    if (make_buffers(channel, why)) {
        const char *failed = make_queues(channel, first);
        if (!failed)
            return channel;
        pl_ibv_explain(rail, errno, failed, why);
    }
    discard(channel);
    return NULL;
}

struct pl_channel *pl_ibv_create_channel(unsigned index, char why[PL_IBV_WHY_SIZE])
{
    struct pl_channel *made[PL_IBV_MAX_RAILS] = {NULL};
    unsigned count = 0;
    do {
        made[count] = create_on_rail(&pl_ibv.rails[count], index, made[0], why);
        if (!made[count]) {
            while (count)
                discard(made[--count]);
            return NULL;
        }
    } while (++count < pl_ibv.rail_count);

    start_credits(made[0]);
    pl_ibv_start_receiving(made[0]);
    /* The first rail comes last, so that whoever finds the channel also finds its twins. */
    while (count--) {
        pl_ibv_listen(made[count]);
        pl_ibv.rails[count].channels[index] = made[count];
    }
    return made[0];
}
