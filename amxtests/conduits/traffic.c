/* The job that jobs.sh runs. Its arguments are steps, which every rank takes in turn:
 *   exchange COUNT  every rank sends every other that many requests, and gets replies
 *   put MEGABYTES   every rank puts that much to the next
 *   words COUNT     every rank puts that many words to the next, without blocking
 *   gate FOLDER     each rank writes its process id to FOLDER/RANK; all poll until FOLDER/open
 *   threads FOLDER  the same gate; then four threads of rank 0 each ask rank 1 once. PAR only.
 *   sleeper COUNT   a thread of rank 0 that never polls asks rank 1 that often, while the main
 *                   thread waits for the answers. PAR only.
 *   busy SECONDS    rank 1 does not poll for that long, while rank 0 asks it for much data
 *   leave FILE      rank 0 sends a burst, and does not poll until rank 1 has it and makes FILE */
#include <gasnetex.h>

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    ASK = GEX_AM_INDEX_BASE,
    ANSWER,
    PING,
    PONG,
    THREADS = 4,
    MEGABYTE = 1 << 20,
    LARGEST = 3000
};

static gex_TM_t world;
static gex_Rank_t me, ranks;
static unsigned char *segment, source[MEGABYTE + 256];
static struct flow {
    int asked, served, answered;
} * flows;
static long served, answered;
static atomic_int pongs;
static sem_t ponged;

static void require(int condition, const char *failure)
{
    if (condition)
        return;
    printf("FAILED: rank %u: %s\n", me, failure);
    gasnet_exit(1);
}

static void barrier(void)
{
    gex_Event_Wait(gex_Coll_BarrierNB(world, 0));
}

static size_t size_of(int number)
{
    return number % 8 ? number % 50 : number * 37 % LARGEST;
}

static struct flow *check(gex_Token_t token, const void *data, size_t size, int number)
{
    gex_Token_Info_t info;
    gex_Token_Info(token, &info, GEX_TI_SRCRANK);
    require(size == size_of(number) && (!size || memcmp(data, source + number % 256, size) == 0),
            "a message is damaged");
    return &flows[info.gex_srcrank];
}

static void on_ask(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t number)
{
    require(check(token, data, size, number)->served++ == number, "a request is out of order");
    gex_AM_ReplyMedium1(token, ANSWER, data, size, GEX_EVENT_NOW, 0, number);
    served++;
}

static void on_answer(gex_Token_t token, void *data, size_t size, gex_AM_Arg_t number)
{
    require(check(token, data, size, number)->answered++ == number, "a reply is out of order");
    answered++;
}

static void ask(gex_Rank_t peer)
{
    int number = flows[peer].asked++;
    gex_AM_RequestMedium1(world, peer, ASK, source + number % 256, size_of(number), GEX_EVENT_NOW,
                          0, number);
}

static void exchange(long count)
{
    long goal = answered + count * (ranks - 1);
    for (long i = 0; i < count; i++)
        for (gex_Rank_t step = 1; step < ranks; step++)
            ask((me + step) % ranks);
    GASNET_BLOCKUNTIL(answered == goal);
}

static void put(long megabytes)
{
    void *there;
    gex_Rank_t next = (me + 1) % ranks;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, next, &there, NULL, NULL, 0));
    for (long i = 0; i < megabytes; i++) {
        gex_RMA_PutBlocking(world, next, there, source + i % 256, MEGABYTE, 0);
        barrier();
        require(memcmp(segment, source + i % 256, MEGABYTE) == 0, "a put is damaged");
        barrier();
    }
}

static void put_words(long count)
{
    enum { WORD = 8 };
    void *there;
    gex_Rank_t next = (me + 1) % ranks;
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, next, &there, NULL, NULL, 0));
    for (long i = 0; i < count; i++)
        gex_RMA_PutNBI(world, next, (char *)there + WORD * i, source + WORD * i, WORD,
                       GEX_EVENT_NOW, 0);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    barrier();
    require(memcmp(segment, source, WORD * count) == 0, "a put is damaged");
}

static void write_file(const char *path)
{
    FILE *file = fopen(path, "w");
    require(file && fprintf(file, "%d\n", getpid()) > 0 && fclose(file) == 0, "cannot write");
}

static void gate(const char *folder)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%u", folder, me);
    write_file(path);
    snprintf(path, sizeof path, "%s/open", folder);
    for (; access(path, F_OK) != 0; usleep(1000))
        gasnet_AMPoll();
}

static void on_ping(gex_Token_t token)
{
    gex_AM_ReplyShort0(token, PONG, 0);
}

