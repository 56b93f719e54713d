#include "am/pieces.h"

static char *reserve(struct pl_link *link, const struct pl_outgoing *message, size_t size)
{
    return link->ops.reserve(link->channel, message->peer, pl_lane_of(message->header), size);
}

static bool send_whole(struct pl_link *link, const struct pl_outgoing *message)
{
    size_t data_at = pl_medium_data_at(message->header.nargs);
    size_t total = message->size ? data_at + message->size : pl_short_size(message->header.nargs);
    char *room = reserve(link, message, total);
    if (!room)
        return false;
    pl_write_head(room, message->header, message->args);
    if (message->size)
        memcpy(room + data_at, message->data, message->size);
    link->ops.commit(link->channel, total, message->more);
    return true;
}

/* Stands in for send_run, one piece at a time. */
static size_t send_piece(struct pl_link *link, const struct pl_outgoing *message,
                         const struct pl_run *run)
{
    size_t size = PL_MIN(run->size, link->max_message - PL_PIECE_DATA_AT);
    char *room = reserve(link, message, PL_PIECE_DATA_AT + size);
    if (!room)
        return 0;
    memcpy(room, &run->label, sizeof run->label);
    memcpy(room + sizeof run->label, &run->where, sizeof run->where);
    memcpy(room + PL_PIECE_DATA_AT, run->data, size);
    link->ops.commit(link->channel, PL_PIECE_DATA_AT + size, true);
    return size;
}

static bool send_pieces(struct pl_link *link, struct pl_outgoing *message)
{
    struct pl_header header = pl_make_header(0, message->header.kind | PL_PIECE, 0, 0);
    struct pl_run run = {.where = message->tail.where + message->tail.total - message->size,
                         .data = message->data,
                         .size = message->size};
    memcpy(&run.label, &header, sizeof header);
    size_t sent = link->ops.send_run
                      ? link->ops.send_run(link->channel, message->peer, pl_lane_of(header), &run)
                      : send_piece(link, message, &run);
    message->data += sent;
    message->size -= sent;
    return sent > 0;
}

bool pl_write_message(struct pl_link *link, struct pl_outgoing *message)
{
    if (!(message->header.kind & PL_TAIL))
        return send_whole(link, message);

    size_t tail_at = pl_tail_at(message->header.nargs), data_at = tail_at + sizeof message->tail;
    while (data_at + message->size > link->max_message)
        if (!send_pieces(link, message))
            return false;
    char *room = reserve(link, message, data_at + message->size);
    if (!room)
        return false;
    pl_write_head(room, message->header, message->args);
    memcpy(room + tail_at, &message->tail.where, sizeof(uint64_t));
    memcpy(room + tail_at + sizeof(uint64_t), &message->tail.total, sizeof(uint64_t));
    if (message->size)
        memcpy(room + data_at, message->data, message->size);
    link->ops.commit(link->channel, data_at + message->size, message->more);
    return true;
}
