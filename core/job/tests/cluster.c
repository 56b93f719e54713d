#include "cluster.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "job/tree.h"

#define LONGEST_DELAY (15 * PL_MS)
enum { MAX_MEMBERS = 4, MAX_NEIGHBOURS = MAX_MEMBERS + PL_TREE_WIDTH + 1 };

/* Each rank gives its number, and then rank 0 alone gives something that takes several notes. */
enum { ALL_GATHER, BROADCAST, UNION, MAXIMUM, EXCHANGES };
enum { BROADCAST_SIZE = PL_NOTE_MAX_BODY + 100, FOLDED_WORDS = 12 };

struct host {
    struct pl_supervisor supervisor;
    struct pl_gather gather;
    struct pl_neighbour neighbours[MAX_NEIGHBOURS];
    uint64_t last_in[MAX_NEIGHBOURS], last_out[MAX_MEMBERS]; /* keep each connection in order */
    uint64_t alarm;
    bool is_gone;
};

enum kind { JOIN, HEAR, LOSE, REAP, ALARM, INTERRUPT, TO_RANK, ORPHAN, DEED, KILL };

struct event {
    uint64_t time, serial;
    enum kind kind;
    size_t target, neighbour; /* the target is a host, or from TO_RANK on a rank */
    struct pl_note note;
};

struct cluster cluster;
static struct host *hosts;
static bool has_parent;
static uint64_t now, random_state, serial;
static struct event *heap;
static size_t event_count, event_room;
static pl_rank *numbers, started;
static char broadcast[BROADCAST_SIZE];
static uint64_t operands[64], unions[FOLDED_WORDS], maxima[FOLDED_WORDS];

uint64_t random_below(uint64_t limit)
{
    random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (random_state >> 20) % limit;
}

static bool is_before(const struct event *a, const struct event *b)
{
    return a->time != b->time ? a->time < b->time : a->serial < b->serial;
}

