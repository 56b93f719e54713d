#include "group/stream.h"

#include <stdlib.h>
#include <string.h>

enum {
    CREDIT_BATCH = PL_STREAM_WINDOW / 4,
    PIECE_COST = 96, /* about what a waiting piece takes beyond its data */
    FIRST_TABLE_SIZE = 4,
    MAX_OVERDRAFT = 1 << 30, /* positions are compared modulo 2^32 */
};

/* A message that has to wait: for the runner, for a gap to close, or to be taken. */
struct piece {
    struct pl_mail mail;
    struct pl_stream_head head;
    pl_rank source;
    uint32_t size;
    _Alignas(16) char data[];
};

static pl_handler_id credit_handler;

static struct piece *piece_of(const struct pl_node *node)
{
    return PL_ENTRY(node, struct piece, mail.node);
}

static bool is_before(uint32_t position, uint32_t other)
{
    return (int32_t)(position - other) < 0;
}

static uint32_t cost_of(size_t size)
{
    return (uint32_t)size + PIECE_COST;
}

/* The table. */

static void make_table(struct pl_streams *set, uint32_t size)
{
    set->table = pl_calloc(size, sizeof(struct pl_stream *));
    set->mask = size - 1;
}

void pl_streams_open(struct pl_streams *set, const struct pl_stream_type *type,
                     struct pl_actor *actor)
{
    *set = (struct pl_streams){.type = type, .actor = actor};
    make_table(set, FIRST_TABLE_SIZE);
}

static void free_pieces(struct pl_queue *queue)
{
    for (struct pl_node *node; (node = pl_queue_pop(queue));)
        free(piece_of(node));
}

pl_rank pl_streams_close(struct pl_streams *set)
{
    pl_rank unread = PL_NO_RANK;
    for (uint32_t i = 0; i <= set->mask; i++) {
        struct pl_stream *stream = set->table[i];
        if (!stream)
            continue;
        if (stream->ready.first || stream->early.first)
            unread = stream->job_rank;
        free_pieces(&stream->ready);
        free_pieces(&stream->early);
        pl_free_unshared(stream);
    }
    free((void *)set->table);
    return unread;
}

/* Fibonacci hashing, since a butterfly's peers differ by powers of two. */
PL_INLINE struct pl_stream **slot_of(const struct pl_streams *set, uint32_t peer)
{
    uint32_t i = (uint32_t)(peer * UINT64_C(0x9e3779b97f4a7c15) >> 40) & set->mask;
    while (set->table[i] && set->table[i]->peer != peer)
        i = (i + 1) & set->mask;
    return &set->table[i];
}

static PL_COLD struct pl_stream *add_stream(struct pl_streams *set, uint32_t peer, pl_rank job_rank)
{
    uint32_t size = set->mask + 1;
    if (2 * ++set->count > size) {
        struct pl_stream **old = set->table;
        make_table(set, 2 * size);
        for (uint32_t i = 0; i < size; i++)
            if (old[i])
                *slot_of(set, old[i]->peer) = old[i];
        free((void *)old);
    }
    struct pl_stream *stream = pl_alloc_unshared(set->type->stream_size);
    *stream = (struct pl_stream){.set = set, .peer = peer, .job_rank = job_rank};
    return *slot_of(set, peer) = stream;
}

struct pl_stream *pl_stream_to(struct pl_streams *set, uint32_t peer, pl_rank job_rank)
{
    struct pl_stream *stream = *slot_of(set, peer);
    return pl_likely(stream) ? stream : add_stream(set, peer, job_rank);
}

/* Sending. */

static struct pl_stream_head head_for(const struct pl_stream *stream, uint64_t tag)
{
    const struct pl_actor *actor = stream->set->actor;
    return (struct pl_stream_head){
        .id = atomic_load_explicit(&actor->id, memory_order_relaxed),
        .to = stream->peer,
        .from = atomic_load_explicit(&actor->member, memory_order_relaxed),
        .position = stream->sent,
        .consumed = stream->consumed,
        .tag = tag,
    };
}

static bool has_credit(const struct pl_stream *stream, uint32_t up_to)
{
    return up_to - stream->credited <= (stream->overdraws ? MAX_OVERDRAFT : PL_STREAM_WINDOW);
}

/* Behind a backlog that a flood keeps filled, room would never come. The window bounds what joins
 * it. */
static bool send_piece(const struct pl_stream *stream, const struct pl_message *message)
{
    return pl_am_request(stream->job_rank, message, stream->set->type->when_full) ||
           (pl_am_requests_wait(stream->job_rank) &&
            pl_am_request(stream->job_rank, message, PL_QUEUE));
}

