/* Links: an ordered stream of active messages from one member of a team to another. Members run
 * collectives in the same order, so the next piece on a link is always the one that is needed next.
 * A piece that comes early waits in memory, and credits bound how much can. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "coll/engine.h"
#include "core.h"

static pl_handler_id coll_id, coll_credit_id, coll_probe_id;

enum {
    WINDOW = 4 * PL_SAFE_SEND,
    CREDIT_BATCH = WINDOW / 4,
    PIECE_COST = 64, /* about what a waiting piece takes beyond its data */
    BUCKETS = 256,
};

struct piece {
    struct piece *next;
    uint32_t size, signature;
    _Alignas(16) char data[];
};

/* The counts are running totals of cost, and wrap. */
struct pl_coll_link {
    struct piece *first, *last;
    uint32_t sent, credited;
    uint32_t consumed, reported;
};

struct head {
    uint64_t team;
    gex_Rank_t to, from;
    uint32_t signature;
    uint32_t consumed;
};

struct probe {
    struct head head;
    uint64_t number;
};

static struct pl_collectives *buckets[BUCKETS];

static struct pl_collectives **bucket_of(uint64_t id)
{
    return &buckets[(id ^ id >> 32) % BUCKETS];
}

/* Null once the team is destroyed, which a credit or a probe may outlive. */
static struct pl_collectives *addressee(const struct head *head)
{
    struct pl_collectives *team = *bucket_of(head->team);
    while (team && (team->id != head->team || team->members->rank != head->to))
        team = team->next_in_bucket;
    return team;
}

static struct head head_for(const struct pl_collectives *team, gex_Rank_t peer)
{
    return (struct head){team->id, peer, team->members->rank, team->signature,
                         team->links[peer].consumed};
}

static void take_credit(struct pl_coll_link *link, const struct head *head)
{
    if ((int32_t)(head->consumed - link->credited) > 0) /* the two lanes overtake each other */
        link->credited = head->consumed;
}

bool pl_link_send(struct pl_collectives *team, const struct pl_step *step)
{
    struct pl_coll_link *link = &team->links[step->peer];
    pl_rank peer = pl_job_rank_of(team, step->peer);
    struct head head = head_for(team, step->peer);
    struct pl_message message = {.handler = coll_id, .head = &head, .head_size = sizeof head};

    size_t most = pl_am_piece_size(peer, sizeof head), element = team->first->op.element_size;
    if (step->size > most && element <= PL_STREAMED_ELEMENT)
        most -= most % element;
    do {
        message.data = step->data + team->moved;
        message.size = PL_MIN(most, step->size - team->moved);
        message.more = team->moved + message.size < step->size;
        uint32_t sent = link->sent + (uint32_t)message.size + PIECE_COST;
        if (sent - link->credited > WINDOW || !pl_am_request(peer, &message, PL_REFUSE))
            return false;
        link->sent = sent;
        link->reported = head.consumed;
        team->moved += message.size;
    } while (message.more);
    return true;
}

/* Returns whether the piece completes the current step. */
static bool consume(struct pl_collectives *team, const struct pl_step *step, uint32_t signature,
                    const char *data, size_t size)
{
    if (pl_unlikely(signature != team->signature || size > step->size - team->moved))
        pl_engine_refuse(team, step->peer, signature);
    pl_engine_take(team, team->moved, data, size);
    team->moved += size;

    struct pl_coll_link *link = &team->links[step->peer];
    link->consumed += (uint32_t)size + PIECE_COST;
    if (link->consumed - link->reported >= CREDIT_BATCH) {
        struct head head = head_for(team, step->peer);
        link->reported = link->consumed;
        pl_am_reply(pl_job_rank_of(team, step->peer),
                    &(struct pl_message){
                        .handler = coll_credit_id, .head = &head, .head_size = sizeof head});
    }
    return team->moved == step->size;
}

