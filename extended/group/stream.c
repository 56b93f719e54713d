#include "group/stream.h"

#include <stdlib.h>
#include <string.h>

#include "util/sparse.h"

enum {
    CREDIT_BATCH = PL_STREAM_WINDOW / 4,
    PIECE_COST = 96, /* about what a waiting piece takes beyond its data */
    FIRST_TABLE_SIZE = 4,
    MAX_OVERDRAFT = 1 << 30, /* positions are compared modulo 2^32 */
    MOST_PARTS = 8,
    SMALL_PIECE = 4096,
};

enum note {
    /* On pieces. */
    WANTS_CREDIT = 1, /* as soon as it is taken */
    WANTS_ECHO = 2,   /* as soon as it arrives */
    /* On credits. The tag is the sender's epoch. */
    ECHO = 4,
    ASKS = 8,
    WELCOMES = 16,
    WARNS = 32,
};

/* A message that has to wait: for the runner, for a gap to close, or to be taken. */
struct pl_piece {
    struct pl_mail mail;
    struct pl_stream_head head;
    pl_rank source;
    uint32_t size;
    struct pl_piece *left, *right; /* while it is early */
    _Alignas(16) char data[];
};

static pl_handler_id credit_handler;
static int64_t allowance;
static _Atomic int64_t *charged_to; /* by job rank */

static struct pl_piece *piece_of(const struct pl_node *node)
{
    return PL_ENTRY(node, struct pl_piece, mail.node);
}

static bool is_before(uint32_t position, uint32_t other)
{
    return (int32_t)(position - other) < 0;
}

static uint32_t cost_of(size_t size)
{
    return (uint32_t)size + PIECE_COST;
}

/* Merges two skew heaps. */
static struct pl_piece *merge(struct pl_piece *one, struct pl_piece *other)
{
    struct pl_piece *root, **at = &root;
    while (one && other) {
        bool one_is_first = is_before(one->head.position, other->head.position);
        struct pl_piece *first = *at = one_is_first ? one : other;
        other = one_is_first ? other : one;
        one = first->right;
        first->right = first->left;
        at = &first->left;
    }
    *at = one ? one : other;
    return root;
}

static struct pl_piece *pop_early(struct pl_stream *stream)
{
    struct pl_piece *first = stream->early;
    stream->early = merge(first->left, first->right);
    return first;
}

static void set_kept(struct pl_stream *stream, size_t kept)
{
    pl_count_arrivals(stream->kept, kept);
    stream->kept = kept;
}