static void on_pong(gex_Token_t token)
{
    (void)token;
    pongs++;
    sem_post(&ponged);
}

static void *ping(void *unused)
{
    gex_AM_RequestShort0(world, 1, PING, 0);
    GASNET_BLOCKUNTIL(pongs == THREADS);
    return unused;
}

static void ping_from_threads(const char *folder)
{
    pthread_t threads[THREADS];
    gate(folder);
    if (me != 0)
        return;
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, ping, NULL) == 0, "cannot start a thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Each send wakes the progress thread. On one core and at this priority, that runs at once, and
 * finds the channel still locked. It must come back, since the sleeper knows of no timer. */
static void *ping_without_polling(void *count)
{
    enum { UNTIL_TIMERS_END_US = 40000, PATIENCE_SECONDS = 30 };
    require(pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0}) == 0,
            "cannot lower a thread's priority");
    for (long i = 0; i < *(const long *)count; i++) {
        usleep(UNTIL_TIMERS_END_US);
        require(gex_AM_RequestShort0(world, 1, PING, GEX_FLAG_IMMEDIATE) == 0, "there is no room");
        struct timespec limit = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
        require(sem_timedwait(&ponged, &limit) == 0, "a lost request was never sent again");
    }
    return NULL;
}

static void sleep_through_pings(long count)
{
    pthread_t thread;
    if (me != 0)
        return;
    require(pthread_create(&thread, NULL, ping_without_polling, &count) == 0,
            "cannot start a thread");
    GASNET_BLOCKUNTIL(pongs == count);
    pthread_join(thread, NULL);
}

static void busy(long seconds)
{
    enum { MORE_THAN_ANY_WINDOW = 60000 };
    long goal = answered + MORE_THAN_ANY_WINDOW;
    if (me == 1)
        sleep(seconds);
    for (int i = 0; me == 0 && i < MORE_THAN_ANY_WINDOW; i++)
        ask(1);
    GASNET_BLOCKUNTIL(me != 0 || answered == goal);
}

static void leave(const char *path)
{
    enum { BURST = 200 };
    if (me == 0) {
        for (int i = 0; i < BURST; i++)
            ask(1);
        while (access(path, F_OK) != 0)
            usleep(1000);
        GASNET_BLOCKUNTIL(answered == BURST);
    } else if (me == 1) {
        GASNET_BLOCKUNTIL(served == BURST);
        write_file(path);
    }
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        {ASK, (gex_AM_Fn_t)on_ask, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 1, NULL, "ask"},
        {ANSWER, (gex_AM_Fn_t)on_answer, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_MEDIUM, 1, NULL, "answer"},
        {PING, (gex_AM_Fn_t)on_ping, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 0, NULL, "ping"},
        {PONG, (gex_AM_Fn_t)on_pong, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_SHORT, 0, NULL, "pong"},
    };
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t attached = GEX_SEGMENT_INVALID;
    gex_Client_Init(&client, &endpoint, &world, "TRAFFIC", &argc, &argv, 0);
    me = gex_TM_QueryRank(world);
    ranks = gex_TM_QuerySize(world);
    flows = calloc(ranks, sizeof *flows);
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = i * 2654435761u >> 19;
    require(flows && sem_init(&ponged, 0, 0) == 0 &&
                gex_EP_RegisterHandlers(endpoint, handlers, 4) == GASNET_OK &&
                gex_Segment_Attach(&attached, world, MEGABYTE) == GASNET_OK,
            "cannot start");
    segment = gex_Segment_QueryAddr(attached);

    for (int i = 1; i + 1 < argc; i += 2) {
        long count = strtol(argv[i + 1], NULL, 10);
        barrier();
        if (strcmp(argv[i], "exchange") == 0)
            exchange(count);
        else if (strcmp(argv[i], "put") == 0)
            put(count);
        else if (strcmp(argv[i], "words") == 0)
            put_words(count);
        else if (strcmp(argv[i], "gate") == 0)
            gate(argv[i + 1]);
        else if (strcmp(argv[i], "threads") == 0)
            ping_from_threads(argv[i + 1]);
        else if (strcmp(argv[i], "sleeper") == 0)
            sleep_through_pings(count);
        else if (strcmp(argv[i], "busy") == 0)
            busy(count);
        else if (strcmp(argv[i], "leave") == 0)
            leave(argv[i + 1]);
        else
            require(0, "there is no such step");
    }
    barrier();
    if (me == 0)
        printf("PASSED\n");
    return 0;
}