bool pl_link_receive(struct pl_collectives *team, const struct pl_step *step)
{
    struct pl_coll_link *link = &team->links[step->peer];
    bool complete = false;
    while (link->first && !complete) {
        struct piece *piece = link->first;
        link->first = piece->next;
        complete = consume(team, step, piece->signature, piece->data, piece->size);
        free(piece);
    }
    return complete;
}

static void on_piece(struct pli_token *token)
{
    const struct head *head = token->head;
    struct pl_collectives *team = addressee(head);
    if (!team)
        pl_fatal("Rank %u started a collective on a team that this rank has destroyed. All members "
                 "must start the same collectives before gex_TM_Destroy.",
                 token->source);
    struct pl_coll_link *link = &team->links[head->from];
    take_credit(link, head);

    /* A step that waits on a link has emptied its queue, so this piece is the next. */
    const struct pl_step *step = team->first ? &team->steps[team->step] : NULL;
    if (step && step->action == PL_RECEIVE && step->peer == head->from) {
        if (consume(team, step, head->signature, token->data, token->size)) {
            team->step++;
            team->moved = 0;
            pl_engine_advance(team);
        }
        return;
    }

    struct piece *piece = pl_malloc(sizeof *piece + token->size);
    *piece = (struct piece){.size = (uint32_t)token->size, .signature = head->signature};
    if (token->size)
        memcpy(piece->data, token->data, token->size);
    *(link->first ? &link->last->next : &link->first) = piece;
    link->last = piece;
}

static void on_credit(struct pli_token *token)
{
    const struct head *head = token->head;
    struct pl_collectives *team = addressee(head);
    if (team)
        take_credit(&team->links[head->from], head);
}

void pl_link_probe(struct pl_collectives *team, gex_Rank_t peer)
{
    struct probe probe = {head_for(team, peer), team->first->number};
    const char *call = team->first->call;
    struct pl_message message = {.handler = coll_probe_id,
                                 .head = &probe,
                                 .head_size = sizeof probe,
                                 .data = call,
                                 .size = strlen(call)};
    pl_am_request(pl_job_rank_of(team, peer), &message, PL_REFUSE);
}

static void on_probe(struct pli_token *token)
{
    const struct probe *probe = token->head;
    const struct pl_collectives *team = addressee(&probe->head);
    if (team && pl_finished && team->started < probe->number)
        pl_fatal_once("Rank %u returned from main without joining %.*s, collective %" PRIu64
                      " of a team of %u, in which rank %u waits for it. Every member must start "
                      "every collective of its team.",
                      pl_job_rank_of(team, team->members->rank), (int)token->size,
                      (const char *)token->data, probe->number, team->members->size, token->source);
}

void pl_coll_links_start(void)
{
    coll_id = pl_am_register(on_piece, PL_SERIAL);
    coll_credit_id = pl_am_register(on_credit, PL_SERIAL);
    coll_probe_id = pl_am_register(on_probe, PL_SERIAL);
}

void pl_links_open(struct pl_collectives *team)
{
    team->links = pl_calloc(team->members->size, sizeof *team->links);
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    team->next_in_bucket = *bucket_of(team->id);
    *bucket_of(team->id) = team;
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);
}

void pl_links_close(struct pl_collectives *team)
{
    pl_lock(&pl_handler_lock, PL_HANDLER_LEVEL);
    struct pl_collectives **entry = bucket_of(team->id);
    while (*entry != team)
        entry = &(*entry)->next_in_bucket;
    *entry = team->next_in_bucket;
    pl_unlock(&pl_handler_lock, PL_HANDLER_LEVEL);

    for (gex_Rank_t rank = 0; rank < team->members->size; rank++)
        if (team->links[rank].first)
            pl_fatal("gex_TM_Destroy: rank %u started a collective on this team that this rank did "
                     "not. All members must start the same collectives in the same order.",
                     pl_job_rank_of(team, rank));
    free(team->links);
}
