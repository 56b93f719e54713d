#include "am/send.h"

#include <stdio.h>

#include "am/backlog.h"
#include "am/wait.h"

static void describe_full_lane(void *peer, char *text, size_t size)
{
    snprintf(text, size, "room in the queue to rank %u, which takes no requests", *(pl_rank *)peer);
}

static PL_NOINLINE void send_as_room_comes(struct pl_outgoing *message)
{
    struct pl_wait wait = {.call = "a request",
                           .stalled = describe_full_lane,
                           .context = &message->peer,
                           .unannounced = true};
    for (bool sent = false; !sent;) {
        size_t size_before = message->size;
        pl_wait_step(&wait);
        sent = pl_try_send(message, PL_NEVER_QUEUE);
        if (message->size != size_before)
            wait.patience = (struct pli_patience){0};
    }
}

bool pl_send(struct pl_outgoing *message, enum pl_when_full when_full)
{
    if (when_full != PL_POLL)
        return pl_try_send(message, when_full == PL_QUEUE ? PL_ALWAYS_QUEUE : PL_QUEUE_IF_BEGUN);
    if (!pl_try_send(message, PL_NEVER_QUEUE))
        send_as_room_comes(message);
    return true;
}

static bool send_internal(pl_rank peer, const struct pl_message *message, unsigned direction,
                          enum pl_when_full when_full)
{
    pl_assert(message->head_size <= PL_MAX_HEAD && message->head_size % 4 == 0);
    pl_assert(message->dest ? direction == GEX_FLAG_AM_REQUEST : message->size <= PLI_MAX_MEDIUM);
    struct pl_header header =
        pl_internal_header(message->handler, message->head_size,
                           direction | (message->dest ? GEX_FLAG_AM_LONG : GEX_FLAG_AM_MEDIUM));
    if (!message->dest &&
        pl_send_directly(peer, header, message->head, message->data, message->size, message->more))
        return true;
    struct pl_outgoing outgoing = {.header = header,
                                   .peer = peer,
                                   .more = message->more,
                                   .borrowed = message->borrowed,
                                   .args = message->head,
                                   .data = message->data,
                                   .size = message->size,
                                   .tail = {(uintptr_t)message->dest, message->size}};
    return pl_send(&outgoing, when_full);
}

bool pl_am_request(pl_rank peer, const struct pl_message *message, enum pl_when_full when_full)
{
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    return send_internal(peer, message, GEX_FLAG_AM_REQUEST, when_full);
}

bool pl_am_requests_wait(pl_rank peer)
{
    return !pl_nothing_waits_before(peer, PL_REQUEST_LANE);
}

void pl_am_reply(pl_rank peer, const struct pl_message *message)
{
    pl_assert(!message->borrowed);
    send_internal(peer, message, GEX_FLAG_AM_REPLY, PL_QUEUE);
}

size_t pl_am_piece_size(pl_rank peer, size_t head_size)
{
    size_t data_at = pl_medium_data_at((unsigned)(head_size / sizeof(uint32_t)));
    size_t max_message = pl_transports[pl_transport_to(peer)].limits.max_message;
    return PL_MIN(max_message - data_at, PLI_MAX_MEDIUM);
}
