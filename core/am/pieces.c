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

static bool send_piece(struct pl_link *link, struct pl_outgoing *message)
{
    size_t size = PL_MIN(message->size, link->max_message - PL_PIECE_DATA_AT);
    char *room = reserve(link, message, PL_PIECE_DATA_AT + size);
    if (!room)
        return false;
    struct pl_header header = pl_make_header(0, message->header.kind | PL_PIECE, 0, 0);
    uint64_t where = message->tail.where + message->tail.total - message->size;
    memcpy(room, &header, sizeof header);
    memcpy(room + sizeof header, &where, sizeof where);
    memcpy(room + PL_PIECE_DATA_AT, message->data, size);
    link->ops.commit(link->channel, PL_PIECE_DATA_AT + size, true);
    message->data += size;
    message->size -= size;
    return true;
}

bool pl_write_message(struct pl_link *link, struct pl_outgoing *message)
{
    if (!(message->header.kind & PL_TAIL))
        return send_whole(link, message);

    size_t tail_at = pl_tail_at(message->header.nargs), data_at = tail_at + sizeof message->tail;
    while (data_at + message->size > link->max_message)
        if (!send_piece(link, message))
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
