/* A client as release 0.1.0's headers compiled it. It includes none of today's, and spells out the
 * layouts, constants and calls that such a binary has inlined. Never adapt it to the library. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum { BLOCKING, EXPLICIT };
enum { AM_SHORT = 1, AM_MEDIUM = 2, AM_LONG = 4, AM_REQUEST = 8, AM_REPLY = 16 };
enum { DT_U64_BIT = 3, OP_ADD = 1 << 3 };
enum { ON_REQUEST = 200, ON_REPLY, ON_LONG, SEGMENT_SIZE = 65536 };
#define EVENT_NOW ((void **)1)
#define CALL(handler, nargs) ((unsigned)(handler) | (nargs) << 8)

struct window {
    uintptr_t base;
    size_t size, words;
    char *local;
};

struct team {
    uint32_t window_count;
    const struct window *windows;
};

struct domain {
    uint32_t direct_ops[6];
    struct team by_rank, by_jobrank;
};

struct entry {
    uint8_t index;
    void (*function)(void);
    uint32_t flags;
    unsigned nargs;
    const void *cdata;
    const char *name;
};

struct patience {
    uint64_t words[2];
};

extern struct team *const pli_world;
int gex_Client_Init(void **, void **, struct team **, const char *, int *, char ***, uint32_t);
int gex_EP_RegisterHandlers(void *, struct entry *, size_t);
int gex_Segment_Attach(void **, struct team *, uintptr_t);
void *gex_EP_QueryBoundSegmentNB(struct team *, uint32_t, void **, void **, uintptr_t *, uint32_t);
uint32_t gex_TM_QueryRank(struct team *), gex_TM_QuerySize(struct team *);
void gex_Coll_BarrierBlocking(struct team *, uint32_t);
void gex_AD_Create(struct domain **, struct team *, uint32_t, uint32_t, uint32_t);
void gex_AD_Destroy(struct domain *);
void pli_block(struct patience *), pli_event_wait(void *);
void *pli_put(struct team *, uint32_t, void *, const void *, size_t, void **, uint32_t, int);
void *pli_get(struct team *, void *, uint32_t, const void *, size_t, uint32_t, int);
void *pli_atomic_U64(struct domain *, void *, uint32_t, void *, uint32_t, uint64_t, uint64_t,
                     uint32_t, int);
int pli_request_medium(struct team *, uint32_t, unsigned, const int32_t *, const void *, size_t,
                       uint32_t);
int pli_request_long(struct team *, uint32_t, unsigned, const int32_t *, const void *, size_t,
                     void *, uint32_t);
int pli_reply_short(void *, unsigned, const int32_t *, uint32_t);

static int32_t answer;
static uint64_t landed;

static void on_request(void *token, const int32_t *payload, size_t size, int32_t a, int32_t b)
{
    CHECK(size == sizeof *payload);
    pli_reply_short(token, CALL(ON_REPLY, 1), &(int32_t){*payload + a - b}, 0);
}

static void on_reply(void *token, int32_t value)
{
    (void)token;
    answer = value;
}

static void on_long(void *token, const uint64_t *payload, size_t size)
{
    (void)token;
    CHECK(size == sizeof *payload);
    landed = *payload;
}

static void wait_for(void *event)
{
    if (event)
        pli_event_wait(event);
}

static uint64_t *segment_of(struct team *team, uint32_t rank)
{
    void *base;
    wait_for(gex_EP_QueryBoundSegmentNB(team, rank, &base, NULL, NULL, 0));
    return base;
}

/* Null unless the word may be loaded and stored in place. */
static uint64_t *mapped(const struct team *team, uint32_t rank, const uint64_t *address)
{
    if (rank >= team->window_count || !team->windows[rank].size)
        return NULL;
    const struct window *window = &team->windows[rank];
    size_t offset = (uintptr_t)address - window->base;
    CHECK(window->size == SEGMENT_SIZE && window->words == SEGMENT_SIZE - 7);
    CHECK(offset < window->words);
    return (uint64_t *)(window->local + offset);
}

int main(int argc, char **argv)
{
    struct entry handlers[] = {
        {ON_REQUEST, (void (*)(void))on_request, AM_MEDIUM | AM_REQUEST, 2, NULL, "request"},
        {ON_REPLY, (void (*)(void))on_reply, AM_SHORT | AM_REPLY, 1, NULL, "reply"},
        {ON_LONG, (void (*)(void))on_long, AM_LONG | AM_REQUEST, 0, NULL, "long"}};
    void *client, *endpoint, *segment;
    struct team *team;
    CHECK(!gex_Client_Init(&client, &endpoint, &team, "RELEASED", &argc, &argv, 0));
    CHECK(team == pli_world);
    CHECK(!gex_EP_RegisterHandlers(endpoint, handlers, 3));
    CHECK(!gex_Segment_Attach(&segment, team, SEGMENT_SIZE));
    uint32_t rank = gex_TM_QueryRank(team), size = gex_TM_QuerySize(team);
    uint32_t next = (rank + 1) % size, previous = (rank + size - 1) % size;
    uint64_t *mine = segment_of(team, rank), *theirs = segment_of(team, next);

    uint64_t word = 100 + rank, *local = mapped(team, next, theirs);
    if (local)
        *local = word;
    else
        pli_put(team, next, theirs, &word, sizeof word, EVENT_NOW, 0, BLOCKING);
    wait_for(pli_put(team, next, theirs + 1, &word, sizeof word, EVENT_NOW, 0, EXPLICIT));
    pli_request_long(team, next, CALL(ON_LONG, 0), NULL, &word, sizeof word, theirs + 2, 0);
    pli_request_medium(team, next, CALL(ON_REQUEST, 2), (int32_t[]){7, 2}, &(int32_t){40}, 4, 0);
    for (struct patience patience = {{0}}; !answer || !landed;)
        pli_block(&patience);

    struct domain *domain;
    gex_AD_Create(&domain, team, 1 << DT_U64_BIT, OP_ADD, 0);
    if (domain->direct_ops[DT_U64_BIT] & OP_ADD && mapped(&domain->by_rank, next, theirs + 3))
        __atomic_fetch_add(mapped(&domain->by_jobrank, next, theirs + 3), word, __ATOMIC_SEQ_CST);
    else
        wait_for(pli_atomic_U64(domain, NULL, next, theirs + 3, OP_ADD, word, 0, 0, EXPLICIT));
    gex_Coll_BarrierBlocking(team, 0);
    gex_AD_Destroy(domain);

    CHECK(answer == 45 && landed == 100 + previous);
    for (int i = 0; i < 4; i++)
        CHECK(mine[i] == 100 + previous);
    word = 0;
    pli_get(team, &word, next, theirs, sizeof word, 0, BLOCKING);
    CHECK(word == 100 + rank);
    printf("rank %u is done, %s\n", rank, local ? "in place" : "through the library");
    return 0;
}