enum pl_sent pl_stream_write(struct pl_stream *stream, uint64_t tag, const char *data, size_t size,
                             size_t unit, size_t *done)
{
    const struct pl_stream_type *type = stream->set->type;
    struct pl_stream_head head = head_for(stream, tag);
    struct pl_message message = {.handler = type->handler,
                                 .head = &head,
                                 .head_size = sizeof head,
                                 .borrowed = stream->lends};
    size_t max = size ? pl_am_piece_size(stream->job_rank, sizeof head) : 0;
    if (size > max)
        max -= max % unit;
    for (;;) {
        message.data = data + *done;
        message.size = PL_MIN(max, size - *done);
        size_t left = size - *done - message.size;
        uint32_t end = head.position + cost_of(message.size);
        if (!has_credit(stream, end))
            return PL_NO_CREDIT;
        message.more = left && has_credit(stream, end + cost_of(PL_MIN(max, left)));
        if (!send_piece(stream, &message))
            return PL_NO_ROOM;
        stream->sent = head.position = end;
        stream->reported = head.consumed;
        *done += message.size;
        if (!left)
            return PL_ALL_SENT;
    }
}

/* Receiving. */

static PL_NOINLINE void send_credit(struct pl_stream *stream)
{
    struct pl_stream_head head = head_for(stream, 0);
    stream->reported = stream->consumed;
    stream->owes_credit = false;
    pl_am_reply(
        stream->job_rank,
        &(struct pl_message){.handler = credit_handler, .head = &head, .head_size = sizeof head});
}

PL_INLINE bool offer(struct pl_stream *stream, uint64_t tag, const char *data, size_t size)
{
    if (!stream->set->type->take(stream, tag, data, size))
        return false;
    stream->consumed += cost_of(size);
    if (stream->consumed - stream->reported >= CREDIT_BATCH || stream->owes_credit)
        send_credit(stream);
    return true;
}

bool pl_stream_read(struct pl_stream *stream)
{
    bool any = false;
    for (struct piece *piece; (piece = piece_of(stream->ready.first)); any = true) {
        if (!offer(stream, piece->head.tag, piece->data, piece->size))
            break;
        pl_queue_pop(&stream->ready);
        free(piece);
    }
    return any;
}

/* Every message carries credit, and messages overtake each other. */
PL_INLINE struct pl_stream *take_credit(struct pl_streams *set, const struct pl_stream_head *head,
                                        pl_rank source)
{
    struct pl_stream *stream = pl_stream_to(set, head->from, source);
    if (head->consumed - stream->credited <= stream->sent - stream->credited)
        stream->credited = head->consumed;
    return stream;
}

static void insert_early(struct pl_queue *early, struct piece *piece)
{
    uint32_t position = piece->head.position;
    if (!early->first || is_before(piece_of(early->last)->head.position, position)) {
        pl_queue_push(early, &piece->mail.node);
        return;
    }
    struct pl_node **at = &early->first;
    while (is_before(piece_of(*at)->head.position, position))
        at = &(*at)->next;
    piece->mail.node.next = *at;
    *at = &piece->mail.node;
}

static void keep(struct pl_stream *stream, struct piece *piece)
{
    insert_early(&stream->early, piece);
    while ((piece = piece_of(stream->early.first)) && piece->head.position == stream->received) {
        stream->received += cost_of(piece->size);
        pl_queue_push(&stream->ready, pl_queue_pop(&stream->early));
    }
}

static void open_piece(void *set, struct pl_mail *mail)
{
    struct piece *piece = piece_of(&mail->node);
    struct pl_stream *stream = take_credit(set, &piece->head, piece->source);
    keep(stream, piece);
    pl_stream_read(stream);
}

static void open_credit(void *set, struct pl_mail *mail)
{
    struct piece *piece = piece_of(&mail->node);
    take_credit(set, &piece->head, piece->source);
    free(piece);
}

static struct piece *copy_of(const struct pli_token *token, void (*open)(void *, struct pl_mail *))
{
    struct piece *piece = pl_malloc(sizeof *piece + token->size);
    piece->mail.open = open;
    piece->head = *(const struct pl_stream_head *)token->head;
    piece->source = token->source;
    piece->size = (uint32_t)token->size;
    if (token->size)
        memcpy(piece->data, token->data, token->size);
    return piece;
}

void pl_stream_accept(struct pl_actor *actor, const struct pli_token *token)
{
    if (!pl_actor_enter(actor, true)) {
        pl_actor_post(actor, &copy_of(token, open_piece)->mail, true);
        return;
    }
    const struct pl_stream_head *head = token->head;
    struct pl_stream *stream = take_credit(actor->state, head, token->source);
    bool is_next = head->position == stream->consumed && !stream->early.first;
    if (is_next && offer(stream, head->tag, token->data, token->size)) {
        stream->received = stream->consumed;
    } else {
        keep(stream, copy_of(token, open_piece));
        if (!is_next)
            pl_stream_read(stream);
    }
    actor->type->advance(actor->state);
    pl_actor_leave(actor);
}

/* Credit may outlive its actor. */
static void on_credit(struct pli_token *token)
{
    const struct pl_stream_head *head = token->head;
    struct pl_actor *actor = pl_actor_find(head->id, head->to);
    if (actor)
        pl_actor_post(actor, &copy_of(token, open_credit)->mail, true);
}

void pl_stream_credits_start(void)
{
    credit_handler = pl_am_register(on_credit, PL_CONCURRENT);
}