static void schedule(struct event event)
{
    if (event_count == event_room)
        assert_non_null(heap = realloc(heap, (event_room = 2 * event_room + 64) * sizeof *heap));
    event.serial = serial++;
    size_t at = event_count++;
    for (; at && is_before(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

static struct event next_event(void)
{
    struct event first = heap[0], last = heap[--event_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < event_count; at = child) {
        child += child + 1 < event_count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static uint64_t arrival(uint64_t *last)
{
    uint64_t time = now + random_below(LONGEST_DELAY);
    return *last = PL_MAX(*last, time);
}

static void to_host(size_t host, size_t neighbour, enum kind kind, struct pl_note note)
{
    schedule(
        (struct event){arrival(&hosts[host].last_in[neighbour]), 0, kind, host, neighbour, note});
}

/* To a neighbour of any sort. LOSE closes the connection. */
static void transmit(struct host *from, size_t neighbour, enum kind kind, struct pl_note note)
{
    const struct pl_supervisor_config *config = &from->supervisor.config;
    size_t index = (size_t)(from - hosts), other = from->neighbours[neighbour].rank;
    if (neighbour < config->members) {
        schedule((struct event){arrival(&from->last_out[neighbour]), 0,
                                kind == LOSE ? ORPHAN : TO_RANK, other, 0, note});
        return;
    }
    const struct pl_supervisor_config *theirs = &hosts[other].supervisor.config;
    to_host(other, theirs->members + (other > index ? theirs->below : (index - 1) % PL_TREE_WIDTH),
            kind, note);
}

/* The supervisor's actions. */

static void send_note(void *host, size_t neighbour, const struct pl_note *note)
{
    transmit(host, neighbour, HEAR, *note);
}

static void kill_member(void *host, size_t member, int signal)
{
    pl_rank rank = ((struct host *)host)->neighbours[member].rank;
    schedule((struct event){now, 0, KILL, rank, 0, {.status = signal}});
}

static void print(void *host, const char *text)
{
    (void)host;
    if (!cluster.messages++)
        snprintf(cluster.message, sizeof cluster.message, "%s", text);
}

static void abort_job(void *host, int status)
{
    (void)host, (void)status;
    cluster.aborts++;
}

/* The ranks. */

static void say(const struct rank *rank, struct pl_note note)
{
    to_host(rank->host, rank->member, HEAR, note);
}

/* Ranks fold ranges of words that overlap, nest, and leave gaps. */
static struct pl_range words_of(pl_rank number)
{
    uint64_t start = number * 5 % (FOLDED_WORDS - 3);
    return (struct pl_range){start, start + number % 4};
}

static const uint64_t *operands_of(pl_rank number)
{
    return &operands[number % (PL_COUNT(operands) - 3)];
}

static void fold_by_hand(void)
{
    memset(unions, 0, sizeof unions);
    memset(maxima, 0, sizeof maxima);
    for (size_t i = 0; i < PL_COUNT(operands); i++)
        operands[i] = UINT64_C(1) << (i * 29 % 64) | i;
    for (pl_rank number = 0; number < cluster.size; number++) {
        const uint64_t *operand = operands_of(number);
        for (size_t at = words_of(number).start; at < words_of(number).end; at++, operand++) {
            unions[at] |= *operand;
            maxima[at] = PL_MAX(maxima[at], *operand);
        }
    }
}

static void give(const struct rank *rank)
{
    pl_rank number = (pl_rank)(rank - cluster.ranks);
    struct pl_note piece = {PL_NOTE_PIECE, .offset = number * sizeof number,
                            .total = cluster.size * sizeof number, .body = &numbers[number]};
    uint64_t left = sizeof number;
    if (rank->exchanges == BROADCAST) {
        piece = (struct pl_note){PL_NOTE_PIECE, .total = BROADCAST_SIZE, .body = broadcast};
        left = number ? 0 : BROADCAST_SIZE;
    } else if (rank->exchanges != ALL_GATHER) {
        struct pl_range words = words_of(number);
        piece = (struct pl_note){PL_NOTE_PIECE,
                                 .status = rank->exchanges == UNION ? PL_FOLD_OR : PL_FOLD_MAX,
                                 .offset = words.start * sizeof *operands, .total = sizeof unions,
                                 .body = operands_of(number)};
        left = (words.end - words.start) * sizeof *operands;
    }
    while (pl_next_piece(&piece, &left))
        say(rank, piece);
}

static void start_the_scene(void)
{
    cluster.started_at = now;
    for (pl_rank number = 0; number < cluster.size; number++)
        if (!cluster.ranks[number].handles)
            schedule((struct event){now + cluster.ranks[number].moment, .kind = DEED, number});
    if (cluster.signal)
        schedule((struct event){now + cluster.signal_at, .kind = INTERRUPT});
    if (cluster.frozen_host < cluster.hosts)
        hosts[cluster.frozen_host].is_gone = true;
}

static void take_piece(struct rank *rank, const struct pl_note *piece)
{
    const void *results[] = {numbers, broadcast, unions, maxima};
    size_t sizes[] = {cluster.size * sizeof *numbers, sizeof broadcast, sizeof unions,
                      sizeof maxima};
    const char *expected = results[rank->exchanges];
    assert_int_equal(piece->offset, rank->received);
    assert_int_equal(memcmp(piece->body, expected + piece->offset, piece->size), 0);
    rank->received += piece->size;
    if (!piece->is_last)
        return;
    assert_int_equal(rank->received, sizes[rank->exchanges]);
    rank->received = 0;
    if (++rank->exchanges < EXCHANGES)
        give(rank);
    else if (++started == cluster.size)
        start_the_scene();
}

static void end(struct rank *rank, int status, int wait_status)
{
    struct host *host = &hosts[rank->host];
    const struct pl_supervisor_config *config = &host->supervisor.config;
    rank->has_ended = true;
    rank->status = status;
    rank->ended_at = cluster.ended_at = now;
    to_host(rank->host, rank->member, LOSE, (struct pl_note){0});
    if (has_parent)
        to_host(0, rank->member, REAP, (struct pl_note){.status = wait_status});
    if (has_parent || rank->member || host->is_gone)
        return;
    host->is_gone = true;
    for (size_t i = 1; i < config->members + config->below + config->has_above; i++)
        transmit(host, i, LOSE, (struct pl_note){0});
}

static void be_done(struct rank *rank)
{
    if (!rank->is_done)
        say(rank, (struct pl_note){.kind = PL_NOTE_DONE});
    rank->is_done = true;
}

static void act(struct rank *rank)
{
    static const char crash[] = "a rank has crashed";
    if (rank->was_told_to_quit || rank->deed == WAIT)
        return;
    if (rank->deed == VANISH) {
        end(rank, 128 + SIGKILL, SIGKILL);
        return;
    }
    if (rank->deed == EXIT)
        say(rank, (struct pl_note){PL_NOTE_END, PL_ORDERLY, .status = rank->code});
    if (rank->deed == CRASH)
        say(rank, (struct pl_note){PL_NOTE_END, PL_URGENT, .status = rank->code,
                                   .size = sizeof crash, .body = crash});
    be_done(rank);
}

static void obey(struct rank *rank, const struct pl_note *note)
{
    switch (note->kind) {
    case PL_NOTE_WELCOME:
        assert_int_equal(note->rank, cluster.size);
        give(rank);
        break;
    case PL_NOTE_PIECE:
        take_piece(rank, note);
        break;
    case PL_NOTE_REPORT:
        rank->reports++;
        break;
    case PL_NOTE_OFFER:
        say(rank, (struct pl_note){rank->handles ? PL_NOTE_TAKEN : PL_NOTE_DECLINED,
                                   .status = note->status});
        rank->signals += rank->handles;
        if (rank->handles)
            schedule(
                (struct event){now + rank->moment, .kind = DEED, (size_t)(rank - cluster.ranks)});
        break;
    case PL_NOTE_QUIT:
        rank->was_told_to_quit = !rank->is_done;
        if (!rank->is_stubborn)
            be_done(rank);
        break;
    case PL_NOTE_LEAVE:
        end(rank, note->status, note->status << 8);
        break;
    default:
        fail_msg("a rank has got note %d", note->kind);
    }
}

static void happen_to_rank(struct rank *rank, const struct event *event)
{
    if (rank->has_ended || (started == cluster.size && rank->host == cluster.frozen_host))
        return;
    if (event->kind == TO_RANK)
        obey(rank, &event->note);
    else if (event->kind == DEED)
        act(rank);
    else if (event->kind == KILL)
        end(rank, 128 + event->note.status, event->note.status);
    else
        end(rank, 1, 1 << 8);
    /* With its only supervisor gone, the real rank 1 explains. */
    if (event->kind == ORPHAN && cluster.hosts == 1 && rank->member == 1)
        print(NULL, "rank 0 on h " PL_VANISHED);
}

static void happen_to_host(struct host *host, const struct event *event)
{
    struct pl_supervisor *supervisor = &host->supervisor;
    if (host->is_gone || supervisor->over)
        return;
    supervisor->now = now;
    if (event->kind == JOIN)
        pl_supervisor_join(supervisor, event->neighbour);
    else if (event->kind == HEAR && event->note.kind == PL_NOTE_PIECE)
        pl_gather_hear(&host->gather, supervisor, event->neighbour, &event->note);
    else if (event->kind == HEAR)
        pl_supervisor_hear(supervisor, event->neighbour, &event->note);
    else if (event->kind == LOSE)
        pl_supervisor_lose(supervisor, event->neighbour, 0);
    else if (event->kind == REAP)
        pl_supervisor_reap(supervisor, event->neighbour, event->note.status);
    else if (event->kind == INTERRUPT)
        pl_supervisor_interrupt(supervisor, cluster.signal);

    uint64_t alarm = pl_supervisor_advance(supervisor);
    if (alarm != host->alarm && alarm != PL_NEVER)
        schedule((struct event){alarm, .kind = ALARM, event->target});
    host->alarm = alarm;
}

/* Building and running. */

void cluster_build(unsigned seed)
{
    random_state = seed;
    size_t count = seed % 100 == 99 ? 4500 /* four levels */
                   : seed % 10 == 9 ? 18 + random_below(300)
                   : seed % 10 < 3  ? 1
                                    : 2 + random_below(20);
    has_parent = seed % 10 < 2;
    free(cluster.ranks);
    cluster = (struct cluster){.hosts = count, .frozen_host = SIZE_MAX};
    assert_non_null(cluster.ranks = calloc(count * MAX_MEMBERS, sizeof *cluster.ranks));
    assert_non_null(hosts = calloc(count, sizeof *hosts));

    /* Ranks are dealt round the hosts, so that no host's are contiguous. */
    for (size_t member = 0; member < MAX_MEMBERS; member++)
        for (size_t index = 0; index < count; index++) {
            size_t *members = &hosts[index].supervisor.config.members;
            if (member && (count > 1 || member > 1) && (count > 1000 || random_below(2)))
                continue;
            hosts[index].neighbours[*members] = (struct pl_neighbour){cluster.size, .host = "h"};
            cluster.ranks[cluster.size++] = (struct rank){.host = index, .member = (*members)++};
        }
}

static void start_host(size_t index)
{
    static const struct pl_supervisor_actions actions = {send_note, kill_member, print, abort_job};
    struct host *host = &hosts[index];
    size_t members = host->supervisor.config.members, count = members;
    for (size_t i = 1; i <= PL_TREE_WIDTH && index * PL_TREE_WIDTH + i < cluster.hosts; i++)
        host->neighbours[count++] = (struct pl_neighbour){index * PL_TREE_WIDTH + i, .host = "h"};
    if (index)
        host->neighbours[count] = (struct pl_neighbour){(index - 1) / PL_TREE_WIDTH, .host = "h"};
    pl_supervisor_start(&host->supervisor,
                        &(struct pl_supervisor_config){.actions = &actions,
                                                       .context = host,
                                                       .job_size = cluster.size,
                                                       .neighbours = host->neighbours,
                                                       .members = members,
                                                       .below = count - members,
                                                       .has_above = index > 0,
                                                       .is_heir = index == 1,
                                                       .is_parent = has_parent,
                                                       .grace = {EXIT_TIME, CHECKPOINT_TIME},
                                                       .join_time = PL_SECOND,
                                                       .time_limit = cluster.time_limit,
                                                       .time_limit_text = "soon"},
                        0);
    for (size_t i = members; i < count + (index > 0); i++)
        pl_supervisor_join(&host->supervisor, i);
    for (size_t i = 0; i < members; i++)
        to_host(index, i, JOIN, (struct pl_note){0});
}

void cluster_run(void)
{
    now = started = 0;
    assert_non_null(numbers = calloc(cluster.size, sizeof *numbers));
    for (pl_rank number = 0; number < cluster.size; number++)
        numbers[number] = number + 1;
    for (size_t i = 0; i < sizeof broadcast; i++)
        broadcast[i] = (char)(i % 251);
    fold_by_hand();
    for (size_t index = 0; index < cluster.hosts; index++)
        start_host(index);

    for (uint64_t events = 0; event_count; events++) {
        assert_true(events < 200 * (uint64_t)cluster.size); /* news must not circle */
        struct event event = next_event();
        now = event.time;
        if (event.kind >= TO_RANK)
            happen_to_rank(&cluster.ranks[event.target], &event);
        else
            happen_to_host(&hosts[event.target], &event);
    }
    assert_int_equal(started, cluster.size);
    assert_true(!has_parent || hosts->supervisor.over || hosts->is_gone || !cluster.ended_at);
    cluster.outcome = hosts->supervisor.outcome;

    for (struct host *host = hosts; host < hosts + cluster.hosts; host++) {
        pl_gather_free(&host->gather);
    }
    free(hosts);
    free(numbers);
}
