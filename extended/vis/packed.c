/* Non-contiguous transfers as messages, each with a description of the remote bytes that it
 * concerns. Both directions rely on one worker keeping its messages to a peer in order. */
#include "transfer.h"

#include <stdlib.h>

#include "core.h"

static pl_handler_id put_id, get_id, data_id;

enum {
    BUFFER_SIZE = 16 * 1024, /* on the stack */
    /* A get asks for this much at a time, and again while less is on its way. That bounds what the
     * owner must queue for an initiator that has stopped polling. */
    GET_PORTION = 256 * 1024,
};

struct put_head {
    struct pl_counter *counter; /* null if a later message vouches for this one */
    size_t size;                /* of the data, which follows the description */
};

struct get_head {
    struct get *get;
    size_t size;
};

/* Once its first request has left, a get belongs to the handler of its replies. */
struct get {
    struct pl_counter *counter;
    size_t unasked, awaited;
    struct pl_walk *remote, *local; /* cut to size, in the same block */
};

static size_t room_for(pl_rank peer, size_t head_size)
{
    size_t piece = pl_am_piece_size(peer, head_size);
    return PL_MIN(piece, (size_t)BUFFER_SIZE);
}

void pl_packed_put_next(struct pl_vis_rest *rest, struct pl_counter *counter,
                        enum pl_when_full when_full)
{
    _Alignas(PL_CACHE_LINE) char buffer[BUFFER_SIZE];
    size_t room = room_for(rest->target.peer, sizeof(struct put_head));
    room = PL_MAX(room, pl_walk_least_room(rest->dest));
    struct put_head head = {.size = rest->size};
    size_t described = pl_walk_describe(rest->dest, buffer, room, true, &head.size);
    pl_walk_gather(rest->source, buffer + described, head.size);
    rest->size -= head.size;
    /* A sender that does not wait may go on through another worker, so each message counts. */
    bool more = rest->size && when_full == PL_POLL;
    head.counter = more ? NULL : counter;
    counter->started += !more;
    struct pl_message message = {.handler = put_id,
                                 .head = &head,
                                 .head_size = sizeof head,
                                 .data = buffer,
                                 .size = described + head.size,
                                 .more = rest->size != 0};
    pl_am_request(rest->target.peer, &message, when_full);
}

static void open_checked(struct pl_walk *walk, const struct pli_token *token, size_t size,
                         const char *what)
{
    pl_walk_open(walk, token->data);
    gex_Memvec_t extent = pl_walk_extent(walk, size);
    pl_check_own_range(token->source, extent.gex_addr, extent.gex_len, what);
}

static void on_put(struct pli_token *token)
{
    const struct put_head *head = token->head;
    struct pl_walk walk;
    open_checked(&walk, token, head->size, "a non-contiguous put");
    pl_walk_scatter(&walk, (char *)token->data + token->size - head->size, head->size);
    if (head->counter)
        pl_am_acknowledge(token, head->counter);
}

static bool ask(pl_rank peer, struct get *get, enum pl_when_full when_full)
{
    _Alignas(PL_CACHE_LINE) char buffer[BUFFER_SIZE];
    struct get_head head = {get, PL_MIN(get->unasked, (size_t)GET_PORTION)};
    size_t described = pl_walk_describe(get->remote, buffer, sizeof buffer, false, &head.size);
    get->unasked -= head.size;
    get->awaited += head.size;
    struct pl_message message = {.handler = get_id,
                                 .head = &head,
                                 .head_size = sizeof head,
                                 .data = buffer,
                                 .size = described};
    return pl_am_request(peer, &message, when_full);
}

bool pl_packed_get(pl_rank peer, const struct pl_walk *remote, const struct pl_walk *local,
                   size_t size, struct pl_counter *counter, enum pl_when_full when_full)
{
    const size_t remote_size = pl_walk_size(remote), local_size = pl_walk_size(local);
    struct get *get = pl_malloc(sizeof *get + remote_size + local_size);
    *get = (struct get){.counter = counter, .unasked = size};
    get->remote = memcpy(get + 1, remote, remote_size);
    get->local = memcpy((char *)(get + 1) + remote_size, local, local_size);
    if (!ask(peer, get, when_full)) {
        free(get);
        return false;
    }
    counter->started++;
    return true;
}

static void on_get(struct pli_token *token)
{
    _Alignas(PL_CACHE_LINE) char buffer[BUFFER_SIZE];
    const struct get_head *head = token->head;
    const size_t room = room_for(token->source, sizeof *head);
    struct pl_walk walk;
    open_checked(&walk, token, head->size, "a non-contiguous get");
    for (size_t left = head->size, part; left; left -= part) {
        part = PL_MIN(left, room);
        pl_walk_gather(&walk, buffer, part);
        pl_am_reply(token->source, &(struct pl_message){.handler = data_id,
                                                        .head = head,
                                                        .head_size = sizeof *head,
                                                        .data = buffer,
                                                        .size = part,
                                                        .more = part < left});
    }
}

static void on_data(struct pli_token *token)
{
    struct get *get = ((const struct get_head *)token->head)->get;
    get->awaited -= token->size;
    if (get->unasked && get->awaited < GET_PORTION)
        ask(token->source, get, PL_QUEUE);
    pl_walk_scatter(get->local, token->data, token->size);
    if (!get->awaited) {
        pl_counter_finish(get->counter, 1);
        free(get);
    }
}

void pl_packed_start(void)
{
    put_id = pl_am_register(on_put, PL_CONCURRENT);
    get_id = pl_am_register(on_get, PL_CONCURRENT);
    data_id = pl_am_register(on_data, PL_CONCURRENT);
}