/* For a rationed stream. */
static PL_NOINLINE void update_charge(struct pl_stream *stream, bool warned)
{
    uint32_t charge = (uint32_t)pl_whole_grains(stream->sent - stream->credited);
    int64_t more = (int64_t)charge - stream->charged + (warned - stream->warned) * allowance;
    if (more)
        charged_to[stream->job_rank] += more;
    stream->charged = charge;
    stream->warned = warned;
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

pl_rank pl_streams_close(struct pl_streams *set)
{
    pl_rank unread = PL_NO_RANK;
    for (uint32_t i = 0; i <= set->mask; i++) {
        struct pl_stream *stream = set->table[i];
        if (!stream)
            continue;
        if (stream->kept)
            unread = stream->job_rank;
        while (stream->ready.first)
            free(piece_of(pl_queue_pop(&stream->ready)));
        while (stream->early)
            free(pop_early(stream));
        set_kept(stream, 0);
        stream->credited = stream->sent;
        update_charge(stream, false);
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

static struct pl_stream_head head_for(const struct pl_stream *stream, uint32_t tag)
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

static PL_NOINLINE void send_credit(struct pl_stream *stream, uint32_t notes)
{
    struct pl_stream_head head = head_for(stream, stream->set->epoch);
    head.notes = notes;
    stream->reported = stream->consumed;
    pl_am_reply(
        stream->job_rank,
        &(struct pl_message){.handler = credit_handler, .head = &head, .head_size = sizeof head});
}

/* Polling for room is no good behind a backlog that a flood keeps filled, or for a crowd. While the
 * budget is spent, each stream may have one small piece in the backlog. This may cut the message.
 */
static PL_NOINLINE enum pl_sent send_refused(struct pl_stream *stream, struct pl_message *message,
                                             struct pl_stream_head *head, size_t unit)
{
    if (!pl_budget_is_spent(PL_WAITING_REQUESTS)) {
        if (stream->set->type->when_full != PL_QUEUE &&
            !pl_lane_waits(stream->job_rank, PL_REQUEST_LANE) && !pl_actors_take_turns())
            return PL_NO_ROOM;
    } else if (stream->awaits_echo) {
        return PL_NO_CREDIT;
    } else {
        stream->awaits_echo = true;
        head->notes |= WANTS_ECHO;
        message->size = PL_MIN(message->size, SMALL_PIECE - SMALL_PIECE % unit);
        message->more = false;
    }
    pl_am_request(stream->job_rank, message, PL_QUEUE);
    return PL_ALL_SENT;
}

PL_INLINE enum pl_sent write_pieces(struct pl_stream *stream, uint32_t tag, const char *data,
                                    size_t size, size_t unit, size_t *done, uint32_t last_notes)
{
    const struct pl_stream_type *type = stream->set->type;
    enum pl_when_full when_full = type->when_full;
    if (when_full == PL_QUEUE && !stream->insists && pl_budget_is_spent(PL_WAITING_REQUESTS))
        when_full = PL_REFUSE;
    struct pl_stream_head head = head_for(stream, tag);
    struct pl_message message = {.handler = type->handler,
                                 .head = &head,
                                 .head_size = sizeof head,
                                 .borrowed = stream->lends};
    size_t max = size ? pl_am_piece_size(stream->job_rank, sizeof head) : 0;
    if (size > max && stream->in_bulk)
        max = pl_am_bulk_size(stream->job_rank, sizeof head);
    if (size > max)
        max -= max % unit;
    do {
        message.data = data + *done;
        message.size = PL_MIN(max, size - *done);
        size_t left = size - *done - message.size;
        uint32_t end = head.position + cost_of(message.size);
        if (!has_credit(stream, end))
            return PL_NO_CREDIT;
        message.more = left && has_credit(stream, end + cost_of(PL_MIN(max, left)));
        head.notes = left ? 0 : last_notes;
        if (pl_unlikely(!pl_am_request(stream->job_rank, &message, when_full))) {
            enum pl_sent sent = send_refused(stream, &message, &head, unit);
            if (sent != PL_ALL_SENT)
                return sent;
        }
        stream->sent = head.position += cost_of(message.size);
        stream->reported = head.consumed;
        *done += message.size;
    } while (*done < size);
    return PL_ALL_SENT;
}

static PL_NOINLINE enum pl_sent write_rationed(struct pl_stream *stream, uint32_t tag,
                                               const char *data, size_t size, size_t unit,
                                               size_t *done)
{
    int64_t charged = atomic_load_explicit(&charged_to[stream->job_rank], memory_order_relaxed);
    uint32_t epoch = stream->set->epoch;
    if (charged >= allowance && stream->welcomed != epoch) {
        if (stream->asked != epoch)
            send_credit(stream, ASKS);
        stream->asked = epoch;
        return PL_NO_CREDIT;
    }
    /* Less than a batch stays charged while the stream is idle, so that gets half at most. */
    bool prompts = charged + (int64_t)(size - *done) > allowance / 2 &&
                   stream->sent - stream->prompted + size - *done >= PL_GRAIN;
    enum pl_sent sent =
        write_pieces(stream, tag, data, size, unit, done, prompts ? WANTS_CREDIT : 0);
    if (prompts && sent == PL_ALL_SENT)
        stream->prompted = stream->sent;
    update_charge(stream, stream->warned);
    return sent;
}

enum pl_sent pl_stream_write(struct pl_stream *stream, uint32_t tag, const char *data, size_t size,
                             size_t unit, size_t *done)
{
    if (pl_unlikely(stream->sent - stream->credited + size >= PL_GRAIN) &&
        stream->set->type->rationed)
        return write_rationed(stream, tag, data, size, unit, done);
    return write_pieces(stream, tag, data, size, unit, done, 0);
}

/* Receiving. */

PL_INLINE bool offer(struct pl_stream *stream, const struct pl_stream_head *head, const char *data,
                     size_t size)
{
    if (!stream->set->type->take(stream, head->tag, data, size))
        return false;
    stream->consumed += cost_of(size);
    if (stream->consumed - stream->reported >= CREDIT_BATCH || stream->owes_credit ||
        head->notes & WANTS_CREDIT) {
        stream->owes_credit = false;
        send_credit(stream, 0);
    }
    return true;
}

bool pl_stream_read(struct pl_stream *stream)
{
    bool any = false;
    for (struct pl_piece *piece; (piece = piece_of(stream->ready.first)); any = true) {
        if (!offer(stream, &piece->head, piece->data, piece->size))
            break;
        pl_queue_pop(&stream->ready);
        set_kept(stream, stream->kept - cost_of(piece->size));
        free(piece);
    }
    return any;
}

void pl_streams_welcome(struct pl_streams *set)
{
    struct pl_queue askers = pl_queue_take(&set->askers);
    for (struct pl_node *node; (node = pl_queue_pop(&askers));) {
        struct pl_stream *stream = PL_ENTRY(node, struct pl_stream, asker_node);
        stream->peer_asks = is_before(set->epoch, stream->peer_asked);
        if (stream->peer_asks)
            pl_queue_push(&set->askers, node);
        else
            send_credit(stream, WELCOMES);
    }
}

static void answer(struct pl_stream *stream, uint32_t epoch)
{
    if (!is_before(stream->set->epoch, epoch)) {
        send_credit(stream, WELCOMES);
    } else if (!stream->peer_asks) {
        stream->peer_asks = true;
        stream->peer_asked = epoch;
        pl_queue_push(&stream->set->askers, &stream->asker_node);
    } else if (is_before(stream->peer_asked, epoch)) {
        stream->peer_asked = epoch;
    }
}

static PL_NOINLINE void heed_notes(struct pl_stream *stream, const struct pl_stream_head *head)
{
    if (head->notes & WANTS_ECHO)
        send_credit(stream, ECHO);
    if (head->notes & ECHO)
        stream->awaits_echo = false;
    if (head->notes & ASKS)
        answer(stream, head->tag);
    if (head->notes & WELCOMES && !is_before(head->tag, stream->set->epoch))
        stream->welcomed = stream->set->epoch;
    if (head->notes & WARNS && head->consumed == stream->credited)
        update_charge(stream, true);
}

/* Every message carries credit, and messages overtake each other. */
PL_INLINE struct pl_stream *take_credit(struct pl_streams *set, const struct pl_stream_head *head,
                                        pl_rank source)
{
    struct pl_stream *stream = pl_stream_to(set, head->from, source);
    if (head->consumed - stream->credited - 1 < stream->sent - stream->credited) {
        stream->credited = head->consumed;
        if (pl_unlikely(stream->charged || stream->warned))
            update_charge(stream, false);
    }
    if (pl_unlikely(head->notes))
        heed_notes(stream, head);
    return stream;
}

static void keep(struct pl_stream *stream, struct pl_piece *piece)
{
    set_kept(stream, stream->kept + cost_of(piece->size));
    stream->early = merge(stream->early, piece);
    while (stream->early && stream->early->head.position == stream->received) {
        stream->received += cost_of(stream->early->size);
        pl_queue_push(&stream->ready, &pop_early(stream)->mail.node);
    }
    if (pl_unlikely(stream->kept >= PL_GRAIN) && stream->set->type->rationed &&
        !stream->owes_credit && pl_budget_is_spent(PL_WAITING_ARRIVALS)) {
        stream->owes_credit = true; /* which lifts the warning */
        send_credit(stream, WARNS);
    }
}

static void open_piece(void *set, struct pl_mail *mail)
{
    struct pl_piece *piece = piece_of(&mail->node);
    struct pl_stream *stream = take_credit(set, &piece->head, piece->source);
    keep(stream, piece);
    pl_stream_read(stream);
}

static void open_credit(void *set, struct pl_mail *mail)
{
    struct pl_piece *piece = piece_of(&mail->node);
    take_credit(set, &piece->head, piece->source);
    free(piece);
}

static struct pl_piece *copy_of(const struct pli_token *token,
                                void (*open)(void *, struct pl_mail *))
{
    struct pl_piece *piece = pl_malloc(sizeof *piece + token->size);
    piece->mail.open = open;
    piece->head = *(const struct pl_stream_head *)token->head;
    piece->source = token->source;
    piece->left = piece->right = NULL;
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
    bool is_next = head->position == stream->consumed && !stream->early;
    if (is_next && offer(stream, head, token->data, token->size)) {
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
    allowance = pl_allowance(MOST_PARTS);
    charged_to = pl_sparse_alloc(pl_job.size * sizeof *charged_to);
}
