/* Checks a request, and refuses or queues it. */
#include "strict.h"

#define KNOWN_FLAGS                                                                    \
    (FI_COMPLETION | FI_MORE | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
     FI_DELIVERY_COMPLETE)

enum { REFUSE_ONE_IN = 32, MAX_BACKLOG = 1 << 20, CONTEXT_WORDS = sizeof(struct fi_context2) / 8 };

static void scribble(void *context, uint64_t word)
{
    for (size_t i = 0; i < CONTEXT_WORDS; i++)
        memcpy((char *)context + i * sizeof word, &word, sizeof word);
}

static uint64_t mark_of(const struct endpoint *endpoint, const void *context)
{
    return endpoint->salt ^ (uintptr_t)context;
}

static bool is_marked(const struct endpoint *endpoint, const void *context)
{
    uint64_t marked[CONTEXT_WORDS];
    scribble(marked, mark_of(endpoint, context));
    return !memcmp(context, marked, sizeof marked);
}

static void claim_context(const struct endpoint *endpoint, void *context)
{
    REQUIRE(context, "FI_CONTEXT2: an operation has no context");
    for (const struct endpoint *any = endpoint->domain->endpoints; any; any = any->next)
        REQUIRE(!is_marked(any, context), "FI_CONTEXT2: a context is in use twice");
    scribble(context, mark_of(endpoint, context));
}

void return_context(const struct endpoint *endpoint, const struct operation *operation)
{
    if (!(profile.mode & FI_CONTEXT2) || !operation->context)
        return;
    REQUIRE(is_marked(endpoint, operation->context),
            "FI_CONTEXT2: a context was changed while in use");
    scribble(operation->context, ~mark_of(endpoint, operation->context));
}

void retire(struct endpoint *endpoint, struct operation *operation)
{
    for (size_t i = 0; i < 3; i++)
        if (operation->regions[i])
            operation->regions[i]->users--;
    --*(operation->header.kind == RECEIVE ? &endpoint->receives : &endpoint->transmits);
    endpoint->promised -= operation->header.answer != NEVER;
    free_packet(operation->packet);
    free(operation);
}

void read_sources(struct operation *operation)
{
    size_t size = operation->header.size;
    operation->packet = new_packet(operation->header);
    if (operation->source)
        memcpy(operation->packet->payload, operation->source, size);
    if (operation->compare)
        memcpy(operation->packet->payload + size, operation->compare, size);
}

static unsigned lane_of(enum kind kind, uint64_t order)
{
    static const uint64_t orders[LANES] = {[SEND] = FI_ORDER_SAS,
                                           [WRITE] = FI_ORDER_RMA_WAW,
                                           [READ] = FI_ORDER_RMA_RAR,
                                           [ATOMIC] = FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
                                                      FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW};
    if (order & FI_ORDER_WAW && (kind == WRITE || kind == ATOMIC))
        return WRITE;
    return order & orders[kind] ? kind : NO_LANE;
}

/* These are the capabilities that it needs, and the flags of its completion. */
static uint64_t flags_of(const struct request *request)
{
    static const uint64_t flags[] = {[SEND] = FI_MSG | FI_SEND,
                                     [RECEIVE] = FI_MSG | FI_RECV,
                                     [WRITE] = FI_RMA | FI_WRITE,
                                     [READ] = FI_RMA | FI_READ};
    if (request->kind == ATOMIC)
        return FI_ATOMIC | (request->result ? FI_READ : FI_WRITE);
    return flags[request->kind];
}

static void check_request(const struct endpoint *endpoint, const struct request *request)
{
    bool is_send = request->kind == SEND;
    REQUIRE(endpoint->enabled, "an operation came before fi_enable");
    REQUIRE(!(flags_of(request) & ~endpoint->caps), "an operation's capability was not asked for");
    REQUIRE(!(request->flags & ~KNOWN_FLAGS), "an operation's flags are not modelled");
    if (request->kind == RECEIVE)
        return;
    REQUIRE(request->peer < endpoint->av->count, "the peer is not in the address vector");
    REQUIRE(request->size <= (is_send ? profile.max_send : profile.max_rma),
            "%zu bytes exceed the largest %s", request->size, is_send ? "message" : "transfer");
    REQUIRE(!(request->flags & FI_INJECT) ||
                request->size <= (is_send ? profile.max_inject : profile.max_rma_inject),
            "%zu bytes exceed the inject size", request->size);
}

