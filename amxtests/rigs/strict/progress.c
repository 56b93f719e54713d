/* All that moves, at both ends. An operation is delayed before it is sent, after it has arrived,
 * and before its completion can be read. */
#include "strict.h"

#include <sys/epoll.h>

enum { MAX_EVENTS = 32, MAX_PACKETS_AN_EVENT = 64 };

/* Mostly soon, so that jobs stay short; now and then late enough to lose a race with a round trip.
 */
static uint64_t later(struct endpoint *endpoint, struct link *link, unsigned lane)
{
    uint64_t bits = draw(endpoint->domain);
    uint64_t due = endpoint->now + (bits >> 8) % (bits % 16 ? 3 : 40);
    if (lane == NO_LANE)
        return due;
    if (link->last_due[lane] < due)
        link->last_due[lane] = due;
    return link->last_due[lane];
}

bool is_silent(const struct domain *domain)
{
    return domain->arrivals >= domain->silent_after;
}

/* Whether reading the queue would lead somewhere without news from a socket. */
bool has_work(const struct endpoint *endpoint)
{
    if (endpoint->cq->ready.first)
        return true;
    return !is_silent(endpoint->domain) &&
           (endpoint->unsent.first || endpoint->arrived.first || endpoint->cq->delayed.first ||
            (endpoint->unexpected.first && endpoint->posted.first) ||
            endpoint->now < endpoint->busy_until || endpoint->now < endpoint->connecting_until);
}

static void complete(struct endpoint *endpoint, struct operation *operation, int error)
{
    operation->error = error;
    operation->node.due = later(endpoint, NULL, NO_LANE);
    push(&endpoint->cq->delayed, operation);
}

static void transmit(struct endpoint *endpoint, struct operation *operation)
{
    struct link *link = operation->link;
    if (link->fd < 0) {
        complete(endpoint, operation, FI_EHOSTUNREACH);
        return;
    }
    if (!operation->packet)
        read_sources(operation);
    send_packet(endpoint, link, operation->packet);
    operation->packet = NULL;
    if (operation->header.answer == NEVER)
        retire(endpoint, operation);
    else
        push(&link->unanswered, operation);
}

/* Manual progress lets an operation leave at once, but does not promise it. Most wait. */
void submit(struct endpoint *endpoint, struct operation *operation)
{
    operation->node.due = later(endpoint, operation->link, operation->header.lane);
    if (operation->node.due <= endpoint->now && !endpoint->unsent.first &&
        !is_silent(endpoint->domain))
        transmit(endpoint, operation);
    else
        push(&endpoint->unsent, operation);
}

static void answer(struct endpoint *endpoint, const struct packet *request, const void *data)
{
    size_t size = data ? request->header.size : 0;
    struct packet *packet = new_packet(
        (struct header){.kind = ANSWER, .serial = request->header.serial, .payload = size});
    /* A read may poll a flag that a thread of its owner's is raising. */
    if (size == sizeof(uint64_t) && (uintptr_t)data % size == 0)
        memcpy(packet->payload, &(uint64_t){__atomic_load_n((uint64_t *)data, __ATOMIC_ACQUIRE)},
               size);
    else if (data)
        memcpy(packet->payload, data, size);
    send_packet(endpoint, request->link, packet);
}

static void take_answer(struct endpoint *endpoint, struct packet *packet)
{
    struct queue *unanswered = &packet->link->unanswered;
    struct node *previous = NULL, *node = unanswered->first;
    for (; ((struct operation *)node)->header.serial != packet->header.serial; node = node->next)
        previous = node;
    struct operation *operation = take(unanswered, previous);
    operation->packet = packet;
    complete(endpoint, operation, 0);
}

