#include "am/send.h"

#include <stdio.h>

#include "am/backlog.h"
#include "am/wait.h"

/* After so long without room, a sender that may wait stops competing for it. */
#define QUEUE_UP_AFTER PL_MS

static void describe_full_lane(void *context, char *text, size_t size)
{
    const struct pl_sender *sender = context;
    snprintf(text, size, "room in the queue to rank %u%s", sender->peer,
             sender->lane == PL_REQUEST_LANE ? ", which takes no requests" : "");
}

void pl_send_as_room_comes(struct pl_sender *sender)
{
    struct pl_wait wait = {.call = sender->lane == PL_REQUEST_LANE ? "a request" : "a put or get",
                           .stalled = describe_full_lane,
                           .context = sender,
                           .unannounced = true};
    for (uint64_t moved_at = pl_now_ns();
         !pl_lane_waits(sender->peer, sender->lane) && pl_now_ns() - moved_at < QUEUE_UP_AFTER;) {
        size_t left_before = *sender->left;
        pl_wait_step(&wait);
        if (sender->try(sender->what, PL_NEVER_QUEUE))
            return;
        if (*sender->left != left_before) {
            wait.patience = (struct pli_patience){0};
            moved_at = pl_now_ns();
        }
    }
    struct pl_counter queued = {0};
    *sender->borrowed = true;
    sender->try(sender->what, PL_ALWAYS_QUEUE);
    pl_mark_backlog(sender->peer, sender->lane, &queued);
    while (!pl_counter_done(&queued))
        pl_wait_step(&wait);
}

static bool try_message(void *message, enum pl_queueing queueing)
{
    return pl_try_send(message, queueing);
}

bool pl_send(struct pl_outgoing *message, enum pl_when_full when_full)
{
    bool sent = pl_try_send(message, pl_queueing_for(when_full));
    if (pl_likely(sent) || when_full != PL_POLL)
        return sent;
    pl_send_as_room_comes(&(struct pl_sender){message->peer, PL_REQUEST_LANE, try_message, message,
                                              &message->size, &message->borrowed});
    return true;
}

PL_INLINE struct pl_header header_of(const struct pl_message *message, unsigned direction)
{
    pl_assert(message->head_size <= PL_MAX_HEAD && message->head_size % 4 == 0);
    pl_assert(message->dest ? direction == GEX_FLAG_AM_REQUEST : message->size <= PLI_MAX_MEDIUM);
    unsigned kind = direction | (message->dest ? GEX_FLAG_AM_LONG : GEX_FLAG_AM_MEDIUM);
    struct pl_header header = pl_internal_header(message->handler, message->head_size, kind);
    header.topic = message->topic;
    return header;
}

struct pl_outgoing pl_outgoing_of(pl_rank peer, const struct pl_message *message,
                                  unsigned direction)
{
    return (struct pl_outgoing){.header = header_of(message, direction),
                                .peer = peer,
                                .more = message->more,
                                .borrowed = message->borrowed,
                                .args = message->head,
                                .data = message->data,
                                .size = message->size,
                                .tail = {(uintptr_t)message->dest, message->size}};
}

static PL_NOINLINE bool send_slowly(pl_rank peer, const struct pl_message *message,
                                    unsigned direction, enum pl_when_full when_full)
{
    struct pl_outgoing outgoing = pl_outgoing_of(peer, message, direction);
    return pl_send(&outgoing, when_full);
}

PL_INLINE bool send_internal(pl_rank peer, const struct pl_message *message, unsigned direction,
                             enum pl_when_full when_full)
{
    return (!message->dest && pl_send_directly(peer, header_of(message, direction), message->head,
                                               message->data, message->size, message->more)) ||
           send_slowly(peer, message, direction, when_full);
}

bool pl_am_request(pl_rank peer, const struct pl_message *message, enum pl_when_full when_full)
{
    if (when_full == PL_POLL)
        pl_poll_occasionally(0);
    return send_internal(peer, message, GEX_FLAG_AM_REQUEST, when_full);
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

size_t pl_am_bulk_size(pl_rank peer, size_t head_size)
{
    enum { TINY_PIECE = 2048, BULK = 32768 };
    size_t piece = pl_am_piece_size(peer, head_size);
    return piece < TINY_PIECE && pl_transports[pl_transport_to(peer)].ops.send_run ? BULK : piece;
}