/* Null means "try again", which only a read of the completion queue mends. */
static struct link *usable_link(struct endpoint *endpoint, struct peer *peer)
{
    if (!peer->link) {
        endpoint->connecting_until = endpoint->now + 2;
        if ((peer->link = connect_link(endpoint, peer->port)))
            peer->link->usable_at = endpoint->connecting_until;
    }
    if (endpoint->now >= endpoint->busy_until && draw(endpoint->domain) % REFUSE_ONE_IN == 0)
        endpoint->busy_until = endpoint->now + 1;
    bool usable = peer->link && endpoint->now >= peer->link->usable_at &&
                  peer->link->backlog < MAX_BACKLOG && endpoint->now >= endpoint->busy_until &&
                  endpoint->transmits < profile.queue_size;
    return usable ? peer->link : NULL;
}

static struct header header_of(struct endpoint *endpoint, const struct request *request)
{
    bool awaits_delivery =
        request->kind == READ || request->result || request->flags & FI_DELIVERY_COMPLETE;
    return (struct header){.serial = ++endpoint->serial,
                           .key = request->key,
                           .address = request->address,
                           .size = request->size,
                           .payload = request->kind == ATOMIC ? 2 * request->size
                                      : request->kind == READ ? 0
                                                              : request->size,
                           .origin = endpoint->port,
                           .kind = request->kind,
                           .answer = request->no_completion ? NEVER
                                     : awaits_delivery      ? ON_DELIVERY
                                                            : ON_ARRIVAL,
                           .datatype = request->datatype,
                           .op = request->op,
                           .fetches = request->result != NULL};
}

static void find_regions(struct endpoint *endpoint, const struct request *request,
                         struct region *regions[3])
{
    uint64_t reading = request->kind == SEND ? FI_SEND : FI_WRITE;
    uint64_t writing = request->kind == RECEIVE ? FI_RECV : FI_READ;
    size_t size = request->size, held = request->flags & FI_INJECT ? 0 : size;
    regions[0] = local_region(endpoint, request->source, held, request->source_desc, reading);
    regions[1] = local_region(endpoint, request->compare, held, request->compare_desc, reading);
    regions[2] = local_region(endpoint, request->result, size, request->result_desc, writing);
}

ssize_t post(struct fid_ep *fid, struct request request)
{
    struct endpoint *endpoint = (struct endpoint *)fid;
    INSIDE(endpoint->domain);
    check_request(endpoint, &request);
    struct operation draft = {.source = request.source,
                              .compare = request.compare,
                              .result = request.result,
                              .context = request.context,
                              .flags = flags_of(&request)};
    find_regions(endpoint, &request, draft.regions);
    draft.source = local_memory(draft.regions[0], request.source);
    draft.result = local_memory(draft.regions[2], request.result);
    if (profile.pins_sources_for_writing && request.source && !draft.regions[0] &&
        request.size > profile.max_inject && !is_writable(request.source, request.size))
        return -FI_EFAULT;

    if (request.kind == RECEIVE) {
        if (endpoint->receives >= profile.queue_size || draw(endpoint->domain) % REFUSE_ONE_IN == 0)
            return -FI_EAGAIN;
    } else if (!(draft.link = usable_link(endpoint, &endpoint->av->peers[request.peer]))) {
        ring_if_needed(endpoint->cq);
        return -FI_EAGAIN;
    }

    struct operation *operation = allocate(sizeof *operation);
    *operation = draft;
    operation->header = header_of(endpoint, &request);
    for (size_t i = 0; i < 3; i++)
        if (operation->regions[i])
            operation->regions[i]->users++;
    if (!request.no_completion) {
        REQUIRE(++endpoint->promised <= endpoint->cq->size || !endpoint->domain->may_overrun,
                "the completion queue may overrun: more operations are under way than it holds");
        if (profile.mode & FI_CONTEXT2)
            claim_context(endpoint, request.context);
    }
    if (request.kind == RECEIVE) {
        endpoint->receives++;
        push(&endpoint->posted, operation);
    } else {
        endpoint->transmits++;
        operation->header.lane = lane_of(request.kind, endpoint->order);
        if (request.flags & FI_INJECT)
            read_sources(operation);
        submit(endpoint, operation);
    }
    ring_if_needed(endpoint->cq);
    return 0;
}