static void serve_link(struct endpoint *endpoint, struct link *link)
{
    flush_link(endpoint, link);
    struct packet *packet;
    for (int i = 0; i < MAX_PACKETS_AN_EVENT && (packet = receive_packet(endpoint, link)); i++) {
        if (packet->header.kind == ANSWER) {
            take_answer(endpoint, packet);
            continue;
        }
        if (packet->header.answer == ON_ARRIVAL)
            answer(endpoint, packet, NULL);
        packet->node.due = later(endpoint, link, packet->header.lane);
        push(&endpoint->arrived, packet);
        endpoint->domain->arrivals++;
    }
    for (struct operation *lost; link->fd < 0 && (lost = pop(&link->unanswered));)
        complete(endpoint, lost, FI_EHOSTUNREACH);
}

/* A long write may show its second half first. Returns whether all of it has landed. */
static bool land(struct endpoint *endpoint, struct packet *packet)
{
    struct region *region = remote_region(endpoint, &packet->header, FI_REMOTE_WRITE);
    if (region->gpu_view) {
        hold_write(region, packet);
        return true;
    }
    char *target = remote_memory(endpoint, &packet->header, FI_REMOTE_WRITE);
    size_t size = packet->header.size, half = size / 16 * 8;
    if (half && packet->header.lane == NO_LANE && !packet->half_written) {
        memcpy(target + half, packet->payload + half, size - half);
        packet->half_written = true;
        return false;
    }
    memcpy(target, packet->payload, packet->half_written ? half : size);
    return true;
}

static void deliver(struct endpoint *endpoint, struct packet *packet)
{
    const struct header *header = &packet->header;
    if (header->kind == SEND) {
        push(&endpoint->unexpected, packet);
        return;
    }
    REQUIRE(!profile.target_knows_initiator || knows(endpoint->av, header->origin),
            "the target of RMA lacks the initiator in its address vector");
    uint64_t old, access = (header->fetches || header->kind == READ ? FI_REMOTE_READ : 0);
    if (header->kind == WRITE || (header->kind == ATOMIC && header->op != FI_ATOMIC_READ))
        access |= FI_REMOTE_WRITE;
    REQUIRE(!(access & ~endpoint->caps), "the target did not ask for the remote capability");

    const void *result = NULL;
    if (header->kind == READ) {
        result = remote_memory(endpoint, header, access);
    } else if (header->kind == ATOMIC) {
        apply_atomic(header, remote_memory(endpoint, header, access), packet->payload, &old);
        result = header->fetches ? &old : NULL;
    } else if (!land(endpoint, packet)) {
        push(&endpoint->arrived, packet);
        return;
    }
    if (header->answer == ON_DELIVERY)
        answer(endpoint, packet, result);
    free_packet(packet);
}

static void match_messages(struct endpoint *endpoint)
{
    while (endpoint->unexpected.first && endpoint->posted.first) {
        struct operation *receive = pop(&endpoint->posted);
        receive->packet = pop(&endpoint->unexpected);
        REQUIRE(receive->packet->header.size <= receive->header.size,
                "a message is longer than the buffer that receives it");
        if (receive->packet->header.answer == ON_DELIVERY)
            answer(endpoint, receive->packet, NULL);
        complete(endpoint, receive, 0);
    }
}

void progress(struct endpoint *endpoint)
{
    uint64_t now = ++endpoint->now;
    if (is_silent(endpoint->domain))
        return;
    struct queue due = take_due(&endpoint->unsent, now);
    for (struct operation *operation; (operation = pop(&due));)
        transmit(endpoint, operation);

    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(endpoint->cq->events, events, MAX_EVENTS, 0);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr == endpoint)
            accept_link(endpoint);
        else if (events[i].data.ptr)
            serve_link(endpoint, events[i].data.ptr);

    due = take_due(&endpoint->arrived, now);
    for (struct packet *packet; (packet = pop(&due));)
        deliver(endpoint, packet);
    match_messages(endpoint);

    due = take_due(&endpoint->cq->delayed, now);
    for (struct operation *operation; (operation = pop(&due));)
        push(&endpoint->cq->ready, operation);
}
